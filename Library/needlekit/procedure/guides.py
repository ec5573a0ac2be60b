"""What steers the needle. A case knows a guide only by the lines that it offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from needlekit.arrays import Array
from needlekit.procedure.template import PlacedTemplate


@dataclass(frozen=True, eq=False)
class GuideLine:
    """One way in, such as a template's hole."""

    label: str
    exit_ras: Array
    direction_ras: Array
    length_mm: float
    """From where depth is counted to the exit."""

    def depth_mm(self, point_ras: Array) -> float:
        return float((point_ras - self.exit_ras) @ self.direction_ras + self.length_mm)

    def point_ras(self, depth_mm: float) -> Array:
        return self.exit_ras + (depth_mm - self.length_mm) * self.direction_ras

    def offset_ras(self, point_ras: Array) -> Array:
        """From the line to a point."""
        return point_ras - self.point_ras(self.depth_mm(point_ras))

    def is_same(self, other: "GuideLine") -> bool:
        own, others = ([line.point_ras(depth_mm) for depth_mm in (0, 150)] for line in (self, other))
        return self.label == other.label and np.allclose(own, others, atol=0.05)


class Guide(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Sequence[str]:
        """Of the lines that the user can choose from."""

    def line(self, label: str) -> GuideLine: ...

    def line_through(self, point_ras: Array) -> GuideLine:
        """The one that passes nearest."""

    def offers(self, line: GuideLine) -> bool:
        """Whether an earlier needle's line is still where it was. If not, nothing is learned from that needle."""

    @property
    def placed(self) -> PlacedTemplate:
        """The lines to rank."""


@dataclass(frozen=True, eq=False)
class TemplateGuide:
    placed: PlacedTemplate

    @property
    def name(self) -> str:
        return self.placed.template.name

    @property
    def labels(self) -> Sequence[str]:
        return self.placed.template.labels

    def line(self, label: str) -> GuideLine:
        placed, hole = self.placed, self.placed.template.index(label)
        length_mm = float(placed.template.lengths_mm[hole])
        return GuideLine(self.labels[hole], placed.exits_ras[hole], placed.axes_ras[hole, 2], length_mm)

    def line_through(self, point_ras: Array) -> GuideLine:
        return self.line(self.labels[self.placed.nearest_hole(point_ras)])

    def offers(self, line: GuideLine) -> bool:
        return line.label in self.labels and self.line(line.label).is_same(line)
