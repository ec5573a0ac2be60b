"""The frame, the guide, the skin and the gun."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions.base import Action
from needlekit.procedure.state import Equipment, Pose, ScannedSkin, State
from needlekit.registration.pose import check_rigid


def _has_same_lines(first: Equipment, second: Equipment) -> bool:
    return first.guide_kind == second.guide_kind and all(
        np.array_equal(getattr(one, each.name), getattr(other, each.name))
        for one, other in ((first.template, second.template), (first.angled, second.angled))
        for each in fields(one)
    )


def _without_own_lines(state: State) -> State:
    return replace(state, targets=tuple(replace(e, target=replace(e.target, hole=None)) for e in state.targets))


@dataclass(frozen=True, eq=False)
class SetEquipment(Action):
    """Changes the `Equipment` fields that the dictionary names."""

    changes: Mapping[str, Any]

    def apply(self, state: State, time: str) -> State:
        old = state.equipment
        state = replace(state, equipment=replace(old, **self.changes))
        if not np.array_equal(state.equipment.frame.rods_mm, old.frame.rods_mm):
            state = replace(state, fits={})
        if not _has_same_lines(state.equipment, old):
            state = replace(_without_own_lines(state), aims={}, aims_before={})
        return state


@dataclass(frozen=True, eq=False)
class FrameFitted(Action):
    scan_id: str
    fit: Pose | str
    """The pose, or why the frame does not fit."""

    def apply(self, state: State, time: str) -> State:
        return replace(state, fits={**state.fits, state.scan(self.scan_id).id: self.fit})


@dataclass(frozen=True, eq=False)
class GivePose(Action):
    """Places the guide with no scan of the frame, as a robot can. None goes back to the scan."""

    pose: Pose | None

    def apply(self, state: State, time: str) -> State:
        if self.pose:
            check_rigid(self.pose.frame_to_ras)
        return replace(state, given_pose=self.pose and replace(self.pose, is_checked=True))


@dataclass(frozen=True, eq=False)
class CheckFrame(Action):
    """The user has seen the drawn rods lie on the bright ones."""

    def apply(self, state: State, time: str) -> State:
        scan = state.latest(ScanRole.FRAME)
        if scan is None or not isinstance(fit := state.fits.get(scan.id), Pose):
            raise InputError("There is no registered frame to check.")
        return replace(state, fits={**state.fits, scan.id: replace(fit, is_checked=True)})


@dataclass(frozen=True, eq=False)
class SkinFound(Action):
    scan_id: str
    skin: ScannedSkin

    def apply(self, state: State, time: str) -> State:
        state = replace(state, skins={**state.skins, state.scan(self.scan_id).id: self.skin})
        # An entry that the user chose on the former skin would now lie in the air, or in the body.
        return _without_own_lines(state) if state.is_freehand and len(self.skin.surface.points_ras) else state


@dataclass(frozen=True, eq=False)
class CheckSkin(Action):
    """The user has seen the drawn skin lie on the patient's."""

    def apply(self, state: State, time: str) -> State:
        scan = state.skin_scan()
        if scan is None or scan.id not in state.skins:
            raise InputError("There is no skin to check.")
        return replace(state, skins={**state.skins, scan.id: replace(state.skins[scan.id], is_checked=True)})
