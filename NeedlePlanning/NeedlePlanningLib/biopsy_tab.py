"""The Systematic biopsy tab: the score, its recommendation, and the cores."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import qt
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from needlekit.anatomy.gland import Gland
from needlekit.anatomy.segments import Anatomy
from needlekit.biopsy import wording
from needlekit.biopsy.cores import placement_note
from needlekit.biopsy.gland import find_gland
from needlekit.biopsy.inputs import LEVELS
from needlekit.biopsy.men import MAX_LESIONS
from needlekit.biopsy.model import BiopsyModel
from needlekit.biopsy.score import (
    BUDGET_RANGE_PERCENT,
    DEFAULT_BUDGET_PERCENT,
    PERILESIONAL,
    SYSTEMATIC,
    TARGETED_CORES,
    TARGETED_ONLY,
    TRANSPERINEAL,
    BiopsyScore,
)
from needlekit.biopsy.systematic import PATTERNS
from needlekit.errors import InputError
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import fill_table, set_text
from needlekit.planning.tissues import Tissues
from needlekit.procedure.actions import Describe
from needlekit.procedure.systematic import lesion_targets, score_of, systematic_cores
from needlekit.reuse import is_same, reusing
from needlekit.scene.plans import table_rows
from needlekit.site.folder import Site, version_of
from NeedlePlanningLib.biopsy_cohort import CohortSection

SCHEMES = ("", TARGETED_ONLY, PERILESIONAL, SYSTEMATIC, TRANSPERINEAL)
TYPED = {"ageEdit": "age", "psaEdit": "psa", "volumeEdit": "volume"}
CHOSEN = {"piradsBox": "pirads", "stageBox": "t_stage", "examBox": "dre", "zoneBox": "zone"}


@parameterNodeWrapper
class BiopsyParameters:
    budget_percent: Annotated[float, WithinRange(*BUDGET_RANGE_PERCENT)] = DEFAULT_BUDGET_PERCENT
    model: str
    """The text of a model's file. If it is empty, the site's model is used, or else the shipped one."""
    scheme_index: int = 0
    """0 follows the recommendation."""

    cohort: str
    cores: str
    name: str
    seed: Annotated[int, WithinRange(0, 999_999)] = 0
    repeats: Annotated[int, WithinRange(0, 20)] = 0
    sb_dominant_percent: Annotated[float, WithinRange(0, 60)] = 0.0
    missed_percent: Annotated[float, WithinRange(0, 60)] = 0.0
    findings: str
    report: str


@reusing(1)
def _why_no_gland(anatomy: Anatomy, tissues: Tissues) -> str:
    try:
        find_gland(anatomy, tissues)
    except InputError as error:
        return str(error) if anatomy.names else ""
    return ""


class BiopsyTab(CasePanel):
    """The score follows the case through `refresh`. `inputs` lists only what the cohort's long jobs depend on."""

    key = "Biopsy"
    Parameters = BiopsyParameters
    format_version = 2

    def setup(self) -> None:
        ui = self.ui
        self.cohort = CohortSection(self)
        self.score: BiopsyScore | None = None
        self._shown_model: BiopsyModel | None = None
        self._shown_from: tuple[Any, ...] = ()
        for edit, name in TYPED.items():
            self.on(getattr(ui, edit), "textChanged(QString)", partial(self._describe, name))
        for box_name, name in CHOSEN.items():
            box = getattr(ui, box_name)
            box.addItem(_("not given"), "")
            for level in "12345" if name == "pirads" else LEVELS[name].values():
                box.addItem(level, level)
            self.on(box, "currentIndexChanged(int)", lambda row, b=box, n=name: self._describe(n, b.itemData(row)))
        ui.lesionsBox.setRange(1, MAX_LESIONS)
        self.on(ui.lesionsBox, "valueChanged(int)", partial(self._describe, "lesions"))
        self.on(ui.schemeBox, "activated(int)", lambda index: self.parameters.setValue("scheme_index", index))
        self.on_click(ui.placeButton, self._place)

    def _describe(self, name: str, value: Any) -> None:
        self.do(Describe(clinical={**self.state.clinical, name: str(value)}))

    def _place(self) -> None:
        self.do(systematic_cores(self.state, self._scheme()))
        self.session.synchronize()
        if cores := self.session.binding.outputs.get("Cores"):
            look = cores.GetDisplayNode()
            look.SetOccludedVisibility(True)
            # No slice holds them all, and their names would cover the gland.
            look.SetSliceProjection(True)
            look.SetSliceProjectionOpacity(1)
            look.SetPointLabelsVisibility(False)

    def scene_changed(self) -> None:
        self._shown_from = ()

    def inputs(self) -> list[Any]:
        return self.cohort.inputs()

    def inputs_changed(self) -> None:
        self.cohort.show_findings("")

    def _scheme(self) -> str:
        return SCHEMES[self.parameters.scheme_index] or (self.score.recommendation if self.score else "")

    def refresh(self) -> None:
        if self.module.shown_key != self.key and not self.outputs.roles():
            return  # An unused tab should not slow down the editing of segments.
        self.cohort.refresh()
        gland = self.session.today.gland
        with self.filling():
            self._show_inputs(gland)
        if not is_same(self._shown_from, self._answer_sources()):
            self._update_score()
            self._show_cores(gland)
            self._shown_from = self._answer_sources()

    def _answer_sources(self) -> tuple[Any, ...]:
        """All that the score and the note on the cores depend on. One click refreshes the tab several times."""
        parameters, site_model = self.parameters, version_of(Site().biopsy_model)
        tables = self.outputs.get("options"), self.outputs.get("inputs")
        return self.state, parameters.model, site_model, parameters.budget_percent, parameters.scheme_index, tables

    def _show_inputs(self, gland: Gland | None) -> None:
        ui, typed, view, located = self.ui, self.state.clinical, self.session.today, len(lesion_targets(self.state))
        for edit, name in TYPED.items():
            if getattr(ui, edit).text != typed.get(name, ""):  # Or the cursor would jump.
                getattr(ui, edit).text = typed.get(name, "")
        for box, name in CHOSEN.items():
            getattr(ui, box).currentIndex = getattr(ui, box).findData(typed.get(name, ""))
        ui.volumeEdit.placeholderText = _("{cc:.1f}, as segmented").format(cc=gland.volume_cc) if gland else ""
        set_text(ui.glandLabel, "" if gland else _why_no_gland(view.anatomy, view.tissues))
        ui.lesionsBox.visible, ui.lesionsBox.value = not located, int(typed.get("lesions") or 1)
        set_text(ui.lesionsLabel, str(located or ""))

    def _update_score(self) -> None:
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
            ui.answerLabel.text = _("Enter his age, PSA and PI-RADS.")
            self.score = score_of(self.state, model, parameters.budget_percent)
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

    def _show_cores(self, gland: Gland | None) -> None:
        ui, scheme, state, lacking = self.ui, self._scheme(), self.state, ""
        if not scheme:
            lacking = _("Enter his values to place cores")
        elif gland is None:
            lacking = _("Segment the prostate to place cores")
        elif scheme not in PATTERNS and not lesion_targets(state):
            lacking = _("Place a target to place cores")
        ui.placeButton.enabled, ui.placeButton.text = not lacking, lacking or _("Place the cores")
        ui.schemeBox.currentIndex = self.parameters.scheme_index
        note, cores_ras = "", [each.centre_ras for each in self.session.today.targets if each.is_systematic]
        if state.cores_are_withdrawn:
            note = _("The gland or the targets have changed, so the planned cores were removed. Place them again.")
        elif gland and (cores_ras or state.cores_scheme == TARGETED_ONLY):
            note = _("{count} cores are added to the targets. Each lesion takes {each} more.")
            note = note.format(count=len(cores_ras), each=TARGETED_CORES)
            if state.cores_scheme not in ("", scheme) and scheme:
                note = _("The planned cores are those of another scheme. Place them again.")
            elif cores_ras:
                note += f" {placement_note(state.cores_scheme, gland, np.array(cores_ras))}"
        set_text(ui.placedLabel, note)
