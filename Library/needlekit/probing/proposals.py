"""What the sampler offers a slot: no nodule, one from anywhere, or one from a mixture of normal distributions."""

from collections.abc import Iterable

import numpy as np

from needlekit.arrays import Array
from needlekit.probing.prior import fractions_from_normals
from needlekit.probing.search import BestFit

RIDGE_AXES = [2, 4]
"""Depth and contrast: the posterior is longest along these. The draws are cut into parts along each of them."""
MAX_PARTS, DRAWS_PER_PART = 4, 40
WIDENING, STRETCH = 1.3, 4.0
"""A part's covariance is widened, and more so along the ridge, so that the chains spread to the posterior's tails."""
FIRST_SHARE = 0.15
"""A refitted proposal keeps this share of the first mixture, and its whole uniform part, in case the chains missed
something."""


class Proposal:
    """Nodules are given as fractions (see `prior`). The chance of no nodule is 1 less the sum of all the shares."""

    def __init__(self, uniform_share: float, shares: Array, means: Array, covariances: Array) -> None:
        self._uniform_share, self._shares, self._means, self._covariances = uniform_share, shares, means, covariances
        self._roots = np.linalg.cholesky(covariances + 1e-10 * np.eye(5))
        self._inverses = np.linalg.inv(self._roots)
        self._centres = self._inverses @ means[..., None]
        self._heights = shares * np.linalg.det(self._inverses) / (2 * np.pi) ** 2.5
        self._edges = np.cumsum([*shares, uniform_share])

    @classmethod
    def about(cls, fit: BestFit, nodules: Iterable[int], doubt: float) -> "Proposal":
        """Offers nodules near those of a best fit, except for a share `doubt`, which is half empty and half uniform."""
        near = list(nodules)
        normals, count = fit.normals[near], len(fit.normals)
        slopes = (fractions_from_normals(normals + 0.1) - fractions_from_normals(normals - 0.1)) / 0.2
        covariances = fit.covariance.reshape(count, 5, count, 5)[near, :, near] * slopes[:, None] * slopes[..., None]
        return cls(doubt / 2, np.full(len(near), (1 - doubt) / len(near)), fractions_from_normals(normals), covariances)

    def refitted(self, fractions: Array, present: Array) -> "Proposal":
        """Fitted to what the chains held, in parts that follow the curved ridges of the posterior."""
        held = fractions[present]
        if not (count := min(MAX_PARTS, len(held) // DRAWS_PER_PART)):
            return self
        order = np.argsort(held.T[RIDGE_AXES])[:, len(held) % count :]
        parts, axes = held[order.reshape(len(RIDGE_AXES) * count, -1)], np.repeat(RIDGE_AXES, count)
        means, each = parts.mean(1), np.arange(len(parts))
        apart = parts - means[:, None]
        covariances = apart.swapaxes(1, 2) @ apart / parts.shape[1]
        ridges = covariances[each, axes] / np.sqrt(covariances[each, axes, axes] + 1e-12)[:, None]
        shares = np.full(len(parts), (1 - FIRST_SHARE - self._uniform_share) * present.mean() / len(parts))
        return Proposal(
            self._uniform_share,
            np.concatenate([FIRST_SHARE * self._shares, shares]),
            np.concatenate([self._means, means]),
            np.concatenate([self._covariances, WIDENING * covariances + STRETCH * ridges[:, None] * ridges[..., None]]),
        )

    def draw(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Nodules, and whether each is present. Some may lie beyond the prior's limits."""
        chosen = self._edges.searchsorted(random.random(count))
        steps = np.einsum("nij,nj->ni", self._roots.take(chosen, 0, mode="clip"), random.standard_normal((count, 5)))
        near = self._means.take(chosen, 0, mode="clip") + steps
        return np.where(chosen[:, None] < len(self._shares), near, random.random((count, 5))), chosen < len(self._edges)

    def log_density(self, fractions: Array, present: Array) -> Array:
        standard = self._inverses @ fractions.T - self._centres
        near = self._heights @ np.exp(-0.5 * np.einsum("kin,kin->kn", standard, standard))
        return np.log(np.where(present, self._uniform_share + near, 1 - self._edges[-1]))
