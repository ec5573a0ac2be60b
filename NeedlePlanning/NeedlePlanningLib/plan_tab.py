"""The Plan tab: an entry, a target, and where the needle will go."""

from dataclasses import asdict
from functools import partial
from typing import Any, get_args

import slicer
from slicer.i18n import tr as _

from needlekit.arrays import Array
from needlekit.deflection.engines import BATCH_SAMPLES, DEFAULT_SAMPLES
from needlekit.deflection.needle import GAUGES_MM, MATERIALS_MPA, NEEDLES
from needlekit.errors import InputError
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_file, drawn_afterwards, fill_table, open_in_browser, set_text, start_placing
from needlekit.planning import summary
from needlekit.planning.planner import Plan, plan_path
from needlekit.planning.risks import all_risks
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Scenario
from needlekit.scene.geometry import placed_indices, points_ras, set_points_ras, volume_in_world
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import add_point_list, show_plan, table_rows
from needlekit.scene.views import align_slices, frame_in_3d
from NeedlePlanningLib.offers import offer_once
from NeedlePlanningLib.plan_parameters import PlanParameters, read_settings, setting_values, store

SCENARIOS = get_args(Scenario)
# Each of these lists offers its presets, after a first entry that stands for any other values.
PRESET_LISTS: dict[str, dict[str, dict[str, float]]] = {
    "needleBox": {name: asdict(needle) for name, needle in NEEDLES.items()},
    "gaugeBox": {f"{gauge}G": {"diameter_mm": outer, "bore_mm": bore} for gauge, (outer, bore) in GAUGES_MM.items()},
    "materialBox": {name: {"modulus_mpa": modulus_mpa} for name, modulus_mpa in MATERIALS_MPA.items()},
}


class PlanTab(Panel):
    key = "Plan"
    Parameters = PlanParameters

    def setup(self) -> None:
        ui = self.ui
        self.on_click(ui.planButton, self._plan_clicked)
        self.on_click(ui.placeEntryButton, self._place_entry)
        self.on_click(ui.placeTargetButton, self._place_target)
        self.on_click(ui.entryBelowButton, self._put_entry_below)
        self.on_click(ui.alignButton, self._align_views)
        self.on_click(ui.plotButton, lambda: slicer.modules.plots.logic().ShowChartInLayout(self.outputs.get("chart")))
        self.on_click(ui.reportButton, self._save_report)
        ui.targetPointBox.connect("activated(int)", self._target_chosen)
        ui.scenarioBox.connect("activated(int)", lambda row: self.use_scenario(SCENARIOS[row]))
        ui.engineBox.connect("activated(int)", self._engine_chosen)
        for name, presets in PRESET_LISTS.items():
            getattr(ui, name).addItems([_("Custom"), *presets])
            getattr(ui, name).connect("activated(int)", partial(self._preset_chosen, [{}, *presets.values()]))

    @property
    def tissues_tab(self) -> Any:
        return self.module.panels["Tissues"]

    def settings(self) -> PlanSettings:
        return read_settings(self.parameters, self.tissues_tab.tissues())

    def planning_inputs(self) -> list[Any]:
        """For the `inputs` of a tab that uses `settings` and the anatomy."""
        return [*self.tissues_tab.planning_inputs(), *setting_values(self.parameters)]

    def use_targets(self, point_list: Any) -> None:
        """Plan for the points of this list, starting with its first."""
        with slicer.util.NodeModify(self.parameters):
            self.parameters.targets = point_list
            self.parameters.target_id = point_list.GetNthControlPointID(0) if len(points_ras(point_list)) else ""

    def entry_ras(self) -> Array | None:
        points = points_ras(self.parameters.entry)
        return points[0] if len(points) == 1 else None

    def target_ras(self) -> Array | None:
        points = points_ras(self.parameters.targets)
        return points[self._target_row()] if len(points) else None

    def _target_row(self) -> int:
        targets, wanted = self.parameters.targets, self.parameters.target_id
        ids = [targets.GetNthControlPointID(index) for index in placed_indices(targets)]
        return ids.index(wanted) if wanted in ids else len(ids) - 1

    def select_likely_inputs(self) -> None:
        parameters = self.parameters
        lists = users_nodes(slicer.mrmlScene, "vtkMRMLMarkupsFiducialNode")
        entries = [node for node in lists if "entry" in node.GetName().lower()]
        others = [node for node in lists if node not in entries and node != parameters.entry]
        others.sort(key=lambda node: "target" in node.GetName().lower())
        parameters.entry = offer_once(parameters, entries, parameters.entry)
        parameters.targets = offer_once(parameters, others, parameters.targets)

    def inputs(self) -> list[Any]:
        return [*self.planning_inputs(), self.parameters.entry, self.parameters.targets, self.parameters.target_id]

    def _lacking(self) -> str:
        if not self.tissues_tab.segmentations():
            return _("Choose a segmentation in Tissues")
        if self.target_ras() is None:
            return _("Place the target")
        if len(points_ras(self.parameters.entry)) > 1:
            return _("The entry list must have one point")
        return _("Place the entry") if self.entry_ras() is None else ""

    def _is_quick(self) -> bool:
        """Quick enough to follow a drag in Slicer's own process."""
        parameters = self.parameters
        return (
            parameters.engine != "pynite" and parameters.sampler == "direct" and parameters.samples <= 2 * BATCH_SAMPLES
        )

    def inputs_changed(self) -> None:
        # After a deletion another node may be selected for the user, who has not asked for a plan on that.
        if not (self.parameters.entry and self.parameters.targets and self.tissues_tab.segmentations()):
            self.parameters.is_following = False
        is_current = False
        try:
            if self.parameters.is_following and self._is_quick() and not self._lacking():
                self._show(plan_path(**self._arguments()))
                is_current = True
        finally:
            if not is_current:
                store(self.parameters, dict.fromkeys(("answer", "cautions", "risks", "notes"), ""))
                self.outputs.clear()

    def _arguments(self) -> dict[str, Any]:
        points = {"entry_ras": self.entry_ras(), "target_ras": self.target_ras()}
        return {"anatomy": self.tissues_tab.anatomy(), "settings": self.settings(), **points}

    def _extras(self) -> list[str]:
        return [extra for extra in ("pynite", "mcmc") if extra in (self.parameters.engine, self.parameters.sampler)]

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
        show_plan(self.outputs, plan, self.tissues_tab.tissues())
        texts = {
            "answer": summary.headline(plan),
            "cautions": " ".join(plan.warnings),
            "risks": f"{all_risks(plan.fired_touch_probability)} {summary.coverage_note(plan)}",
            "notes": plan.method,
        }
        store(self.parameters, texts)

    def refresh(self) -> None:
        ui, parameters = self.ui, self.parameters
        self.offer(ui.planButton, _("Plan"), self._lacking())
        ui.planButton.visible = not (parameters.answer and self.outputs.get("path"))
        ui.bevelDirectionBox.enabled = parameters.bevel_is_known
        targets = parameters.targets
        ui.targetPointBox.clear()
        ui.targetPointBox.addItems([targets.GetNthControlPointLabel(index) for index in placed_indices(targets)])
        ui.targetPointBox.currentIndex = self._target_row()
        ui.targetPointBox.visible = ui.targetPointBox.count > 1
        ui.scenarioBox.currentIndex = SCENARIOS.index(self.tissues_tab.tissues().scenario)
        for name, presets in PRESET_LISTS.items():
            matches = [all(parameters.getValue(key) == each[key] for key in each) for each in presets.values()]
            getattr(ui, name).currentIndex = matches.index(True) + 1 if any(matches) else 0

        ui.resultBox.visible = bool(parameters.answer)
        ui.answerLabel.text, ui.notesLabel.text = parameters.answer, parameters.notes
        set_text(ui.cautionsLabel, parameters.cautions)
        ui.risksLabel.text = parameters.risks
        header = [_("Tissue"), _("mm"), _("Stiffness drawn")]
        fill_table(ui.layersTable, header, table_rows(self.outputs.get("layers")))
        ui.plotButton.visible = self.outputs.get("chart") is not None

    def _place_target(self) -> None:
        self.parameters.targets = self.parameters.targets or add_point_list(slicer.mrmlScene, "Target")
        self.parameters.target_id = ""
        start_placing(self.parameters.targets)

    def _own_entry(self) -> Any:
        """A list of several points is someone's data, so it is left alone."""
        entry = self.parameters.entry
        if entry is None or entry == self.parameters.targets or entry.GetNumberOfControlPoints() > 1:
            self.parameters.entry = add_point_list(slicer.mrmlScene, "Entry")
        return self.parameters.entry

    def _place_entry(self) -> None:
        self._own_entry().RemoveAllControlPoints()
        start_placing(self.parameters.entry)

    def _put_entry_below(self) -> None:
        if (target_ras := self.target_ras()) is None:
            raise InputError(_("Place the target first."))
        set_points_ras(self._own_entry(), target_ras - [0, 0, self.ui.entryDepthBox.value])

    def _target_chosen(self, row: int) -> None:
        targets = self.parameters.targets
        self.parameters.target_id = targets.GetNthControlPointID(placed_indices(targets)[row])

    def use_scenario(self, scenario: Scenario) -> None:
        settings = PlanSettings(tissues=self.tissues_tab.tissues()).in_scenario(scenario)
        self.tissues_tab.set_tissues(settings.tissues)
        store(self.parameters, asdict(settings.entry) | {"bevel_is_known": settings.bevel_direction_deg is not None})

    def _engine_chosen(self, _index: int) -> None:
        if self.parameters.samples in DEFAULT_SAMPLES.values():
            self.parameters.samples = DEFAULT_SAMPLES[self.parameters.engine]

    def _preset_chosen(self, presets: list[dict[str, float]], index: int) -> None:
        store(self.parameters, presets[index])

    def _align_views(self) -> None:
        entry_ras, target_ras = self.entry_ras(), self.target_ras()
        if entry_ras is not None and target_ras is not None:
            align_slices(slicer.mrmlScene, entry_ras, target_ras)
            frame_in_3d(slicer.mrmlScene, entry_ras, target_ras)

    def _save_report(self) -> None:
        if path := choose_file(_("Save the report"), _("Web page (*.html)"), save_as="needle-plan.html"):
            shown_id = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceCompositeNodeRed").GetBackgroundVolumeID()
            shown = slicer.mrmlScene.GetNodeByID(shown_id) if shown_id else None
            scan = volume_in_world(shown) if shown in users_nodes(slicer.mrmlScene, "vtkMRMLScalarVolumeNode") else None
            arguments = self._arguments() | {"path": path, "scan": scan}
            self.run(
                "needlekit.planning.export:plan_and_report", arguments, open_in_browser, ["report", *self._extras()]
            )
