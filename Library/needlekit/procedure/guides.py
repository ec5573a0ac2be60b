"""What steers the needle. A case knows a guide only by the lines that it offers."""

import re
from collections.abc import Sequence
from typing import Protocol

from needlekit.arrays import Array
from needlekit.planning.lines import GuideKind, GuideLine


class Guide(Protocol):
    @property
    def kind(self) -> GuideKind: ...

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Sequence[str]:
        """The labels of the lines that the user can choose from a list."""

    @property
    def error95_mm(self) -> float:
        """How far its pose may put every line off, at `error_distance_mm`."""

    @property
    def error_distance_mm(self) -> float:
        """The distance past the lines' exits at which `error95_mm` holds."""

    @property
    def ahead_ras(self) -> Array:
        """A point in the part of the body that the guide aims at."""

    @property
    def exits_ras(self) -> Array:
        """Points that show where the guide lies."""

    def line(self, label: str) -> GuideLine: ...

    def line_through(self, point_ras: Array) -> GuideLine:
        """The simplest line through a point, or else the line that passes nearest to it."""

    def line_between(self, exit_ras: Array, point_ras: Array) -> GuideLine:
        """The line that the guide can be set to that is nearest to the line between two points."""

    def line_along(self, path_ras: Array) -> GuideLine:
        """The line that a needle in a scan seems to have followed."""

    def lines_toward(self, point_ras: Array) -> Sequence[GuideLine]:
        """The fixed lines that are candidates for a target."""

    def exits_toward(self, point_ras: Array) -> Array:
        """[exit, 3]: the places from which the guide can be aimed at a target."""

    def offers(self, line: GuideLine) -> bool:
        """Whether an earlier needle's line is still where it was. If not, nothing is learned from that needle."""


def numbers_in(label: str) -> list[float]:
    return [float(each) for each in re.findall(r"-?(?:\d*\.)?\d+", label.replace("−", "-"))]
