"""One case in the other forms that a scene can hold it in, none of which may change an answer."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from needlekit.anatomy.segments import LabelLayer
from needlekit.scene.segmentations import anatomy_of, set_segment
from needlekit.volume import Volume

GREY = (0.5, 0.5, 0.5)
SURFACES = "stored as surfaces"


def _chain() -> tuple[Any, np.ndarray]:
    """A transform under another, and what they do together."""
    parent, whole = None, np.eye(4)
    for turn, shift_mm in (((0.3, -0.5, 0.2), (20, -9, 31)), ((-0.7, 0.1, 0.4), (-4, 15, 8))):
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([Rotation.from_rotvec(turn).as_matrix(), shift_mm])
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(node, matrix)
        node.SetAndObserveTransformNodeID(parent and parent.GetID())
        parent, whole = node, whole @ matrix
    return parent, whole


def other_forms(segmentation: Any, kept: str = "") -> Iterator[str]:
    """Change a segmentation of one shared layer, step by step, so that its segments stay where they are.

    Only those whose names match the pattern `kept` are kept, since making surfaces is slow.
    """
    (layer,), (transform, to_world) = anatomy_of([segmentation]).layers, _chain()
    voxels = layer.labels.voxels.transpose(2, 1, 0)
    to_own = np.linalg.inv(to_world) @ layer.labels.ijk_to_ras[:, [2, 1, 0, 3]]
    segmentation.GetSegmentation().RemoveAllSegments()
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    for label, name in (each for each in layer.names.items() if re.search(kept, each[1])):
        mask = LabelLayer.of(Volume((voxels == label).astype(np.uint8), to_own), {}).labels
        set_segment(segmentation, f"Own{label}", name, GREY, mask)
    yield "oblique, with its axes reordered, under a chain of transforms"

    set_segment(segmentation, "Cover", "Everything", GREY, Volume(voxels > 0, to_own))
    yield "overlapped"

    segmentation.RemoveSegment("Cover")
    segmentation.CreateClosedSurfaceRepresentation()
    segmentation.SetSourceRepresentationToClosedSurface()
    yield SURFACES


def is_shown_everywhere(node: Any) -> bool:
    display = node.GetDisplayNode()
    return bool(display.GetVisibility() and display.GetVisibility2D() and display.GetVisibility3D())
