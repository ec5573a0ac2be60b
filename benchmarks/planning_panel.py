"""Times the Plan tab in real Slicer, on the pelvis as it is and resampled to 512 by 512 by 200.

python Testing/run_selftests.py benchmarks/planning_panel.py
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import slicer

from needlekit.planning.pelvis import demo_case
from needlekit.scene.plans import add_demo_case
from needlekit.volume import Volume


def seconds(work: Callable[[], object]) -> float:
    """Without the drawing, which is timed apart."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def resampled(volume: Volume, shape: tuple[int, int, int]) -> Volume:
    scales = np.divide(volume.voxels.shape, shape)
    indices = [(np.arange(size) * scale).astype(int) for size, scale in zip(shape, scales, strict=True)]
    return Volume(volume.voxels[np.ix_(*indices)], volume.ijk_to_ras @ np.diag([*scales[::-1], 1]))


def measure(shape: tuple[int, int, int]) -> None:
    slicer.mrmlScene.Clear()
    case = demo_case()
    case = replace(case, scan=resampled(case.scan, shape), labels=resampled(case.labels, shape))
    scan, _, _, target = add_demo_case(slicer.mrmlScene, case)
    slicer.util.setSliceViewerLayers(background=scan, fit=True)
    module = slicer.util.getModuleWidget("NeedlePlanning")
    panel = module.show("Plan")
    slicer.app.processEvents()
    first_s = seconds(panel.ui.planButton.click)
    slicer.app.processEvents()

    def drag() -> None:
        target.SetNthControlPointPositionWorld(0, case.target_ras + rng.uniform(-12, 12, 3))
        module.synchronize()

    rng = np.random.default_rng(0)
    updates_s, draws_s = np.transpose([(seconds(drag), seconds(slicer.util.forceRenderAllViews)) for _ in range(30)])
    assert panel.parameters.answer, panel.error
    print(
        f"{shape[::-1]}: first plan {first_s:.3f} s; an update while dragging {statistics.median(updates_s):.3f} s"
        f" (slowest {updates_s.max():.3f}); Slicer then draws its four views in {statistics.median(draws_s):.3f} s"
    )


measure((118, 135, 151))
measure((200, 512, 512))
