"""Times the Biopsy tab in real Slicer: on the pelvis, on one with 12 times the voxels, and on 10,000 men.

python Testing/run_selftests.py benchmarks/biopsy_panel.py
"""

import tempfile
from pathlib import Path

import numpy as np
import slicer

from needlekit.biopsy.model import shipped_model
from needlekit.biopsy.simulate import write_invented_cohort
from needlekit.gui.heartbeat import watch
from needlekit.gui.selftest import seconds
from needlekit.gui.selftest_forms import finer_case
from needlekit.scene.plans import add_demo_case

slicer.util.mainWindow().resize(1366, 768)
module = slicer.util.getModuleWidget("NeedlePlanning")


def measure(repeats: tuple[int, int, int]) -> None:
    slicer.mrmlScene.Clear()
    module.show("Tissues")
    case = finer_case(repeats)
    watch(lambda: add_demo_case(slicer.mrmlScene, case))
    print(f"{case.labels.voxels.shape[::-1]}, opening the tab: {watch(lambda: module.show('Biopsy'))}")
    ui = module.panels["Biopsy"].ui
    ui.ageEdit.text, ui.piradsBox.currentText = "66", "5"
    typing = [
        seconds(lambda: ui.psaEdit.insert("1") if len(ui.psaEdit.text) < 2 else ui.psaEdit.backspace())
        for _ in range(30)
    ]
    print(f"From a key to the drawn answer: median {np.median(typing):.3f} s, worst {max(typing):.3f} s")
    print(f"Placing the cores: {watch(ui.placeButton.click)}. {ui.placedLabel.text}")


measure((1, 1, 1))
measure((3, 2, 2))
with tempfile.TemporaryDirectory() as name:
    panel, table = module.panels["Biopsy"], Path(name) / "men.csv"
    write_invented_cohort(table, 10_000, signal=1)
    job = {"table": table, "model": shipped_model(), "budget_percent": 2, "out": table.with_name("scores.csv")}
    took = watch(lambda: panel.run("needlekit.biopsy.score_table:write_scores", job, panel.cohort.show_findings))
    print(f"Scoring 10,000 men: {took}. {panel.error}")
