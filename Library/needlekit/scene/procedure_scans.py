"""The scans of a procedure, as nodes: which is which, whose they are, and showing one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from needlekit.arrays import Array
from needlekit.dicom import Series
from needlekit.dicom.frames import component_in
from needlekit.intake.arrivals import FRAME, Identity, check_identity, reason_to_skip_series
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.outputs import users_nodes
from needlekit.volume import Volume

PATIENT_ID, PATIENT_NAME, FRAME_OF_REFERENCE, IMAGE_TYPE = "0010,0020", "0010,0010", "0020,0052", "0008,0008"
SERIES_UID, MODALITY, STUDY_DATE, BIRTH_DATE = "0020,000E", "0008,0060", "0008,0020", "0010,0030"
COMPLEX_COMPONENT = "0008,9208"


def scans(scene: Any) -> list[Any]:
    """Oldest first."""
    return [node for node in users_nodes(scene, "vtkMRMLScalarVolumeNode") if node.GetImageData() is not None]


def is_frame_scan(node: Any) -> bool:
    return bool(FRAME.search(node.GetName()))


def likely_planning_scan(scene: Any, frame_scan: Any) -> Any:
    likely = [node for node in scans(scene) if node != frame_scan and not reason_to_skip_series(series_of(node))]
    return min(likely, key=lambda node: not re.search("plan|cover.?prostate", node.GetName().lower()), default=None)


def _tag(node: Any, tag: str) -> str:
    """From the watched folder, or else from Slicer's DICOM database."""
    if value := node.GetAttribute(f"NeedleKit.Tag{tag}"):
        return value
    instances, database = (
        (node.GetAttribute("DICOM.instanceUIDs") or "").split(),
        getattr(slicer, "dicomDatabase", None),
    )
    return database.instanceValue(instances[0], tag) if instances and database and database.isOpen else ""


def series_of(node: Any) -> Series:
    """Slicer names a volume by its series' number and description."""
    image_type = tuple(_tag(node, IMAGE_TYPE).split("\\"))
    return Series(
        frame_of_reference_uid=_tag(node, FRAME_OF_REFERENCE),
        patient_id=_tag(node, PATIENT_ID),
        patient_name=_tag(node, PATIENT_NAME),
        description=node.GetName(),
        image_type=image_type,
        uid=_tag(node, SERIES_UID),
        modality=_tag(node, MODALITY),
        study_date=_tag(node, STUDY_DATE),
        birth_date=_tag(node, BIRTH_DATE),
        component=component_in((*image_type, _tag(node, COMPLEX_COMPONENT))),
    )


def scan_in_world(node: Any) -> Volume:
    """With its modality, so that what needs an MR scan can refuse a CT."""
    return replace(volume_in_world(node), modality=_tag(node, MODALITY))


def identity_of(node: Any) -> Identity:
    return Identity.of(series_of(node)) if node else Identity()


def is_registered(node: Any) -> bool:
    """By the user. Slicer's DICOM reader adds a transform of its own to a scan with uneven or tilted slices."""
    parent = node and node.GetParentTransformNode()
    if parent and "acquisition transform" in parent.GetName():
        parent = parent.GetParentTransformNode()
    return parent is not None


def check_same_session(frame_scan: Any, planning_scan: Any) -> None:
    """A planning scan that has been registered may have its own frame of reference."""
    planning = identity_of(planning_scan)
    if is_registered(planning_scan):
        planning = Identity(planning.patient_id)
    check_identity(identity_of(frame_scan), planning, "The Z-frame's scan")


def add_scan(scene: Any, scan: Volume, name: str, identity: Identity) -> Any:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(scan.ijk_to_ras))
    node.CreateDefaultDisplayNodes()
    # Slicer's automatic window reads every voxel, which holds up the window on a large scan.
    node.GetDisplayNode().AutoWindowLevelOff()
    some = scan.voxels.ravel()[:: scan.voxels.size // 100_000 | 1]
    node.GetDisplayNode().SetWindowLevelMinMax(*np.percentile(some, [0.1, 99.9]))
    slicer.util.updateVolumeFromArray(node, scan.voxels)
    node.SetAttribute(f"NeedleKit.Tag{PATIENT_ID}", identity.patient_id)
    node.SetAttribute(f"NeedleKit.Tag{FRAME_OF_REFERENCE}", identity.frame_of_reference_uid)
    node.SetAttribute(f"NeedleKit.Tag{MODALITY}", scan.modality)
    return node


def middle_ras(node: Any) -> Array:
    bounds = np.zeros(6)
    node.GetRASBounds(bounds)
    return bounds.reshape(3, 2).mean(axis=1)


def show_scan(node: Any, centre_ras: Array, field_mm: float | None = None) -> None:
    """Centre the slice views on a point. With no node, they keep their scan."""
    if node is not None:
        slicer.util.setSliceViewerLayers(background=node)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*centre_ras)
        if field_mm:
            width, height, thickness = view.GetFieldOfView()
            scale = field_mm / min(width, height)
            view.SetXYZOrigin(0, 0, 0)
            view.SetFieldOfView(width * scale, height * scale, thickness)
