"""The frame, the holes, the planned band and the needle, as nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from needlekit.anatomy.body_surface import GRID_MM, BodySurface
from needlekit.arrays import Array, transform_points
from needlekit.planning.display import band_surface
from needlekit.planning.gun import Gun
from needlekit.planning.segmentation_files import Colour
from needlekit.planning.surfaces import dots, round_tube, short_rods, tiles
from needlekit.procedure.advice import heading
from needlekit.procedure.frame import Frame
from needlekit.procedure.guides import Guide
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.state import Mark
from needlekit.procedure.targets import Target
from needlekit.scene.outputs import Outputs

ROD_COLOUR, HOLE_COLOUR, AIM_COLOUR = (1.0, 0.8, 0.1), (0.75, 0.75, 0.75), (0.2, 0.8, 1.0)
NEEDLE_COLOUR = (0.2, 1.0, 0.3)
NOTCH_COLOUR, TARGET_COLOUR, CORE_COLOUR = (1.0, 0.3, 1.0), (1.0, 0.2, 0.2), (1.0, 0.8, 0.1)
NEEDLE = "Needle"
NEEDLE_ROLES = (NEEDLE, "Curve", "OtherTip")
FIRING_ROLES = ("Throw", "Notch")
RANKING_ROLES = ("Chances", "Band50", "Band95", "HoleLine", "Entry")


def joined(surfaces: Sequence[Any]) -> Any:
    append = vtk.vtkAppendPolyData()
    for surface in surfaces:
        append.AddInputData(surface)
    append.Update()
    return append.GetOutput()


def show_rods(outputs: Outputs, frame: Frame, frame_to_ras: Array) -> None:
    rods = [round_tube(ends, frame.rod_diameter_mm / 2) for ends in transform_points(frame_to_ras, frame.rods_mm)]
    outputs.model("Rods", "Z-frame rods", joined(rods), ROD_COLOUR)


def show_holes(outputs: Outputs, guide: Guide) -> None:
    name = "Template holes" if guide.kind == "template" else "The guide's reach"
    outputs.model("Holes", name, dots(guide.exits_ras, 0.8), HOLE_COLOUR)


def show_body(outputs: Outputs, skin: BodySurface) -> None:
    outputs.model("Body", "Skin as found", tiles(skin.points_ras, skin.normals_ras, 1.2 * GRID_MM), ROD_COLOUR)


def show_needle(outputs: Outputs, mark: Mark | None) -> None:
    """Draw the needle for the user to drag. Its ends are crosses, which hide nothing, and it shows on every slice."""
    outputs.clear(["OtherTip"])
    if mark is None or mark.path_ras is None:
        outputs.clear([NEEDLE, "Curve"])
        return
    line = outputs.markups(NEEDLE, "vtkMRMLMarkupsLineNode", "Needle", mark.path_ras[[0, -1]], NEEDLE_COLOUR)
    display = line.GetDisplayNode()
    display.SetGlyphType(display.Cross2D)
    display.SetGlyphScale(5)
    display.SetCurveLineSizeMode(display.UseLineDiameter)
    display.SetLineDiameter(0.4)
    display.SetSliceProjection(True)
    if len(mark.path_ras) > 2:
        outputs.model("Curve", "Found needle", round_tube(mark.path_ras, 0.65), NEEDLE_COLOUR)
    else:
        outputs.clear(["Curve"])
    if mark.other_path_ras is not None:
        _labelled_points(outputs, "OtherTip", "Other tip", {"other tip?": mark.other_path_ras[-1]}, NEEDLE_COLOUR)


def _labelled_points(outputs: Outputs, role: str, name: str, points_ras: dict[str, Array], colour: Colour) -> None:
    if not points_ras:
        outputs.clear([role])
        return
    node = outputs.markups(role, "vtkMRMLMarkupsFiducialNode", name, list(points_ras.values()), colour)
    with slicer.util.NodeModify(node):
        for index, label in enumerate(points_ras):
            node.SetNthControlPointLabel(index, label)
    display = node.GetDisplayNode()
    display.SetGlyphType(display.Cross2D)
    display.SetTextScale(2.5)


def show_other_targets(outputs: Outputs, targets: Sequence[Target]) -> None:
    """Draw the targets that are not points of the user's list: lesions, and systematic cores."""
    lesions, cores = ({t.name: t.centre_ras for t in targets if t.is_systematic == kind} for kind in (False, True))
    _labelled_points(outputs, "Lesions", "Lesions", lesions, TARGET_COLOUR)
    _labelled_points(outputs, "Cores", "Systematic cores", cores, CORE_COLOUR)


def show_skin(outputs: Outputs, landmark_ras: Array | None, label: str) -> None:
    _labelled_points(outputs, "Skin", "Skin", {} if landmark_ras is None else {label: landmark_ras}, (0.8, 0.6, 0.5))


def show_firing(outputs: Outputs, path_ras: Array, gun: Gun, overshoot_mm: float) -> None:
    """Where the stylet and its notch would lie if the gun were fired. They show from any slice."""
    direction = heading(path_ras)[0]
    tip_ras, (near_mm, far_mm) = path_ras[-1] - overshoot_mm * direction, gun.notch_from_tip_mm
    for role, name, span_mm, radius_mm, colour in (
        ("Throw", "Throw", (far_mm, gun.throw_mm + 0.1), 0.3, (1.0, 1.0, 1.0)),
        ("Notch", "Notch once fired", (near_mm, far_mm), 0.6, NOTCH_COLOUR),
    ):
        node = outputs.model(role, name, round_tube(tip_ras + np.outer(span_mm, direction), radius_mm), colour)
        node.GetDisplayNode().SetSliceDisplayModeToProjection()


def show_ranking(outputs: Outputs, ranking: Ranking) -> None:
    """Each line with a chance is coloured at its exit, and a hole also where its line passes the target."""
    if ranking.chosen is None:
        outputs.clear(RANKING_ROLES)
        return
    # Short rods, so that they show on whichever thick slice is nearest to the target.
    marks = [(aim, aim.line.exit_ras, 2.0, 2.0) for aim in ranking.aims] + [
        (aim, aim.line.point_ras(aim.line.depth_mm(ranking.target.centre_ras)), 5.0, 0.6)
        for aim in ranking.aims
        if aim.line.kind == "template"
    ]
    aims, centres_ras, lengths_mm, radii_mm = zip(*marks, strict=True)
    directions_ras, percents = [aim.line.direction_ras for aim in aims], [100 * aim.chance for aim in aims]
    surface = short_rods(*map(np.array, (centres_ras, directions_ras, lengths_mm, radii_mm)))
    chances = numpy_to_vtk(np.repeat(percents, surface.GetNumberOfPoints() // len(aims)), deep=True)
    chances.SetName("Chance (%)")
    surface.GetPointData().SetScalars(chances)
    node = outputs.model("Chances", "Chance (%)", surface, HOLE_COLOUR)
    display = node.GetDisplayNode()
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(0, 10 * np.ceil(max(*percents, 1) / 10))
    if node.GetNumberOfDisplayNodes() == 1:
        display.SetActiveScalar("Chance (%)", vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFilePlasma.txt")
        display.SetScalarVisibility(True)
        display.SetSliceIntersectionThickness(3)
        legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(node)
        legend.SetTitleText("%")
        legend.SetLabelFormat("%.0f")
        legend.SetNumberOfLabels(3)
        legend.SetSize(0.1, 0.3)
        legend.SetPosition(0.95, 0.05)
        legend.GetTitleTextProperty().SetFontSize(5)
        legend.GetLabelTextProperty().SetFontSize(5)
        legend.SetViewNodeIDs(["vtkMRMLViewNode1"])

    for band, opacity in zip(ranking.bands, (0.5, 0.2), strict=True):
        share = f"{100 * band.share:.0f}"
        outputs.model(f"Band{share}", f"Planned {share}% band", band_surface(band), AIM_COLOUR, opacity)
    line_ras = np.array([ranking.chosen.line.point_ras(depth_mm) for depth_mm in (0, max(ranking.chosen.depth_mm, 1))])
    display = outputs.model("HoleLine", "Chosen line", round_tube(line_ras, 0.4), (1.0, 1.0, 1.0)).GetDisplayNode()
    # A freehand line seldom lies in a slice, and its entry must be seen.
    is_freehand = ranking.chosen.line.kind == "freehand"
    display.SetSliceDisplayMode(display.SliceDisplayProjection if is_freehand else display.SliceDisplayIntersection)
    _labelled_points(outputs, "Entry", "Entry", {"entry": line_ras[0]} if is_freehand else {}, AIM_COLOUR)
