"""The Tissues tab's button that outlines the organs, and their approval."""

import slicer
from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import set_text
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import Action, ApproveOutlines, OutliningTried, SetRole, UseSegmentation
from needlekit.procedure.view import is_at_desk
from needlekit.scene.scans import scans, shown_volume


class OutlineSection:
    def __init__(self, tab: CasePanel) -> None:
        self._tab = tab
        tab.on_click(tab.ui.outlineButton, self._outline)
        tab.on_click(tab.ui.approveButton, lambda: tab.do(*map(ApproveOutlines, self._estimates())))

    def _estimates(self) -> list[str]:
        return [each.id for each in self._tab.state.segmentations if each.is_used and each.is_estimate]

    def _remark(self) -> str | None:
        """What the last outlining had to say. None while it is still running."""
        planning = self._tab.state.latest(ScanRole.PLANNING)
        return self._tab.state.outlining.get(planning.id, "") if planning else ""

    def _outline(self) -> None:
        tab, node = self._tab, shown_volume(slicer.mrmlScene)
        if self._remark() is None:
            tab.session.work.cancel_long()
            return
        if (scan := tab.session.binding.scans.scan_of(node) or tab.session.binding.scans.take(node)) is None:
            raise InputError(_("This scan is not of this case's patient. Start a new case in Needle Guidance."))
        others = [each for each in tab.state.scans_for(ScanRole.PLANNING) if each.id != scan.id]
        if not is_at_desk(tab.state) and scan is not tab.state.latest(ScanRole.PLANNING):
            raise InputError(_("Show the planning scan, or make this one the planning scan in Needle Guidance."))
        actions: list[Action] = [SetRole(each.id, ScanRole.OTHER) for each in others if is_at_desk(tab.state)]
        # The new outlines take the place of earlier automatic ones, which stay in the scene.
        automatic = (each for each in tab.state.segmentations if any(part.error_mm for part in each.segments))
        actions += [UseSegmentation(each.id, False) for each in automatic]
        tab.do(*actions, SetRole(scan.id, ScanRole.PLANNING), OutliningTried(scan.id, None))

    def refresh(self) -> None:
        ui, remark, estimates = self._tab.ui, self._remark(), self._estimates()
        if remark is None:
            self._tab.offer(ui.outlineButton, _("Outlining… Cancel"))
        else:
            is_shown = shown_volume(slicer.mrmlScene) in scans(slicer.mrmlScene)
            self._tab.offer(ui.outlineButton, _("Outline the organs"), "" if is_shown else _("Show a T2 to outline"))
        ui.approveButton.visible = bool(estimates)
        advice = _("The outlines are an estimate. Check them in the views, then approve them.") * bool(estimates)
        set_text(ui.outlineLabel, f"{remark or ''} {advice}".strip())
