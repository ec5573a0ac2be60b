"""Times the Bending tab in real Slicer, on a generated case with small images, and with 64 times the voxels.

python Testing/run_selftests.py benchmarks/bending_panel.py
"""

import tempfile
from pathlib import Path

import slicer

from needlekit.bending.folders import write_generated_case
from needlekit.bending.generated import generate_cases
from needlekit.bending.images import Fibres
from needlekit.gui.heartbeat import watch
from needlekit.gui.selftest_forms import finer
from needlekit.scene.bending import add_fibres
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume

*PAST, NEW = generate_cases(7, seed=3)


def add_images(times: int) -> None:
    scene, images, repeats = slicer.mrmlScene, NEW.load_images(), (times,) * 3
    assert images.segmentation and images.fibres
    for tissue, volume in images.probabilities.items():
        volume = finer(volume, repeats)
        slicer.util.addVolumeFromArray(volume.voxels, volume.ijk_to_ras, f"probability {tissue}")
    peaks = images.fibres.peaks.repeat(times, 0).repeat(times, 1).repeat(times, 2)
    add_fibres(scene, "fibre directions", Fibres(peaks, volume.ijk_to_ras))
    (layer,), node = images.segmentation.layers, scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    labels = finer(layer.labels, repeats)
    for label, name in layer.names.items():
        set_segment(node, name, name, (1, 1, 1), Volume(labels.voxels == label, labels.ijk_to_ras))
    node.GetSegmentation().CollapseBinaryLabelmaps()


def measure(title: str, model: str, times: int) -> None:
    slicer.mrmlScene.Clear()
    watch(lambda: None)
    panel.parameters.model, panel.parameters.method = model, "forest" if model else ""
    set_points_ras(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode"), NEW.plans["E1"].points_mm)
    watch(lambda: add_images(times) if times else None)
    for press in ("first", "second"):
        print(f"100 mm along a plan, {title}, {press} press: {watch(panel.ui.predictButton.click)}")
    print(panel.parameters.answer, panel.error)


slicer.util.mainWindow().resize(1366, 768)
panel = slicer.util.getModuleWidget("NeedlePlanning").show("Bending")
with tempfile.TemporaryDirectory() as folder:
    for case in PAST:
        write_generated_case(Path(folder) / case.name, case)
    panel.parameters.trains_ols, panel.parameters.trains_ffnn, panel.parameters.folds = False, False, 2
    print(f"Training on {len(PAST)} cases: {watch(lambda: panel.models.train(Path(folder)))}. {panel.error}")
trained = panel.parameters.model
measure("no images", "", 0)
measure("small images", trained, 1)
measure("images of 260 by 260 by 344", trained, 4)
