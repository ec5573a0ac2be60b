"""What the user may tell the localizer, and what it tells them."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range

SURE = 0.95
"""From this confidence up a needle is reported as found. Below it, the user is told to check."""
REPORTED = 0.5
"""Below this confidence a candidate is left out, by default."""


@dataclass(frozen=True, eq=False)
class Hint:
    """Where to look. Only needles that agree with it are reported."""

    path_ras: Array | None = None
    """The planned entry, then the target. The needle may stop short of the target or pass it."""
    radius_mm: float = 15.0
    """How far from the path the tip may be."""
    region_ras: Array | None = None
    """Two opposite corners of a box that holds the tip."""

    def __post_init__(self) -> None:
        check_range("The hint's radius", self.radius_mm, 1, 100, "mm")
        for name in ("path_ras", "region_ras"):
            if getattr(self, name) is not None:
                points = np.asarray(getattr(self, name), float)
                if points.shape != (2, 3) or not np.isfinite(points).all() or np.allclose(*points):
                    raise InputError(f"The hint's {name[:-4]} must be two different points, not {points.tolist()}.")
                object.__setattr__(self, name, points)


@dataclass(frozen=True, eq=False)
class Needle:
    tip_ras: Array
    """The artefact's tip. If `tip_outside`, the point where the needle leaves the scan."""
    entry_ras: Array
    """Where the needle is first seen: the skin, the nose of a guide, or the edge of the scan."""
    confidence: float
    """The probability that this is a needle and that its tip is right to 5 mm."""
    tip_outside: bool
    path_ras: Array
    """The centre line from entry to tip, about a point a millimetre. It follows a bent needle."""
    radius_mm: Array
    """The void's radius at each point of the path."""

    @property
    def direction(self) -> Array:
        return unit(self.tip_ras - self.entry_ras)

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(self.tip_ras - self.entry_ras))

    @property
    def bow_mm(self) -> float:
        """The path's greatest distance from the line between entry and tip."""
        return float(np.linalg.norm(np.cross(self.path_ras - self.entry_ras, self.direction), axis=1).max())

    @property
    def sure(self) -> bool:
        return self.confidence >= SURE
