"""How much a nodule raises the log of the force at each probed point, read from the shipped tables.

A nodule is a row of x, y, depth of its top, diameter (all mm) and stiffness contrast.
"""

import itertools
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.probing import grids

LOG_EXCESS = np.log(grids.CONTRASTS - 1)
FINE_LOG_EXCESS = np.linspace(LOG_EXCESS[0], LOG_EXCESS[-1], 18)
DEPTH_RATIOS = (0.005, 6.0)
"""The indentations that the 3D model takes, in probe diameters."""
SHEET_FLOOR = 0.02
SOLID_FLOOR = 1e-5
"""Added before taking logarithms, in which the tables are nearly straight."""


class Forward(Protocol):
    points_mm: Array
    relative_error: float
    """Of the rise, as a standard deviation. The likelihood allows for it."""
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


def _spline(x: Array, y: Array, **options: Any) -> Any:
    from scipy.interpolate import make_interp_spline  # Slow to import, and the panel opens without it.

    return make_interp_spline(x, y, **options)


def refined(table: Array, axis: int, known: Array, wanted: Array) -> Array:
    weights = _spline(known, np.eye(len(known)), k=3, bc_type="natural")(wanted)
    return np.moveaxis(np.tensordot(weights.astype(np.float32), table, (1, axis)), 0, axis)


def cell(values: Array, axis: Array) -> tuple[Array, Array]:
    """The index below each value on an evenly spaced axis, and the way from it to the next. Clipped at both ends."""
    place = np.clip((values - axis[0]) / (axis[1] - axis[0]), 0, len(axis) - 1.001)
    below = place.astype(np.intp)
    return below, (place - below).astype(np.float32)


def corners(cells: list[tuple[Array, Array]], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Flat indices and weights of multilinear interpolation, with the corners along a new last axis."""
    sides = _sides(len(cells))
    index: Array = np.zeros((), np.intp)
    weight: Array = np.ones((), np.float32)
    for (below, way), side, size in zip(cells, sides, shape, strict=True):
        index = index * size + below[..., None] + side
        weight = weight * np.where(side, way[..., None], 1 - way[..., None])
    return index, weight


@cache
def _sides(count: int) -> Array:
    return np.array(list(itertools.product((0, 1), repeat=count))).T


def plain_force_n_per_kpa(probe_diameter_mm: float, indentation_mm: Array | float) -> Array:
    """With no nodule, per unit of Young's modulus. It follows Hertz's law only while the probe is shallow."""
    radius_mm, levels = probe_diameter_mm / 2, grids.SOLID_INDENTATIONS
    over_hertz = np.interp(
        np.log(indentation_mm / radius_mm), np.log(levels), load_table("solid")["force"] / levels**1.5
    )
    return over_hertz * radius_mm**0.5 * np.power(indentation_mm, 1.5) / 1000


class Solid:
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
        self._slope = np.zeros(2) if slope is None else slope
        self._surface = self._on_surface(points_mm)
        stored = load_table("solid")
        levels = np.log(grids.SOLID_INDENTATIONS)
        level = np.clip(np.log([indentation_mm / radius_mm]), levels[0], levels[-1])
        table = refined(np.log(stored["rise"] + SOLID_FLOOR), 0, levels, level)[0]
        known = (grids.SOLID_OFFSETS, np.log(grids.SOLID_DEPTHS), np.log(grids.SOLID_DIAMETERS), LOG_EXCESS)
        self._offsets, *self._axes = (
            np.linspace(axis[0], axis[-1], size) for axis, size in zip(known, (48, 37, 33, 18), strict=True)
        )
        for axis, wanted in enumerate([self._offsets, *self._axes]):
            table = refined(table, axis, known[axis], wanted)
        self._table = np.moveaxis(table, 0, -1).reshape(-1, len(self._offsets)).copy()
        self.force_n_per_kpa = float(plain_force_n_per_kpa(probe_diameter_mm, indentation_mm))

    def _on_surface(self, places_mm: Array) -> Array:
        return np.column_stack([places_mm, places_mm @ self._slope]).astype(np.float32)

    def rise(self, nodules: Array) -> Array:
        depth, diameter = nodules[:, 2] / self._dent_mm, nodules[:, 3] / self._dent_mm
        values = (np.log(depth), np.log(diameter), np.log(nodules[:, 4] - 1))
        index, weight = corners(list(map(cell, values, self._axes)), tuple(map(len, self._axes)))
        profiles = np.exp((weight[:, None] @ self._table[index])[:, 0]) - np.float32(SOLID_FLOOR)
        # Beyond the table, the rise goes with a small sphere's volume, and falls as the fourth power of depth.
        beyond = (
            np.minimum(diameter / grids.SOLID_DIAMETERS[0], 1) ** 3 / np.maximum(depth / grids.SOLID_DEPTHS[-1], 1) ** 4
        )
        profiles *= beyond[:, None]
        centres = self._on_surface(nodules[:, :2])
        offset = np.sqrt(sum((self._surface[:, axis] - centres[:, axis, None]) ** 2 for axis in range(3)))
        width = (self._dent_mm * grids.peak_width(depth, diameter)).astype(np.float32)[:, None]
        below, way = cell(offset / (offset + width), self._offsets.astype(np.float32))
        below += np.arange(len(nodules))[:, None] * len(self._offsets)
        near = profiles.take(below)
        return near + way * (profiles.take(below + 1) - near)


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
        self.points_mm, self._table = points_mm, table or _shipped_sheet()
        x_mm = points_mm[:, 0]
        if np.abs(x_mm).max() > grids.BOX_MM / 2:
            raise InputError(f"The 2D model is 50 mm wide, and this row is {np.ptp(x_mm):.0f} mm. Use the 3D model.")
        self._mirror = np.where(x_mm > 0, -1.0, 1.0)
        from_side_mm = grids.BOX_MM / 2 - np.abs(x_mm)
        self._probe = cell(from_side_mm, grids.SHEET_PROBES_MM)
        softer_sides = _spline(grids.SHEET_PROBES_MM, np.log(self._table.plain_forces), k=2)
        self.backgrounds = [softer_sides(from_side_mm), np.zeros(len(x_mm))]
        self._offsets = np.arcsinh(grids.SHEET_OFFSETS_MM / 8)
        self._axes = (np.log(grids.SHEET_DEPTHS_MM + 2), np.log(grids.SHEET_DIAMETERS_MM), FINE_LOG_EXCESS)

    def rise(self, nodules: Array) -> Array:
        table = self._table.logs
        values = (np.log(nodules[:, 2] + 2), np.log(nodules[:, 3]), np.log(nodules[:, 4] - 1))
        shape_index, shape_weight = corners(list(map(cell, values, self._axes)), table.shape[2:])
        offset = np.arcsinh((nodules[:, :1] - self.points_mm[:, 0]) * self._mirror / 8)
        index, weight = corners([self._probe, cell(offset, self._offsets)], table.shape[:2])
        found = table.take(index.reshape(len(nodules), -1, 1) * table[0, 0].size + shape_index[:, None])
        logs = np.einsum("npc,npc->np", (found @ shape_weight[..., None]).reshape(weight.shape), weight)
        return np.exp(logs) - np.float32(SHEET_FLOOR)
