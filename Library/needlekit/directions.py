"""Directions in the patient, in the clinic's words."""

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array

SIDES = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
"""The negative and the positive end of each RAS axis."""
LETTERS = ("LR", "PA", "IS")


def plane_name(normal: ArrayLike) -> str:
    """The nearest of the three usual planes. The normal may be in RAS or in LPS."""
    return ("sagittal", "coronal", "axial")[np.abs(normal).argmax()]


def angles_deg(direction_ras: Array, main_axis: int) -> Array:
    """How far a direction is turned from one RAS axis toward each of the other two. The main axis's own is 0.

    The first is the angle seen in their common slice, and the second the angle out of that slice.
    """
    first, second = (axis for axis in range(3) if axis != main_axis)
    angles = np.zeros(3)
    angles[first] = np.arctan2(direction_ras[first], abs(direction_ras[main_axis]))
    angles[second] = np.arcsin(np.clip(direction_ras[second], -1, 1))
    return np.degrees(angles)


def in_words(offset_ras: ArrayLike) -> str:
    """Such as "4 mm left and 2 mm anterior". Parts that round to 0 mm are left out; if all do, "less than 1 mm"."""
    rounded_mm = np.round(np.asarray(offset_ras, dtype=float))
    parts = [f"{abs(mm):.0f} mm {sides[int(mm > 0)]}" for mm, sides in zip(rounded_mm, SIDES, strict=True) if mm]
    if len(parts) > 1:
        return f"{', '.join(parts[:-1])} and {parts[-1]}"
    return parts[0] if parts else "less than 1 mm"
