"""Guesses each scan's role from its name and its place among the others. The user's own choice always stands."""

import numpy as np

from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import Action, SetRole
from needlekit.procedure.state import Pose, Scan, State

FRAME, PLANNING, NEEDLE, EARLIER, OTHER = ScanRole


def guess_roles(before: State, state: State) -> list[Action]:
    if state.scans is before.scans and state.fits is before.fits:
        return []
    known = {scan.id for scan in before.scans}
    roles = {scan.id: _plain_role(state, scan) for scan in state.scans}
    in_use = [scan for scan in state.scans if roles[scan.id] not in (OTHER, EARLIER)]
    frames = [scan for scan in in_use if roles[scan.id] is FRAME]
    today = next(reversed(frames or in_use), None)
    planning: Scan | None = None
    earlier = [scan for scan in state.scans if roles[scan.id] is EARLIER and _is_free(state, scan)]
    roles |= {scan.id: OTHER for scan in earlier}
    for scan in in_use:
        is_free = _is_free(state, scan) and roles[scan.id] is not FRAME
        if is_free and today and scan.is_elsewhere_than(today) and _is_before(state, scan, today):
            roles[scan.id] = OTHER
            earlier += [scan] * (scan.hint.role is not NEEDLE and scan.role is not NEEDLE)
            continue
        if roles[scan.id] is None:
            roles[scan.id] = _role_by_place(state, scan, planning, frames, scan.id not in known)
        if roles[scan.id] is PLANNING:
            if planning and _is_free(state, planning) and not is_same_session(planning, scan):
                roles[planning.id] = OTHER
                earlier.append(planning)
            elif (
                planning
                and planning.hint.role is None
                and planning.role_is_guessed
                and not _is_drawn_on(state, planning)
            ):
                roles[planning.id] = OTHER
            planning = scan
    # Of an earlier study's series, one is registered. What is drawn on the others goes with it.
    chosen = [scan for scan in state.scans_for(EARLIER) if not scan.role_is_guessed]
    for scan in earlier:
        study = [each for each in earlier if each is scan or each.shares_frame_with(scan)]
        if not any(scan.shares_frame_with(each) for each in chosen):
            roles[max(study, key=lambda each: _likeness_to_planning(state, each)).id] = EARLIER
    return [SetRole(scan.id, roles[scan.id] or OTHER, True) for scan in state.scans if roles[scan.id] is not scan.role]


def is_same_session(planning: Scan, other: Scan | None) -> bool:
    """Whether the tags show it, or the user has said so."""
    return planning.is_confirmed or (other is not None and planning.shares_frame_with(other))


def _is_free(state: State, scan: Scan) -> bool:
    return scan.role_is_guessed and not state.insertion_in(scan.id)


def _is_before(state: State, scan: Scan, other: Scan) -> bool:
    return state.scans.index(scan) < state.scans.index(other)


def _is_drawn_on(state: State, scan: Scan) -> bool:
    drawn = [*(each.scan_id for each in state.segmentations), *(each.scan_id for each in state.targets)]
    return scan.id in drawn or any(
        link.is_approved and scan.id in (link.source, link.destination) for link in state.links
    )


def _plain_role(state: State, scan: Scan) -> ScanRole | None:
    if not _is_free(state, scan):
        return scan.role
    if isinstance(state.fits.get(scan.id), Pose):
        return FRAME
    # A protocol may call today's scan "diagnostic".
    frame = state.latest(FRAME)
    return None if scan.hint.role is EARLIER and frame and scan.shares_frame_with(frame) else scan.hint.role


def _role_by_place(state: State, scan: Scan, planning: Scan | None, frames: list[Scan], is_new: bool) -> ScanRole:
    if planning is None:
        return PLANNING if scan.extent else OTHER
    if scan.role is NEEDLE or (scan.role is PLANNING and not is_new):
        return scan.role
    frame_between = any(_is_before(state, planning, frame) and _is_before(state, frame, scan) for frame in frames)
    if frame_between and scan.extent and not is_same_session(planning, frames[-1]):
        return PLANNING
    if (
        is_new
        and (frames or state.given_pose or state.is_freehand)
        and any(target.is_active for target in state.targets)
    ):
        return NEEDLE
    is_better = _likeness_to_planning(state, scan) > _likeness_to_planning(state, planning)
    is_open = planning.role_is_guessed and planning.hint.role is None
    return PLANNING if (is_better and is_open) or _repeats(scan, planning) else OTHER


def _repeats(scan: Scan, planning: Scan) -> bool:
    """A planning scan is repeated when the patient has moved, so the repeat is the one to plan on."""
    is_alike = _is_axial_t2(scan) or scan.name.partition(": ")[2] == planning.name.partition(": ")[2]
    return is_alike and scan.extent is not None and scan.is_rescan_of(planning) and scan.shares_frame_with(planning)


def _is_axial(scan: Scan) -> bool:
    if scan.extent is None:
        return False
    edges_mm = scan.extent.ijk_to_ras[:3, :3].T
    return bool(np.argmax(np.abs(edges_mm[np.argmax(np.linalg.norm(edges_mm, axis=1))])) == 2)


def _is_axial_t2(scan: Scan) -> bool:
    return "t2" in scan.name.lower() and _is_axial(scan)


def _likeness_to_planning(state: State, scan: Scan) -> tuple[bool, ...]:
    if scan.extent is None:
        return ()
    return (
        any(link.is_approved and link.source == scan.id for link in state.links),
        _is_axial_t2(scan),
        _is_drawn_on(state, scan),
        _is_axial(scan),
    )
