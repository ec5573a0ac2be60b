"""Every series that has arrived, and whose case it is."""

import time
from functools import partial

from slicer.i18n import tr as _

from NeedleGuidanceLib.scanner_section import ScannerSection
from NeedleGuidanceLib.step import BODY_FIELD_MM, StepPanel
from needlekit.dicom import find_series
from needlekit.errors import InputError
from needlekit.gui.widgets import cell_box, choose_folder, fill_table, set_line
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.intake.times import dicom_day
from needlekit.procedure.actions import ConfirmScan, Describe, KeepPatient, SetRole, WatchFolder
from needlekit.procedure.doubts import unconfirmed_planning
from needlekit.procedure.printing.identity import day_of, written_day
from needlekit.procedure.state import Scan, State, Watch
from needlekit.procedure.steps import Prompt, Step, next_step
from needlekit.site.equipment import remembered_setup

ROLES = list(ScanRole)


def _note(scan: Scan) -> str:
    if scan.problem or scan.role is not ScanRole.OTHER or not scan.role_is_guessed:
        return scan.problem
    return _("Not used: {reason}.").format(reason=scan.hint.reason) if scan.hint.reason else _("Not used.")


def _other_day(state: State, scan: Scan) -> str:
    day = dicom_day(scan.acquired)
    return _("Of {day}.").format(day=written_day(day)) if day and day != day_of(state) else ""


class PatientStep(StepPanel):
    key, step = "Patient", Step.PATIENT
    worker_module = "needlekit.procedure.work"

    def setup(self) -> None:
        ui = self.ui
        self.scanner = ScannerSection(self, before=ui.scansTable)
        self.on_click(ui.confirmButton, self._confirm)
        self.on_click(ui.keepButton, lambda: self.do(KeepPatient(self._may_be_renamed())))
        self.on_click(ui.watchButton, self._watch)
        self.on_click(ui.unwatchButton, lambda: self.do(WatchFolder(Watch())))
        self.on_click(ui.addButton, self._add_folder)
        self.on(ui.scansTable, "cellClicked(int,int)", self._show_row)
        for edit in (ui.nameEdit, ui.idEdit):
            self.on(edit, "editingFinished()", self._name_patient)
        self.on(ui.operatorEdit, "editingFinished()", lambda: self.do(Describe(operator=ui.operatorEdit.text.strip())))

    def _may_be_renamed(self) -> bool:
        """Of the latest refusal, which the large sentence asks about."""
        return any(each.may_be_renamed and not each.is_dismissed for each in self.state.refusals[-1:])

    def _confirm(self) -> None:
        if planning := unconfirmed_planning(self.state):
            self.do(ConfirmScan(planning.id))

    def _watch(self) -> None:
        if folder := choose_folder(
            _("The folder where the scanner's images arrive"), remembered_setup().watched_folder
        ):
            self.do(WatchFolder(Watch(str(folder), time.time())))

    def _add_folder(self) -> None:
        def take(stacks: list) -> None:
            if not stacks:
                raise InputError(_("That folder holds no DICOM images."))
            self.session.inbox.take(stacks)

        if folder := choose_folder(_("A folder of DICOM series")):
            self.run(find_series, {"path": folder}, take)

    def _name_patient(self) -> None:
        patient = Patient(self.ui.idEdit.text.strip(), self.ui.nameEdit.text.strip())
        if not self.state.patient_is_tagged and patient != self.state.patient:
            self.do(Describe(patient))

    def _show_row(self, row: int, _column: int) -> None:
        if row < len(self.state.scans):
            self.show_scan(self.state.scans[row], field_mm=160)

    def _set_role(self, row: int, index: int) -> None:
        self.do(SetRole(self.state.scans[row].id, ROLES[index]))

    def own_prompt(self) -> Prompt:
        following = next_step(self.session.rankings)
        counted = _("Series that have arrived: {count}. Check their roles.").format(count=len(self.state.scans))
        return Prompt(self.step, counted, _("Next: {step}").format(step=following.sentence))

    def fill(self) -> None:
        ui, state = self.ui, self.state
        self.scanner.fill()
        ui.confirmButton.enabled = unconfirmed_planning(state) is not None and not state.has_stranger
        ui.keepButton.enabled = state.has_stranger
        ui.keepButton.text = _("Same patient") if self._may_be_renamed() else _("Keep this patient")
        ui.watchButton.text = _("Folder watched…") if state.watch.folder else _("Watch a folder…")
        ui.unwatchButton.enabled = bool(state.watch.folder)
        rows = [(scan.name, "", f"{_other_day(state, scan)} {_note(scan)}".strip()) for scan in state.scans]
        rows += [(each.name, "", _("Refused, as {cause}.").format(cause=each.cause)) for each in state.refusals]
        fill_table(ui.scansTable, [_("Series"), _("Role"), _("Note")], rows, 8, widest=150)
        roles = [_("Z-frame"), _("Planning"), _("Needle"), _("Earlier scan"), _("Other")]
        for row in range(len(rows)):
            box = cell_box(
                ui.scansTable, row, 1, roles, _("What the scan is for."), self.acting(partial(self._set_role, row))
            )
            box.enabled = row < len(state.scans) and not state.closed
            box.currentIndex = ROLES.index(state.scans[row].role) if row < len(state.scans) else -1
        set_line(ui.nameEdit, state.patient.written_name)
        set_line(ui.idEdit, state.patient.id)
        set_line(ui.operatorEdit, state.operator)
        ui.nameEdit.enabled = ui.idEdit.enabled = not state.patient_is_tagged

    def draw(self) -> str:
        planning = unconfirmed_planning(self.state) or self.state.latest(ScanRole.PLANNING)
        if self.has_changed("scan", planning and planning.voxels_key):
            self.show_scan(planning, field_mm=BODY_FIELD_MM if self.state.is_freehand else 160)
        return ""
