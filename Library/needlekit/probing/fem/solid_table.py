"""Makes the 3D table: the rise of log force by indentation, offset, depth, diameter and contrast.

Under the probe, the rise comes from a full nonlinear axisymmetric solve. To the side, it is the first-order rise, times
the ratio of full to first-order rise that the same sphere has under the probe at the same distance.
"""

import itertools
from functools import partial
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, Progress
from needlekit.probing import grids
from needlekit.probing.fem import models
from needlekit.probing.fem.checkpoints import remembered

MIN_SOLVED_RISE = 2e-4
"""A first-order rise below this is lost in the solver's tolerance, and the ratio is Eshelby's for a lone sphere."""


def full_over_first_order(model: models.IndentedBody, dent: float) -> Array:
    """The full solve's rise over the first-order rise, by depth, diameter and contrast."""
    sensitivity = model.sensitivity()
    ratios = []
    for depth, diameter in itertools.product(dent * grids.SOLID_DEPTHS, dent * grids.SOLID_DIAMETERS):
        share = model.share((0, depth + diameter / 2), diameter)
        if share @ sensitivity < MIN_SOLVED_RISE:
            ratios.append((grids.CONTRASTS - 1) / (1 + 0.4 * (grids.CONTRASTS - 1)))
        else:
            ratios.append(model.log_rise(share, grids.CONTRASTS.tolist()) / (share @ sensitivity))
    return np.reshape(ratios, (len(grids.SOLID_DEPTHS), len(grids.SOLID_DIAMETERS), -1))


def offsets(depth: Array, diameter: Array) -> Array:
    return grids.peak_width(depth, diameter) * grids.SOLID_OFFSETS / (1 - grids.SOLID_OFFSETS)


def first_order(model: models.IndentedBody, dent: float) -> Array:
    """By depth, diameter and offset: the sensitivity of each ring of tissue, times its share inside the sphere."""
    points, shares, _ = model.body.sample_points(8)
    radial, down = (points / dent).reshape(-1, 2).T
    weights = (shares * np.maximum(model.sensitivity(), 0)[:, None]).ravel()
    rises = []
    for depth, diameter in itertools.product(grids.SOLID_DEPTHS, grids.SOLID_DIAMETERS):
        centre = depth + diameter / 2
        for offset in offsets(depth, diameter):
            # A sphere that would slip between the points is enlarged, and its result scaled back by volume.
            radius = max(diameter / 2, min(0.2 * np.hypot(centre, offset), centre))
            near = (np.abs(down - centre) < radius) & (np.abs(radial - offset) < radius)
            slack = radial[near] ** 2 + offset**2 + (down[near] - centre) ** 2 - radius**2
            inside = np.arccos(np.clip(slack / (2 * radial[near] * offset + 1e-12), -1, 1)) / np.pi
            rises.append(weights[near] @ inside * (diameter / 2 / radius) ** 3)
    return np.reshape(rises, (len(grids.SOLID_DEPTHS), len(grids.SOLID_DIAMETERS), -1))


def solve_level(indentation: float) -> Array:
    """The first-order rise at each offset, then the ratio at each contrast, along the last axis."""
    model, dent = models.half_space(indentation), grids.dent_size(1.0, indentation)
    return np.concatenate([first_order(model, dent), full_over_first_order(model, dent)], axis=-1)


def spread_sideways(solved: Array) -> Array:
    first, ratios = np.split(solved, [len(grids.SOLID_OFFSETS)], axis=-1)
    rises = np.empty((len(grids.SOLID_OFFSETS), *ratios.shape))
    for row, column, level in np.ndindex(ratios.shape):
        depth, diameter = grids.SOLID_DEPTHS[row], grids.SOLID_DIAMETERS[column]
        gap = np.hypot(offsets(depth, diameter), depth + diameter / 2) - diameter / 2
        settled = np.isfinite(ratios[:, column, level])
        ratio = np.interp(np.log(gap), np.log(grids.SOLID_DEPTHS[settled]), ratios[settled, column, level])
        rises[:, row, column, level] = first[row, column] * ratio
    return rises


def make(checkpoints: Path | None, progress: Progress) -> Array:
    levels = []
    for index, indentation in enumerate(grids.SOLID_INDENTATIONS):
        progress(index / len(grids.SOLID_INDENTATIONS), f"Solving at an indentation of {indentation:g} radii")
        levels.append(remembered(checkpoints, f"solid-{indentation:g}", partial(solve_level, indentation)))
    return np.stack([spread_sideways(level) for level in levels])
