"""Stands in for a scanner that sends its images to a folder, for practice and tests."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from needlekit.errors import require
from needlekit.volume import LPS_TO_RAS, Volume

MR_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.4"


def send_series(folder: Path, scan: Volume, number: int, slices: Iterable[int] | None = None, **tags: object) -> None:
    """Write a scan's slices as DICOM files. `tags` are DICOM keywords, and replace the defaults."""
    pydicom = require("pydicom", "localization")
    folder.mkdir(parents=True, exist_ok=True)
    ijk_to_lps = LPS_TO_RAS @ scan.ijk_to_ras
    for k in range(len(scan.voxels)) if slices is None else slices:
        image = pydicom.Dataset()
        image.set_pixel_data(np.clip(scan.voxels[k], 0, 65535).astype(np.uint16), "MONOCHROME2", 16)
        defaults = {
            "SOPClassUID": MR_IMAGE_STORAGE,
            "Modality": "MR",
            "PatientID": "PRACTICE",
            "StudyInstanceUID": "2.25.1",
            "FrameOfReferenceUID": "2.25.2",
            "SeriesInstanceUID": f"2.25.{1000 + number}",
            "SeriesNumber": number,
            "SeriesDescription": "needle check",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "ImagePositionPatient": (ijk_to_lps @ [0, 0, k, 1])[:3].round(5).tolist(),
            "ImageOrientationPatient": (ijk_to_lps[:3, :2] / scan.spacing_mm[:2]).T.ravel().round(8).tolist(),
            "PixelSpacing": scan.spacing_mm[1::-1].round(8).tolist(),
        }
        image.update(defaults | tags)
        image.save_as(folder / f"{number}-{k:04}.dcm", enforce_file_format=True)
