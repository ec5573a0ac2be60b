"""The switch of live tracking, and the distance to the target as the needle moves."""

import qt
import slicer
from slicer.i18n import tr as _

from NeedleGuidanceLib.section import Section
from needlekit.gui.live import live_tracking
from needlekit.gui.widgets import scroll_to
from needlekit.procedure.needles import Stage, stage_of
from needlekit.procedure.state import Scan
from needlekit.procedure.steps.prompt import Prompt, joined
from needlekit.site.equipment import remembered_links

SERVER, VOLUMES = 0, 1
LEAST_LINES = 2
"""Room is kept for them, so that the controls stay where they are."""


class LiveSection(Section):
    key = "Live"

    def setup(self) -> None:
        ui, links, self.live = self.ui, remembered_links(), live_tracking()
        self._was_on = False
        ui.serverEdit.text, ui.livePortBox.value = links.live_server, links.live_port
        ui.volumesBox.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        ui.volumesBox.setMRMLScene(slicer.mrmlScene)
        ui.liveIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(28, 28))
        for label in (ui.liveLabel, ui.liveDetailLabel):
            label.setMinimumHeight(LEAST_LINES * label.fontMetrics().lineSpacing())
        self.widget.connect("contentsCollapsed(bool)", lambda _is_collapsed: self._make_room())
        self.step.on(ui.followBox, "clicked(bool)", self._switch)
        self.step.on(ui.sendBox, "clicked(bool)", self.live.send_transforms)
        ui.sourceBox.connect("currentIndexChanged(int)", lambda _row: self.fill())
        self.live.listeners.append(self.fill)
        self.widget.connect("destroyed()", lambda: self.live.listeners.remove(self.fill))
        self.fill()

    def _switch(self, is_on: bool) -> None:
        if not is_on:
            self.live.stop()
        elif self.ui.sourceBox.currentIndex == SERVER:
            self.live.follow_server(self.ui.serverEdit.text, self.ui.livePortBox.value)
        else:
            self.live.follow_volumes(list(self.ui.volumesBox.checkedNodes()))

    def has_moved(self, scan_id: str) -> bool:
        """Whether the live frames say that the needle is no longer where that scan shows it."""
        return bool(scan_id) and scan_id == self.live.outdated_scan

    def unless_moved(self, prompt: Prompt, scan: Scan) -> Prompt:
        """The advice for the needle in a scan, which no longer holds once the live tip is elsewhere."""
        if not self.has_moved(scan.id) or stage_of(self.step.state, scan.id) is not Stage.ACCEPTED:
            return prompt
        sentence = joined(self._change(), _("Scan it again before you fire."))
        return Prompt(prompt.step, sentence, _("At its scan: {advice}").format(advice=prompt.sentence), True)

    def question_on_core(self, scan_id: str) -> str:
        """The record would put the core where that scan shows the needle. Nothing is asked if it is still there."""
        if not self.has_moved(scan_id):
            return ""
        question = _("Was it fired from where the scan shows it? If not, answer No, and click “Core, no scan”.")
        return joined(self._change(), question)

    def _change(self) -> str:
        if self.live.since_scan.has_vanished:
            return _("The live frames no longer show the needle.")
        return _("The needle has moved since its scan.")

    def fill(self) -> None:
        ui, live = self.ui, self.live
        if live.is_on and not self._was_on:
            self.widget.collapsed = False
            scroll_to(ui.liveLabel)
        self._was_on = ui.followBox.checked = live.is_on
        if live.volumes:
            ui.sourceBox.currentIndex = VOLUMES
            for node in live.volumes:
                ui.volumesBox.setCheckState(node, qt.Qt.Checked)
        has_server = ui.sourceBox.currentIndex == SERVER
        ui.serverEdit.visible = ui.livePortBox.visible = ui.sendBox.visible = has_server
        ui.volumesBox.visible = not has_server
        ui.sourceBox.enabled = ui.serverEdit.enabled = ui.livePortBox.enabled = ui.volumesBox.enabled = not live.is_on
        ui.sendBox.checked = live.sends_transforms
        ui.liveLabel.text, ui.liveIcon.visible = live.sentence()
        notes = [live.status, _("Cyan cross: the tip.") if live.tip else ""]
        if live.tip and live.tip.is_in_one_slice:
            notes.append(_("One slice cannot show where the tip lies within its thickness."))
        if not live.is_on:
            notes.append(_("Choose where the scanner's real-time images come from, and tick Follow."))
        ui.liveDetailLabel.text = joined(*notes)
        self._make_room()

    def _make_room(self) -> None:
        """Where the panel is short, Qt would squeeze the section, and draw the controls over the sentence."""
        widget = self.widget
        widget.setMinimumHeight(0 if widget.collapsed else widget.layout().totalHeightForWidth(widget.width))
