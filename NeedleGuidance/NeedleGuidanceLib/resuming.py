"""After a crash, the case that was open is offered again. This runs at start-up, so it imports little."""

from contextlib import suppress
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from needlekit.case_folders import incoming_folder, interrupted_case, note_open_case
from needlekit.errors import InputError
from needlekit.gui.widgets import ask
from needlekit.scratch import sweep


def offer_interrupted_case() -> None:
    sweep()
    if (path := interrupted_case()) and ask(_question(path)):
        from needlekit.gui.session import session

        was_receiving = incoming_folder().exists()
        slicer.util.selectModule("NeedleGuidance")
        with session().reporting():
            session().resume(path)
            if was_receiving:
                session().inbox.link.warn_that_off()
        return
    if path:
        note_open_case(None)
    if incoming_folder().exists():
        from needlekit.gui.session import session

        session().inbox.link.close()  # What the scanner had sent goes to its case.


def _question(path: Path) -> str:
    from needlekit.procedure.glance import glance_at
    from needlekit.procedure.printing.identity import case_title

    question = _("Slicer stopped in the middle of a needle procedure. Resume that case?")
    with suppress(InputError, OSError):  # Resuming it says what is wrong.
        question += f"\n\n{case_title(glance_at(path).state)}"
    return question
