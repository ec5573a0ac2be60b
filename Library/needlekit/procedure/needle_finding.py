"""Finds the needle in one of a case's scans, with all that the case knows of where it may be."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.localization.results import FoundNeedle, Hint
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import frame_moved_since, guide_in
from needlekit.procedure.scan_roles import is_same_session
from needlekit.procedure.state import Scan, State
from needlekit.procedure.view import last_known, planning_before
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

SEARCH_RADIUS_MM = 25.0
"""Wider than the finder's default, as one insertion in eight is off by more than 15 mm."""
PLANNING_MARGIN_MM = 30.0
"""The finder is given only this much more of the planning scan, as a whole abdomen would cost it a second."""


def hint_for(procedure: Procedure, scan: Scan) -> Hint | None:
    state = procedure.state
    before = {each.id for each in state.scans_before(scan.id, ScanRole.NEEDLE)}
    tracks_ras = tuple(row.needle.path_ras for row in state.insertions if row.scan_id in before)
    if (planned := _planned_path(state, scan)) is None:
        return Hint(earlier_paths_ras=tracks_ras) if tracks_ras else None
    (path_ras, radius_mm), planning = planned, _needle_free_scan(procedure, scan)
    planning = planning and planning.cropped(path_ras, radius_mm + PLANNING_MARGIN_MM)
    return Hint(path_ras, radius_mm, earlier_paths_ras=tracks_ras, planning=planning)


def _planned_path(state: State, scan: Scan) -> tuple[Array, float] | None:
    """The planned path, and how far from it the tip may be.

    It takes in all targets, as the needle may be for any of them. Freehand paths have nothing in common, so there it is
    the plan for the target in hand.
    """
    guide, targets = guide_in(state, scan.id), last_known(state, scan.id).targets
    if guide is None or not targets:
        return None
    in_hand = next((each for each in targets if each.id == state.selected), targets[0])
    aim = state.aims_before.get(scan.id, {}).get(in_hand.id)
    if guide.kind == "freehand":
        if (label := aim.hole if aim else in_hand.hole) is None:
            return None
        return np.array([guide.line(label).exit_ras, in_hand.centre_ras]), SEARCH_RADIUS_MM
    centres_ras = np.array([target.centre_ras for target in targets])
    middle_ras = (centres_ras.min(axis=0) + centres_ras.max(axis=0)) / 2
    line = guide.line_through(middle_ras)
    if aim:
        line = guide.line_between(middle_ras - line.depth_mm(middle_ras) * aim.line.direction_ras, middle_ras)
    spread_mm = max(float(np.linalg.norm(line.offset_ras(each))) for each in centres_ras)
    return np.array([line.exit_ras, middle_ras]), min(SEARCH_RADIUS_MM + spread_mm, 100)


def _needle_free_scan(procedure: Procedure, scan: Scan) -> Volume | None:
    """The planning scan, if it is in this scan's position. One that came after a needle's scan may hold a needle."""
    state = procedure.state
    if not (planning_id := planning_before(state, scan.id)) or state.scans_before(planning_id, ScanRole.NEEDLE):
        return None
    planning = state.scan(planning_id)
    is_in_place = is_same_session(planning, scan) and not scan.is_elsewhere_than(planning)
    is_usable = is_in_place and not frame_moved_since(state, planning_id) and procedure.has_voxels(planning_id)
    return procedure.volume(planning_id) if is_usable else None


@one_blas_thread
def find_needles(
    scan: Volume, hint: Hint | None, model: Path | None, or_anywhere: bool = False, progress: Progress = no_progress
) -> list[FoundNeedle]:
    """`or_anywhere` searches the whole scan if there is none by the planned path, as a hand may go another way."""
    from needlekit.localization.pipeline import localize  # Slow to import, and needs an optional package.

    try:
        found = localize(scan, hint, model=model, progress=progress)
    except InputError:
        if hint is None or hint.planning is None:
            raise
        # The planning scan is only an aid, and may be blank or too small where the needle lies.
        return find_needles(scan, replace(hint, planning=None), model, or_anywhere, progress)
    if hint and hint.path_ras is not None and or_anywhere and not found:
        return localize(scan, replace(hint, path_ras=None), model=model, progress=progress)
    return found


def warm_up() -> None:
    """Load the finder before it is needed."""
    find_needles(Volume(np.random.default_rng(0).random((16, 32, 32), np.float32), np.eye(4)), None, None)
