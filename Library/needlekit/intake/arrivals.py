"""Watches a folder for new scans, and decides when each is complete."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from needlekit.dicom.files import TagReader
from needlekit.dicom.series import MAX_FILES, Series, into_stacks, read_part, series_identity
from needlekit.dicom.volumes import read_series
from needlekit.errors import InputError
from needlekit.volume import Volume, read_volume

SETTLE_SECONDS = 1.0
"""A series that does not state its size is complete once none of its files has changed for this long."""
STALLED_SECONDS = 10.0
"""A series with fewer images or bytes than its tags state is waited for this long."""
FILES_PER_POLL = 100
"""Reading more headers at once would hold up the window."""
IMAGE_ENDING = re.compile(r"\.(nrrd|nhdr|nii|nii\.gz|mha|mhd)$", re.IGNORECASE)
DETACHED_VOXELS = re.compile(r"\.(z?raw|raw\.gz)$", re.IGNORECASE)

Stamp = tuple[int, int, int]
"""A file's size, when it was written, and when it came. A copy can keep the original's time of writing."""


def image_series(path: Path) -> Series:
    """Describe an image file as a `Series`. It has no tags, so its patient is unknown."""
    key = hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:32]
    return Series((path,), description=IMAGE_ENDING.sub("", path.name), uid=key, key=key)


def read_arrival(series: Series) -> Volume:
    """Read a DICOM stack or an image file."""
    return read_series(series) if series.frames else read_volume(series.files[0])


def _image_of(path: str, present: Container[str]) -> str:
    """The image that a file belongs to: itself, or the header for its raw voxels.

    "" for anything that is not a scan.
    """
    name = path.rpartition(os.sep)[2].lower()
    if name.startswith(".") or ".seg." in name:
        return ""
    headers = (DETACHED_VOXELS.sub(ending, path) for ending in (".nhdr", ".mhd"))
    return next((each for each in headers if each in present and IMAGE_ENDING.search(each)), "")


class FolderWatch:
    """Reports each stack that is completed in a folder after the watch begins, and again if it changes later."""

    def __init__(self, folder: Path, since: float | None = None) -> None:
        """Files that changed or came after `since`, in seconds since the epoch, are new too."""
        self.folder = folder
        self._stamps = {path: stamp for path, stamp in self._list().items() if since is None or stamp[2] <= since * 1e9}
        self._images: dict[str, float] = {}
        """When each image file that is not yet reported last changed."""
        self._parts: dict[tuple[str, ...], dict[str, Series]] = defaultdict(dict)
        """By DICOM series, then by file."""
        self._changed_at: dict[tuple[str, ...], float] = {}
        self._unreported: set[Path] = set()
        self._reported_echoes: dict[str, int] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether a series has begun to arrive, and is not yet complete."""
        return bool(self._changed_at or self._images)

    def poll(self, now_seconds: float) -> list[Series]:
        """The stacks that have become complete.

        Those of one series are reported together, once its files stop changing.
        """
        stamps = self._list()
        changed = [path for path, stamp in stamps.items() if self._stamps.get(path) != stamp]
        for gone in self._stamps.keys() - stamps.keys():
            self._forget(gone)
            del self._stamps[gone]
        tags = TagReader()
        for path in changed[:FILES_PER_POLL]:
            if path in self._stamps:
                self._forget(path)
            self._stamps[path] = stamps[path]
            if image := _image_of(path, stamps):
                self._images[image] = now_seconds
            elif part := self._read(path, tags):
                self._parts[series_identity(part)][path] = part
                self._changed_at[series_identity(part)] = now_seconds
                self._unreported.add(Path(path))
        if len(changed) > FILES_PER_POLL:
            return []
        complete: dict[str, Series] = {}
        for identity, changed_at in list(self._changed_at.items()):
            parts = self._parts[identity]
            if now_seconds - changed_at >= (SETTLE_SECONDS if self._is_whole(parts) else STALLED_SECONDS):
                complete |= parts
                del self._changed_at[identity]
        news = [stack for stack in into_stacks(complete.values()) if self._is_news(stack)]
        self._unreported -= set(map(Path, complete))
        self._reported_echoes |= {stack.key: stack.echo for stack in news}
        return news + self._quiet_images(now_seconds)

    def _quiet_images(self, now_seconds: float) -> list[Series]:
        quiet = [path for path, changed_at in self._images.items() if now_seconds - changed_at >= SETTLE_SECONDS]
        for path in quiet:
            del self._images[path]
        return [image_series(Path(path)) for path in sorted(quiet, key=lambda path: (self._stamps[path][1], path))]

    def _forget(self, path: str) -> None:
        self._images.pop(path, None)
        for parts in self._parts.values():
            parts.pop(path, None)

    def _is_whole(self, parts: dict[str, Series]) -> bool:
        """Whether the series has all the images that its tags state, and all the bytes of each."""
        images = sum(len(part.frames) for part in parts.values())
        for path, part in parts.items():
            pixel_bytes, size = part.frames[0].file.pixel_bytes, self._stamps[path][0]
            if images < part.stated_images or (pixel_bytes and size < pixel_bytes.stop):
                return False
        return True

    def _is_news(self, stack: Series) -> bool:
        """Whether the stack has a new file, or has a new echo number because an earlier echo arrived after it."""
        has_new_file = not self._unreported.isdisjoint(stack.files)
        return has_new_file or self._reported_echoes.get(stack.key) != stack.echo

    def _read(self, path: str, tags: TagReader) -> Series | None:
        try:
            return read_part(Path(path), tags)
        except FileNotFoundError:
            return None  # A sender's temporary file, just renamed.
        except InputError as error:
            # A file that is still being written will change, and be read again. One that Windows has locked may not, so
            # its stamp is forgotten.
            if isinstance(error.__cause__, PermissionError):
                del self._stamps[path]
            return None

    def _list(self) -> dict[str, Stamp]:
        """Each file's stamp.

        Paths are kept as text, which is several times faster than `Path` for thousands of files.
        """
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {self.folder}, so no scan can arrive there.")
        stamps = {}
        for folder, _, names in os.walk(self.folder):
            for path in (folder + os.sep + name for name in names[: MAX_FILES + 1]):
                try:
                    status = os.stat(path)  # noqa: PTH116
                except OSError:
                    continue  # A sender's temporary file, just renamed or being deleted.
                stamps[path] = status.st_size, status.st_mtime_ns, max(status.st_mtime_ns, status.st_ctime_ns)
            if len(stamps) > MAX_FILES:
                raise InputError(f"{self.folder} holds more than {MAX_FILES:,} files: watch an emptier folder.")
        return stamps
