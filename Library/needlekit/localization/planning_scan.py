"""Using a scan from before the needle went in: what looks like a needle there too is anatomy."""

import numpy as np

from needlekit.errors import InputError
from needlekit.localization.curves import Curve
from needlekit.localization.grids import prepare
from needlekit.localization.model import Network
from needlekit.localization.planes import Planes
from needlekit.localization.readings import read
from needlekit.volume import Volume

# The patient may have moved a little: across the first plane, across the second, and along both.
SHIFTS_MM = np.array([[0.0, 0, 0], [2.5, 0, 0], [-2.5, 0, 0], [0, 2.5, 0], [0, -2.5, 0]])


def prepare_planning(volume: Volume) -> Volume:
    try:
        return prepare(volume).fine
    except InputError as error:
        raise InputError(f"The planning scan cannot be used. {error}") from error


def likeness_in(planning: Volume, refiner: Network, curve: Curve) -> float:
    """The refiner's logit for a needle at the same place in the planning scan, or zero if it sees none."""
    planes = Planes.at_end(planning, curve)
    readings = read(refiner, planning, [Planes(end_ras, planes.axes) for end_ras in planes.to_ras(SHIFTS_MM)])
    return max(0.0, *(reading.needle_logit for reading in readings))
