"""How near a result is to its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.localization.cases import Label
from needlekit.localization.confidence import RIGHT_WITHIN_MM
from needlekit.localization.curves import Curve
from needlekit.localization.results import FoundNeedle


@dataclass(frozen=True)
class Miss:
    tip_mm: float
    axis_degrees: float
    right: bool


def miss(needle: FoundNeedle, label: Label) -> Miss:
    """Where the tip is outside the scan, the needle is right if it says so and follows the labelled shaft."""
    tip_mm = float(np.linalg.norm(needle.tip_ras - label.path_ras[-1]))
    cosine = abs(needle.direction @ unit(label.path_ras[-1] - label.path_ras[0]))
    right = tip_mm <= RIGHT_WITHIN_MM
    if label.tip_outside and needle.tip_outside:
        shaft = Curve.fit(label.path_ras, np.ones(len(label.path_ras)))
        right = bool(np.median(shaft.distance_mm(needle.path_ras)) < 2.5)
    return Miss(tip_mm, float(np.degrees(np.arccos(np.minimum(cosine, 1)))), right)


def is_right(needle: FoundNeedle, labels: Sequence[Label]) -> bool:
    return any(miss(needle, label).right for label in labels)


def dice(one: Array, other: Array) -> float:
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(np.logical_and(one, other)) / total) if total else 1.0
