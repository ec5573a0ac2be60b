"""One forecast of needles, fired along the lines near a target."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array
from needlekit.planning.firing import NO_OBSTACLES, Firing, InTarget, Risks, fire
from needlekit.planning.forecast.error_model import SHAPES, even_normals
from needlekit.planning.lines import GuideLine
from needlekit.planning.risks import LEAST_CHANCE, advised, worth
from needlekit.procedure.belief import INSERTIONS, PATIENTS, Belief, Forecast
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
SAME_FORECAST_MM, SAME_FORECAST_COSINE = 60.0, 0.9
"""Lines whose exits and axes are this near share one forecast."""
SPARE_STEPS = 6
"""An angled line is longer than the straight one, and should not need a forecast of its own."""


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

    @property
    def chances(self) -> Array:
        return self.firing.chances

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


@dataclass(frozen=True, eq=False)
class _Nearby:
    """A forecast, and the bending along each line that uses it."""

    line: GuideLine
    steps: int
    forecast: Forecast
    bending_mm: dict[GuideLine, Array] = field(default_factory=dict)

    def serves(self, line: GuideLine, steps: int) -> bool:
        is_near = math.dist(line.exit_ras, self.line.exit_ras) < SAME_FORECAST_MM
        cosines = np.sum(line.axes_ras * self.line.axes_ras, axis=1)
        return steps <= self.steps and is_near and cosines.min() > SAME_FORECAST_COSINE


class Aiming:
    """Tries lines and depths for one target that is in reach.

    A distance counts from a line's exit, and a depth from the operator's face.
    """

    def __init__(self, belief: Belief, target: Target) -> None:
        self.belief, self.case, self.target = belief, belief.case, target
        case = belief.case
        self.nearest = case.plainest_line(target)
        self.across_mm, self.along_mm = case.extent_mm(target, self.nearest.direction_ras)
        self.depth_reach_mm = math.ceil(max(self.along_mm - case.gun.notch_mm / 2, 0) + 2)
        # A needle that goes too deep by mistake must still be followed to its end, or its risk is not counted.
        self.target_sd_mm = target_sd_mm = math.hypot(case.accuracy.target_mm, target.error_mm)
        too_deep_mm = self.depth_reach_mm + 3 * math.hypot(case.accuracy.depth_mm, target_sd_mm)
        self._past_fired_mm = max(self.along_mm + 4, too_deep_mm)
        self._forecasts: list[_Nearby] = []
        self._nearby: dict[GuideLine, _Nearby] = {}
        self.bevels_deg = BEVELS_DEG if case.choose_bevel else (case.settings.bevel_direction_deg,)
        self.usual_bevel_deg = (case.needles[-1].bevel_deg or 0.0) % 360 if case.needles else 0.0
        self.first_bevel_deg = self.usual_bevel_deg if self.usual_bevel_deg in self.bevels_deg else self.bevels_deg[0]

        lesion_shifts = target_sd_mm * even_normals(PATIENTS, 2, skip=2 * SHAPES)
        self._shifts_mm = np.tile([lesion_shifts[:, 0].real, lesion_shifts[:, 0].imag], INSERTIONS).astype(np.float32)
        own_errors = even_normals(INSERTIONS * PATIENTS, 1, 2 * SHAPES + 2)[:, 0].real
        self._depth_errors_mm = np.tile(lesion_shifts[:, 1].real, INSERTIONS) + case.accuracy.depth_mm * own_errors

    def distance_along(self, line: GuideLine) -> float:
        return line.depth_mm(self.target.centre_ras) - line.length_mm

    def steps(self, line: GuideLine) -> int:
        """How many millimetres of a line are forecast."""
        gun = self.case.gun
        fired_mm = max(self.distance_along(line) + gun.dead_tip_mm + gun.notch_mm / 2, gun.throw_mm)
        return math.ceil(fired_mm + self._past_fired_mm)

    def prepare(self, lines: list[GuideLine]) -> None:
        """Bend the needles of many lines in one call."""
        new = [line for line in dict.fromkeys([self.nearest, *lines]) if line not in self._nearby]
        self._nearby |= {line: self._forecast_for(line, self.steps(line)) for line in new}
        for nearby in self._forecasts:
            if own := [line for line in new if self._nearby[line] is nearby]:
                bending_mm = self.belief.bending_mm(own, nearby.steps, nearby.forecast.particles)
                nearby.bending_mm.update(zip(own, bending_mm, strict=True))

    def _forecast_for(self, line: GuideLine, steps: int) -> _Nearby:
        if (nearby := next((each for each in self._forecasts if each.serves(line, steps)), None)) is None:
            steps += SPARE_STEPS * (line.kind != "template")
            self._forecasts.append(
                nearby := _Nearby(line, steps, self.belief.forecast(line, steps, self.distance_along(line)))
            )
        return nearby

    def needles(self, line: GuideLine, bevel_deg: float | None, steps: slice, insertions: int = INSERTIONS) -> Bundle:
        if line not in self._nearby:
            self.prepare([line])
        nearby = self._nearby[line]
        return nearby.forecast.needles(line, nearby.bending_mm[line], bevel_deg, steps, insertions)

    def offsets_at_target(self, line: GuideLine, bevel_deg: float | None, insertions: int = ROUGH_INSERTIONS) -> Array:
        """[2, needle]"""
        step = max(round(self.distance_along(line)) - 1, 0)
        return self.needles(line, bevel_deg, slice(step, step + 1), insertions).offsets_mm[:, 0]

    def spread_to(self, distance_mm: float) -> Array:
        """[2, step, needle]: how the simplest line's needles spread round their middle.

        Beyond the forecast, the spread is extended in a straight line.
        """
        offsets_mm = self.needles(self.nearest, self.first_bevel_deg, slice(None), ROUGH_INSERTIONS).offsets_mm
        offsets_mm = offsets_mm - np.median(offsets_mm, axis=2, keepdims=True)
        growth = np.arange(offsets_mm.shape[1] + 1, distance_mm + 1, dtype=np.float32) / offsets_mm.shape[1]
        return np.concatenate([offsets_mm, offsets_mm[:, -1:] * growth[:, None]], axis=1)

    def aimed_from(self, exits_ras: list[Array], beside_mm: tuple[complex, ...] = (0,)) -> list[GuideLine]:
        """For each exit, lines whose needles are expected to pass the target's centre at those offsets."""
        guide, centre_ras, aimed = self.case.guide, self.target.centre_ras, []
        self.prepare(direct := [guide.line_between(exit_ras, centre_ras) for exit_ras in exits_ras])
        for exit_ras, line in zip(exits_ras, direct, strict=True):
            stray_mm = complex(*np.median(self.offsets_at_target(line, self.first_bevel_deg), axis=1))
            shifts_ras = [
                np.array([(each - stray_mm).real, (each - stray_mm).imag]) @ line.axes_ras[:2] for each in beside_mm
            ]
            # A hand keeps its entry and turns. A guide keeps its angle and shifts.
            aimed += [
                guide.line_between(exit_ras + each * (line.kind != "freehand"), centre_ras + each)
                for each in shifts_ras
            ]
        return aimed

    @property
    def bevel_steers(self) -> bool:
        self.prepare([])
        return bool(np.abs(self._nearby[self.nearest].bending_mm[self.nearest][-1]).mean() >= STEERING_MM)

    def likely_lines(self) -> dict[GuideLine, float | None]:
        """The lines worth trying, each with a side for the bevel.

        To be quick, all get the nearest line's tissue, and the target is taken as a disc.
        """
        if not (lines := self.case.guide.lines_toward(self.target.centre_ras)):
            return {}
        offsets = np.array([self.offsets_at_target(self.nearest, bevel) for bevel in self.bevels_deg])
        axes_ras, exits_ras = np.array([line.axes_ras for line in lines]), np.array([line.exit_ras for line in lines])
        seen_mm = np.einsum("lac,lc->la", axes_ras, self.target.centre_ras - exits_ras)
        # [line, side, needle], by one product.
        across_mm = seen_mm[:, :2].astype(np.float32)
        squares = np.tensordot(-2 * across_mm, offsets, (1, 1)) + np.sum(offsets**2, axis=1)
        squares += np.sum(across_mm**2, axis=1)[:, None, None]
        by_side = np.count_nonzero(squares < (self.across_mm + 1) ** 2, axis=-1) / offsets.shape[-1]
        chances, is_usual = by_side.max(axis=1), np.array([side == self.usual_bevel_deg for side in self.bevels_deg])
        sides = np.argmax(by_side + WORTH_TURNING * is_usual, axis=1)
        order = np.lexsort((squares.mean(axis=-1).min(axis=1), -chances))[:MOST_LINES]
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
        first = min(max(math.floor(distance_mm - self.along_mm) - 1, 0), self.steps(line) - 1)
        by_target = slice(first, max(math.ceil(distance_mm + self.along_mm), first + 1))
        needles = self.needles(line, bevel_deg, by_target, insertions)
        needles.offsets_mm[:] += self._shifts_mm[:, None, :samples]
        target, obstacles = InTarget(case.in_target(self.target, needles), first + 1), NO_OBSTACLES
        if in_anatomy:
            obstacles = case.obstacles
            needles = self.needles(line, bevel_deg, slice(None), insertions) if obstacles.assessed else needles
        distances_mm = depths_mm - line.length_mm
        return fire(needles, case.gun, obstacles, distances_mm, target, self._depth_errors_mm[:samples])
