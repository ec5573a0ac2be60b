"""The nodes of live tracking. None is saved with the scene, where it would pass for current."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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
FRAMES_UNTIL_STALE = 6
"""A plane that has missed this many frames is no longer being scanned. Three that take turns miss two each."""


def update_volume(node: Any, image: Volume) -> None:
    """Give the node a new frame in place, so that the user's window and level stay."""
    if node.GetImageData() is None:
        set_voxels(node, image)
    else:
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.ijk_to_ras))
        slicer.util.updateVolumeFromArray(node, image.voxels)


def _view_of(image: Volume) -> tuple[str, str, Array]:
    """The view that lies nearest to its slices, that view's usual orientation, and the slices' normal."""
    normal = image.ijk_to_ras[:3, np.argmin(image.voxels.shape[::-1])]
    return next((name, orientation, normal) for name, orientation, axis in VIEWS if axis == np.abs(normal).argmax())


@dataclass
class CoveredView:
    scan_node_id: str
    """The scan that the view showed before the frames."""
    frame_node_id: str
    frames_missed: int = 0


class LiveNodes:
    def __init__(self, scene: Any) -> None:
        self._scene, self._outputs = scene, Outputs(parameter_node(scene, "Live"), "NeedleKit Live")
        self._covered: dict[str, CoveredView] = {}

    def clear(self) -> None:
        self._outputs.clear()

    def uncover_views(self, names: Iterable[str] | None = None) -> None:
        """Each shows its scan again, unless it has been given another since."""
        for name in list(self._covered if names is None else names):
            if self._shows_frame(name):
                node_id = self._covered[name].scan_node_id
                self._layers(name).SetBackgroundVolumeID(node_id if self._scene.GetNodeByID(node_id) else None)
            del self._covered[name]

    def keep_off_frames(self, nodes: Iterable[Any], is_wanted: bool) -> None:
        """Show the nodes only in the slice views that still show a scan, and not over live frames."""
        live = [name for name in self._covered if self._shows_frame(name)] if is_wanted else []
        # With no ID at all, a node would show everywhere.
        view_ids = [f"vtkMRMLSliceNode{name}" for name, _, _ in VIEWS if name not in live] or ["none"]
        for look in (node.GetDisplayNode() for node in nodes):
            if list(look.GetViewNodeIDs()) != (wanted := view_ids if live else []):
                look.SetViewNodeIDs(wanted)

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

    def show_images(self, images: list[Volume]) -> None:
        nodes = []
        for image in images:
            orientation = _view_of(image)[1]
            node = self._outputs.node(orientation, "vtkMRMLScalarVolumeNode", f"Live {orientation.lower()}")
            update_volume(node, image)
            for part in (node, node.GetDisplayNode()):
                part.SetSaveWithScene(False)
            nodes.append(node)
        if nodes:
            self.show_volumes(nodes)

    def show_volumes(self, nodes: list[Any]) -> None:
        """Each in the view that lies nearest to it, turned and moved onto its middle slice."""
        interaction = self._scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        if interaction.GetCurrentInteractionMode() == interaction.Place:
            self.uncover_views()  # What the user clicks is recorded as lying on the scan.
            return
        for covered in self._covered.values():
            covered.frames_missed += 1
        for node in nodes:
            image = volume_in_world(node)
            name, orientation, normal = _view_of(image)
            if (layers := self._layers(name)) is None:
                continue
            view = self._scene.GetNodeByID(f"vtkMRMLSliceNode{name}")
            centre_ras = image.to_ras((np.array(image.voxels.shape[::-1]) - 1) / 2)
            is_new = layers.GetBackgroundVolumeID() != node.GetID()
            under = self._covered[name].scan_node_id if self._shows_frame(name) else layers.GetBackgroundVolumeID()
            self._covered[name] = CoveredView(under or "", node.GetID())
            if is_new:
                layers.SetBackgroundVolumeID(node.GetID())
            shown_normal = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]
            with slicer.util.NodeModify(view):
                if np.linalg.norm(np.cross(shown_normal, normal)) > 1e-3 * np.linalg.norm(normal):
                    view.SetOrientation(orientation)
                    view.RotateToVolumePlane(node)
                (view.JumpSliceByCentering if is_new else view.JumpSliceByOffsetting)(*centre_ras)
        self.uncover_views(name for name, each in self._covered.items() if each.frames_missed >= FRAMES_UNTIL_STALE)

    def _shows_frame(self, view_name: str) -> bool:
        covered, layers = self._covered.get(view_name), self._layers(view_name)
        return bool(covered and layers and layers.GetBackgroundVolumeID() == covered.frame_node_id)

    def _layers(self, view_name: str) -> Any:
        return self._scene.GetNodeByID(f"vtkMRMLSliceCompositeNode{view_name}")
