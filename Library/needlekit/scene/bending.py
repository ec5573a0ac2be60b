"""Learned bending in the scene: a case's images from nodes, and a prediction as nodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from scipy.linalg import polar
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from needlekit.arrays import Array
from needlekit.bending.images import CaseImages, Fibres
from needlekit.bending.model import BendingModel
from needlekit.bending.prediction import Prediction
from needlekit.bending.summary import EFFECT_HEADER, SCORE_HEADER, effect_rows, score_rows
from needlekit.errors import InputError
from needlekit.planning.surfaces import round_tube
from needlekit.scene.geometry import matrix_to_world, set_points_ras, volume_in_world
from needlekit.scene.outputs import Outputs
from needlekit.scene.segmentations import anatomy_of
from needlekit.tracks import Track

PREDICTION_ROLES = ("straight", "path", "cone", "points")
BLUE, RED, YELLOW = (0.2, 0.8, 1.0), (1.0, 0.25, 0.1), (1.0, 0.8, 0.1)


def _components(node: Any) -> tuple[Array, Array]:
    """Voxels [k, j, i, component], and where they lie in the world."""
    image, to_world, ijk_to_ras = node.GetImageData(), matrix_to_world(node), vtk.vtkMatrix4x4()
    if image is None:
        raise InputError(f"{node.GetName()} has no voxels.")
    if to_world is None:
        raise InputError(f"{node.GetName()} is under a transform that warps, which fibres cannot follow.")
    node.GetIJKToRASMatrix(ijk_to_ras)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)
    return voxels, to_world @ slicer.util.arrayFromVTKMatrix(ijk_to_ras)


def images_of(probabilities: Mapping[str, Any], segmentation: Any, directions: Any, density: Any) -> CaseImages:
    fibres = None
    if directions:
        stored = Fibres.from_images(_components(directions), density and _components(density), directions.GetName())
        # The directions are in the node's own coordinates, and turn with it.
        fibres = replace(stored, turn=polar(np.asarray(matrix_to_world(directions))[:3, :3])[0])
    return CaseImages(
        {tissue: volume_in_world(node) for tissue, node in probabilities.items()},
        anatomy_of([segmentation]) if segmentation else None,
        fibres,
    )


def add_fibres(scene: Any, name: str, fibres: Fibres) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(fibres.peaks.shape[2::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(fibres.peaks.reshape(image.GetNumberOfPoints(), -1)))
    node = scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(fibres.ijk_to_ras))
    node.SetAndObserveImageData(image)
    return node


def add_track(scene: Any, track: Track) -> Any:
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", track.name)
    node.SetCurveTypeToLinear()
    set_points_ras(node, track.points_mm)
    node.SetLocked(True)
    node.GetDisplayNode().SetPropertiesLabelVisibility(False)
    return node


def show_prediction(outputs: Outputs, prediction: Prediction) -> None:
    path_mm, radius_mm = prediction.path_mm, prediction.radius95_mm
    straight = round_tube(np.array([path_mm[0], prediction.straight_tip_mm]), 0.25)
    outputs.model("straight", "Straight path", straight, BLUE)
    outputs.model("path", "Predicted path", round_tube(path_mm, 0.4), RED)
    outputs.model("cone", "95% cone", round_tube(path_mm, radius_mm), YELLOW, opacity=0.25)
    columns = dict(zip(("r_mm", "a_mm", "s_mm", "radius95_mm"), [*path_mm.T, radius_mm], strict=True))
    outputs.table("points", "Predicted points", columns)


def show_validation(outputs: Outputs, model: BendingModel) -> None:
    tables = {
        "scores": ("Bending models", SCORE_HEADER, score_rows(model.scores)),
        "effects": ("Bending features", EFFECT_HEADER, effect_rows(model)),
    }
    for role, (name, header, rows) in tables.items():
        outputs.table(role, name, {heading: [row[index] for row in rows] for index, heading in enumerate(header)})
