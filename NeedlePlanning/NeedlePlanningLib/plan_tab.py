"""The Plan tab: an entry, a target, and where the needle will go."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from needlekit.deflection.engines import BATCH_SAMPLES
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import choose_file, drawn_afterwards, fill_table, open_in_browser, set_text, start_placing
from needlekit.planning import summary
from needlekit.planning.planner import Plan, plan_path
from needlekit.planning.risks import all_risks, dangers
from needlekit.procedure.actions import SelectTarget
from needlekit.procedure.rankings import selected_target
from needlekit.scene.case_nodes import tag
from needlekit.scene.geometry import points_ras, set_points_ras, volume_in_world
from needlekit.scene.plans import add_point_list, show_plan, table_rows
from needlekit.scene.scans import shown_volume
from needlekit.scene.views import align_slices, frame_in_3d
from NeedlePlanningLib.path_ends import entry_ras, select_likely_entry, target_ras
from NeedlePlanningLib.plan_settings import SettingsSection


@parameterNodeWrapper
class PlanParameters:
    entry: slicer.vtkMRMLMarkupsFiducialNode
    is_following: bool = False
    """Set by the first plan: from then on, the plan follows its inputs."""
    planned_for: str
    """The target's ID."""
    answer: str
    is_danger: bool = False
    cautions: str
    risks: str
    basis: str
    notes: str


class PlanTab(CasePanel):
    key = "Plan"
    Parameters = PlanParameters
    format_version = 2

    def setup(self) -> None:
        ui = self.ui
        self.settings = SettingsSection(self)
        ui.dangerIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(32, 32))
        self.on_click(ui.planButton, self._plan_clicked)
        self.on_click(ui.placeEntryButton, self._place_entry)
        self.on_click(ui.placeTargetButton, lambda: start_placing(self.session.binding.targets.made()))
        self.on_click(ui.entryBelowButton, self._put_entry_below)
        self.on_click(ui.alignButton, self._align_views)
        self.on_click(ui.plotButton, lambda: slicer.modules.plots.logic().ShowChartInLayout(self.outputs.get("chart")))
        self.on_click(ui.reportButton, self._save_report)
        self.on(ui.targetPointBox, "activated(int)", lambda row: self.do(SelectTarget(ui.targetPointBox.itemData(row))))
        # Not `currentNodeChanged`, which Slicer also sends when nodes come and go.
        self.on(ui.targetsSelector, "nodeActivated(vtkMRMLNode*)", lambda node: self.session.binding.targets.use(node))

    def scene_changed(self) -> None:
        if not self.parameters.answer:  # A scene of an earlier format comes without its plan.
            with self.reporting():
                self.inputs_changed()

    def select_likely_inputs(self) -> None:
        select_likely_entry()

    def inputs(self) -> list[Any]:
        view, scans = self.session.today, self.session.binding.scans.seen_in(self.session.today)
        case = view.anatomy, view.settings, self.state.equipment.gun, self._left_out()
        target = selected_target(self.state)
        return [*case, *scans, self.parameters.entry, target_ras(), target and target.id]

    def _left_out(self) -> list[str]:
        return [each.name for each in self.session.today.unplaced if each in self.state.segmentations]

    def _lacking(self) -> str:
        if self.state.has_stranger:
            return _("Another patient's scan has come: see Needle Guidance")
        if target_ras() is None:
            is_elsewhere = any(each.is_active for each in self.state.targets)
            return _("The target is not on today's scan") if is_elsewhere else _("Place the target")
        if len(points_ras(self.parameters.entry)) > 1:
            return _("The entry list must have one point")
        return _("Place the entry") if entry_ras() is None else ""

    def _is_quick(self) -> bool:
        """Whether a plan is quick enough to compute in Slicer's own process, and so to follow a drag."""
        settings = self.state.settings
        return settings.engine != "pynite" and settings.sampler == "direct" and settings.samples <= 2 * BATCH_SAMPLES

    def inputs_changed(self) -> None:
        # After a deletion another target is selected for the user, who has not asked for a plan on that.
        active = [each.id for each in self.state.targets if each.is_active]
        if not self.parameters.entry or self.parameters.planned_for not in ("", *active):
            self.parameters.is_following = False
        is_current = False
        try:
            if self.parameters.is_following and self._is_quick() and not self._lacking():
                self._show(plan_path(**self._arguments()))
                is_current = True
        finally:
            if not is_current:
                self.parameters.answer = ""
                self.outputs.clear()

    def _arguments(self) -> dict[str, Any]:
        view = self.session.today
        scans = [FieldOfView.of(volume_in_world(node)) for node in self.session.binding.scans.seen_in(view)]
        case = {"anatomy": view.anatomy, "settings": view.settings, "gun": self.state.equipment.gun, "scans": scans}
        line = {"entry_ras": entry_ras(), "target_ras": target_ras(), "guide_kind": self.state.equipment.guide_kind}
        return case | line

    def _extras(self) -> list[str]:
        settings = self.state.settings
        return [extra for extra in ("pynite", "mcmc") if extra in (settings.engine, settings.sampler)]

    def _plan_clicked(self) -> None:
        def show_first(plan: Plan) -> None:
            self._show(plan)
            self.parameters.is_following = True
            self._align_views()

        if self._is_quick():
            with drawn_afterwards():
                show_first(plan_path(**self._arguments()))
        else:
            self.run(plan_path, self._arguments(), show_first, self._extras())

    def _show(self, plan: Plan) -> None:
        show_plan(self.outputs, plan, self.session.today.tissues)
        parameters, target = self.parameters, selected_target(self.state)
        left_out = [_("{name} is not on today's scan, and is left out.").format(name=each) for each in self._left_out()]
        tag(parameters.entry, self.session.procedure.id)  # It leaves the scene with its patient.
        with slicer.util.NodeModify(parameters):
            parameters.planned_for, parameters.answer = target.id if target else "", summary.headline(plan)
            parameters.is_danger = plan.bone_depth_mm is not None or bool(dangers(plan.fired_touch_probability))
            parameters.cautions, parameters.notes = " ".join([*left_out, *plan.warnings]), plan.method
            parameters.basis = plan.basis
            parameters.risks = f"{all_risks(plan.fired_touch_probability)} {summary.coverage_note(plan)}"

    def refresh(self) -> None:
        if self.module.shown_key != self.key:
            return  # It would slow down the other tabs.
        ui, parameters, selected = self.ui, self.parameters, selected_target(self.state)
        self.offer(ui.planButton, _("Plan"), self._lacking())
        ui.planButton.visible = not (parameters.answer and self.outputs.get("path"))
        with self.filling():
            self.settings.refresh()
            ui.targetsSelector.setCurrentNode(self.session.binding.targets.node)
        ui.targetPointBox.clear()
        for target in self.session.today.targets:
            ui.targetPointBox.addItem(target.name, target.id)
        ui.targetPointBox.currentIndex = ui.targetPointBox.findData(selected.id if selected else "")

        ui.resultBox.visible, ui.dangerIcon.visible = bool(parameters.answer), parameters.is_danger
        ui.answerLabel.text, ui.notesLabel.text = parameters.answer, parameters.notes
        set_text(ui.noticeLabel, self.session.notice)
        set_text(ui.cautionsLabel, parameters.cautions)
        ui.risksLabel.text = parameters.risks
        set_text(ui.basisLabel, parameters.basis)
        header = [_("Tissue"), _("mm"), _("Stiffness drawn")]
        fill_table(ui.layersTable, header, table_rows(self.outputs.get("layers")))
        ui.plotButton.visible = self.outputs.get("chart") is not None

    def _own_entry(self) -> Any:
        """The entry's list, which may be overwritten. The targets and other lists of several points never are."""
        entry = self.parameters.entry
        if entry is None or entry == self.session.binding.targets.node or entry.GetNumberOfControlPoints() > 1:
            self.parameters.entry = add_point_list(slicer.mrmlScene, "Entry")
        return self.parameters.entry

    def _place_entry(self) -> None:
        self._own_entry().RemoveAllControlPoints()
        start_placing(self.parameters.entry)

    def _put_entry_below(self) -> None:
        if (point_ras := target_ras()) is None:
            raise InputError(_("Place the target first."))
        set_points_ras(self._own_entry(), point_ras - [0, 0, self.ui.entryDepthBox.value])

    def _align_views(self) -> None:
        if (start_ras := entry_ras()) is not None and (end_ras := target_ras()) is not None:
            align_slices(slicer.mrmlScene, start_ras, end_ras)
            frame_in_3d(slicer.mrmlScene, start_ras, end_ras)

    def _save_report(self) -> None:
        if path := choose_file(_("Save the report"), _("Web page (*.html)"), save_as="needle-plan.html"):
            shown = shown_volume(slicer.mrmlScene)
            scan = volume_in_world(shown) if shown in self.session.binding.scans.seen_in(self.session.today) else None
            arguments = self._arguments() | {"path": path, "scan": scan}
            self.run(
                "needlekit.planning.export:plan_and_report", arguments, open_in_browser, ["report", *self._extras()]
            )
