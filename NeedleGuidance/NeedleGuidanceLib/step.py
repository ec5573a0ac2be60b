"""What the steps of Needle Guidance share."""

from typing import Any, ClassVar

import numpy as np
import qt
import slicer

from needlekit.arrays import Array
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import set_text
from needlekit.intake.roles import ScanRole
from needlekit.planning.lines import GuideLine
from needlekit.procedure.aiming import BEVELS_DEG
from needlekit.procedure.line_words import bevel_side
from needlekit.procedure.rankings import selected_target
from needlekit.procedure.state import Scan
from needlekit.procedure.steps import Prompt, Step, next_step
from needlekit.reuse import is_same
from needlekit.scene.scans import fit_window, show_scan
from needlekit.scene.views import reset_slices

ANSWER_LINES = 4
"""Room is kept for them, so that the controls below stay where they are."""
BODY_FIELD_MM = 320
"""A view this wide shows the skin too."""


def name_bevel_sides(box: Any, line: GuideLine | None) -> None:
    """The box's last rows are the bevel's four sides, which depend on the line. With none, it runs headward."""
    line = line or GuideLine("", np.zeros(3), np.array([0, 0, 1.0]), 0)
    for row, bevel_deg in enumerate(BEVELS_DEG, start=box.count - len(BEVELS_DEG)):
        box.setItemText(row, bevel_side(line, bevel_deg).capitalize())


class StepPanel(CasePanel):
    """Only the step that shows draws on the images."""

    step: ClassVar[Step]

    def __init__(self, module: Any) -> None:
        self._seen: dict[str, tuple[Any, ...]] = {}
        super().__init__(module)
        ui = self.ui
        ui.warningIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(28, 28))
        ui.answerLabel.setMinimumHeight(ANSWER_LINES * ui.answerLabel.fontMetrics().lineSpacing())

    def own_prompt(self) -> Prompt:
        """What to say when the next step is another."""
        raise NotImplementedError

    def fill(self) -> None:
        """Show the case in the controls."""

    def draw(self) -> str:
        """Turn the views and draw on them. Returns the legend."""
        return ""

    def undraw(self) -> None:
        self.picker.cancel()
        self.outputs.clear()
        self._seen.clear()

    def prompt(self) -> Prompt:
        following = next_step(self.session.rankings)
        return following if following.step is self.step or self.state.has_stranger else self.own_prompt()

    def refresh(self) -> None:
        if self.module.shown_key != self.key or not self.module.parent.isEntered:
            if self._seen or self.outputs.roles():
                self.undraw()
            return
        with self.filling():
            self.fill()
        prompt, ui = self.prompt(), self.ui
        ui.answerLabel.text = self.picker.instruction or prompt.sentence
        ui.warningIcon.visible = prompt.is_warning and not self.picker.instruction
        set_text(ui.detailLabel, prompt.detail)
        set_text(ui.legendLabel, self.draw())

    def has_changed(self, purpose: str, *things: Any) -> bool:
        """Since this step last drew that. The views are turned only then, so that the user can move them."""
        before, self._seen[purpose] = self._seen.get(purpose), (self.session.procedure.id, *things)
        return not is_same(before, self._seen[purpose])

    def middle_ras(self) -> Array | None:
        """Of the gland, or else of the target in hand."""
        gland, target = self.session.today.gland, selected_target(self.state)
        return gland.points_ras.mean(axis=0) if gland else target.centre_ras if target else None

    def show_scan(self, scan: Scan | None, centre_ras: Array | None = None, field_mm: float = 130) -> None:
        if scan and scan.extent and self.session.procedure.has_voxels(scan.id):
            reset_slices(slicer.mrmlScene)
            centre_ras = scan.extent.centre_ras if centre_ras is None else centre_ras
            show_scan(node := self.session.binding.scans.node(scan.id), centre_ras, field_mm)
            if scan.role is ScanRole.NEEDLE:
                fit_window(node, centre_ras)
            self.session.schedule()
        elif centre_ras is not None:
            show_scan(None, centre_ras)
