"""The likelihood of the forces, with the tissue's own stiffness, its trend and the noise all integrated out.

Log force is a constant, plus the nodules' rise, plus a Gaussian process, plus noise. The process has one of three
textures, and any strength. Each texture's covariance is a sum of a few modes, so by Woodbury's identity the likelihood
of every texture and strength follows from two matrix products.
"""

import copy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cholesky, eigh, lapack
from scipy.spatial.distance import cdist

from needlekit.arrays import Array
from needlekit.probing.forward import ForwardModel

TEXTURE_PRIOR = np.array([0.75, 0.17, 0.08])
PATCHY = 2
"""The index of the last texture."""
FEW_MODES, IGNORED_VARIANCE = 150, 0.015
"""The quick likelihood keeps at least this many modes. It treats the rest as noise if they add under this variance."""
STRENGTHS = np.geomspace(0.05, 500, 24)
"""The process's amplitude, as a multiple of the noise."""
NEGLIGIBLE_WEIGHT = 1e-4
MIN_NOISE = 5e-4
NOISE_PRIOR = (np.log(0.02), 1.2)
PROCESS_PRIOR = (np.log([0.25, 0.1, 0.05]), 1.4)
"""Mean and standard deviation of the logarithm of the amplitude. The process has a mean for each texture."""
OTHER_SHAPE_ODDS = 0.05
"""The prior odds of each of a forward model's backgrounds, against the one before it."""


def patch_covariance(distance_mm: Array) -> Array:
    """Matérn's covariance of order 3/2, with a length of 10 mm."""
    scaled = np.sqrt(3) / 10.0 * distance_mm
    return (1 + scaled) * np.exp(-scaled)


def texture_factors(points_mm: Array) -> list[Array]:
    """For a trend across the gland, a gentle swell, and patches of a nodule's size: F, where F Fᵀ is the covariance.

    F is the pivoted Cholesky factor, so its columns are in order of importance.
    """
    distance_mm = cdist(points_mm, points_mm)
    trend, swell = (np.exp(distance_mm**2 * (-0.5 / length_mm**2)) for length_mm in (45.0, 20.0))
    covariances = [trend, 0.7 * trend + 0.3 * swell, 0.6 * trend + 0.4 * patch_covariance(distance_mm)]
    factors = []
    for covariance in covariances:
        lower, order, rank, _ = lapack.dpstrf(covariance.T, 1e-8, lower=True)
        factors.append(np.tril(lower[:, :rank])[np.argsort(order)])
    return factors


@dataclass(frozen=True)
class BackgroundFit:
    """The most probable background for one set of nodules."""

    noise: float
    baseline: Array
    """Log force with no nodule and no noise."""
    smooth: Array
    """The same, if only a trend or a swell is allowed."""
    patchy_probability: float


class Likelihood:
    """An array called `white` holds, along its last axis, a residual's whitened values and then its modes' amplitudes.

    A case is one background shape, texture and strength. Its chi-square is a weighted sum of the squares of `white`.
    A new likelihood is the quick one, without the finest modes of the patches.
    """

    def __init__(self, forward: ForwardModel, log_forces: Array) -> None:
        self._forward, self._log_forces = forward, log_forces
        self._all_factors = texture_factors(forward.points_mm)
        self._factors = [
            each[:, : max(FEW_MODES, np.sum((each**2).max(0) > IGNORED_VARIANCE))] for each in self._all_factors
        ]
        self._least_noise, self._most_noise = max(MIN_NOISE, _rounding(log_forces)), np.inf
        self._prepare(np.eye(len(log_forces)))

    def with_model_error(self, rises: Array) -> "Likelihood":
        """A copy in which the forward model's own error, a share of each fitted nodule's rise, is added to the noise.

        Each nodule's error is its own. If they shared one, a poor fit over one nodule could explain another away.
        """
        rise = rises.sum(0)
        noise, points_mm, other = self.fit(rise).noise, self._forward.points_mm, copy.copy(self)
        # The model's error scales with the noise, which must not grow until that error explains the nodule away.
        other._most_noise = noise * np.exp(0.1 + np.sqrt(2 / len(rise)))
        errors = self._forward.relative_error * rises / noise
        correlation = 0.35 + 0.45 * np.exp(cdist(points_mm, points_mm, "sqeuclidean") * (-0.5 / 4**2))
        other._prepare(correlation * (errors.T @ errors) + np.diag(1 + 0.2 * (errors**2).sum(0)))
        return other

    def lacks_modes_for(self, white: Array) -> bool:
        """Whether these residuals may be patchy, and this likelihood leaves out the finest modes of the patches."""
        is_whole = self._factors[PATCHY].shape == self._all_factors[PATCHY].shape
        return not is_whole and self._weights(white)[self._is_patchy].sum(0).max() >= NEGLIGIBLE_WEIGHT

    def with_all_modes(self) -> "Likelihood":
        """A slower copy that leaves out no mode of the patches."""
        other = copy.copy(self)
        other._factors = self._all_factors
        other._prepare(self._scatter)
        return other

    def _prepare(self, scatter: Array) -> None:
        """`scatter` is the covariance of the noise and the model's error, over the noise's variance."""
        whitener, shapes = _whitener(scatter), self._forward.backgrounds
        bases, blocks, log_determinants = [whitener.T], [], []
        for factor in self._factors:
            whitened = whitener @ factor
            spectrum, rotation = eigh(whitened.T @ whitened, driver="evd", check_finite=False)
            variances = 1 + np.maximum(spectrum, 0) * STRENGTHS[:, None] ** 2
            bases.append(whitener.T @ (whitened @ rotation))
            blocks.append(-(STRENGTHS[:, None] ** 2) / variances)
            log_determinants.append(np.log(variances).sum(1))
        modes, basis = block_diag(*blocks), np.hstack(bases)
        self._precisions = block_diag(*[np.hstack([np.ones((len(modes), len(whitener))), modes])] * len(shapes))
        self._scatter, self._basis = scatter, np.tile(basis.astype(np.float32), len(shapes))
        self.white_data: Array = ((self._log_forces - np.array(shapes)) @ basis).ravel()

        shape, texture, strength = np.indices((len(shapes), len(blocks), len(STRENGTHS))).reshape(3, -1)
        log_odds = np.log(OTHER_SHAPE_ODDS**shape * TEXTURE_PRIOR[texture])
        self._log_weights = log_odds - 0.5 * np.array(log_determinants)[texture, strength]
        self._usual_log_noise = PROCESS_PRIOR[0][texture] - np.log(STRENGTHS[strength])
        self._is_patchy = texture == PATCHY

    def only_likely(self, white: Array) -> "Likelihood":
        """A faster copy, without the textures to which none of these residuals gives any weight."""
        by_texture = self._weights(white).reshape(-1, len(STRENGTHS), len(white)).sum(1)
        cases = np.repeat(by_texture.max(1) > NEGLIGIBLE_WEIGHT, len(STRENGTHS))
        fewer, used = copy.copy(self), self._precisions[cases].any(0)
        for name in ("_log_weights", "_usual_log_noise", "_is_patchy"):
            setattr(fewer, name, getattr(self, name)[cases])
        fewer._precisions, fewer._basis = self._precisions[cases].compress(used, 1), self._basis.compress(used, 1)
        fewer.white_data = self.white_data[used]
        return fewer

    def whiten(self, rises: Array) -> Array:
        flat = rises.reshape(-1, rises.shape[-1]).astype(np.float32, copy=False) @ self._basis
        return flat.reshape(*rises.shape[:-1], len(self.white_data))

    def residuals(self, rises: Array) -> Array:
        """The log forces less each of these rises, whitened."""
        return self.white_data - self.whiten(rises)

    def log_density(self, white: Array) -> Array:
        """The log likelihood of each of a list of residuals, up to a constant."""
        terms = self._terms(self._noise_variances(white))
        most = terms.max(0)
        return most + np.log(np.exp(terms - most).sum(0))

    def precisions(self, white: Array) -> Array:
        """For each residual, the expected weight of each of its entries in a least-squares step."""
        weights = self._weights(white) / np.minimum(self._noise_variances(white), self._most_noise**2)
        return weights.T @ self._precisions

    def fit(self, rise: Array) -> BackgroundFit:
        white = self.residuals(rise[None])
        variances, weights = self._noise_variances(white), self._weights(white)[:, 0]
        terms = self._terms(variances)[:, 0]

        def baseline(case: np.intp) -> Array:
            return self._log_forces - rise - self._scatter @ (self._basis @ (white[0] * self._precisions[case]))

        return BackgroundFit(
            noise=float(np.exp(weights @ np.log(variances[:, 0]) / 2)),
            baseline=baseline(terms.argmax()),
            smooth=baseline(np.where(self._is_patchy, -np.inf, terms).argmax()),
            patchy_probability=float(weights[self._is_patchy].sum()),
        )

    def _noise_variances(self, white: Array) -> Array:
        """By case and residual. Rounding can take a chi-square just below zero."""
        return np.abs(self._precisions @ (white * white).T) / (len(self._log_forces) - 1) + self._least_noise**2

    def _terms(self, noise_variances: Array) -> Array:
        """The log posterior of each case. The noise is integrated out about its best value."""
        allowed = np.minimum(noise_variances, self._most_noise**2)
        log_noise = 0.5 * np.log(allowed)
        return (
            self._log_weights[:, None]
            - (len(self._log_forces) - 1) * (log_noise + 0.5 * (noise_variances / allowed))
            - (log_noise - NOISE_PRIOR[0]) ** 2 * (0.5 / NOISE_PRIOR[1] ** 2)
            - (log_noise - self._usual_log_noise[:, None]) ** 2 * (0.5 / PROCESS_PRIOR[1] ** 2)
        )

    def _weights(self, white: Array) -> Array:
        terms = self._terms(self._noise_variances(white))
        weights = np.exp(terms - terms.max(0))
        return weights / weights.sum(0)


def _rounding(log_forces: Array) -> float:
    """Half of the sensor's step if some forces are exactly equal, as the noise can then be no less. Otherwise 0."""
    steps = np.diff(np.unique(log_forces))
    return float(steps.min()) / 2 if len(steps) < len(log_forces) - 1 else 0.0


def _whitener(covariance: Array) -> Array:
    """Whitens the differences from the last point, which depend on neither the tissue's stiffness nor the unit."""
    of_differences = covariance[:-1, :-1] - covariance[:-1, -1:] - (covariance[-1:, :-1] - covariance[-1, -1])
    inverse = lapack.dtrtri(cholesky(of_differences.T, lower=True, check_finite=False), lower=True)[0]
    return np.column_stack([inverse, -inverse.sum(1)])
