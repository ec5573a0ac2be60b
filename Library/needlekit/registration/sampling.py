"""A volume's values at points in the world."""

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.volume import Volume


def _within(volume: Volume, ijk: Array) -> Array:
    inside = [
        np.abs(ijk[..., axis] - (count - 1) / 2) <= count / 2 for axis, count in enumerate(volume.voxels.shape[::-1])
    ]
    return inside[0] & inside[1] & inside[2]


def contains(volume: Volume, points_ras: Array) -> Array:
    return _within(volume, volume.to_ijk(points_ras))


def sample(volume: Volume, points_ras: Array, outside: float = 0.0, labels: bool = False) -> Array:
    ijk = volume.to_ijk(points_ras.reshape(-1, 3))
    kind = volume.voxels.dtype if labels else np.float32
    values = ndimage.map_coordinates(volume.voxels, ijk.T[::-1], kind, order=int(not labels), mode="nearest")
    values[~_within(volume, ijk)] = outside
    return values.reshape(points_ras.shape[:-1])


def nearest_inside(volume: Volume, points_ras: Array) -> Array:
    return volume.to_ras(volume.to_ijk(points_ras).clip(0, np.array(volume.voxels.shape[::-1]) - 1))
