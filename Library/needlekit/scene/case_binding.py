"""Binds a case to a scene: an edit of a node becomes an action, and the case's state becomes nodes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import GivePose
from needlekit.procedure.needles import mark_by_hand
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Pose, State
from needlekit.procedure.targets import Target
from needlekit.procedure.view import View, last_known, today, view_of
from needlekit.reuse import is_same, reusing
from needlekit.scene.case_drawing import NEEDLE, show_needle, show_other_targets
from needlekit.scene.case_nodes import REFUSED, THING_ATTRIBUTE, case_of_node, tag
from needlekit.scene.case_scans import ScanNodes
from needlekit.scene.case_segmentations import SegmentationNodes
from needlekit.scene.case_targets import TargetList
from needlekit.scene.changes import stamp
from needlekit.scene.comparing import remove_outdated
from needlekit.scene.geometry import matrix_to_world, points_ras
from needlekit.scene.outputs import Outputs, parameter_node, remove_node

KEY = "Case"
POSE_ROLE = "Pose"


@reusing(1)
def _as_if_approved(state: State) -> State:
    """The state with waiting registrations approved. It is only drawn, so that the user sees one before it counts."""
    links = tuple(_approved(link) if link.awaits_approval else link for link in state.links)
    return replace(state, links=links) if any(link.awaits_approval for link in state.links) else state


@reusing(8)
def _approved(link: Any) -> Any:
    return replace(link, is_approved=True)


def _is_bare_lesion(target: Target, listed_ras: list[Array]) -> bool:
    shape = target.shape
    return shape is not None and not any(shape.contains_any(shape.names, each[None]).any() for each in listed_ras)


class CaseBinding:
    def __init__(self, scene: Any, procedure: Procedure) -> None:
        """The nodes that are tagged as this case's are taken to agree with it."""
        self.scene, self.procedure, self.owner = scene, procedure, parameter_node(scene, KEY)
        self.outputs = Outputs(self.owner, "NeedleKit Case")
        self.scans = ScanNodes(scene, procedure)
        self.segmentations = SegmentationNodes(scene, procedure, self.scans)
        self.targets = TargetList(self.owner, procedure, self.scans)
        self._pose_stamp = stamp(self.pose_node)
        self._needle: tuple[str, Array | None] = ("", None)
        """The scan whose needle is drawn, and that needle."""
        self._may_drag_needle = False
        self._drawn_targets: tuple[Any, ...] = ()
        self.outputs.clear([NEEDLE])

    @property
    def pose_node(self) -> Any:
        return self.owner.GetNodeReference(POSE_ROLE)

    def use_pose(self, node: Any) -> None:
        """A transform that places the template, in place of a frame's scan."""
        self.owner.SetNodeReferenceID(POSE_ROLE, node and node.GetID())
        self._pose_stamp = None
        self._read_pose() if node else self.procedure.do(GivePose(None))

    def watched_nodes(self) -> list[Any]:
        nodes = [*self.scans.nodes().values(), *self.segmentations.nodes().values(), self.targets.node, self.pose_node]
        return [
            *filter(None, [*nodes, self.outputs.get(NEEDLE), self.scene.GetNodeByID("vtkMRMLSliceCompositeNodeRed")])
        ]

    def read(self, takes_scans: bool, is_dragging: bool = False) -> list[str]:
        """Returns why anything could not be taken. The rest is taken all the same."""
        readers: list[Callable[[], None]] = [lambda: self.scans.read(takes_scans)]
        if not self.procedure.state.closed:
            readers += [
                self.segmentations.read,
                self.targets.read,
                *[self._read_pose, self._read_needle] * (not is_dragging),
            ]
        problems = []
        for reader in readers:
            try:
                reader()
            except InputError as error:
                problems.append(str(error))
        return problems

    def _read_pose(self) -> None:
        before, self._pose_stamp = self._pose_stamp, stamp(self.pose_node)
        if self.pose_node and before != self._pose_stamp:
            try:
                if (matrix := matrix_to_world(self.pose_node)) is None:
                    raise InputError("The template's transform warps. Choose a rigid one.")
                self.procedure.do(GivePose(Pose(matrix)))
            except InputError:
                self.procedure.do(GivePose(None))  # The old pose must not outlive its transform.
                raise

    def _read_needle(self) -> None:
        (scan_id, path_ras), ends_ras = self._needle, points_ras(self.outputs.get(NEEDLE))
        if path_ras is not None and len(ends_ras) == 2 and not np.allclose(ends_ras, path_ras[[0, -1]], atol=1e-3):
            self._needle = ("", None)
            self.procedure.do(mark_by_hand(self.procedure.state, scan_id, ends_ras))

    def shown_view(self) -> View:
        """Where things are drawn: in the scan that is shown, or else in today's."""
        state, scan = _as_if_approved(self.procedure.state), self.scans.shown()
        if scan is None:
            return today(state)
        return last_known(state, scan.id) if scan.role is ScanRole.NEEDLE else view_of(state, scan.id)

    def shown_targets(self) -> dict[str, Target]:
        view, scan = self.shown_view(), self.scans.shown()
        placed_here = view_of(view.state, scan.id).targets if scan else []
        return {target.id: target for target in (*view.targets, *placed_here)}

    def write(self, is_dragging: bool = False) -> None:
        self.scans.write()
        remove_outdated(self.outputs, self.procedure.state.links)
        self.segmentations.write(self.shown_view(), self.outputs)
        targets = self.shown_targets()
        self.targets.write(targets)
        listed_ras = [each.centre_ras for each in targets.values() if not (each.shape or each.is_systematic)]
        # A lesion's name is not written over that of a point in it.
        others = tuple(each for each in targets.values() if each.is_systematic or _is_bare_lesion(each, listed_ras))
        if not is_same(self._drawn_targets, others):
            self._drawn_targets = others
            show_other_targets(self.outputs, others)
        if not is_dragging:
            self._write_needle()

    def _write_needle(self) -> None:
        """Draw the needle of the scan that is shown, and no other."""
        scan, state = self.scans.shown(), self.procedure.state
        mark = state.marks.get(scan.id) if scan else None
        wanted = (scan.id, mark.path_ras) if scan and mark else ("", None)
        is_deleted = wanted[1] is not None and len(points_ras(self.outputs.get(NEEDLE))) < 2
        if is_deleted or not is_same(self._needle, wanted) or (wanted[1] is None and self.outputs.get(NEEDLE)):
            self._needle = wanted
            show_needle(self.outputs, mark)
        self.let_drag_needle(self._may_drag_needle)

    def let_drag_needle(self, may_drag: bool) -> None:
        """Unlock the needle only while the user checks it.

        Its ends show on every slice, so a drag that is meant for a target could catch one.
        """
        self._may_drag_needle = may_drag
        if line := self.outputs.get(NEEDLE):
            line.SetLocked(bool(self.procedure.state.closed) or not may_drag)

    def release(self) -> None:
        """Take the case's nodes out of the scene. The volumes that it refused are left for the next case."""
        self.outputs.clear()
        self.owner.SetNodeReferenceID(POSE_ROLE, None)
        for node in [each for each in self.scene.GetNodes() if case_of_node(each) == self.procedure.id]:
            if node.GetAttribute(THING_ATTRIBUTE) == REFUSED:
                tag(node, None)
            else:
                remove_node(node)
