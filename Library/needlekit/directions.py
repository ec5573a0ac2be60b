"""Directions in the patient, in the clinic's words."""

import numpy as np
from numpy.typing import ArrayLike

SIDES = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
"""The negative and the positive end of each RAS axis."""


def in_words(offset_ras: ArrayLike) -> str:
    """Such as "4 mm left and 2 mm anterior". Parts that round to 0 mm are left out; if all do, "less than 1 mm"."""
    rounded_mm = np.round(np.asarray(offset_ras, dtype=float))
    parts = [f"{abs(mm):.0f} mm {sides[int(mm > 0)]}" for mm, sides in zip(rounded_mm, SIDES, strict=True) if mm]
    if len(parts) > 1:
        return f"{', '.join(parts[:-1])} and {parts[-1]}"
    return parts[0] if parts else "less than 1 mm"
