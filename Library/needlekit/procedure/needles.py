"""From the needle in a scan to its row in the record: which plan it followed, and the cores that it took."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from needlekit.anatomy.sectors import Location
from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import AcceptNeedle, MarkNeedle, SelectTarget, TakeCore
from needlekit.procedure.actions.scans import LinkByHand
from needlekit.procedure.advice import Advice, advise, miss_mm, tip_leaves
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.guides import Guide, GuideLine
from needlekit.procedure.owner import Procedure
from needlekit.procedure.record import Core, Insertion
from needlekit.procedure.state import Link, Mark, State, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.view import (
    View,
    case_of,
    doubt_on_aims,
    guide_of,
    home_of,
    last_known,
    planning_before,
    target_names,
    today_scan,
    view_of,
)
from needlekit.registration.pose import rigid

SAME_LINE_MM = 2.0
USUAL_MISS_MM = 6.0
FAVOUR_SELECTED = 3.0
"""The odds that a needle was meant for the target in hand, before its place is known."""
FAR_FROM_PLAN_MM = 15.0
UNPLANNED_DEPTH_MM = 12.0
BY_HAND_ERROR_MM = 2.0


class Stage(Enum):
    SEARCHING = auto()
    UNMARKED = auto()
    PENDING = auto()
    ACCEPTED = auto()
    FIRED = auto()


@dataclass(frozen=True)
class Placement:
    """What only the operator knows for sure of a needle."""

    target_id: str
    hole: str
    bevel_deg: float | None = None
    stylet_out: bool = False
    same_insertion: bool = False


def stage_of(state: State, scan_id: str) -> Stage:
    mark, row = state.marks.get(scan_id), state.insertion_in(scan_id)
    if mark is None:
        return Stage.SEARCHING
    if mark.path_ras is None and row is None:
        return Stage.UNMARKED
    if row is None or not (mark.path_ras is None or np.array_equal(mark.path_ras, row.needle.path_ras)):
        return Stage.PENDING
    return Stage.FIRED if state.cores_of(row) else Stage.ACCEPTED


def mark_by_hand(state: State, scan_id: str, ends_ras: Array) -> MarkNeedle:
    """The deeper end is the tip."""
    guide, old = guide_of(state), state.marks.get(scan_id, Mark())
    inward = guide.line_through(ends_ras[0]).direction_ras if guide else np.array([0, 0, 1.0])
    path_ras = np.array(ends_ras if (ends_ras[-1] - ends_ras[0]) @ inward >= 0 else ends_ras[::-1], float)
    kept_tip = old.path_ras is not None and np.allclose(old.path_ras[-1], path_ras[-1], atol=1e-3)
    return MarkNeedle(scan_id, Mark(path_ras, tip_outside=kept_tip and old.tip_outside, is_by_hand=True))


def take_other_tip(state: State, scan_id: str) -> MarkNeedle:
    mark = state.marks[scan_id]
    return MarkNeedle(
        scan_id, replace(mark, path_ras=mark.other_path_ras, other_path_ras=mark.path_ras, tip_outside=False)
    )


def place_by_hand(state: State, scan_id: str, target_id: str, centre_ras: Array | None = None) -> LinkByHand:
    """The user puts a target where it lies in a scan, or with no point confirms its last known place."""
    drawn = state.target(target_id)
    before = state.scans[: state.scans.index(state.scan(scan_id))]
    views = (view_of(state, scan.id) for scan in reversed(before) if scan.role in (ScanRole.PLANNING, ScanRole.NEEDLE))
    # Not through the registration that is being replaced.
    source = next((view for view in views if view.target(target_id)), view_of(state, home_of(state, drawn.scan_id)))
    if source.scan_id == scan_id or (target := source.target(target_id)) is None:
        raise InputError(f"{drawn.target.name} was placed on this scan. Choose another target to place or confirm.")
    planning = planning_before(state, scan_id)
    shift_ras = np.zeros(3) if centre_ras is None else centre_ras - target.centre_ras
    motion, origin = rigid(np.zeros(3), shift_ras), source.scan_id
    route = source.route_from(planning)
    if route is not None and not any(link.is_warp for link, _ in route):
        # One link from the planning scan, so that errors do not add up from scan to scan.
        for link, is_forward in reversed(route):
            motion = motion @ (link.motion if is_forward else np.linalg.inv(link.motion))  # type: ignore[arg-type]
        origin = planning
    how = "confirmed" if centre_ras is None else f"placed {in_words(shift_ras)} of its last place"
    return LinkByHand(Link(origin, scan_id, motion, f"{target.name} was {how} by hand.", error_mm=BY_HAND_ERROR_MM))


def is_same_insertion(earlier_ras: Array, path_ras: Array) -> bool:
    """Whether the shorter of two needles ends on the other's line, as one that was advanced or withdrawn does."""
    shorter, longer = (earlier_ras, path_ras) if miss_mm(earlier_ras, path_ras[-1])[1] > 0 else (path_ras, earlier_ras)
    return miss_mm(longer, shorter[-1])[0] < SAME_LINE_MM


def previous_row(state: State, scan_id: str) -> Insertion | None:
    before = {scan.id for scan in state.scans[: state.scans.index(state.scan(scan_id))]}
    return next((each for each in reversed(state.insertions) if each.scan_id in before), None)


def _path_and_guide(state: State, scan_id: str) -> tuple[Array, Guide]:
    mark, guide = state.marks.get(scan_id), guide_of(state)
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
    (path_ras, guide), row, last = (
        _path_and_guide(state, scan_id),
        state.insertion_in(scan_id),
        previous_row(state, scan_id),
    )
    targets, aims = _targets_near(state, scan_id), state.aims_before.get(scan_id, {})
    is_semi = state.equipment.gun is not None and state.equipment.gun.kind == "semi-automatic"
    if row and guide.offers(row.line):
        return placement_of(row)
    if not targets:
        raise InputError("Add a target first.")
    stylet_out = is_semi and state.equipment.scans_stylet_out

    def cost(target: Target) -> float:
        line = guide.line(aims[target.id].hole) if target.id in aims else guide.line_through(target.centre_ras)
        # A needle may follow its hole's line, or bend toward its target as the plan expected.
        off_mm = min(float(np.linalg.norm(line.offset_ras(path_ras[-1]))), miss_mm(path_ras, target.centre_ras)[0])
        ahead_mm = miss_mm(path_ras, target.centre_ras)[1]
        favour = math.log(FAVOUR_SELECTED) * (target.id == state.selected)
        return (off_mm / USUAL_MISS_MM) ** 2 / 2 + (ahead_mm / (8 * USUAL_MISS_MM)) ** 2 / 2 - favour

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
    (path_ras, guide), asked = _path_and_guide(state, scan_id), []
    line, aim, gun = guide.line(placement.hole), _plan(state, scan_id, placement), state.equipment.gun
    names = target_names(state)
    if placement.target_id != (state.selected or next(iter(names), "")) and not state.insertion_in(scan_id):
        asked.append(f"This looks like {names[placement.target_id]}, from {placement.hole}.")
    if (off_mm := _off_mm(line, path_ras)) > FAR_FROM_PLAN_MM:
        asked.append(f"The tip is {off_mm:.0f} mm from the line of hole {line.label}. Is that the hole?")
    if aim and aim.hole != line.label:
        asked.append(f"The plan was hole {aim.hole}. Was it {line.label}?")
    if aim and gun and not placement.same_insertion and not state.marks[scan_id].tip_outside:
        expected_mm = aim.depth_mm + gun.throw_mm * placement.stylet_out + state.aiming.accuracy.artefact_overshoot_mm
        deeper_mm = line.depth_mm(path_ras[-1]) - expected_mm
        if abs(deeper_mm) > UNPLANNED_DEPTH_MM:
            asked.append(
                f"The tip is {abs(deeper_mm):.0f} mm {'deeper' if deeper_mm > 0 else 'shallower'} than planned."
            )
            if gun.kind == "semi-automatic" and (deeper_mm > 0) != placement.stylet_out:
                asked.append(f"Was the stylet {'still in' if placement.stylet_out else 'already out'}?")
            elif gun.kind == "automatic" and abs(deeper_mm - gun.throw_mm) < USUAL_MISS_MM:
                asked.append("Was the gun already fired, or its stylet out?")
    return asked


def _plan(state: State, scan_id: str, placement: Placement) -> Aim | None:
    last = previous_row(state, scan_id)
    if placement.same_insertion and last and last.target_id == placement.target_id:
        return last.planned
    return state.aims_before.get(scan_id, {}).get(placement.target_id)


def withheld_from(state: State, scan_id: str, target_id: str) -> str:
    """Why the case, as against the needle or the gun, allows no advice on firing."""
    scan = today_scan(state)
    if scan and scan.id == scan_id and (doubt := doubt_on_aims(state)):
        return doubt
    if not state.target(target_id).is_active:
        return "its target has been removed"
    return "" if view_of(state, scan_id).target(target_id) else "the target's place in this scan is not confirmed"


def _row(state: State, scan_id: str, needle: SeenNeedle, line: GuideLine, placement: Placement) -> Insertion:
    view, planned = view_of(state, scan_id), _plan(state, scan_id, placement)
    case, target, guide = case_of(view, (needle,)), view.target(placement.target_id), guide_of(state)
    withheld = withheld_from(state, scan_id, placement.target_id)
    advice = Advice(withheld) if withheld or target is None else advise(case, needle, target)
    planned_tip_ras = None
    if planned and target and guide and planned.hole in guide.labels:
        plan = guide.line(planned.hole)
        planned_tip_ras = target.centre_ras - (plan.depth_mm(target.centre_ras) - planned.depth_mm) * plan.direction_ras
    return Insertion(
        new_id(),
        scan_id,
        needle,
        line,
        placement.target_id,
        target.centre_ras if target else None,
        state.equipment.gun,
        planned,
        planned_tip_ras,
        advice.chance,
        advice.risks,
        advice.withheld,
    )


def _notch_location(view: View, row: Insertion) -> Location | None:
    notch_ras = row.notch_ras(view.state.aiming.accuracy.artefact_overshoot_mm)
    return None if notch_ras is None else view.location(notch_ras.mean(axis=0))


def accept(state: State, scan_id: str, placement: Placement | None = None) -> AcceptNeedle:
    (path_ras, guide), placement = _path_and_guide(state, scan_id), placement or propose(state, scan_id)
    mark, extent, last = state.marks[scan_id], state.scan(scan_id).extent, previous_row(state, scan_id)
    line = guide.line(placement.hole)
    needle = SeenNeedle(line.label, placement.bevel_deg, path_ras)
    if placement.stylet_out and not (state.equipment.gun and state.equipment.gun.kind == "semi-automatic"):
        raise InputError("Only a semi-automatic gun is scanned with its stylet out.")
    needle = replace(
        needle,
        voxel_ras=extent.ijk_to_ras[:3, :3] if extent else needle.voxel_ras,
        tip_outside=mark.tip_outside or (extent is not None and tip_leaves(extent, path_ras)),
        one_of_several=mark.found > 1,
        same_insertion=placement.same_insertion and last is not None and last.line.is_same(line),
        stylet_out=placement.stylet_out,
    )
    row = _row(state, scan_id, needle, line, placement)
    return AcceptNeedle(row, _notch_location(view_of(state, scan_id), row))


def _jar(procedure: Procedure, target_id: str) -> str:
    """A number is never used twice, even after its core was struck: its jar may have been labelled."""
    number = sum(isinstance(action, TakeCore) for entry in procedure.journal for action in entry.actions) + 1
    return f"{number} {target_names(procedure.state)[target_id]}"


def core_from_needle(procedure: Procedure, scan_id: str) -> TakeCore:
    state, guide = procedure.state, guide_of(procedure.state)
    if (row := state.insertion_in(scan_id)) is None:
        raise InputError("Accept the needle first.")
    view, renewed = view_of(state, scan_id), None
    if not state.cores_of(row) and guide and guide.offers(row.line) and view.target(row.target_id):
        renewed = _row(state, scan_id, row.needle, row.line, placement_of(row))
    core = Core(new_id(), row.target_id, row.id, _jar(procedure, row.target_id), _notch_location(view, renewed or row))
    return TakeCore(core, renewed)


def record_core(procedure: Procedure, core: TakeCore) -> None:
    """The next target that has no core is then the one in hand."""
    state = procedure.state
    ids = [each.id for each in state.targets if each.is_active]
    first = ids.index(core.core.target_id) + 1 if core.core.target_id in ids else 0
    waiting = [
        each for each in [*ids[first:], *ids[:first]] if each != core.core.target_id and not state.cores_from(each)
    ]
    procedure.do(core, *map(SelectTarget, waiting[:1]))


def core_without_scan(procedure: Procedure, target_id: str) -> TakeCore:
    state, drawn = procedure.state, procedure.state.target(target_id)
    if not drawn.is_active:
        raise InputError(f"{drawn.target.name} is no longer a target.")
    planning = state.latest(ScanRole.PLANNING)
    view = view_of(state, planning.id if planning else drawn.scan_id)
    location = view.location(target.centre_ras) if (target := view.target(target_id)) else None
    return TakeCore(Core(new_id(), target_id, "", _jar(procedure, target_id), location))
