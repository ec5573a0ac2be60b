"""Samples the posterior over the number of nodules and each one's place, size and contrast.

Many reversible-jump chains advance together, as one array. Each chain has a few slots, empty or holding a nodule. Two
moves alternate. One draws a slot afresh, from a mixture fitted to what the chains held there while exploring. The
other shifts a nodule by the difference between two other chains (differential evolution), which reaches what the
mixture has missed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from needlekit.arrays import Array, Progress
from needlekit.probing.prior import EXPECTED_COUNT, fractions_from_normals, log_density, overlap_penalty
from needlekit.probing.proposals import Proposal
from needlekit.probing.search import BestFit, InverseProblem

CHAINS = 128
MANY_POINTS = 200
"""Above this, half as many chains run: each costs more, and the posterior is nearer to a normal one."""
EXPLORING_ROUNDS, ROUNDS_PER_FIT, SETTLING_ROUNDS, KEPT_ROUNDS = 12, 2, 5, 12
CERTAIN_GAIN = 15.0
"""A nodule that raises the log likelihood by more than this is present in practically every draw."""


@dataclass(frozen=True)
class NoduleDraws:
    """Indexed by draw and slot."""

    nodules: Array
    present: Array


class Offer(NamedTuple):
    """New contents for the first slots of every chain, indexed by slot and chain."""

    fractions: Array
    present: Array
    nodules: Array
    white: Array
    """The nodules' whitened rises."""
    allowed: Array
    """False beyond the prior's limits."""


class Chains:
    """Arrays are indexed by slot and chain. The first `found` slots start with the nodules that the search found."""

    def __init__(self, problem: InverseProblem, best: BestFit, random: np.random.Generator) -> None:
        self.problem, self.random, self.found = problem, random, len(best.normals)
        self.count = CHAINS if len(problem.forward.points_mm) <= MANY_POINTS else CHAINS // 2
        slots = max(self.found + 1, 2)
        self.has_flat_prior = np.zeros(slots, bool)
        """Marks the slots whose prior on log contrast is flat while exploring, so that very stiff nodules are tried."""
        spread = random.standard_normal((self.count, 5 * self.found)) @ np.linalg.cholesky(best.covariance).T
        starts = fractions_from_normals(best.normals + 0.8 * spread.reshape(self.count, self.found, 5))
        self.fractions = np.full((slots, self.count, 5), 0.5)
        self.fractions[: self.found] = starts.swapaxes(0, 1)
        self.present = np.repeat(np.arange(slots)[:, None] < self.found, self.count, 1)
        # Poisson's law for the number of nodules, shared among the ways in which they can fill the slots.
        filled = np.arange(slots + 1)
        self._log_count_prior = filled * np.log(EXPECTED_COUNT) + gammaln(slots - filled + 1)
        _, _, self._nodules, self._white, _ = self._offer(self.fractions, self.present)
        self._residuals = problem.likelihood.white_data - self._white.sum(0, dtype=float)
        self._log_posteriors = self._log_posterior(self._nodules, self.present, self._residuals)

    def redraw(self, proposals: list[Proposal]) -> None:
        """Offer each slot a new nodule, or none."""
        drawn = [each.draw(self.count, self.random) for each in proposals]
        offer = self._offer(*map(np.array, zip(*drawn, strict=True)))
        fractions, present = np.hstack([self.fractions, offer.fractions]), np.hstack([self.present, offer.present])
        for slot, proposal in enumerate(proposals):
            old, new = proposal.log_density(fractions[slot], present[slot]).reshape(2, -1)
            self._accept(slice(slot, slot + 1), offer, old - new)

    def shift(self, together: bool) -> None:
        """Move each nodule a little. Neighbours share the force between them, so they must also move `together`.

        The spare slots move too. Redrawing alone fills them too slowly, and a faint nodule's probability would be low.
        """
        moving = [slice(self.found)] if together else [slice(slot, slot + 1) for slot in range(len(self.present))]
        fractions = np.concatenate([self.fractions[slots] + self._differences(slots) for slots in moving])
        offer = self._offer(fractions, self.present[: len(fractions)])
        for slots in moving:
            self._accept(slots, offer)

    def swing(self) -> None:
        """Turn nodules about a single row. Its forces show how far away a nodule is, but hardly in which direction."""
        turned, size = self._nodules[: self.found].copy(), (self.found, self.count)
        radius_mm = turned[..., 3] / 2
        arm = turned[..., 2] + radius_mm + 1j * turned[..., 1] * self.random.choice((-1, 1), size)
        arm *= np.exp(1j * self.random.normal(0, 0.4, size))
        turned[..., 1], turned[..., 2] = arm.imag, arm.real - radius_mm
        offer = self._offer(self.problem.prior.fractions(turned), self.present[: self.found])
        for slot in range(self.found):
            self._accept(slice(slot, slot + 1), offer)

    def swap(self, slot: int) -> None:
        """Exchange a slot with the last one in half of the chains.

        A nodule's probability counts it in any slot, so one that may be absent must be able to reach the spare slot.
        """
        chosen = np.flatnonzero(self.random.random(self.count) < 0.5)
        for each in (self.fractions, self.present, self._nodules, self._white):
            each[slot, chosen], each[-1, chosen] = each[-1, chosen], each[slot, chosen]

    def _differences(self, slots: slice) -> Array:
        fractions, donors = self.fractions[slots], np.flatnonzero(self.present[slots].all(0))
        donors = donors if len(donors) > 7 else np.arange(self.count)
        first, second = donors[self.random.integers(len(donors), size=(2, self.count))]
        scale = 0.15 * 7 ** self.random.random((self.count, 1)) / np.sqrt(len(fractions))
        return scale * (fractions[:, first] - fractions[:, second]) + self.random.normal(0, 1e-4, fractions.shape)

    def _offer(self, fractions: Array, present: Array) -> Offer:
        inside, likelihood = np.abs(fractions - 0.5).max(-1) <= 0.5, self.problem.likelihood
        nodules = self.problem.prior.at(np.where(inside[..., None], fractions, 0.5))
        white = np.zeros((*present.shape, len(likelihood.white_data)), np.float32)
        white[present & inside] = likelihood.whiten(self.problem.forward.rise(nodules[present & inside]))
        return Offer(fractions, present, nodules, white, inside | ~present)

    def _accept(self, slots: slice, offer: Offer, log_ratio: Array | float = 0.0) -> None:
        """Metropolis and Hastings's rule. `log_ratio` is the log of the reverse move's density over this one's."""
        nodules, present = self._nodules.copy(), self.present.copy()
        nodules[slots], present[slots] = offer.nodules[slots], offer.present[slots]
        residuals = self._residuals + (self._white[slots] - offer.white[slots]).sum(0)
        log_densities = self._log_posterior(nodules, present, residuals)
        new, old = (log_density(each.fractions[slots]) * each.present[slots] for each in (offer, self))
        log_ratio = log_ratio + log_densities - self._log_posteriors + ~self.has_flat_prior[slots] @ (new - old)
        is_accepted = -log_ratio < self.random.standard_exponential(self.count)
        taken = np.flatnonzero(is_accepted & offer.allowed[slots].all(0))
        self._residuals[taken], self._log_posteriors[taken] = residuals[taken], log_densities[taken]
        for old, new in zip((self.fractions, self.present, self._nodules, self._white), offer[:-1], strict=True):
            old[slots, taken] = new[slots, taken]

    def _log_posterior(self, nodules: Array, present: Array, residuals: Array) -> Array:
        """Without each nodule's own prior density, which `_accept` adds for the slots that change."""
        log_prior = self._log_count_prior[present.sum(0)] - overlap_penalty(nodules.swapaxes(0, 1), present.T) / 2
        return self.problem.likelihood.log_density(residuals) + log_prior


def sample(
    problem: InverseProblem,
    best: BestFit,
    more: BestFit,
    random: np.random.Generator,
    progress: Progress,
    is_row: bool = False,
) -> NoduleDraws:
    """`more` is the best fit with one nodule more than `best`."""
    one_fewer = [np.delete(best.normals, slot, 0) for slot in range(len(best.normals))]
    residuals = np.concatenate([problem.residuals(each[None]) for each in (best.normals, more.normals, *one_fewer)])
    log_densities = problem.likelihood.log_density(residuals)
    is_certain = log_densities[0] - log_densities[2:] > CERTAIN_GAIN
    likelihood = problem.likelihood.only_likely(residuals[log_densities > log_densities[0] - 2 * CERTAIN_GAIN])
    chains = Chains(replace(problem, likelihood=likelihood), best, random)
    first = [Proposal.about(best, [slot], 0.05) for slot in range(chains.found)]
    first += [Proposal.about(more, range(len(more.normals)), 0.5)] * (len(chains.present) - chains.found)
    proposals = first
    history: list[tuple[Array, Array]] = []
    # Under one row the posterior is wide and curved, and the few points make rounds cheap.
    exploring, warm_up, total = np.cumsum([EXPLORING_ROUNDS, SETTLING_ROUNDS, KEPT_ROUNDS]) * (2 if is_row else 1)
    for done in range(total):
        progress(float(0.5 + 0.4 * done / total), "Sampling")
        chains.has_flat_prior[: chains.found] = is_certain & (done < exploring)
        if 0 < done <= exploring and done % ROUNDS_PER_FIT == 0:
            fractions, present = (np.concatenate(each, 1) for each in zip(*history[-ROUNDS_PER_FIT:], strict=True))
            proposals = list(map(Proposal.refitted, first, fractions, present))
        chains.redraw(proposals)
        chains.shift(together=chains.found > 1 and done % 2 == 1)
        if is_row and chains.found and problem.forward.margin_mm[1] > 0:
            chains.swing()
        for slot in np.flatnonzero(~is_certain).tolist():
            chains.swap(slot)
        history.append((chains.fractions.copy(), chains.present.copy()))
    fractions, present = (np.concatenate(each, 1) for each in zip(*history[warm_up:], strict=True))
    # What an empty slot holds means nothing, and may lie far beyond the prior's limits.
    return NoduleDraws(problem.prior.at(fractions.clip(0, 1).swapaxes(0, 1)), present.T.copy())
