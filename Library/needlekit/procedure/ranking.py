"""Ranks hole, depth and bevel direction by the chance that the gun's notch samples a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import check_range
from needlekit.planning.bands import Band, fit_bands
from needlekit.planning.summary import NOTABLE_RISK
from needlekit.procedure.belief import INSERTIONS, PATIENTS, Belief
from needlekit.procedure.case import Case
from needlekit.procedure.cores import CoreSet, smallest_core_set
from needlekit.procedure.deviation import SHAPES, even_normals
from needlekit.procedure.notch import LEAST_CORE_MM, Cores, contact_depths_mm, merit, touch_chances
from needlekit.procedure.targets import MAX_TARGETS, Target

BEVELS_DEG = (0.0, 90.0, 180.0, 270.0)
MOST_HOLES = 48
LEAST_CHANCE = 0.01
BEYOND_EDGE_MM = 5.0
WORTH_TURNING = 0.02
"""The gain in chance for which the bevel is turned from the last needle's side, or at first from anterior."""
ROUGH_INSERTIONS = 2
"""For each patient, in the choice of bevel and depth and in the risks. The chance of a hit uses all."""
NOT_WORTH_A_RISK = 0.03
"""A loss of chance so small that the safer aim is taken unasked."""
HOLES_TRIED_SHALLOWER, MOST_SHALLOWER_MM = 6, 15


@dataclass(frozen=True)
class Aim:
    hole: str
    depth_mm: float
    """Of the tip, from the template, before the gun is fired."""
    bevel_deg: float | None
    chance: float
    risks: dict[str, float | None]

    @property
    def worst_risk(self) -> float:
        return max(risk or 0.0 for risk in self.risks.values())


@dataclass(frozen=True, eq=False)
class Ranking:
    target: Target
    problem: str = ""
    """Why there are no aims, such as "out of reach: ..."."""
    aims: list[Aim] = field(default_factory=list)
    """The best for each hole that has a chance, best first."""
    safer: Aim | None = None
    """If the best has a notable risk, one with less than half of it."""
    default: Aim | None = None
    """The best, or the safer if it is nearly as likely or the case prefers it."""
    chosen: Aim | None = None
    """The default, unless the user has chosen a hole."""
    straight: Aim | None = None
    """The hole nearest to a straight line, with no heed to the bevel."""
    cores: CoreSet | None = None
    bands: list[Band] = field(default_factory=list)
    """50% and 95%, for the chosen aim, to where it ends once fired."""
    miss95_mm: float = math.nan
    """The radius at the target's depth, round the middle of the chosen aim's needles, that holds 95% of them."""


def rank_targets(
    belief: Belief, targets: Sequence[Target], wanted_chance: float = 0.9, progress: Progress = no_progress
) -> list[Ranking]:
    check_range("The wanted chance", wanted_chance, 0.01, 0.99)
    check_range("The number of targets", len(targets), 0, MAX_TARGETS)
    rankings = []
    for index, target in enumerate(targets):
        progress(index / len(targets), "Ranking holes")
        problem = reach_problem(belief.case, target)
        rankings.append(Ranking(target, problem) if problem else Aiming(belief, target).rank(wanted_chance))
    return rankings


def reach_problem(case: Case, target: Target) -> str:
    hole = case.placed.nearest_hole(target.centre_ras)
    x_mm, y_mm, depth_mm = case.placed.to_hole(hole, target.centre_ras)
    across_mm, _ = case.extent_mm(target, case.placed.axes_ras[hole, 2])
    reach_mm = case.deepest_mm(hole) + case.gun.notch_from_tip_mm[1]
    if depth_mm <= 0:
        return f"behind the template, by {-depth_mm:.0f} mm"
    if depth_mm < max(case.skin_mm or 0, 2):
        return "between the template and the skin"
    if depth_mm > reach_mm or case.deepest_mm(hole) < 1:
        return f"out of reach: it is {depth_mm:.0f} mm deep, and the notch reaches {reach_mm:.0f} mm"
    if math.hypot(x_mm, y_mm) > across_mm + BEYOND_EDGE_MM:
        return f"out of reach: it is {math.hypot(x_mm, y_mm):.0f} mm beside the nearest hole's line"
    return ""


def _is_within(risks: dict[str, float | None], limits: dict[str, float]) -> bool:
    return all((risks[name] or 0) < limit for name, limit in limits.items())


class Aiming:
    """One forecast of needles, tried through each hole near a target that is in reach."""

    def __init__(self, belief: Belief, target: Target) -> None:
        self.belief, self.case, self.target = belief, belief.case, target
        case = belief.case
        self.nearest = case.placed.nearest_hole(target.centre_ras)
        self.seen_mm = case.placed.seen_from_holes(target.centre_ras)
        self.across_mm, self.along_mm = case.extent_mm(target, case.placed.axes_ras[self.nearest, 2])
        self.depth_mm = float(self.seen_mm[self.nearest, 2])
        self.depth_reach_mm = math.ceil(max(self.along_mm - case.gun.notch_mm / 2, 0) + 2)
        # A needle that goes too deep by mistake must still be followed to its end, or its risk is not counted.
        too_deep_mm = self.depth_reach_mm + 3 * math.hypot(case.accuracy.depth_mm, case.accuracy.target_mm)
        fired_mm = max(self.depth_mm + case.gun.dead_tip_mm + case.gun.notch_mm / 2, case.gun.throw_mm)
        self.steps = math.ceil(fired_mm + max(self.along_mm + 4, too_deep_mm))
        self.forecast = belief.forecast(self.nearest, self.steps)
        self.bevels_deg = BEVELS_DEG if case.choose_bevel else (case.settings.bevel_direction_deg,)
        self.usual_bevel_deg = (case.needles[-1].bevel_deg or 0.0) % 360 if case.needles else 0.0
        self.bending_mm: dict[int, Array] = {}
        self.contacts_mm: dict[tuple[int, float | None], dict[str, Array]] = {}

        lesion_shifts = case.accuracy.target_mm * even_normals(PATIENTS, 2, skip=2 * SHAPES)
        self.shifts_mm = np.tile([lesion_shifts[:, 0].real, lesion_shifts[:, 0].imag], INSERTIONS).astype(np.float32)
        self.depth_errors_mm = np.tile(lesion_shifts[:, 1].real, INSERTIONS)
        self.depth_errors_mm += (
            case.accuracy.depth_mm * even_normals(INSERTIONS * PATIENTS, 1, 2 * SHAPES + 2)[:, 0].real
        )

    def rank(self, wanted_chance: float) -> Ranking:
        own = [] if self.target.hole is None else [self.case.placed.template.index(self.target.hole)]
        holes = list(dict.fromkeys([*own, *self._likely_holes(), self.nearest]))
        self._bend(holes)
        tried = sorted(((*self.best_through(hole), hole) for hole in holes), key=lambda each: -each[2])
        kept = [(aim, hits) for aim, hits, _, hole in tried if aim.chance >= LEAST_CHANCE or hole in own]
        if not kept:
            return Ranking(self.target, "out of reach: no hole has a chance of 1%")
        kept.sort(key=lambda each: -each[0].chance)
        aims = [aim for aim, _ in kept]
        safer = self._safer(aims)
        least_chance = 0.0 if self.case.prefer_safer else aims[0].chance - NOT_WORTH_A_RISK
        default = safer if safer and safer.chance >= least_chance else aims[0]
        chosen = next((aim for aim, _, _, hole in tried if hole in own), default)
        straight_mm = min(max(round(self.depth_mm - self.case.gun.notch_centre_mm), 0), self._deepest_mm(self.nearest))
        cores = smallest_core_set(
            np.array([hits for _, hits in kept]).reshape(len(kept), INSERTIONS, -1), wanted_chance
        )
        straight = self.assess(self.nearest, straight_mm, None)[0]
        return Ranking(self.target, "", aims, safer, default, chosen, straight, cores, *self._spread(chosen))

    def _safer(self, aims: list[Aim]) -> Aim | None:
        """The likeliest with no notable risk, if it keeps half the chance. Or else the likeliest with half the risk."""
        best = aims[0]
        if best.worst_risk < NOTABLE_RISK:
            return None
        for limit, least_chance in ((NOTABLE_RISK, best.chance / 2), (best.worst_risk / 2, LEAST_CHANCE)):
            # One organ's risk is not traded for another's.
            limits = {name: min(limit, (risk or 0) + NOTABLE_RISK) for name, risk in best.risks.items()}
            candidates = [aim for aim in aims if _is_within(aim.risks, limits)]
            candidates += filter(None, (self._shallower(aim, limits) for aim in aims[:HOLES_TRIED_SHALLOWER]))
            if candidates := [aim for aim in candidates if aim.chance >= least_chance]:
                return max(candidates, key=lambda aim: aim.chance)
        return None

    def _shallower(self, aim: Aim, limits: dict[str, float]) -> Aim | None:
        """The deepest through the same hole whose risks are within the limits."""
        hole, deepest_mm = self.case.placed.template.index(aim.hole), round(aim.depth_mm)
        for depth_mm in range(deepest_mm, max(deepest_mm - MOST_SHALLOWER_MM, 0) - 1, -1):
            if _is_within(self._risks(hole, depth_mm, aim.bevel_deg), limits):
                return self.assess(hole, depth_mm, aim.bevel_deg)[0]
        return None

    def _bend(self, holes: list[int]) -> None:
        if holes := [hole for hole in holes if hole not in self.bending_mm]:
            self.bending_mm.update(
                zip(holes, self.belief.bending_mm(holes, self.steps, self.forecast.particles), strict=True)
            )

    def _needles(self, hole: int, bevel_deg: float | None, steps: slice, insertions: int = INSERTIONS) -> Bundle:
        self._bend([hole])
        return self.forecast.needles(hole, self.bending_mm[hole], bevel_deg, steps, insertions)

    def _deepest_mm(self, hole: int) -> int:
        return math.floor(self.case.deepest_mm(hole))

    def _likely_holes(self) -> list[int]:
        """A first sift, in which every hole has the nearest one's tissue and the target is a disc."""
        step = round(self.depth_mm) - 1
        offsets = np.array(
            [self._needles(self.nearest, bevel, slice(step, step + 1), 1).offsets_mm[:, 0] for bevel in self.bevels_deg]
        )
        misses = offsets - self.seen_mm[:, None, :2, None].astype(np.float32)
        distances_mm = np.hypot(misses[:, :, 0], misses[:, :, 1])
        chances = np.mean(distances_mm < self.across_mm + 1, axis=-1).max(axis=1)
        order = np.lexsort((distances_mm.mean(axis=-1).min(axis=1), -chances))[:MOST_HOLES]
        return order[chances[order] >= LEAST_CHANCE].tolist()

    def _cores(self, hole: int, bevel_deg: float | None, insertions: int) -> Cores:
        depth_mm, samples = self.seen_mm[hole, 2], insertions * PATIENTS
        first = min(max(math.floor(depth_mm - self.along_mm) - 1, 0), self.steps - 1)
        needles = self._needles(
            hole, bevel_deg, slice(first, max(math.ceil(depth_mm + self.along_mm), first + 1)), insertions
        )
        needles.offsets_mm[:] += self.shifts_mm[:, None, :samples]
        return Cores(
            self.case.in_target(self.target, needles), first + 1, self.case.gun, self.depth_errors_mm[:samples]
        )

    def best_through(self, hole: int) -> tuple[Aim, Array, float]:
        centred_mm = round(self.seen_mm[hole, 2] - self.case.gun.notch_centre_mm)
        nearest_first = np.array(sorted(range(-self.depth_reach_mm, self.depth_reach_mm + 1), key=abs))
        depths_mm = np.clip(centred_mm + nearest_first, 0, self._deepest_mm(hole))
        merits = np.array(
            [merit(self._cores(hole, bevel, ROUGH_INSERTIONS).lengths_mm(depths_mm)) for bevel in self.bevels_deg]
        )
        merits[[bevel == self.usual_bevel_deg for bevel in self.bevels_deg]] += WORTH_TURNING
        bevel, depth = np.unravel_index(np.argmax(merits), merits.shape)
        return self.assess(hole, int(depths_mm[depth]), self.bevels_deg[bevel])

    def _risks(self, hole: int, depth_mm: int, bevel_deg: float | None) -> dict[str, float | None]:
        case = self.case
        if not any(case.structures.values()):
            return dict.fromkeys(case.structures)
        if (hole, bevel_deg) not in self.contacts_mm:
            needles = self._needles(hole, bevel_deg, slice(None), ROUGH_INSERTIONS)
            self.contacts_mm[hole, bevel_deg] = contact_depths_mm(case, needles, case.structures)
        fired_mm = depth_mm + case.gun.throw_mm + self.depth_errors_mm[: ROUGH_INSERTIONS * PATIENTS]
        return touch_chances(case, self.contacts_mm[hole, bevel_deg], fired_mm)

    def assess(self, hole: int, depth_mm: int, bevel_deg: float | None) -> tuple[Aim, Array, float]:
        """The aim, which of the samples hit, and its merit."""
        case = self.case
        lengths_mm = self._cores(hole, bevel_deg, INSERTIONS).lengths_mm(np.array([depth_mm]))[0]
        risks = self._risks(hole, depth_mm, bevel_deg)
        if risks["Bone"] and (cut := np.flatnonzero(lengths_mm)).size:
            # A needle that meets bone before the notch is past the lesion's middle takes no core.
            needles = self._needles(hole, bevel_deg, slice(0, round(self.depth_mm + case.gun.dead_tip_mm), 3))
            needles = replace(needles, offsets_mm=needles.offsets_mm.take(cut, axis=2))
            bone_mm = contact_depths_mm(case, needles, {"Bone": case.structures["Bone"]})["Bone"]
            lengths_mm[cut[np.isfinite(bone_mm)]] = 0
        hits = lengths_mm >= LEAST_CORE_MM
        aim = Aim(case.placed.template.labels[hole], float(depth_mm), bevel_deg, float(hits.mean()), risks)
        return aim, hits, float(merit(lengths_mm))

    def _spread(self, aim: Aim) -> tuple[list[Band], float]:
        hole = self.case.placed.template.index(aim.hole)
        needles = self._needles(hole, aim.bevel_deg, slice(None))
        at_target = needles.offsets_mm[:, round(self.depth_mm) - 1]
        radii_mm = np.linalg.norm(at_target - np.median(at_target, axis=1, keepdims=True), axis=0)
        stations = np.arange(min(round(aim.depth_mm + self.case.gun.throw_mm), self.steps) - 1, -1, -4)[::-1]
        needles = replace(needles, depths_mm=needles.depths_mm[stations], offsets_mm=needles.offsets_mm[:, stations])
        return fit_bands(needles, (0.5, 0.95)), float(np.quantile(radii_mm, 0.95))
