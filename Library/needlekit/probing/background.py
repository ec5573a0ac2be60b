"""The likelihood of the forces, with the tissue's own stiffness, its trend and the noise all integrated out.

Log force is a constant, plus the nodules' rise, plus a Gaussian process, plus noise. The process is of one of three
textures and of any strength. One eigendecomposition a texture makes the covariance diagonal at every strength, so
that a likelihood costs two matrix products.
"""

import copy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, eigh, solve_triangular
from scipy.spatial.distance import cdist

from needlekit.arrays import Array
from needlekit.probing.forward import Forward

TEXTURE_PRIOR = np.array([0.75, 0.17, 0.08])
ROUGH = 2
STRENGTHS = np.geomspace(0.05, 500, 24)
"""Of the process, over the noise."""
LEAST_NOISE = 5e-4
NOISE_PRIOR = (np.log(0.02), 1.2)
PROCESS_PRIOR = (np.log([0.25, 0.1, 0.05]), 1.4)
"""Mean and standard deviation of the logarithm of the amplitude. The process has a mean for each texture."""
OTHER_SHAPE_ODDS = 0.05
"""Of each of a model's backgrounds, against the one before it."""


def textures(distance_mm: Array) -> list[Array]:
    """Covariances: a trend across the gland, a gentle swell, and tissue that is uneven at a nodule's own scale."""
    trend, swell = (np.exp(-0.5 * (distance_mm / length_mm) ** 2) for length_mm in (45.0, 20.0))
    scaled = np.sqrt(3) * distance_mm / 10.0
    return [trend, 0.7 * trend + 0.3 * swell, 0.6 * trend + 0.4 * (1 + scaled) * np.exp(-scaled)]


@dataclass(frozen=True)
class Fit:
    """The most probable background for one set of nodules."""

    noise: float
    baseline: Array
    """Log force with no nodule and no noise."""
    smooth: Array
    """The same, if only a trend or a swell is allowed."""
    rough_probability: float


class Background:
    """Arrays called `white` are in each texture's eigenbasis: their last two axes are texture and mode."""

    def __init__(self, forward: Forward, log_forces: Array, rise: Array | None = None, noise: float = 1.0) -> None:
        """`rise` and `noise` are a first fit's. Where it has a rise, the model's own error is added to the noise."""
        distance_mm = cdist(forward.points_mm, forward.points_mm)
        count = len(log_forces)
        scatter = np.eye(count)
        self._least_noise, self._most_noise = max(LEAST_NOISE, _rounding(log_forces)), np.inf
        if rise is not None:
            # The model's error scales with the noise, which must not grow until that error explains the nodule away.
            self._most_noise = noise * np.exp(0.1 + np.sqrt(2 / count))
            error = forward.relative_error * rise / noise
            scatter += np.outer(error, error) * (0.35 + 0.45 * np.exp(-0.5 * (distance_mm / 4) ** 2) + 0.2 * scatter)
        # Differences from the last point do not depend on the tissue's stiffness, or on the unit of force.
        lower = cho_factor(_of_differences(scatter), lower=True)[0]
        whiten = solve_triangular(lower, np.eye(count - 1, count) - np.eye(count)[-1], lower=True)
        spectra, bases = zip(
            *(eigh(whiten @ part @ whiten.T, driver="evd") for part in textures(distance_mm)), strict=True
        )
        shapes = len(forward.backgrounds)
        self._log_forces, self._scatter = log_forces, scatter
        self._texture = np.tile(np.arange(len(bases)), shapes)
        self._bases = np.stack([whiten.T @ basis for basis in bases] * shapes, axis=1)
        variances = 1 + np.maximum(np.array(spectra * shapes), 0)[..., None] * STRENGTHS**2
        self._precisions = 1 / variances
        odds = np.outer(OTHER_SHAPE_ODDS ** np.arange(shapes), TEXTURE_PRIOR).ravel()
        self._log_weights = np.log(odds)[:, None] - 0.5 * np.log(variances).sum(1)
        shapeless = log_forces - np.repeat(forward.backgrounds, len(bases), axis=0)
        self.white_data: Array = np.einsum("tp,ptm->tm", shapeless, self._bases)
        self._single = self._bases.astype(np.float32).reshape(count, -1)

    def only_likely(self, white: Array) -> "Background":
        """A faster copy, without the textures that none of these residuals gives any weight."""
        kept = self._weights(white).sum(-1).max(0) > 1e-4
        fewer = copy.copy(self)
        for name in ("_texture", "_precisions", "_log_weights", "white_data"):
            setattr(fewer, name, getattr(self, name)[kept])
        fewer._bases = self._bases[:, kept]
        fewer._single = fewer._bases.astype(np.float32).reshape(len(self._bases), -1)
        return fewer

    def whiten(self, rises: Array) -> Array:
        flat = rises.reshape(-1, rises.shape[-1]).astype(np.float32, copy=False) @ self._single
        return flat.reshape(*rises.shape[:-1], *self.white_data.shape)

    def log_likelihood(self, white: Array) -> Array:
        """Of each of a list of residuals, up to a constant."""
        terms = self._terms(self._noise_variances(white))
        most = terms.max((1, 2))
        return most + np.log(np.exp(terms - most[:, None, None]).sum((1, 2)))

    def precisions(self, white: Array) -> Array:
        """Of each mode, as expected given each residual: the weights for a least-squares step."""
        weights = self._weights(white) / np.minimum(self._noise_variances(white), self._most_noise**2)
        return (weights.swapaxes(0, 1) @ self._precisions.swapaxes(1, 2)).swapaxes(0, 1)

    def fit(self, rise: Array) -> Fit:
        white = self.white_data - self.whiten(rise[None])
        variances = self._noise_variances(white)[0]
        terms, rough = self._terms(variances[None])[0], self._texture == ROUGH

        def baseline(among: Array) -> Array:
            texture, strength = np.unravel_index(among.argmax(), among.shape)
            noise = self._scatter @ (
                self._bases[:, texture] @ (white[0, texture] * self._precisions[texture, :, strength])
            )
            return self._log_forces - rise - noise

        weights = self._weights(white)[0]
        return Fit(
            noise=float(np.exp((weights * np.log(variances)).sum() / 2)),
            baseline=baseline(terms),
            smooth=baseline(np.where(rough[:, None], -np.inf, terms)),
            rough_probability=float(weights[rough].sum()),
        )

    def _noise_variances(self, white: Array) -> Array:
        squares = (white**2).swapaxes(0, 1) @ self._precisions
        return squares.swapaxes(0, 1) / white.shape[-1] + self._least_noise**2

    def _terms(self, noise_variances: Array) -> Array:
        """The log posterior of each texture and strength. The noise is integrated out about its best value."""
        allowed = np.minimum(noise_variances, self._most_noise**2)
        log_noise = 0.5 * np.log(allowed)
        return (
            self._log_weights
            - self.white_data.shape[-1] * (log_noise + (noise_variances / allowed - 1) / 2)
            - 0.5 * ((log_noise - NOISE_PRIOR[0]) / NOISE_PRIOR[1]) ** 2
            - 0.5 * ((log_noise + np.log(STRENGTHS) - PROCESS_PRIOR[0][self._texture, None]) / PROCESS_PRIOR[1]) ** 2
        )

    def _weights(self, white: Array) -> Array:
        return np.exp(self._terms(self._noise_variances(white)) - self.log_likelihood(white)[:, None, None])


def _rounding(log_forces: Array) -> float:
    """Half of the sensor's step, if forces tie: they then agree more closely than they were measured."""
    steps = np.diff(np.unique(log_forces))
    return float(steps.min()) / 2 if len(steps) < len(log_forces) - 1 else 0.0


def _of_differences(covariance: Array) -> Array:
    return covariance[:-1, :-1] - covariance[:-1, -1:] - covariance[-1:, :-1] + covariance[-1, -1]
