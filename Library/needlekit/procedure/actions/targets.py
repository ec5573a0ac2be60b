"""Points, lesions and systematic cores to aim at."""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.procedure.actions.base import Action
from needlekit.procedure.state import DrawnTarget, State, having
from needlekit.procedure.targets import MAX_TARGETS


def _with(state: State, *drawn: DrawnTarget) -> State:
    targets = state.targets
    for each in drawn:
        targets = having(targets, each)
    return replace(state, targets=targets)


@dataclass(frozen=True, eq=False)
class AddTarget(Action):
    drawn: DrawnTarget

    def apply(self, state: State, time: str) -> State:
        state.check_drawn_on(self.drawn.scan_id)
        check_range("The number of targets", sum(each.is_active for each in state.targets) + 1, 0, MAX_TARGETS)
        return _with(state, self.drawn)


@dataclass(frozen=True, eq=False)
class MoveTarget(Action):
    target_id: str
    scan_id: str
    centre_ras: Array
    undoing = "the target's move"

    def apply(self, state: State, time: str) -> State:
        old = state.target(self.target_id)
        state.check_drawn_on(self.scan_id)
        if old.target.shape:
            raise InputError(f"{old.target.name} is a segment. Edit the segment to change it.")
        return _with(state, replace(old, scan_id=self.scan_id, target=replace(old.target, centre_ras=self.centre_ras)))


@dataclass(frozen=True, eq=False)
class RenameTarget(Action):
    target_id: str
    name: str
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        old = state.target(self.target_id)
        return _with(
            state, replace(old, is_renamed=True, target=replace(old.target, name=self.name.strip() or "Target"))
        )


@dataclass(frozen=True, eq=False)
class GradeTarget(Action):
    target_id: str
    pirads: int | None
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        if self.pirads is not None:
            check_range("The PI-RADS score", self.pirads, 1, 5)
        return _with(state, replace(state.target(self.target_id), pirads=self.pirads))


@dataclass(frozen=True, eq=False)
class RemoveTarget(Action):
    """Its needles and cores stay in the record."""

    target_id: str
    undoing = "the target's removal"

    def apply(self, state: State, time: str) -> State:
        return _with(state, replace(state.target(self.target_id), is_removed=True))


@dataclass(frozen=True, eq=False)
class SelectTarget(Action):
    target_id: str
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        # The planning of a systematic core can be undone after it was selected.
        return replace(state, selected=self.target_id) if any(e.id == self.target_id for e in state.targets) else state


@dataclass(frozen=True, eq=False)
class ChooseHole(Action):
    """The user chooses a target's line. The choice holds until a needle is accepted for that target."""

    target_id: str
    hole: str | None
    """The label of any guide's line. None goes back to the advice."""

    def apply(self, state: State, time: str) -> State:
        old = state.target(self.target_id)
        hole = None if self.hole is None else state.equipment.placed(np.eye(4)).line(self.hole).label
        return _with(state, replace(old, target=replace(old.target, hole=hole)))


@dataclass(frozen=True, eq=False)
class LesionsFound(Action):
    """The lesions that the segments now show. Any other lesion is no longer outlined."""

    lesions: tuple[DrawnTarget, ...]

    def apply(self, state: State, time: str) -> State:
        targets = {each.id: replace(each, is_outlined=False) if each.target.shape else each for each in state.targets}
        for found in self.lesions:
            old = targets.get(found.id, found)
            target = replace(
                found.target, name=old.target.name if old.is_renamed else found.target.name, hole=old.target.hole
            )
            targets[found.id] = replace(old, target=target, scan_id=found.scan_id, is_outlined=True)
        return replace(state, targets=tuple(targets.values()))


@dataclass(frozen=True, eq=False)
class SetSystematicCores(Action):
    """Replaces the planned systematic cores. Any that has been taken stays."""

    planned: tuple[DrawnTarget, ...]
    scheme: str = ""
    is_withdrawal: bool = False
    undoing = "the planning of systematic cores"

    def apply(self, state: State, time: str) -> State:
        used = {core.target_id for core in state.cores} | {each.target_id for each in state.insertions}
        kept = tuple(each for each in state.targets if not each.target.is_systematic or each.id in used)
        taken = {each.target.name for each in kept if each.target.is_systematic}
        state = state if any(each.id == state.selected for each in kept) else replace(state, selected="")
        state = _with(replace(state, targets=kept), *(each for each in self.planned if each.target.name not in taken))
        check_range("The number of targets", sum(each.is_active for each in state.targets), 0, MAX_TARGETS)
        return replace(state, cores_scheme=self.scheme, cores_are_withdrawn=self.is_withdrawal)
