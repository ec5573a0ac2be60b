"""The frame, the template and the gun."""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions.base import Action
from needlekit.procedure.state import Equipment, Pose, State
from needlekit.registration.pose import check_rigid


@dataclass(frozen=True, eq=False)
class SetEquipment(Action):
    """A dictionary of the `Equipment` fields that change."""

    changes: dict[str, object]

    def apply(self, state: State, time: str) -> State:
        old: Equipment = state.equipment
        state = replace(state, equipment=replace(old, **self.changes))  # type: ignore[arg-type]
        if not np.array_equal(state.equipment.frame.rods_mm, old.frame.rods_mm):
            state = replace(state, fits={})
        if "template" in self.changes:
            targets = tuple(replace(each, target=replace(each.target, hole=None)) for each in state.targets)
            state = replace(state, targets=targets, aims={})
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
    """In place of a frame's scan, as from a robot. None goes back to the scan."""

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
