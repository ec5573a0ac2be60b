"""Shows a registered scan over, or beside, the one that it was registered to."""

from typing import Any

import slicer

from needlekit.arrays import Array
from needlekit.registration.warp import Warp
from needlekit.scene.outputs import Outputs
from needlekit.scene.scans import set_voxels, shown_volume
from needlekit.volume import Volume

LAYOUT_ATTRIBUTE = "NeedleKit.LayoutBefore"


def registered_volume(outputs: Outputs, role: str, name: str, scan: Volume, motion: Array | Warp) -> None:
    """The scan, where the registration puts it."""
    moved = motion.resample(scan) if isinstance(motion, Warp) else Volume(scan.voxels, motion @ scan.ijk_to_ras)
    set_voxels(outputs.node(role, "vtkMRMLScalarVolumeNode", f"{name}, registered"), moved)


def fade_to(registered: Any, opacity: float) -> None:
    slicer.util.setSliceViewerLayers(foreground=registered if opacity else None, foregroundOpacity=opacity)


def compare_side_by_side(registered: Any) -> None:
    """The yellow view follows the red one, with the other scan in it. None puts the views back."""
    scene = slicer.mrmlScene
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    red, yellow = (scene.GetNodeByID(f"vtkMRMLSliceNode{name}") for name in ("Red", "Yellow"))
    before, shown = layout.GetAttribute(LAYOUT_ATTRIBUTE), shown_volume(scene)
    if registered is None and not before:
        return
    layout.SetAttribute(LAYOUT_ATTRIBUTE, (before or str(layout.GetViewArrangement())) if registered else None)
    layout.SetViewArrangement(layout.SlicerLayoutSideBySideView if registered else int(before))
    contents = [scene.GetNodeByID(f"vtkMRMLSliceCompositeNode{name}") for name in ("Red", "Yellow")]
    for content in contents:
        content.SetLinkedControl(False)
    contents[1].SetBackgroundVolumeID((registered or shown).GetID() if registered or shown else None)
    if registered is None:
        yellow.SetOrientation("Sagittal")
        return
    yellow.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
    yellow.SetFieldOfView(*red.GetFieldOfView())
    yellow.UpdateMatrices()
    for content in contents:
        content.SetHotLinkedControl(True)
        content.SetLinkedControl(True)
