"""The guide as it lies in a case: a template or an angled guide by its frame, or freehand by the skin."""

import math

import numpy as np

from needlekit.anatomy.body_surface import BodySurface
from needlekit.arrays import Array
from needlekit.intake.roles import ScanRole
from needlekit.planning.lines import GuideKind
from needlekit.procedure.angled import AngledGuide
from needlekit.procedure.freehand import Freehand, Lying
from needlekit.procedure.guides import Guide
from needlekit.procedure.skins import MOVED_SKIN_MM, segmented_skin
from needlekit.procedure.state import Equipment, Pose, ScannedSkin, State
from needlekit.procedure.template import GLAND_DEPTH_MM, Template
from needlekit.procedure.view import last_known, today, view_of
from needlekit.reuse import reusing

MOVED_FRAME_MM = 3.0
"""Where two scans of the frame put a hole's line this far apart at the gland, the patient may have moved too."""


def skin_of(state: State, until_id: str = "") -> ScannedSkin | None:
    """The skin in a freehand case, or None until it has been looked for. One that the user outlined needs no check."""
    if not (state.is_freehand and state.latest(ScanRole.PLANNING) and (scan := state.skin_scan(until_id))):
        return None
    view = view_of(state, scan.id)
    surface = segmented_skin(view.anatomy, view.tissues) if scan.role is not ScanRole.NEEDLE else None
    return ScannedSkin(surface, is_checked=True) if surface else state.skins.get(scan.id)


def skin_point_of(state: State) -> Array | None:
    """The point that the user placed on the skin, unless the patient may have moved since."""
    aiming, plannings = state.aiming, state.scans_for(ScanRole.PLANNING)
    if aiming.skin_ras is None or not plannings:
        return aiming.skin_ras
    own = state.scan(aiming.skin_scan_id) if aiming.skin_scan_id else plannings[0]
    newest = (state.skin_scan() if state.is_freehand else None) or plannings[-1]
    if state.scans.index(newest) > state.scans.index(own):
        return None
    # A slide along the table leaves the skin's outline as it was, and looks like a breath.
    then = last_known(state, own.id) if own.role is ScanRole.NEEDLE else view_of(state, own.id)
    pairs = ((each, then.target(each.id)) for each in today(state).targets if state.is_freehand)
    has_moved = any(math.dist(now.centre_ras, old.centre_ras) > MOVED_SKIN_MM for now, old in pairs if old)
    return None if has_moved else aiming.skin_ras


def pose_of(state: State) -> Pose | None:
    """Where the frame lies. A new scan of the frame replaces the earlier pose, even if the new one does not fit."""
    if state.is_freehand:
        return None
    scan = state.frame_scan
    fit = state.given_pose or (state.fits.get(scan.id) if scan else None)
    return fit if isinstance(fit, Pose) else None


def tagged_lying(state: State) -> Lying | None:
    return planning.lying if (planning := state.latest(ScanRole.PLANNING)) else None


def lying_of(state: State) -> Lying:
    return state.aiming.lying or tagged_lying(state) or "supine"


def guide_of(state: State) -> Guide | None:
    if skin := skin_of(state):
        return _freehand(skin.surface, lying_of(state))
    return _placed(state.equipment, pose) if (pose := pose_of(state)) else None


def unchecked_guide(state: State) -> str:
    """What the user has yet to check by eye, or nothing."""
    if state.is_freehand:
        return "" if (skin := skin_of(state)) and (skin.is_checked or skin.problem) else "the skin"
    return "" if (pose := pose_of(state)) and pose.is_checked else "the frame's registration"


def guide_in(state: State, scan_id: str) -> Guide | None:
    """The guide as it lay when that scan was taken. The frame, or the skin, may have moved since."""
    if skin := skin_of(state, scan_id):
        return _freehand(skin.surface, lying_of(state))
    frames = state.scans_before(scan_id, ScanRole.FRAME)
    if not (state.frame_scan and frames) or not isinstance(pose := state.fits.get(frames[-1].id), Pose):
        return guide_of(state)
    return _placed(state.equipment, pose)


def frame_moved_since(state: State, scan_id: str) -> bool:
    if state.is_freehand:
        return False
    then, now = guide_in(state, scan_id), guide_of(state)
    return then is not None and now is not None and then is not now and _lie_apart(then, now)


@reusing(8)
def _lie_apart(then: Guide, now: Guide) -> bool:
    lines = list(map(then.line_through, then.exits_ras))
    shifts_ras = [line.point_ras(GLAND_DEPTH_MM) - now.line(line.label).point_ras(GLAND_DEPTH_MM) for line in lines]
    return bool(np.linalg.norm(shifts_ras, axis=1).max() > MOVED_FRAME_MM)


def _placed(equipment: Equipment, pose: Pose) -> Guide:
    """The placed guide. It stays the same object when only the gun changes, so what was derived from it is kept."""
    return _guide(equipment.guide_kind, equipment.template, equipment.angled, pose.frame_to_ras, pose.error95_mm)


@reusing(8)
def _guide(kind: GuideKind, template: Template, angled: AngledGuide, frame_to_ras: Array, error95_mm: float) -> Guide:
    return Equipment(template=template, guide_kind=kind, angled=angled).placed(frame_to_ras, error95_mm)


@reusing(8)
def _freehand(skin: BodySurface, lying: Lying) -> Guide:
    return Freehand(skin, lying)
