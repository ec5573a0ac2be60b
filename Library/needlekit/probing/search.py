"""Fits nodules to the forces, adding one at a time while the evidence grows. The sampler starts from that fit."""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, Progress
from needlekit.probing.forward import ForwardModel
from needlekit.probing.likelihood import Likelihood
from needlekit.probing.prior import EXPECTED_COUNT, NodulePrior, overlap_penalty

MAX_NODULES = 8
DAMPINGS = np.array([0.0, 3.0, 30.0, 300.0, 3e3, 1e5])
STEP = 0.004
SURE_LOG_ODDS = 4.0
"""The model's error is allowed for only once a nodule's log odds exceed this, since doing so assumes that it exists."""


@dataclass(frozen=True)
class BestFit:
    """A local maximum of the posterior, in the prior's normal coordinates, with Laplace's approximation about it."""

    normals: Array
    covariance: Array
    log_evidence: float


@dataclass(frozen=True)
class InverseProblem:
    forward: ForwardModel
    prior: NodulePrior
    likelihood: Likelihood

    def rises(self, normals: Array) -> Array:
        """The rise of log force at each point, for each nodule by itself."""
        rises = self.forward.rise(self.prior.nodules(normals).reshape(-1, 5))
        return rises.reshape(*normals.shape[:-1], len(self.forward.points_mm))

    def residuals(self, sets: Array) -> Array:
        return self.likelihood.residuals(self.rises(sets).sum(-2))

    def log_posterior(self, sets: Array) -> Array:
        loss = (sets**2).sum((1, 2)) + overlap_penalty(self.prior.nodules(sets))
        return self.likelihood.log_density(self.residuals(sets)) - loss / 2


def _quadratic(problem: InverseProblem, sets: Array) -> tuple[Array, Array]:
    """Gauss and Newton's gradient and curvature of the log posterior."""
    count, size = len(sets), sets[0].size
    nudged = sets[:, :, None] + STEP * np.eye(6, 5, -1)
    rises = problem.rises(nudged)
    slopes = (
        problem.likelihood.whiten((rises[:, :, 1:] - rises[:, :, :1]) / STEP).reshape(count, size, -1).astype(float)
    )
    residuals = problem.likelihood.residuals(rises[:, :, 0].sum(1))
    weighted = slopes * problem.likelihood.precisions(residuals).reshape(count, 1, -1)
    shifts = STEP * np.eye(size + 1, size, -1).reshape(-1, *sets.shape[1:])
    overlaps = np.sqrt(overlap_penalty(problem.prior.nodules(sets[:, None] + shifts)))
    pushes = (overlaps[:, 1:] - overlaps[:, :1]) / STEP
    gradient = (weighted @ residuals.reshape(count, -1, 1))[..., 0] - sets.reshape(count, -1) - pushes * overlaps[:, :1]
    return gradient, weighted @ slopes.swapaxes(1, 2) + np.eye(size) + pushes[:, :, None] * pushes[:, None]


def polish(problem: InverseProblem, sets: Array) -> BestFit:
    """Climb from several starts at once by Levenberg and Marquardt's method, dropping those that fall behind."""
    count = sets.shape[1]
    log_densities = problem.log_posterior(sets)
    if count == 0:
        return BestFit(sets[0], np.zeros((0, 0)), float(log_densities[0]))
    for iteration in range(30):
        gradient, curvature = _quadratic(problem, sets)
        damped = curvature[:, None] + DAMPINGS[:, None, None] * np.eye(5 * count)
        steps = np.linalg.solve(damped, gradient[:, None, :, None]).reshape(len(sets), -1, count, 5)
        trials = sets[:, None] + np.concatenate([steps, steps[:, :1] / 3, 2 * steps[:, :1], 0 * steps[:, :1]], axis=1)
        reached = problem.log_posterior(trials.reshape(-1, count, 5)).reshape(len(sets), -1)
        gains = reached.max(1) - log_densities
        sets, log_densities = trials[np.arange(len(sets)), reached.argmax(1)], reached.max(1)
        leaders = np.argsort(-log_densities)[: max(2, 10 - iteration)]
        sets, log_densities = sets[leaders], log_densities[leaders]
        if gains[leaders].max() < 0.03:
            break
    curvature = _quadratic(problem, sets[:1])[1][0]
    evidence = log_densities[0] - np.linalg.slogdet(curvature)[1] / 2 + count * np.log(EXPECTED_COUNT)
    return BestFit(sets[0], np.linalg.inv(curvature), float(evidence))


def _additions(problem: InverseProblem, found: Array, log_forces: Array, random: np.random.Generator) -> Array:
    """Starts with one nodule more: the best of many guesses, each under a point where the force is still too high."""
    rise = problem.rises(found).sum(0)
    fit = problem.likelihood.fit(rise)
    # In standard errors. Otherwise the model's own error over a stiff nodule would draw nearly all the guesses.
    excess = (log_forces - rise - fit.smooth) / np.hypot(fit.noise, problem.forward.relative_error * rise)
    odds = np.maximum(excess, 0) ** 2 + 0.1 * excess.var() + 1e-18
    guesses = problem.prior.nodules(random.normal((0, 0, -0.8, -0.2, 0.2), 1, (512, 5)))
    under = random.choice(len(odds), len(guesses), p=odds / odds.sum())
    guesses[:, :2] = problem.forward.points_mm[under] + random.normal(0, 1.5, (len(guesses), 2))
    sets = np.concatenate(
        [np.broadcast_to(found, (len(guesses), *found.shape)), problem.prior.normals(guesses)[:, None]], 1
    )
    residuals = problem.likelihood.residuals(rise + problem.rises(sets[:, -1]))
    log_densities = problem.likelihood.log_density(residuals) - overlap_penalty(problem.prior.nodules(sets)) / 2
    return sets[np.argsort(-log_densities)[[0, 1, 2, 4, 8, 16]]]


def _splits(problem: InverseProblem, found: Array) -> list[Array]:
    """Starts in which one of the last two nodules is split in two, side by side or one above the other."""
    sets = []
    for index in range(len(found))[-2:]:
        whole = problem.prior.nodules(found[index])
        half = whole * (1, 1, 1, 0.65, 1)
        for axis in np.flatnonzero(problem.prior.highest[:3] > problem.prior.lowest[:3]):
            pair = half + np.outer((0, 1) if axis == 2 else (-0.5, 0.5), np.eye(5)[axis]) * half[3]
            sets.append(np.vstack([np.delete(found, index, 0), problem.prior.normals(pair)]))
    return sets


def _with_one_more(problem: InverseProblem, fit: BestFit, log_forces: Array, random: np.random.Generator) -> BestFit:
    starts = [*_additions(problem, fit.normals, log_forces, random), *_splits(problem, fit.normals)]
    return polish(problem, np.array(starts))


def _is_worth_a_second(problem: InverseProblem, best: BestFit, more: BestFit) -> bool:
    """Whether to try yet another nodule, because the added one clearly improves the fit despite too little evidence."""
    without, added = (problem.likelihood.log_density(problem.residuals(fit.normals[None]))[0] for fit in (best, more))
    return len(more.normals) < MAX_NODULES and added > without + SURE_LOG_ODDS


def search(
    forward: ForwardModel, prior: NodulePrior, log_forces: Array, random: np.random.Generator, progress: Progress
) -> tuple[InverseProblem, BestFit, BestFit]:
    """The problem with the model's error allowed for, the best set of nodules, and the best with one more."""
    problem = InverseProblem(forward, prior, Likelihood(forward, log_forces))
    best = polish(problem, np.zeros((1, 0, 5)))
    without_last_error, sure_rises = problem.likelihood, None
    while True:
        progress(0.5 * len(best.normals) / MAX_NODULES, "Searching")
        more = _with_one_more(problem, best, log_forces, random)
        if more.log_evidence < best.log_evidence and _is_worth_a_second(problem, best, more):
            # While a second nodule is left out, it makes the tissue look uneven, and that hides the first.
            pair = _with_one_more(problem, more, log_forces, random.spawn(1)[0])
            more = pair if pair.log_evidence > best.log_evidence else more
        if more.log_evidence < best.log_evidence or len(best.normals) == MAX_NODULES:
            break
        is_sure, best = more.log_evidence > best.log_evidence + SURE_LOG_ODDS, more
        if is_sure:
            without_last_error, sure_rises = problem.likelihood, problem.rises(best.normals)
            problem = replace(problem, likelihood=without_last_error.with_model_error(sure_rises))
            best = polish(problem, best.normals[None])
    if problem.likelihood.lacks_modes_for(problem.residuals(best.normals[None])):
        # The modes that were left out passed for noise. The model's error is scaled by the noise, so it is set again.
        whole = without_last_error.with_all_modes()
        problem = replace(problem, likelihood=whole if sure_rises is None else whole.with_model_error(sure_rises))
    return problem, best, more
