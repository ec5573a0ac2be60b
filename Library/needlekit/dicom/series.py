"""Sorts the frames of DICOM files into stacks, each with its patient's and series' tags."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from needlekit.dicom.files import TagReader, read_header, reading
from needlekit.dicom.frames import DicomFrame, read_frames
from needlekit.directions import plane_name
from needlekit.errors import InputError

MAX_FILES = 20_000
SAME_PLANE = 1e-3
"""Direction cosines and pixel sizes that differ by less than this differ only by rounding."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class Series:
    """One stack of frames, and so one volume: a DICOM series gives one for each echo, component and plane.

    A tag that the files lack is empty. Never log the patient's details.
    """

    files: tuple[Path, ...] = ()
    frame_of_reference_uid: str = ""
    patient_id: str = ""
    patient_name: str = ""
    number: str = ""
    description: str = ""
    acquired: str = ""
    """Date and time as DICOM writes them, which sorts in order of time."""
    image_type: tuple[str, ...] = ()
    uid: str = ""
    key: str = ""
    """The same whenever this stack is read, from any folder, and different for every other stack."""
    modality: str = ""
    study_date: str = ""
    birth_date: str = ""
    component: str = "magnitude"
    """Or "phase", "real", "imaginary", "field map" or "colour"."""
    echo: int = 1
    """Counted from 1, in order of echo time."""
    echo_time_ms: float = 0.0
    plane: str = ""
    """The nearest of "axial", "coronal" and "sagittal". A series' second axial plane is "axial-2"."""
    stated_images: int = 0
    """How many images the whole DICOM series says that it has, if it says."""
    study_uid: str = ""
    patient_position: str = ""
    """As it was entered at the scanner, such as "HFP" for head first and prone."""
    frames: tuple[DicomFrame, ...] = field(default=(), repr=False)

    @property
    def is_magnitude(self) -> bool:
        return self.component == "magnitude"

    @property
    def is_dixon_water(self) -> bool:
        return not {"W", "WATER"}.isdisjoint(self.image_type)

    @property
    def name(self) -> str:
        """For a message."""
        return f"Series {self.number}" if self.number else "The series"


def find_series(path: Path) -> list[Series]:
    """Every stack in one file, or in a folder and below it, oldest first."""
    if path.is_file() and path.name.upper() == "DICOMDIR":
        path = path.parent
    paths = [path]
    for below in path.rglob("*"):
        paths.append(below)
        if len(paths) > MAX_FILES:
            raise InputError(f"{path} holds more than {MAX_FILES:,} files: choose the folder of one study.")
    tags = TagReader()
    return into_stacks(part for each in sorted(filter(Path.is_file, paths)) if (part := read_part(each, tags)))


def read_part(path: Path, tags: TagReader) -> Series | None:
    """The frames of one file, not yet sorted into stacks. None for a file that is not a DICOM image."""
    if (found := read_header(path)) is None:
        return None
    header, file = found
    with reading(path):
        return Series(
            frame_of_reference_uid=tags.text(header, "FrameOfReferenceUID"),
            patient_id=tags.text(header, "PatientID"),
            patient_name=tags.text(header, "PatientName"),
            number=tags.text(header, "SeriesNumber"),
            description=tags.text(header, "SeriesDescription", "ProtocolName"),
            acquired=_acquired(tags, header),
            uid=tags.text(header, "SeriesInstanceUID"),
            modality=tags.text(header, "Modality").upper(),
            study_date=tags.text(header, "StudyDate"),
            study_uid=tags.text(header, "StudyInstanceUID"),
            patient_position=tags.text(header, "PatientPosition").upper(),
            birth_date=tags.text(header, "PatientBirthDate"),
            stated_images=int(tags.number(header, "ImagesInAcquisition")),
            frames=tuple(read_frames(tags, header, file)),
        )


def _acquired(tags: TagReader, header: Any) -> str:
    """When the signal was taken. An image that is reconstructed again gets a new series time, but keeps this one."""
    both = re.split("[+-]", tags.text(header, "AcquisitionDateTime"))[0]
    # A time of all zeros is what an anonymiser leaves.
    times = (tags.text(header, "AcquisitionTime"), both[8:], tags.text(header, "SeriesTime"))
    day = tags.text(header, "AcquisitionDate") or both[:8] or tags.text(header, "SeriesDate", "StudyDate")
    return day + next((time for time in times if time.strip("0.")), times[-1])


def series_identity(series: Series) -> tuple[str, ...]:
    """What the files of one DICOM series share. Anonymisers have been known to give several series one UID."""
    return series.uid, series.number, series.patient_id, series.frame_of_reference_uid


def into_stacks(parts: Iterable[Series]) -> list[Series]:
    """Oldest first, and a series' first echo before its later ones."""
    stacks = []
    for same in grouped(parts, series_identity):
        earliest = min(same, key=lambda part: part.acquired)
        for plane, in_plane in _planes([frame for part in same for frame in part.frames]).items():
            for alike in grouped(in_plane, lambda frame: (frame.component, frame.image_type)):
                stacks += [_stack(earliest, frames, plane, echo) for echo, frames in _echoes(alike).items()]
    return sorted(
        stacks, key=lambda stack: (stack.acquired, stack.number.zfill(12), stack.echo, not stack.is_magnitude)
    )


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def grid_of(frame: DicomFrame) -> tuple[float, ...]:
    """What the frames of one plane share. Empty for a frame that is not placed."""
    form = frame.file.pixel_format
    return (*frame.orientation_lps, *frame.pixel_mm, form.rows, form.columns) if frame.is_placed else ()


def _planes(frames: list[DicomFrame]) -> dict[str, list[DicomFrame]]:
    """The frames of each plane, by its name.

    If any frame has no position they all stay together, since the rest alone might pass for a whole scan.
    """
    if not all(frame.is_placed for frame in frames):
        return {"": frames}
    planes: dict[tuple[float, ...], list[DicomFrame]] = {}
    for alike in sorted(grouped(frames, grid_of), key=lambda alike: grid_of(alike[0])):
        grid = grid_of(alike[0])
        near = (known for known in planes if np.abs(np.subtract(known, grid)).max() <= SAME_PLANE)
        planes.setdefault(next(near, grid), []).extend(alike)
    named, counts = {}, Counter[str]()
    for grid, members in planes.items():
        name = plane_name(np.cross(grid[:3], grid[3:6]))
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name}-{counts[name]}"] = members
    return named


def _echoes(frames: list[DicomFrame]) -> dict[int, list[DicomFrame]]:
    """The frames of each echo, by its number.

    Echo times separate frames only where positions repeat, since one echo's time may vary between slices.
    """
    echoes = []
    for numbered in grouped(frames, lambda frame: frame.echo_number):
        at_positions = grouped(numbered, lambda frame: tuple(round(mm, 1) for mm in frame.position_lps))
        is_repeated = any(len({frame.echo_time_ms for frame in same}) > 1 for same in at_positions)
        echoes += grouped(numbered, lambda frame: frame.echo_time_ms) if is_repeated else [numbered]
    by_number, number = {}, 0
    for echo in sorted(echoes, key=lambda echo: (echo[0].echo_number, echo[0].echo_time_ms)):
        number = max(number + 1, echo[0].echo_number)
        by_number[number] = echo
    return by_number


def _stack(series: Series, frames: list[DicomFrame], plane: str, echo: int) -> Series:
    first, echo_time_ms = frames[0], min(frame.echo_time_ms for frame in frames)
    grid = tuple(round(number, 3) + 0.0 for number in min(map(grid_of, frames)))
    # The key leaves out the echo's rank and the plane's name, which may change when more of the series arrives.
    identity = series_identity(series), first.component, first.image_type, first.echo_number, echo_time_ms, grid
    return replace(
        series,
        files=tuple(sorted({frame.file.path for frame in frames})),
        image_type=first.image_type,
        key=hashlib.sha256(repr(identity).encode()).hexdigest()[:24],
        component=first.component,
        echo=echo,
        echo_time_ms=echo_time_ms,
        plane=plane,
        frames=tuple(frames),
    )
