"""A hidden module that puts the demo cases into Sample Data."""

from importlib import import_module
from pathlib import Path
from typing import Any

from SampleData import SampleDataLogic
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from needlekit.gui.module import CASE_IMPORTS, SPATIAL_LIBRARIES, import_in_steps

NAMES = [f"Generated{case}" for case in ("Pelvis", "ZFrame", "NeedleScan", "Biopsy", "Track", "Forces")]
NAMES.append("PracticeScanner")


class NeedleKitSamples(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("NeedleKit samples")
        parent.hidden = True
        parent.dependencies = ["SampleData"]
        for name in NAMES:
            SampleDataLogic.registerCustomSampleDataSource(
                category="NeedleKit",
                sampleName=name,
                uris=[],
                fileNames=[],
                customDownloader=lambda source: open_sample(source.sampleName),
                thumbnailFileName=str(Path(__file__).parent / "Resources" / "Icons" / f"{name}.png"),
            )


def open_sample(name: str) -> None:
    import_in_steps(
        (*CASE_IMPORTS, *SPATIAL_LIBRARIES), lambda: import_module("needlekit.gui.samples").open_sample(name)
    )


class NeedleKitSamplesTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from needlekit.gui.selftest import assert_selftests_pass

        assert_selftests_pass("NeedlePlanningLib", "test_samples.py")
