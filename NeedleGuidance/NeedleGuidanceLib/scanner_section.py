"""The switch of the DICOM link, and what to type at the scanner."""

from slicer.i18n import tr as _

from NeedleGuidanceLib.section import Section
from needlekit.gui.widgets import set_text
from needlekit.intake.addresses import TITLE
from needlekit.site.equipment import remembered_links


class ScannerSection(Section):
    key = "Scanner"

    def setup(self) -> None:
        links = remembered_links()
        self.ui.scannerEdit.text, self.ui.portBox.value = links.scanner, links.port
        self.step.on(self.ui.receiveBox, "clicked(bool)", self._switch)

    def _switch(self, is_on: bool) -> None:
        link = self.step.session.inbox.link
        if is_on:
            link.switch_on(self.ui.scannerEdit.text, self.ui.portBox.value)
        else:
            link.switch_off()

    def fill(self) -> None:
        ui, link = self.ui, self.step.session.inbox.link
        ui.receiveBox.checked = link.is_on
        ui.scannerEdit.enabled = ui.portBox.enabled = not link.is_on
        text = _("Opening the port…") if link.is_on else ""
        if link.listening:
            to_type = _("Type at the scanner: AE title {title}, address {address}, port {port}.")
            text = f"{to_type.format(title=TITLE, **link.listening)}\n{link.status or _('Nothing has connected yet.')}"
        set_text(ui.linkLabel, text)
