"""Turns the views to a needle."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array, frame_along, unit

VIEWS = (("Red", "Axial", 2), ("Green", "Coronal", 1), ("Yellow", "Sagittal", 0))
"""Each one's name, usual orientation, and the axis across it."""
FIRING_LENGTH_MM, FIRING_BEYOND_MM = 55.0, 12.0
LEAST_MISS_MM = 1.0


def align_slices(scene: Any, entry_ras: ArrayLike, tip_ras: ArrayLike, toward_ras: Array | None = None) -> None:
    """One view looks down the needle at its tip, and two hold its length. Each turns as little as it can.

    One of those two also holds the direction `toward_ras`, which is across the needle.
    """
    entry_ras, tip_ras = np.asarray(entry_ras, float), np.asarray(tip_ras, float)
    frame = frame_along(tip_ras - entry_ras)
    if toward_ras is not None:
        frame[:2] = unit(toward_ras), np.cross(frame[2], unit(toward_ras))
    length_mm = float(np.linalg.norm(tip_ras - entry_ras))
    # The needle's axes, put in the order and sense of R, A and S.
    along = int(np.argmax(np.abs(frame[2])))
    others = [axis for axis in range(3) if axis != along]
    first = max(others, key=lambda axis: abs(frame[0, axis]))
    turn = np.empty((3, 3))
    turn[:, [first, sum(others) - first, along]] = frame.T
    turn *= np.where(np.diag(turn) < 0, -1, 1)

    for name, orientation, normal in VIEWS:
        view = scene.GetNodeByID(f"vtkMRMLSliceNode{name}")
        if view is None:
            continue
        preset = view.GetSliceOrientationPreset(orientation)
        axes = turn @ np.reshape(preset.GetData(), (3, 3))
        centre_ras = tip_ras if normal == along else tip_ras + 0.4 * (entry_ras - tip_ras)
        for row in range(3):
            for column, value in enumerate([*axes[row], centre_ras[row]]):
                view.GetSliceToRAS().SetElement(row, column, value)
        width, height, thickness = view.GetFieldOfView()
        scale = (90 if normal == along else 1.25 * length_mm + 20) / min(width, height)
        view.SetXYZOrigin(0, 0, 0)
        view.SetFieldOfView(width * scale, height * scale, thickness)
        view.UpdateMatrices()


def slice_through_needle(scene: Any, level_ras: Array, direction: Array, target_ras: Array) -> None:
    """`level_ras` is the point of the needle's line nearest to the target. Every view holds it, and two the target."""
    toward_ras = target_ras - level_ras if np.linalg.norm(target_ras - level_ras) > LEAST_MISS_MM else None
    end_ras = level_ras + FIRING_BEYOND_MM * direction
    align_slices(scene, end_ras - FIRING_LENGTH_MM * direction, end_ras, toward_ras)
    for view in filter(None, (scene.GetNodeByID(f"vtkMRMLSliceNode{name}") for name, _, _ in VIEWS)):
        view.JumpSliceByOffsetting(*level_ras)
        view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)
        view.SetOrientationMarkerSize(view.OrientationMarkerSizeLarge)


def reset_slices(scene: Any) -> None:
    for name, orientation, _normal in VIEWS:
        if view := scene.GetNodeByID(f"vtkMRMLSliceNode{name}"):
            view.SetOrientation(orientation)


def frame_in_3d(scene: Any, entry_ras: ArrayLike, tip_ras: ArrayLike) -> None:
    """Fill the 3D views with the needle, from the side that they already look from."""
    entry_ras, tip_ras = np.asarray(entry_ras, float), np.asarray(tip_ras, float)
    centre_ras = tip_ras + 0.35 * (entry_ras - tip_ras)
    reach_mm = 0.7 * float(np.linalg.norm(tip_ras - entry_ras)) + 15
    for index in range(scene.GetNumberOfNodesByClass("vtkMRMLCameraNode")):
        node = scene.GetNthNodeByClass(index, "vtkMRMLCameraNode")
        backward = unit(np.subtract(node.GetPosition(), node.GetFocalPoint()))
        node.SetFocalPoint(centre_ras)
        node.SetPosition(centre_ras + backward * reach_mm / np.tan(np.radians(node.GetViewAngle() / 2)))
        node.SetParallelScale(reach_mm)
        node.ResetClippingRange()
