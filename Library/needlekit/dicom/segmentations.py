"""DICOM segmentations (DICOM-SEG) as named masks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.dicom.files import TagReader, read_header, read_pixels, reading
from needlekit.dicom.frames import DicomFrame, functional_group, read_frames
from needlekit.dicom.series import SAME_PLANE, grid_of
from needlekit.dicom.volumes import grid_step_lps, ijk_to_ras, into_slices, normal_lps
from needlekit.errors import InputError
from needlekit.volume import Volume, check_size


@dataclass(frozen=True, eq=False)
class DicomSegment:
    number: int
    name: str
    mask: Volume
    """1 inside and 0 outside, over the slices that the segment reaches. An empty segment is one slice of zeros."""
    code: tuple[str, str, str]
    """What it is, in a terminology: the scheme, the code and its meaning, as ("SCT", "41216001", "Prostate")."""


def is_segmentation(path: Path) -> bool:
    found = read_header(path) if path.is_file() else None
    return found is not None and "SegmentSequence" in found[0]


def read_segments(path: Path) -> list[DicomSegment]:
    """Binary, fractional or label-map segments, which may overlap. A fraction of a half or more is inside."""
    if (found := read_header(path)) is None or "SegmentSequence" not in found[0]:
        raise InputError(f"{path.name} is not a DICOM segmentation.")
    (header, file), tags = found, TagReader()
    with reading(path):
        frames = tuple(read_frames(tags, header, file))
        slice_of, grid = _grid(frames, path.name)
        pixels = read_pixels(file)
        kind = tags.text(header, "SegmentationType")
        least = tags.number(header, "MaximumFractionalValue", 255) / 2 if kind == "FRACTIONAL" else 1
        per_frame = tags.several(header, "PerFrameFunctionalGroupsSequence") or [None]
        owners = [] if kind == "LABELMAP" else [_segment_number(tags, header, own) for own in per_frame]
        segments = []
        for item in header.SegmentSequence:
            number = int(item.SegmentNumber)
            if kind != "LABELMAP":
                parts = [(slice_of[i], pixels[i] >= least) for i, owner in enumerate(owners) if owner == number]
            elif number != tags.number(header, "PixelPaddingValue"):
                parts = [(slice_of[i], labels == number) for i, labels in enumerate(pixels)]
            else:
                continue  # The background.
            term = tags.item(item, "SegmentedPropertyTypeCodeSequence")
            scheme, value, meaning = (
                tags.text(term, tag) for tag in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")
            )
            name = tags.text(item, "SegmentLabel") or meaning or f"Segment {number}"
            segments.append(DicomSegment(number, name, _mask(parts, grid, path.name), (scheme, value, meaning)))
    return segments


def _segment_number(tags: TagReader, header: Any, own: Any) -> int:
    return int(functional_group(tags, header, own, "SegmentIdentificationSequence").ReferencedSegmentNumber)


def _grid(frames: tuple[DicomFrame, ...], name: str) -> tuple[dict[int, int], Volume]:
    """The slice of each frame, and an empty first slice. Writers leave out the slices where a segment is absent."""
    slices = into_slices(frames, name)
    firsts, first = [same[0] for same in slices], slices[0][0]
    if np.ptp([grid_of(frame) for frame in frames], axis=0).max() > SAME_PLANE:
        raise InputError(f"{name} has frames of several orientations or pixel sizes: export it as .seg.nrrd.")
    heights_mm = (np.array([frame.position_lps for frame in firsts]) - first.position_lps) @ normal_lps(first)
    gaps_mm = np.diff(heights_mm)
    least_gap_mm = gaps_mm.min() if gaps_mm.size else 0.0
    # The least gap is the spacing, unless it is so wide that slices have been left out of it too.
    is_gap_one_slice = not first.thickness_mm or least_gap_mm < 1.9 * first.thickness_mm
    for spacing_mm in (first.stated_spacing_mm, least_gap_mm * is_gap_one_slice, first.thickness_mm, least_gap_mm):
        if spacing_mm <= 0:
            continue
        steps = np.rint(gaps_mm / spacing_mm)
        if (steps < 1).any() or (np.abs(gaps_mm / spacing_mm - steps) > 0.25).any():
            continue
        indices = np.concatenate([[0], steps.cumsum()]).astype(int)
        step_lps = grid_step_lps(firsts, indices) if gaps_mm.size else normal_lps(first) * spacing_mm
        if step_lps is not None:
            form = first.file.pixel_format
            empty = Volume(np.zeros((1, form.rows, form.columns), np.uint8), ijk_to_ras(first, step_lps))
            return {frame.index: int(k) for k, same in zip(indices, slices, strict=True) for frame in same}, empty
    raise InputError(f"{name} has slices with no even spacing: load it in Slicer, and save it as .seg.nrrd.")


def _mask(parts: list[tuple[int, Array]], grid: Volume, name: str) -> Volume:
    if not (filled := [(k, inside) for k, inside in parts if inside.any()]):
        return grid
    first, last = min(k for k, _ in filled), max(k for k, _ in filled)
    shape = last - first + 1, *grid.voxels.shape[1:]
    check_size(shape, name)
    voxels = np.zeros(shape, np.uint8)
    for k, inside in filled:
        voxels[k - first] |= inside
    return grid.on_grid(voxels, [0, 0, first])
