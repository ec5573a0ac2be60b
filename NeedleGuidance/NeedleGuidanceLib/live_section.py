"""The switch of live tracking, and the distance to the target as the needle moves."""

import qt
import slicer
from slicer.i18n import tr as _

from NeedleGuidanceLib.section import Section
from needlekit.gui.live import live_tracking
from needlekit.gui.widgets import scroll_to, set_text
from needlekit.site.equipment import remembered_links

SERVER, VOLUMES = 0, 1
SENTENCE_LINES = 2


class LiveSection(Section):
    key = "Live"

    def setup(self) -> None:
        ui, links, self.live = self.ui, remembered_links(), live_tracking()
        self._was_on = False
        ui.serverEdit.text, ui.livePortBox.value = links.live_server, links.live_port
        ui.volumesBox.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        ui.volumesBox.setMRMLScene(slicer.mrmlScene)
        ui.liveIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(28, 28))
        ui.liveLabel.setMinimumHeight(SENTENCE_LINES * ui.liveLabel.fontMetrics().lineSpacing())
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
        set_text(ui.liveDetailLabel, " ".join(filter(None, notes)))
