"""One forecast of needles, fired along the lines near a target."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array
from needlekit.planning.firing import NO_OBSTACLES, Firing, InTarget, Risks, fire
from needlekit.planning.forecast.error_model import SHAPES, even_normals
from needlekit.planning.lines import GuideLine
from needlekit.planning.risks import LEAST_CHANCE, advised, worth
from needlekit.procedure.belief import INSERTIONS, PATIENTS, Belief
from needlekit.procedure.targets import Target

BEVELS_DEG = (0.0, 90.0, 180.0, 270.0)
MOST_LINES = 48
WORTH_TURNING = 0.02
"""The gain in chance for which the bevel is turned from the last needle's side, or at first from anterior."""
STEERING_MM = 2.0
"""A bevel that bends the needle less than this is not turned to avoid an organ."""
ROUGH_INSERTIONS, BEVEL_INSERTIONS = 1, 2
"""For each patient: in the first trial of a line, and in the choice of the bevel's side."""
MOST_SHALLOWER_MM = 15


@dataclass(frozen=True)
class Aim:
    line: GuideLine
    depth_mm: float
    """Of the tip, from where the line counts depth, before the gun is fired."""
    bevel_deg: float | None
    chance: float
    risks: Risks

    @property
    def hole(self) -> str:
        return self.line.label

    @property
    def worst_risk(self) -> float:
        return max(risk or 0.0 for risk in self.risks.values())


@dataclass(frozen=True, eq=False)
class Trial:
    """One line and side of the bevel, fired from several depths. Arrays have a row for each depth."""

    line: GuideLine
    bevel_deg: float | None
    insertions: int
    depths_mm: Array
    firing: Firing

    @cached_property
    def chances(self) -> Array:
        return self.firing.hits.mean(axis=1)

    @cached_property
    def merits(self) -> Array:
        return self.firing.merits()

    @cached_property
    def risks(self) -> Array:
        return self.firing.risk_table()

    @cached_property
    def advised(self) -> int:
        return advised(self.merits, self.risks)

    @property
    def worth(self) -> float:
        return float(worth(self.merits, self.risks)[self.advised])

    def aim(self, row: int) -> Aim:
        return Aim(
            self.line, float(self.depths_mm[row]), self.bevel_deg, float(self.chances[row]), self.firing.risks(row)
        )


class Aiming:
    """For a target that is in reach. A distance counts from a line's exit, and a depth from the operator's face."""

    def __init__(self, belief: Belief, target: Target) -> None:
        self.belief, self.case, self.target = belief, belief.case, target
        case = belief.case
        self.nearest = case.guide.line_through(target.centre_ras)
        self.across_mm, self.along_mm = case.extent_mm(target, self.nearest.direction_ras)
        self.distance_mm = self.distance_along(self.nearest)
        self.depth_reach_mm = math.ceil(max(self.along_mm - case.gun.notch_mm / 2, 0) + 2)
        # A needle that goes too deep by mistake must still be followed to its end, or its risk is not counted.
        target_sd_mm = math.hypot(case.accuracy.target_mm, target.error_mm)
        too_deep_mm = self.depth_reach_mm + 3 * math.hypot(case.accuracy.depth_mm, target_sd_mm)
        fired_mm = max(self.distance_mm + case.gun.dead_tip_mm + case.gun.notch_mm / 2, case.gun.throw_mm)
        self.steps = math.ceil(fired_mm + max(self.along_mm + 4, too_deep_mm))
        self.forecast = belief.forecast(self.nearest, self.steps, self.distance_mm)
        self.bevels_deg = BEVELS_DEG if case.choose_bevel else (case.settings.bevel_direction_deg,)
        self.usual_bevel_deg = (case.needles[-1].bevel_deg or 0.0) % 360 if case.needles else 0.0
        self._bending_mm: dict[GuideLine, Array] = {}

        lesion_shifts = target_sd_mm * even_normals(PATIENTS, 2, skip=2 * SHAPES)
        self._shifts_mm = np.tile([lesion_shifts[:, 0].real, lesion_shifts[:, 0].imag], INSERTIONS).astype(np.float32)
        own_errors = even_normals(INSERTIONS * PATIENTS, 1, 2 * SHAPES + 2)[:, 0].real
        self._depth_errors_mm = np.tile(lesion_shifts[:, 1].real, INSERTIONS) + case.accuracy.depth_mm * own_errors

    def distance_along(self, line: GuideLine) -> float:
        return line.depth_mm(self.target.centre_ras) - line.length_mm

    def prepare(self, lines: list[GuideLine]) -> None:
        """Bend the needles of many lines in one call."""
        if lines := [line for line in lines if line not in self._bending_mm]:
            bending_mm = self.belief.bending_mm(lines, self.steps, self.forecast.particles)
            self._bending_mm.update(zip(lines, bending_mm, strict=True))

    def needles(self, line: GuideLine, bevel_deg: float | None, steps: slice, insertions: int = INSERTIONS) -> Bundle:
        self.prepare([line])
        return self.forecast.needles(line, self._bending_mm[line], bevel_deg, steps, insertions)

    @property
    def bevel_steers(self) -> bool:
        self.prepare([self.nearest])
        return bool(np.abs(self._bending_mm[self.nearest][-1]).mean() >= STEERING_MM)

    def likely_lines(self) -> dict[GuideLine, float | None]:
        """With a side for the bevel: a first sift, with the nearest line's tissue for all and a disc for the target."""
        step = round(self.distance_mm) - 1
        offsets = np.array(
            [self.needles(self.nearest, bevel, slice(step, step + 1), 1).offsets_mm[:, 0] for bevel in self.bevels_deg]
        )
        lines = self.case.guide.lines_toward(self.target.centre_ras)
        seen_mm = np.array([line.to_local(self.target.centre_ras) for line in lines])
        misses = offsets - seen_mm[:, None, :2, None].astype(np.float32)
        distances_mm = np.hypot(misses[:, :, 0], misses[:, :, 1])
        by_side = np.mean(distances_mm < self.across_mm + 1, axis=-1)
        chances, is_usual = by_side.max(axis=1), np.array([side == self.usual_bevel_deg for side in self.bevels_deg])
        sides = np.argmax(by_side + WORTH_TURNING * is_usual, axis=1)
        order = np.lexsort((distances_mm.mean(axis=-1).min(axis=1), -chances))[:MOST_LINES]
        return {lines[each]: self.bevels_deg[sides[each]] for each in order[chances[order] >= LEAST_CHANCE].tolist()}

    def best_bevel(self, line: GuideLine) -> float | None:
        if len(self.bevels_deg) == 1:
            return self.bevels_deg[0]
        depths_mm = self._depths_mm(line, self.depth_reach_mm)
        merits = [
            self._fire(line, side, BEVEL_INSERTIONS, depths_mm, in_anatomy=False).merits().max()
            + WORTH_TURNING * (side == self.usual_bevel_deg)
            for side in self.bevels_deg
        ]
        return self.bevels_deg[int(np.argmax(merits))]

    def attempt(
        self, line: GuideLine, bevel_deg: float | None, insertions: int, depths_mm: Array | None = None
    ) -> Trial:
        """By default from every depth worth trying, with shallower ones where there is anything to avoid."""
        if depths_mm is None:
            depths_mm = self._depths_mm(
                line, self.depth_reach_mm + MOST_SHALLOWER_MM * bool(self.case.obstacles.assessed)
            )
        firing = self._fire(line, bevel_deg, insertions, depths_mm)
        return Trial(line, bevel_deg, insertions, depths_mm, firing)

    def straight(self) -> Aim:
        return self.attempt(self.nearest, None, INSERTIONS, self._depths_mm(self.nearest, 0)[:1]).aim(0)

    def _depths_mm(self, line: GuideLine, shallower_mm: int) -> Array:
        """Whole millimetres, starting with the one that centres the notch on the target."""
        centred_mm = round(line.depth_mm(self.target.centre_ras) - self.case.gun.notch_centre_mm)
        changes_mm = np.array(sorted(range(-shallower_mm, self.depth_reach_mm + 1), key=abs))
        return np.clip(centred_mm + changes_mm, 0, math.floor(self.case.deepest_mm(line)))

    def _fire(
        self, line: GuideLine, bevel_deg: float | None, insertions: int, depths_mm: Array, in_anatomy: bool = True
    ) -> Firing:
        case, distance_mm, samples = self.case, self.distance_along(line), insertions * PATIENTS
        first = min(max(math.floor(distance_mm - self.along_mm) - 1, 0), self.steps - 1)
        by_target = slice(first, max(math.ceil(distance_mm + self.along_mm), first + 1))
        needles = self.needles(line, bevel_deg, by_target, insertions)
        needles.offsets_mm[:] += self._shifts_mm[:, None, :samples]
        target, obstacles = InTarget(case.in_target(self.target, needles), first + 1), NO_OBSTACLES
        if in_anatomy:
            obstacles = case.obstacles
            needles = self.needles(line, bevel_deg, slice(None), insertions) if obstacles.assessed else needles
        distances_mm = depths_mm - line.length_mm
        return fire(needles, case.gun, obstacles, distances_mm, target, self._depth_errors_mm[:samples])
