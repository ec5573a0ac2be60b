"""Types and the few geometric operations that every package uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

GOLDEN_ANGLE_RAD = np.pi * (3 - 5**0.5)
"""Steps of this angle spread most evenly round a circle."""

Progress = Callable[[float, str], None]
"""Told the finished share of a job, from 0 to 1, and what is being done."""


def no_progress(_share: float, _activity: str) -> None:
    """The default for callers that do not watch."""


def grouped(keys: Array) -> list[Array]:
    """The indices of the rows that share each key."""
    numbers = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def filled_range_ijk(mask: Array) -> Array:
    """[first or last, i j k] of a mask that is not empty."""
    return np.array([np.flatnonzero(mask.any(axis=axes))[[0, -1]] for axes in ((0, 1), (0, 2), (1, 2))]).T


def transform_points(matrix: Array, points: ArrayLike) -> Array:
    """Apply a 4 by 4 affine to points whose last axis is x, y, z."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def unit(vectors: ArrayLike) -> Array:
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def frame_along(direction: ArrayLike) -> Array:
    """Right-handed rows x, y, z with z along `direction`, and x as near to anterior as it can be.

    For a direction within 25 degrees of the anterior axis, x is as near to superior instead.
    """
    return frames_along(np.asarray(direction)[None])[0]


def frames_along(directions: Array) -> Array:
    """`frame_along` for each row."""
    z = unit(directions)
    reference = np.where(np.abs(z[:, 1:2]) < np.cos(np.radians(25)), [0.0, 1.0, 0.0], [0.0, 0.0, 1.0])
    x = unit(reference - np.sum(reference * z, axis=1, keepdims=True) * z)
    return np.stack([x, z[:, [1, 2, 0]] * x[:, [2, 0, 1]] - z[:, [2, 0, 1]] * x[:, [1, 2, 0]], z], axis=1)
