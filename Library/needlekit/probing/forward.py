"""How much a nodule raises the log of the force at each probed point, read from the shipped tables.

A nodule is a row of x, y, depth of its top, diameter (all mm) and stiffness contrast.
"""

import itertools
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.probing import grids

LOG_EXCESS = np.log(grids.CONTRASTS - 1)
FINE_LOG_EXCESS = np.linspace(LOG_EXCESS[0], LOG_EXCESS[-1], 18)
SOLID_AXES = (np.log(grids.SOLID_DEPTHS), np.log(grids.SOLID_DIAMETERS), LOG_EXCESS, grids.SOLID_OFFSETS)
FINE_SOLID_AXES = [
    np.linspace(axis[0], axis[-1], size) for axis, size in zip(SOLID_AXES, (37, 33, 18, 48), strict=True)
]
DEPTH_RATIOS = (0.005, 6.0)
"""The indentations that the 3D model takes, in probe diameters."""
SHEET_FLOOR = 0.02
SOLID_FLOOR = 1e-5
"""Added before taking logarithms, in which the tables are nearly straight."""


class ForwardModel(Protocol):
    points_mm: Array
    relative_error: float
    """The model's error, as a standard deviation and a share of the rise. The likelihood allows for it."""
    shallowest_mm: float
    margin_mm: tuple[float, float]
    """How far beyond the probed points, along x and y, a nodule's centre may lie."""
    backgrounds: list[Array]
    """The shapes that log force may have with no nodule, before any trend."""

    def rise(self, nodules: Array) -> Array: ...


@cache
def load_table(name: str) -> dict[str, Array]:
    with np.load(grids.TABLE_FOLDER / f"{name}.npz") as stored:
        if stored["version"] != grids.TABLE_VERSION:
            raise InputError(f"The {name} table is of another version. Make it again with: needlekit probe-tables")
        return dict(stored)


def refined(table: Array, axis: int, known: Array, wanted: Array) -> Array:
    """Resample one axis by a natural cubic spline. Importing scipy.interpolate would take as long as an analysis."""

    def basis(places: Array) -> Array:
        return np.column_stack([np.abs(places[:, None] - known) ** 3, np.ones(len(places)), places])

    straight_ends = np.pad([np.ones(len(known)), known], ((0, 0), (0, 2)))
    weights = basis(wanted) @ np.linalg.inv(np.vstack([basis(known), straight_ends]))[:, :-2]
    return np.moveaxis(np.tensordot(weights.astype(np.float32), table, (1, axis)), 0, axis)


def cell(places: Array, size: Array | int) -> tuple[Array, Array]:
    """Split fractional indices into the whole index and the fraction. They are first clipped to the axis."""
    places = np.minimum(np.maximum(places, 0), size - 1.001)
    below = np.floor(places)
    return below.astype(np.intp), (places - below).astype(np.float32, copy=False)


class EvenGrid:
    """Multilinear interpolation over evenly spaced axes."""

    def __init__(self, *axes: Array) -> None:
        self._starts, self._steps, self._sizes = np.array([(axis[0], axis[1] - axis[0], len(axis)) for axis in axes]).T[
            ..., None
        ]
        sides = np.array(list(itertools.product((0, 1), repeat=len(axes))))
        self._strides = np.cumprod([1, *map(len, axes[:0:-1])])[::-1]
        self._corners = sides @ self._strides
        self._picks = (sides * len(axes) + np.arange(len(axes))).T

    def corners(self, values: Array) -> tuple[Array, Array]:
        """For values by axis and point: the flat indices and the weights, by point and corner."""
        below, way = cell((values - self._starts) / self._steps, self._sizes)
        weights = np.concatenate([1 - way, way])[self._picks].prod(0)
        return (self._strides @ below)[:, None] + self._corners, weights.T


def plain_force_n_per_kpa(probe_diameter_mm: float, indentation_mm: Array | float) -> Array:
    """The force with no nodule, per unit of Young's modulus. It follows Hertz's law only at small indentations."""
    radius_mm, levels = probe_diameter_mm / 2, grids.SOLID_INDENTATIONS
    over_hertz = np.interp(
        np.log(indentation_mm / radius_mm), np.log(levels), load_table("solid")["force"] / levels**1.5
    )
    return over_hertz * radius_mm**0.5 * np.power(indentation_mm, 1.5) / 1000


@lru_cache(maxsize=4)
def _solid_table(indentation_radii: float) -> Array:
    """The log rise for one indentation, on finer axes: a row of offsets for each depth, diameter and contrast."""
    levels = np.log(grids.SOLID_INDENTATIONS)
    level = np.clip(np.log([indentation_radii]), levels[0], levels[-1])
    table = np.moveaxis(refined(np.log(load_table("solid")["rise"] + SOLID_FLOOR), 0, levels, level)[0], 0, -1)
    for axis in reversed(range(table.ndim)):
        table = refined(table, axis, SOLID_AXES[axis], FINE_SOLID_AXES[axis])
    return table.reshape(-1, table.shape[-1])


class HalfSpace:
    """Spheres in a half-space, under a probe of any diameter and indentation."""

    relative_error = 0.1
    shallowest_mm = 0.3
    margin_mm = (10.0, 10.0)

    def __init__(self, points_mm: Array, probe_diameter_mm: float, indentation_mm: float, slope: Array | None = None):
        """`slope` is that of the surface, over which distances are longer than they look from above."""
        radius_mm = probe_diameter_mm / 2
        check_range("The indentation, in probe diameters,", indentation_mm / probe_diameter_mm, *DEPTH_RATIOS)
        self.points_mm, self.backgrounds = points_mm, [np.zeros(len(points_mm))]
        self._dent_mm = grids.dent_size(radius_mm, indentation_mm)
        # Takes x and y to coordinates in the surface's own plane, in dent sizes.
        self._flatten = np.linalg.cholesky(np.eye(2) + (0 if slope is None else np.outer(slope, slope))) / self._dent_mm
        self._x, self._y = (points_mm @ self._flatten).T.astype(np.float32, order="C")
        self._table, self._grid = _solid_table(indentation_mm / radius_mm), EvenGrid(*FINE_SOLID_AXES[:3])
        self.force_n_per_kpa = float(plain_force_n_per_kpa(probe_diameter_mm, indentation_mm))

    def rise(self, nodules: Array) -> Array:
        shapes = np.ascontiguousarray(((nodules[:, 2:] - (0, 0, 1)) / (self._dent_mm, self._dent_mm, 1)).T)
        depth, diameter, _ = shapes
        index, weight = self._grid.corners(np.log(shapes))
        profiles = np.exp(np.einsum("nc,nco->no", weight, self._table.take(index, 0))) - np.float32(SOLID_FLOOR)
        # Beyond the table, the rise goes with a small sphere's volume, and falls as the fourth power of depth.
        beyond = (
            np.minimum(diameter / grids.SOLID_DIAMETERS[0], 1) ** 3 / np.maximum(depth / grids.SOLID_DEPTHS[-1], 1) ** 4
        )
        profiles *= beyond.astype(np.float32)[:, None]
        x, y = (nodules[:, :2] @ self._flatten).T.astype(np.float32)[..., None]
        offset = np.sqrt((self._x - x) ** 2 + (self._y - y) ** 2)
        width, count = grids.peak_width(depth, diameter).astype(np.float32)[:, None], profiles.shape[1]
        below, way = cell(offset / (offset + width) * np.float32((count - 1) / grids.SOLID_OFFSETS[-1]), count)
        below += np.arange(0, profiles.size, count)[:, None]
        near = profiles.take(below, mode="clip")
        return near + way * (profiles.ravel()[1:].take(below, mode="clip") - near)


class SheetTable(NamedTuple):
    logs: Array
    plain_forces: Array

    @classmethod
    def of(cls, stored: dict[str, Array]) -> "SheetTable":
        logs = np.log(np.maximum(stored["rise"].astype(np.float32), -SHEET_FLOOR / 2) + SHEET_FLOOR)
        return cls(np.ascontiguousarray(refined(logs, 4, LOG_EXCESS, FINE_LOG_EXCESS)), stored["force"])


@cache
def _shipped_sheet() -> SheetTable:
    return SheetTable.of(load_table("sheet"))


class Sheet:
    """Discs in the paper's 50 mm square, which is centred on x = 0, under its 2 mm probe pressed 8 mm."""

    relative_error = 0.02
    shallowest_mm = 1.0
    margin_mm = (3.0, 0.0)

    def __init__(self, points_mm: Array, table: SheetTable | None = None) -> None:
        from scipy.interpolate import make_interp_spline  # Slow to import, and the 3D model does without.

        self.points_mm, self._table = points_mm, table or _shipped_sheet()
        x_mm = points_mm[:, 0]
        if np.abs(x_mm).max() > grids.BOX_MM / 2:
            raise InputError(f"The 2D model is 50 mm wide, and this row is {np.ptp(x_mm):.0f} mm. Use the 3D model.")
        self._mirror = np.where(x_mm > 0, -1.0, 1.0)
        self._from_side_mm = grids.BOX_MM / 2 - np.abs(x_mm)
        softer_sides = make_interp_spline(grids.SHEET_PROBES_MM, np.log(self._table.plain_forces), k=2)
        self.backgrounds = [softer_sides(self._from_side_mm), np.zeros(len(x_mm))]
        self._places = EvenGrid(grids.SHEET_PROBES_MM, np.arcsinh(grids.SHEET_OFFSETS_MM / 8))
        self._shapes = EvenGrid(np.log(grids.SHEET_DEPTHS_MM + 2), np.log(grids.SHEET_DIAMETERS_MM), FINE_LOG_EXCESS)

    def rise(self, nodules: Array) -> Array:
        table, size = self._table.logs, (len(nodules), len(self.points_mm), 4)
        shape_index, shape_weight = self._shapes.corners(np.log(nodules[:, 2:] + (2, 0, -1)).T)
        offset = np.arcsinh((nodules[:, :1] - self.points_mm[:, 0]) * self._mirror / 8)
        index, weight = self._places.corners(np.array([np.tile(self._from_side_mm, len(nodules)), offset.ravel()]))
        found = table.take(index.reshape(size[0], 4 * size[1], 1) * table[0, 0].size + shape_index[:, None])
        logs = np.einsum("npc,npc->np", (found @ shape_weight[..., None]).reshape(size), weight.reshape(size))
        return np.exp(logs) - np.float32(SHEET_FLOOR)
