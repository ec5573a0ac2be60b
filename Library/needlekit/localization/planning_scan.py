"""Using a scan from before the needle went in: what looks like a needle there too is anatomy."""

import numpy as np

from needlekit.errors import InputError
from needlekit.localization.confidence import probability
from needlekit.localization.curves import Curve
from needlekit.localization.grids import prepare
from needlekit.localization.model import Network
from needlekit.localization.planes import Planes
from needlekit.localization.readings import read
from needlekit.localization.results import REPORTED, SURE, FoundNeedle
from needlekit.localization.tracing import Trace
from needlekit.volume import Volume

# The patient may have moved a little: across the first plane, across the second, and along both.
SHIFTS_MM = np.array([[0.0, 0, 0], [2.5, 0, 0], [-2.5, 0, 0], [0, 2.5, 0], [0, -2.5, 0]])


def prepare_planning(volume: Volume, searched: Volume) -> Volume:
    try:
        planning = prepare(volume).fine
    except InputError as error:
        raise InputError(f"The planning scan cannot be used. {error}") from error
    if np.array_equal(planning.voxels, searched.voxels):
        raise InputError("The planning scan is the scan that is being searched. Give one from before any needle.")
    return planning


def discount_anatomy(
    planning: Volume, refiner: Network, candidates: list[tuple[float, Trace]]
) -> list[tuple[FoundNeedle, Trace]]:
    """Lowers each candidate's logit by how much it looks like a needle in the planning scan. Surest first.

    A needle may lie along a vessel or an old track, and the planning scan may hold a needle by mistake. So unless
    another needle is still sure, a candidate that was plainly a needle is not left out, but reported as unsure.
    """
    lowered = [(logit - likeness_in(planning, refiner, traced.curve), logit, traced) for logit, traced in candidates]
    one_is_sure = any(traced.as_needle(probability(after)).sure for after, _, traced in lowered)
    needles = []
    for after, before, traced in sorted(lowered, key=lambda entry: -entry[0]):
        least = REPORTED if probability(before) >= SURE and not one_is_sure else 0.0
        needles.append((traced.as_needle(max(probability(after), least)), traced))
    return sorted(needles, key=lambda pair: -pair[0].either_confidence)


def likeness_in(planning: Volume, refiner: Network, curve: Curve) -> float:
    """The refiner's logit for a needle at the same place in the planning scan, or zero if it sees none."""
    planes = Planes.at_end(planning, curve)
    readings = read(refiner, planning, [Planes(end_ras, planes.axes) for end_ras in planes.to_ras(SHIFTS_MM)])
    return max(0.0, *(reading.needle_logit for reading in readings))
