from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from needlekit.gui.module import CASE_IMPORTS, PanelHost, describe

TABS = {
    "FindNeedle": "NeedleLocalizationLib.find_tab:FindTab",
    "TrainFinder": "NeedleLocalizationLib.train_tab:TrainTab",
}


class NeedleLocalization(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        help_text = _(
            "Finds the needles in an MR scan. Choose the scan in <b>Find</b> and press the button. The tip is that of"
            " the artefact, which can lie a few millimetres past the metal. <b>Train</b> fine-tunes the networks on"
            " cases that you have saved."
        )
        describe(self, _("Needle Localization"), help_text, list(TABS))


class NeedleLocalizationWidget(PanelHost):
    panel_classes = TABS
    later_imports = CASE_IMPORTS


class NeedleLocalizationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("NeedleLocalizationLib")
