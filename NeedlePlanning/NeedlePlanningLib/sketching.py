"""Keeps a sketched gland and lesion in step with the box and the line that the user draws."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.gui.widgets import start_placing
from needlekit.planning import sketch
from needlekit.scene.changes import stamp
from needlekit.scene.geometry import matrix_to_world, points_ras
from needlekit.scene.scans import shown_volume
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume


class Sketcher:
    def __init__(self, tab: Any) -> None:
        self._tab = tab
        self._stamps: dict[str, Any] = {}
        tab.on_click(tab.ui.glandButton, lambda: self._draw("gland_box", "vtkMRMLMarkupsROINode", _("Gland box")))
        tab.on_click(tab.ui.lesionButton, lambda: self._draw("lesion_line", "vtkMRMLMarkupsLineNode", _("Lesion line")))

    def _draw(self, parameter: str, class_name: str, name: str) -> None:
        if earlier := self._tab.parameters.getValue(parameter):
            slicer.mrmlScene.RemoveNode(earlier)
        node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
        node.GetDisplayNode().SetFillVisibility(False)
        node.GetDisplayNode().SetPropertiesLabelVisibility(False)
        self._tab.parameters.setValue(parameter, node)
        start_placing(node)

    def instruction(self) -> str:
        """What to do next, while a shape is being drawn."""
        box, line = self._tab.parameters.gland_box, self._tab.parameters.lesion_line
        if line and len(points_ras(line)) < 2:
            return _("In a view, click two opposite edges of the lesion.")
        if box and not any(box.GetSize()):
            return _("In a view, click two opposite corners of a box round the gland.")
        return _("Drag the box's handles to fit the gland in each view.") if box and not line else ""

    def accept(self) -> set[str]:
        """Remember the markups as they are now, and return the names of those that changed since the last call."""
        before = self._stamps
        self._stamps = {name: stamp(self._tab.parameters.getValue(name)) for name in ("gland_box", "lesion_line")}
        return {name for name, now in self._stamps.items() if now != before.get(name)}

    def update(self) -> None:
        changed, parameters = self.accept(), self._tab.parameters
        box, ends = parameters.gland_box, points_ras(parameters.lesion_line)
        if "gland_box" in changed and box and box.GetControlPointPlacementComplete() and any(box.GetSize()):
            box_to_ras = slicer.util.arrayFromVTKMatrix(box.GetObjectToWorldMatrix())
            self._set("Gland", sketch.GLAND, sketch.ellipsoid(box_to_ras[:3, 3], box.GetSize(), box_to_ras[:3, :3]))
        if "lesion_line" in changed and len(ends) == 2:
            self._set("Lesion", sketch.LESION, sketch.ellipsoid(ends.mean(axis=0), np.linalg.norm(ends[1] - ends[0])))

    def _set(self, segment_id: str, look: tuple[str, Any], mask: Volume) -> None:
        parameters = self._tab.parameters
        if parameters.sketch is None:
            parameters.sketch = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", _("Sketch"))
            parameters.sketch.CreateDefaultDisplayNodes()
            parameters.sketch.GetDisplayNode().SetOpacity2DFill(0.15)
            parameters.sketch.GetDisplayNode().SetOpacity3D(0.35)
            if scan := shown_volume(slicer.mrmlScene):
                role = parameters.sketch.GetReferenceImageGeometryReferenceRole()
                parameters.sketch.SetNodeReferenceID(role, scan.GetID())
        if (to_world := matrix_to_world(parameters.sketch)) is None:
            raise InputError(_("The sketch lies under a transform that warps. Harden that transform first."))
        set_segment(
            parameters.sketch, segment_id, *look, Volume(mask.voxels, np.linalg.solve(to_world, mask.ijk_to_ras))
        )
