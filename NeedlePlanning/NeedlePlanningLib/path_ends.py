"""The ends of the path that Plan and Bending work on: the scene's entry, and the case's selected target."""

from typing import Any

import slicer

from needlekit.arrays import Array
from needlekit.gui.session import session
from needlekit.procedure.rankings import selected_target
from needlekit.scene.geometry import points_ras
from needlekit.scene.outputs import parameter_node, users_nodes
from NeedlePlanningLib.offers import offer_once

ENTRY_ROLE = "entry"


def _owner() -> Any:
    return parameter_node(slicer.mrmlScene, "Plan")


def entry_list() -> Any:
    return _owner().GetNodeReference(ENTRY_ROLE)


def select_likely_entry() -> None:
    lists = users_nodes(slicer.mrmlScene, "vtkMRMLMarkupsFiducialNode")
    entry = offer_once(_owner(), [node for node in lists if "entry" in node.GetName().lower()], entry_list())
    if entry != entry_list():
        _owner().SetParameter(ENTRY_ROLE, "")  # Or a `parameterNodeWrapper` would reset the reference.
        _owner().SetNodeReferenceID(ENTRY_ROLE, entry.GetID())
        _owner().Modified()  # A wrapper's widgets hear of a change before its cache does.


def entry_ras() -> Array | None:
    points = points_ras(entry_list())
    return points[0] if len(points) == 1 else None


def target_ras() -> Array | None:
    """The selected target, at today's position. None if there is none, or if another patient's scan has come."""
    state = session().state
    return target.centre_ras if not state.has_stranger and (target := selected_target(state)) else None
