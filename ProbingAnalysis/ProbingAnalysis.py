from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from needlekit.gui.module import LIBRARIES, SPATIAL_LIBRARIES, PanelHost, describe

PANELS = {"Probing": "ProbingAnalysisLib.probing_panel:ProbingPanel"}


class ProbingAnalysis(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        help_text = _(
            "Locates and sizes stiff nodules from the forces of a probe pressed into the prostate, along one row or"
            " over a grid. It also says what was too small or too deep to be felt."
        )
        describe(self, _("Probing Analysis"), help_text, list(PANELS))


class ProbingAnalysisWidget(PanelHost):
    panel_classes = PANELS
    first_imports = (*LIBRARIES, *SPATIAL_LIBRARIES, "needlekit.probing.analysis")


class ProbingAnalysisTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("ProbingAnalysisLib")
