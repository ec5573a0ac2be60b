from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from needlekit.gui.module import SPATIAL_LIBRARIES, PanelHost, describe

STEPS = {
    name: f"NeedleGuidanceLib.{name.lower()}_step:{name}Step"
    for name in ("Patient", "Guide", "Anatomy", "Targets", "Needles", "Report")
}


class NeedleGuidance(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        help_text = _(
            "Takes one patient through a needle procedure, with a template, an angled guide or freehand. The large"
            " sentence says what to do next. The case saves itself at each step."
        )
        describe(self, _("Needle Guidance"), help_text, ["Case", "Template", "Follow"])
        if not slicer.app.commandOptions().noMainWindow:
            slicer.app.connect("startupCompleted()", _offer_to_resume)


def _offer_to_resume() -> None:
    from NeedleGuidanceLib.resuming import offer_interrupted_case

    offer_interrupted_case()


class NeedleGuidanceWidget(PanelHost):
    panel_classes = STEPS
    header_class = "NeedleGuidanceLib.header:Header"
    uses_case = True
    later_imports = (*SPATIAL_LIBRARIES, "needlekit.gui.live")
    width_in_lines = 28

    def enter(self) -> None:
        """The data probe gives up its room, so that a small screen shows a whole step."""
        slicer.util.setDataProbeVisible(False)
        super().enter()

    def exit(self) -> None:
        slicer.util.setDataProbeVisible(True)
        super().exit()


class NeedleGuidanceTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("NeedleGuidanceLib")
