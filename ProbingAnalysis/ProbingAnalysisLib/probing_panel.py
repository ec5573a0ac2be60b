"""The panel: forces in, nodules out."""

from functools import partial
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from needlekit.anatomy.names import suggested_role
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import (
    choose_file,
    choose_folder,
    drawn_afterwards,
    fill_table,
    open_in_browser,
    start_placing,
)
from needlekit.probing import wording
from needlekit.probing.analysis import METHODS, MODELS, Settings
from needlekit.probing.layout import PointLayout
from needlekit.probing.measurements import read_columns
from needlekit.probing.simulate import example_columns
from needlekit.probing.study import GridLocation, Study, StudyRequest, study_request
from needlekit.scene import probing
from needlekit.scene.geometry import points_ras
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import table_rows
from needlekit.scene.segmentations import anatomy_of, segment_names
from needlekit.tables import extras_to_read
from ProbingAnalysisLib.parameters import PLACEMENTS, TOWARDS, ProbingParameters

# Lists whose entries are translated, with the stored value of each.
CHOICES = {"method": METHODS, "model": MODELS, "placement": PLACEMENTS, "x_towards": TOWARDS, "y_towards": TOWARDS}
SEGMENTATIONS = ("gland", "truth")


class ProbingPanel(Panel):
    key = "Probing"
    Parameters = ProbingParameters
    worker_module = "needlekit.probing.study"

    def setup(self) -> None:
        ui = self.ui
        self.on_click(ui.loadButton, self._load)
        self.on_click(ui.exampleButton, lambda: self._use_columns("Simulated forces", example_columns()))
        self.on_click(ui.placeButton, self._place_landmarks)
        self.on_click(ui.findButton, self._find)
        self.on_click(ui.sendButton, self._send_targets)
        self.on_click(ui.mapButton, partial(self._show_views, "probability", "forceMap"))
        self.on_click(ui.forceButton, partial(self._show_views, "probability", "chart"))
        self.on_click(ui.missedButton, partial(self._show_views, "felt", "limitsChart"))
        self.on_click(ui.exportButton, self._export)
        for name in CHOICES:
            getattr(ui, f"{name}Box").connect("activated(int)", partial(self._chosen, name))
        for name in SEGMENTATIONS:
            getattr(ui, f"{name}SegmentBox").connect("activated(int)", partial(self._segment_chosen, name))
        ui.rowBox.connect("valueChanged(int)", self._row_chosen)

    def select_likely_inputs(self) -> None:
        parameters, scene = self.parameters, slicer.mrmlScene
        if not parameters.table:
            parameters.table = next(filter(probing.has_forces, users_nodes(scene, "vtkMRMLTableNode")[::-1]), None)
        if not (parameters.gland or parameters.answer or self.is_running):
            for node in users_nodes(scene, "vtkMRMLSegmentationNode"):
                if any(suggested_role(name).is_prostate for name in segment_names(node).values()):
                    parameters.gland = node
            if parameters.gland and parameters.placement == "nowhere" and not parameters.has_offered_gland:
                parameters.placement, parameters.has_offered_gland = "prostate", True

    def inputs(self) -> list[Any]:
        on_gland = ["gland", "gland_segment", "shift_x_mm", "shift_y_mm"]
        placing = {"prostate": on_gland, "landmarks": ["landmarks"]}.get(self.parameters.placement, [])
        names = ["table", "probe_diameter_mm", "indentation_mm", "threshold", "contrast", "truth", "truth_segment"]
        return [self.parameters.getValue(name) for name in (*names, *CHOICES, *placing)]

    def scene_changed(self) -> None:
        self._table_in_use = self.parameters.table

    def _use_tables_own_probe(self) -> None:
        """What was typed for an earlier table must not override what a new one states."""
        table, earlier = self.parameters.table, self._table_in_use
        self._table_in_use = table
        if table and table != earlier:
            for name in {"probe_diameter_mm", "indentation_mm"} & probing.known_columns(table):
                self.parameters.setValue(name, 0.0)
            self.accept_inputs()

    def inputs_changed(self) -> None:
        self._use_tables_own_probe()
        self.outputs.clear()
        with slicer.util.NodeModify(self.parameters):
            self.parameters.answer, self.parameters.remarks, self.parameters.found_count = "", "", 0
        if sent := dict(self.parameters.sent):
            from ProbingAnalysisLib.sending import mark_out_of_date  # The case is slow to import.

            self.parameters.sent = {}
            mark_out_of_date(sent)

    def _lacking(self) -> str:
        parameters = self.parameters
        if not parameters.table:
            return _("Load or choose the forces")
        if parameters.placement == "prostate" and not parameters.gland:
            return _("Choose the prostate's segmentation")
        if parameters.placement == "prostate" and not (parameters.x_towards and parameters.y_towards):
            return _("Say which way x and y run")
        if parameters.placement == "landmarks" and len(points_ras(parameters.landmarks)) < 2:
            return _("Place the landmarks")
        return ""

    def refresh(self) -> None:
        ui, parameters = self.ui, self.parameters
        self.offer(ui.findButton, _("Find nodules"), self._lacking())
        for name, values in CHOICES.items():
            getattr(ui, f"{name}Box").currentIndex = values.index(parameters.getValue(name))
        for name in SEGMENTATIONS:
            box, node = getattr(ui, f"{name}SegmentBox"), parameters.getValue(name)
            chosen = parameters.getValue(f"{name}_segment")
            names = list(dict.fromkeys(["", *(segment_names(node).values() if node else ()), chosen]))
            box.clear()
            box.addItems([_("By name"), *names[1:]])
            box.currentIndex = names.index(chosen)
        ui.glandSelector.visible = ui.directionsRow.visible = ui.gridSection.visible = (
            parameters.placement == "prostate"
        )
        ui.landmarksSelector.visible = ui.placeButton.visible = parameters.placement == "landmarks"

        ui.resultBox.visible = bool(parameters.answer)
        ui.answerLabel.text, ui.remarksLabel.text = parameters.answer, parameters.remarks
        rows = [
            [number, chance, f"{x.split()[0]}, {y.split()[0]}", depth, diameter]
            for number, chance, x, y, depth, diameter, _contrast in table_rows(self.outputs.get("nodules"))
        ]
        fill_table(ui.nodulesTable, ["", _("Probability"), _("x, y"), _("Depth (mm)"), _("Width (mm)")], rows)
        ui.nodulesTable.visible = len(rows) > 1  # The answer says all of one.
        unplaced = _("Place the grid to send") if parameters.placement == "nowhere" else ""
        self.offer(ui.sendButton, _("Send as targets"), unplaced if parameters.found_count else _("No target to send"))
        ui.mapButton.visible = self.outputs.get("forceMap") is not None
        ui.missedButton.visible = self.outputs.get("felt") is not None
        ui.rowBox.blockSignals(True)
        ui.rowBox.maximum = max(1, probing.row_count(self.outputs))
        ui.rowBox.value = parameters.plotted_row
        ui.rowBox.blockSignals(False)
        ui.rowBox.visible = ui.rowBox.maximum > 1

    def _chosen(self, name: str, index: int) -> None:
        had_answer = bool(self.parameters.answer)
        self.parameters.setValue(name, CHOICES[name][index])
        self.module.synchronize()
        if name == "method" and had_answer and not self.parameters.answer:
            self.ui.findButton.click()

    def _segment_chosen(self, name: str, index: int) -> None:
        self.parameters.setValue(
            f"{name}_segment", getattr(self.ui, f"{name}SegmentBox").itemText(index) if index else ""
        )

    def _load(self) -> None:
        if path := choose_file(_("Load probing forces"), _("Tables (*.csv *.tsv *.txt *.xlsx);;All files (*)")):
            self.run(read_columns, {"path": path}, partial(self._use_columns, path.stem), extras_to_read(path))

    def _use_columns(self, name: str, columns: dict[str, Array]) -> None:
        self.parameters.table = probing.add_table(slicer.mrmlScene, name, columns)

    def _place_landmarks(self) -> None:
        scene = slicer.mrmlScene
        if not self.parameters.landmarks:
            self.parameters.landmarks = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Grid corners")
        start_placing(self.parameters.landmarks, keep_placing=True)

    def _segments(self, name: str) -> tuple[Anatomy, list[str]]:
        chosen = self.parameters.getValue(f"{name}_segment")
        return anatomy_of([self.parameters.getValue(name)]), [chosen] if chosen else []

    def _request(self) -> StudyRequest:
        parameters, placement = self.parameters, self.parameters.placement
        probe = (parameters.probe_diameter_mm or None, parameters.indentation_mm or None)
        shift_mm = (parameters.shift_x_mm, parameters.shift_y_mm)
        landmarks_ras = points_ras(parameters.landmarks) if placement == "landmarks" else None
        return StudyRequest(
            probing.table_columns(parameters.table),
            parameters.table.GetName(),
            Settings(parameters.method, parameters.model, *probe, parameters.threshold, parameters.contrast),
            GridLocation(None, parameters.x_towards, parameters.y_towards, shift_mm, landmarks_ras),
            self._segments("gland") if placement == "prostate" else None,
            self._segments("truth") if parameters.truth else None,
        )

    def _find(self) -> None:
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.run(study_request, {"request": self._request()}, self._show)

    def _show(self, study: Study) -> None:
        analysis, parameters = study.analysis, self.parameters
        probing.show_study(self.outputs, study)
        focus_mm = analysis.nodules[0].centre_mm[:2] if analysis.nodules else analysis.points_mm.mean(0)
        nearest = np.linalg.norm(analysis.points_mm - focus_mm, axis=1).argmin()
        with slicer.util.NodeModify(parameters):
            parameters.answer, parameters.remarks = wording.answer(analysis), "\n".join(study.remarks)
            parameters.found_count = len(analysis.found)
            self._plot_row(int(PointLayout.of(analysis.points_mm).row_numbers()[nearest]) + 1)
        focus_ras = study.centres_ras[0] if analysis.nodules else study.points_ras[nearest]
        # The answer is shown first, since Slicer is slow to make a plot view.
        qt.QTimer.singleShot(1, partial(self._turn_views, "chart" if analysis.is_row else "forceMap", focus_ras))

    def _turn_views(self, chart_role: str, focus_ras: Array) -> None:
        if self.parameters and self.parameters.answer:  # The result may have been cleared meanwhile.
            with drawn_afterwards():
                self._show_views("probability", chart_role)
                probing.look_at(slicer.mrmlScene, focus_ras)

    def _row_chosen(self, row: int) -> None:
        if self.parameters and self.outputs.get("forces"):
            self._plot_row(row)
            self._show_views("probability", "chart")

    def _plot_row(self, row: int) -> None:
        self.parameters.plotted_row = row
        probing.show_row(self.outputs, row)

    def _show_views(self, map_role: str, chart_role: str) -> None:
        slicer.util.setSliceViewerLayers(foreground=self.outputs.get(map_role), foregroundOpacity=0.6)
        slicer.modules.plots.logic().ShowChartInLayout(self.outputs.get(chart_role))

    def _send_targets(self) -> None:
        from ProbingAnalysisLib.sending import send_nodules  # The case is slow to import.

        self.parameters.sent = {**self.parameters.sent, **send_nodules(self.outputs.get("centres"))}
        self.outputs.get("centres").SetDisplayVisibility(False)
        slicer.util.getModuleWidget("NeedlePlanning").show("Plan")

    def _export(self) -> None:
        if folder := choose_folder(_("Choose a folder for the report and the maps")):
            arguments = {"folder": folder, "request": self._request()}
            self.run("needlekit.probing.export:export_request", arguments, open_in_browser, ["report"])
