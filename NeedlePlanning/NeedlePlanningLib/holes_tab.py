"""The Holes tab: for each target, the hole, depth and bevel direction most likely to sample it."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from needlekit.errors import check_range
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_file, open_in_browser, start_placing
from needlekit.procedure.aiming import BEVELS_DEG, Aim
from needlekit.procedure.case import Accuracy, Case, after_gland_motion, moved_anatomy
from needlekit.procedure.deviation import Sharing
from needlekit.procedure.guidance import Guidance, KeptRankings, guide
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.targets import MAX_TARGETS, Target
from needlekit.procedure.worksheet import write_worksheet
from needlekit.scene.changes import stamp
from needlekit.scene.geometry import placed_indices
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import add_point_list
from needlekit.scene.procedure_models import empty_results, show_ranking, show_targets
from needlekit.scene.procedure_scans import check_same_session, middle_ras, show_scan
from needlekit.scene.procedure_targets import distinctly_named, point_targets, tissue_targets
from NeedlePlanningLib.holes_view import show_holes
from NeedlePlanningLib.offers import offer_once

BEVEL_CHOICES = (None, None, *BEVELS_DEG)
"""By row: the best, not controlled, and then each side."""
DRAG_PAUSE_MS = 80
TARGETS_AT_ONCE = 4
"""The table fills as they come, and a change of one target loses little work."""
ABOUT_TARGETS = ("targets", "use_lesions", "selected", "own_holes")


@parameterNodeWrapper
class HolesParameters:
    targets: slicer.vtkMRMLMarkupsFiducialNode
    use_lesions: bool = True
    selected: str
    own_holes: dict[str, str]
    """By target: the hole that the user chose in place of the best."""
    wanted_percent: Annotated[float, WithinRange(5, 99)] = 90.0
    prefer_safer: bool = False
    bevel_choice: int = 0
    share_is_known: bool = False
    share_percent: Annotated[float, WithinRange(0, 99)] = 50.0
    depth_error_mm: Annotated[float, WithinRange(0, 10)] = Accuracy.depth_mm
    target_error_mm: Annotated[float, WithinRange(0, 10)] = Accuracy.target_mm
    overshoot_mm: Annotated[float, WithinRange(-10, 15)] = Accuracy.artefact_overshoot_mm


class HolesTab(Panel):
    key = "Holes"
    Parameters = HolesParameters

    def setup(self) -> None:
        ui = self.ui
        self.guidance: Guidance | None = None
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._rank_if_ready)
        self.on_click(ui.rankButton, self._rank)
        self.on_click(ui.addTargetButton, self._add_target)
        self.on_click(ui.worksheetButton, self._save_worksheet)
        self.on_click(ui.nextButton, lambda: self.module.show("Follow"))
        ui.targetsTable.connect("cellClicked(int,int)", lambda row, _column: self.select(row))
        ui.aimsTable.connect("cellClicked(int,int)", lambda row, _column: self._use_hole(row))
        ui.bevelBox.connect("activated(int)", lambda row: self.parameters.setValue("bevel_choice", row))

    def _tab(self, key: str) -> Any:
        return self.module.panels[key]

    def targets(self) -> list[Target]:
        """Lesion segments, then points."""
        own, tissues = self.parameters, self._tab("Tissues")
        targets, holes = point_targets(own.targets), dict(own.own_holes.items())
        if own.use_lesions and tissues.segmentations():
            targets = tissue_targets(tissues.anatomy(), tissues.tissues(), "lesion") + targets
        return [replace(target, hole=holes.get(target.name)) for target in distinctly_named(targets)]

    def case(self) -> Case:
        own, template, tissues, follow = self.parameters, *map(self._tab, ("Template", "Tissues", "Follow"))
        placed, anatomy = template.placed(), None
        check_same_session(template.parameters.frame_scan, follow.parameters.planning_scan)
        if tissues.segmentations():
            anatomy = after_gland_motion(
                moved_anatomy(tissues.anatomy(), np.linalg.inv(follow.gland.motion)),
                follow.gland.motion,
                tissues.tissues(),
            )
        return Case(
            placed,
            anatomy,
            replace(self._tab("Plan").settings(), bevel_direction_deg=BEVEL_CHOICES[own.bevel_choice]),
            template.gun(),
            template.skin_mm(),
            choose_bevel=own.bevel_choice == 0,
            prefer_safer=own.prefer_safer,
            sharing=Sharing(own.share_percent / 100 if own.share_is_known else None),
            accuracy=Accuracy(own.depth_error_mm, own.target_error_mm, artefact_overshoot_mm=own.overshoot_mm),
            needles=tuple(each.needle for each in follow.record.insertions if each.went_through(placed)),
        )

    def selected_row(self, targets: list[Target]) -> int:
        return next((row for row, target in enumerate(targets) if target.name == self.parameters.selected), 0)

    @property
    def ranking(self) -> Ranking | None:
        """The selected target's."""
        rankings = self.guidance.rankings if self.guidance else []
        return rankings[self.selected_row([each.target for each in rankings])] if rankings else None

    def select(self, row: int) -> None:
        targets = self.targets()
        before, self.parameters.selected = self.selected_row(targets), targets[row].name
        if row != before:
            self._tab("Follow").target_changed()
        self._show()
        show_scan(None, targets[row].centre_ras)

    def show_planning_scan(self) -> None:
        self.module.show(self.key)
        follow, targets = self._tab("Follow"), self.targets()
        scan = follow.parameters.scan or follow.parameters.planning_scan
        if targets or scan:
            show_scan(scan, targets[self.selected_row(targets)].centre_ras if targets else middle_ras(scan), 110)

    def _use_hole(self, row: int) -> None:
        if ranking := self.ranking:
            aim = ranking.aims[row]
            self.choose_hole(ranking.target.name, None if aim == ranking.default else aim.hole)

    def choose_hole(self, target_name: str, hole: str | None) -> None:
        others = {name: own for name, own in self.parameters.own_holes.items() if name != target_name}
        self.parameters.own_holes = others | ({target_name: hole} if hole else {})

    def scene_changed(self) -> None:
        self.guidance, self._kept, self._case_stamps = None, KeptRankings(), list(map(stamp, self._case_inputs()))
        self._points_before: int | None = None
        """While a point is being added."""
        self.last_aims: dict[str, Aim | None] = {}
        """What the user was last told for each target, which is the plan that the next needle followed."""
        self._template_name = self._tab("Template").parameters.template
        self._soon.start(0)

    def unbind(self) -> None:
        self._soon.stop()
        super().unbind()

    def select_likely_inputs(self) -> None:
        # Only the tab that shows is asked, and the scans' tags are compared before any hole is given.
        self._tab("Template").select_likely_inputs()
        self._tab("Follow").select_planning_scan()
        lists = users_nodes(slicer.mrmlScene, "vtkMRMLMarkupsFiducialNode")
        likely = [node for node in lists if "target" in node.GetName().lower()][::-1]
        likely += filter(None, [self._tab("Plan").parameters.targets])
        self.parameters.targets = offer_once(self.parameters, likely, self.parameters.targets)

    def _case_inputs(self) -> list[Any]:
        own, tabs = self.parameters, map(self._tab, ("Plan", "Template", "Follow"))
        values = [own.getValue(name) for name in own.allParameters if name not in ABOUT_TARGETS]
        return values + [value for tab in tabs if tab.parameters for value in tab.planning_inputs()]

    def inputs(self) -> list[Any]:
        own = self.parameters
        labels = [own.targets.GetNthControlPointLabel(index) for index in placed_indices(own.targets)]
        return [own.targets, labels, own.use_lesions, dict(own.own_holes.items()), *self._case_inputs()]

    def inputs_changed(self) -> None:
        if self._template_name != self._tab("Template").parameters.template:
            self._template_name, self.last_aims = self._tab("Template").parameters.template, {}
            self.parameters.own_holes = {}
        before, self._case_stamps = self._case_stamps, list(map(stamp, self._case_inputs()))
        self.guidance = None
        if before != self._case_stamps:
            self._kept = KeptRankings()
        else:
            with self.reporting():
                self.guidance = self._kept.guidance(self.targets())
        self._show()
        self._soon.start(DRAG_PAUSE_MS)
        if self._points_before is not None and len(placed_indices(self.parameters.targets)) > self._points_before:
            self._points_before = None
            self.select(len(self.targets()) - 1)

    def lacking(self) -> str:
        if not self._tab("Template").parameters.pose:
            return _("Place the template in the Template tab")
        return "" if self.targets() else _("Add a target, or segment a lesion")

    @property
    def is_busy(self) -> bool:
        return self.is_running or self._soon.isActive()

    def _rank_if_ready(self) -> None:
        self.module.synchronize()
        if self.parameters and not self.is_busy:
            with self.reporting():
                if not self.lacking():
                    self._rank()
            self.needs_refresh = self._tab("Follow").needs_refresh = True
            self.module.schedule()

    def _rank(self) -> None:
        """The target in hand is shown first, so that its wait does not grow with the number of targets."""
        targets, aimed_at = self.targets(), self._tab("Follow").target_in_place()
        check_range("The number of targets", len(targets), 1, MAX_TARGETS)
        in_hand = targets[self.selected_row(targets)].name if aimed_at is None else aimed_at
        missing = self._kept.missing(targets)
        first = [target for target in missing if target.name == in_hand]
        arguments = {"case": self.case(), "wanted_chance": self.parameters.wanted_percent / 100}

        def show(guidance: Guidance) -> None:
            if guidance.advice:
                self._tab("Follow").record.amend_last(chance_if_fired=guidance.advice.chance)
            drawn = self.ranking
            self._kept.add(guidance)
            self.guidance = self._kept.guidance(targets)
            self._show(drawn)
            self._rank()

        if first:
            self.run(guide, arguments | {"targets": first, "aimed_at": None if aimed_at is None else 0}, show)
        elif missing:
            self.run(guide, arguments | {"targets": missing[:TARGETS_AT_ONCE]}, show)

    def _show(self, drawn: Ranking | None = None) -> None:
        """A ranking that is `drawn` already is left alone, or the views would be redrawn as each other target came."""
        if self.guidance and self.ranking:
            self.last_aims = {ranking.target.name: ranking.chosen for ranking in self.guidance.rankings}
            if self.ranking is not drawn:
                show_ranking(self.outputs, self._tab("Template").placed(), self.ranking)
            show_targets(self.outputs, self.guidance.rankings)
        else:
            empty_results(self.outputs)
        self.needs_refresh = self._tab("Follow").needs_refresh = True
        self.module.schedule()

    def _add_target(self) -> None:
        self.parameters.targets = self.parameters.targets or add_point_list(slicer.mrmlScene, "Target")
        self._points_before = len(placed_indices(self.parameters.targets))
        start_placing(self.parameters.targets)

    def _save_worksheet(self) -> None:
        path = choose_file(_("Save the worksheet"), _("Web page (*.html)"), save_as="worksheet.html")
        if path and self.guidance:
            write_worksheet(path, self.case(), self.guidance.rankings)
            open_in_browser(path)

    def refresh(self) -> None:
        self._tab("Follow").needs_refresh = True
        show_holes(self)
