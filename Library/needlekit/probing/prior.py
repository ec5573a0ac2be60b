"""The prior on nodules.

A nodule's `fractions` run from 0 to 1 between the prior's limits, with contrast on a log scale. The sampler uses them,
as the posterior's ridges are nearly straight there. In a nodule's `normals`, the prior is a standard
normal distribution. The search uses them, as they have no limits.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from needlekit.arrays import Array

EXPECTED_COUNT = 0.7
"""The mean of the Poisson prior on the number of nodules. It gives even odds of there being none."""
DEEPEST_MM = 30.0
DIAMETERS_MM = (2.0, 25.0)
CONTRASTS = (1.5, 100.0)


def _contrast_density() -> Array:
    """Three quarters of it lie near the contrasts published for prostate cancer (1.7 to 2.5). The rest is flat."""
    usual = np.exp(-0.5 * (np.log((CONTRAST_GRID - 1) / 1.5) / 0.7) ** 2)
    return 0.75 * usual / usual.mean() + 0.25


FRACTION_GRID = np.linspace(0, 1, 200)
CONTRAST_GRID = 1 + np.geomspace(CONTRASTS[0] - 1, CONTRASTS[1] - 1, len(FRACTION_GRID))
CONTRAST_DENSITY = _contrast_density()
CONTRAST_QUANTILES = (CONTRAST_DENSITY.cumsum() - CONTRAST_DENSITY[0]) / CONTRAST_DENSITY[1:].sum()


def fractions_from_normals(normals: Array) -> Array:
    fractions = ndtr(normals)
    fractions[..., 4] = np.interp(fractions[..., 4], CONTRAST_QUANTILES, FRACTION_GRID)
    return fractions


def log_density(fractions: Array) -> Array:
    """The log prior density of each nodule, which must be within the prior's limits."""
    return np.log(np.interp(fractions[..., 4], FRACTION_GRID, CONTRAST_DENSITY))


@dataclass(frozen=True)
class NodulePrior:
    """Uniform in position, depth and diameter, between the limits."""

    lowest: Array
    highest: Array

    @classmethod
    def around(cls, points_mm: Array, margin_mm: Array, shallowest_mm: float) -> "NodulePrior":
        return cls(
            np.array([*(points_mm.min(0) - margin_mm), shallowest_mm, DIAMETERS_MM[0], 0.0]),
            np.array([*(points_mm.max(0) + margin_mm), DEEPEST_MM, DIAMETERS_MM[1], 1.0]),
        )

    def at(self, fractions: Array) -> Array:
        nodules = self.lowest + fractions * (self.highest - self.lowest)
        nodules[..., 4] = 1 + (CONTRASTS[0] - 1) * ((CONTRASTS[1] - 1) / (CONTRASTS[0] - 1)) ** fractions[..., 4]
        return nodules

    def fractions(self, nodules: Array) -> Array:
        fractions = (nodules - self.lowest + 5e-10) / (self.highest - self.lowest + 1e-9)
        fractions[..., 4] = np.interp(np.log(nodules[..., 4] - 1), np.log(CONTRAST_GRID - 1), FRACTION_GRID)
        return fractions

    def nodules(self, normals: Array) -> Array:
        return self.at(fractions_from_normals(normals))

    def normals(self, nodules: Array) -> Array:
        quantiles = self.fractions(nodules)
        quantiles[..., 4] = np.interp(quantiles[..., 4], FRACTION_GRID, CONTRAST_QUANTILES)
        return ndtri(np.clip(quantiles, 0.003, 0.997))


def overlap_penalty(nodules: Array, present: Array | None = None) -> Array:
    """A penalty on overlapping nodules, whose rises would no longer add. Half of it is taken off the log prior."""
    if nodules.shape[-2] < 2:
        return np.zeros(nodules.shape[:-2])
    first, second = _pairs(nodules.shape[-2])
    one, other = nodules.T.take(first, 1), nodules.T.take(second, 1)
    x, y, top, diameter, _ = one - other
    apart = 2 * np.sqrt(x * x + y * y + (top + diameter / 2) ** 2) / (one[3] + other[3])
    # `apart` is 1 where they touch. The second term is so steep that no nodule can lie inside another.
    loss = (np.maximum(0.9 - apart, 0) / 0.05) ** 2 + (np.maximum(0.7 - apart, 0) / 0.003) ** 2
    return (loss if present is None else loss * (present.T[first] & present.T[second])).sum(0).T


@cache
def _pairs(count: int) -> tuple[Array, ...]:
    return np.triu_indices(count, 1)
