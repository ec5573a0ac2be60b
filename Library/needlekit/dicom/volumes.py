"""Builds a volume from a stack's frames, and refuses if any frame would be put in the wrong place."""

from functools import lru_cache

import numpy as np

from needlekit.arrays import Array
from needlekit.dicom.files import read_pixels
from needlekit.dicom.frames import DicomFrame
from needlekit.dicom.series import Series
from needlekit.errors import InputError
from needlekit.volume import LPS_TO_RAS, Volume, check_size

SAME_POSITION_MM = 0.02
MAX_OFF_GRID = 0.05
"""How far a frame may lie from its place in the volume, as a share of the slice spacing. Tags are rounded."""


def read_series(series: Series) -> Volume:
    """The voxels are rescaled as each frame's tags say. A slice that was sent twice counts once."""
    name = series.name
    if series.modality == "SEG":
        raise InputError(f"{name} is a segmentation, and a scan is needed.")
    if series.component == "colour":
        raise InputError(f"{name} is a colour image, and one value a voxel is needed.")
    if "MOSAIC" in series.image_type:
        raise InputError(f"{name} is a mosaic, with many slices tiled in each image: export it as separate slices.")
    slices = into_slices(series.frames, name)
    frames = [copies[0] for copies in slices]
    form = frames[0].file.pixel_format
    check_size((len(frames), form.rows, form.columns), name)
    step_lps = _even_step_lps(frames, name)

    stored = lru_cache(maxsize=None)(read_pixels)

    def pixels(frame: DicomFrame) -> Array:
        return _rescaled(stored(frame.file)[frame.index], frame)

    for first, *copies in slices:
        if not all(np.array_equal(pixels(first), pixels(copy)) for copy in copies):
            raise InputError(f"{name} has different images at one position: it is 4D, and one 3D volume is needed.")
    return Volume(np.stack([pixels(frame) for frame in frames]), ijk_to_ras(frames[0], step_lps), series.modality)


def into_slices(frames: tuple[DicomFrame, ...], name: str) -> list[list[DicomFrame]]:
    """The frames at each position, in order along the slices' normal."""
    if not frames or not all(frame.is_placed for frame in frames):
        raise InputError(f"{name} does not say where each of its slices lies in the patient.")
    positions = np.array([frame.position_lps for frame in frames])
    axes = np.reshape(frames[0].orientation_lps, (2, 3))
    is_valid = np.allclose(axes @ axes.T, np.eye(2), atol=0.02) and all(mm > 0 for mm in frames[0].pixel_mm)
    if not (is_valid and np.isfinite(positions).all()):
        raise InputError(f"{name} has a position, an orientation or a pixel size that is not valid.")
    order = np.argsort(positions @ normal_lps(frames[0]), kind="stable")
    starts = np.flatnonzero(np.linalg.norm(np.diff(positions[order], axis=0), axis=1) > SAME_POSITION_MM) + 1
    return [[frames[index] for index in same] for same in np.split(order, starts)]


def normal_lps(frame: DicomFrame) -> Array:
    normal = np.cross(frame.orientation_lps[:3], frame.orientation_lps[3:])
    return normal / np.linalg.norm(normal)


def ijk_to_ras(first: DicomFrame, step_lps: Array) -> Array:
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :2] = np.reshape(first.orientation_lps, (2, 3)).T * first.pixel_mm[::-1]
    ijk_to_lps[:3, 2], ijk_to_lps[:3, 3] = step_lps, first.position_lps
    return LPS_TO_RAS @ ijk_to_lps


def grid_step_lps(frames: list[DicomFrame], indices: Array) -> Array | None:
    """The step from slice to slice that puts these frames at these indices, from 0 up. None if no step does."""
    first = frames[0]
    if len(frames) == 1:
        return normal_lps(first) * (first.thickness_mm or first.stated_spacing_mm or 1.0)
    offsets = np.array([frame.position_lps for frame in frames]) - first.position_lps
    step = offsets[-1] / indices[-1]
    off_grid_mm = np.linalg.norm(offsets - np.outer(indices, step), axis=1).max()
    spacing_mm = step @ normal_lps(first)
    return step if spacing_mm > SAME_POSITION_MM and off_grid_mm <= MAX_OFF_GRID * spacing_mm else None


def _even_step_lps(frames: list[DicomFrame], name: str) -> Array:
    step = grid_step_lps(frames, np.arange(len(frames)))
    if step is None:
        raise InputError(f"{name} has unevenly spaced slices: some are missing, or it is not one stack.")
    # If every second slice is lost the rest are still evenly spaced, so check the tags too. A derived image is exempt,
    # since it may keep its source's tags.
    if len(frames) > 1 and "DERIVED" not in frames[0].image_type:
        places = [frame.place_in_stack for frame in frames]
        skips_places = min(places) > 0 and np.ptp(places) >= len(frames)
        if skips_places or 0 < 1.9 * frames[0].stated_spacing_mm < step @ normal_lps(frames[0]):
            raise InputError(f"{name} has slices further apart than its tags state: some are missing.")
    return step


def _rescaled(stored: Array, frame: DicomFrame) -> Array:
    form = frame.file.pixel_format
    if form.photometric_interpretation == "MONOCHROME1":  # The lowest value is white.
        stored = (-1 if form.pixel_representation else 2**form.bits_stored - 1) - stored
    if (frame.slope, frame.intercept) == (1, 0):
        return stored
    return stored.astype(np.float32) * frame.slope + frame.intercept
