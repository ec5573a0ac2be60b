"""What a case cannot be sure of, and so keeps it from giving aims."""

from needlekit.intake.roles import ScanRole
from needlekit.procedure.placed_guide import frame_moved_since, guide_of, skin_of
from needlekit.procedure.scan_roles import is_same_session
from needlekit.procedure.state import DrawnTarget, Scan, Segmentation, State
from needlekit.procedure.view import as_now, home_of, is_at_desk, last_known, terms_of, today, today_scan, view_of

SLID_MM = 8.0


def strays(state: State) -> list[DrawnTarget | Segmentation]:
    """What was drawn on no scan that can be registered: the user must say where it belongs."""
    planning = state.latest(ScanRole.PLANNING)
    placeable = {scan.id for scan in state.scans_for(ScanRole.PLANNING, ScanRole.NEEDLE, ScanRole.EARLIER)}
    unplaced = view_of(state, planning.id).unplaced if planning else []
    lone = [each for each in unplaced if isinstance(each, Segmentation) or not each.target.shape]
    return [each for each in lone if home_of(state, each.scan_id) not in placeable]


def _unseen_slide_mm(state: State) -> float:
    """How far the targets have moved sideways since the skin was last seen. Breathing hardly moves them that way."""
    scans = state.scans_for(ScanRole.PLANNING, ScanRole.NEEDLE) if skin_of(state) else []
    seen = [s for s in scans if s.role is ScanRole.PLANNING or (s.id in state.skins and not state.skins[s.id].problem)]
    if not seen:
        return 0.0
    then = (last_known if seen[-1].role is ScanRole.NEEDLE else view_of)(state, seen[-1].id)
    pairs = ((each, then.target(each.id)) for each in today(state).targets)
    return max((abs(float(now.centre_ras[0] - old.centre_ras[0])) for now, old in pairs if old), default=0.0)


def unconfirmed_planning(state: State) -> Scan | None:
    """The scan of which the user must confirm that it shows this patient as he lies now.

    That is the planning scan if its tags do not show it, or the latest scan if the frame has moved since.
    """
    planning, frame = state.latest(ScanRole.PLANNING), state.frame_scan
    if planning and not is_at_desk(state) and not is_same_session(planning, frame):
        return planning
    scan = today_scan(state)
    return scan if scan and not scan.is_confirmed and frame_moved_since(state, scan.id) else None


def doubt_on_aims(state: State) -> str:
    """Why no aim may be given at all, or nothing."""
    scan, frame = today_scan(state), state.frame_scan
    if any(not each.is_dismissed for each in state.refusals):
        return "a scan has arrived that may be another patient's"
    if guide_of(state) is None:
        return (
            "there is no planning scan that shows the skin"
            if state.is_freehand
            else f"the {terms_of(state).guide} is not placed"
        )
    if scan and state.is_freehand and scan.is_elsewhere_than(state.scans_for(ScanRole.PLANNING)[-1]):
        return f"{scan.name} was not scanned in the same position as the planning scan"
    if (slide_mm := _unseen_slide_mm(state)) > SLID_MM:
        return f"the patient may have slid {slide_mm:.0f} mm sideways, and the latest scan does not show the skin"
    if scan and frame and scan.is_elsewhere_than(frame):
        return f"{scan.name} was not scanned in the same position as the Z-frame"
    if planning := unconfirmed_planning(state):
        return f"it is not confirmed that {planning.name} shows this patient {as_now(state)}"
    return f"{scan.name} could not be read" if scan and scan.extent is None else ""


def unused_later_scan(state: State, scan_id: str) -> Scan | None:
    """A scan after the latest needle scan that was only guessed to be of no use. It may show the needle elsewhere."""
    scan = state.scan(scan_id)
    unused = (each for each in state.scans_for(ScanRole.OTHER) if each.role_is_guessed and scan is today_scan(state))
    return next((each for each in unused if each.is_rescan_of(scan) and each.shares_frame_with(scan)), None)


def outside_its_scan(state: State, target_id: str) -> bool:
    drawn = state.target(target_id)
    extent = state.scan(drawn.scan_id).extent if drawn.scan_id else None
    return extent is not None and extent.outside_mm(drawn.target.centre_ras) > 0
