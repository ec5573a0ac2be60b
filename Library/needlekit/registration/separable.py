"""Blurs or interpolates a whole grid with one small matrix for each axis, which is much faster than filtering.

Values that are given for each axis are in the order of the voxel array: k, j, i.
"""

from collections.abc import Sequence

import numpy as np

from needlekit.arrays import Array
from needlekit.volume import Volume


def along_axes(matrices: Sequence[Array], values: Array) -> Array:
    """Multiply each of the last three axes by its matrix."""
    along_k, along_j, along_i = (np.asarray(matrix, values.dtype) for matrix in matrices)
    *leading, slices, rows, columns = values.shape
    values = along_j @ (values.reshape(-1, columns) @ along_i.T).reshape(-1, rows, len(along_i))
    return (along_k @ values.reshape(*leading, slices, -1)).reshape(*leading, len(along_k), len(along_j), -1)


def gaussian(count: int, sigma: float) -> Array:
    distance = np.abs(np.subtract.outer(np.arange(count), np.arange(count))) / max(sigma, 1e-3)
    weights = np.exp(-(np.minimum(distance, 4) ** 2) / 2) * (distance < 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blur(grid: Volume, sigma_mm: float | Array) -> list[Array]:
    return list(map(gaussian, grid.voxels.shape, sigma_mm / grid.spacing_mm[::-1]))


def cubic(positions: Array, count: int) -> Array:
    """Catmull-Rom interpolation, which passes through the samples."""
    distance = np.abs(np.subtract.outer(positions, np.arange(count)))
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    weights = np.where(distance < 1, near, far * (distance < 2))
    return weights / weights.sum(axis=1, keepdims=True)


def bspline(positions: Array, count: int) -> Array:
    """The cubic B-spline basis, at positions at least one node from either end."""
    distance = np.abs(np.subtract.outer(positions, np.arange(count)))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def centred_grid(like: Volume, step_mm: float | Array, margin_steps: int = 0) -> Volume:
    """An empty grid with the same axes and centre, and another spacing."""
    steps = step_mm / like.spacing_mm[::-1]
    last = np.array(like.voxels.shape) - 1
    counts = np.floor(last / steps + 1e-3).astype(int) + 1 + 2 * margin_steps
    scaling = np.diag([*steps[::-1], 1.0])
    scaling[:3, 3] = ((last - (counts - 1) * steps) / 2)[::-1]
    return Volume(np.zeros(counts, np.float32), like.ijk_to_ras @ scaling)


def positions_in(grid: Volume, other: Volume) -> list[Array]:
    """Where the planes of a grid lie among the indices of another with the same axes."""
    matrix = np.linalg.solve(other.ijk_to_ras, grid.ijk_to_ras)
    return [matrix[axis, 3] + matrix[axis, axis] * np.arange(grid.voxels.shape[2 - axis]) for axis in (2, 1, 0)]
