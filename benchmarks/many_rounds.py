"""Memory and the node count over 200 rounds, each a plan for a moved target and a search in a new small scan.

python Testing/run_selftests.py benchmarks/many_rounds.py
"""

import os
import subprocess
import time
from typing import Any

import numpy as np
import slicer

from needlekit.gui.selftest import settle
from needlekit.gui.worker import worker_for
from needlekit.localization.simulate import insert_needle
from needlekit.planning.pelvis import demo_case
from needlekit.scene.plans import add_demo_case

ROUNDS = 200


def resident_mb(pid: int | None) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def click(panel: Any, button: Any) -> None:
    settle()
    button.click()
    while panel.is_running:
        time.sleep(0.02)
        settle()
    assert panel.ui.answerLabel.text and not panel.error, panel.error


scene, case, rng = slicer.mrmlScene, demo_case(), np.random.default_rng(0)
*_, target = add_demo_case(scene, case)
corner = case.scan.on_grid(case.scan.voxels[44:80, 34:82, 64:112], [64, 34, 44])
small = insert_needle(corner, case.entry_ras, case.target_ras)
plan = slicer.util.getModuleWidget("NeedlePlanning").show("Plan")
find = slicer.util.getModuleWidget("NeedleLocalization").show("FindNeedle")
slicer.util.mainWindow().resize(900, 600)

print("Round  Slicer (MB)  Worker (MB)  Nodes  Items in Data  Rounds with a needle")
found = 0
for number in range(1, ROUNDS + 1):
    with slicer.util.RenderBlocker():
        target.SetNthControlPointPositionWorld(0, case.target_ras + rng.uniform(-8, 8, 3))
        click(plan, plan.ui.planButton)
        if find.parameters.scan:
            scene.RemoveNode(find.parameters.scan)
        find.parameters.scan = slicer.util.addVolumeFromArray(small.voxels, small.ijk_to_ras, "Scan")
        click(find, find.ui.findButton)
    found += bool(find.nodes.needles())
    if number in (1, 10) or number % 50 == 0:
        memory = f"{resident_mb(os.getpid()):11.0f}  {resident_mb(worker_for().pid):11.0f}"
        items = scene.GetSubjectHierarchyNode().GetNumberOfItems()
        print(f"{number:5}  {memory}  {scene.GetNumberOfNodes():5}  {items:13}  {found:20}")
