"""Separates a track's bending from the noise of its points, and carries the bending forward.

The offset from a straight line is a Gaussian process whose curvature fades over a length of memory, seen through
noise. Most instruments are nearly straight and a few are not, so no one setting suits them all: the prior is a set of
weights on a grid of noise, curvature and memory, and each track weighs that grid again by its own points.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.rod import across
from needlekit.tracks import main_axis

MEMORY_MM = np.array([3.0, 20.0, 200.0])
NOISE_MM = np.geomspace(0.04, 2.6, 13)
CURVATURE_PER_MM = np.geomspace(1e-4, 5e-2, 12)
FLAT_PRIOR = np.full((len(MEMORY_MM), len(NOISE_MM), len(CURVATURE_PER_MM)), 1.0)
FLAT_PRIOR /= FLAT_PRIOR.size
# Points closer than this are averaged. They are often interpolated, and then their errors are not independent.
MERGE_WITHIN_MM = 2.45


def _covariance(a_mm: Array, b_mm: Array) -> Array:
    """Generalised covariance of the offset for each memory: curvature's exp(-distance / memory), integrated twice."""
    memory = MEMORY_MM[:, None, None]
    x = np.abs(a_mm[:, None] - b_mm) / memory
    # Short memories are scaled up, so that a given curvature bends about as much at every memory.
    return memory**4 * np.maximum(20 / memory, 1) * (np.expm1(-x) + x * (1 - x * (1 / 2 - x / 6)))


def _merged(stations_mm: Array, offsets_mm: Array) -> tuple[Array, Array]:
    """Average runs of close points, starting from the tip."""
    order = np.argsort(-stations_mm)
    stations_mm, offsets_mm, firsts = stations_mm[order], offsets_mm[order], [0]
    for index, station_mm in enumerate(stations_mm.tolist()):
        if stations_mm[firsts[-1]] - station_mm > MERGE_WITHIN_MM:
            firsts.append(index)
    counts = np.diff([*firsts, len(stations_mm)])
    return np.add.reduceat(stations_mm, firsts) / counts, np.add.reduceat(offsets_mm, firsts) / counts[:, None]


class MeasuredShape:
    """Measured points, as offsets from their least-squares line at stations along it."""

    def __init__(self, points_mm: Array) -> None:
        self.centre_mm, self.axis = points_mm.mean(axis=0), main_axis(points_mm)
        along_mm = self.station_of(points_mm)
        self.entry_mm, self.tip_mm = float(along_mm[0]), float(along_mm[-1])
        self.stations_mm, self.offsets_mm = _merged(along_mm, points_mm - self.line(along_mm))
        design = np.column_stack([np.ones_like(self.stations_mm), self.stations_mm])
        left, scales, right = np.linalg.svd(design)
        self.line_solver = right.T / scales @ left[:, :2].T
        # In this basis, what no straight line explains has a diagonal covariance at every point of the grid.
        self.covariance = _covariance(self.stations_mm, self.stations_mm)
        spectrum, rotation = np.linalg.eigh(left[:, 2:].T @ self.covariance @ left[:, 2:])
        self.basis = left[:, 2:] @ rotation
        bending = CURVATURE_PER_MM[:, None] ** 2 * spectrum.clip(0)[:, None, None]
        variances = NOISE_MM[:, None, None] ** 2 + bending
        self.precisions, self._log_determinant = 1 / variances, np.log(variances).sum(axis=-1)

    def station_of(self, points_mm: Array) -> Array:
        return (points_mm - self.centre_mm) @ self.axis

    def line(self, stations_mm: Array) -> Array:
        return self.centre_mm + stations_mm[:, None] * self.axis

    def offsets_from(self, bends: Array, path_mm: Array, stations_mm: Array) -> Array:
        """The offsets at these stations that a bend at each inner point of the path would cause."""
        return across(np.maximum(stations_mm[:, None] - self.station_of(path_mm[1:-1]), 0) @ bends, self.axis)

    def likelihood(self, explained_mm: Array | float = 0.0) -> Array:
        """The likelihood of the offsets less `explained_mm`, at each point of the grid, up to a factor."""
        energy = ((self.basis.mT @ (self.offsets_mm - explained_mm)) ** 2).sum(axis=-1)
        log = -self._log_determinant - np.einsum("mnck,mk->mnc", self.precisions, energy) / 2
        return np.exp(log - log.max())

    def fit(self, prior: Array, explained_mm: Array | float = 0.0) -> "KrigedCurve":
        weights = prior * self.likelihood(explained_mm)
        return KrigedCurve(self, self.offsets_mm - explained_mm, weights / weights.sum())


@dataclass(frozen=True, eq=False)
class KrigedCurve:
    """The posterior of a shape, at any station before or beyond its tip."""

    shape: MeasuredShape
    offsets_mm: Array
    weights: Array

    def _project(self, stations_mm: Array) -> tuple[Array, Array, Array]:
        shape = self.shape
        on_line = shape.line_solver[0] + stations_mm[:, None] * shape.line_solver[1]
        covariance = _covariance(stations_mm, shape.stations_mm)
        return on_line, covariance, covariance - on_line @ shape.covariance

    def _gains(self, power: int) -> Array:
        return np.einsum("mnc,mnck->mk", self.weights * CURVATURE_PER_MM**power, self.shape.precisions)

    def points(self, stations_mm: Array) -> Array:
        on_line, _, remainder = self._project(stations_mm)
        basis = self.shape.basis
        bending_mm = remainder @ (basis @ (self._gains(2)[..., None] * (basis.mT @ self.offsets_mm)))
        return self.shape.line(stations_mm) + on_line @ self.offsets_mm + bending_mm.sum(axis=0)

    def whitener(self) -> Array:
        """A matrix that turns offsets into rows with independent errors. It turns a straight line into zeros."""
        rows = np.sqrt(self._gains(0))[..., None] * self.shape.basis.mT
        return rows.reshape(-1, len(self.offsets_mm))

    def variance_mm2(self, stations_mm: Array) -> Array:
        """The variance of a point measured at each station, along one axis across the track."""
        on_line, covariance, remainder = self._project(stations_mm)
        noise = self.weights.sum(axis=(0, 2)) @ NOISE_MM**2 * (1 + (on_line**2).sum(axis=1))
        bending = self.weights.sum(axis=1) @ CURVATURE_PER_MM**2 @ -((covariance + remainder) * on_line).sum(axis=-1)
        seen = np.einsum("msk,mk->s", (remainder @ self.shape.basis) ** 2, self._gains(4))
        return noise + (bending - seen).clip(0)


def learn_prior(likelihoods: Sequence[Array], rounds: int = 40) -> Array:
    """The weights that best explain these tracks, by expectation-maximisation.

    A flat prior with the weight of one track is added, so that a track unlike any in training can still be fitted.
    """
    table = np.reshape(likelihoods, (len(likelihoods), -1))
    prior = flat = FLAT_PRIOR.ravel()
    for _ in range(rounds):
        prior = (prior * (1 / (table @ prior) @ table) + flat) / (len(table) + 1)
    return prior.reshape(FLAT_PRIOR.shape)
