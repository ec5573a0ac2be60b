"""What is done, and what waits for the user."""

from needlekit.intake.roles import ScanRole
from needlekit.procedure.doubts import doubt_on_aims, strays
from needlekit.procedure.placed_guide import guide_of, unchecked_guide
from needlekit.procedure.state import Link, Scan, Segmentation, State
from needlekit.procedure.steps.prompt import Step
from needlekit.procedure.view import planning_before, today, view_of


def done_steps(state: State) -> set[Step]:
    guide, view = guide_of(state), today(state)
    planning = state.latest(ScanRole.PLANNING)
    planned = view_of(state, planning.id) if planning else view
    is_done = {
        Step.PATIENT: guide and planning and not doubt_on_aims(state),
        Step.GUIDE: is_guide_ready(state),
        Step.ANATOMY: planned.anatomy.names and not (estimates(state) or strays(state) or earlier_link_in_doubt(state)),
        Step.TARGETS: planned.targets and all(each.id in state.aims for each in planned.targets),
        Step.NEEDLES: state.cores and all(state.cores_from(each.id) for each in state.targets if each.is_active),
        Step.REPORT: state.closed,
    }
    return {step for step, holds in is_done.items() if holds}


def is_guide_ready(state: State) -> bool:
    gun = state.equipment.gun
    return bool(not unchecked_guide(state) and gun and gun.confirmed)


def estimates(state: State) -> list[Segmentation]:
    return [each for each in state.segmentations if each.is_used and each.is_estimate]


def earlier_link_in_doubt(state: State) -> tuple[Scan, Link | None] | None:
    """A scan from before the planning scan that has no approved route to it, and its registration so far."""
    if (planning := state.latest(ScanRole.PLANNING)) is None:
        return None
    view, previous = view_of(state, planning.id), planning_before(state, planning.id)
    sources = state.scans_for(ScanRole.EARLIER)
    if (
        previous
        and view.route_from(previous) is None
        and (view_of(state, previous).targets or view_of(state, previous).anatomy.names)
    ):
        sources.append(state.scan(previous))
    if previous:
        reached = view_of(state, previous)
        sources = [scan for scan in sources if scan.id == previous or reached.route_from(scan.id) is None]
    doubted = (scan for scan in reversed(sources) if view.route_from(scan.id) is None)
    return next(((scan, state.link(scan.id, planning.id)) for scan in doubted), None)


def gland_link(state: State, scan: Scan) -> Link | None:
    """The gland's registration to a scan: the approved one, or else the one that waits for the user."""
    links = [link for link in state.links if link.destination == scan.id]
    return max(links, key=lambda link: (link.is_approved, link.motion is not None), default=None)
