"""The nodes of live tracking. None is saved with the scene, where it would pass for current."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer

from needlekit.arrays import Array
from needlekit.localization.tracking.tracker import Tip
from needlekit.localization.tracking.transforms import PLANNED_LINE, offered_transforms
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.outputs import Outputs, parameter_node
from needlekit.scene.scans import set_voxels
from needlekit.scene.views import VIEWS
from needlekit.volume import Volume

CYAN = (0.1, 0.9, 1.0)


def update_volume(node: Any, image: Volume) -> None:
    """In place, so that the user's window and level stay."""
    if node.GetImageData() is None:
        set_voxels(node, image)
    else:
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.ijk_to_ras))
        slicer.util.updateVolumeFromArray(node, image.voxels)


def _view_of(image: Volume) -> tuple[str, str, Array]:
    """The view that lies nearest to its slices, that view's usual orientation, and the slices' normal."""
    normal = image.ijk_to_ras[:3, np.argmin(image.voxels.shape[::-1])]
    return next((name, orientation, normal) for name, orientation, axis in VIEWS if axis == np.abs(normal).argmax())


class LiveNodes:
    def __init__(self, scene: Any) -> None:
        self._scene, self._outputs = scene, Outputs(parameter_node(scene, "Live"), "NeedleKit Live")
        self._covered: dict[str, str] = {}
        """By view: the volume that it showed before."""

    def clear(self) -> None:
        for name, volume_id in self._covered.items():
            if (layers := self._layers(name)) and volume_id and self._scene.GetNodeByID(volume_id):
                layers.SetBackgroundVolumeID(volume_id)
        self._outputs.clear()

    def show_tip(self, tip: Tip | None) -> None:
        if tip:
            point = self._outputs.markups("Tip", "vtkMRMLMarkupsFiducialNode", "Live tip", [tip.ras], CYAN)
            if point.GetSaveWithScene():
                look = point.GetDisplayNode()
                look.SetGlyphType(look.Cross2D)  # The other shapes are filled, and would hide the tip.
                look.SetGlyphScale(6)
                look.SetPointLabelsVisibility(False)
                look.SetSliceProjection(True)
                look.SetSliceProjectionOutlinedBehindSlicePlane(False)
                for part in (point, look):
                    part.SetSaveWithScene(False)
        if point := self._outputs.get("Tip"):
            point.SetDisplayVisibility(tip is not None)

    def show_plan(self, planned: Tip | None) -> None:
        if planned:
            self.show_transforms(offered_transforms(None, planned))
        else:
            self._outputs.clear([PLANNED_LINE.replace("_", "")])

    def show_transforms(self, transforms: Mapping[str, Array]) -> None:
        for name, matrix in transforms.items():
            node = self._outputs.node(name.replace("_", ""), "vtkMRMLLinearTransformNode", name)
            node.SetSaveWithScene(False)
            if not np.allclose(slicer.util.arrayFromTransformMatrix(node), matrix):
                slicer.util.updateTransformMatrixFromArray(node, matrix)

    def show_images(self, images: Mapping[str, Volume]) -> None:
        for image in images.values():
            orientation = _view_of(image)[1]
            node = self._outputs.node(orientation, "vtkMRMLScalarVolumeNode", f"Live {orientation.lower()}")
            update_volume(node, image)
            for part in (node, node.GetDisplayNode()):
                part.SetSaveWithScene(False)
            self.show_volumes([node])

    def show_volumes(self, nodes: list[Any]) -> None:
        """Each in the view that lies nearest to it, turned and moved onto its middle slice."""
        for node in nodes:
            image = volume_in_world(node)
            name, orientation, normal = _view_of(image)
            if (layers := self._layers(name)) is None:
                continue
            view = self._scene.GetNodeByID(f"vtkMRMLSliceNode{name}")
            centre_ras = image.to_ras((np.array(image.voxels.shape[::-1]) - 1) / 2)
            is_new = layers.GetBackgroundVolumeID() != node.GetID()
            if is_new:
                self._covered.setdefault(name, layers.GetBackgroundVolumeID())
                layers.SetBackgroundVolumeID(node.GetID())
            shown_normal = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]
            with slicer.util.NodeModify(view):
                if np.linalg.norm(np.cross(shown_normal, normal)) > 1e-3 * np.linalg.norm(normal):
                    view.SetOrientation(orientation)
                    view.RotateToVolumePlane(node)
                (view.JumpSliceByCentering if is_new else view.JumpSliceByOffsetting)(*centre_ras)

    def _layers(self, view_name: str) -> Any:
        return self._scene.GetNodeByID(f"vtkMRMLSliceCompositeNode{view_name}")
