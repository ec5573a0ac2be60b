"""Which target and hole a needle was for, and what about it does not fit the plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideLine
from needlekit.procedure.advice import miss_mm
from needlekit.procedure.aiming import Aim
from needlekit.procedure.guides import Guide
from needlekit.procedure.line_words import TERMS, line_name, short_name
from needlekit.procedure.placed_guide import guide_in
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import Mark, Scan, State
from needlekit.procedure.targets import Target
from needlekit.procedure.view import last_known, planning_before, target_names, terms_of, view_of

SAME_LINE_MM, SAME_ENTRY_MM = 2.0, 4.0
USUAL_MISS_MM = 6.0
USUAL_DEPTH_ERROR_MM = 12.0
FAVOUR_SELECTED = 2.0
"""The odds that a needle was meant for the target in hand, before its place is known."""
TILTED_DEG, UNUSUAL_ANGLE_DEG = 2.5, 20.0
BESIDE_MM, FAR_FROM_PLAN_MM = 7.5, 15.0
UNPLANNED_DEPTH_MM = 12.0


@dataclass(frozen=True)
class Placement:
    """What only the operator knows for sure of a needle."""

    target_id: str
    hole: str
    bevel_deg: float | None = None
    stylet_out: bool = False
    same_insertion: bool = False


def is_same_insertion(earlier_ras: Array, path_ras: Array) -> bool:
    """Whether the shorter of two needles ends on the other's line, as one that was advanced or withdrawn does."""
    shorter, longer = (earlier_ras, path_ras) if miss_mm(earlier_ras, path_ras[-1])[1] > 0 else (path_ras, earlier_ras)
    return miss_mm(longer, shorter[-1])[0] < SAME_LINE_MM


def previous_row(state: State, scan_id: str) -> Insertion | None:
    before = {scan.id for scan in state.scans_before(scan_id, ScanRole.NEEDLE)}
    return next((each for each in reversed(state.insertions) if each.scan_id in before), None)


def _last_in_place(state: State, scan_id: str) -> Insertion | None:
    """The previous needle, unless the patient has been scanned for planning since."""
    last = previous_row(state, scan_id)
    return last if last and planning_before(state, last.scan_id) == planning_before(state, scan_id) else None


def _unaccepted_before(state: State, scan_id: str) -> Scan | None:
    """The scan just before this one, if it is a needle scan whose needle is not in the record."""
    before = state.scans_before(scan_id, ScanRole.PLANNING, ScanRole.NEEDLE)[-1:]
    return next((scan for scan in before if scan.role is ScanRole.NEEDLE and not state.insertion_in(scan.id)), None)


def _aims_for(state: State, scan_id: str) -> Mapping[str, Aim]:
    """The aims when this scan's needle went in. It may have been scanned before, and the targets moved since."""
    if earlier := _unaccepted_before(state, scan_id):
        earlier_ras, path_ras = (state.marks.get(each, Mark()).path_ras for each in (earlier.id, scan_id))
        if earlier_ras is not None and path_ras is not None and is_same_insertion(earlier_ras, path_ras):
            return _aims_for(state, earlier.id)
    return state.aims_before.get(scan_id, {})


def path_and_guide(state: State, scan_id: str) -> tuple[Array, Guide]:
    mark, guide = state.marks.get(scan_id), guide_in(state, scan_id)
    if guide is None:
        raise InputError(
            "Scan for planning first." if state.is_freehand else f"Place the {terms_of(state).guide} first."
        )
    if mark is None or mark.path_ras is None:
        raise InputError("Mark the needle first.")
    return mark.path_ras, guide


def may_end_outside(state: State, scan_id: str) -> bool:
    """A needle that leaves the scan at a shallow angle fades out in the last slice, and looks as if it ended there."""
    mark, extent = state.marks[scan_id], state.scan(scan_id).extent
    return mark.tip_outside or (
        extent is not None and mark.path_ras is not None and not extent.surrounds(mark.path_ras[-1])
    )


def _targets_near(state: State, scan_id: str) -> list[Target]:
    placed = {each.id: each for view in (last_known(state, scan_id), view_of(state, scan_id)) for each in view.targets}
    return list(placed.values())


def propose(state: State, scan_id: str) -> Placement:
    """The target and the hole that best explain where the needle lies."""
    path_ras, guide = path_and_guide(state, scan_id)
    row, last = state.insertion_in(scan_id), _last_in_place(state, scan_id)
    targets, aims = _targets_near(state, scan_id), _aims_for(state, scan_id)
    is_semi = state.equipment.gun is not None and state.equipment.gun.kind == "semi-automatic"
    if row and guide.offers(row.line):
        return placement_of(row)
    if not targets:
        is_any = any(each.is_active for each in state.targets)
        raise InputError("No target is placed on today's scans." if is_any else "Add a target first.")
    stylet_out = is_semi and state.equipment.scans_stylet_out
    notch_ahead_mm = (state.equipment.gun or Gun()).as_scanned(stylet_out).notch_centre_mm
    notch_ahead_mm -= state.aiming.accuracy.artefact_overshoot_mm

    def cost(target: Target) -> float:
        line = guide.line(aims[target.id].hole) if target.id in aims else guide.line_through(target.centre_ras)
        # A needle may follow its hole's line, or bend toward its target as the plan expected.
        off_mm = min(float(np.linalg.norm(line.offset_ras(path_ras[-1]))), miss_mm(path_ras, target.centre_ras)[0])
        short_mm = miss_mm(path_ras, target.centre_ras)[1] - notch_ahead_mm
        favour = math.log(FAVOUR_SELECTED) * (target.id == state.selected)
        return (off_mm / USUAL_MISS_MM) ** 2 / 2 + math.log1p((short_mm / USUAL_DEPTH_ERROR_MM) ** 2 / 2) - favour

    if last and guide.offers(last.line) and _is_unturned(last, guide, path_ras):
        is_fired = bool(state.cores_of(last))
        target_id = (
            last.target_id if not is_fired and state.target(last.target_id).is_active else min(targets, key=cost).id
        )
        if not is_fired or target_id == last.target_id:
            return Placement(target_id, last.line.label, last.needle.bevel_deg, stylet_out, same_insertion=True)
    target = min(targets, key=cost)
    return Placement(target.id, *followed_line(state, scan_id, target.id), stylet_out)


def followed_line(state: State, scan_id: str, target_id: str) -> tuple[str, float | None]:
    """The label and the bevel of that target's plan, if the needle fits it. Otherwise the line that it lies along."""
    (path_ras, guide), aim = path_and_guide(state, scan_id), _aims_for(state, scan_id).get(target_id)
    if aim and _may_have_followed(guide.line(aim.hole), guide, path_ras, _last_in_place(state, scan_id)):
        return aim.hole, aim.bevel_deg
    return guide.line_along(path_ras).label, None


def line_choices(state: State, scan_id: str, placement: Placement) -> list[str]:
    """A template's holes. Of any other guide, the plan's line and the one that the needle lies along."""
    guide, mark = guide_in(state, scan_id), state.marks.get(scan_id)
    if guide is None or mark is None or mark.path_ras is None:
        return []
    planned = [aim.hole for aim in [followed_aim(state, scan_id, placement)] if aim and guide.offers(aim.line)]
    return list(guide.labels or dict.fromkeys([placement.hole, *planned, guide.line_along(mark.path_ras).label]))


def _is_unturned(last: Insertion, guide: Guide, path_ras: Array) -> bool:
    """Whether this is the last needle, only advanced or withdrawn.

    A short freehand needle can be tilted and still end on its earlier line, so its angle is checked too.
    """
    is_tilted = guide.kind == "freehand" and _angle_deg(guide.line_along(last.needle.path_ras), path_ras) > TILTED_DEG
    return is_same_insertion(last.needle.path_ras, path_ras) and not is_tilted


def _may_have_followed(line: GuideLine, guide: Guide, path_ras: Array, last: Insertion | None) -> bool:
    """Whether the needle fits a planned line.

    A freehand one that is still in the last one's entry was tilted, and followed no line.
    """
    if line.kind != "freehand":
        # One needle in ten strays further than that, but it still points back toward its own hole.
        return _apart_mm(line, path_ras) <= FAR_FROM_PLAN_MM
    entry_ras = guide.line_along(path_ras).exit_ras
    is_near = np.linalg.norm(line.offset_ras(entry_ras)) <= FAR_FROM_PLAN_MM
    return bool(
        is_near and _angle_deg(line, path_ras) <= UNUSUAL_ANGLE_DEG and not _is_entry_of(last, guide, entry_ras)
    )


def _is_entry_of(last: Insertion | None, guide: Guide, entry_ras: Array) -> bool:
    if last is None or guide.kind != "freehand":
        return False
    return math.dist(guide.line_along(last.needle.path_ras).exit_ras, entry_ras) < SAME_ENTRY_MM


def _angle_deg(line: GuideLine, path_ras: Array) -> float:
    return math.degrees(math.acos(min(float(unit(path_ras[-1] - path_ras[0]) @ line.direction_ras), 1)))


def placement_of(row: Insertion) -> Placement:
    needle = row.needle
    return Placement(row.target_id, row.line.label, needle.bevel_deg, needle.stylet_out, needle.same_insertion)


def _off_mm(line: GuideLine, path_ras: Array) -> float:
    return float(np.linalg.norm(line.offset_ras(path_ras[-1])))


def _apart_mm(line: GuideLine, path_ras: Array) -> float:
    """From a line, at the needle's tip or where it points back to the guide, whichever is less."""
    (x, y, distances_mm) = line.to_local(path_ras[[0, -1]]).T
    return min(_off_mm(line, path_ras), math.hypot(*(np.polyfit(distances_mm, each, 1)[1] for each in (x, y))))


def questions(state: State, scan_id: str, placement: Placement) -> list[str]:
    """What about this needle does not fit what was planned."""
    (path_ras, guide), asked = path_and_guide(state, scan_id), []
    line, aim, names = guide.line(placement.hole), followed_aim(state, scan_id, placement), target_names(state)
    if placement.target_id != (state.selected or next(iter(names), "")) and not state.insertion_in(scan_id):
        name = names.get(placement.target_id) or state.target(placement.target_id).target.name
        asked.append(f"This looks like {name}, from {short_name(line)}.")
    misses_mm = {
        each.id: miss_mm(path_ras, each.centre_ras)[0]
        for each in _targets_near(state, scan_id)
        if not each.is_systematic or each.id == placement.target_id
    }
    nearest = min(misses_mm, key=misses_mm.__getitem__, default="")
    if nearest and misses_mm[nearest] + SAME_LINE_MM < misses_mm.get(placement.target_id, 0):
        asked.append(f"It passes nearer to {names[nearest]}. Was it meant for {names[placement.target_id]}?")
    asked += _entry_questions(line, aim) if line.kind == "freehand" else _line_questions(guide, line, aim, path_ras)
    if aim and line.kind != "freehand" and (earlier := _unaccepted_before(state, scan_id)):
        former = _aims_for(state, earlier.id).get(placement.target_id)
        if former and former.hole != aim.hole == line.label:
            asked.append(f"Until {earlier.name} the plan was {line_name(former.line)}. Was it {line.label}?")
    if (gun := state.gun_in(scan_id)) and not may_end_outside(state, scan_id):
        asked += _depth_questions(state, scan_id, placement, line.depth_mm(path_ras[-1]), gun)
    return asked


def _line_questions(guide: Guide, line: GuideLine, aim: Aim | None, path_ras: Array) -> list[str]:
    asked, way = [], TERMS[line.kind].way
    if (off_mm := _off_mm(line, path_ras)) > FAR_FROM_PLAN_MM:
        asked.append(f"The tip is {off_mm:.0f} mm from the line of {line_name(line)}. Is that the {way}?")
    elif _apart_mm(line, path_ras) > BESIDE_MM and (own := guide.line_along(path_ras)).label != line.label:
        asked.append(f"It lies along {line_name(own)}, {off_mm:.0f} mm from {line.label}. Which {way} was it?")
    if (angle_deg := _angle_deg(line, path_ras)) > UNUSUAL_ANGLE_DEG:
        asked.append(f"It runs {angle_deg:.0f}° off the direction of {line_name(line)}. Is it marked correctly?")
    if aim and aim.hole != line.label:
        asked.append(f"The plan was {line_name(aim.line)}. Was it {line.label}?")
    return asked


def _entry_questions(line: GuideLine, aim: Aim | None) -> list[str]:
    off_mm = float(np.linalg.norm(aim.line.offset_ras(line.exit_ras))) if aim else 0
    return [f"It enters {off_mm:.0f} mm from the planned entry. Is it marked correctly?"] * (off_mm > FAR_FROM_PLAN_MM)


def _depth_questions(state: State, scan_id: str, placement: Placement, depth_mm: float, gun: Gun) -> list[str]:
    """A scan does not show whether the stylet is out, and a wrong guess moves the notch by the whole throw."""
    aim, last, is_semi = (
        followed_aim(state, scan_id, placement),
        previous_row(state, scan_id),
        gun.kind == "semi-automatic",
    )
    stylet = f"Was the stylet {'still in' if placement.stylet_out else 'already out'}?"
    if placement.same_insertion and last and last.depth_mm is not None:
        expected_mm, than = last.depth_mm - gun.throw_mm * last.needle.stylet_out, "in the last scan"
    elif aim:
        expected_mm, than = aim.depth_mm + state.aiming.accuracy.artefact_overshoot_mm, "planned"
    else:
        return [stylet] * is_semi
    if state.is_freehand and (placement.same_insertion or depth_mm < expected_mm):
        return [stylet] * is_semi  # It is advanced in steps, so its depth tells nothing.
    deeper_mm = depth_mm - expected_mm - gun.throw_mm * placement.stylet_out
    # The other position of the stylet explains the depth better.
    is_by_throw = gun.throw_mm > 0 and (-deeper_mm if placement.stylet_out else deeper_mm) > gun.throw_mm / 2
    asked = [f"The tip is {abs(deeper_mm):.0f} mm {'deeper' if deeper_mm > 0 else 'shallower'} than {than}."]
    if is_semi and is_by_throw:
        return [*asked, stylet]
    if is_by_throw and abs(deeper_mm - gun.throw_mm) < USUAL_MISS_MM:
        return [*asked, "Was the gun already fired, or its stylet out?"]
    return asked * (abs(deeper_mm) > UNPLANNED_DEPTH_MM and not placement.same_insertion)


def followed_aim(state: State, scan_id: str, placement: Placement) -> Aim | None:
    """A needle that was only advanced or tilted keeps its plan, whatever was offered for a new insertion."""
    guide, last = guide_in(state, scan_id), previous_row(state, scan_id)
    is_tilted = guide is not None and _is_entry_of(
        _last_in_place(state, scan_id), guide, guide.line(placement.hole).exit_ras
    )
    if (placement.same_insertion or is_tilted) and last and last.target_id == placement.target_id:
        return last.planned
    return _aims_for(state, scan_id).get(placement.target_id)
