"""The best lines of a guide that can be steered. Each way in is screened with a few needles, and the best aimed."""

import numpy as np

from needlekit.arrays import Array, frames_along
from needlekit.planning.firing import BONE
from needlekit.planning.lines import GuideLine
from needlekit.planning.risks import LEAST_CHANCE, LEAST_REMOVED, advised, safer_than, worth
from needlekit.procedure.aiming import ROUGH_INSERTIONS, Aiming

FIRST_WAYS, CLOSER_WAYS = 250, 120
"""How many are screened over the whole reach, and then beside the best of those."""
NEEDLES, STATIONS = 16, 48
WAYS_KEPT = 5
DISTINCT_COSINE = np.cos(np.radians(5))
COST_PER_DEG = 0.002
"""The share of its chance that a line loses for each degree, since a less angled line is easier to follow."""
NUDGES_MM = tuple(2.5 * np.exp(2j * np.pi * np.arange(6) / 6))
"""Lines that pass beside the target's centre may spare an organ, and spread a set of cores."""


def steered_lines(aiming: Aiming) -> list[GuideLine]:
    """The lines worth trying, the best first. Each allows for where the needles are expected to stray."""
    case, centre_ras = aiming.case, aiming.target.centre_ras
    exits_ras = case.guide.exits_toward(centre_ras)
    reach_mm = case.deepest_mm(aiming.nearest) - aiming.nearest.length_mm + case.gun.notch_from_tip_mm[1]
    exits_ras = exits_ras[np.linalg.norm(exits_ras - centre_ras, axis=1) <= reach_mm]
    if not len(exits_ras):
        return []
    # An angled guide is kept straight while that has no risk. Freehand, the user may want another entry in any case.
    is_clear = case.guide.kind == "angled" and _is_clear(aiming, *aiming.aimed_from([aiming.nearest.exit_ras]))
    best_ras = [aiming.nearest.exit_ras] if is_clear else _best_exits(aiming, exits_ras)
    return [*aiming.aimed_from(best_ras), *aiming.aimed_from(best_ras[:1], NUDGES_MM)]


def _is_clear(aiming: Aiming, line: GuideLine) -> bool:
    trial = aiming.attempt(line, aiming.first_bevel_deg, ROUGH_INSERTIONS)
    return bool(trial.risks[np.argmax(trial.merits)].max(initial=0) < LEAST_REMOVED)


def _best_exits(aiming: Aiming, exits_ras: Array) -> list[Array]:
    screen = _Screen(aiming, exits_ras)
    first = _spread_out(screen.directions, FIRST_WAYS)
    best = screen.best_of(first)
    nearest = np.argsort(-screen.directions[best] @ screen.directions.T, axis=1)[:, : 2 * CLOSER_WAYS // len(best) : 2]
    return list(exits_ras[screen.best_of(np.union1d(best, nearest))])


def _spread_out(directions: Array, count: int) -> Array:
    """Choose about this many, spread evenly over the directions."""
    cell, kept = 0.02, np.arange(len(directions))
    while len(kept) > count:
        cell *= max(np.sqrt(len(kept) / count), 1.1)
        kept = np.unique(np.floor(directions / cell) @ [1, 1e3, 1e6], return_index=True)[1]
    return kept


class _Screen:
    """A quick test of many lines: the spread that is forecast for the simplest line is laid along each of them."""

    def __init__(self, aiming: Aiming, exits_ras: Array) -> None:
        self.case, self.exits_ras = aiming.case, exits_ras
        ways_ras = aiming.target.centre_ras - exits_ras
        self.lengths_mm = np.linalg.norm(ways_ras, axis=1)
        self.directions = ways_ras / self.lengths_mm[:, None]
        self.ends_mm = self.lengths_mm + self.case.gun.throw_mm - self.case.gun.notch_centre_mm
        offsets_mm = aiming.spread_to(self.ends_mm.max())
        radii_mm = np.hypot(*offsets_mm)
        # As for a round Gaussian, which keeps the chance smooth from one length to the next.
        variances = np.median(radii_mm, axis=1) ** 2 / np.log(4) + aiming.target_sd_mm**2 + 1e-6
        chances = 1 - np.exp(-(aiming.across_mm**2) / (2 * variances))
        self.chances = np.interp(self.lengths_mm, np.arange(1, len(chances) + 1), chances)
        self.chances *= 1 - COST_PER_DEG * self._angles_deg(aiming.nearest)
        ordered = np.argsort(radii_mm[-1])
        self.offsets_mm = offsets_mm[:, :, ordered[(2 * np.arange(NEEDLES) + 1) * len(ordered) // (2 * NEEDLES)]]

    def _angles_deg(self, plainest: GuideLine) -> Array:
        """How angled each line is. For a freehand needle, that is its tilt out of the axial slice."""
        if plainest.kind == "freehand":
            return np.degrees(np.arcsin(np.abs(self.directions[:, 2]).clip(0, 1)))
        return np.degrees(np.arccos(np.clip(self.directions @ plainest.direction_ras, -1, 1)))

    def best_of(self, ways: Array) -> Array:
        """The line to advise, then the likeliest, a safer one, and the best others that differ from those."""
        risks = self._risks(ways)
        chances, assessed = self.chances[ways], self.case.obstacles.assessed
        if BONE in assessed:
            chances = chances * (1 - risks[:, assessed.index(BONE)])
        best = advised(chances, risks)
        others = np.argsort(-worth(chances, risks))[: np.sum(chances >= LEAST_CHANCE)]
        kept: list[int] = []
        for each in (best, np.argmax(chances), safer_than(best, chances, risks), *others):
            if each is not None and np.all(self.directions[kept] @ self.directions[ways[each]] < DISTINCT_COSINE):
                kept.append(ways[each])
            if len(kept) == WAYS_KEPT:
                break
        return np.array(kept)

    def _risks(self, ways: Array) -> Array:
        """[way, assessed structure]"""
        if not self.case.obstacles.assessed:
            return np.zeros((len(ways), 0))
        depths_mm = self.ends_mm[ways, None] * np.arange(1, STATIONS + 1) / STATIONS
        steps = np.clip(depths_mm.round().astype(int) - 1, 0, self.offsets_mm.shape[1] - 1)
        local_mm = np.empty((len(ways), STATIONS, NEEDLES, 3), np.float32)
        local_mm[..., 0], local_mm[..., 1], local_mm[..., 2] = *self.offsets_mm[:, steps], depths_mm[..., None]
        points_ras = local_mm.reshape(len(ways), -1, 3) @ frames_along(self.directions[ways]).astype(np.float32)
        points_ras += self.exits_ras[ways, None]
        return self.case.obstacles.touched_at(points_ras.reshape(local_mm.shape)).mean(axis=1)
