"""The gland's position as the user gives it, where the scans could not be matched."""

from dataclasses import replace

import numpy as np

from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions.scans import LinkByHand
from needlekit.procedure.routes import rigid_motion
from needlekit.procedure.state import Link, State
from needlekit.procedure.view import View, home_of, planning_before
from needlekit.registration.pose import rigid

BY_HAND_ERROR_MM = 2.0


def known_shift(state: State, scan_id: str, target_id: str) -> Link | None:
    """The registration, approved or not, by which the target is drawn on that scan."""
    found = (link for link in state.links if link.destination == scan_id and link.motion is not None)
    return next((link for link in found if View(state, link.source).target(target_id)), None)


def place_by_hand(state: State, scan_id: str, target_id: str, centre_ras: Array | None = None) -> LinkByHand:
    """The user puts a target where it lies in a scan, or with no point confirms its last known place."""
    drawn, roles = state.target(target_id), (ScanRole.PLANNING, ScanRole.NEEDLE)
    if (replaced := known_shift(state, scan_id, target_id)) and centre_ras is None:
        raise InputError(f"{replaced.sentence} If that is wrong, place {drawn.target.name} where it lies.")
    # Not through the registration that is being replaced.
    apart = replace(state, links=tuple(link for link in state.links if scan_id not in (link.source, link.destination)))
    home, on_table = home_of(state, drawn.scan_id), {scan.id for scan in state.scans_for(*roles)}
    if home == scan_id:
        raise InputError(f"{drawn.target.name} was placed on this scan. Choose another target to place or confirm.")
    sources = [*(scan.id for scan in reversed(state.scans_before(scan_id, *roles))), *({home} & on_table)]
    source = next((view for each in sources if (view := View(apart, each)).target(target_id)), None)
    if source is None or (target := source.target(target_id)) is None:
        # One point cannot say how another visit's scan is turned and deformed.
        raise InputError(
            f"{drawn.target.name} is not on a scan of this visit. Register its scan, or add a target on this one."
        )
    planning = planning_before(state, scan_id)
    shift_ras = np.zeros(3) if centre_ras is None else centre_ras - target.centre_ras
    motion, origin = rigid(np.zeros(3), shift_ras), source.scan_id
    route = source.route_from(planning) if planning else None
    if route is not None and not any(link.is_warp for link, _ in route):
        # One link from the planning scan, so that errors do not add up from scan to scan.
        motion, origin = motion @ rigid_motion(route), planning
    how = "confirmed" if centre_ras is None else f"placed {in_words(shift_ras)} of its last place"
    sentence = f"{target.name} was {how} by hand." + (f" This replaced: {replaced.sentence}" if replaced else "")
    return LinkByHand(Link(origin, scan_id, motion, sentence, error_mm=BY_HAND_ERROR_MM))
