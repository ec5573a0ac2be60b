"""Keeps a case's point targets and the scene's one list of targets in step."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from needlekit.arrays import Array
from needlekit.procedure.actions import AddTarget, AssignToScan, MoveTarget, RemoveTarget, RenameTarget, SelectTarget
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import NO_SCAN, DrawnTarget, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.view import target_names
from needlekit.scene.case_nodes import case_of_node, point_of_target, tag, tag_point, target_of_point
from needlekit.scene.case_scans import ScanNodes
from needlekit.scene.geometry import placed_indices, points_ras
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import add_point_list
from needlekit.scene.scans import shown_volume

LIST_ROLE = "Targets"
MOVED_MM = 1e-3
LIKELY_NAME = re.compile("(?!.*entry).*(target|lesion)", re.IGNORECASE)


def is_point(drawn: DrawnTarget) -> bool:
    return drawn.is_active and drawn.target.shape is None and not drawn.target.is_systematic


class TargetList:
    """Each control point is tagged with its target's ID. It lies where its target does in the scan that is shown."""

    def __init__(self, owner: Any, procedure: Procedure, scans: ScanNodes) -> None:
        self._owner, self.scene, self.procedure, self._scans = owner, owner.GetScene(), procedure, scans
        known = {each.id for each in procedure.state.targets}
        self._synced = {key: point for key, point in self._points().items() if key in known}
        """By target: the position and label when the list and the case last agreed."""
        self._placed_on: dict[str, Any] = {}
        """By target: the volume that was shown when it was placed, until the case has that scan."""

    @property
    def node(self) -> Any:
        node = self._owner.GetNodeReference(LIST_ROLE)
        return node if node and case_of_node(node) == self.procedure.id else None

    def made(self) -> Any:
        if self.node is None:
            self._bind(add_point_list(self.scene, "Target"))
        return self.node

    def was_just_added(self, target_id: str) -> bool:
        return any(
            isinstance(each, AddTarget) and each.drawn.id == target_id for each in self.procedure.journal[-1].actions
        )

    def use(self, node: Any) -> None:
        """Make another point list the case's targets. The cores of the earlier targets stay in the record."""
        if node == self.node:
            return
        if old := self.node:
            old.SetDisplayVisibility(False)
        self._bind(node)
        self.read(is_loaded=True)
        self.procedure.do(*map(SelectTarget, list(self._points())[:1]))

    def _bind(self, node: Any) -> None:
        self._owner.SetNodeReferenceID(LIST_ROLE, node and node.GetID())
        if node:
            tag(node, self.procedure.id)
            node.SetDisplayVisibility(True)

    def _points(self) -> dict[str, tuple[Array, str]]:
        node = self.node
        points: dict[str, tuple[Array, str]] = {}
        for index, point_ras in zip(placed_indices(node), points_ras(node), strict=True):
            if target_of_point(node, index) in ("", *points):
                tag_point(node, index, new_id())  # It is new, or was copied.
            points[target_of_point(node, index)] = point_ras, node.GetNthControlPointLabel(index)
        return points

    def read(self, is_loaded: bool = False) -> None:
        """Take the list's edits into the case. The points of a list that `is_loaded` belong to no known scan."""
        if self.node is None and not is_loaded and not self._synced and not self.procedure.state.has_stranger:
            lists = (each for each in users_nodes(self.scene, "vtkMRMLMarkupsFiducialNode") if not case_of_node(each))
            if likely := [each for each in lists if LIKELY_NAME.match(each.GetName())]:
                self.use(likely[-1])
        points, shown = self._points(), None if is_loaded else self._scans.shown()
        scan_id = shown.id if shown else NO_SCAN
        if gone := [key for key in self._synced if key not in points]:
            self._synced = {key: point for key, point in self._synced.items() if key in points}
            self.procedure.do(*map(RemoveTarget, gone))
        for key, (point_ras, label) in points.items():
            if key not in self._synced:
                key = self._add(key, Target(label or "Target", point_ras), scan_id, is_loaded)
            else:
                old_ras, old_label = self._synced[key]
                self._synced[key] = point_ras, label
                if np.abs(point_ras - old_ras).max() <= MOVED_MM:
                    self.procedure.do(*[RenameTarget(key, label)] * (label != old_label))
                    continue
                self.procedure.do(
                    MoveTarget(key, scan_id, point_ras), *[RenameTarget(key, label)] * (label != old_label)
                )
            self._synced[key] = point_ras, label
            self._placed_on[key] = None if is_loaded or shown else shown_volume(self.scene)
        for key, volume in list(self._placed_on.items()):
            if scan := self._scans.scan_of(volume):
                del self._placed_on[key]
                self.procedure.do(AssignToScan((key,), scan.id))

    def _add(self, key: str, target: Target, scan_id: str, is_loaded: bool) -> str:
        """Add a point as a target. A point from a list that this case saved becomes the same target again."""
        old = next((each for each in self.procedure.state.targets if each.id == key), None)
        target, index = replace(target, id=old.id if old else new_id()), point_of_target(self.node, key)
        drawn = DrawnTarget(target, scan_id, old.pirads if old else None)
        self.procedure.do(AddTarget(drawn), *[SelectTarget(target.id)] * (not is_loaded))
        tag_point(self.node, index, target.id)
        return target.id

    def write(self, shown: dict[str, Target]) -> None:
        """`shown` has, by ID, the targets that have a place in the scan that is shown. Any other is hidden."""
        wanted = {each.id: each for each in self.procedure.state.targets if is_point(each)}
        if not wanted and not self._synced:
            return
        node, names = self.made(), target_names(self.procedure.state)
        with slicer.util.NodeModify(node):
            for key in [key for key in self._synced if key not in wanted]:
                del self._synced[key]
                if (index := point_of_target(node, key)) >= 0:
                    node.RemoveNthControlPoint(index)
            for key, drawn in wanted.items():
                point_ras, name = shown.get(key, drawn.target).centre_ras, names[key]
                if (index := point_of_target(node, key)) < 0:
                    index = node.AddControlPointWorld(*point_ras)
                    tag_point(node, index, key)
                old_ras, old_name = self._synced.get(key, (np.full(3, np.inf), None))
                if np.abs(point_ras - old_ras).max() > MOVED_MM:
                    node.SetNthControlPointPositionWorld(index, *point_ras)
                if name != old_name:
                    node.SetNthControlPointLabel(index, name)
                if node.GetNthControlPointVisibility(index) != (is_shown := key in shown or drawn.scan_id == NO_SCAN):
                    node.SetNthControlPointVisibility(index, is_shown)
                self._synced[key] = np.array(node.GetNthControlPointPositionWorld(index)), name
        if node.GetLocked() != bool(self.procedure.state.closed):
            node.SetLocked(bool(self.procedure.state.closed))
