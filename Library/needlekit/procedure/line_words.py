"""A guide's line in the clinic's words: what to set, where to enter, and which way to aim."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array
from needlekit.directions import LETTERS, SIDES, angles_deg, in_words
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.guides import numbers_in

TOWARD = (("the patient's left", "the patient's right"), ("the back", "the front"), ("the feet", "the head"))
TAPE_STEP_DEG, TAPE_WIDTH_MM = 6.0, 3.0


@dataclass(frozen=True)
class Terms:
    way: str
    ways: str
    guide: str
    depth_from: str


TERMS: dict[GuideKind, Terms] = {
    "template": Terms("hole", "holes", "template", "the template's face on the operator's side"),
    "angled": Terms("setting", "settings", "guide", "the guide's end on the operator's side"),
    "freehand": Terms("entry", "entries", "entry", "the skin"),
}


def coordinates(point_ras: Array) -> str:
    """As a scanner shows them, such as "R 112, A 35, I 20"."""
    return ", ".join(f"{sides[int(mm >= 0)]} {abs(mm):.0f}" for mm, sides in zip(point_ras, LETTERS, strict=True))


def brief_name(line: GuideLine) -> str:
    """For a narrow cell, beside a sentence that says it in full."""
    return " / ".join(f"{each:g}" for each in numbers_in(line.label)) if line.kind == "angled" else short_name(line)


def short_name(line: GuideLine) -> str:
    return coordinates(line.exit_ras) if line.kind == "freehand" else line.label


def line_name(line: GuideLine) -> str:
    """Such as "hole E,-2"."""
    return f"{TERMS[line.kind].way} {short_name(line)}"


def instruction(line: GuideLine) -> str:
    if line.kind == "freehand":
        return f"enter at {short_name(line)}, aim {angles(line.direction_ras)}"
    return f"set {line.label}" if line.kind == "angled" else line_name(line)


def angles(direction_ras: Array) -> str:
    """The nearest of the body's axes, and two angles from it."""
    main = int(np.argmax(np.abs(direction_ras)))
    toward, turns = TOWARD[main][int(direction_ras[main] > 0)], tilts(angles_deg(direction_ras, main))
    return f"toward {toward}, angled {turns}" if turns else f"straight toward {toward}"


def tilts(turn_deg_ras: ArrayLike) -> str:
    """Such as "4° toward the head". Parts that round to 0° are left out."""
    parts = zip(np.round(np.asarray(turn_deg_ras)), TOWARD, strict=True)
    named = [f"{abs(degrees):.0f}° toward {sides[int(degrees > 0)]}" for degrees, sides in parts if degrees]
    return " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))


def bevel_side(line: GuideLine, bevel_deg: float | None) -> str:
    """The way that the bevel pushes the tip, in the patient. The needle's point is on that side."""
    if bevel_deg is None or bevel_deg % 90:
        return "any side" if bevel_deg is None else f"{bevel_deg % 360:g}°"
    x, y = np.abs(line.axes_ras[:2])
    first = 1 if x[1] > x[2] / 2 else 2  # The frame's x is as near to anterior as it can be, or else to superior.
    across, axis = (1, int(np.argmax(y - np.eye(3)[first]))) if bevel_deg % 180 else (0, first)
    return SIDES[axis][int((line.axes_ras[across, axis] > 0) == (bevel_deg % 360 < 180))]


def finding_entry(guide: Freehand, entry_ras: Array, marker_ras: Array | None) -> str:
    """From a marker on the skin that the scan shows, or else from the scanner's laser."""
    if marker_ras is not None:
        return f"The entry is {in_words(entry_ras - marker_ras)} of the skin marker."
    words = f"Find the entry with the laser: the axial slice at {coordinates(entry_ras).split(', ')[2]}"
    if (tape_mm := _along_skin_mm(guide, entry_ras)) is None:
        return f"{words}, {in_words(entry_ras * [1, 1, 0])} of the scanner's axis."
    sideways = int(np.argmin(np.abs(guide.up_ras[:2])))
    toward = TOWARD[sideways][int(entry_ras[sideways] > 0)]
    return f"{words}, then {tape_mm:.0f} mm along the skin from the laser's lengthwise line toward {toward}."


def _along_skin_mm(guide: Freehand, entry_ras: Array) -> float | None:
    """From where the laser's lengthwise line falls on the skin. None if the scan lacks some of that skin."""
    sideways = np.abs(np.cross(guide.up_ras, [0, 0, 1]))
    axes = np.array([sideways * (1 if entry_ras @ sideways >= 0 else -1), guide.up_ras])
    ring = guide.exits_ras[np.abs(guide.exits_ras[:, 2] - entry_ras[2]) < TAPE_WIDTH_MM] @ axes.T
    if not len(ring):
        return None
    entry, middle = axes @ entry_ras, [0, (ring[:, 1].min() + ring[:, 1].max()) / 2]
    turns_deg, entry_deg = (np.degrees(np.arctan2(*(each - middle).T)) for each in (ring, entry))
    marks = []
    for mark_deg in np.arange(0, max(entry_deg - TAPE_STEP_DEG / 2, 1), TAPE_STEP_DEG):
        if not len(near := ring[np.abs(turns_deg - mark_deg) <= TAPE_STEP_DEG / 2]):
            return None
        marks.append(near.mean(axis=0))
    marks[0][0] = 0
    return float(np.linalg.norm(np.diff([*marks, entry], axis=0), axis=1).sum())
