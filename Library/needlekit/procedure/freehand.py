"""No guide at all: a line is a point on the skin and two angles."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from needlekit.anatomy.body_surface import GRID_MM, NO_SURFACE, BodySurface
from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.procedure.guides import numbers_in

Lying = Literal["supine", "prone", "left", "right"]
"""How the patient lies: on the back, on the front, or on the side that is named."""
UP_RAS: dict[Lying, tuple[int, int, int]] = {
    "supine": (0, 1, 0),
    "prone": (0, -1, 0),
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
}
POSITIONS: dict[Lying, str] = {
    "supine": "on the back",
    "prone": "on the front",
    "left": "on the left side",
    "right": "on the right side",
}
TAGGED: dict[str, Lying] = {"S": "supine", "P": "prone", "DL": "left", "DR": "right"}
"""How the patient lies, by the end of DICOM's PatientPosition. Its first two letters say which end goes in first."""
MOST_GLANCING_DEG = 55.0
"""From the skin's normal. A needle that is flatter slides on the skin."""
LOWEST_HUB_DEG = 15.0
"""Below the horizontal. A needle that comes from lower meets the table."""
SAME_WAY_RAD, OVERHANG_MM = 0.05, 15.0
"""Skin that lies this much further out than an entry, in the same direction from the target, is in the hub's way."""
SHORTEST_PATH_MM = 10.0
USUAL_PATH_MM = 100.0


@dataclass(frozen=True, eq=False)
class Freehand:
    """A `Guide` whose label for a line is its entry, its angle in the axial plane, and its tilt toward the head.

    That angle is 0° for a needle that points to the back, and 90° for one that points to the patient's left.
    """

    kind: ClassVar[GuideKind] = "freehand"
    name: ClassVar[str] = "Freehand"
    labels: ClassVar[tuple[str, ...]] = ()
    error95_mm: ClassVar[float] = 0.0
    error_distance_mm: ClassVar[float] = USUAL_PATH_MM
    skin: BodySurface = NO_SURFACE
    lying: Lying = "supine"

    def __post_init__(self) -> None:
        if self.lying not in UP_RAS:
            raise InputError(f"A patient lies supine, prone, or on the left or right side, not {self.lying}.")

    @property
    def up_ras(self) -> Array:
        return np.array(UP_RAS[self.lying], float)

    @property
    def exits_ras(self) -> Array:
        return self.skin.points_ras

    @property
    def ahead_ras(self) -> Array:
        return self.exits_ras.mean(axis=0, dtype=float) if len(self.exits_ras) else np.zeros(3)

    def line(self, label: str) -> GuideLine:
        if len(numbers := numbers_in(label)) != 5:
            raise InputError(f'"{label}" is no freehand line. One reads like R112 A35 S-20 90° 10°.')
        check_range("The tilt toward the head", numbers[4], -90, 90, "degrees")
        return _line(np.array(numbers[:3]), *numbers[3:])

    def line_through(self, point_ras: Array) -> GuideLine:
        """The shortest line from the skin to the point. If no skin is known, the line comes from straight above."""
        exits_ras = self.exits_toward(point_ras)
        if not len(exits_ras):
            return self.line_between(point_ras + USUAL_PATH_MM * self.up_ras, point_ras)
        return self.line_between(exits_ras[np.argmin(np.linalg.norm(exits_ras - point_ras, axis=1))], point_ras)

    def line_between(self, exit_ras: Array, point_ras: Array) -> GuideLine:
        """The line from an entry to a point, rounded to the whole millimetres and degrees that the operator is told."""
        entry_ras = np.round(np.asarray(exit_ras, float))
        return _line(entry_ras, *np.round(_angles_deg(point_ras - entry_ras)))

    def line_along(self, path_ras: Array) -> GuideLine:
        """The line of a needle in a scan.

        It starts where the needle crosses the skin, or else where it is first seen.
        """
        entry_ras = self.skin_behind(path_ras[-1], unit(path_ras[-1] - path_ras[0]))
        entry_ras = np.round(path_ras[0] if entry_ras is None else entry_ras, 1)
        return _line(entry_ras, *np.round(_angles_deg(path_ras[-1] - entry_ras), 1))

    def lines_toward(self, point_ras: Array) -> list[GuideLine]:
        return []

    def exits_toward(self, point_ras: Array) -> Array:
        outward = self.exits_ras - point_ras
        lengths_mm = np.linalg.norm(outward, axis=1)
        is_steep = np.sum(outward * self.skin.normals_ras, axis=1) > _cos(MOST_GLANCING_DEG) * lengths_mm
        is_free = self.clears_table(outward) & ~_is_overhung(outward, lengths_mm)
        return self.exits_ras[is_steep & is_free & (lengths_mm >= SHORTEST_PATH_MM)].astype(float)

    def clears_table(self, outward_ras: Array) -> Array:
        """Whether a needle stays clear of the table, for each direction from its tip toward its hub."""
        return outward_ras @ self.up_ras > _cos(90 + LOWEST_HUB_DEG) * np.linalg.norm(outward_ras, axis=-1)

    def offers(self, line: GuideLine) -> bool:
        return line.kind == self.kind

    def skin_behind(self, point_ras: Array, direction_ras: Array) -> Array | None:
        """Where a line that runs to a point goes through the skin. None if no skin is known there."""
        from_point, facing = self.exits_ras - point_ras, self.skin.normals_ras @ direction_ras
        along_mm = from_point @ direction_ras
        is_crossed = (np.sum(from_point**2, axis=1) - along_mm**2 < GRID_MM**2) & (along_mm < 0) & (facing < -0.2)
        if not is_crossed.any():
            return None
        is_crossed &= along_mm > along_mm[is_crossed].max() - 3 * GRID_MM
        # Each point stands for a flat piece of skin.
        crossings_mm = np.sum(from_point * self.skin.normals_ras, axis=1)[is_crossed] / facing[is_crossed]
        return point_ras + np.median(crossings_mm) * direction_ras


def lying_in(patient_position: str) -> Lying | None:
    return TAGGED.get(patient_position[2:])


def _is_overhung(outward_ras: Array, lengths_mm: Array) -> Array:
    """Whether a needle would first go through other skin, as it would in a fold or behind an arm."""
    count = round(2 / SAME_WAY_RAD) + 2
    ways = (outward_ras / np.maximum(lengths_mm, 1)[:, None] + 1) / SAME_WAY_RAD
    is_overhung = np.zeros(len(ways), bool)
    for shift in (0, 0.5):  # Neighbours that one grid of directions parts are together in the other.
        cells, furthest_mm = (ways + shift).astype(int) @ [1, count, count**2], np.zeros(count**3)
        np.maximum.at(furthest_mm, cells, lengths_mm)
        is_overhung |= furthest_mm[cells] > lengths_mm + OVERHANG_MM
    return is_overhung


def _cos(degrees: float) -> float:
    return math.cos(math.radians(degrees))


def _angles_deg(way_ras: Array) -> Array:
    right, anterior, superior = way_ras
    return np.degrees([math.atan2(-right, -anterior), math.atan2(superior, math.hypot(right, anterior))])


def _line(entry_ras: Array, turn_deg: float, tilt_deg: float) -> GuideLine:
    turn, tilt = math.radians(turn_deg), math.radians(tilt_deg)
    direction_ras = np.array([-math.sin(turn) * math.cos(tilt), -math.cos(turn) * math.cos(tilt), math.sin(tilt)])
    label = "R{:g} A{:g} S{:g} {:g}° {:g}°".format(*np.array([*entry_ras, turn_deg, tilt_deg]) + 0.0)
    return GuideLine(label, entry_ras, direction_ras, 0.0, kind="freehand")
