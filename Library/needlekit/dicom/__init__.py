"""DICOM as scanners write it. A volume is built from frames, whether a file holds one or many."""

from needlekit.dicom.choosing import choose_planes, choose_series, holds_dicom, read_scan
from needlekit.dicom.segmentations import DicomSegment, is_segmentation, read_segments
from needlekit.dicom.series import Series, find_series
from needlekit.dicom.volumes import read_series

__all__ = [
    "DicomSegment",
    "Series",
    "choose_planes",
    "choose_series",
    "find_series",
    "holds_dicom",
    "is_segmentation",
    "read_scan",
    "read_segments",
    "read_series",
]
