"""The straight line along which a guide aims a needle. A forecast knows nothing else about the guide."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from needlekit.arrays import Array, frame_along

GuideKind = Literal["template", "angled", "freehand"]
DEEPEST_MM = 400.0


@dataclass(frozen=True, eq=False)
class GuideLine:
    """A template's hole, a setting of an angled guide, or a skin point and two angles."""

    label: str
    """What the operator sets, such as `E,-2`. The guide makes the line again from it."""
    exit_ras: Array
    """Where the needle leaves the guide. Freehand, that is on the skin."""
    direction_ras: Array
    length_mm: float
    """The distance from the point where depth is zero to the exit."""
    max_depth_mm: float = DEEPEST_MM
    kind: GuideKind = "template"

    @cached_property
    def axes_ras(self) -> Array:
        """Rows: x and y across the line, and z along it. A bevel at angle a pushes toward x + iy = exp(ia)."""
        return frame_along(self.direction_ras)

    def to_local(self, points_ras: Array) -> Array:
        """Points as x and y across the line, and the distance past its exit."""
        return (points_ras - self.exit_ras) @ self.axes_ras.T

    def depth_mm(self, point_ras: Array) -> float:
        return float((point_ras - self.exit_ras) @ self.direction_ras + self.length_mm)

    def point_ras(self, depth_mm: float) -> Array:
        return self.exit_ras + (depth_mm - self.length_mm) * self.direction_ras

    def offset_ras(self, point_ras: Array) -> Array:
        """From the line to a point."""
        return point_ras - self.point_ras(self.depth_mm(point_ras))

    def is_same(self, other: "GuideLine") -> bool:
        """Whether the lines have the same label, and the same position to within rounding."""
        own, others = ([line.point_ras(depth_mm) for depth_mm in (0, 150)] for line in (self, other))
        return self.label == other.label and np.allclose(own, others, atol=0.05)

    @cached_property
    def _value(self) -> tuple[object, ...]:
        return self.label, *self.exit_ras.tolist(), *self.direction_ras.tolist(), self.length_mm

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GuideLine) and self._value == other._value

    def __hash__(self) -> int:
        return hash(self._value)
