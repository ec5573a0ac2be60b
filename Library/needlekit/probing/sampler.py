"""Samples the posterior over the number of nodules and each one's place, size and contrast.

Many reversible-jump chains advance together, as one array. Each has a few slots, empty or holding a nodule. A nodule
moves by the difference between two other chains (differential evolution), which follows the long, thin ridge along
which size trades against contrast.
"""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, Progress
from needlekit.probing.prior import EXPECTED_COUNT, crowding
from needlekit.probing.search import Mode, Problem

CHAINS = 64
MANY_POINTS = 200
"""Above this, half as many chains run: each costs more, and the posterior is nearer to a normal one."""
WARM_UP, SWEEPS, THINNING = 60, 160, 4
DEATH_SHARE = 0.2
FROM_PRIOR = 0.3


@dataclass(frozen=True)
class Draws:
    """Indexed by draw and slot."""

    nodules: Array
    present: Array


class Births:
    """Where new nodules are proposed: anywhere, or about one of those that the search found."""

    def __init__(self, modes: list[Mode]) -> None:
        blocks = [
            (normals, 1.5 * mode.covariance[5 * slot : 5 * slot + 5, 5 * slot : 5 * slot + 5])
            for mode in modes
            for slot, normals in enumerate(mode.normals)
        ]
        self._means = np.array([np.zeros(5), *(mean for mean, _ in blocks)])
        self._roots = np.linalg.cholesky(np.array([np.eye(5), *(covariance for _, covariance in blocks)]))
        self._inverses = np.linalg.inv(self._roots)
        self._shares = np.array([FROM_PRIOR, *[(1 - FROM_PRIOR) / len(blocks)] * len(blocks)])
        self._heights = self._shares * np.linalg.det(self._inverses)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        chosen = np.searchsorted(np.cumsum(self._shares)[:-1], random.random(count))
        return self._means[chosen] + (self._roots[chosen] @ random.standard_normal((count, 5, 1)))[..., 0]

    def log_density(self, normals: Array) -> Array:
        standard = (normals - self._means[:, None]) @ self._inverses.swapaxes(1, 2)
        return np.log(self._heights @ np.exp(-0.5 * (standard**2).sum(-1)) + 1e-300)


class Chains:
    def __init__(self, problem: Problem, best: Mode, births: Births, random: np.random.Generator) -> None:
        self.problem, self.births, self.random = problem, births, random
        self.count = CHAINS if len(problem.forward.points_mm) <= MANY_POINTS else CHAINS // 2
        self.found = len(best.normals)
        slots = max(self.found + 1, 2)
        self.normals = births.draw(self.count * slots, random).reshape(self.count, slots, 5)
        spread = random.standard_normal((self.count, 5 * self.found)) @ np.linalg.cholesky(best.covariance).T
        self.normals[:, : self.found] = best.normals + 0.3 * spread.reshape(self.count, self.found, 5)
        self.present = np.tile(np.arange(slots) < self.found, (self.count, 1))
        self.nodules = problem.prior.nodules(self.normals)
        self.rises = problem.rises(self.normals) * self.present[..., None]
        self.heights = self._heights(self.normals, self.nodules, self.present, self.rises)

    def jump(self, slot: int) -> None:
        """In every chain, fill the slot if it is empty, and otherwise move its nodule or remove it."""
        was = self.present[:, slot]
        dying = was & (self.random.random(self.count) < DEATH_SHARE)
        normals, present = self.normals.copy(), self.present.copy()
        normals[:, slot] += self._differences([slot], np.flatnonzero(was))[:, 0] * ~dying[:, None]
        normals[~was, slot] = self.births.draw(int((~was).sum()), self.random)
        present[:, slot] = ~dying
        # Any empty slot could have taken the same nodule, so they share its prior odds.
        empty = (~self.present).sum(1) + was
        birth = np.log(DEATH_SHARE * EXPECTED_COUNT / empty) - self.births.log_density(normals[:, slot])
        self._accept([slot], normals, present, birth * ~was - birth * dying)

    def move_together(self) -> None:
        """Neighbouring nodules trade force with each other, which moves of one at a time follow too slowly."""
        slots = list(range(self.found))
        whole = self.present[:, slots].min(1)
        normals = self.normals.copy()
        normals[:, slots] += (
            self._differences(slots, np.flatnonzero(whole)) * whole[:, None, None] / np.sqrt(self.found)
        )
        self._accept(slots, normals, self.present, np.zeros(self.count))

    def swing(self, slot: int) -> None:
        """About a single row, which feels a nodule's distance, and hardly whether that is down or to either side."""
        prior, nodules = self.problem.prior, self.nodules[:, slot].copy()
        radius_mm = nodules[:, 3] / 2
        arm = nodules[:, 2] + radius_mm + 1j * nodules[:, 1] * self.random.choice((-1, 1), self.count)
        arm *= np.exp(1j * self.random.normal(0, 0.4, self.count))
        nodules[:, 1], nodules[:, 2] = arm.imag, arm.real - radius_mm
        allowed = self.present[:, slot] & ((prior.lowest < nodules) & (nodules < prior.highest))[:, 1:3].all(1)
        normals = self.normals.copy()
        normals[:, slot, 1:3] = prior.normals(nodules)[:, 1:3]
        # A turn keeps area in millimetres, where the prior is even, so its change in normal coordinates is undone.
        undone = (normals**2 - self.normals**2).sum((1, 2)) / 2
        self._accept([slot], normals, self.present, np.where(allowed, undone, -np.inf))

    def _differences(self, slots: list[int], donors: Array) -> Array:
        first, second = self.random.choice(donors if len(donors) > 7 else self.count, (2, self.count))
        scale = np.exp(self.random.uniform(np.log(0.15), np.log(1.1), (self.count, 1, 1)))
        jitter = self.random.normal(0, 1e-3, (self.count, len(slots), 5))
        return scale * (self.normals[first][:, slots] - self.normals[second][:, slots]) + jitter

    def _accept(self, slots: list[int], normals: Array, present: Array, log_ratio: Array) -> None:
        nodules, rises = self.nodules.copy(), self.rises.copy()
        nodules[:, slots] = self.problem.prior.nodules(normals[:, slots])
        changed = self.problem.forward.rise(nodules[:, slots].reshape(-1, 5)).reshape(self.count, len(slots), -1)
        rises[:, slots] = changed * present[:, slots, None]
        heights = self._heights(normals, nodules, present, rises)
        taken = np.log(self.random.random(self.count)) < heights - self.heights + log_ratio
        kept = (self.normals, self.nodules, self.present, self.rises, self.heights)
        for old, new in zip(kept, (normals, nodules, present, rises, heights), strict=True):
            old[taken] = new[taken]

    def _heights(self, normals: Array, nodules: Array, present: Array, rises: Array) -> Array:
        background = self.problem.background
        loss = ((normals**2).sum(-1) * present).sum(1) + crowding(nodules, present)
        return background.log_likelihood(background.white_data - background.whiten(rises.sum(1))) - loss / 2


def sample(
    problem: Problem, best: Mode, more: Mode, random: np.random.Generator, progress: Progress, swings: bool = False
) -> Draws:
    one_fewer = [np.delete(best.normals, slot, 0) for slot in range(len(best.normals))]
    residuals = np.concatenate(
        [problem.residuals(nodules[None]) for nodules in (best.normals, more.normals, *one_fewer)]
    )
    heights = problem.background.log_likelihood(residuals)
    problem = replace(problem, background=problem.background.only_likely(residuals[heights > heights[0] - 30]))
    chains = Chains(problem, best, Births([best, more]), random)
    nodules, present = [], []
    for sweep in range(SWEEPS):
        for slot in range(chains.present.shape[1]):
            chains.jump(slot)
        for slot in range(chains.found * swings):
            chains.swing(slot)
        if chains.found == 1:
            chains.jump(0)
        elif chains.found > 1 and sweep % 2:
            chains.move_together()
        if sweep % THINNING == 0:
            progress(0.5 + 0.4 * sweep / SWEEPS, "Sampling")
            if sweep >= WARM_UP:
                nodules.append(chains.nodules.copy())
                present.append(chains.present.copy())
    return Draws(np.concatenate(nodules), np.concatenate(present))
