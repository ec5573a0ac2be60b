"""The organs and the earlier scan, to check and approve."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from NeedleGuidanceLib.step import StepPanel
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.gui.widgets import fill_box, fill_table
from needlekit.intake.roles import ScanRole
from needlekit.planning import sketch
from needlekit.procedure.actions import ApproveLink, ApproveOutlines, ChooseDrawnOn, OutliningTried, SetLandmarks
from needlekit.procedure.doubts import strays
from needlekit.procedure.routes import carry_scans
from needlekit.procedure.state import NO_SCAN, Link, Scan, Segment, Segmentation
from needlekit.procedure.steps import Prompt, Step, anatomy_prompt, earlier_link_in_doubt, estimates
from needlekit.procedure.view import home_of, is_of_prostate
from needlekit.procedure.work import pending_work
from needlekit.scene.comparing import compare_side_by_side, fade_to, registered_node, show_registered
from needlekit.scene.segmentations import set_layers, set_segment
from needlekit.volume import Volume

DRAWN_ATTRIBUTE = "NeedleKit.Drawn"


class AnatomyStep(StepPanel):
    key, step = "Anatomy", Step.ANATOMY

    def setup(self) -> None:
        ui = self.ui
        self.on_click(ui.outlineButton, self._outline)
        self.on_click(ui.approveButton, lambda: self.do(*(ApproveOutlines(each.id) for each in estimates(self.state))))
        self.on_click(ui.approveLinkButton, self._approve_link)
        self.on_click(ui.editButton, self._edit)
        self.on_click(ui.assignButton, self._assign)
        self.on_click(ui.landmarkButton, self._add_landmark)
        self.on_click(ui.clearLandmarksButton, lambda: self.do(SetLandmarks(None)))
        self.on(ui.compareButton, "toggled(bool)", lambda _is_on: None)
        self.on(ui.fadeSlider, "valueChanged(int)", lambda _percent: None)
        self.on(ui.segmentsTable, "cellClicked(int,int)", lambda row, _column: self._show_segment(row))
        for button, instruction, count, shape in (
            (ui.lesionButton, _("Click two opposite edges of the lesion."), 2, sketch.lesion_between),
            (
                ui.urethraButton,
                _("Click the urethra's centre at the apex, the middle and the base."),
                3,
                sketch.urethra_through,
            ),
            (
                ui.rectumButton,
                _("Click the rectum's front wall at the apex, the middle and the base."),
                3,
                sketch.rectum_behind,
            ),
        ):
            self.on_click(button, self._drawing(instruction, count, shape))

    @property
    def _planning(self) -> Scan | None:
        return self.state.latest(ScanRole.PLANNING)

    def _segments(self) -> list[tuple[Segmentation, Segment]]:
        return [(each, segment) for each in self.state.segmentations if each.is_used for segment in each.segments]

    def _homes(self) -> list[Scan]:
        return self.state.scans_for(ScanRole.PLANNING, ScanRole.EARLIER, ScanRole.NEEDLE)

    def _earlier(self) -> tuple[Scan, Link | None] | None:
        earlier, planning = self.state.latest(ScanRole.EARLIER), self._planning
        approved = (earlier, self.state.link(earlier.id, planning.id)) if earlier and planning else None
        return earlier_link_in_doubt(self.state) or approved

    def _outline(self) -> None:
        if self._is_working():
            self.session.work.cancel_long()
        elif self._planning:
            self.do(OutliningTried(self._planning.id, None))

    def _is_working(self) -> bool:
        return any(work.is_long for work in pending_work(self.session.procedure))

    def _approve_link(self) -> None:
        if (earlier := self._earlier()) and (link := earlier[1]):
            self.do(ApproveLink(link.source, link.destination))
            self.ui.compareButton.checked, self.ui.fadeSlider.value = False, 0

    def _assign(self) -> None:
        """One segmentation at a time, or all the points of a list."""
        first, *others = strays(self.state)
        together = [] if isinstance(first, Segmentation) else [e for e in others if not isinstance(e, Segmentation)]
        self.do(
            ChooseDrawnOn(
                tuple(each.id for each in (first, *together)), self._homes()[self.ui.drawnOnBox.currentIndex].id
            )
        )

    def _add_landmark(self) -> None:
        def second(earlier_ras: Array) -> None:
            def keep(today_ras: Array) -> None:
                pairs = [] if self.state.landmarks_ras is None else list(self.state.landmarks_ras)
                self.do(SetLandmarks(np.array([*pairs, [earlier_ras[0], today_ras[0]]])))

            self.show_scan(self._planning)
            self.picker.pick(_("Click the same feature on today's scan."), 1, keep)

        if self._earlier():
            self._show_earlier()
            self.picker.pick(_("Click a feature on the earlier scan."), 1, second)

    def _drawing(self, instruction: str, count: int, shape: Any) -> Any:
        def start() -> None:
            # What is seen on the registered scan belongs to the earlier one, wherever a registration puts it.
            if self.ui.compareButton.checked or self.ui.fadeSlider.value:
                self._show_earlier()
            scan = self.session.binding.scans.shown()
            where = _(" This draws on {scan}.").format(scan=scan.name) if scan else ""
            self.picker.pick(instruction + where, count, lambda points_ras: self._add_segment(*shape(points_ras)))

        return start

    def _show_earlier(self) -> None:
        self.ui.compareButton.checked, self.ui.fadeSlider.value = False, 0
        self.needs_refresh = True
        self.module.synchronize()
        if earlier := self._earlier():
            self.show_scan(earlier[0])

    def _add_segment(self, name: str, colour: Any, mask: Volume) -> None:
        """On the scan that is shown."""
        binding = self.session.binding
        if (scan := binding.scans.shown()) is None:
            raise InputError(_("Show one of the case's scans first."))
        nodes = binding.segmentations.nodes()
        drawn = [nodes.get(each.id) for each in self.state.segmentations if each.scan_id == scan.id]
        node = next(
            (each for each in drawn if each and each.GetAttribute(DRAWN_ATTRIBUTE) and not each.GetTransformNodeID()),
            None,
        )
        if node is None:
            node = slicer.mrmlScene.AddNewNodeByClass(
                "vtkMRMLSegmentationNode", _("Drawn on {scan}").format(scan=scan.name)
            )
            node.SetAttribute(DRAWN_ATTRIBUTE, "true")
            node.SetReferenceImageGeometryParameterFromVolumeNode(binding.scans.node(scan.id))
            set_layers(node, [], {})
        set_segment(node, node.GetSegmentation().GenerateUniqueSegmentID(name), name, colour, mask)

    def _show_segment(self, row: int) -> None:
        segmentation, segment = self._segments()[row]
        if layers := [layer for layer in segmentation.layers if segment.id in layer.names.values()]:
            points_ras = Anatomy(layers).voxel_centres_ras(segment.id)
            scan = self.state.scan(segmentation.scan_id) if segmentation.scan_id else None
            self.show_scan(scan, points_ras[np.linalg.norm(points_ras - points_ras.mean(axis=0), axis=1).argmin()])

    def _edit(self) -> None:
        row = max(self.ui.segmentsTable.currentRow(), 0)
        (segmentation, segment), binding = self._segments()[row], self.session.binding
        self._show_segment(row)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(binding.segmentations.nodes()[segmentation.id])
        if segmentation.scan_id:
            editor.setSourceVolumeNode(binding.scans.node(segmentation.scan_id))
        editor.setCurrentSegmentID(segment.id)
        editor.mrmlSegmentEditorNode().SetOverwriteMode(slicer.vtkMRMLSegmentEditorNode.OverwriteNone)

    def own_prompt(self) -> Prompt:
        return anatomy_prompt(self.session.rankings)

    def fill(self) -> None:
        ui, state, earlier = self.ui, self.state, self._earlier()
        link = earlier[1] if earlier else None
        self.offer(ui.approveButton, _("Approve outlines"), "" if estimates(state) else _("No outlines to approve"))
        is_waiting = link is not None and link.awaits_approval
        self.offer(
            ui.approveLinkButton, _("Approve registration"), "" if is_waiting else _("No registration to approve")
        )
        has_outlines = any(
            s.error_mm for each, s in self._segments() if self._planning and each.scan_id == self._planning.id
        )
        lacking = _("No planning scan") if self._planning is None else _("Organs outlined") * has_outlines
        self.offer(
            ui.outlineButton,
            *(
                (_("Cancel"),)
                if self._is_working()
                else (_("Outline the organs") if is_of_prostate(state) else _("Outline a pelvis"), lacking)
            ),
        )
        ui.urethraButton.visible = ui.rectumButton.visible = is_of_prostate(state)
        self.offer(ui.editButton, _("Correct…"), "" if self._segments() else _("No segment to correct"))
        ui.earlierRow.enabled = earlier is not None
        may_compare = link is not None and link.motion is not None and not self.picker.instruction
        ui.fadeSlider.enabled = ui.compareButton.enabled = may_compare
        ui.clearLandmarksButton.enabled = state.landmarks_ras is not None
        ui.strayRow.visible = bool(strays(state))
        if self.has_changed("homes", state.scans) and self._planning:
            fill_box(ui.drawnOnBox, [scan.name for scan in self._homes()], "")
            ui.drawnOnBox.currentIndex = self._homes().index(self._planning)
        rows = [
            (
                s.name,
                _("not known") if each.scan_id == NO_SCAN else state.scan(each.scan_id).name,
                _("estimate") * each.is_estimate,
            )
            for each, s in self._segments()
        ]
        fill_table(ui.segmentsTable, [_("Segment"), _("Drawn on"), ""], rows, 5, widest=170)

    def draw(self) -> str:
        ui, planning, earlier, session = self.ui, self._planning, self._earlier(), self.session
        gland = session.today.gland
        if self.has_changed("scan", planning and planning.voxels_key, gland is None, self.state.landmarks_ras):
            self.show_scan(planning, self.middle_ras())
        link = earlier[1] if earlier else None
        registered = registered_node(session.binding.outputs, earlier[0], link) if earlier and link else None
        if link and link.motion is not None and registered is None and self.has_changed("earlier", link.motion):
            self._register_study(link)
        if self.has_changed("fade", registered, ui.fadeSlider.value, ui.compareButton.checked):
            compare_side_by_side(registered if ui.compareButton.checked else None)
            fade_to(registered, 0 if ui.compareButton.checked else ui.fadeSlider.value / 100)
        return (
            _("Side by side: today's scan on the left, and the earlier one as registered on the right.")
            * ui.compareButton.checked
        )

    def _register_study(self, link: Link) -> None:
        """With the study's other series, such as the ADC. They stay in the scene, for Slicer to export."""
        state, procedure = self.state, self.session.procedure
        study = [
            each for each in state.scans if home_of(state, each.id) == link.source and procedure.has_voxels(each.id)
        ]

        def show(moved: list[Volume]) -> None:
            for scan, volume in zip(study, moved, strict=True):
                show_registered(self.session.binding.outputs, scan, link, volume)

        self.run(
            carry_scans,
            {"motion": link.motion, "scans": [procedure.volume(each.id) for each in study]},
            show,
            is_long=True,
        )

    def undraw(self) -> None:
        compare_side_by_side(None)
        self.cancel()
        self.ui.compareButton.checked = False
        super().undraw()
