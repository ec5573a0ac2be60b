"""The cores and their pathology, the report and the labels."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from NeedleGuidanceLib.site_section import SiteSection
from NeedleGuidanceLib.step import StepPanel
from needlekit.errors import InputError
from needlekit.gui.packages import ensure_packages
from needlekit.gui.widgets import ask, choose_file, choose_folder, fill_table, open_in_browser
from needlekit.procedure.actions import CloseCase, EnterPathology, LabelJar, ReopenCase, StrikeCore
from needlekit.procedure.pathology_table import results_to_enter
from needlekit.procedure.printing.identity import footer
from needlekit.procedure.printing.labels import write_labels
from needlekit.procedure.record import GLEASON_PATTERNS, Core, Pathology
from needlekit.procedure.steps import Prompt, Step, report_prompt
from needlekit.procedure.view import is_of_prostate, today_scan
from needlekit.tables import extras_to_read

PATTERNS = (None, *GLEASON_PATTERNS)
JAR = 0

Form = tuple[float, float, int | None, int | None, str]
"""The fields of `Pathology`, which may not yet make sense together."""
BLANK: Form = (0.0, 0.0, None, None, "")
Entered = tuple[str, Pathology | None]


def _entered(core: Core) -> Entered:
    return core.id, core.pathology


class ReportStep(StepPanel):
    key, step = "Report", Step.REPORT

    def setup(self) -> None:
        ui = self.ui
        self._row, self.site = 0, SiteSection(self, ui.detailLabel)
        self._row_is_of = ""
        self._in_form: Entered | None = None
        self._form_as_saved = BLANK
        self._drafts: dict[Entered, Form] = {}
        """What was typed for a core and not saved. It is dropped once that core's result changes."""
        self.session.unsaved_checks.append(self._unsaved_words)
        self.on_click(ui.reportButton, lambda: self._write_report(self.case_folder() / "report"))
        self.on_click(ui.copyButton, self._save_report)
        self.on_click(ui.labelsButton, self._open_labels)
        self.on_click(ui.closeButton, self._close)
        self.on_click(ui.saveButton, self._save_pathology)
        self.on_click(ui.resultsButton, self._load_pathology)
        self.on_click(ui.clearButton, lambda: self.do(EnterPathology(self._core().id, None)))
        self.on_click(ui.strikeButton, self._strike)
        self.on(
            ui.coresTable,
            "currentCellChanged(int,int,int,int)",
            lambda row, *_others: setattr(self, "_row", max(row, 0)),
        )
        self.on(ui.coresTable, "itemChanged(QTableWidgetItem*)", self._relabel)

    def _core(self) -> Core:
        return self.state.cores[min(self._row, len(self.state.cores) - 1)]

    def _write_report(self, out: Path) -> None:
        self.case_folder()
        if (unsaved := self._unsaved_words()) and not ask(f"{unsaved} {_('Write the report without it?')}"):
            return
        procedure = self.session.procedure
        # The journal goes with the job, so that the report is whole even if the disk has been full.
        arguments = {"journal": procedure.text, "case": procedure.path, "out": out}
        self.run("needlekit.procedure.printing.report:write_case_report", arguments, open_in_browser, ["report"])

    def _save_report(self) -> None:
        if folder := choose_folder(_("Where to save the report")):
            self._write_report(folder / f"NeedleKit report {self.case_folder().name}")

    def _open_labels(self) -> None:
        write_labels(path := self.case_folder() / "labels.html", self.state)
        open_in_browser(path)

    def _close(self) -> None:
        if self.state.closed:
            if ask(_("Reopen the case?")):  # Or a double click would undo its closing.
                self.do(ReopenCase())
        elif not (unsampled := report_prompt(self.state).detail) or ask(
            _("{unsampled} Close the case?").format(unsampled=unsampled)
        ):
            self.do(CloseCase())

    def _form(self) -> Form:
        ui = self.ui
        patterns = PATTERNS[ui.primaryBox.currentIndex], PATTERNS[ui.secondaryBox.currentIndex]
        return ui.lengthBox.value, ui.cancerBox.value, *patterns, " ".join(ui.diagnosisEdit.text.split())

    def _show_form(self, core: Core | None) -> None:
        if (entered := _entered(core) if core else None) == self._in_form:
            return
        if self._in_form and self._form() != self._form_as_saved:
            self._drafts[self._in_form] = self._form()
        present = set(map(_entered, self.state.cores))
        self._in_form, self._drafts = entered, {e: form for e, form in self._drafts.items() if e in present}
        self._fill_form(astuple(core.pathology) if core and core.pathology else BLANK)
        self._form_as_saved = self._form()
        if entered in self._drafts:
            self._fill_form(self._drafts.pop(entered))

    def _unsaved_words(self) -> str:
        typed = [*self._drafts, *[self._in_form] * (self._form() != self._form_as_saved)]
        jars = ", ".join(core.jar for core in self.state.cores if _entered(core) in typed)
        return jars and _("The result that you typed for jar {jars} is not saved.").format(jars=jars)

    def _fill_form(self, form: Form) -> None:
        ui = self.ui
        ui.lengthBox.value, ui.cancerBox.value, primary, secondary, ui.diagnosisEdit.text = form
        ui.primaryBox.currentIndex, ui.secondaryBox.currentIndex = PATTERNS.index(primary), PATTERNS.index(secondary)

    def _save_pathology(self) -> None:
        self.do(EnterPathology(self._core().id, Pathology(*self._form())))
        self._row = min(self._row + 1, len(self.state.cores) - 1)

    def _load_pathology(self) -> None:
        """Every case has a jar 1, so the user is asked whose results these are."""
        if not (path := choose_file(_("The pathology results"), _("Tables (*.csv *.tsv *.txt *.xlsx)"))):
            return
        ensure_packages(extras_to_read(path))
        results, changes = results_to_enter(path, self.session.procedure)
        if not results:
            raise InputError(_("The results in {file} are entered already.").format(file=path.name) + f" {changes}")
        question = _("Enter the results in {file} for this case: {case}?").format(
            file=path.name, case=footer(self.state)
        )
        if ask(f"{question} {changes}"):
            self.do(*results)

    def _strike(self) -> None:
        if ask(_("Strike core {jar} from the record?").format(jar=self._core().jar)):
            self.do(StrikeCore(self._core().id))

    def _relabel(self, item: Any) -> None:
        if item.column() == JAR:
            self.do(LabelJar(self.state.cores[item.row()].id, item.text()))

    def own_prompt(self) -> Prompt:
        return report_prompt(self.state)

    def fill(self) -> None:
        ui, state, table = self.ui, self.state, self.ui.coresTable
        self.offer(ui.reportButton, _("Report"))
        self.offer(ui.labelsButton, _("Jar labels"), "" if state.cores else _("No cores to label"))
        ui.closeButton.text = _("Reopen the case") if state.closed else _("Close the case")
        self.site.fill()
        if self._row_is_of != self.session.procedure.id:  # The row in hand was another patient's.
            self._row = next((row for row, each in enumerate(state.cores) if not each.pathology), 0)
            self._row_is_of = self.session.procedure.id
        self._show_form(core := self._core() if state.cores else None)
        rows = [
            (
                each.jar,
                each.time[11:16],
                each.location.sector if each.location else "",
                _("Typed, but not saved")
                if _entered(each) in self._drafts
                else each.pathology.words
                if each.pathology
                else "",
            )
            for each in state.cores
        ]
        if table.state() != qt.QAbstractItemView.EditingState:
            fill_table(table, [_("Jar"), _("Time"), _("Where"), _("Pathology")], rows, 7, widest=130, editable=[JAR])
        gleason = ui.gleasonLabel, ui.primaryBox, ui.plusLabel, ui.secondaryBox
        for control in (
            ui.lengthBox,
            ui.cancerBox,
            *gleason,
            ui.diagnosisEdit,
            ui.saveButton,
            ui.resultsButton,
            ui.strikeButton,
        ):
            control.enabled = core is not None
        for control in gleason:
            control.visible = is_of_prostate(state) or bool(core and core.pathology and core.pathology.primary)
        ui.clearButton.enabled = bool(core and core.pathology)
        if core and self.has_changed("core", core):
            table.selectRow(state.cores.index(core))

    def draw(self) -> str:
        if self.has_changed("scan", scan := today_scan(self.state)):
            self.show_scan(scan, self.middle_ras())
        return ""
