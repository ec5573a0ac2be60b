"""What the user waits for in real Slicer, on the real transperineal case in the folder that NEEDLEKIT_DATA names.

python Testing/run_selftests.py benchmarks/procedure_panel.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import slicer

from needlekit.gui.selftest import seconds, settle
from needlekit.procedure.practice_scanner import send_series
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_point_list
from needlekit.volume import read_volume

CASE = Path(os.environ["NEEDLEKIT_DATA"]) / "transperineal-case"
TARGET_RAS = [11.0, 12.6, 50.4]
NEEDLE_RAS = [[14.0, 4.0, 24.5], [14.0, 2.5, 35.3]]

for name in ("1_zframe", "2_planning_t2"):
    slicer.util.loadVolume(str(CASE / f"{name}.nrrd"))
module = slicer.util.getModuleWidget("NeedlePlanning")
template, holes, follow = (module.show(key) for key in ("Template", "Holes", "Follow"))


def is_idle() -> bool:
    return not (template.is_running or holes.is_busy or follow.is_running)


def timed(name: str, action: Callable[[], object], is_done: Callable[[], object] = is_idle) -> None:
    def wait() -> None:
        action()
        settle()
        while not is_done():
            time.sleep(0.01)
            settle()

    print(f"{name}: {seconds(wait):.2f} s", flush=True)


def timed_arrival(name: str) -> None:
    earlier = follow.parameters.scan
    timed(f"From {name} to the findings", settle, lambda: follow.parameters.scan != earlier and is_idle())


timed("Z-frame, with the worker's start", template.ui.registerButton.click)
timed("Z-frame", template.ui.registerButton.click)
targets = holes.parameters.targets = add_point_list(slicer.mrmlScene, "Target")
timed("First target", lambda: set_points_ras(targets, [12.0, 12.0, 50.0]))
with tempfile.TemporaryDirectory() as folder:
    follow.parameters.folder = folder
    follow.ui.followBox.click()
    timed("Target moved, while the finder loads", lambda: set_points_ras(targets, TARGET_RAS))
    send_series(Path(folder), read_volume(CASE / "3_needle_t2.nrrd"), 3)
    timed_arrival("the last file in the folder")
    follow.parameters.folder = ""
    settle()
slicer.util.loadVolume(str(CASE / "3_needle_t2.nrrd"))
timed_arrival("a scan in the scene")
timed("Shift accepted", follow.ui.moveButton.click)
timed("Needle corrected", lambda: set_points_ras(follow.outputs.get("Needle"), NEEDLE_RAS))
timed("Needle accepted, to the new bands and ranking", follow.ui.acceptButton.click)
for x_mm in range(-15, 20, 5):
    targets.AddControlPointWorld(x_mm, 25, 50)
timed("Needle undone, with 8 targets", follow.ui.undoButton.click)
timed("Needle accepted, to its own target's ranking", follow.ui.acceptButton.click, lambda: holes.guidance)
timed("From then to the other seven", settle)
timed("One of the eight moved", lambda: targets.SetNthControlPointPositionWorld(3, [0, 20, 50]))
assert follow.record.insertions, follow.error
