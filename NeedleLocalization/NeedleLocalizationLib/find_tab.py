"""The Find tab: a scan, one button, and the needles in it."""

from pathlib import Path
from typing import Annotated, Any

import slicer
import vtk
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper
from slicer.util import VTKObservationMixin

from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_folder, fill_table, set_text, start_placing
from needlekit.localization.cases import Label, save_case
from needlekit.localization.model import ENGINES
from needlekit.localization.outputs import describe, position
from needlekit.localization.results import REPORTED, FoundNeedle, Hint
from needlekit.scene.changes import change_events
from needlekit.scene.localization import CORRECTED_ATTRIBUTE, NeedleNodes, hint_from
from needlekit.scene.outputs import users_nodes
from needlekit.scene.scans import scan_in_world
from needlekit.scene.views import align_slices, frame_in_3d
from needlekit.volume import Volume
from NeedleLocalizationLib.choices import cases_folder, finder, use_finder


@parameterNodeWrapper
class FindParameters:
    scan: slicer.vtkMRMLScalarVolumeNode
    hint: slicer.vtkMRMLMarkupsLineNode | slicer.vtkMRMLMarkupsCurveNode | slicer.vtkMRMLMarkupsROINode | None
    radius_mm: Annotated[float, WithinRange(1, 100)] = Hint.radius_mm
    min_confidence: Annotated[float, WithinRange(0, 1)] = REPORTED
    engine: Annotated[str, Choice(ENGINES)] = "auto"
    model: str
    """The folder of the finder that made the result, or nothing for the shipped one."""
    is_correcting: bool = False
    subject: str
    has_run: bool = False


class FindTab(Panel):
    key = "FindNeedle"
    Parameters = FindParameters
    format_version = 2
    worker_module = "needlekit.localization.pipeline"

    def setup(self) -> None:
        ui = self.ui
        self._edits = VTKObservationMixin()
        self.on_click(ui.findButton, self._find)
        self.on_click(ui.exampleButton, self._make_example)
        self.on_click(ui.alignButton, self._align_views)
        self.on_click(ui.shallowerButton, lambda: self._choose_tip(deeper=False))
        self.on_click(ui.deeperButton, lambda: self._choose_tip(deeper=True))
        self.on_click(ui.addButton, self._add_needle)
        self.on_click(ui.removeButton, lambda: self.nodes.remove(self._chosen_number()))
        self.on_click(ui.saveButton, self._save_case)
        self.on_click(ui.modelButton, self._choose_model)
        self.on_click(ui.shippedButton, lambda: use_finder(self.module, None))
        ui.advancedSection.connect("contentsCollapsed(bool)", self._parameters_modified)
        ui.needlesTable.connect("cellClicked(int,int)", self._row_clicked)

    @property
    def nodes(self) -> NeedleNodes:
        return NeedleNodes(self.outputs, self.parameters.scan)

    def _scans(self) -> list[Any]:
        return users_nodes(slicer.mrmlScene, "vtkMRMLScalarVolumeNode")

    def scene_changed(self) -> None:
        self._edits.removeObservers()
        self._known_scans = set(self._scans())
        self._subject_of = self.parameters.scan
        self._saved_note = ""

    def select_likely_inputs(self) -> None:
        """A scan that has just arrived is the one to confirm, unless the user is correcting another."""
        scans, parameters = self._scans(), self.parameters
        if scans and (not parameters.scan or (scans[-1] not in self._known_scans and not parameters.is_correcting)):
            parameters.scan = scans[-1]
        self._known_scans = set(scans)

    def inputs(self) -> list[Any]:
        is_by_other_finder = self.parameters.has_run and self.parameters.model != str(finder(self.module) or "")
        return [*map(self.parameters.getValue, ("scan", "hint", "radius_mm", "min_confidence")), is_by_other_finder]

    def inputs_changed(self) -> None:
        self.nodes.keep_corrections()
        self.outputs.clear()
        self.parameters.has_run = self.parameters.is_correcting = False
        self._saved_note = ""
        if self.parameters.scan != self._subject_of:
            # The next scan may be another patient's.
            self._subject_of, self.parameters.subject = self.parameters.scan, ""

    def _find(self) -> None:
        parameters, model = self.parameters, finder(self.module)
        parameters.model = str(model or "")
        arguments = {
            "volume": scan_in_world(parameters.scan),
            "hint": hint_from(parameters.hint, parameters.radius_mm),
            "model": model,
            "engine": parameters.engine,
            "min_confidence": parameters.min_confidence,
        }
        extras = ["localization", "train"] if parameters.engine == "torch" else ["localization"]
        self.run("needlekit.localization.pipeline:localize", arguments, self._show, extras)

    def _show(self, needles: list[FoundNeedle]) -> None:
        self._edits.removeObservers()
        self.nodes.show(needles)
        self.parameters.has_run, self._saved_note = True, ""
        self.ui.needlesTable.setCurrentCell(0, 0)
        self._align_views()

    def _make_example(self) -> None:
        def add(volume: Volume) -> None:
            self.parameters.scan = slicer.util.addVolumeFromArray(volume.voxels, volume.ijk_to_ras, _("Generated scan"))
            slicer.util.setSliceViewerLayers(background=self.parameters.scan, fit=True)

        self.run("needlekit.localization.simulate:example_scan", {}, add)

    def _chosen_number(self) -> int:
        numbers = list(self.nodes.needles())
        return numbers[min(max(self.ui.needlesTable.currentRow(), 0), len(numbers) - 1)]

    def _row_clicked(self, *_cell: int) -> None:
        self._align_views()
        self._parameters_modified()

    def _align_views(self) -> None:
        needles = self.nodes.needles()
        slicer.util.setSliceViewerLayers(background=self.parameters.scan, fit=not needles)
        if needles:
            needle = needles[self._chosen_number()]
            align_slices(slicer.mrmlScene, needle.entry_ras, needle.tip_ras)
            frame_in_3d(slicer.mrmlScene, needle.entry_ras, needle.tip_ras)

    def _choose_tip(self, deeper: bool) -> None:
        self._edits.removeObservers()
        self.nodes.choose_tip(self._chosen_number(), deeper)
        self._align_views()

    def _add_needle(self) -> None:
        self.parameters.is_correcting = True
        line = self.nodes.add_empty_line()
        line.SetLocked(False)
        start_placing(line)

    def _choose_model(self) -> None:
        if folder := choose_folder(_("Choose a trained model's folder")):
            use_finder(self.module, folder)

    def _save_case(self) -> None:
        def note(place: Path) -> None:
            self._saved_note = _("Saved as {name}.").format(name=place.name)

        if folder := cases_folder():
            volume = scan_in_world(self.parameters.scan)
            labels = [Label(needle.path_ras, needle.tip_outside) for needle in self.nodes.needles().values()]
            arguments = {"folder": folder, "volume": volume, "needles": labels, "mask": self.nodes.mask(volume)}
            self.run(save_case, arguments | {"subject": self.parameters.subject}, note)

    def _edited(self, *_event: Any) -> None:
        self._saved_note = ""
        self._parameters_modified()

    def _void_edited(self, segmentation: Any, _event: Any) -> None:
        segmentation.SetAttribute(CORRECTED_ATTRIBUTE, "true")
        self._edited()

    def refresh(self) -> None:
        ui, parameters, nodes = self.ui, self.parameters, self.nodes
        self._edits.removeObservers()
        if parameters.scan:
            nodes.follow_corrections()
        for node in nodes.markups():
            node.SetLocked(not parameters.is_correcting)
            for event in set(change_events(node)) - {vtk.vtkCommand.ModifiedEvent}:
                self._edits.addObserver(node, event, self._edited)
        if voids := self.outputs.get("voids"):
            self._edits.addObserver(voids, slicer.vtkSegmentation.SourceRepresentationModified, self._void_edited)
        ui.hintSelector.sortFilterProxyModel().hiddenNodeIDs = [node.GetID() for node in nodes.markups()]
        needles = nodes.needles()

        self.offer(ui.findButton, _("Find the needle"), "" if parameters.scan else _("Choose a scan"))
        ui.exampleButton.visible = not parameters.scan
        if not ui.advancedSection.collapsed:
            model = finder(self.module)
            ui.modelLabel.text, ui.shippedButton.enabled = model.name if model else _("Shipped"), model is not None
        ui.resultBox.visible = parameters.has_run or bool(needles)
        self._show_needles(needles)

        ui.addButton.enabled, ui.removeButton.enabled = bool(parameters.scan), bool(needles)
        lacking = "" if parameters.subject.strip() else _("Give the subject's code")
        if any(needle.other_tip_ras is not None for needle in needles.values()):
            lacking = _("Say which tip is right")
        if not (parameters.has_run or needles):
            lacking = _("Find or add the needle")
        self.offer(
            ui.saveButton, _("Save as a training case") if needles else _("Save as a scan with no needle"), lacking
        )
        set_text(ui.savedLabel, self._saved_note)

    def _show_needles(self, needles: dict[int, FoundNeedle]) -> None:
        ui = self.ui
        rows = [
            [
                number,
                _("corrected") if self.nodes.is_corrected(number) else f"{needle.confidence:.0%}",
                _("outside the scan") if needle.tip_outside else position(needle.tip_ras),
                f"{needle.bow_mm:.1f} mm",
            ]
            for number, needle in needles.items()
        ]
        fill_table(ui.needlesTable, [_("No."), _("Confidence"), _("Tip"), _("Bow")], rows, 5)
        ui.needlesTable.visible = ui.alignButton.visible = bool(needles)
        has_two_tips = bool(needles) and needles[self._chosen_number()].other_tip_ras is not None
        ui.shallowerButton.visible = ui.deeperButton.visible = has_two_tips
        if not needles:
            ui.answerLabel.text = _("No needle found near the hint.") if self.parameters.hint else _("No needle found.")
            ui.notesLabel.text = _(
                "A faint needle can be missed. Look at the images, or give its planned path as a hint."
            )
            return
        number = self._chosen_number()
        # On a line of its own, so that no coordinate is parted from its letter or its sign.
        answer = describe(needles[number], self.nodes.is_corrected(number)).replace(" at R ", " at\nR ")
        several = _("{count} needles. No. {number}: ").format(count=len(needles), number=number)
        ui.answerLabel.text = several * (len(needles) > 1) + answer
        ui.notesLabel.text = _("The artefact's tip: the metal may end up to 6 mm short.")
