"""The Systematic biopsy tab: the score, its recommendation, and the cores."""

import re
from collections.abc import Sequence
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.anatomy.gland import Gland
from needlekit.biopsy import wording
from needlekit.biopsy.cores import place_cores, placement_note
from needlekit.biopsy.gland import count_lesions, find_gland
from needlekit.biopsy.model import Model
from needlekit.biopsy.score import (
    PERILESIONAL,
    SYSTEMATIC,
    TARGETED_CORES,
    TARGETED_ONLY,
    TRANSPERINEAL,
    Score,
    score_man,
)
from needlekit.biopsy.systematic import PATTERNS
from needlekit.errors import InputError
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import fill_table, set_none_text, set_text
from needlekit.scene.changes import change_events, stamp
from needlekit.scene.geometry import placed_indices, points_ras
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import table_rows
from NeedlePlanningLib.biopsy_cohort import CohortSection
from NeedlePlanningLib.biopsy_parameters import BiopsyParameters, given_inputs
from NeedlePlanningLib.offers import offer_once

SCHEMES = ("", TARGETED_ONLY, PERILESIONAL, SYSTEMATIC, TRANSPERINEAL)
TARGETS_NAME = re.compile("(?!.*entry).*(target|lesion)", re.IGNORECASE)
CORE_COLOUR = (1.0, 0.8, 0.1)


class BiopsyTab(Panel):
    """The score is cheap, so every refresh works it out anew. `inputs` are those of the cohort's long jobs."""

    key = "Biopsy"
    Parameters = BiopsyParameters

    def setup(self) -> None:
        self.cohort = CohortSection(self)
        self.score: Score | None = None
        self._shown_model: Model | None = None
        self.on_click(self.ui.placeButton, self._place_clicked)
        self.ui.schemeBox.connect("activated(int)", lambda index: self.parameters.setValue("scheme_index", index))

    def scene_changed(self) -> None:
        self._measured: tuple[list[Any], Gland | None, str] | None = None
        self._geometry = self._placed_geometry = self._geometry_stamps()
        self._placement_fault = ""

    def select_likely_inputs(self) -> None:
        lists = users_nodes(slicer.mrmlScene, "vtkMRMLMarkupsFiducialNode")
        likely = [node for node in lists if TARGETS_NAME.match(node.GetName())]
        self.parameters.targets = offer_once(self.parameters, likely, self.parameters.targets)

    def inputs(self) -> list[Any]:
        return self.cohort.inputs()

    def inputs_changed(self) -> None:
        self.cohort.show_findings("")

    def synchronize(self) -> None:
        if self.parameters is not None:
            # Watched here and not as `inputs`, so that working on a patient does not cancel a training.
            targets = self.parameters.targets
            if targets is not None and not self.hasObserver(targets, targets.PointModifiedEvent, self.module.schedule):
                for event in change_events(targets):
                    self.addObserver(targets, event, self.module.schedule)
            before, self._geometry = self._geometry, self._geometry_stamps()
            self.needs_refresh |= before != self._geometry
        super().synchronize()

    def _geometry_stamps(self) -> list[Any]:
        return [stamp(each) for each in (*self.module.panels["Tissues"].planning_inputs(), self.parameters.targets)]

    def _gland(self) -> tuple[Gland | None, str]:
        """The gland, or why the chosen segmentations give none."""
        tissues_tab, stamps = self.module.panels["Tissues"], self._geometry[:-1]
        if self._measured is None or self._measured[0] != stamps:
            try:
                chosen = tissues_tab.segmentations()
                self._measured = (
                    stamps,
                    find_gland(tissues_tab.anatomy(), tissues_tab.tissues()) if chosen else None,
                    "",
                )
            except InputError as error:
                self._measured = stamps, None, str(error)
        return self._measured[1:]

    def _located_lesions(self, gland: Gland | None) -> int:
        return count_lesions(gland, points_ras(self.parameters.targets))

    def _scheme(self) -> str:
        return SCHEMES[self.parameters.scheme_index] or (self.score.recommendation if self.score else "")

    def refresh(self) -> None:
        self.cohort.refresh()
        if self.module.shown_key != self.key and not self.outputs.roles():
            return  # An unused tab should not slow down the editing of segments.
        gland, fault = self._gland()
        self._show_gland(gland, fault)
        self._update_score(gland)
        self._update_cores(gland)

    def _show_gland(self, gland: Gland | None, fault: str) -> None:
        ui, located = self.ui, self._located_lesions(gland)
        is_measured = gland is not None and self.parameters.volume_is_measured
        ui.volumeEdit.visible, ui.measuredBox.visible = not is_measured, gland is not None
        set_text(ui.volumeLabel, f"{gland.volume_cc:.1f}" if gland and is_measured else "")
        set_text(ui.glandLabel, fault)
        ui.lesionsBox.visible = not located
        set_text(ui.lesionsLabel, str(located or ""))
        set_none_text(ui.targetsSelector, _("Lesion segments") if gland and gland.lesions else _("No targets"))

    def _update_score(self, gland: Gland | None) -> None:
        ui, parameters = self.ui, self.parameters
        self.score = None
        try:
            model = self.cohort.model()
            ui.modelLabel.text = wording.model_sentence(model)
            for label, name in ((ui.stageUse, "t_stage"), (ui.examUse, "dre"), (ui.zoneUse, "zone")):
                label.text = _("needed") if name in model.needed else _("unused by this model")
            if model is not self._shown_model and {"t_stage", "dre", "zone"} & set(model.needed):
                ui.moreSection.collapsed = False
            self._shown_model = model
            given = given_inputs(parameters, gland.volume_cc if gland and parameters.volume_is_measured else None)
            ui.answerLabel.text = _("Enter his age, PSA and PI-RADS.")
            if given.keys() - {"volume"}:
                lesions = self._located_lesions(gland) or parameters.lesions
                self.score = score_man(**given, lesions=lesions, model=model, budget_percent=parameters.budget_percent)
        except InputError as error:
            ui.answerLabel.text = str(error)
        is_scored = self.score is not None and self.score.p_sb_dominant is not None
        ui.resultBox.visible = self.score is not None
        ui.optionsTable.visible = ui.scoreLabel.visible = ui.whySection.visible = is_scored
        ui.modelLabel.visible = is_scored or bool(parameters.model)
        if self.score is None:
            self.outputs.clear(["options", "inputs"])
            return
        ui.answerLabel.text = wording.headline(self.score)
        # The first two reasons for a supported score only put the table into words.
        set_text(ui.reasonsLabel, " ".join(self.score.reasons[2 * self.score.supported :]))
        set_text(ui.guidelineLabel, wording.eau_sentence(self.score))
        ui.scoreLabel.text = wording.score_sentence(self.score)
        set_text(ui.basisLabel, wording.basis_sentence(self.score, model))
        self._show_rows("options", _("Biopsy options"), wording.OPTION_HEADER, wording.option_rows(self.score))
        self._show_rows("inputs", _("Score's inputs"), wording.INPUT_HEADER, wording.input_rows(self.score, model))

    def _show_rows(self, role: str, name: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        widget = getattr(self.ui, f"{role}Table")
        fill_table(widget, header, rows)
        widget.horizontalHeader().stretchLastSection = False
        widget.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        if table_rows(self.outputs.get(role)) != list(map(list, rows)):
            self.outputs.table(role, name, dict(zip(header, zip(*rows, strict=True), strict=True)))

    def _update_cores(self, gland: Gland | None) -> None:
        ui, scheme = self.ui, self._scheme()
        if self.outputs.get("cores") is not None:
            if gland is None or scheme != self.parameters.placed_scheme:
                self.outputs.clear(["cores"])
            elif self._placed_geometry != self._geometry:
                self._place(gland)
        elif self._placed_geometry != self._geometry or scheme != self.parameters.placed_scheme:
            self._placement_fault = ""
        lacking = ""
        if not scheme:
            lacking = _("Enter his values to place cores")
        elif gland is None:
            lacking = _("Segment the prostate to place cores")
        elif scheme not in PATTERNS and not self._located_lesions(gland):
            lacking = _("Choose targets to place cores")
        ui.placeButton.enabled, ui.placeButton.text = not lacking, lacking or _("Place the cores")
        ui.schemeBox.currentIndex = self.parameters.scheme_index
        note, cores = self._placement_fault, self.outputs.get("cores")
        if gland and cores is not None:
            note = _("{count} points are placed for the Plan tab. A lesion's own point takes {each} cores.")
            note = note.format(count=cores.GetNumberOfControlPoints(), each=TARGETED_CORES)
            note += f" {placement_note(scheme, gland, points_ras(cores))}"
        set_text(ui.placedLabel, note)

    def _place(self, gland: Gland) -> None:
        targets, scheme = self.parameters.targets, self._scheme()
        self.parameters.placed_scheme, self._placed_geometry, self._placement_fault = scheme, self._geometry, ""
        try:
            if targets is not None and targets == self.outputs.get("cores"):
                raise InputError(_("The cores cannot be their own targets. Choose the list of lesions."))
            names = [targets.GetNthControlPointLabel(index) for index in placed_indices(targets)]
            cores = place_cores(scheme, gland, points_ras(targets), names)
        except InputError as error:
            self.outputs.clear(["cores"])
            self._placement_fault = _("No cores are placed. {cause}").format(cause=error)
            return
        node = self.outputs.markups("cores", "vtkMRMLMarkupsFiducialNode", _("Cores"), cores.points_ras, CORE_COLOUR)
        with slicer.util.NodeModify(node):
            for index, label in enumerate(cores.labels):
                node.SetNthControlPointLabel(index, label)

    def _place_clicked(self) -> None:
        if gland := self._gland()[0]:
            self._place(gland)
        if (cores := self.outputs.get("cores")) is not None:
            look = cores.GetDisplayNode()
            look.SetOccludedVisibility(True)
            # No slice holds them all, and their names would cover the gland.
            look.SetSliceProjection(True)
            look.SetSliceProjectionOpacity(1)
            look.SetPointLabelsVisibility(False)
            self.module.panels["Plan"].use_targets(cores)
