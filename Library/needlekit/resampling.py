"""A volume on another grid, in the same place in the world."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from needlekit.arrays import Array
from needlekit.volume import Volume


def reordered(volume: Volume, order: Sequence[int]) -> Volume:
    """The same voxels with these axes as i, j and k, each running toward the right, the front or the head."""
    voxels = volume.voxels.transpose([2 - axis for axis in reversed(order)])
    matrix = volume.ijk_to_ras[:, [*order, 3]].astype(float)
    for axis in range(3):
        # Uneven weights, so that axes at 45 degrees do not tie.
        if matrix[:3, axis] @ [1.0, 1.13, 1.29] < 0:
            voxels = np.flip(voxels, 2 - axis)
            matrix[:, 3] += matrix[:, axis] * (voxels.shape[2 - axis] - 1)
            matrix[:, axis] *= -1
    return Volume(voxels, matrix)


def resample_onto(volume: Volume, grid: Volume, outside: float | None = 0.0, nearest: bool = False) -> Volume:
    """The volume at each voxel of `grid`, whose own values are not read. It is not smoothed first: see `resample`.

    Beyond the volume the value is `outside`, or with None that of the nearest voxel. Use `nearest` for labels.
    """
    to_volume = np.linalg.solve(volume.ijk_to_ras, grid.ijk_to_ras)
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize(grid.voxels.shape[::-1])
    resampler.SetTransform(sitk.AffineTransform(to_volume[:3, :3].ravel().tolist(), to_volume[:3, 3].tolist()))
    resampler.SetInterpolator(sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear)
    resampler.SetOutputPixelType(sitk.sitkUnknown if nearest else sitk.sitkFloat32)
    resampler.SetDefaultPixelValue(outside or 0.0)
    resampler.SetUseNearestNeighborExtrapolator(outside is None)
    return Volume(sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(volume.voxels))), grid.ijk_to_ras)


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
