"""Stands in for a scanner that sends its images to a folder, for practice and tests."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import require
from needlekit.intake.patients import PRACTICE_ID
from needlekit.volume import LPS_TO_RAS, Volume

MR_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.4"
ENHANCED_MR_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.4.1"


def send_series(folder: Path, scan: Volume, number: int, slices: Iterable[int] | None = None, **tags: object) -> None:
    """Write a scan's slices as DICOM files. `tags` are DICOM keywords, and replace the defaults."""
    for k in range(len(scan.voxels)) if slices is None else slices:
        geometry = _position(scan, k) | _orientation(scan) | _measures(scan)
        _save(
            folder / f"{number}-{k:04}.dcm", scan.voxels[k], number, {"SOPClassUID": MR_IMAGE_STORAGE} | geometry | tags
        )


def send_multiframe(
    folder: Path, scan: Volume, number: int, slices: Iterable[int] | None = None, **tags: object
) -> Path:
    """Write a scan as one enhanced multi-frame file, with its frames in the order of `slices`. Returns the file."""
    order = list(range(len(scan.voxels)) if slices is None else slices)
    shared = _item(
        PlaneOrientationSequence=[_item(**_orientation(scan))], PixelMeasuresSequence=[_item(**_measures(scan))]
    )
    frames = [
        _item(
            PlanePositionSequence=[_item(**_position(scan, k))],
            FrameContentSequence=[_item(StackID="1", InStackPositionNumber=int(k) + 1)],
        )
        for k in order
    ]
    enhanced = {
        "SOPClassUID": ENHANCED_MR_IMAGE_STORAGE,
        "NumberOfFrames": len(order),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    path = folder / f"{number}.dcm"
    _save(path, scan.voxels[order], number, enhanced | tags)
    return path


def _position(scan: Volume, k: int) -> dict[str, Any]:
    return {"ImagePositionPatient": (LPS_TO_RAS @ scan.ijk_to_ras @ [0, 0, k, 1])[:3].round(5).tolist()}


def _orientation(scan: Volume) -> dict[str, Any]:
    axes = (LPS_TO_RAS @ scan.ijk_to_ras)[:3, :2] / scan.spacing_mm[:2]
    return {"ImageOrientationPatient": axes.T.ravel().round(8).tolist()}


def _measures(scan: Volume) -> dict[str, Any]:
    column_mm, row_mm, slice_mm = scan.spacing_mm.round(8).tolist()
    return {"PixelSpacing": [row_mm, column_mm], "SliceThickness": slice_mm}


def _item(**tags: object) -> Any:
    dataset = require("pydicom", "localization").Dataset()
    dataset.update(tags)
    return dataset


def _save(path: Path, voxels: Array, number: int, tags: dict[str, Any]) -> None:
    image = _item(
        Modality="MR",
        PatientID=PRACTICE_ID,
        PatientName="Practice",
        StudyInstanceUID="2.25.1",
        FrameOfReferenceUID="2.25.2",
        SeriesInstanceUID=f"2.25.{1000 + number}",
        SeriesNumber=number,
        SeriesDescription="needle check",
        ImageType=["ORIGINAL", "PRIMARY", "M"],
    )
    image.set_pixel_data(np.clip(voxels, 0, 65535).astype(np.uint16), "MONOCHROME2", 16)
    image.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)
