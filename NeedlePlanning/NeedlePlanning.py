from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from needlekit.gui.module import PanelHost, describe

TABS = {
    "Tissues": "NeedlePlanningLib.tissues_tab:TissuesTab",
    "Plan": "NeedlePlanningLib.plan_tab:PlanTab",
    "Biopsy": "NeedlePlanningLib.biopsy_tab:BiopsyTab",
    "Bending": "NeedlePlanningLib.bending_tab:BendingTab",
    "Site": "NeedlePlanningLib.site_tab:SiteTab",
}


class NeedlePlanning(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        help_text = _(
            "Predicts where a needle will really go. Give each segment a tissue in <b>Tissues</b>, then place an entry"
            " and a target in <b>Plan</b>. The bands hold 50% and 95% of simulated needles."
        )
        describe(self, _("Needle Planning"), help_text, list(TABS))


class NeedlePlanningWidget(PanelHost):
    panel_classes = TABS
    uses_case = True


class NeedlePlanningTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("NeedlePlanningLib")
