"""Scores methods on patients that they were not fitted to, always beside the straight line, and picks the default."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import stdtr

from needlekit.arrays import Array
from needlekit.bending.cone import Cone, calibrate
from needlekit.bending.features import FeatureReader
from needlekit.bending.rollout import STRAIGHT, Method, forecast
from needlekit.bending.screening import SIGNIFICANCE
from needlekit.bending.trials import LAST_20, PLAN, SIX_POINTS, SmoothedTrack

TRACK = "track"
USES = (TRACK, PLAN)
TEST_TITLES = {LAST_20: "Last 20 mm from the rest", SIX_POINTS: "From the first six points", PLAN: "From the plan"}


@dataclass(frozen=True, eq=False)
class Misses:
    """One row for each hidden point of each trial. Every method has the same rows, in the same order."""

    test: Array
    case: Array
    track: Array
    is_tip: Array
    distance_mm: Array
    offset_mm: Array
    spreads: Array

    @property
    def error_mm(self) -> Array:
        return np.linalg.norm(self.offset_mm, axis=1)

    @classmethod
    def joined(cls, parts: Sequence["Misses"]) -> "Misses":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def cone(self, use: str, among: Array | bool = True) -> Cone:
        """The cone for a use. It is fitted to the errors at the tips of measured tracks, or all along plans."""
        rows = (self.test == PLAN if use == PLAN else (self.test != PLAN) & self.is_tip) & among
        return calibrate(
            self.spreads[rows], self.distance_mm[rows], self.error_mm[rows], self.track[rows], self.case[rows]
        )

    def radius_mm(self, cones: dict[str, Cone]) -> Array:
        on_track, on_plan = (cones[use].radius_mm(self.spreads, self.distance_mm) for use in USES)
        return np.where(self.test == PLAN, on_plan, on_track)


def measure(method: Method, reader: FeatureReader, insertions: dict[int, SmoothedTrack]) -> Misses:
    """Run every trial of these insertions, which share their images and are keyed by a number of their own."""
    asked = [(number, insertion.case, trial) for number, insertion in insertions.items() for trial in insertion.trials]
    trials = [trial for *_, trial in asked]
    starts, readings = [trial.start for trial in trials], [trial.readings for trial in trials]
    forecasts = forecast(method, reader, starts, [trial.distances_mm.max() for trial in trials], readings)
    parts = []
    for (number, case, trial), path in zip(asked, forecasts, strict=True):
        points_mm, spreads = path.at(trial.distances_mm)
        count = len(points_mm)
        labels = np.full(count, trial.test), np.full(count, case), np.full(count, number)
        is_tip = np.arange(count) == count - 1
        parts.append(Misses(*labels, is_tip, trial.distances_mm, points_mm - trial.hidden_mm, spreads))
    return Misses.joined(parts)


@dataclass(frozen=True)
class MethodErrors:
    method: str
    test: str
    tracks: int
    tip_error_mm: float
    """The mean."""
    of_straight: float
    """The tip error over the straight line's."""
    p_value: float
    """The chance of doing this well if the method were no better than the straight line, clustered by patient."""
    coverage: float
    radius_mm: float


def _p_value(gains_mm: Array, cases: Array) -> float:
    """One-sided, for the mean gain over tracks, with its error clustered by patient."""
    sums = np.array([(gains_mm[cases == case] - gains_mm.mean()).sum() for case in np.unique(cases)])
    if len(sums) < 2 or gains_mm.mean() < 1e-6:
        return 1.0
    error = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(gains_mm)
    return float(stdtr(len(sums) - 1, -gains_mm.mean() / max(error, 1e-12)))


def score(misses: dict[str, Misses], radii_mm: dict[str, Array]) -> list[MethodErrors]:
    straight, scores = misses[STRAIGHT], []
    for test in TEST_TITLES:
        tips = (straight.test == test) & straight.is_tip
        baseline_mm = straight.error_mm[tips]
        for name, own in misses.items() if tips.any() else ():
            errors_mm, radius_mm = own.error_mm[tips], radii_mm[name][tips]
            figures = (
                errors_mm.mean(),
                (errors_mm.mean() + 1e-9) / (baseline_mm.mean() + 1e-9),
                _p_value(baseline_mm - errors_mm, own.case[tips]),
                np.mean(errors_mm <= radius_mm),
                radius_mm.mean(),
            )
            scores.append(MethodErrors(name, test, int(tips.sum()), *map(float, figures)))
    return scores


def held_out_radii_mm(misses: Misses, fold_of_case: Array) -> Array:
    """Each row's radius from cones calibrated on the other folds, so that coverage is tested on new data."""
    folds, radii_mm = fold_of_case[misses.case], np.zeros(len(misses.case))
    for fold in np.unique(folds):
        cones = {use: misses.cone(use, folds != fold) for use in USES}
        radii_mm[folds == fold] = misses.radius_mm(cones)[folds == fold]
    return radii_mm


def winner(scores: Sequence[MethodErrors], test: str) -> str:
    """The method with the least error among those that beat the straight line by more than chance."""
    rivals = [score for score in scores if score.test == test and score.method != STRAIGHT]
    better = [score for score in rivals if score.p_value < SIGNIFICANCE / len(rivals)]
    return min(better, key=lambda score: score.tip_error_mm).method if better else STRAIGHT
