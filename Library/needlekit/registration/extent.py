"""Where a volume's voxels lie in the world."""

from itertools import product

import numpy as np

from needlekit.arrays import Array
from needlekit.volume import Volume


def corners_ras(volume: Volume) -> Array:
    return volume.to_ras(list(product(*((0, count - 1) for count in volume.voxels.shape[::-1]))))


def points_ras(grid: Volume) -> Array:
    """The centre of each voxel, as [k, j, i, 3]."""
    return grid.to_ras(np.moveaxis(np.indices(grid.voxels.shape, np.float32)[::-1], 0, -1))


def contains(volume: Volume, points: Array) -> Array:
    counts = np.array(volume.voxels.shape[::-1])
    return (np.abs(volume.to_ijk(points) - (counts - 1) / 2) <= counts / 2).all(axis=-1)


def nearest_inside(volume: Volume, points: Array) -> Array:
    return volume.to_ras(volume.to_ijk(points).clip(0, np.array(volume.voxels.shape[::-1]) - 1))
