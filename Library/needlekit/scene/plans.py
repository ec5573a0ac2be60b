"""A plan, and the demo case, as nodes."""

from typing import Any

import numpy as np
import slicer

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.planning import display, pelvis, summary
from needlekit.planning.planner import Plan
from needlekit.planning.segmentation_files import Colour
from needlekit.planning.tissues import Tissues
from needlekit.scene.geometry import oriented_image, set_points_ras
from needlekit.scene.outputs import Outputs

POINT_COLOURS: dict[str, Colour] = {"Entry": (0.3, 1.0, 0.3), "Target": (1.0, 0.2, 0.2)}
HIDDEN_IN_3D = ("Skin", "Fat", "Pelvic floor")


def show_plan(outputs: Outputs, plan: Plan, tissues: Tissues) -> None:
    for model in display.plan_models(plan):
        is_new = outputs.get(model.key) is None
        node = outputs.model(model.key, model.name, model.surface, model.colour, model.opacity)
        if is_new and model.key == "tips":
            # All tips lie in one plane, which a slice would rarely cut.
            node.GetDisplayNode().SetVisibility2D(False)
        if is_new and model.key == "path":
            node.GetDisplayNode().SetSliceDisplayModeToProjection()
    for role, name, header, rows in (
        ("layers", "Tissues along the path", summary.LAYER_HEADER, summary.layer_rows(plan, tissues)),
        ("risks", "Structures to avoid", summary.RISK_HEADER, summary.risk_rows(plan)),
    ):
        outputs.table(role, name, dict(zip(header, zip(*rows, strict=True), strict=True)))
    offsets = outputs.table("offsets", "Offset by depth", display.offset_columns(plan))
    outputs.chart("chart", "Offset against depth", offsets, display.DEPTH, display.OFFSET_COLOURS, display.OFFSET)


def jump_to_segment(anatomy: Anatomy, name: str) -> None:
    """Bring the slice views to a voxel in the middle of the segment."""
    if name in anatomy.names:
        mask = anatomy.parts(name)[0].labels
        slices = np.flatnonzero(mask.voxels.any(axis=(1, 2)))
        inside = np.argwhere(mask.voxels[k := slices[len(slices) // 2]])
        j, i = inside[np.argmin(np.linalg.norm(inside - inside.mean(axis=0), axis=1))]
        slicer.modules.markups.logic().JumpSlicesToLocation(*mask.to_ras([i, j, k]), True)


def table_rows(node: Any) -> list[list[str]]:
    if node is None:
        return []
    columns = range(node.GetNumberOfColumns())
    return [[node.GetCellText(row, column) for column in columns] for row in range(node.GetNumberOfRows())]


def add_point_list(scene: Any, name: str, point_ras: Array | None = None) -> Any:
    """`name` is Entry or Target."""
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    node.SetControlPointLabelFormat("%N" if name == "Entry" else "Target %d")
    node.GetDisplayNode().SetSelectedColor(POINT_COLOURS[name])
    node.GetDisplayNode().SetOccludedVisibility(True)
    if point_ras is not None:
        set_points_ras(node, point_ras)
    return node


def add_demo_case(scene: Any, case: pelvis.DemoCase | None = None) -> tuple[Any, Any, Any, Any]:
    """The scan, its segmentation, the entry and the target."""
    case = case or pelvis.demo_case()
    scan = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Generated pelvis")
    scan.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(case.scan.ijk_to_ras))
    slicer.util.updateVolumeFromArray(scan, case.scan.voxels)
    scan.CreateDefaultDisplayNodes()

    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Generated pelvis segments")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(scan)
    segmentation.CreateDefaultDisplayNodes()
    labels, look = oriented_image(case.labels), segmentation.GetDisplayNode()
    for label, (name, colour) in pelvis.SEGMENTS.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetColor(colour)
        segment.SetLabelValue(label)
        segment.AddRepresentation("Binary labelmap", labels)
        segmentation.GetSegmentation().AddSegment(segment, f"Segment_{label}")
        look.SetSegmentVisibility3D(f"Segment_{label}", name not in HIDDEN_IN_3D)
    look.SetOpacity2DFill(0.1)
    look.SetOpacity3D(0.35)
    points = add_point_list(scene, "Entry", case.entry_ras), add_point_list(scene, "Target", case.target_ras)
    return scan, segmentation, *points
