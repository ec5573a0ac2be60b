"""Received images on disk. Each series has a folder, in which hidden marker files record the state of its transfer."""

import errno
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.dicom.files import TagReader
from needlekit.dicom.series import Series, into_stacks, read_part, series_identity
from needlekit.dicom.volumes import into_slices, read_series
from needlekit.errors import InputError
from needlekit.volume import Volume

ARRIVING, BROKEN, TAKEN, PARTIAL = ".arriving", ".broken", ".taken", ".partial-"
NOT_IMAGES = "other"
SPARE_BYTES = 100_000_000
"""Left free on the disk, so that the case's own record can still be written."""

Scans = list[tuple[Series, Volume | None, str]]
"""Each stack, with its voxels or why they cannot be used."""


def _name(*identity: object) -> str:
    """A hash to use as a file name, so that the sender can never choose a path."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Delivery:
    """The folder of one DICOM series."""

    folder: Path

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.dcm"))

    def parts(self) -> dict[str, Series]:
        """The tags of each file, by its name."""
        tags = TagReader()
        return {path.name: part for path in self.files() if (part := read_part(path, tags))}

    def has_mark(self, mark: str) -> bool:
        return (self.folder / mark).exists()

    def mark_whole(self) -> None:
        for mark in (ARRIVING, BROKEN):
            (self.folder / mark).unlink(missing_ok=True)

    def mark_broken(self) -> None:
        """Renames the marker, which works on a full disk too. A series that was not being added to is left as it is."""
        with suppress(FileNotFoundError):
            (self.folder / ARRIVING).replace(self.folder / BROKEN)

    def stamp(self) -> str:
        """A value that changes when an image changes, or when a broken series is completed."""
        return _name([(path.name, path.stat().st_mtime_ns) for path in self.files()], self.has_mark(BROKEN))

    def mark_taken(self, stamp: str) -> None:
        with suppress(OSError):  # At worst the series is read again, which is harmless.
            (self.folder / TAKEN).write_text(stamp)

    @property
    def is_taken(self) -> bool:
        """Whether a case has saved everything in the folder."""
        return self.has_mark(TAKEN) and (self.folder / TAKEN).read_text() == self.stamp()

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def deliveries(folder: Path) -> list[Delivery]:
    """Oldest first."""
    found = [Delivery(path) for path in folder.glob("*") if path.is_dir() and path.name != NOT_IMAGES]
    return sorted(found, key=lambda each: min((path.stat().st_mtime_ns for path in each.files()), default=0))


def read_delivery(folder: Path) -> tuple[str, Scans]:
    """The folder's stamp, and its scans. A series whose transfer broke off gives no voxels."""
    delivery = Delivery(folder)
    stamp, is_cut = delivery.stamp(), delivery.has_mark(BROKEN) or delivery.has_mark(ARRIVING)
    scans: Scans = []
    for series in into_stacks(delivery.parts().values()):
        try:
            if is_cut:
                raise InputError(f"{series.name} did not arrive whole. Send it again.")
            scans.append((series, read_series(series), ""))
        except InputError as error:
            scans.append((series, None, str(error)))
    return stamp, scans


@dataclass(frozen=True)
class StoredImage:
    delivery: Delivery
    name: str
    part: Series


def store(folder: Path, content: bytes, instance_uid: str, tags: TagReader) -> StoredImage | None:
    """Save one received file, which is safely on disk on return. None if it is not an image, as for a report."""
    if shutil.disk_usage(folder).free < len(content) + SPARE_BYTES:
        raise OSError(errno.ENOSPC, "The disk is full")
    descriptor, name = tempfile.mkstemp(prefix=PARTIAL, dir=folder)
    scratch = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        part = read_part(scratch, tags)
        if part is None or not part.frames:
            (folder / NOT_IMAGES).mkdir(mode=0o700, exist_ok=True)
            scratch.replace(folder / NOT_IMAGES / f"{_name(instance_uid)}.dcm")
            return None
        if (pixels := part.frames[0].file.pixel_bytes) and len(content) < pixels.stop:
            raise InputError("The image is cut short.")
        # Anonymisers have been known to give several slices one UID.
        places = [(each.position_lps, each.orientation_lps, each.echo_time_ms, each.component) for each in part.frames]
        delivery = Delivery(folder / _name(series_identity(part), part.patient_name))
        path = delivery.folder / f"{_name(instance_uid, places)}.dcm"
        if not (path.exists() and path.read_bytes() == content):
            delivery.folder.mkdir(mode=0o700, exist_ok=True)
            (delivery.folder / ARRIVING).touch()
            scratch.replace(path)
        return StoredImage(delivery, path.name, part)
    finally:
        scratch.unlink(missing_ok=True)


def has_gaps(parts: list[Series]) -> bool:
    """Whether a slice is missing between two others."""
    for stack in into_stacks(parts):
        with suppress(InputError):  # Reading it will say what is wrong.
            positions = [copies[0].position_lps for copies in into_slices(stack.frames, stack.name)]
            steps_mm = np.linalg.norm(np.diff(positions, axis=0), axis=1)
            if len(steps_mm) and steps_mm.max() > 1.5 * steps_mm.min():
                return True
    return False
