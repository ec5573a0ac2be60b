"""The one list of targets, the aim for each, and the systematic cores."""

from dataclasses import replace
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from NeedleGuidanceLib.step import BODY_FIELD_MM, StepPanel, name_bevel_sides
from needlekit.biopsy import wording as biopsy_wording
from needlekit.biopsy.score import PERILESIONAL, SYSTEMATIC, TARGETED_CORES, TARGETED_ONLY, TRANSPERINEAL
from needlekit.errors import InputError
from needlekit.gui.widgets import cell_box, fill_table, open_in_browser, set_line, start_placing
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.risks import percent
from needlekit.procedure import wording
from needlekit.procedure.actions import (
    ChooseHole,
    Configure,
    Describe,
    GradeTarget,
    RemoveTarget,
    RenameTarget,
    SelectTarget,
)
from needlekit.procedure.aiming import BEVELS_DEG
from needlekit.procedure.entries import choose_entry
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.printing.worksheet import write_worksheet
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.rankings import selected_target
from needlekit.procedure.state import DrawnTarget
from needlekit.procedure.steps import Prompt, Step, aim_prompt, is_guide_ready
from needlekit.procedure.systematic import NUMBERS, score_of, systematic_cores
from needlekit.procedure.view import is_of_prostate, target_names, terms_of, today_scan
from needlekit.scene.case_drawing import RANKING_ROLES, show_ranking
from needlekit.site.folder import Site
from needlekit.site.models import biopsy_model

SCHEMES = ("", TARGETED_ONLY, PERILESIONAL, SYSTEMATIC, TRANSPERINEAL)
BEVELS = ("best", "any", *BEVELS_DEG)
NAME, WHERE, GRADE = range(3)


class TargetsStep(StepPanel):
    key, step = "Targets", Step.TARGETS
    worker_module = "needlekit.procedure.guidance"

    def setup(self) -> None:
        ui, self._case_id = self.ui, ""
        self.on_click(ui.addButton, lambda: start_placing(self.session.binding.targets.made()))
        self.on_click(ui.removeButton, lambda: self.do(RemoveTarget(self._targets()[self._selected_row()].id)))
        self.on_click(ui.entryButton, self._pick_entry)
        self.on_click(ui.worksheetButton, self._open_worksheet)
        self.on_click(ui.coresButton, self._plan_cores)
        self.on(
            ui.targetsTable, "cellClicked(int,int)", lambda row, _column: self.do(SelectTarget(self._targets()[row].id))
        )
        self.on(ui.targetsTable, "itemChanged(QTableWidgetItem*)", self._rename)
        self.on(ui.aimsTable, "cellClicked(int,int)", lambda row, _column: self._use_hole(row))
        self.on(ui.listSelector, "nodeActivated(vtkMRMLNode*)", lambda node: self.session.binding.targets.use(node))
        for name in NUMBERS:
            self.on(getattr(ui, f"{name}Edit"), "editingFinished()", partial(self._describe, name))
        self.on(ui.bevelBox, "activated(int)", self._configure)
        self.on(ui.saferBox, "toggled(bool)", self._configure)
        for box in (ui.wantedBox, ui.shareBox, ui.depthErrorBox, ui.targetErrorBox, ui.overshootBox):
            self.on(box, "valueChanged(double)", self._configure)

    def _targets(self) -> list[DrawnTarget]:
        return [each for each in self.state.targets if each.is_active]

    def _selected_row(self) -> int:
        return next((row for row, each in enumerate(self._targets()) if each.id == self.state.selected), 0)

    def _ranking(self) -> Ranking | None:
        return self._ranking_of(target.id) if (target := selected_target(self.state)) else None

    def _ranking_of(self, target_id: str) -> Ranking | None:
        """No aim is shown before the guide and the gun are checked."""
        return self.session.rankings.ranking(target_id) if is_guide_ready(self.state) else None

    def _rename(self, item: Any) -> None:
        if item.column() == NAME:
            self.do(RenameTarget(self._targets()[item.row()].id, item.text()))

    def _grade(self, row: int, index: int) -> None:
        self.do(GradeTarget(self._targets()[row].id, index or None))

    def _use_hole(self, row: int) -> None:
        if ranking := self._ranking():
            aim = ranking.aims[row]
            self.do(ChooseHole(ranking.target.id, None if aim == ranking.default else aim.hole))

    def _pick_entry(self) -> None:
        target_id = self._targets()[self._selected_row()].id
        instruction = _("Click on the skin where the needle is to enter.")
        self.picker.pick(instruction, 1, lambda points_ras: self.do(choose_entry(self.state, target_id, points_ras[0])))

    def _describe(self, name: str) -> None:
        if (text := getattr(self.ui, f"{name}Edit").text) != self.state.clinical.get(name, ""):
            self.do(Describe(clinical={**self.state.clinical, name: text}))

    def _configure(self, _value: Any) -> None:
        ui, old = self.ui, self.state.aiming
        errors = {"depth_mm": ui.depthErrorBox.value, "target_mm": ui.targetErrorBox.value}
        aiming = replace(
            old,
            bevel=BEVELS[ui.bevelBox.currentIndex],  # type: ignore[arg-type]
            prefer_safer=ui.saferBox.checked,
            wanted_chance=ui.wantedBox.value / 100,
            sharing=Sharing(ui.shareBox.value / 100 if ui.shareBox.value >= 0 else None),
            accuracy=replace(old.accuracy, **errors, artefact_overshoot_mm=ui.overshootBox.value),
        )
        self.do(Configure(aiming=aiming))

    def _plan_cores(self) -> None:
        scheme = SCHEMES[self.ui.schemeBox.currentIndex]
        if not scheme and (score := score_of(self.state, biopsy_model(Site()))) is None:
            raise InputError(_("Enter his age and PSA, and a target's PI-RADS, or choose the cores yourself."))
        self.do(systematic_cores(self.state, scheme or score.recommendation))  # type: ignore[union-attr]

    def _open_worksheet(self) -> None:
        path = self.case_folder() / "worksheet.html"
        write_worksheet(path, self.state, self.session.rankings.all() or [])
        open_in_browser(path)

    def own_prompt(self) -> Prompt:
        return aim_prompt(self.session.rankings)

    def fill(self) -> None:
        ui, state, rankings = self.ui, self.state, self.session.rankings
        ui.addButton.enabled, ui.removeButton.enabled = not state.closed, bool(self._targets()) and not state.closed
        self.offer(ui.worksheetButton, _("Worksheet"), "" if rankings.all() else _("No aims yet"))
        ui.entryButton.visible, ui.entryButton.enabled = state.is_freehand, ui.removeButton.enabled
        ui.systematicSection.visible = is_of_prostate(state)
        ui.othersSection.text = _("Other {ways}").format(ways=terms_of(state).ways)
        self._fill_targets()
        self._fill_others(ranking := self._ranking())
        if self._case_id != self.session.procedure.id:  # One man's scheme must not pass to the next.
            self._case_id, ui.schemeBox.currentIndex = self.session.procedure.id, 0
        self._fill_score()
        for label in (ui.scoreLabel, ui.othersLabel):  # A collapsible section would clip their last lines.
            label.setMinimumHeight(0)
            label.setMinimumHeight(max(label.heightForWidth(self.widget.width - 20), 0))
        aiming = state.aiming
        ui.listSelector.setCurrentNode(self.session.binding.targets.node)
        name_bevel_sides(ui.bevelBox, ranking.chosen.line if ranking and ranking.chosen else None)
        ui.bevelBox.currentIndex = BEVELS.index(aiming.bevel) if aiming.bevel in BEVELS else -1
        ui.saferBox.checked, ui.wantedBox.value = aiming.prefer_safer, 100 * aiming.wanted_chance
        ui.shareBox.value = -1 if aiming.sharing.share is None else 100 * aiming.sharing.share
        ui.depthErrorBox.value, ui.targetErrorBox.value = aiming.accuracy.depth_mm, aiming.accuracy.target_mm
        ui.overshootBox.value = aiming.accuracy.artefact_overshoot_mm

    def _fill_targets(self) -> None:
        table, view, names = self.ui.targetsTable, self.session.today, target_names(self.state)
        rows = []
        for drawn in self._targets():
            target, ranking = view.target(drawn.id), self._ranking_of(drawn.id)
            place = view.location(target.centre_ras) if target else None
            aim = wording.short_aim(ranking) if ranking else "" if target else _("not on today's scan")
            rows.append(
                (names[drawn.id], place.sector if place else "", "", len(self.state.cores_from(drawn.id)) or "", aim)
            )
        if table.state() != qt.QAbstractItemView.EditingState:
            fill_table(
                table,
                [_("Target"), _("Where"), _("PI-RADS"), _("Cores"), _("Aim")],
                rows,
                5,
                widest=130,
                editable=[NAME],
            )
        for row, drawn in enumerate(self._targets()):
            box = cell_box(
                table,
                row,
                GRADE,
                ["–", *"12345"],
                _("The lesion's PI-RADS score."),
                self.acting(partial(self._grade, row)),
            )
            box.currentIndex, box.enabled = drawn.pirads or 0, not drawn.target.is_systematic
        for column in (WHERE, GRADE):
            table.setColumnHidden(column, not is_of_prostate(self.state))
        table.selectRow(self._selected_row())

    def _fill_others(self, ranking: Ranking | None) -> None:
        ui = self.ui
        if not (ranking and ranking.chosen and ranking.straight) or ranking.doubt:
            fill_table(ui.aimsTable, [], [])
            ui.othersLabel.text = ""
            return
        assessed = [name for name, chance in ranking.chosen.risks.items() if chance is not None]
        shown = slice(3 if ranking.target.is_systematic else 4)
        rows = [
            [*wording.aim_cells(aim)[shown], *(percent(aim.risks[name]) for name in assessed)] for aim in ranking.aims
        ]
        fill_table(
            ui.aimsTable,
            [*[terms_of(self.state).way.capitalize(), _("Depth"), _("Point"), _("Chance")][shown], *assessed],
            rows,
            5,
        )
        ui.aimsTable.selectRow(ranking.aims.index(ranking.chosen) if ranking.chosen in ranking.aims else -1)
        ui.othersLabel.text = f"{wording.plainest(ranking)} {wording.cores(ranking)}"

    def _fill_score(self) -> None:
        ui = self.ui
        for name in NUMBERS:
            set_line(getattr(ui, f"{name}Edit"), self.state.clinical.get(name, ""))
        try:
            score = score_of(self.state, biopsy_model(Site()))
            sentences = (
                [
                    biopsy_wording.headline(score),
                    _("That count includes {count} targeted cores for each lesion.").format(count=TARGETED_CORES),
                    *score.reasons[2 * score.supported :],
                    biopsy_wording.eau_sentence(score),
                ]
                if score
                else []
            )
        except InputError as error:
            sentences = [str(error)]
        if self.state.cores_are_withdrawn:
            sentences.insert(0, _("The gland or the targets have changed, so the planned cores were removed."))
        ui.scoreLabel.text = " ".join(sentences) or _("Enter his age and PSA, and each target's PI-RADS.")
        self.offer(ui.coresButton, _("Plan these cores"), "" if self.session.today.gland else _("Outline the gland"))

    def draw(self) -> str:
        scan, target, ranking, guide = (
            today_scan(self.state),
            selected_target(self.state),
            self._ranking(),
            guide_of(self.state),
        )
        # A target that the user has just placed is in view already.
        is_placed_here = target is not None and self.session.binding.targets.was_just_added(target.id)
        if self.has_changed("scan", scan and scan.voxels_key, target and target.id) and not is_placed_here:
            self.show_scan(
                scan, target.centre_ras if target else None, BODY_FIELD_MM if self.state.is_freehand else 110
            )
        shown = self.session.binding.scans.shown()
        is_drawn = ranking is not None and guide is not None and (shown is None or shown is scan)
        if self.has_changed("ranking", is_drawn and ranking and ranking.chosen):
            if is_drawn and ranking and guide:
                show_ranking(self.outputs, ranking)
            else:
                self.outputs.clear(RANKING_ROLES)
        return (
            _("Blue: where 50% and 95% of needles go. Dots: the {ways}, brighter for a better chance.").format(
                ways=terms_of(self.state).ways
            )
            * is_drawn
        )
