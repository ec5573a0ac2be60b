"""What a patient's needles say about the next one.

The tissues' stiffness and the skin's distance are represented by particles. The share that repeats and the patient's
scale are represented by a grid. Given those four, the shapes' weights are Gaussian and are integrated out exactly. So
an update is a single pass, with no Markov chain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from needlekit.arrays import Array
from needlekit.planning.forecast.error_model import (
    SCALES,
    SHAPE_LENGTH_MM,
    SHAPES,
    EntryError,
    ErrorModel,
    Passage,
    Sharing,
    shapes_mm,
)

UNEXPLAINED_BELOW = 1e-3
WIDEST_BELIEVED, UNEXPLAINED = -2, 4
"""Indices into `SCALES`. A needle must be plausible at the first. If it is not, errors of the second are added."""
GENEROUS_SDS = np.array([5, 0.15, 0.1, 0.02])
MIN_SIGNAL = 0.3
"""A combination of a needle's points is dropped if even large weights would move it by less than this, in noise sds."""


@dataclass(frozen=True, eq=False)
class MeasuredPath:
    """Points of one needle, measured from its intended line."""

    place_ras: Array
    """A point of that line, which tells how near it is to others."""
    passage: Passage
    distances_mm: Array
    """From the guide's exit."""
    offsets_mm: Array
    noise_mm: float
    own_shapes_mm: Array
    """[point, shape]: errors of this needle alone that have a shape, such as its artefact's offset. Each is one sd."""

    def reduced(self, skin_mm: float, most: int | None = None) -> tuple[Array, Array, Array]:
        """Reduce the points to the few combinations that depend on the shapes, each scaled to a noise of 1.

        Returns the matrix from the points to those combinations, each shape's part in them, and their covariance from
        this needle's own errors.
        """
        shapes = shapes_mm(self.distances_mm - skin_mm)
        columns = np.hstack([shapes * GENEROUS_SDS, self.own_shapes_mm]) / self.noise_mm
        basis, signals, _ = np.linalg.svd(columns, full_matrices=False)
        rows = basis[:, : max(np.sum(signals > MIN_SIGNAL), 1)].T[:most] / self.noise_mm
        own = rows @ self.own_shapes_mm
        return rows, rows @ shapes, own @ own.T

    def is_believable(self, model: ErrorModel, skin_mm: float, bending_mm: Array) -> bool:
        """Whether the path is plausible, even for a patient whose needles scatter widely.

        `bending_mm` is [particle, point].
        """
        shapes = shapes_mm(self.distances_mm - skin_mm) * model.scaled_sds(self.passage, skin_mm)[WIDEST_BELIEVED]
        mean_mm = bending_mm.mean(axis=0)
        bending = (bending_mm - mean_mm).T / math.sqrt(len(bending_mm))
        roots = np.hstack([shapes, self.own_shapes_mm, bending.real, bending.imag])
        covariance = roots @ roots.T + (2 * self.noise_mm) ** 2 * np.eye(len(mean_mm))
        miss = self.offsets_mm - mean_mm - model.steady_mm(self.passage, self.distances_mm, skin_mm)
        return bool(chdtrc(2 * len(miss), np.vdot(miss, np.linalg.solve(covariance, miss)).real) > UNEXPLAINED_BELOW)


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Equally likely draws of what this patient may be like. Arrays are [draw] or [draw, shape]."""

    particles: Array
    skins_mm: Array
    shared_means: Array
    shared_roots: Array
    """[patient, shape, shape]: a square root of the shared weights' covariance."""
    new_sds: Array

    def weights(self, shared_normals: Array, new_normals: Array) -> Array:
        """The shapes' weights, from complex normals that are [patient, shape] and [..., patient, shape]."""
        shared = self.shared_means + np.einsum("pst,pt->ps", self.shared_roots, shared_normals)
        return shared + self.new_sds * new_normals

    def moments_mm(self, distance_mm: float) -> tuple[Array, Array]:
        """For each patient, the mean of the random part at one distance, and its variance along each axis."""
        shapes = shapes_mm(distance_mm - self.skins_mm)
        spreads = np.einsum("ps,pst->pt", shapes, self.shared_roots) ** 2 + (self.new_sds * shapes) ** 2
        return np.sum(self.shared_means * shapes, axis=1), spreads.sum(axis=1)


@dataclass(frozen=True, eq=False)
class _Fit:
    """The needles' reduced rows for one skin."""

    whitening: Array
    """[node, row, row]"""
    loading: Array
    """[row, shape]"""
    scaled: Array
    """[scale, row, shape]: the same, times each needle's own spreads."""
    residual: Array
    """[row, particle]"""
    places_ras: Array


class Posterior:
    """What is known of a patient after his needles.

    The particles are split evenly, in order, among the possible skins.
    """

    def __init__(
        self,
        model: ErrorModel,
        sharing: Sharing,
        skins_mm: Array,
        pose_sds: Array,
        particles_a_skin: int = 1,
        needles: Sequence[tuple[MeasuredPath, Array]] = (),
    ) -> None:
        """Each needle comes with what its bevel would have done, as [particle, point].

        `pose_sds` is each shape's part in the error of the guide's pose, which all needles share in full.
        """
        self._model, self._skins_mm, self._particles_per_skin = model, skins_mm, particles_a_skin
        self._sharing = sharing
        self._common_variances = np.square(pose_sds) + np.square([0, model.doubt_mm / SHAPE_LENGTH_MM, 0, 0])
        shares, share_priors = model.share_grid(sharing)
        self._shares = np.repeat(shares, len(SCALES))
        self._scales = np.tile(np.arange(len(SCALES)), len(shares))

        self.explained = [path.is_believable(model, skins_mm.mean(), bending_mm) for path, bending_mm in needles]
        """Whether each needle is plausible. One that is not is left out of the fit, and widens the bands."""
        used = [needle for needle, explained in zip(needles, self.explained, strict=True) if explained]
        log_weights = np.zeros((len(skins_mm), len(self._shares), particles_a_skin))
        log_weights += np.log(np.outer(share_priors, model.scale_priors)).reshape(-1, 1)
        self._fits = [self._fit(skin, used, log_weights[skin]) for skin in range(len(skins_mm))] if used else []
        weights = np.exp(log_weights - log_weights.max())
        self.weights = weights / weights.sum()
        """[skin, share and scale, particle]"""

    @property
    def mean_share(self) -> float:
        return float(self.weights.sum(axis=(0, 2)) @ self._shares)

    def _fit(self, skin: int, needles: list[tuple[MeasuredPath, Array]], log_weights: Array) -> _Fit:
        """Fit the needles for one distance of the skin, and add their log likelihood to `log_weights` in place."""
        skin_mm, own = (
            self._skins_mm[skin],
            slice(skin * self._particles_per_skin, (skin + 1) * self._particles_per_skin),
        )
        loadings, scaled, own_covariances, residuals = [], [], [], []
        for path, bending_mm in needles:
            rows, loading, own_covariance = path.reduced(skin_mm)
            steady_mm = self._model.steady_mm(path.passage, path.distances_mm, skin_mm)
            misses_mm = (path.offsets_mm - steady_mm - bending_mm[own]).T
            residuals.append(rows @ misses_mm)
            unreduced = np.sum(np.abs(misses_mm / path.noise_mm) ** 2, axis=0) - np.sum(np.abs(residuals[-1]) ** 2, 0)
            log_weights -= 0.5 * unreduced
            loadings.append(loading)
            scaled.append(loading * self._model.scaled_sds(path.passage, skin_mm)[:, None])
            own_covariances.append(own_covariance)
        owners = np.repeat(np.arange(len(needles)), [len(loading) for loading in loadings])
        places_ras = np.array([path.place_ras for path, _ in needles])[owners]
        loading, sized, residual = np.vstack(loadings), np.hstack(scaled), np.vstack(residuals)

        shares = self._shares[:, None, None]
        related = shares * self._sharing.likeness(places_ras, places_ras[:, None]) + (1 - shares) * (
            owners == owners[:, None]
        )
        covariance = (sized @ sized.transpose(0, 2, 1))[self._scales] * related + np.eye(len(owners))
        covariance += (loading * self._common_variances) @ loading.T
        for index, own_covariance in enumerate(own_covariances):
            covariance[:, *np.ix_(owners == index, owners == index)] += own_covariance
        root = np.linalg.cholesky(covariance)
        whitening = np.linalg.inv(root)
        for index, rows in enumerate(whitening):
            white = rows @ residual.view(float)
            log_weights[index] -= 0.5 * np.einsum("rp,rp->p", white, white).reshape(-1, 2).sum(axis=1)
        log_weights -= 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return _Fit(whitening, loading, sized, residual, places_ras)

    def draws(self, count: int, place_ras: Array, passage: Passage) -> PosteriorDraws:
        """Draws from the posterior, for a new needle on the line through `place_ras`."""
        # Draw the grid's node and then the particle, each from its own evenly spread sequence.
        for_node, for_particle = np.outer(np.sqrt([211, 223]), np.arange(count) + 0.5) % 1
        masses = self.weights.sum(axis=2).ravel()
        ends = np.cumsum(masses)
        groups = np.minimum(np.searchsorted(ends, for_node), len(ends) - 1)
        drawn = np.searchsorted(np.cumsum(self.weights), ends[groups] - for_particle * masses[groups])
        skins, nodes, particles = np.unravel_index(np.minimum(drawn, self.weights.size - 1), self.weights.shape)

        sds = np.array([self._model.scaled_sds(passage, skin_mm)[self._scales] for skin_mm in self._skins_mm])
        shares = self._shares[:, None]
        means = np.zeros((count, SHAPES), complex)
        covariances = (shares * sds**2 + self._common_variances)[..., None] * np.eye(SHAPES)
        for skin, fit in enumerate(self._fits):
            own, near = skins == skin, self._sharing.likeness(fit.places_ras, place_ras)[:, None]
            in_common = near * fit.scaled[self._scales] * (shares * sds[skin])[:, None]
            links = fit.whitening @ (in_common + fit.loading * self._common_variances)
            gains = links.transpose(0, 2, 1) @ fit.whitening
            means[own] = np.einsum("psr,rp->ps", gains[nodes[own]], fit.residual[:, particles[own]])
            covariances[skin] -= links.transpose(0, 2, 1) @ links
        doubt = self.explained.count(False) / max(len(self.explained), 1)
        unexplained_sds = ErrorModel.of_entry(EntryError()).scaled_sds(Passage(), 0)[UNEXPLAINED]
        return PosteriorDraws(
            particles=skins * self._particles_per_skin + particles,
            skins_mm=self._skins_mm[skins],
            shared_means=means,
            shared_roots=np.linalg.cholesky(covariances + 1e-16 * np.eye(SHAPES))[skins, nodes],
            new_sds=np.sqrt((1 - shares) * sds**2 + doubt * unexplained_sds**2)[skins, nodes],
        )
