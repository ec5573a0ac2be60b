"""Keeps a case's segmentations and the scene's in step. A segmentation's node stays where it was drawn."""

from dataclasses import replace
from typing import Any

import numpy as np

from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import LabelLayer
from needlekit.field_of_view import FieldOfView
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import (
    AssignToScan,
    ChooseDrawnOn,
    RemoveSegmentation,
    SetSegmentation,
    UseSegmentation,
)
from needlekit.procedure.case_anatomy import named_segments
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import NO_SCAN, Segment, Segmentation, new_id
from needlekit.procedure.view import View, home_of
from needlekit.reuse import is_same, reusing
from needlekit.scene.case_nodes import case_of_node, nodes_by_thing, tag, thing_of_node
from needlekit.scene.case_scans import ScanNodes
from needlekit.scene.changes import stamp
from needlekit.scene.outputs import Outputs, users_nodes
from needlekit.scene.segmentations import error_mm, layers_by_id, role_hints, segment_names, set_layers

CARRIED = "CarriedAnatomy"


def segments_of(node: Any) -> tuple[Segment, ...]:
    """They are read again only after a change, since reading their tags at each event would slow a drag."""
    segmentation = node.GetSegmentation()
    times = tuple((each, segmentation.GetSegment(each).GetMTime()) for each in segmentation.GetSegmentIDs())
    return _read_segments(node, node.GetName(), node.GetStorageNodeID(), times)


@reusing(8)
def _read_segments(node: Any, *_changes_with: Any) -> tuple[Segment, ...]:
    hints, stored = role_hints(node), node.GetSegmentation().GetSegment
    return tuple(
        Segment(key, name, tuple(stored(key).GetColor()), hints.get(key), error_mm=error_mm(stored(key)))
        for key, name in segment_names(node).items()
    )


def _stamps(node: Any) -> tuple[Any, Any]:
    _, content, placement = stamp(node)
    return ([each[1:] for each in content], placement), (node.GetName(), segments_of(node))


def _is_on_grid(layer: LabelLayer, extent: FieldOfView) -> bool:
    """Whether its voxels are the scan's own, in any order of the axes."""
    to_scan = np.linalg.solve(extent.ijk_to_ras, layer.labels.ijk_to_ras)
    is_aligned = np.allclose(to_scan, to_scan.round(), atol=0.02) and abs(round(np.linalg.det(to_scan))) == 1
    return is_aligned and not extent.outside_mm(FieldOfView.of(layer.labels).centre_ras)


class SegmentationNodes:
    def __init__(self, scene: Any, procedure: Procedure, scans: ScanNodes) -> None:
        self.scene, self.procedure, self._scans = scene, procedure, scans
        self._synced = {key: _stamps(node) for key, node in self.nodes().items()}
        self._was_shown: dict[str, bool] = {}
        self._carried: tuple[Any, ...] = ()
        self._scans_tried: tuple[Any, ...] = ()

    def nodes(self) -> dict[str, Any]:
        known = {each.id for each in self.procedure.state.segmentations}
        nodes = nodes_by_thing(users_nodes(self.scene, "vtkMRMLSegmentationNode"), self.procedure.id)
        return {key: node for key, node in nodes.items() if key in known}

    def used_nodes(self) -> list[Any]:
        nodes = self.nodes()
        return [nodes[each.id] for each in self.procedure.state.segmentations if each.is_used and each.id in nodes]

    def use(self, node: Any, is_used: bool = True) -> None:
        """Use a segmentation node or set it aside. It may be one that came with another case."""
        if (key := thing_of_node(node, self.procedure.id)) in self.nodes():
            self.procedure.do(UseSegmentation(key, is_used))
        elif is_used:
            self._take(node)

    def read(self) -> None:
        state, nodes = self.procedure.state, self.nodes()
        for old in state.segmentations:
            if (node := nodes.get(old.id)) is None:
                if self._synced.pop(old.id, None):
                    self.procedure.do(RemoveSegmentation(old.id))
            elif (stamps := _stamps(node)) != (before := self._synced[old.id]):
                self._synced[old.id] = stamps
                layers = old.layers if stamps[0] == before[0] else tuple(layers_by_id(node))
                self.procedure.do(
                    SetSegmentation(replace(old, name=node.GetName(), segments=segments_of(node), layers=layers))
                )
        for node in users_nodes(self.scene, "vtkMRMLSegmentationNode"):
            is_free = not case_of_node(node) or thing_of_node(node, self.procedure.id) not in ("", *self.nodes())
            if is_free and not self.procedure.state.has_stranger:
                self._take(node)
        self._find_scans()

    def _take(self, node: Any) -> None:
        tag(node, self.procedure.id)  # One that cannot be read is not tried again and again.
        layers = tuple(layers_by_id(node))
        new = Segmentation(new_id(), node.GetName(), self._scan_of(node, layers), segments_of(node), layers)
        self.procedure.do(SetSegmentation(new))
        tag(node, self.procedure.id, new.id)
        self._synced[new.id] = _stamps(node)

    def _find_scans(self) -> None:
        """Find the scan of each segmentation that came before its scan, or was empty."""
        state, nodes = self.procedure.state, self.nodes()
        if is_same(self._scans_tried, tried := (state.scans, state.segmentations)):
            return
        self._scans_tried = tried
        for each in state.segmentations:
            is_open = each.scan_id == NO_SCAN and each.id in nodes and not self._was_left_to_user(each.id)
            if is_open and (scan_id := self._scan_of(nodes[each.id], each.layers)):
                self.procedure.do(AssignToScan((each.id,), scan_id))

    def _was_left_to_user(self, segmentation_id: str) -> bool:
        """After he has undone his choice, the node may still name the scan that he chose."""
        done = (action for entry in self.procedure.journal for action in entry.actions)
        return any(isinstance(action, ChooseDrawnOn) and segmentation_id in action.ids for action in done)

    def _scan_of(self, node: Any, layers: tuple[LabelLayer, ...]) -> str:
        """The scan that a segmentation was drawn on in Slicer, or else the only one on whose grid it lies."""
        state = self.procedure.state
        if scan := self._scans.scan_of(node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())):
            return scan.id
        filled = [layer for layer in layers if layer.names]
        matches = [
            s for s in state.scans if s.extent and filled and all(_is_on_grid(each, s.extent) for each in filled)
        ]
        homes = {home_of(state, scan.id) for scan in matches if scan.role is not ScanRole.NEEDLE}
        mains = [each for each in homes if state.scan(each).role in (ScanRole.PLANNING, ScanRole.EARLIER)]
        candidates = mains or [*homes] or [scan.id for scan in matches]
        return candidates[0] if len(candidates) == 1 else NO_SCAN

    def write(self, view: View, outputs: Outputs) -> None:
        """`view` is of the scan that is shown. What was drawn elsewhere is hidden, and a carried copy is drawn."""
        state, nodes, carried = self.procedure.state, self.nodes(), []
        for each in state.segmentations:
            if each.id not in self._synced:
                nodes[each.id] = self._make(each)
            route = view.route_from(each.scan_id)
            # One of no known scan is left in view, for the user to see where it belongs.
            is_shown = route == () or (route is None and each.scan_id == NO_SCAN)
            if (
                each.is_used
                and each.id in nodes
                and self._was_shown.get(each.id, True if is_shown and not state.links else None) != is_shown
            ):
                nodes[each.id].SetDisplayVisibility(is_shown)
            self._was_shown[each.id] = is_shown
            carried += [each] * bool(route and each.is_used)
        wanted = (view.anatomy, outputs.get(CARRIED)) if carried else ()
        if not is_same(self._carried, wanted) or (not carried and outputs.get(CARRIED)):
            self._draw_carried(view, carried, outputs)
            self._carried = (view.anatomy, outputs.get(CARRIED)) if carried else ()

    def _make(self, segmentation: Segmentation) -> Any:
        node = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", segmentation.name)
        if segmentation.scan_id and self.procedure.has_voxels(segmentation.scan_id):
            node.SetReferenceImageGeometryParameterFromVolumeNode(self._scans.node(segmentation.scan_id))
        looks = {each.id: (each.name, each.colour) for each in segmentation.segments}
        set_layers(node, segmentation.layers, looks, in_3d=True)
        tag(node, self.procedure.id, segmentation.id)
        self._synced[segmentation.id] = _stamps(node)
        return node

    def _draw_carried(self, view: View, sources: list[Segmentation], outputs: Outputs) -> None:
        if not sources:
            outputs.clear([CARRIED])
            return
        state = self.procedure.state
        names = named_segments(state.segmentations, state.settings.tissues)[0]
        looks = {names[each.id, s.id]: (names[each.id, s.id], s.colour) for each in sources for s in each.segments}
        # Fat and muscle would only crowd the organs.
        roles = {name: view.tissues.role(name) for name in looks}
        looks = {
            name: look for name, look in looks.items() if roles[name] is Role.BONE or not roles[name].stays_with_pelvis
        }
        here = {
            id(layer.labels.voxels): layer.labels
            for each in state.segmentations
            if view.route_from(each.scan_id) == ()
            for layer in each.layers
        }
        layers = [layer for layer in view.anatomy.layers if id(layer.labels.voxels) not in here]
        node = outputs.node(CARRIED, "vtkMRMLSegmentationNode", "Anatomy carried to this scan")
        set_layers(node, [layer.renamed({name: name for name in looks}) for layer in layers], looks)
        node.SetSelectable(False)
