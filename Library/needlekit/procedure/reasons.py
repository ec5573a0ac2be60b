"""What a forecast rests on, and why the latest needle has changed it."""

import math

import numpy as np

from needlekit.directions import in_words
from needlekit.planning.forecast.conditions import place_of
from needlekit.planning.forecast.posterior import Posterior
from needlekit.procedure.belief import PATIENTS, Belief

NOTABLE_SHIFT_MM = 1.0
NOTABLE_WIDENING = 1.1


def basis(belief: Belief) -> str:
    count = len(belief.needles)
    own = "one needle" if count == 1 else f"{count} needles"
    return belief.conditions.basis + f" It has also learned from {own} in this patient." * bool(count)


def latest_lesson(belief: Belief) -> str:
    """How the forecast for the latest needle's own line differs from what it was before that needle."""
    if not belief.needles or not belief.posterior.explained[-1]:
        return ""
    line, (path, bending_mm) = belief.case.line_of(belief.needles[-1]), belief.measured[-1]

    def expected(posterior: Posterior) -> tuple[complex, float]:
        """The tip's expected position without the site's steady deflection, and its usual distance from there."""
        patients = posterior.draws(PATIENTS, place_of(line), path.passage)
        means_mm, variances = patients.moments_mm(path.distances_mm[-1])
        means_mm = means_mm + bending_mm[patients.particles, -1]
        return means_mm.mean(), math.sqrt(math.log(4) * (np.median(variances) + np.var(means_mm) / 2))

    (centre_mm, usual_mm), (new_centre_mm, new_usual_mm) = map(expected, (belief.before_last, belief.posterior))
    conditions, shift_mm = belief.conditions, new_centre_mm - centre_mm
    steady_mm = conditions.model.steady_mm(path.passage, path.distances_mm, conditions.skin_mm)[-1]
    off_mm = abs(path.offsets_mm[-1] - steady_mm - centre_mm)
    changes = []
    if abs(shift_mm) >= NOTABLE_SHIFT_MM:
        changes.append(f"to end {in_words([shift_mm.real, shift_mm.imag] @ line.axes_ras[:2])} of that forecast")
    if new_usual_mm > NOTABLE_WIDENING * usual_mm:
        changes.append("to scatter more, which lowers the chances")
    elif usual_mm > NOTABLE_WIDENING * new_usual_mm:
        changes.append("to scatter less, which raises the chances")
    seen = f"The last needle ended {off_mm:.0f} mm from its forecast, where {usual_mm:.0f} mm is usual."
    return (
        f"{seen} So a needle on the same line is now expected {', and '.join(changes)}."
        if changes
        else f"{seen} That changes little."
    )
