"""Finds the nodules that the forces call for, one at a time, to give the sampler its start."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, Progress
from needlekit.probing.background import Background
from needlekit.probing.forward import Forward
from needlekit.probing.prior import EXPECTED_COUNT, Prior, crowding

MAX_NODULES = 8
DAMPINGS = np.array([0.0, 3.0, 30.0, 300.0, 3e3, 1e5])
STEP = 0.004
SURE_LOG_ODDS = 4.0
"""Allowing for the model's error over a nodule presumes that it is there, so it is done only above this."""


@dataclass(frozen=True)
class Mode:
    """A best fit, in the prior's normal coordinates, with Laplace's approximation about it."""

    normals: Array
    covariance: Array
    log_evidence: float


@dataclass(frozen=True)
class Problem:
    forward: Forward
    prior: Prior
    background: Background

    def rises(self, normals: Array) -> Array:
        """Of each nodule by itself."""
        nodules = self.prior.nodules(normals)
        if not nodules.size:
            return np.zeros((*normals.shape[:-1], len(self.forward.points_mm)))
        return self.forward.rise(nodules.reshape(-1, 5)).reshape(*normals.shape[:-1], -1)

    def residuals(self, sets: Array) -> Array:
        return self.background.white_data - self.background.whiten(self.rises(sets).sum(-2))

    def log_posterior(self, sets: Array) -> Array:
        loss = (sets**2).sum((1, 2)) + crowding(self.prior.nodules(sets))
        return self.background.log_likelihood(self.residuals(sets)) - loss / 2


def _quadratic(problem: Problem, sets: Array) -> tuple[Array, Array]:
    """Gauss and Newton's gradient and curvature of the log posterior."""
    count, size = len(sets), sets[0].size
    nudged = sets[:, :, None] + STEP * np.eye(6, 5, -1)
    rises = problem.rises(nudged)
    slopes = (
        problem.background.whiten((rises[:, :, 1:] - rises[:, :, :1]) / STEP).reshape(count, size, -1).astype(float)
    )
    residuals = problem.background.white_data - problem.background.whiten(rises[:, :, 0].sum(1))
    weighted = slopes * problem.background.precisions(residuals).reshape(count, 1, -1)
    shifts = STEP * np.eye(size + 1, size, -1).reshape(-1, *sets.shape[1:])
    overlaps = np.sqrt(crowding(problem.prior.nodules(sets[:, None] + shifts)))
    pushes = (overlaps[:, 1:] - overlaps[:, :1]) / STEP
    gradient = (weighted @ residuals.reshape(count, -1, 1))[..., 0] - sets.reshape(count, -1) - pushes * overlaps[:, :1]
    return gradient, weighted @ slopes.swapaxes(1, 2) + np.eye(size) + pushes[:, :, None] * pushes[:, None]


def polish(problem: Problem, sets: Array) -> Mode:
    """Climb from several starts at once by Levenberg and Marquardt's method, dropping those that fall behind."""
    count = sets.shape[1]
    heights = problem.log_posterior(sets)
    if count == 0:
        return Mode(sets[0], np.zeros((0, 0)), float(heights[0]))
    for iteration in range(30):
        gradient, curvature = _quadratic(problem, sets)
        damped = curvature[:, None] + DAMPINGS[:, None, None] * np.eye(5 * count)
        steps = np.linalg.solve(damped, gradient[:, None, :, None]).reshape(len(sets), -1, count, 5)
        trials = sets[:, None] + np.concatenate([steps, steps[:, :1] / 3, 2 * steps[:, :1], 0 * steps[:, :1]], axis=1)
        reached = problem.log_posterior(trials.reshape(-1, count, 5)).reshape(len(sets), -1)
        gains = reached.max(1) - heights
        sets, heights = trials[np.arange(len(sets)), reached.argmax(1)], reached.max(1)
        leaders = np.argsort(-heights)[: max(2, 10 - iteration)]
        sets, heights = sets[leaders], heights[leaders]
        if gains[leaders].max() < 0.03:
            break
    curvature = _quadratic(problem, sets[:1])[1][0]
    evidence = heights[0] - np.linalg.slogdet(curvature)[1] / 2 + count * np.log(EXPECTED_COUNT)
    return Mode(sets[0], np.linalg.inv(curvature), float(evidence))


def _additions(problem: Problem, found: Array, log_forces: Array, random: np.random.Generator) -> Array:
    """The best of many guesses at one more nodule, each under a point where the force is still too high."""
    rise = problem.rises(found).sum(0)
    excess = log_forces - rise - problem.background.fit(rise).smooth
    odds = np.maximum(excess, 0) ** 2 + 0.1 * excess.var() + 1e-18
    guesses = problem.prior.nodules(random.normal((0, 0, -0.8, -0.2, 0.2), 1, (512, 5)))
    under = random.choice(len(odds), len(guesses), p=odds / odds.sum())
    guesses[:, :2] = problem.forward.points_mm[under] + random.normal(0, 1.5, (len(guesses), 2))
    sets = np.concatenate(
        [np.broadcast_to(found, (len(guesses), *found.shape)), problem.prior.normals(guesses)[:, None]], 1
    )
    residuals = problem.background.white_data - problem.background.whiten(rise + problem.rises(sets[:, -1]))
    heights = problem.background.log_likelihood(residuals) - crowding(problem.prior.nodules(sets)) / 2
    return sets[np.argsort(-heights)[[0, 1, 2, 4, 8, 16]]]


def _splits(problem: Problem, found: Array) -> list[Array]:
    """Each of the latest nodules as two smaller ones, side by side or one above the other."""
    sets = []
    for index in range(len(found))[-2:]:
        whole = problem.prior.nodules(found[index])
        half = whole * (1, 1, 1, 0.65, 1)
        for axis in np.flatnonzero(problem.prior.highest[:3] > problem.prior.lowest[:3]):
            pair = half + np.outer((0, 1) if axis == 2 else (-0.5, 0.5), np.eye(5)[axis]) * half[3]
            sets.append(np.vstack([np.delete(found, index, 0), problem.prior.normals(pair)]))
    return sets


def search(
    forward: Forward, prior: Prior, log_forces: Array, random: np.random.Generator, progress: Progress
) -> tuple[Problem, Mode, Mode]:
    """The problem with the model's error allowed for, the best set of nodules, and the best with one more."""
    problem = Problem(forward, prior, Background(forward, log_forces))
    best = polish(problem, np.zeros((1, 0, 5)))
    while True:
        progress(0.5 * len(best.normals) / MAX_NODULES, "Searching")
        starts = [*_additions(problem, best.normals, log_forces, random), *_splits(problem, best.normals)]
        more = polish(problem, np.array(starts))
        if more.log_evidence < best.log_evidence or len(best.normals) == MAX_NODULES:
            return problem, best, more
        is_sure, best = more.log_evidence > best.log_evidence + SURE_LOG_ODDS, more
        if is_sure:
            rise = problem.rises(best.normals).sum(0)
            background = Background(forward, log_forces, rise, problem.background.fit(rise).noise)
            problem = Problem(forward, prior, background)
            best = polish(problem, best.normals[None])
