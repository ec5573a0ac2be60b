"""Segmentations, and what their segments are."""

from dataclasses import dataclass, replace

from needlekit.planning.tissues import Tissue
from needlekit.procedure.actions.base import Action
from needlekit.procedure.state import Segmentation, State, having


def _with(state: State, segmentation: Segmentation) -> State:
    return replace(state, segmentations=having(state.segmentations, segmentation))


@dataclass(frozen=True, eq=False)
class SetSegmentation(Action):
    """Adds a segmentation, or edits one. Each segment that it had before keeps the tissue that the user chose."""

    segmentation: Segmentation

    def apply(self, state: State, time: str) -> State:
        state.check_drawn_on(self.segmentation.scan_id)
        old = {s.id: s for each in state.segmentations if each.id == self.segmentation.id for s in each.segments}
        segments = tuple(
            replace(each, tissue=each.tissue or old[each.id].tissue, error_mm=old[each.id].error_mm)
            if each.id in old
            else each
            for each in self.segmentation.segments
        )
        return _with(state, replace(self.segmentation, segments=segments))


@dataclass(frozen=True, eq=False)
class RemoveSegmentation(Action):
    segmentation_id: str

    def apply(self, state: State, time: str) -> State:
        return replace(state, segmentations=tuple(e for e in state.segmentations if e.id != self.segmentation_id))


@dataclass(frozen=True, eq=False)
class UseSegmentation(Action):
    segmentation_id: str
    is_used: bool

    def apply(self, state: State, time: str) -> State:
        return _with(state, replace(state.segmentation(self.segmentation_id), is_used=self.is_used))


@dataclass(frozen=True, eq=False)
class ChooseTissue(Action):
    segmentation_id: str
    segment_id: str
    tissue: Tissue | None
    """None goes back to what the name suggests."""

    def apply(self, state: State, time: str) -> State:
        old = state.segmentation(self.segmentation_id)
        segments = tuple(replace(e, tissue=self.tissue) if e.id == self.segment_id else e for e in old.segments)
        return _with(state, replace(old, segments=segments))


@dataclass(frozen=True, eq=False)
class OutliningTried(Action):
    scan_id: str
    remark: str | None
    """What the outlining had to say. None asks for the scan to be outlined."""

    def apply(self, state: State, time: str) -> State:
        return replace(state, outlining={**state.outlining, self.scan_id: self.remark})


@dataclass(frozen=True, eq=False)
class ApproveOutlines(Action):
    segmentation_id: str
    undoing = "the approval of the outlines"

    def apply(self, state: State, time: str) -> State:
        return _with(state, replace(state.segmentation(self.segmentation_id), is_estimate=False))


@dataclass(frozen=True, eq=False)
class AssignToScan(Action):
    """The scan on which some segmentations and points were drawn has become known."""

    ids: tuple[str, ...]
    scan_id: str

    def apply(self, state: State, time: str) -> State:
        scan_id = state.scan(self.scan_id).id
        segmentations = tuple(replace(e, scan_id=scan_id) if e.id in self.ids else e for e in state.segmentations)
        targets = tuple(replace(e, scan_id=scan_id) if e.id in self.ids else e for e in state.targets)
        return replace(state, segmentations=segmentations, targets=targets)


class ChooseDrawnOn(AssignToScan):
    """It is the user who has said so."""

    undoing = "the choice of the scan that was drawn on"
