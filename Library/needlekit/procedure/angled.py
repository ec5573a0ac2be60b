"""An angled guide or a robot: two shifts and two turns in the frame's coordinates, each with its reach."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from needlekit.arrays import Array, transform_points
from needlekit.errors import InputError, check_range
from needlekit.files import read_versioned
from needlekit.planning.lines import DEEPEST_MM, GuideKind, GuideLine
from needlekit.procedure.catalog import device_file
from needlekit.procedure.guides import numbers_in
from needlekit.procedure.template import GLAND_DEPTH_MM, MAX_BYTES, check_pose

VERSION = 1
DIALS = ("x", "y", "yaw", "pitch")
STEEPEST_DEG, FARTHEST_MM = 45.0, 200.0
SEARCH_STEP_DEG = 1.0


@dataclass(frozen=True)
class Dial:
    """One of a guide's four settings. Its limits and its step are in the numbers that the operator reads."""

    name: str
    lowest: float
    highest: float
    step: float
    is_reversed: bool = False
    """It counts toward the frame's -x or -y."""

    def __post_init__(self) -> None:
        if not self.name.strip() or any(letter.isdigit() for letter in self.name):
            raise InputError(f'A dial needs a name with no digit in it, not "{self.name}".')
        check_range(f"The step of {self.name}", self.step, 0.01, 10)
        check_range(f"The lowest setting of {self.name}", self.lowest, -FARTHEST_MM, self.highest)

    @property
    def sign(self) -> int:
        return -1 if self.is_reversed else 1

    def nearest(self, amount: float) -> float:
        """The nearest shift or turn that the dial can be set to."""
        reading = np.clip(round(self.sign * amount / self.step) * self.step, self.lowest, self.highest)
        return self.sign * float(reading)

    def reaches(self, amounts: Array | float) -> Any:
        return (self.sign * amounts >= self.lowest) & (self.sign * amounts <= self.highest)


@dataclass(frozen=True, eq=False)
class AngledGuide:
    name: str
    pivot_mm: Array
    """The point that the needle turns about, with both shifts at 0."""
    pivot_to_exit_mm: float
    length_mm: float
    """From where depth is counted to where the needle leaves the guide."""
    max_depth_mm: float
    dials: tuple[Dial, ...]
    """In the order of `DIALS`. Yaw turns the needle from +z toward +x, and pitch then lifts it toward +y."""

    def __post_init__(self) -> None:
        if self.pivot_mm.shape != (3,) or not np.isfinite(self.pivot_mm).all():
            raise InputError(f"The pivot of {self.name} needs a position of three numbers.")
        check_range("The distance from the pivot to the exit", self.pivot_to_exit_mm, -150, 150, "mm")
        check_range("The guide's length", self.length_mm, 0, 150, "mm")
        check_range("The greatest depth", self.max_depth_mm, 10, DEEPEST_MM, "mm")
        for dial, limit in zip(self.dials, (FARTHEST_MM, FARTHEST_MM, STEEPEST_DEG, STEEPEST_DEG), strict=True):
            for end in (dial.lowest, dial.highest):
                check_range(f"The reach of {dial.name}", end, -limit, limit)


def is_angled_guide_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"needlekit.angled-guide" in file.read(MAX_BYTES).replace(b"\0", b"")


def load_angled_guide(name_or_path: str | Path = "example") -> AngledGuide:
    path = device_file("angled-guides", name_or_path)
    content = read_versioned(path, "angled-guide", VERSION)
    try:
        _check_keys(
            content, ("format", "version", "name", "pivot_mm", "pivot_to_exit_mm", "length_mm", "max_depth_mm", *DIALS)
        )
        lengths_mm = (content.get("pivot_to_exit_mm", 0), content["length_mm"], content["max_depth_mm"])
        to_exit_mm, length_mm, max_depth_mm = map(float, lengths_mm)
        dials = tuple(_dial(key, content[key]) for key in DIALS)
        pivot_mm = np.array(content["pivot_mm"], float)
        return AngledGuide(str(content.get("name") or path.stem), pivot_mm, to_exit_mm, length_mm, max_depth_mm, dials)
    except KeyError as error:
        raise InputError(f"{path.name} lacks {error}.") from error
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path.name}: lengths are numbers, and each dial has a range of two and a step.") from error


def _check_keys(content: dict[str, Any], known: tuple[str, ...]) -> None:
    """A mistyped key that has a default would give wrong settings in silence."""
    if unknown := sorted(content.keys() - set(known)):
        raise InputError(f'An angled guide has no "{unknown[0]}" there. It has: {", ".join(known)}.')


def _dial(key: str, content: dict[str, Any]) -> Dial:
    _check_keys(content, ("name", "range", "step", "reversed"))
    lowest, highest = map(float, content["range"])
    if not isinstance(is_reversed := content.get("reversed", False), bool):
        raise InputError(f'"reversed" is true or false, not {is_reversed!r}.')
    return Dial(str(content.get("name") or key.capitalize()), lowest, highest, float(content["step"]), is_reversed)


def _directions(yaw_deg: Array | float, pitch_deg: Array | float) -> Array:
    yaw, pitch = np.radians(yaw_deg), np.radians(pitch_deg)
    return np.stack([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)], axis=-1)


@dataclass(frozen=True, eq=False)
class PlacedAngledGuide:
    """A `Guide` whose label for a line is its four settings."""

    kind: ClassVar[GuideKind] = "angled"
    labels: ClassVar[tuple[str, ...]] = ()
    device: AngledGuide
    frame_to_ras: Array
    error95_mm: float = 0.0
    """How far the pose may be off at the gland, as for a template."""

    def __post_init__(self) -> None:
        check_pose(self.frame_to_ras, self.error95_mm)

    @property
    def name(self) -> str:
        return self.device.name

    @property
    def error_distance_mm(self) -> float:
        return GLAND_DEPTH_MM - self.device.length_mm

    @property
    def ahead_ras(self) -> Array:
        return self.exits_ras.mean(axis=0) + GLAND_DEPTH_MM * self.frame_to_ras[:3, 2]

    @cached_property
    def exits_ras(self) -> Array:
        """The border of its reach, with the needle straight."""
        x, y = (dial.sign * np.linspace(dial.lowest, dial.highest, 15) for dial in self.device.dials[:2])
        border = [(a, b, self.device.pivot_to_exit_mm) for a in x for b in y if a in x[[0, -1]] or b in y[[0, -1]]]
        return transform_points(self.frame_to_ras, self.device.pivot_mm + border)

    def line(self, label: str) -> GuideLine:
        dials, readings = self.device.dials, numbers_in(label)
        if len(readings) != len(dials):
            raise InputError(
                f'"{label}" is no setting of the {self.name}. One reads like {self._line(0, 0, 0, 0).label}.'
            )
        for dial, reading in zip(dials, readings, strict=True):
            check_range(dial.name, reading, dial.lowest, dial.highest)
        return self._line(*(dial.sign * reading for dial, reading in zip(dials, readings, strict=True)))

    def line_through(self, point_ras: Array) -> GuideLine:
        """The least angled line that passes through the point."""
        return self._line_to(self._from_pivot(point_ras), 0, 0)

    def line_between(self, exit_ras: Array, point_ras: Array) -> GuideLine:
        point_mm = self._from_pivot(point_ras)
        return self._line_to(point_mm, *self._turns_deg(point_mm - self._from_pivot(exit_ras)))

    def line_along(self, path_ras: Array) -> GuideLine:
        return self.line_between(path_ras[-1], path_ras[0])

    def lines_toward(self, point_ras: Array) -> list[GuideLine]:
        return []

    def exits_toward(self, point_ras: Array) -> Array:
        x, y, yaw, pitch = self.device.dials
        turns_deg = (
            dial.sign * np.arange(dial.lowest, dial.highest + 1e-6, max(dial.step, SEARCH_STEP_DEG))
            for dial in (yaw, pitch)
        )
        directions, point_mm = _directions(*np.meshgrid(*turns_deg)).reshape(-1, 3), self._from_pivot(point_ras)
        pivots_mm = point_mm - point_mm[2] * directions / directions[:, 2:]
        exits_mm = self.device.pivot_mm + pivots_mm + self.device.pivot_to_exit_mm * directions
        return transform_points(self.frame_to_ras, exits_mm[x.reaches(pivots_mm[:, 0]) & y.reaches(pivots_mm[:, 1])])

    def offers(self, line: GuideLine) -> bool:
        try:
            return line.kind == self.kind and self.line(line.label).is_same(line)
        except InputError:
            return False

    def _from_pivot(self, point_ras: Array) -> Array:
        return (point_ras - self.frame_to_ras[:3, 3]) @ self.frame_to_ras[:3, :3] - self.device.pivot_mm

    def _turns_deg(self, way_mm: Array) -> tuple[float, float]:
        x, y, z = way_mm * (1 if way_mm[2] >= 0 else -1)
        return math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))

    def _line_to(self, point_mm: Array, yaw_deg: float, pitch_deg: float) -> GuideLine:
        """Through a point, as nearly at those angles as the reach allows."""
        x, y, yaw, pitch = self.device.dials

        def shifts_mm(yaw_deg: float, pitch_deg: float) -> tuple[float, float]:
            direction = _directions(yaw.nearest(yaw_deg), pitch.nearest(pitch_deg))
            pivot_mm = point_mm - point_mm[2] * direction / direction[2]
            return x.nearest(pivot_mm[0]), y.nearest(pivot_mm[1])

        # Where a shift has reached its end, the turns make up the rest.
        yaw_deg, pitch_deg = self._turns_deg(point_mm - [*shifts_mm(yaw_deg, pitch_deg), 0])
        return self._line(*shifts_mm(yaw_deg, pitch_deg), yaw.nearest(yaw_deg), pitch.nearest(pitch_deg))

    def _line(self, *amounts: float) -> GuideLine:
        device, amounts = self.device, tuple(round(amount, 2) for amount in amounts)
        direction = _directions(*amounts[2:])
        exit_mm = device.pivot_mm + [*amounts[:2], 0] + device.pivot_to_exit_mm * direction
        units = ("", "", "°", "°")
        settings = (
            f"{dial.name} {dial.sign * amount + 0.0:g}{unit}"
            for dial, amount, unit in zip(device.dials, amounts, units, strict=True)
        )
        exit_ras, direction_ras = transform_points(self.frame_to_ras, exit_mm), self.frame_to_ras[:3, :3] @ direction
        return GuideLine(", ".join(settings), exit_ras, direction_ras, device.length_mm, device.max_depth_mm, self.kind)
