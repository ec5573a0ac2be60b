"""Found needles as nodes: a line, a curve and a segment each, which stay in step when the user corrects one."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.localization.cases import void_radius_mm
from needlekit.localization.curves import evenly_spaced
from needlekit.localization.outputs import OTHER_TIP_LABEL, SURE_COLOUR, colour, control_points, end_label, label_voids
from needlekit.localization.results import FoundNeedle, Hint
from needlekit.scene.geometry import points_ras, volume_in_world
from needlekit.scene.outputs import Outputs
from needlekit.scene.segmentations import anatomy_of, set_segment
from needlekit.volume import Volume

SHAPE_ATTRIBUTE = "NeedleKit.Shape"
CORRECTED_ATTRIBUTE = "NeedleKit.Corrected"
OTHER_CONFIDENCE_ATTRIBUTE = "NeedleKit.OtherConfidence"
MOVED_MM = 0.01


def hint_from(node: Any, radius_mm: float) -> Hint | None:
    """A line or curve from entry to target, or a box."""
    if node is None:
        return None
    if node.IsA("vtkMRMLMarkupsROINode"):
        bounds = [0.0] * 6
        node.GetRASBounds(bounds)
        return Hint(region_ras=np.reshape(bounds, (3, 2)).T)
    points = points_ras(node)
    if len(points) < 2:
        raise InputError(f"{node.GetName()} needs two points: the entry, then the target.")
    return Hint(points[[0, -1]], radius_mm)


class NeedleNodes:
    """Needles are numbered from 1, and keep their numbers when others are removed."""

    def __init__(self, outputs: Outputs, scan: Any) -> None:
        self.outputs, self.scan = outputs, scan

    def numbers(self, kind: str = "line") -> list[int]:
        return sorted(int(role.removeprefix(kind)) for role in self.outputs.roles() if role.startswith(kind))

    def markups(self) -> list[Any]:
        return [self.outputs.get(f"{kind}{number}") for kind in ("line", "curve") for number in self.numbers(kind)]

    def needles(self) -> dict[int, FoundNeedle]:
        """As last drawn."""
        needles = {}
        for number in self.numbers("curve"):
            curve = self.outputs.get(f"curve{number}")
            shape = np.array(json.loads(curve.GetAttribute(SHAPE_ATTRIBUTE)))
            confidence = float(curve.GetAttribute("NeedleKit.Confidence"))
            outside = curve.GetAttribute("NeedleKit.TipOutside") == "true"
            needles[number] = FoundNeedle(shape[-1, :3], shape[0, :3], confidence, outside, shape[:, :3], shape[:, 3])
            if (other := self.outputs.get(f"other{number}")) and len(points := points_ras(other)):
                chance = float(other.GetAttribute(OTHER_CONFIDENCE_ATTRIBUTE))
                needles[number] = replace(needles[number], other_tip_ras=points[0], other_confidence=chance)
        return needles

    def is_corrected(self, number: int) -> bool:
        return self.outputs.get(f"curve{number}").GetAttribute(CORRECTED_ATTRIBUTE) == "true"

    def keep_corrections(self) -> None:
        """Before the results are cleared or replaced: what the user has drawn or edited is theirs to keep."""
        if any(self.outputs.get(role).GetAttribute(CORRECTED_ATTRIBUTE) == "true" for role in self.outputs.roles()):
            for node in self.markups():
                node.RemoveAttribute("NeedleKit.Needle")
            self.outputs.hand_over("as corrected")

    def show(self, needles: list[FoundNeedle]) -> None:
        self.keep_corrections()
        for number in {*self.numbers(), *self.numbers("curve")} - set(range(1, len(needles) + 1)):
            self.remove(number)
        for number, needle in enumerate(needles, 1):
            self._draw(number, needle, control_points(needle), corrected=False)

    def remove(self, number: int) -> None:
        self.outputs.clear([f"line{number}", f"curve{number}", f"other{number}"])
        if segmentation := self.outputs.get("voids"):
            segmentation.GetSegmentation().RemoveSegment(f"Needle_{number}")
            if not segmentation.GetSegmentation().GetNumberOfSegments():
                self.outputs.clear(["voids"])

    def choose_tip(self, number: int, deeper: bool) -> None:
        """Settle a needle with two plausible tips. The choice is a correction by the user."""
        needle = self.needles()[number]
        chosen = sorted((needle, needle.with_other_tip()), key=lambda one: one.length_mm)[deeper]
        chosen = through(chosen.path_ras, chosen.radius_mm, False)
        self._draw(number, chosen, control_points(chosen), corrected=True)

    def add_empty_line(self) -> Any:
        number = max(self.numbers(), default=0) + 1
        return self.outputs.markups(f"line{number}", "vtkMRMLMarkupsLineNode", f"Needle {number}", [], SURE_COLOUR)

    def follow_corrections(self) -> None:
        drawn = self.needles()
        for number in set(drawn) - set(self.numbers()):
            self.remove(number)
        for number in self.numbers():
            ends, old = points_ras(self.outputs.get(f"line{number}")), drawn.get(number)
            if len(ends) < 2 or np.linalg.norm(ends[1] - ends[0]) < 1:
                if old:
                    self.remove(number)
                continue
            controls = points_ras(self.outputs.get(f"curve{number}"))
            if old is None or len(controls) < 2:
                radius_mm = void_radius_mm(volume_in_world(self.scan), evenly_spaced(ends))
                straight = through(ends, np.full(2, radius_mm), False)
                self._draw(number, straight, control_points(straight), corrected=True)
                continue
            shifts = ends - [old.entry_ras, old.tip_ras]
            as_drawn = np.array(json.loads(self.outputs.get(f"curve{number}").GetAttribute("NeedleKit.Controls")))
            if (
                np.abs(shifts).max() > MOVED_MM
                or controls.shape != as_drawn.shape
                or np.abs(controls - as_drawn).max() > MOVED_MM
            ):
                controls = controls + np.linspace(ends[0] - controls[0], ends[1] - controls[-1], len(controls))
                still_outside = old.tip_outside and bool(np.linalg.norm(shifts[1]) < MOVED_MM)
                self._draw(number, through(controls, old.radius_mm, still_outside), controls, corrected=True)

    def mask(self, volume: Volume) -> Volume | None:
        """The segments as they are now, which the user may have edited, on the scan's grid."""
        if (segmentation := self.outputs.get("voids")) is None:
            return None
        anatomy, voxels = anatomy_of([segmentation]), np.zeros(volume.voxels.shape, np.uint8)
        for name in anatomy.names:
            cells = np.rint(volume.to_ijk(anatomy.voxel_centres_ras(name))).astype(int)[:, ::-1]
            voxels[tuple(cells[((cells >= 0) & (cells < voxels.shape)).all(1)].T)] = 1
        return Volume(voxels, volume.ijk_to_ras)

    def _draw(self, number: int, needle: FoundNeedle, controls: Array, corrected: bool) -> None:
        name, ends = f"Needle {number}", [needle.entry_ras, needle.tip_ras]
        line = self.outputs.markups(f"line{number}", "vtkMRMLMarkupsLineNode", name, ends, colour(needle))
        curve = self.outputs.markups(
            f"curve{number}", "vtkMRMLMarkupsCurveNode", f"{name} curve", controls, colour(needle)
        )
        for node, kind, glyph_scale in ((line, "line", 2.0), (curve, "curve", 1.2)):
            node.SetAttribute("NeedleKit.Needle", kind)
            node.SetAttribute("NeedleKit.Confidence", repr(needle.confidence))
            node.SetAttribute("NeedleKit.TipOutside", json.dumps(needle.tip_outside))
            node.SetAttribute(CORRECTED_ATTRIBUTE, json.dumps(corrected))
            node.SetNodeReferenceID("NeedleKit.Scan", self.scan.GetID())
            node.GetDisplayNode().SetSelectedColor(colour(needle))
            node.GetDisplayNode().SetGlyphScale(glyph_scale)
            node.GetDisplayNode().SetLineThickness(0.12)
        curve.SetAttribute(
            SHAPE_ATTRIBUTE, json.dumps(np.column_stack([needle.path_ras, needle.radius_mm]).round(3).tolist())
        )
        curve.SetAttribute("NeedleKit.Controls", json.dumps(controls.round(3).tolist()))
        line.GetDisplayNode().SetPointLabelsVisibility(True)
        for index, label in enumerate(("entry", end_label(needle))):
            line.SetNthControlPointLabel(index, label)
        # The line's ends are the ones to drag.
        for index in range(len(controls)):
            curve.SetNthControlPointVisibility(index, 0 < index < len(controls) - 1)
        self._draw_other_tip(number, needle)
        self._draw_void(number, needle)

    def _draw_other_tip(self, number: int, needle: FoundNeedle) -> None:
        if needle.other_tip_ras is None:
            self.outputs.clear([f"other{number}"])
            return
        name, points = f"Needle {number} other tip", [needle.other_tip_ras]
        node = self.outputs.markups(f"other{number}", "vtkMRMLMarkupsFiducialNode", name, points, colour(needle))
        node.SetAttribute(OTHER_CONFIDENCE_ATTRIBUTE, repr(needle.other_confidence))
        node.SetNthControlPointLabel(0, OTHER_TIP_LABEL)
        node.GetDisplayNode().SetGlyphScale(2.0)

    def _draw_void(self, number: int, needle: FoundNeedle) -> None:
        is_new = self.outputs.get("voids") is None
        segmentation = self.outputs.node("voids", "vtkMRMLSegmentationNode", "Needle voids")
        if is_new:
            segmentation.CreateDefaultDisplayNodes()
            segmentation.SetReferenceImageGeometryParameterFromVolumeNode(self.scan)
            segmentation.SetSelectable(False)
            # An outline leaves the artefact itself to be judged.
            segmentation.GetDisplayNode().SetVisibility2DFill(False)
            segmentation.GetDisplayNode().SetOpacity3D(0.4)
        # A segment as large as the scan is slow to redraw.
        around = volume_in_world(self.scan).cropped(needle.path_ras, needle.radius_mm.max())
        void = label_voids(around, [needle.path_ras], [needle.radius_mm])
        set_segment(segmentation, f"Needle_{number}", f"Needle {number}", colour(needle), void)
        segmentation.GetSegmentation().GetSegment(f"Needle_{number}").SetColor(colour(needle))
        segmentation.CreateClosedSurfaceRepresentation()


def through(points: Array, radius_mm: Array, tip_outside: bool) -> FoundNeedle:
    """The needle that the user has drawn through these points, which is taken as certain."""
    path = evenly_spaced(points)
    radii_mm = np.interp(np.linspace(0, 1, len(path)), np.linspace(0, 1, len(radius_mm)), radius_mm)
    return FoundNeedle(path[-1], path[0], 1.0, tip_outside, path, radii_mm)
