"""Shows a registered scan over, or beside, the one that it was registered to."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from needlekit.procedure.state import Link, Scan
from needlekit.registration.warp import Warp
from needlekit.scene.outputs import Outputs
from needlekit.scene.scans import set_voxels, shown_volume
from needlekit.volume import Volume

LAYOUT_ATTRIBUTE, LINK_ATTRIBUTE = "NeedleKit.LayoutBefore", "NeedleKit.Registration"
REGISTERED = "Registered"


def _digest(link: Link) -> str:
    numbers = link.motion.coefficients_mm if isinstance(link.motion, Warp) else np.asarray(link.motion)
    return f"{link.destination} {zlib.crc32(numbers.tobytes())}"


def registered_node(outputs: Outputs, scan: Scan, link: Link) -> Any:
    node = outputs.get(f"{REGISTERED}{scan.id}")
    return node if node and link.motion is not None and node.GetAttribute(LINK_ATTRIBUTE) == _digest(link) else None


def show_registered(outputs: Outputs, scan: Scan, link: Link, moved: Volume) -> None:
    node = outputs.node(f"{REGISTERED}{scan.id}", "vtkMRMLScalarVolumeNode", f"{scan.name}, registered")
    node.SetAttribute(LINK_ATTRIBUTE, _digest(link))
    set_voxels(node, moved)


def remove_outdated(outputs: Outputs, links: Sequence[Link]) -> None:
    """A registered scan does not outlive its registration."""
    if roles := [role for role in outputs.roles() if role.startswith(REGISTERED)]:
        current = {_digest(link) for link in links if link.motion is not None}
        outputs.clear([role for role in roles if outputs.get(role).GetAttribute(LINK_ATTRIBUTE) not in current])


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
