"""Turning a freehand needle about its entry, so that it points at the target."""

import math
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.directions import angles_deg
from needlekit.planning.lines import GuideLine
from needlekit.procedure.aiming import Aim

MOST_SWEEP_MM = 2.0
"""Tissue holds the needle, so it is withdrawn until the tilt moves its tip no more than this."""
LEAST_INSERTED_MM = 5.0
MEASURABLE_MM = 30.0
"""A scan shows the direction of a needle that is this far in."""
LEAST_TILT_DEG = 1.5


@dataclass(frozen=True)
class Tilt:
    withdraw_mm: float
    turn_deg_ras: tuple[float, float, float]
    """How far the tip is to swing toward R, A and S. That of the axis which the needle runs along is 0."""
    advance_mm: float
    """After that, to where it is scanned again."""
    aim: Aim
    """Its chance and risks are those of a new insertion from this entry."""
    stylet_out: bool = False
    """The stylet is pulled back in first, and the distances are the cannula's."""


def tilt_toward(target_ras: Array, line: GuideLine, passing_ras: Array, inserted_mm: float, aim: Aim) -> Tilt | None:
    """`passing_ras` is where the needle would pass the target. One that has bent is taken to bend so again."""
    now, wanted = unit(passing_ras - line.exit_ras), unit(target_ras - line.exit_ras)
    angle = math.acos(min(float(now @ wanted), 1))
    if math.degrees(angle) < LEAST_TILT_DEG:
        return None
    kept_mm = min(inserted_mm, max(MOST_SWEEP_MM / math.sin(angle), LEAST_INSERTED_MM), max(aim.depth_mm, 0))
    withdraw_mm = float(round(inserted_mm - kept_mm))
    advance_mm = float(max(round(min(max(inserted_mm, MEASURABLE_MM), aim.depth_mm) - kept_mm), 0))
    main = int(np.argmax(np.abs(now)))
    right, anterior, superior = (angles_deg(wanted, main) - angles_deg(now, main)).tolist()
    return Tilt(withdraw_mm, (right, anterior, superior), advance_mm, aim)
