"""DICOM series in a folder: which there are, whose they are, and their voxels."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.errors import InputError, require
from needlekit.volume import LPS_TO_RAS, Volume, check_size, read_volume

MAX_FILES = 20_000


@dataclass(frozen=True)
class Series:
    """One stack of slices. A tag that the files lack is empty. Never log the patient's details."""

    files: tuple[Path, ...]
    frame_of_reference_uid: str
    patient_id: str
    patient_name: str
    number: str
    description: str
    acquired: str
    """Date and time as DICOM writes them, which sorts in order of time."""
    image_type: tuple[str, ...]

    @property
    def is_magnitude(self) -> bool:
        return not {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"} & set(self.image_type)


def read_header(path: Path) -> Any:
    """The tags of a DICOM image, or None for any other file."""
    pydicom = require("pydicom", "localization")
    try:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        return header if "Rows" in header and "SeriesInstanceUID" in header else None
    except pydicom.errors.InvalidDicomError:
        return None
    except PermissionError as error:
        raise InputError(f"Cannot read {path.name}: access is denied, or it is still being written.") from error
    except Exception as error:  # pydicom raises many kinds for a file that is cut short
        raise InputError(f"{path.name} cannot be read as DICOM: it is damaged, or still being written.") from error


def find_series(folder: Path) -> list[Series]:
    """Every series in a folder and below it, oldest first. Echoes, and magnitude and phase, are kept apart."""
    paths = []
    for path in folder.rglob("*"):
        paths.append(path)
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files: choose the folder of one study.")
    groups = defaultdict(list)
    for path in sorted(filter(Path.is_file, paths)):
        if (header := read_header(path)) is not None:
            key = (header.SeriesInstanceUID, str(header.get("EchoNumbers")), str(header.get("ImageType")))
            groups[key].append((path, header))
    found = [describe(tuple(path for path, _ in group), group[0][1]) for group in groups.values()]
    return sorted(found, key=lambda series: (series.acquired, series.number.zfill(12)))


def describe(files: tuple[Path, ...], header: Any) -> Series:
    def text(*keywords: str) -> str:
        return next((str(header.get(keyword)) for keyword in keywords if header.get(keyword)), "")

    return Series(
        files=files,
        frame_of_reference_uid=text("FrameOfReferenceUID"),
        patient_id=text("PatientID"),
        patient_name=text("PatientName"),
        number=text("SeriesNumber"),
        description=text("SeriesDescription", "ProtocolName"),
        acquired=text("SeriesDate", "AcquisitionDate", "StudyDate") + text("SeriesTime", "AcquisitionTime"),
        image_type=tuple(np.atleast_1d(header.get("ImageType") or []).tolist()),
    )


def read_series(series: Series) -> Volume:
    """Refuses missing, repeated or non-parallel slices, any of which would misplace what is found in them."""
    name = f"Series {series.number}".strip()
    headers = [read_header(path) for path in series.files]
    if None in headers:
        raise InputError(f"{name} changed while it was being read.")
    if len(headers) == 1 and int(headers[0].get("NumberOfFrames") or 1) > 1:
        return read_volume(series.files[0])
    if not all(h.get("ImagePositionPatient") and h.get("ImageOrientationPatient") for h in headers):
        raise InputError(f"{name} does not say where each of its slices lies in the patient.")
    check_size((len(headers), headers[0].Rows, headers[0].Columns), name)
    orientations = np.array([header.ImageOrientationPatient for header in headers], float)
    if np.ptp(orientations, axis=0).max() > 1e-3 or len({(h.Rows, h.Columns) for h in headers}) > 1:
        raise InputError(f"{name} has slices of several orientations or sizes, and is not one volume.")
    positions = np.array([header.ImagePositionPatient for header in headers], float)
    order = np.argsort(positions @ np.cross(orientations[0, :3], orientations[0, 3:]))
    slices = [read_volume(series.files[index]) for index in order]
    if len(slices) == 1:
        return slices[0]
    steps = np.diff(positions[order], axis=0)
    if np.linalg.norm(steps, axis=1).min() < 1e-3:
        raise InputError(f"{name} has several images at one position: it is 4D, and one 3D volume is needed.")
    if np.abs(steps - steps.mean(0)).max() > 0.05 * np.linalg.norm(steps.mean(0)):
        raise InputError(f"{name} has unevenly spaced slices: some are missing.")
    ijk_to_ras = slices[0].ijk_to_ras.copy()
    ijk_to_ras[:3, 2] = LPS_TO_RAS[:3, :3] @ steps.mean(0)
    return Volume(np.concatenate([part.voxels for part in slices]), ijk_to_ras)


def read_scan(path: Path, series_number: str | None = None) -> Volume:
    """An image file, or a DICOM folder."""
    return read_series(choose_series(path, series_number)) if path.is_dir() else read_volume(path)


def choose_series(path: Path, series_number: str | None = None) -> Series:
    """A folder with several magnitude series needs the number of one."""
    found = [series for series in find_series(path) if series.is_magnitude]
    if not found:
        raise InputError(f"{path} holds no DICOM magnitude images.")
    chosen = [series for series in found if series_number in (None, series.number)]
    if len(chosen) != 1:
        listed = ", ".join(f"{series.number} ({series.description})" for series in found)
        raise InputError(f"{path} holds the series {listed}: choose one, by its number or its own folder.")
    return chosen[0]
