"""A scan as the networks see it: slices first, in one order whatever the file's, and on one intensity scale."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.volume import Volume, check_size

FINEST_MM = 0.7
COARSE_PIXEL_MM = 1.5
COARSE_SLICE_MM = 3.0
MAX_COARSE_VOXELS = 20_000_000
MIN_FIELD_MM = 24.0
MAX_STRAY_VOXELS = 100
MAX_OVERSHOOT = 0.08
"""The median depth below zero that resampling can cause, as a share of bright tissue."""


@dataclass(frozen=True, eq=False)
class Scan:
    """Log intensities: `fine` for the refiner's planes, and `coarse` for the finder."""

    fine: Volume
    coarse: Volume
    detail: Array
    """The field of `coarse` with twice its rows and columns, since a thin needle is lost in pixels of 1.5 mm."""


def prepare(volume: Volume) -> Scan:
    check_size(volume.voxels.shape, "The image")
    volume = slices_first(volume)
    check_field(volume)
    return from_scaled(scale_intensity(volume))


def scale_intensity(volume: Volume) -> Volume:
    """From 0 where there is no signal to 1 at the 99th percentile of the rest."""
    voxels = volume.voxels
    if np.iscomplexobj(voxels):
        raise InputError("The image is complex, and a magnitude image is needed.")
    lowest, highest = float(voxels.min()), float(voxels.max())
    if not np.isfinite([lowest, highest]).all():
        raise InputError("The image holds values that are not numbers (NaN) or are infinite.")
    if lowest == highest:
        raise InputError(f"The image is blank: every voxel is {lowest:g}.")
    scaled = voxels.astype(np.float32, order="C")
    sample = scaled.ravel()[:: 1 + 2 * (scaled.size // 1_000_000)]
    black = black_level(sample, float(scaled.min()))
    signal = sample[sample > black]
    white = np.percentile(signal, 99) if signal.size else highest
    scaled -= black
    scaled /= white - black
    return Volume(np.maximum(scaled, 0, out=scaled), volume.ijk_to_ras)


def black_level(sample: Array, lowest: float) -> float:
    """The value of a voxel with no signal.

    A magnitude is never negative, so that value is zero where negative voxels are the shallow overshoot of a B-spline
    or sinc, a few strays, or padding of one value. Only many deep ones show that the whole scale has been shifted.
    """
    if lowest >= 0 or (white := np.percentile(sample, 99)) <= 0:
        return lowest
    negative = sample[(sample < 0) & (sample > lowest)]
    shifted = negative.size > MAX_STRAY_VOXELS and np.median(negative) < -MAX_OVERSHOOT * white
    return lowest if shifted else 0.0


def from_scaled(volume: Volume) -> Scan:
    """For a volume whose slices come first and whose bright tissue is near 1."""
    fine = resample(volume, np.maximum(volume.spacing_mm, FINEST_MM))
    coarse = resample(fine, coarse_spacing_mm(fine), even=True)
    detail = resize(volume, np.array(coarse.voxels.shape[::-1]) * [2, 2, 1]).voxels
    fine, coarse = (Volume(log_intensity(grid.voxels), grid.ijk_to_ras) for grid in (fine, coarse))
    return Scan(fine, coarse, log_intensity(detail))


def log_intensity(scaled: Array) -> Array:
    """A void is a ratio, so on a log scale it looks the same in dim tissue as in bright."""
    levels = np.clip(scaled, 0, 2)
    levels += 0.04
    levels *= 3.0
    return np.log(levels, out=levels)


def coarse_spacing_mm(volume: Volume) -> Array:
    """Thick slices are kept as they are, since interpolating between them would only blur the needle."""
    slice_mm = volume.spacing_mm[2]
    return np.array([COARSE_PIXEL_MM, COARSE_PIXEL_MM, slice_mm if slice_mm >= 2.5 else COARSE_SLICE_MM])


def check_field(volume: Volume) -> None:
    field_mm = volume.spacing_mm * volume.voxels.shape[::-1]
    size = " by ".join(f"{length:.3g}" for length in field_mm)
    if field_mm[:2].min() < MIN_FIELD_MM or volume.spacing_mm[:2].max() > 4:
        raise InputError(
            f"The image covers {size} mm, and its slices must be at least {MIN_FIELD_MM:g} mm wide, with pixels of at "
            "most 4 mm. Is its spacing in millimetres?"
        )
    if np.prod(field_mm / coarse_spacing_mm(volume)) > MAX_COARSE_VOXELS:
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
    voxels = volume.voxels.transpose([2 - axis for axis in reversed(order)])
    matrix = volume.ijk_to_ras[:, [*order, 3]].astype(float)
    for new, old in enumerate(order):
        if directions[:, old] @ [1.0, 1.13, 1.29] < 0:
            voxels = np.flip(voxels, 2 - new)
            matrix[:, 3] += matrix[:, new] * (sizes[old] - 1)
            matrix[:, new] *= -1
    if len(voxels) == 1:
        # A 2D file has no thickness of its own.
        matrix[:, 2] *= max(1.0, COARSE_SLICE_MM / volume.spacing_mm[across])
    return Volume(voxels, matrix)


def resample(volume: Volume, spacing_mm: Array, even: bool = False) -> Volume:
    """The same field of view at about this spacing, with an even number of rows and columns if asked."""
    steps = np.array([2, 2, 1]) if even else 1
    wanted = volume.spacing_mm * volume.voxels.shape[::-1] / spacing_mm
    return resize(volume, steps * np.rint(wanted / steps).astype(int).clip(1))


def resize(volume: Volume, sizes: Array) -> Volume:
    """The same field of view in this many voxels along i, j and k."""
    voxels, to_old = volume.voxels, np.eye(4)
    for axis in (2, 1, 0):
        old, new = voxels.shape[2 - axis], int(sizes[axis])
        if new == old:
            continue
        weights = overlap_weights(old, new)
        if axis == 2:
            voxels = np.tensordot(weights, voxels, 1)
        else:
            voxels = weights @ voxels if axis == 1 else voxels @ weights.T
        to_old[axis, axis], to_old[axis, 3] = old / new, (old / new - 1) / 2
    return Volume(voxels, volume.ijk_to_ras @ to_old)


def overlap_weights(old: int, new: int) -> Array:
    """Averages over each new voxel when shrinking, and interpolates linearly when enlarging."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.clip((max(old / new, 1) + 1) / 2 - np.abs(centres[:, None] - np.arange(old)), 0, 1)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def inside(volume: Volume, points_ras: Array, margin_mm: float = 0.0) -> Array:
    """Which points are in the scanned box, shrunk by the margin."""
    half = np.array(volume.voxels.shape[::-1]) / 2
    return (np.abs(volume.to_ijk(points_ras) + 0.5 - half) <= half - margin_mm / volume.spacing_mm).all(-1)
