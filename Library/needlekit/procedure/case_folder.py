"""A case on disk: its journal and its scans, in a folder that only its owner can read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from needlekit.arrays import Array
from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError
from needlekit.scratch import lock

LOCK, PARTIAL = ".lock", ".partial"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class CaseFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = 0
        """Of the journal's whole lines, as this object last saw it."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other programs wait meanwhile. Where there can be no lock, `append` still notices what they wrote."""
        with ExitStack() as held:
            with suppress(OSError):
                self._make()
                lock(held.enter_context(open(self.path / LOCK, "ab", opener=_private)).fileno())
            yield

    def read_journal(self) -> bytes:
        if not (self.path / JOURNAL).is_file():
            raise InputError(f"{self.path} is not a NeedleKit case: it has no {JOURNAL}.")
        text = (self.path / JOURNAL).read_bytes()
        self._size = text.rfind(b"\n") + 1
        return text

    def unread(self) -> bytes | None:
        """The whole lines that another program has added. None if the journal is gone, or has lost lines."""
        try:
            with (self.path / JOURNAL).open("rb") as file:
                file.seek(max(self._size - 1, 0))
                if self._size and file.read(1) != b"\n":
                    return None
                text = file.read()
        except FileNotFoundError:
            return None if self._size else b""
        return text[: text.rfind(b"\n") + 1]

    def mark_read(self, lines: bytes) -> None:
        self._size += len(lines)

    def append(self, text: str, is_record: bool) -> None:
        """Any write survives a crash of the program. One that `is_record` survives a power cut too."""
        self._make()
        content = text.encode()
        if self.unread() != b"":
            raise InputError(f"The case in {self.path} has been changed by another program.")
        if not self._size:
            with self._replacing(self.path / JOURNAL) as first:
                first.write(content)
                first.flush()
                os.fsync(first.fileno())
        else:
            with (self.path / JOURNAL).open("ab", buffering=0) as file:
                file.truncate(self._size)  # Drops a line that was cut off.
                try:
                    written = 0
                    while written < len(content):
                        written += file.write(content[written:])
                    if is_record:
                        os.fsync(file.fileno())
                except OSError:
                    file.truncate(self._size)
                    raise
        self._size += len(content)

    def write_voxels(self, key: str, voxels: Array) -> None:
        self._make()
        with self._replacing(self._voxels_path(key)) as file:
            np.save(file, voxels, allow_pickle=False)

    def voxels(self, key: str) -> Array | None:
        """None if they could not be saved, or were cut off by a power cut."""
        with suppress(OSError, ValueError, EOFError):
            return np.load(self._voxels_path(key), mmap_mode="r")
        return None

    def tidy(self, keys: Iterable[str]) -> None:
        """Delete other voxels than these, which a crash or a scan's new version left. Make a copied case private."""
        wanted = {self.path / JOURNAL, *map(self._voxels_path, keys)}
        for path in {*self.path.glob("scan-*.npy"), self.path / PARTIAL} - wanted:
            with suppress(OSError):
                path.unlink()
        for path, mode in {self.path: 0o700, **dict.fromkeys([*wanted, self.path / LOCK], 0o600)}.items():
            with suppress(OSError):
                path.chmod(path.stat().st_mode & mode)

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[BinaryIO]:
        partial = self.path / PARTIAL
        try:
            with open(partial, "wb", opener=_private) as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _voxels_path(self, key: str) -> Path:
        return self.path / f"scan-{Path(key).name}.npy"

    def _make(self) -> None:
        if not self.path.is_dir():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
