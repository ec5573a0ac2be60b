"""Writes a scan to a folder as a scanner would, for the self-tests that ship with the extension."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.errors import require
from needlekit.intake.patients import PRACTICE_ID
from needlekit.volume import LPS_TO_RAS, Volume

MR_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.4"


def send_series(folder: Path, scan: Volume, number: int, slices: Iterable[int] | None = None, **tags: object) -> None:
    """Write a scan's slices as DICOM files. `tags` are DICOM keywords, and replace the defaults."""
    folder.mkdir(parents=True, exist_ok=True)
    for k in range(len(scan.voxels)) if slices is None else slices:
        image = require("pydicom", "localization").Dataset()
        image.set_pixel_data(np.clip(scan.voxels[k], 0, 65535).astype(np.uint16), "MONOCHROME2", 16)
        image.update({"SOPClassUID": MR_IMAGE_STORAGE} | series_tags(number) | slice_tags(scan, k) | tags)
        image.save_as(folder / f"{number}-{k:04}.dcm", enforce_file_format=True)


def series_tags(number: int) -> dict[str, Any]:
    return {
        "Modality": "MR",
        "PatientID": PRACTICE_ID,
        "PatientName": "Practice",
        "StudyInstanceUID": "2.25.1",
        "FrameOfReferenceUID": "2.25.2",
        "SeriesInstanceUID": f"2.25.{1000 + number}",
        "SeriesNumber": number,
        "SeriesDescription": "needle check",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
    }


def slice_tags(scan: Volume, k: int) -> dict[str, Any]:
    ijk_to_lps, (column_mm, row_mm, slice_mm) = LPS_TO_RAS @ scan.ijk_to_ras, scan.spacing_mm.round(8).tolist()
    return {
        "ImagePositionPatient": (ijk_to_lps @ [0, 0, k, 1])[:3].round(5).tolist(),
        "ImageOrientationPatient": (ijk_to_lps[:3, :2] / scan.spacing_mm[:2]).T.ravel().round(8).tolist(),
        "PixelSpacing": [row_mm, column_mm],
        "SliceThickness": slice_mm,
    }
