"""Needles, cores and pathology. `procedure.needles` builds the actions that need computing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from needlekit.anatomy.sectors import Location
from needlekit.errors import InputError, check_range
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions.base import Action
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import MAX_NEEDLES
from needlekit.procedure.record import Core, Insertion, Pathology
from needlekit.procedure.state import Mark, State, having


@dataclass(frozen=True, eq=False)
class AimsShown(Action):
    aims: Mapping[str, Aim]

    def apply(self, state: State, time: str) -> State:
        return replace(state, aims={**state.aims, **self.aims})


@dataclass(frozen=True, eq=False)
class NeedleSearched(Action):
    """The finder's result for a scan. It never replaces a needle that the user has drawn meanwhile."""

    scan_id: str
    mark: Mark

    def apply(self, state: State, time: str) -> State:
        old = state.marks.get(state.scan(self.scan_id).id)
        if old and (not old.is_provisional or state.insertion_in(self.scan_id)):
            return state
        return replace(state, marks={**state.marks, self.scan_id: self.mark})


@dataclass(frozen=True, eq=False)
class MarkNeedle(Action):
    scan_id: str
    mark: Mark
    undoing = "the needle's correction"

    def apply(self, state: State, time: str) -> State:
        return replace(state, marks={**state.marks, state.scan(self.scan_id).id: self.mark})


@dataclass(frozen=True, eq=False)
class SearchAgain(Action):
    scan_id: str
    undoing = "the new search"

    def apply(self, state: State, time: str) -> State:
        marks = {key: mark for key, mark in state.marks.items() if key != self.scan_id}
        links = tuple(link for link in state.links if link.destination != self.scan_id or link.is_approved)
        return replace(state, marks=marks, links=links)


def _with_row(state: State, insertion: Insertion, time: str) -> State:
    """A scan has one row. A correction keeps its place, its time and its cores, which follow it to its target."""
    if (scan := state.scan(insertion.scan_id)).role is not ScanRole.NEEDLE:
        raise InputError(f"{scan.name} is not a needle scan. Change its role first.")
    old, drawn = state.insertion_in(scan.id), state.target(insertion.target_id)
    insertion = replace(insertion, id=old.id, time=old.time) if old else replace(insertion, time=time)
    order = [scan.id for scan in state.scans]
    insertions = tuple(sorted(having(state.insertions, insertion), key=lambda each: order.index(each.scan_id)))
    check_range("The number of needles", len(insertions), 0, MAX_NEEDLES)
    cores = tuple(replace(e, target_id=drawn.id) if e.insertion_id == insertion.id else e for e in state.cores)
    return replace(state, insertions=insertions, cores=cores)


@dataclass(frozen=True, eq=False)
class AcceptNeedle(Action):
    insertion: Insertion
    location: Location | None = None
    """Of its notch, for the cores that a corrected needle has given already."""
    undoing = "the needle's acceptance"

    def apply(self, state: State, time: str) -> State:
        is_new = state.insertion_in(self.insertion.scan_id) is None
        state, drawn = _with_row(state, self.insertion, time), state.target(self.insertion.target_id)
        row = next(each for each in state.insertions if each.scan_id == self.insertion.scan_id)
        cores = tuple(replace(e, location=self.location) if e.insertion_id == row.id else e for e in state.cores)
        state = replace(state, cores=cores)
        if row is not state.insertions[-1]:
            return state  # An earlier needle changes neither the target in hand nor the hole that was chosen for it.
        if is_new and drawn.target.hole:
            state = replace(
                state, targets=having(state.targets, replace(drawn, target=replace(drawn.target, hole=None)))
            )
        return replace(state, selected=drawn.id)


@dataclass(frozen=True, eq=False)
class TakeCore(Action):
    core: Core
    insertion: Insertion | None = None
    """The needle's row as things stand when it is first fired."""
    undoing = "the core"

    def apply(self, state: State, time: str) -> State:
        state = _with_row(state, self.insertion, time) if self.insertion else state
        target_id = state.insertion(self.core.insertion_id).target_id if self.core.insertion_id else self.core.target_id
        core = replace(self.core, target_id=state.target(target_id).id, time=time)
        return replace(state, cores=having(state.cores, core))


@dataclass(frozen=True, eq=False)
class StrikeCore(Action):
    """Removes a core that was recorded by mistake. The report lists the correction."""

    core_id: str
    undoing = "the core's removal"
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        struck = state.core(self.core_id)
        if struck.pathology:
            raise InputError(f"Core {struck.jar} has a pathology result. Clear that first.")
        return replace(state, cores=tuple(core for core in state.cores if core is not struck))


@dataclass(frozen=True, eq=False)
class LabelJar(Action):
    core_id: str
    jar: str
    undoing = "the jar's label"
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        if not self.jar.strip():
            raise InputError("A jar needs a label.")
        return replace(state, cores=having(state.cores, replace(state.core(self.core_id), jar=self.jar.strip())))


@dataclass(frozen=True, eq=False)
class EnterPathology(Action):
    core_id: str
    pathology: Pathology | None
    undoing = "the pathology result"
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        return replace(state, cores=having(state.cores, replace(state.core(self.core_id), pathology=self.pathology)))
