"""Where a volume's voxels lie in the world."""

import numpy as np

from needlekit.arrays import Array
from needlekit.field_of_view import FieldOfView
from needlekit.volume import Volume


def points_ras(grid: Volume) -> Array:
    """The centre of each voxel, as [k, j, i, 3]."""
    return grid.to_ras(np.moveaxis(np.indices(grid.voxels.shape, np.float32)[::-1], 0, -1))


def contains(volume: Volume, points: Array) -> Array:
    return FieldOfView.of(volume).holds(points)


def nearest_inside(volume: Volume, points: Array) -> Array:
    return volume.to_ras(volume.to_ijk(points).clip(0, np.array(volume.voxels.shape[::-1]) - 1))
