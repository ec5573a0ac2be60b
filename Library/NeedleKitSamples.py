"""A hidden module that puts the demo cases into Sample Data."""

from pathlib import Path
from typing import Any

import qt
import slicer
from SampleData import SampleDataLogic
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Each one's module and panel, the function that makes it, and the one in `needlekit.gui.samples` that adds it.
SAMPLES = {
    "GeneratedPelvis": ("NeedlePlanning", "Plan", "planning.pelvis:demo_case", "add_pelvis"),
    "GeneratedZFrame": ("NeedlePlanning", "Template", "samples:pelvis_and_frame_scan", "add_procedure"),
    "GeneratedNeedleScan": (
        "NeedleLocalization",
        "FindNeedle",
        "localization.simulate:example_scan",
        "add_needle_scan",
    ),
    "GeneratedBiopsy": ("NeedlePlanning", "Biopsy", "planning.pelvis:demo_case", "add_biopsy"),
    "GeneratedTrack": ("NeedlePlanning", "Bending", "samples:measured_track", "add_track"),
    "GeneratedForces": ("ProbingAnalysis", "Probing", "probing.simulate:example_columns", "add_forces"),
}


class NeedleKitSamples(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("NeedleKit samples")
        parent.hidden = True
        parent.dependencies = ["SampleData"]
        for name in SAMPLES:
            SampleDataLogic.registerCustomSampleDataSource(
                category="NeedleKit",
                sampleName=name,
                uris=[],
                fileNames=[],
                customDownloader=lambda source: open_sample(source.sampleName),
                thumbnailFileName=str(Path(__file__).parent / "Resources" / "Icons" / f"{name}.png"),
            )


def open_sample(name: str = "GeneratedPelvis") -> None:
    module_name, key, maker, adder = SAMPLES[name]
    module = slicer.util.getModuleWidget(module_name)

    def start() -> None:
        from needlekit.gui import samples

        if key == "FindNeedle" and _is_following():
            slicer.util.getModuleWidget("NeedlePlanning").show("Follow")  # It takes up each new scan by itself.
        else:
            module.show(key)
        samples.open_sample(module.panels[key], f"needlekit.{maker}", getattr(samples, adder))

    qt.QTimer.singleShot(0, start)


def _is_following() -> bool:
    planning = getattr(slicer.modules, "NeedlePlanningWidget", None)
    follow = planning and planning.panels.get("Follow")
    return bool(follow and follow.parameters and follow.parameters.is_following)


class NeedleKitSamplesTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("NeedlePlanningLib", "test_samples.py")
