"""What a patient's needles say about the next one.

An offset across the guide is a complex number, x + iy. It is the bevel's bending, which comes from the tissue, plus a
deviation: a sum of a few fixed shapes, whose weights are partly shared between a patient's insertions and partly new
each time. Given the tissue, the skin's distance, the shared share and the deviation's scale, the weights are Gaussian
and integrate out exactly. The first two are particles and the last two a grid, so an update is one pass and no chain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, chdtrc, ndtri

from needlekit.arrays import Array
from needlekit.errors import check_range
from needlekit.planning.settings import ANGLE_DEGREES_OF_FREEDOM, EntryError

SHAPES = 4
SHAPE_LENGTH_MM = 100.0
BEND_TO_ANGLE, WAVE_TO_ANGLE = 0.3, 0.05
LEAST_BEND_ANGLE_DEG = 0.5
NEW_SD_EDGES = np.array([0, 0.03, 0.06, 0.1, 0.16, 0.25, 0.37, 0.52, 0.7, 0.86, 1])
"""The grid is over sqrt(1 - shared share), and finest where insertions repeat well."""
SCALE_EDGES = np.array([0.45, 0.7, 0.9, 1.15, 1.5, 2.1, 3, 5])
SCALES = np.sqrt(SCALE_EDGES[1:] * SCALE_EDGES[:-1])
UNEXPLAINED_BELOW = 1e-3
UNEXPLAINED_SCALE = 2.0


@dataclass(frozen=True)
class Sharing:
    """How much of the deviation's variance a patient's insertions have in common."""

    share: float | None = None
    """None learns it from the needles, starting from `prior`."""
    prior: tuple[float, float] = (0.5, 1.3)
    """A beta distribution's. It leans low: one needle cannot show the share, and a high guess overstates the chance."""
    reach_mm: float = 50.0
    """What is shared fades with the distance between holes, as a Gaussian of this width."""

    def __post_init__(self) -> None:
        if self.share is not None:
            check_range("The shared part of the error", self.share, 0, 0.99)

    def grid(self) -> tuple[Array, Array]:
        if self.share is not None:
            return np.array([self.share]), np.ones(1)
        return 1 - ((NEW_SD_EDGES[1:] + NEW_SD_EDGES[:-1]) / 2) ** 2, -np.diff(
            betainc(*self.prior, 1 - NEW_SD_EDGES**2)
        )


@dataclass(frozen=True, eq=False)
class Sighting:
    """Measured points of one needle, beside what the bevel alone would have done."""

    exit_ras: Array
    depths_mm: Array
    offsets_mm: Array
    bending_mm: Array
    """[particle, point]"""
    noise_mm: float
    own_shapes_mm: Array
    """[point, shape]: errors of this needle alone that have a shape, such as its artefact's offset. Each is one sd."""


@dataclass(frozen=True, eq=False)
class Patients:
    """Draws from the belief. Arrays are [patient] or [patient, shape]."""

    particles: Array
    skins_mm: Array
    shares: Array
    shared_means: Array
    shared_roots: Array
    """[patient, shape, shape]: a square root of the shared weights' covariance."""
    new_sds: Array


def shapes_mm(past_skin_mm: Array) -> Array:
    """[..., shape]: an offset, a slope, a bend and a wave. The last two stand for what the beam model leaves out."""
    t = np.maximum(past_skin_mm, 0)
    wave = SHAPE_LENGTH_MM * np.sin(np.pi * t / SHAPE_LENGTH_MM)
    return np.stack([np.clip(past_skin_mm + 1, 0, 1), t, t**2 / SHAPE_LENGTH_MM, wave], axis=-1)


def shape_sds(entry: EntryError, scales: Array, stray_bend: float = 0.0) -> Array:
    """[scale, shape]. Mixing over the scale makes the slope the planner's Student's t."""
    bend_deg = max(entry.angle_scale_deg, LEAST_BEND_ANGLE_DEG)
    slopes = np.radians([entry.angle_scale_deg, BEND_TO_ANGLE * bend_deg, WAVE_TO_ANGLE * bend_deg])
    sds = np.column_stack([np.full(len(scales), entry.offset_sd_mm), np.outer(scales, slopes)])
    sds[:, 2] = np.hypot(sds[:, 2], stray_bend)  # It comes from the tissue, so a steady entry does not lessen it.
    return sds


@cache
def even_normals(count: int, dimensions: int, skip: int = 0) -> Array:
    """Complex numbers with standard normal parts, spread more evenly than random ones (a Kronecker sequence)."""
    primes = [n for n in range(2, 200) if all(n % d for d in range(2, n))][2 * skip : 2 * (skip + dimensions)]
    normals = ndtri((np.arange(1, count + 1)[:, None] * np.sqrt(primes)) % 1)
    paired = normals[:, ::2] + 1j * normals[:, 1::2]
    paired.flags.writeable = False
    return paired


class Posterior:
    """The particles are split evenly, in order, among the skin's possible distances."""

    def __init__(
        self,
        skins_mm: Array,
        particles: int,
        entry: EntryError,
        sharing: Sharing,
        sightings: Sequence[Sighting],
        stray_bend: float = 0.0,
        pose_sds: ArrayLike = (0.0,) * SHAPES,
    ) -> None:
        """`stray_bend` is the sd, as a share of the length, of further bending in no known direction at 100 mm.

        `pose_sds` is each shape's part in the error of the guide's pose, which all needles share in full.
        """
        self._skins_mm, self._sharing, self._pose_variances = skins_mm, sharing, np.square(pose_sds)
        self._particles_a_skin = particles // len(skins_mm)
        shares, share_priors = sharing.grid()
        scale_priors = np.diff(
            [0, *chdtrc(ANGLE_DEGREES_OF_FREEDOM, ANGLE_DEGREES_OF_FREEDOM / SCALE_EDGES[1:-1] ** 2), 1]
        )
        self._shares = np.repeat(shares, len(SCALES))
        self._variances = np.tile(shape_sds(entry, SCALES, stray_bend) ** 2, (len(shares), 1))

        self.explained = [self._explains(sighting) for sighting in sightings]
        used = [sighting for sighting, explained in zip(sightings, self.explained, strict=True) if explained]
        log_weights = np.zeros((len(skins_mm), len(self._shares), self._particles_a_skin))
        log_weights += np.log(np.outer(share_priors, scale_priors)).reshape(-1, 1)
        self._fits = [self._fit(skin, used, log_weights[skin]) for skin in range(len(skins_mm))] if used else []
        weights = np.exp(log_weights - log_weights.max())
        self.weights = weights / weights.sum()
        """[skin, share and scale, particle]"""

    @property
    def particle_weights(self) -> Array:
        return self.weights.sum(axis=1).ravel()

    @property
    def mean_share(self) -> float:
        return float(self.weights.sum(axis=(0, 2)) @ self._shares)

    def _explains(self, sighting: Sighting) -> bool:
        """Whether a needle is believable by itself at the widest scale. If not, it only widens the bands."""
        shapes = shapes_mm(sighting.depths_mm - self._skins_mm.mean()) * np.sqrt(self._variances[-1])
        mean_mm = sighting.bending_mm.mean(axis=0)
        bending = (sighting.bending_mm - mean_mm).T / math.sqrt(len(sighting.bending_mm))
        roots = np.hstack([shapes, sighting.own_shapes_mm, bending.real, bending.imag])
        covariance = roots @ roots.T + (2 * sighting.noise_mm) ** 2 * np.eye(len(mean_mm))
        miss = sighting.offsets_mm - mean_mm
        return bool(chdtrc(2 * len(miss), np.vdot(miss, np.linalg.solve(covariance, miss)).real) > UNEXPLAINED_BELOW)

    def _likeness(self, exits_ras: Array, exit_ras: Array) -> Array:
        return np.exp(-0.5 * np.sum(((exits_ras - exit_ras) / self._sharing.reach_mm) ** 2, axis=-1))

    def _fit(self, skin: int, sightings: list[Sighting], log_weights: Array) -> tuple[Array, Array, Array, Array]:
        """Adds the log likelihood. Each needle is first reduced to the few numbers that its shapes can tell apart."""
        own = slice(skin * self._particles_a_skin, (skin + 1) * self._particles_a_skin)
        loadings, own_loadings, residuals = [], [], []
        for sighting in sightings:
            columns = np.hstack([shapes_mm(sighting.depths_mm - self._skins_mm[skin]), sighting.own_shapes_mm])
            basis, loading = np.linalg.qr(columns / sighting.noise_mm)
            misses = (sighting.offsets_mm - sighting.bending_mm[own]).T / sighting.noise_mm
            residuals.append(basis.T @ misses)
            log_weights -= 0.5 * np.sum(np.abs(misses - basis @ residuals[-1]) ** 2, axis=0)
            loadings.append(loading[:, :SHAPES])
            own_loadings.append(loading[:, SHAPES:] @ loading[:, SHAPES:].T)
        owners = np.repeat(np.arange(len(sightings)), [len(loading) for loading in loadings])
        exits_ras = np.array([sighting.exit_ras for sighting in sightings])[owners]
        loading, residual = np.vstack(loadings), np.vstack(residuals)

        shares = self._shares[:, None, None]
        related = shares * self._likeness(exits_ras, exits_ras[:, None]) + (1 - shares) * (owners == owners[:, None])
        covariance = (loading * self._variances[:, None]) @ loading.T * related + np.eye(len(owners))
        covariance += (loading * self._pose_variances) @ loading.T
        for index, own_covariance in enumerate(own_loadings):
            covariance[:, *np.ix_(owners == index, owners == index)] += own_covariance
        root = np.linalg.cholesky(covariance)
        whitening = np.linalg.inv(root)
        for index, rows in enumerate(whitening):
            white = rows @ residual.view(float)
            log_weights[index] -= 0.5 * np.einsum("rp,rp->p", white, white).reshape(-1, 2).sum(axis=1)
        log_weights -= 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return whitening, loading, residual, exits_ras

    def patients(self, count: int, exit_ras: Array) -> Patients:
        """Equally likely patients, with what they share with a new needle near the given hole."""
        # The grid's node and then the particle, each by an even sequence of its own.
        for_node, for_particle = np.outer(np.sqrt([211, 223]), np.arange(count) + 0.5) % 1
        masses = self.weights.sum(axis=2).ravel()
        ends = np.cumsum(masses)
        groups = np.minimum(np.searchsorted(ends, for_node), len(ends) - 1)
        drawn = np.searchsorted(np.cumsum(self.weights), ends[groups] - for_particle * masses[groups])
        skins, nodes, particles = np.unravel_index(np.minimum(drawn, self.weights.size - 1), self.weights.shape)
        shared_variances = self._shares[:, None] * self._variances
        means = np.zeros((count, SHAPES), complex)
        covariances = (shared_variances + self._pose_variances)[nodes, :, None] * np.eye(SHAPES)
        for skin, (whitening, loading, residual, exits_ras) in enumerate(self._fits):
            own = skins == skin
            in_common = self._likeness(exits_ras, exit_ras)[:, None] * shared_variances[:, None] + self._pose_variances
            links = whitening @ (loading * in_common)
            gains = links.transpose(0, 2, 1) @ whitening
            means[own] = np.einsum("psr,rp->ps", gains[nodes[own]], residual[:, particles[own]])
            covariances[own] -= (links.transpose(0, 2, 1) @ links)[nodes[own]]
        doubt = self.explained.count(False) / max(len(self.explained), 1)
        new_variances = (1 - self._shares[nodes, None]) * self._variances[nodes]
        new_variances += doubt * shape_sds(EntryError(), np.array([UNEXPLAINED_SCALE])) ** 2
        return Patients(
            particles=skins * self._particles_a_skin + particles,
            skins_mm=self._skins_mm[skins],
            shares=self._shares[nodes],
            shared_means=means,
            shared_roots=np.linalg.cholesky(covariances + 1e-10 * np.eye(SHAPES)),
            new_sds=np.sqrt(new_variances),
        )
