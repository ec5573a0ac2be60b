"""Turns the views to a needle."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import frame_along, unit


def align_slices(scene: Any, entry_ras: ArrayLike, tip_ras: ArrayLike) -> None:
    """One view looks down the needle at its tip, and two hold its length. Each turns as little as it can."""
    entry_ras, tip_ras = np.asarray(entry_ras, float), np.asarray(tip_ras, float)
    frame = frame_along(tip_ras - entry_ras)
    length_mm = float(np.linalg.norm(tip_ras - entry_ras))
    # The needle's axes, put in the order and sense of R, A and S.
    along = int(np.argmax(np.abs(frame[2])))
    others = [axis for axis in range(3) if axis != along]
    first = max(others, key=lambda axis: abs(frame[0, axis]))
    turn = np.empty((3, 3))
    turn[:, [first, sum(others) - first, along]] = frame.T
    turn *= np.where(np.diag(turn) < 0, -1, 1)

    for name, orientation, normal in (("Red", "Axial", 2), ("Green", "Coronal", 1), ("Yellow", "Sagittal", 0)):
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
