"""A needle's row in the record, computed from one state."""

from dataclasses import replace

from needlekit.anatomy.sectors import Location
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.intake.times import are_days_apart
from needlekit.planning.lines import GuideLine
from needlekit.procedure.actions import AcceptNeedle
from needlekit.procedure.advice import Advice, advise
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.current_case import UNKNOWN_GUN, case_of
from needlekit.procedure.doubts import doubt_on_aims, strays, unused_later_scan
from needlekit.procedure.guides import Guide
from needlekit.procedure.needles.placement import (
    Placement,
    followed_aim,
    may_end_outside,
    path_and_guide,
    previous_row,
    propose,
)
from needlekit.procedure.placed_guide import frame_moved_since, guide_in
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import Segmentation, State, new_id
from needlekit.procedure.view import View, terms_of, view_of


def withheld_from(state: State, scan_id: str, target_id: str) -> str:
    """Why the state of the case allows no advice on firing, or nothing.

    `advice.withholding` has the reasons that lie in the needle or the gun.
    """
    if doubt := doubt_on_aims(state):
        return doubt
    if frame_moved_since(state, scan_id):
        return f"the {terms_of(state).guide} has moved since this scan"
    if later := unused_later_scan(state, scan_id):
        return (
            f"{later.name} was scanned later but is not used, and the needle may have moved. "
            "Under Patient, choose its role: Needle, or Other to pass over it"
        )
    if unplaced := [each.name for each in strays(state) if isinstance(each, Segmentation) and each.layers]:
        return f"it is not known on which scan {unplaced[0]} was drawn. Say so under Anatomy"
    if not state.target(target_id).is_active:
        return "its target has been removed"
    return "" if view_of(state, scan_id).target(target_id) else "the target's place in this scan is not confirmed"


def computed_row(state: State, scan_id: str, needle: SeenNeedle, line: GuideLine, placement: Placement) -> Insertion:
    view, planned = view_of(state, scan_id), followed_aim(state, scan_id, placement)
    target, guide = view.target(placement.target_id), guide_in(state, scan_id)
    gun = state.gun_in(scan_id)
    case = replace(case_of(view, (needle,), guide), gun=gun or UNKNOWN_GUN)
    # Today's doubts, such as a frame that has moved since, do not take back the advice that a needle had.
    had_advice = (past := state.past_insertion_in(scan_id)) is not None and not past.withheld
    withheld = "" if had_advice and target else withheld_from(state, scan_id, placement.target_id)
    advice = Advice(withheld) if withheld or target is None else advise(case, needle, target)
    planned_tip_ras = None
    if planned and target and guide and planned.line.kind == guide.kind:
        plan = planned.line
        planned_tip_ras = target.centre_ras - (plan.depth_mm(target.centre_ras) - planned.depth_mm) * plan.direction_ras
    return Insertion(
        new_id(),
        scan_id,
        needle,
        line,
        placement.target_id,
        target.centre_ras if target else None,
        gun,
        planned,
        planned_tip_ras,
        None if target and target.is_systematic else advice.chance,
        advice.risks,
        advice.withheld,
        entered=case.line_held(needle) if line.kind == "freehand" else None,
        guide_name=state.equipment.guide_name,
    )


def notch_location(view: View, row: Insertion) -> Location | None:
    notch_ras = row.notch_ras(view.state.aiming.accuracy.artefact_overshoot_mm)
    return None if notch_ras is None else view.location(notch_ras.mean(axis=0))


def _check_is_of_this_procedure(state: State, scan_id: str) -> None:
    """A needle's hole and depth mean nothing beside a template that lay elsewhere."""
    scan, frames = state.scan(scan_id), state.scans_before(scan_id, ScanRole.FRAME) or state.scans_for(ScanRole.FRAME)
    if state.frame_scan and scan.is_elsewhere_than(frames[-1]):
        raise InputError("This needle was not scanned in the same position as the Z-frame.")
    if are_days_apart(scan.acquired, state.record_acquired):
        raise InputError("This needle was scanned on another day than the procedure in the record.")


def _is_inferred(guide: Guide, line: GuideLine, path_ras: Array, *earlier: Insertion | None) -> bool:
    """Whether the needle's line was only read from the needle itself.

    A template has so few holes that a needle shows which one it went through. `earlier` are rows of this same needle.
    """
    if row := next((each for each in earlier if each and each.line.is_same(line)), None):
        return row.needle.line_is_inferred
    return line.kind != "template" and line.label == guide.line_along(path_ras).label


def accept(state: State, scan_id: str, placement: Placement | None = None) -> AcceptNeedle:
    _check_is_of_this_procedure(state, scan_id)
    (path_ras, guide), placement = path_and_guide(state, scan_id), placement or propose(state, scan_id)
    mark, extent, last = state.marks[scan_id], state.scan(scan_id).extent, previous_row(state, scan_id)
    line = guide.line(placement.hole)
    needle = SeenNeedle(line.label, placement.bevel_deg, path_ras)
    if placement.stylet_out and not ((gun := state.gun_in(scan_id)) and gun.kind == "semi-automatic"):
        raise InputError("Only a semi-automatic gun is scanned with its stylet out.")
    advanced = last if placement.same_insertion and last and last.line.is_same(line) else None
    needle = replace(
        needle,
        voxel_ras=extent.ijk_to_ras[:3, :3] if extent else needle.voxel_ras,
        tip_outside=may_end_outside(state, scan_id),
        one_of_several=mark.found > 1,
        same_insertion=advanced is not None,
        stylet_out=placement.stylet_out,
        line_is_inferred=_is_inferred(guide, line, path_ras, advanced, state.insertion_in(scan_id)),
    )
    row = computed_row(state, scan_id, needle, line, placement)
    return AcceptNeedle(row, notch_location(view_of(state, scan_id), row))
