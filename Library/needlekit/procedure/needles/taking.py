"""Taking cores, with a needle's scan or without."""

from dataclasses import replace

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import SelectTarget, TakeCore
from needlekit.procedure.jars import jar_label
from needlekit.procedure.needles.marks import Stage, stage_of
from needlekit.procedure.needles.placement import placement_of
from needlekit.procedure.needles.rows import computed_row, notch_location
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_in
from needlekit.procedure.record import Core
from needlekit.procedure.state import new_id
from needlekit.procedure.view import target_names, view_of


def _jar(procedure: Procedure, target_id: str) -> str:
    """The next jar's label. A number is never used twice, since a struck core's jar may have been labelled."""
    number = sum(isinstance(action, TakeCore) for entry in procedure.journal for action in entry.actions) + 1
    return jar_label(number, target_names(procedure.state)[target_id])


def core_from_needle(procedure: Procedure, scan_id: str) -> TakeCore:
    procedure.refresh()
    state, guide = procedure.state, guide_in(procedure.state, scan_id)
    if (row := state.insertion_in(scan_id)) is None or stage_of(state, scan_id) is Stage.PENDING:
        raise InputError("Accept the needle first.")
    view, renewed = view_of(state, scan_id), None
    if not state.cores_of(row) and guide and guide.offers(row.line) and view.target(row.target_id):
        renewed = computed_row(state, scan_id, row.needle, row.line, placement_of(row))
    core = Core(new_id(), row.target_id, row.id, _jar(procedure, row.target_id), notch_location(view, renewed or row))
    return TakeCore(core, renewed)


def record_core(procedure: Procedure, core: TakeCore) -> None:
    """Record the core, and select the next target that has none. Lesions come before systematic cores."""
    with procedure.changing():
        state, target_id = procedure.state, core.core.target_id
        if any(each.jar.split()[:1] == core.core.jar.split()[:1] for each in state.cores):
            # Another program has just used its number.
            core = replace(core, core=replace(core.core, jar=_jar(procedure, target_id)))
        ids = [each.id for each in state.targets if each.is_active]
        first = ids.index(target_id) + 1 if target_id in ids else 0
        waiting = [each for each in [*ids[first:], *ids[:first]] if each != target_id and not state.cores_from(each)]
        waiting.sort(key=lambda each: state.target(each).target.is_systematic)
        procedure.do(core, *map(SelectTarget, waiting[:1]))


def core_without_scan(procedure: Procedure, target_id: str) -> TakeCore:
    procedure.refresh()
    state, drawn = procedure.state, procedure.state.target(target_id)
    if not drawn.is_active:
        raise InputError(f"{drawn.target.name} is no longer a target.")
    planning = state.latest(ScanRole.PLANNING)
    view = view_of(state, planning.id if planning else drawn.scan_id)
    location = view.location(target.centre_ras) if (target := view.target(target_id)) else None
    return TakeCore(Core(new_id(), target_id, "", _jar(procedure, target_id), location))
