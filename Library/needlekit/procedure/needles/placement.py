"""Which target and hole a needle was for, and what about it does not fit the plan."""

import math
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
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.targets import Target
from needlekit.procedure.view import (
    guide_in,
    last_known,
    target_names,
    view_of,
)

SAME_LINE_MM = 2.0
USUAL_MISS_MM = 6.0
USUAL_DEPTH_ERROR_MM = 12.0
FAVOUR_SELECTED = 2.0
"""The odds that a needle was meant for the target in hand, before its place is known."""
UNUSUAL_ANGLE_DEG = 20.0
FAR_FROM_PLAN_MM = 15.0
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


def path_and_guide(state: State, scan_id: str) -> tuple[Array, Guide]:
    mark, guide = state.marks.get(scan_id), guide_in(state, scan_id)
    if guide is None:
        raise InputError("Place the template first.")
    if mark is None or mark.path_ras is None:
        raise InputError("Mark the needle first.")
    return mark.path_ras, guide


def _targets_near(state: State, scan_id: str) -> list[Target]:
    placed = {each.id: each for view in (last_known(state, scan_id), view_of(state, scan_id)) for each in view.targets}
    return list(placed.values())


def propose(state: State, scan_id: str) -> Placement:
    """The target and the hole that best explain where the needle lies."""
    path_ras, guide = path_and_guide(state, scan_id)
    row, last = state.insertion_in(scan_id), previous_row(state, scan_id)
    targets, aims = _targets_near(state, scan_id), state.aims_before.get(scan_id, {})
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

    if last and guide.offers(last.line) and is_same_insertion(last.needle.path_ras, path_ras):
        is_fired = bool(state.cores_of(last))
        target_id = (
            last.target_id if not is_fired and state.target(last.target_id).is_active else min(targets, key=cost).id
        )
        if not is_fired or target_id == last.target_id:
            return Placement(target_id, last.line.label, last.needle.bevel_deg, stylet_out, same_insertion=True)
    target = min(targets, key=cost)
    if (aim := aims.get(target.id)) and _off_mm(guide.line(aim.hole), path_ras) <= FAR_FROM_PLAN_MM:
        return Placement(target.id, aim.hole, aim.bevel_deg, stylet_out)
    return Placement(target.id, guide.line_through(path_ras[0]).label, None, stylet_out)


def placement_of(row: Insertion) -> Placement:
    needle = row.needle
    return Placement(row.target_id, row.line.label, needle.bevel_deg, needle.stylet_out, needle.same_insertion)


def _off_mm(line: GuideLine, path_ras: Array) -> float:
    return float(np.linalg.norm(line.offset_ras(path_ras[-1])))


def questions(state: State, scan_id: str, placement: Placement) -> list[str]:
    """What about this needle does not fit what was planned."""
    (path_ras, guide), asked = path_and_guide(state, scan_id), []
    line, aim, names = guide.line(placement.hole), followed_aim(state, scan_id, placement), target_names(state)
    if placement.target_id != (state.selected or next(iter(names), "")) and not state.insertion_in(scan_id):
        name = names.get(placement.target_id) or state.target(placement.target_id).target.name
        asked.append(f"This looks like {name}, from {placement.hole}.")
    misses_mm = {
        each.id: miss_mm(path_ras, each.centre_ras)[0]
        for each in _targets_near(state, scan_id)
        if not each.is_systematic or each.id == placement.target_id
    }
    nearest = min(misses_mm, key=misses_mm.__getitem__, default="")
    if nearest and misses_mm[nearest] + SAME_LINE_MM < misses_mm.get(placement.target_id, 0):
        asked.append(f"It passes nearer to {names[nearest]}. Was it meant for {names[placement.target_id]}?")
    if (off_mm := _off_mm(line, path_ras)) > FAR_FROM_PLAN_MM:
        asked.append(f"The tip is {off_mm:.0f} mm from the line of hole {line.label}. Is that the hole?")
    shaft_ras = path_ras[-1] - path_ras[0]
    angle_deg = np.degrees(np.arccos(min(float(unit(shaft_ras) @ line.direction_ras), 1)))
    if angle_deg > UNUSUAL_ANGLE_DEG:
        asked.append(f"It runs {angle_deg:.0f}° off the direction of hole {line.label}. Is it marked correctly?")
    if aim and aim.hole != line.label:
        asked.append(f"The plan was hole {aim.hole}. Was it {line.label}?")
    if state.equipment.gun and not state.marks[scan_id].tip_outside:
        asked += _depth_questions(state, scan_id, placement, line.depth_mm(path_ras[-1]), state.equipment.gun)
    return asked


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
    last = previous_row(state, scan_id)
    if placement.same_insertion and last and last.target_id == placement.target_id:
        return last.planned
    return state.aims_before.get(scan_id, {}).get(placement.target_id)
