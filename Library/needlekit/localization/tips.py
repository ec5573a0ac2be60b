"""Where along a traced line the tip is. An old track ahead of a needle can make two places plausible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from needlekit.arrays import Array
from needlekit.localization.curves import evenly_spaced
from needlekit.localization.model import Network
from needlekit.localization.planes import ALONG_MM, Planes
from needlekit.localization.readings import PEAK_MM, Reading, peak, read_steadily
from needlekit.volume import Volume

APART_MM = 8.0
"""Two places that are closer than this count as one tip."""
WORTH_A_LOOK = 0.002
PLAUSIBLE = 0.05
ON_PATH_MM = 3.0
KNOWN_TRACK_ODDS = 5.0
"""How much likelier a dark line is to be a track where an earlier needle is known to have been. It is assumed."""


@dataclass(frozen=True, eq=False)
class Tips:
    tip_ras: Array
    other_ras: Array | None
    other_share: float
    """The probability that the tip is at `other_ras`, given that it is at one of the two places."""
    sharpness: float
    """The probability that the tip is at one of the two places."""


def weigh_tips(refiner: Network, volume: Volume, at_tip: Reading, earlier_paths_ras: Sequence[Array]) -> Tips:
    """The refiner favours the end that its planes are laid on, so a second possible tip is read in its own planes."""
    planes, logits = at_tip.planes, at_tip.tip_logits()
    first_mm, share = peak(logits, ALONG_MM)
    far = np.abs(ALONG_MM - first_mm) > APART_MM
    places_mm = np.array([first_mm, peak(np.where(far, logits, -np.inf), ALONG_MM)[0]])
    shares = shares_near(logits, places_mm)
    places_ras = planes.to_ras(np.outer(places_mm, [0, 0, 1]))
    if at_tip.tip_logit < 0 or shares[1] < WORTH_A_LOOK:
        return Tips(places_ras[0], None, 0.0, float(share))

    # The planes reach less far ahead than behind, and must still hold the first place.
    shift_mm = max(places_mm[1], first_mm - ALONG_MM[-1] + PEAK_MM)
    (again,) = read_steadily(refiner, volume, [Planes(planes.to_ras(np.array([0, 0, shift_mm])), planes.axes)])
    second = shares_near(again.tip_logits(), places_mm - shift_mm)
    shares = (shares + second) / 2
    sharpness = float(shares.sum())
    if is_on_a_path(places_ras, earlier_paths_ras):
        shares[places_mm.argmin()] *= KNOWN_TRACK_ODDS
    best, other = np.argsort(-shares)
    if (other_share := float(shares[other] / shares.sum())) < PLAUSIBLE:
        return Tips(places_ras[best], None, 0.0, sharpness * (1 - other_share))
    return Tips(places_ras[best], places_ras[other], other_share, sharpness)


def shares_near(logits: Array, places_mm: Array) -> Array:
    """The probability that the tip is near each place. A row counts only for the place nearest to it."""
    gaps_mm = np.abs(ALONG_MM - places_mm[:, None])
    return ((gaps_mm <= PEAK_MM) & (gaps_mm == gaps_mm.min(0))) @ special.softmax(logits)


def is_on_a_path(ends_ras: Array, paths_ras: Sequence[Array]) -> bool:
    stretch = evenly_spaced(ends_ras)
    return any(np.median(KDTree(evenly_spaced(path)).query(stretch)[0]) < ON_PATH_MM for path in paths_ras)
