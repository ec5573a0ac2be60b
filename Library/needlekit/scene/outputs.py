"""A panel's result nodes: reused from run to run, and kept in one folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk

from needlekit.planning.segmentation_files import Colour
from needlekit.scene.geometry import set_points_ras

ROLE_ATTRIBUTE = "NeedleKit.Output"
OWNER_ATTRIBUTE = "NeedleKit.Owner"
CHART_ATTRIBUTE = "NeedleKit.Chart"
VERSION_ATTRIBUTE = "NeedleKit.FormatVersion"
"""The attribute of a parameter node that holds its format's version."""
ROLE_PREFIX = "Output_"


def parameter_node(scene: Any, key: str) -> Any:
    node = scene.GetSingletonNode(f"NeedleKit{key}", "vtkMRMLScriptedModuleNode")
    if node is None:
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(f"NeedleKit{key}")
        node.SetName(f"NeedleKit{key}")
        node = scene.AddNode(node)
    return node


def users_nodes(scene: Any, class_name: str) -> list[Any]:
    """The nodes of exactly that class, oldest first, without hidden nodes and NeedleKit's results."""
    nodes = (scene.GetNthNodeByClass(index, class_name) for index in range(scene.GetNumberOfNodesByClass(class_name)))
    return [
        node
        for node in nodes
        if node.GetClassName() == class_name and not node.GetHideFromEditors() and not node.GetAttribute(ROLE_ATTRIBUTE)
    ]


def retire(node: Any, note: str) -> None:
    node.RemoveAttribute(OWNER_ATTRIBUTE)
    node.SetName(f"{node.GetName()} ({note})")
    if node.IsA("vtkMRMLDisplayableNode"):
        node.SetDisplayVisibility(False)


def remove_node(node: Any) -> None:
    """Remove a node, with its display and storage nodes."""
    parts: list[Any] = []
    if node.IsA("vtkMRMLDisplayableNode"):
        parts += map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
    if node.IsA("vtkMRMLStorableNode"):
        parts.append(node.GetStorageNode())
    for part in (node, *parts):
        if part is not None and part.GetScene():
            part.GetScene().RemoveNode(part)


@contextmanager
def _placing_undisturbed(scene: Any) -> Iterator[None]:
    """Keep the user's next click for the list that they are filling. Slicer would give it to the newest markups."""
    selection = scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    active = selection and scene.GetNodeByID(selection.GetActivePlaceNodeID() or "")
    yield
    if active and selection.GetActivePlaceNodeID() != active.GetID():
        selection.SetReferenceActivePlaceNodeClassName(active.GetClassName())
        selection.SetActivePlaceNodeID(active.GetID())


class Outputs:
    """Each node has a role, by which `owner` refers to it. A role is a word of letters and digits."""

    def __init__(self, owner: Any, folder_name: str) -> None:
        self._owner, self._folder_name, self.scene = owner, folder_name, owner.GetScene()

    def get(self, role: str) -> Any:
        return self._owner.GetNodeReference(ROLE_PREFIX + role)

    def roles(self) -> list[str]:
        roles = map(self._owner.GetNthNodeReferenceRole, range(self._owner.GetNumberOfNodeReferenceRoles()))
        own = (role.removeprefix(ROLE_PREFIX) for role in roles if role.startswith(ROLE_PREFIX))
        return [role for role in own if self.get(role)]

    def node(self, role: str, class_name: str, name: str) -> Any:
        node = self.get(role)
        if node is None:
            node = self.scene.AddNewNodeByClass(class_name, name)
            node.SetAttribute(ROLE_ATTRIBUTE, role)
            node.SetAttribute(OWNER_ATTRIBUTE, self._owner.GetSingletonTag())
            self._owner.SetNodeReferenceID(ROLE_PREFIX + role, node.GetID())
            self._put_in_folder(node)
        elif node.IsA("vtkMRMLTransformableNode") and node.GetTransformNodeID():
            node.SetAndObserveTransformNodeID(None)  # Results are in world coordinates.
        return node

    def model(self, role: str, name: str, surface: Any, colour: Colour, opacity: float = 1.0) -> Any:
        node = self.node(role, "vtkMRMLModelNode", name)
        node.SetAndObservePolyData(surface)
        if node.GetDisplayNode() is None:
            node.CreateDefaultDisplayNodes()
            node.SetSelectable(False)  # Or a point dragged in 3D would stick to its own result.
            display = node.GetDisplayNode()
            display.SetColor(colour)
            display.SetOpacity(opacity)
            display.SetVisibility2D(True)
            display.SetSliceIntersectionThickness(2)
        return node

    def markups(self, role: str, class_name: str, name: str, points_ras: ArrayLike, colour: Colour) -> Any:
        """A markups node with these points. A new one is locked."""
        is_new = self.get(role) is None
        with _placing_undisturbed(self.scene):
            node = self.node(role, class_name, name)
        if is_new:
            node.CreateDefaultDisplayNodes()
            node.SetLocked(True)
            node.GetDisplayNode().SetSelectedColor(colour)
            node.GetDisplayNode().SetPropertiesLabelVisibility(False)
        set_points_ras(node, points_ras)
        return node

    def table(self, role: str, name: str, columns: Mapping[str, Any]) -> Any:
        """A locked table. Each column holds numbers or text."""
        node = self.node(role, "vtkMRMLTableNode", name)
        with slicer.util.NodeModify(node):
            table = node.GetTable()
            table.Initialize()
            for heading, values in columns.items():
                if np.asarray(values).dtype.kind in "fiub":
                    column = numpy_to_vtk(np.asarray(values, float), deep=True)
                else:
                    column = vtk.vtkStringArray()
                    for value in values:
                        column.InsertNextValue(str(value))
                column.SetName(heading)
                table.AddColumn(column)
            node.SetLocked(True)
            table.Modified()
        return node

    def chart(self, role: str, name: str, table: Any, x: str, ys: Mapping[str, Colour], y_title: str) -> Any:
        """A chart with a line for each column in `ys`. A line's role is the chart's plus its index, as in "chart0"."""
        chart = self.node(role, "vtkMRMLPlotChartNode", name)
        for index, (y, colour) in enumerate(ys.items()):
            series = self.node(f"{role}{index}", "vtkMRMLPlotSeriesNode", y)
            if not series.GetTableNode():
                series.SetPlotType(series.PlotTypeScatter)
                series.SetMarkerStyle(series.MarkerStyleNone)
                series.SetColor(colour)
            series.SetAttribute(CHART_ATTRIBUTE, role)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName(x)
            series.SetYColumnName(y)
        chart.SetXAxisTitle(x)
        chart.SetYAxisTitle(y_title)
        self.attach_series()
        return chart

    def attach_series(self) -> None:
        """Put each line into its chart. Loading a scene needs this too, as an open plot view empties its chart."""
        for series in map(self.get, sorted(self.roles())):
            chart = self.get(series.GetAttribute(CHART_ATTRIBUTE) or "")
            if chart and not chart.HasPlotSeriesNodeID(series.GetID()):
                chart.AddAndObservePlotSeriesNodeID(series.GetID())

    def clear(self, roles: Sequence[str] | None = None) -> None:
        """Remove these results, or all."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        for node in filter(None, [self.get(role) for role in (self.roles() if roles is None else roles)]):
            remove_node(node)
        if (folder := self._folder()) and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)

    def hand_over(self, note: str) -> None:
        """The results become the user's own nodes, hidden and with the note in their names, and are never cleared."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        for role in self.roles():
            node = self.get(role)
            self._owner.SetNodeReferenceID(ROLE_PREFIX + role, None)
            node.RemoveAttribute(ROLE_ATTRIBUTE)
            retire(node, note)
            hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), hierarchy.GetSceneItemID())

    def retire_orphans(self) -> None:
        """When a scene is loaded on top of another, hide and rename the first one's results, which no longer update."""
        tag, current = self._owner.GetSingletonTag(), list(map(self.get, self.roles()))
        for node in list(self.scene.GetNodes()):
            if node.GetAttribute(OWNER_ATTRIBUTE) == tag and node not in current:
                retire(node, "earlier case, not updated")

    def _folder(self) -> int:
        return self.scene.GetSubjectHierarchyNode().GetItemByUID(ROLE_ATTRIBUTE, self._owner.GetSingletonTag())

    def _put_in_folder(self, node: Any) -> None:
        hierarchy = self.scene.GetSubjectHierarchyNode()
        folder = self._folder()
        if not folder:
            folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), self._folder_name)
            hierarchy.SetItemUID(folder, ROLE_ATTRIBUTE, self._owner.GetSingletonTag())
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.SetItemParent(item, folder)
        elif not node.IsA("vtkMRMLPlotSeriesNode"):
            hierarchy.CreateItem(folder, node)
