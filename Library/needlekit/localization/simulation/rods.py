"""A gently bent rod in a voxel grid: the shape of needles, guides, vessels and tracks."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array, frame_along, unit


@dataclass(frozen=True, eq=False)
class SimulatedRod:
    """Its own coordinates are u and v across it, and w along it: zero at the tip and negative on the shaft."""

    tip_mm: Array
    direction: Array
    length_mm: float
    curvature: Array = field(default_factory=lambda: np.zeros(2))
    """Along u and v, per millimetre."""
    wiggle_mm: float = 0.0

    @cached_property
    def frame(self) -> Array:
        return frame_along(self.direction).astype(np.float32)

    def offsets(self, w: Array) -> tuple[Array, Array]:
        sag = np.minimum(w, 0) ** 2 / 2
        u, v = float(self.curvature[0]) * sag, float(self.curvature[1]) * sag
        if self.wiggle_mm:
            return u + self.wiggle_mm * np.sin(w / 5.3), v + self.wiggle_mm * np.sin(w / 8.1)
        return u, v

    def points(self, w: Array) -> Array:
        return self.tip_mm + np.stack([*self.offsets(w), w], -1) @ self.frame

    def near(self, shape: tuple[int, ...], spacing_mm: Array, reach_mm: float) -> tuple[tuple[Array, ...], Array]:
        """The indices (k, j, i) of voxels within reach, and their coordinates [u v w, voxel]."""
        line = self.points(np.linspace(-self.length_mm, 0, 12))
        first = np.clip(np.ceil((line.min(0) - reach_mm) / spacing_mm), 0, shape[::-1]).astype(int)
        last = np.clip(np.ceil((line.max(0) + reach_mm) / spacing_mm), 0, shape[::-1]).astype(int)
        x, y, z = (
            (np.arange(first[axis], last[axis]) * spacing_mm[axis] - self.tip_mm[axis]).astype(np.float32)
            for axis in range(3)
        )
        u, v, w = (row[2] * z[:, None, None] + (row[1] * y[:, None] + row[0] * x) for row in self.frame)
        shift_u, shift_v = self.offsets(w)
        u, v = u - shift_u, v - shift_v
        beyond = w - np.clip(w, -float(self.length_mm), 0)
        found = np.flatnonzero(u * u + v * v + beyond * beyond < float(reach_mm) ** 2)
        indices = tuple(
            index + start for index, start in zip(np.unravel_index(found, u.shape), first[::-1], strict=True)
        )
        return indices, np.stack([part.ravel()[found] for part in (u, v, w)])

    def through_slices(self, shape: tuple[int, ...], spacing_mm: Array, reach_mm: float) -> tuple[tuple, Array]:
        """As `near`, with coordinates [u v w, sample, voxel] at four depths in each slice, for partial volume."""
        indices, coordinates = self.near(shape, spacing_mm, reach_mm + spacing_mm[2] / 2 + 0.5)
        depths = np.array([-0.45, -0.15, 0.15, 0.45], np.float32) * float(spacing_mm[2])
        return indices, coordinates[:, None] + (self.frame[:, 2:] * depths)[:, :, None]

    def cover(self, shape: tuple[int, ...], spacing_mm: Array, radius_mm: float) -> tuple[tuple, Array]:
        """The voxels that a round-ended tube touches, and the share of each that it fills."""
        indices, coordinates = self.through_slices(shape, spacing_mm, radius_mm)
        return indices, within(self.distance_mm(coordinates), radius_mm, spacing_mm[0]).mean(0)

    def distance_mm(self, coordinates: Array) -> Array:
        u, v, w = coordinates
        beyond = w - np.clip(w, -float(self.length_mm), 0)
        return np.sqrt(u * u + v * v + beyond * beyond)


def within(distance_mm: Array, radius_mm: float, edge_mm: float) -> Array:
    return np.clip((float(radius_mm) - distance_mm) / float(edge_mm) + 0.5, 0, 1)


def random_direction(rng: Generator) -> Array:
    return unit(rng.normal(size=3))


def log_uniform(rng: Generator, lowest: float, highest: float) -> float:
    return float(lowest * (highest / lowest) ** rng.random())
