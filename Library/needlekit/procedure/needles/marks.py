"""How far a scan's needle has come, and the user's corrections of it."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.procedure.actions import MarkNeedle
from needlekit.procedure.placed_guide import guide_in, skin_of
from needlekit.procedure.state import Mark, State

CLEARLY_DEEPER_MM = 5.0


class Stage(Enum):
    SEARCHING = auto()
    UNMARKED = auto()
    PENDING = auto()
    ACCEPTED = auto()
    FIRED = auto()


def stage_of(state: State, scan_id: str) -> Stage:
    mark, row = state.marks.get(scan_id), state.insertion_in(scan_id)
    if mark is None:
        return Stage.SEARCHING
    if mark.path_ras is None:
        return Stage.FIRED if row and state.cores_of(row) else Stage.UNMARKED
    if row is None or not np.array_equal(mark.path_ras, row.needle.path_ras):
        return Stage.PENDING
    return Stage.FIRED if state.cores_of(row) else Stage.ACCEPTED


def mark_by_hand(state: State, scan_id: str, ends_ras: Array) -> MarkNeedle:
    """The deeper end is the tip. Freehand that may be unclear, and then it is the second."""
    guide, old = guide_in(state, scan_id), state.marks.get(scan_id, Mark())
    inward = guide.line_through(ends_ras[0]).direction_ras if guide else np.array([0, 0, 1.0])
    if state.is_freehand:
        inward = ends_ras[-1] - ends_ras[0]
        if skin := skin_of(state, scan_id) or skin_of(state):
            first_mm, second_mm = map(skin.surface.height_mm, ends_ras[[0, -1]])
            inward = -inward if second_mm > first_mm + CLEARLY_DEEPER_MM else inward
    path_ras = np.array(ends_ras if (ends_ras[-1] - ends_ras[0]) @ inward >= 0 else ends_ras[::-1], float)
    kept_tip = old.path_ras is not None and np.allclose(old.path_ras[-1], path_ras[-1], atol=1e-3)
    return MarkNeedle(scan_id, Mark(path_ras, tip_outside=kept_tip and old.tip_outside, is_by_hand=True))


def take_other_tip(state: State, scan_id: str) -> MarkNeedle:
    if (mark := state.marks.get(scan_id, Mark())).other_path_ras is None:
        raise InputError("This needle has no other plausible tip.")
    return MarkNeedle(
        scan_id,
        replace(
            mark, path_ras=mark.other_path_ras, other_path_ras=mark.path_ras, tip_outside=False, is_provisional=False
        ),
    )
