"""A freehand entry: the user's own, and how to find one on the patient."""

import math

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.skin import TOLERANCE_MM, is_at_edge
from needlekit.procedure.actions import ChooseHole
from needlekit.procedure.aiming import Aim
from needlekit.procedure.freehand import POSITIONS, SHORTEST_PATH_MM, Freehand
from needlekit.procedure.line_words import finding_entry
from needlekit.procedure.placed_guide import guide_of, lying_of, skin_point_of, tagged_lying
from needlekit.procedure.state import State
from needlekit.procedure.view import today


def check_entry_is_apart(entry_ras: Array, target_ras: Array) -> None:
    if not math.dist(entry_ras, target_ras) >= SHORTEST_PATH_MM:
        raise InputError(f"The entry must be a point at least {SHORTEST_PATH_MM:.0f} mm from the target.")


def choose_entry(state: State, target_id: str, point_ras: Array) -> ChooseHole:
    """The entry is where the line from the target through that point meets the skin, if that is known."""
    guide, target = guide_of(state), today(state).target(target_id)
    if not isinstance(guide, Freehand) or target is None:
        raise InputError("An entry needs a freehand case, its planning scan, and a target on today's scan.")
    check_entry_is_apart(point_ras, target.centre_ras)
    inward, extent = unit(target.centre_ras - point_ras), state.scans_for(ScanRole.PLANNING)[-1].extent
    entry_ras = guide.skin_behind(target.centre_ras, inward)
    if entry_ras is None and extent and is_at_edge(point_ras, inward, [extent]):
        raise InputError(
            "That is where the scan ends, and no skin is seen there. Scan a wider field, or enter elsewhere."
        )
    return ChooseHole(
        target_id, guide.line_between(point_ras if entry_ras is None else entry_ras, target.centre_ras).label
    )


def entry_notes(state: State, aim: Aim) -> list[str]:
    """Nothing for any other guide."""
    if not isinstance(guide := guide_of(state), Freehand):
        return []
    line = aim.line
    skin_ras = guide.skin_behind(line.point_ras(aim.depth_mm + TOLERANCE_MM), line.direction_ras)
    is_unseen = skin_ras is None or math.dist(skin_ras, line.exit_ras) > TOLERANCE_MM
    unseen = "No skin was found at this entry: the depth holds only if the skin is really there."
    marker_ras = skin_point_of(state)
    notes = [finding_entry(guide, line.exit_ras, marker_ras), *[unseen] * is_unseen]
    if marker_ras is None and state.aiming.skin_ras is not None:
        notes.append("The marker is not used, as the patient may have moved. To use it, place it again under Guide.")
    if not guide.clears_table(-line.direction_ras):
        notes.append(f"The patient lies {POSITIONS[guide.lying]}, so this needle would come from the table's side.")
    return notes + list(filter(None, [lying_warning(state)]))


def lying_warning(state: State) -> str:
    if (tagged := tagged_lying(state)) is None or tagged == lying_of(state):
        return ""
    return (
        f"The scanner was told that the patient lies {POSITIONS[tagged]}. If that is wrong, so are the scan's"
        " left, right, front and back: correct it there, and scan again."
    )
