"""What the user may tell the localizer, and what it tells them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range
from needlekit.localization.curves import evenly_spaced
from needlekit.volume import Volume

SURE = 0.95
"""From this confidence up a needle is reported as found. Below it, the user is told to check."""
REPORTED = 0.5
"""Below this confidence a candidate is left out, by default."""


@dataclass(frozen=True, eq=False)
class Hint:
    """What is known besides the scan. Only needles that agree with its path and region are reported."""

    path_ras: Array | None = None
    """The planned entry, then the target. The needle may stop short of the target or pass it."""
    radius_mm: float = 15.0
    """How far from the path the tip may be."""
    region_ras: Array | None = None
    """Two opposite corners of a box that holds the tip."""
    earlier_paths_ras: Sequence[Array] = ()
    """Where this patient's earlier needles were, each as two or more points. Old tracks may lie there."""
    planning: Volume | None = None
    """A scan of this patient in the same position, with no needle. What looks like a needle in it too is doubted."""

    def __post_init__(self) -> None:
        check_range("The hint's radius", self.radius_mm, 1, 100, "mm")
        for name in ("path_ras", "region_ras"):
            if getattr(self, name) is not None:
                points = np.asarray(getattr(self, name), float)
                if points.shape != (2, 3) or not np.isfinite(points).all() or np.allclose(*points):
                    raise InputError(f"The hint's {name[:-4]} must be two different points, not {points.tolist()}.")
                object.__setattr__(self, name, points)
        paths = tuple(np.asarray(path, float) for path in self.earlier_paths_ras)
        if any(path.shape[1:] != (3,) or len(path) < 2 or not (np.abs(path) < 1e4).all() for path in paths):
            raise InputError("Each earlier needle's path must be two or more points in RAS millimetres.")
        object.__setattr__(self, "earlier_paths_ras", paths)


@dataclass(frozen=True, eq=False)
class FoundNeedle:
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
    other_tip_ras: Array | None = None
    """A second plausible tip on the same line, as where an old track lies ahead. Show both, and ask the user."""
    other_confidence: float = 0.0
    """The probability that this is a needle and that the other tip is the right one."""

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
    def either_confidence(self) -> float:
        """The probability that this is a needle, with one of its tips right."""
        return self.confidence + self.other_confidence

    @property
    def sure(self) -> bool:
        return self.confidence >= SURE and self.other_tip_ras is None

    def with_other_tip(self) -> "FoundNeedle":
        """The same needle, cut or lengthened to its other tip. The present tip becomes the other."""
        if self.other_tip_ras is None:
            return self
        before = (self.other_tip_ras - self.path_ras) @ self.direction > 0.5
        before[0] = True
        path = evenly_spaced([*self.path_ras[before], self.other_tip_ras])
        radius_mm = np.interp(np.arange(len(path)), np.arange(len(self.radius_mm)), self.radius_mm)
        return replace(
            self,
            tip_ras=self.other_tip_ras,
            confidence=self.other_confidence,
            path_ras=path,
            radius_mm=radius_mm,
            other_tip_ras=self.tip_ras,
            other_confidence=self.confidence,
        )
