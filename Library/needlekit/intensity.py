"""One intensity scale for MR scans, whose numbers have no unit."""

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.volume import Volume

MAX_STRAY_VOXELS = 100
MAX_OVERSHOOT = 0.08
"""The median depth below zero that resampling can cause, as a share of bright tissue."""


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
