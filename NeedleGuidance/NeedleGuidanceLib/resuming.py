"""After a crash, the case that was open is offered again. This runs at start-up, so it imports little."""

import slicer
from slicer.i18n import tr as _

from needlekit.case_folders import incoming_folder, interrupted_case, note_open_case
from needlekit.gui.widgets import ask
from needlekit.scratch import sweep


def offer_interrupted_case() -> None:
    sweep()
    if (path := interrupted_case()) and ask(_("Slicer stopped in the middle of a needle procedure. Resume that case?")):
        from needlekit.gui.session import session

        slicer.util.selectModule("NeedleGuidance")
        with session().reporting():
            session().resume(path)
        return
    if path:
        note_open_case(None)
    if incoming_folder().exists():
        from needlekit.gui.session import session

        session().inbox.link.close()  # What the scanner had sent goes to its case.
