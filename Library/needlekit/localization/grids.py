"""A scan as the networks see it: slices first, in one order whatever the file's, and on one intensity scale."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.intensity import scale_intensity
from needlekit.resampling import reordered, resample, resize
from needlekit.volume import Volume, check_size

FINEST_MM = 0.7
COARSE_PIXEL_MM = (1.5, 2.0)
COARSE_SLICE_MM = 3.0
MAX_COARSE_VOXELS = 20_000_000
MIN_FIELD_MM = 24.0


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """Log intensities: `fine` for the refiner's planes, and `coarse` for the finder."""

    fine: Volume
    coarse: Volume
    detail: Array
    """The field of `coarse` with twice its rows and columns, since a thin needle is lost in its pixels."""


def prepare(volume: Volume) -> PreparedScan:
    volume.check_is_mr()
    check_size(volume.voxels.shape, "The image")
    volume = slices_first(volume)
    check_field(volume)
    return from_scaled(scale_intensity(volume))


def from_scaled(volume: Volume) -> PreparedScan:
    """For a volume whose slices come first and whose bright tissue is near 1."""
    fine = resample(volume, np.maximum(volume.spacing_mm, FINEST_MM))
    coarse = resample(fine, coarse_spacing_mm(fine), even=True)
    detail = resize(volume, np.array(coarse.voxels.shape[::-1]) * [2, 2, 1]).voxels
    fine, coarse = (Volume(log_intensity(grid.voxels), grid.ijk_to_ras) for grid in (fine, coarse))
    return PreparedScan(fine, coarse, log_intensity(detail))


def log_intensity(scaled: Array) -> Array:
    """A void is a ratio, so on a log scale it looks the same in dim tissue as in bright."""
    levels = np.clip(scaled, 0, 2)
    levels += 0.04
    levels *= 3.0
    return np.log(levels, out=levels)


def coarse_pixel_mm(pixel_mm: float) -> float:
    """A scan with large pixels has no finer detail to lose, so its grid is coarser and quicker to search."""
    return float(np.clip(1.5 * pixel_mm, *COARSE_PIXEL_MM))


def coarse_spacing_mm(volume: Volume) -> Array:
    """Thick slices are kept as they are, since interpolating between them would only blur the needle."""
    pixel_mm, slice_mm = coarse_pixel_mm(volume.spacing_mm[:2].min()), volume.spacing_mm[2]
    return np.array([pixel_mm, pixel_mm, slice_mm if slice_mm >= 2.5 else COARSE_SLICE_MM])


def check_field(volume: Volume) -> None:
    field_mm = volume.spacing_mm * volume.voxels.shape[::-1]
    size = " by ".join(f"{length:.3g}" for length in field_mm)
    if field_mm[:2].min() < MIN_FIELD_MM or volume.spacing_mm[:2].max() > 4:
        raise InputError(
            f"The image covers {size} mm, and its slices must be at least {MIN_FIELD_MM:g} mm wide, with pixels of at "
            "most 4 mm. Is its spacing in millimetres?"
        )
    if np.prod(field_mm / [COARSE_PIXEL_MM[0], COARSE_PIXEL_MM[0], coarse_spacing_mm(volume)[2]]) > MAX_COARSE_VOXELS:
        raise InputError(f"The image covers {size} mm, and the limit is the volume of a 510 mm cube. Crop it first.")


def slices_first(volume: Volume) -> Volume:
    """The same voxels with k across the slices, and each axis ordered and directed by its place in the world."""
    sizes, axes = np.array(volume.voxels.shape[::-1]), volume.ijk_to_ras[:3, :3]
    directions = axes / volume.spacing_mm
    # Uneven weights, so that axes at 45 degrees do not tie.
    rank = np.array([1.0, 2.1, 4.3]) @ directions**2
    across = max(
        range(3), key=lambda axis: (-min(sizes[axis], 9), round(float(volume.spacing_mm[axis]), 2), rank[axis])
    )
    order = [*sorted({0, 1, 2} - {across}, key=lambda axis: rank[axis]), across]
    ordered = reordered(volume, order)
    voxels, matrix = ordered.voxels, ordered.ijk_to_ras
    if len(voxels) == 1:
        # A 2D file has no thickness of its own.
        matrix[:, 2] *= max(1.0, COARSE_SLICE_MM / volume.spacing_mm[across])
    return Volume(voxels, matrix)


def inside(volume: Volume, points_ras: Array, margin_mm: float = 0.0) -> Array:
    """Which points are in the scanned box, shrunk by the margin."""
    half = np.array(volume.voxels.shape[::-1]) / 2
    return (np.abs(volume.to_ijk(points_ras) + 0.5 - half) <= half - margin_mm / volume.spacing_mm).all(-1)
