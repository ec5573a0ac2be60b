"""Keeps a case's scans and the scene's volumes in step."""

from typing import Any

from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.admission import refusal_of
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Scan
from needlekit.procedure.view import View, is_at_desk
from needlekit.scene.case_nodes import REFUSED, case_of_node, nodes_by_thing, tag, thing_of_node
from needlekit.scene.changes import stamp
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.scans import add_scan, read_node, scans, series_of, set_voxels, shown_volume


class ScanNodes:
    def __init__(self, scene: Any, procedure: Procedure) -> None:
        self.scene, self.procedure = scene, procedure
        self._synced: dict[str, tuple[int, Any]] = {}
        """By scan: its revision and its node's stamp when the two last agreed."""
        self._refusals = procedure.state.refusals
        for scan in procedure.state.scans:
            if node := self.nodes().get(scan.id):
                self._agree(scan.id, node)
                if (
                    scan.extent
                    and not procedure.has_voxels(scan.id)
                    and node.GetImageData().GetDimensions() == scan.extent.size
                ):
                    procedure.hold_voxels(scan.id, volume_in_world(node).voxels)

    def nodes(self) -> dict[str, Any]:
        known = {scan.id for scan in self.procedure.state.scans}
        return {key: node for key, node in nodes_by_thing(scans(self.scene), self.procedure.id).items() if key in known}

    def next_without_node(self) -> Scan | None:
        """A scan that has never had a node. A node that the user has deleted comes back only when its scan is shown."""
        unmade = (scan for scan in reversed(self.procedure.state.scans) if scan.id not in self._synced)
        return next((e for e in unmade if e.role is not ScanRole.OTHER and self.procedure.has_voxels(e.id)), None)

    def scan_of(self, node: Any) -> Scan | None:
        scan_id = thing_of_node(node, self.procedure.id)
        return next((scan for scan in self.procedure.state.scans if scan.id == scan_id), None)

    def shown(self) -> Scan | None:
        return self.scan_of(shown_volume(self.scene))

    def seen_in(self, view: View) -> list[Any]:
        """The scene's scans that show the patient as he lies in a view. At the desk, those of no case count too."""
        at_desk = is_at_desk(view.state)
        return [
            node
            for node in scans(self.scene)
            if node.GetImageData().GetNumberOfScalarComponents() == 1
            and (view.route_from(scan.id) is not None if (scan := self.scan_of(node)) else at_desk)
        ]

    def node(self, scan_id: str) -> Any:
        """The scan's node, which is made if the scene lacks it."""
        if (node := self.nodes().get(scan_id)) is None:
            state, scan = self.procedure.state, self.procedure.state.scan(scan_id)
            patient = state.patient
            tags = Series((), scan.frame_of_reference, patient.id, patient.name, study_date=scan.acquired[:8])
            node = add_scan(
                self.scene, self.procedure.volume(scan_id), scan.name, tags if state.patient_is_tagged else None
            )
            tag(node, self.procedure.id, scan_id)
            self._agree(scan_id, node)
        return node

    def take(self, node: Any) -> Scan | None:
        """Take a node's scan into the case. Returns None if it is refused, as another patient's is."""
        self.procedure.keep()  # So that the voxels go straight to disk, and are not copied meanwhile.
        try:
            series, volume = read_node(node)
            scan = self.procedure.receive(series, volume)
        except InputError as error:
            scan = self.procedure.receive(series_of(node), None, str(error))
        is_second = scan is not None and scan.id in self.nodes()
        tag(node, self.procedure.id, REFUSED if scan is None else None if is_second else scan.id)
        if scan and not is_second:
            self._agree(scan.id, node)
        return scan

    def read(self, takes_new: bool) -> None:
        for scan_id, node in self.nodes().items():
            before = self._synced.get(scan_id, (0, None))[1]
            if before != stamp(node) and not self.procedure.state.closed:
                self._agree(scan_id, node)
                is_moved = before is not None and (before[1][1], before[2]) != (stamp(node)[1][1], stamp(node)[2])
                self.procedure.replace_scan(scan_id, volume_in_world(node), is_moved=is_moved)
                self._agree(scan_id, node)
        if takes_new and self._refusals is not self.procedure.state.refusals:
            self._free_refused_nodes()
        for node in scans(self.scene) if takes_new else ():
            # What comes after another patient's scan may be his too, so it waits for the user's answer.
            if not case_of_node(node) and (series_of(node).patient_id or not self.procedure.state.has_stranger):
                self.take(node)

    def _free_refused_nodes(self) -> None:
        """The user may have said that they are this patient's after all."""
        state, self._refusals = self.procedure.state, self.procedure.state.refusals
        for node in scans(self.scene):
            if thing_of_node(node, self.procedure.id) == REFUSED and not refusal_of(state, series_of(node)):
                tag(node, None)

    def write(self) -> None:
        for scan_id, node in self.nodes().items():
            is_behind = self._synced.get(scan_id, (None, None))[0] != self.procedure.state.scan(scan_id).revision
            if is_behind and self.procedure.has_voxels(scan_id):
                node.SetAndObserveTransformNodeID(None)
                set_voxels(node, self.procedure.volume(scan_id))
                self._agree(scan_id, node)

    def _agree(self, scan_id: str, node: Any) -> None:
        self._synced[scan_id] = self.procedure.state.scan(scan_id).revision, stamp(node)
