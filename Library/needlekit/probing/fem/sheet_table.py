"""Makes the table of the paper's model: the rise of log force by probe position, offset, depth, diameter and contrast.

The first-order rise is a cheap sum over elements, and carries nearly all of the dependence on geometry. Full solves
at scattered geometries give the smooth factor that corrects it.
"""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.stats import qmc

from needlekit.arrays import Array, Progress
from needlekit.probing import grids
from needlekit.probing.fem import models
from needlekit.probing.fem.checkpoints import remembered

GEOMETRIES_PER_PROBE = 256
HARD_GEOMETRIES_PER_PROBE = 96
"""How many geometries are also solved at the three highest contrasts, which take five times as many steps."""
FLOOR = 0.01


def geometries(probe_x_mm: float) -> Array:
    """Offset, depth and diameter, denser where the force changes fastest."""
    draws = qmc.Sobol(3, seed=int(probe_x_mm)).random(GEOMETRIES_PER_PROBE)
    reach = np.arcsinh((np.array([3.0, grids.BOX_MM - 3]) - probe_x_mm) / 8)
    offset_mm = 8 * np.sinh(reach[0] + draws[:, 0] * np.ptp(reach))
    return np.column_stack([offset_mm, 5 * 7 ** draws[:, 1] - 4, 8 * 4 ** draws[:, 2] - 6])


def solve_probe(probe_x_mm: float) -> Array:
    """One row per geometry: probe position, offset, depth, diameter, first-order rise, and rise at each contrast."""
    model = models.sheet(probe_x_mm)
    sensitivity = model.sensitivity()
    rows = np.full((GEOMETRIES_PER_PROBE, 5 + len(grids.CONTRASTS)), np.nan)
    for index, (offset_mm, depth_mm, diameter_mm) in enumerate(geometries(probe_x_mm)):
        share = model.share((offset_mm, depth_mm + diameter_mm / 2), diameter_mm)
        contrasts = grids.CONTRASTS if index < HARD_GEOMETRIES_PER_PROBE else grids.CONTRASTS[:2]
        rows[index, :5] = probe_x_mm, offset_mm, depth_mm, diameter_mm, share @ sensitivity
        rows[index, 5 : 5 + len(contrasts)] = model.log_rise(share, contrasts.tolist())
    return rows


def dense_geometries(probe_x_mm: float) -> Array:
    offsets_mm = np.clip(grids.SHEET_OFFSETS_MM, 1 - probe_x_mm, grids.BOX_MM - 1 - probe_x_mm)
    return np.array(list(itertools.product([probe_x_mm], offsets_mm, grids.SHEET_DEPTHS_MM, grids.SHEET_DIAMETERS_MM)))


def first_order(probe_x_mm: float) -> Array:
    model = models.sheet(probe_x_mm)
    sensitivity = model.sensitivity()
    distinct, copies = np.unique(dense_geometries(probe_x_mm), axis=0, return_inverse=True)
    return np.array([model.share((x, top + size / 2), size) @ sensitivity for _, x, top, size in distinct])[copies]


def coordinates(geometry: Array) -> Array:
    """Axes along which the correction varies at about the same rate."""
    probe_x_mm, offset_mm, depth_mm, diameter_mm = geometry[:, :4].T
    bearing = np.arcsinh(offset_mm / (depth_mm + diameter_mm / 2 + 2))
    return np.column_stack(
        [0.6 * np.log(probe_x_mm), 1.5 * bearing, np.log(depth_mm + 3), 0.7 * np.log(diameter_mm + 2)]
    )


def corrected(solved: Array, geometry: Array, first: Array) -> Array:
    """The rise at each contrast, at new geometries. Each contrast is found as a factor on the one below it."""
    known, wanted = np.maximum(solved[:, 4], 0), np.maximum(first, 0)
    rises = []
    for column, contrast in enumerate(grids.CONTRASTS, start=5):
        rise = solved[:, column]
        usable = np.isfinite(rise)
        gain = (contrast - 1) / (1 + 0.6 * (contrast - 1))
        below = (known * gain, wanted * gain)
        factor = (rise - below[0]) / (np.abs(below[0]) + FLOOR)
        fit = RBFInterpolator(coordinates(solved[usable]), factor[usable], kernel="cubic", smoothing=1e-3)
        rises.append(below[1] + fit(coordinates(geometry)) * (np.abs(below[1]) + FLOOR))
        known, wanted = rise / gain, rises[-1] / gain
    return np.column_stack(rises)


def make(checkpoints: Path | None, progress: Progress) -> Array:
    solved, first = [], []
    for index, x_mm in enumerate(grids.SHEET_PROBES_MM):
        progress(index / len(grids.SHEET_PROBES_MM), f"Solving with the probe at {x_mm:g} mm")
        solved.append(remembered(checkpoints, f"sheet-solve_probe-{x_mm:g}", partial(solve_probe, x_mm)))
        first.append(remembered(checkpoints, f"sheet-first_order-{x_mm:g}", partial(first_order, x_mm)))
    geometry = np.vstack([dense_geometries(x_mm) for x_mm in grids.SHEET_PROBES_MM])
    axes = (grids.SHEET_PROBES_MM, grids.SHEET_OFFSETS_MM, grids.SHEET_DEPTHS_MM, grids.SHEET_DIAMETERS_MM)
    return corrected(np.vstack(solved), geometry, np.concatenate(first)).reshape(*map(len, axes), -1)
