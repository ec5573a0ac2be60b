"""Scans as nodes: whose they are, adding one, and showing one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from needlekit.arrays import Array
from needlekit.dicom import Series, read_series
from needlekit.dicom.files import TagReader
from needlekit.dicom.series import into_stacks, read_part
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.outputs import users_nodes
from needlekit.volume import Volume

KEPT_TAGS = {
    "patient_id": "0010,0020",
    "patient_name": "0010,0010",
    "birth_date": "0010,0030",
    "frame_of_reference_uid": "0020,0052",
    "modality": "0008,0060",
    "study_date": "0008,0020",
    "patient_position": "0018,5100",
}
"""By field of `Series`. They are kept on a node, which may be saved and opened without Slicer's DICOM database."""
REREAD_ATTRIBUTE = "NeedleKit.Reread"
LIVE_ATTRIBUTE = "NeedleKit.Live"
WINDOW_ATTRIBUTE = "NeedleKit.Window"
"""The window that NeedleKit last set. Any other is the user's."""
WINDOW_REACH_MM = 40.0


def is_live(node: Any) -> bool:
    """Whether it is overwritten with each new frame. SlicerOpenIGTLink describes its nodes so."""
    return bool(node.GetAttribute(LIVE_ATTRIBUTE)) or node.GetDescription() == "Received by OpenIGTLink"


def scans(scene: Any) -> list[Any]:
    """The scene's scans, oldest first."""
    volumes = users_nodes(scene, "vtkMRMLScalarVolumeNode")
    return [node for node in volumes if node.GetImageData() is not None and not is_live(node)]


def _stack_in_database(node: Any) -> Series | None:
    """The series of a volume that was loaded through Slicer's DICOM database.

    If the files hold several, it is the first echo's magnitude.
    """
    database, instances = (
        getattr(slicer, "dicomDatabase", None),
        (node.GetAttribute("DICOM.instanceUIDs") or "").split(),
    )
    if not (instances and database and database.isOpen):
        return None
    paths, tags = {Path(database.fileForInstance(each)) for each in instances}, TagReader()
    stacks = into_stacks(filter(None, (read_part(path, tags) for path in sorted(filter(Path.is_file, paths)))))
    return min(stacks, key=lambda stack: (not stack.is_magnitude, stack.echo), default=None)


def read_node(node: Any) -> tuple[Series, Volume]:
    """Slicer stacks the frames of a multi-frame file as they are stored, so such a node is first read again."""
    stack = _stack_in_database(node)
    if stack and len(stack.frames) > len(stack.files) and not node.GetAttribute(REREAD_ATTRIBUTE):
        set_voxels(node, read_series(stack))
        if _has_acquisition_transform(node):
            node.SetAndObserveTransformNodeID(node.GetParentTransformNode().GetTransformNodeID())
        node.SetAttribute(REREAD_ATTRIBUTE, "true")
    series = series_of(node)
    return series, replace(volume_in_world(node), modality=series.modality)


def series_of(node: Any) -> Series:
    """A node's DICOM tags. A scan that the user has moved loses its frame of reference and its dates."""
    if series := _stack_in_database(node):
        keep_tags(node, series)
    else:
        kept: dict[str, Any] = {name: node.GetAttribute(f"NeedleKit.Tag{tag}") or "" for name, tag in KEPT_TAGS.items()}
        series = Series(description=node.GetName(), **kept)
    return replace(series, frame_of_reference_uid="", acquired="", study_date="") if is_moved(node) else series


def keep_tags(node: Any, series: Series) -> None:
    for name, tag in KEPT_TAGS.items():
        node.SetAttribute(f"NeedleKit.Tag{tag}", getattr(series, name) or None)


def scan_in_world(node: Any) -> Volume:
    """A node's scan with its modality, so that code that needs an MR scan can refuse a CT."""
    return read_node(node)[1]


def _has_acquisition_transform(node: Any) -> bool:
    """Slicer's DICOM reader adds one to a scan with uneven or tilted slices."""
    return bool(node.GetParentTransformNode()) and "acquisition transform" in node.GetParentTransformNode().GetName()


def is_moved(node: Any) -> bool:
    own = node.GetParentTransformNode() if _has_acquisition_transform(node) else node
    return own.GetParentTransformNode() is not None


def set_voxels(node: Any, scan: Volume) -> None:
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(scan.ijk_to_ras))
    node.CreateDefaultDisplayNodes()
    # Slicer's automatic window reads every voxel, which holds up the window on a large scan.
    _set_window(node.GetDisplayNode(), scan.voxels, 0.1, 99.9)
    node.SetAndObserveImageData(None)  # The case may still hold the old voxels.
    slicer.util.updateVolumeFromArray(node, np.asarray(scan.voxels))


def add_scan(scene: Any, scan: Volume, name: str, tags: Series | None = None) -> Any:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    set_voxels(node, scan)
    keep_tags(node, replace(tags or Series(), modality=scan.modality))
    return node


def fit_window(node: Any, centre_ras: Array) -> None:
    """To the tissue round a point, which the whole scan's window may leave dark or white. A user's own window stays."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    if display.GetAutoWindowLevel() or display.GetAttribute(WINDOW_ATTRIBUTE) == _window(display):
        _set_window(display, volume_in_world(node).cropped([centre_ras], WINDOW_REACH_MM).voxels, 0.5, 99.5)


def _set_window(display: Any, voxels: Array, *percentiles: float) -> None:
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(*np.percentile(voxels.flat[:: voxels.size // 100_000 | 1], percentiles))
    display.SetAttribute(WINDOW_ATTRIBUTE, _window(display))


def _window(display: Any) -> str:
    return f"{display.GetWindow():.4g} {display.GetLevel():.4g}"


def shown_volume(scene: Any) -> Any:
    """The scan that the red view shows."""
    view = scene.GetNodeByID("vtkMRMLSliceCompositeNodeRed")
    return scene.GetNodeByID(view.GetBackgroundVolumeID()) if view and view.GetBackgroundVolumeID() else None


def show_scan(node: Any, centre_ras: Array, field_mm: float | None = None) -> None:
    """Centre the slice views on a point. With no node, they keep their scan."""
    if node is not None:
        slicer.util.setSliceViewerLayers(background=node, foreground=None)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*centre_ras)
        if field_mm:
            width, height, thickness = view.GetFieldOfView()
            scale = field_mm / min(width, height)
            view.SetXYZOrigin(0, 0, 0)
            view.SetFieldOfView(width * scale, height * scale, thickness)
