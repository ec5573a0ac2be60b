"""Segmentation nodes to `Anatomy`, and masks to segments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from needlekit.anatomy.label_tables import read_label_table
from needlekit.anatomy.names import coded_role, file_stem, is_placeholder, suggested_role
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import ERROR_TAG, Colour, stated_error_mm
from needlekit.scene.geometry import image_in_world, oriented_image
from needlekit.volume import Volume

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
FINEST_SURFACE_SPACING_MM = 0.4
MOST_SURFACE_VOXELS, MOST_SHOWN_VOXELS = 4_000_000, 1_500_000

Looks = Mapping[str, tuple[str, Sequence[float]]]


def segment_names(node: Any) -> dict[str, str]:
    """By segment ID."""
    segmentation = node.GetSegmentation()
    return {each: segmentation.GetSegment(each).GetName() or each for each in segmentation.GetSegmentIDs()}


def role_hints(node: Any) -> dict[str, Role]:
    """By segment ID: what its terminology code suggests or, if Slicer made up its name, the file that it came from."""
    names, in_header = segment_names(node), _header_names(node)
    hints: dict[str, Role] = {}
    for segment_id, name in names.items():
        roles = [coded_role(node.GetSegmentation().GetSegment(segment_id).GetTerminology())]
        if is_placeholder(name):
            roles.append(suggested_role(in_header.get(segment_id, "")))
            roles += [suggested_role(file_stem(node.GetName() or ""))] * (len(names) == 1)
        if known := [role for role in roles if role is not Role.UNKNOWN]:
            hints[segment_id] = known[0]
    return hints


def error_mm(segment: Any) -> float:
    """What the file of an automatic outline states."""
    segment.GetTag(ERROR_TAG, value := vtk.reference(""))
    return stated_error_mm(f"{ERROR_TAG}:{value}")


def _header_names(node: Any) -> dict[str, str]:
    """By segment ID. Slicer drops the names in a NIfTI header, and numbers the segments by their labels."""
    storage = node.GetStorageNode()
    if storage and storage.GetFileName():
        with suppress(OSError, EOFError, InputError):  # The file may have been moved or changed since it was loaded.
            path = Path(storage.GetFileName())
            return _header_names_in(path, path.stat().st_mtime_ns)
    return {}


@lru_cache(maxsize=256)
def _header_names_in(path: Path, _modified_ns: int) -> dict[str, str]:
    return {f"Segment_{label}": name for label, name in read_label_table(path).items()}


def anatomy_of(nodes: Iterable[Any]) -> Anatomy:
    return Anatomy([layer for node in nodes for layer in layers_of(node)])


def layers_of(node: Any) -> Iterator[LabelLayer]:
    names = segment_names(node)
    hints = {names[segment_id]: role for segment_id, role in role_hints(node).items()}
    for layer in _source_layers(node, names):
        yield replace(layer, hints={label: hints[name] for label, name in layer.names.items() if name in hints})


def layers_by_id(node: Any) -> Iterator[LabelLayer]:
    """Their labels are named by segment ID. Slicer crops a labelmap, so its edges are not its scan's."""
    return (
        replace(layer, grid=None)
        for layer in _source_layers(node, {each: each for each in segment_names(node)})
        if layer.names
    )


def _source_layers(node: Any, names: dict[str, str]) -> Iterator[LabelLayer]:
    """Read from the source representation, which is the only one that is never out of date."""
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != LABELMAP:
        yield from _surface_layers(node, names)
        return
    for layer in range(segmentation.GetNumberOfLayers(LABELMAP)):
        image = segmentation.GetLayerDataObject(layer, LABELMAP)
        if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
            continue
        in_layer = (each for each in names if segmentation.GetLayerIndex(each, LABELMAP) == layer)
        labels = {segmentation.GetSegment(each).GetLabelValue(): names[each] for each in in_layer}
        yield LabelLayer.of(image_in_world(image, node, is_labels=True), labels)


def _surface_layers(node: Any, names: dict[str, str]) -> Iterator[LabelLayer]:
    surfaces = node.GetSegmentation()
    if surfaces.GetSourceRepresentationName() != SURFACE:
        # Such as planar contours. They are converted in a copy, so that the user's node is left as it is.
        surfaces = slicer.vtkSegmentation()
        surfaces.DeepCopy(node.GetSegmentation())
        if names and not surfaces.CreateRepresentation(SURFACE):
            raise InputError(f"{node.GetName()} is stored in a form that Slicer cannot turn into a surface.")
    to_world = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, to_world)
    for segment_id, name in names.items():
        surface = surfaces.GetSegment(segment_id).GetRepresentation(SURFACE)
        if surface is not None and surface.GetNumberOfPoints():
            moved = vtk.vtkTransformPolyDataFilter()
            moved.SetTransform(to_world)
            moved.SetInputData(surface)
            moved.Update()
            yield LabelLayer.of(_fill(moved.GetOutput()), {1: name})


def _fill(surface: Any) -> Volume:
    lowest, highest = np.reshape(surface.GetBounds(), (3, 2)).T
    spacing_mm = max(FINEST_SURFACE_SPACING_MM, float(np.prod(highest - lowest) / MOST_SURFACE_VOXELS) ** (1 / 3))
    size = np.ceil((highest - lowest) / spacing_mm).astype(int) + 1
    ijk_to_ras = np.diag([spacing_mm] * 3 + [1.0])
    ijk_to_ras[:3, 3] = lowest + spacing_mm / 2
    stencil = vtk.vtkPolyDataToImageStencil()
    stencil.SetInputData(surface)
    stencil.SetOutputOrigin(ijk_to_ras[:3, 3])
    stencil.SetOutputSpacing([spacing_mm] * 3)
    stencil.SetOutputWholeExtent([bound for count in size for bound in (0, count - 1)])
    image = vtk.vtkImageStencilToImage()
    image.SetInputConnection(stencil.GetOutputPort())
    image.Update()
    return Volume(vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()).reshape(size[::-1]), ijk_to_ras)


def set_segment(node: Any, segment_id: str, name: str, colour: Colour, mask: Volume) -> None:
    """Add the segment, or replace its voxels. `mask` is in the node's own coordinates."""
    segmentation = node.GetSegmentation()
    if existing := segmentation.GetSegment(segment_id):
        name, colour = existing.GetName(), existing.GetColor()
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(colour)
    segment.AddRepresentation(
        LABELMAP, oriented_image(Volume(mask.voxels.astype(bool).astype(np.uint8), mask.ijk_to_ras))
    )
    had_surface = segmentation.ContainsRepresentation(SURFACE)
    with slicer.util.NodeModify(node):
        if existing:
            segmentation.RemoveSegment(segment_id)
        segmentation.AddSegment(segment, segment_id)
        if had_surface:
            node.CreateClosedSurfaceRepresentation()


def set_layers(node: Any, layers: Sequence[LabelLayer], looks: Looks, in_3d: bool = False) -> None:
    """Replace all the node's segments. `looks` has the name and colour for each of the layers' own names."""
    if node.GetDisplayNode() is None:
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(0.0)  # Outlines leave the scan to be judged.
        node.GetDisplayNode().SetOpacity3D(0.35)
    segmentation, segments = node.GetSegmentation(), list(_segments(layers, looks))
    if in_3d:
        for (_key, segment), surface in zip(segments, _surfaces(layers, looks), strict=True):
            segment.AddRepresentation(SURFACE, surface)
        _use_surface_nets(segmentation)
    with slicer.util.NodeModify(node):
        segmentation.RemoveAllSegments()
        for key, segment in segments:
            segmentation.AddSegment(segment, "" if segmentation.GetSegment(key) else key)


def _segments(layers: Iterable[LabelLayer], looks: Looks) -> Iterator[tuple[str, Any]]:
    for layer in (each for each in layers if each.names):
        voxels = layer.labels.voxels
        if layer.names.keys() != layer.voxel_counts.keys():
            voxels = voxels * layer.table(dict.fromkeys(layer.names.values(), 1), np.dtype(bool))[voxels]
        image = oriented_image(replace(layer.labels, voxels=voxels))
        for label, key in layer.names.items():
            segment = slicer.vtkSegment()
            segment.SetName(looks[key][0])
            segment.SetColor(*looks[key][1])
            segment.SetLabelValue(label)
            segment.AddRepresentation(LABELMAP, image)
            yield key, segment


def _surfaces(layers: Iterable[LabelLayer], looks: Looks) -> list[Any]:
    """For the 3D view alone. They are made from every few voxels of a fine labelmap, or the window would freeze."""
    coarse = slicer.vtkSegmentation()
    for _key, segment in _segments(map(_thinned, layers), looks):
        coarse.AddSegment(segment)
    _use_surface_nets(coarse)
    coarse.CreateRepresentation(SURFACE)
    segments = map(coarse.GetNthSegment, range(coarse.GetNumberOfSegments()))
    return [each.GetRepresentation(SURFACE) or vtk.vtkPolyData() for each in segments]


def _thinned(layer: LabelLayer) -> LabelLayer:
    labels, steps = layer.labels, np.ones(3, int)
    while labels.voxels.size > MOST_SHOWN_VOXELS * steps.prod():
        steps[np.argmin(labels.spacing_mm * steps)] += 1
    i, j, k = steps
    return replace(layer, labels=Volume(labels.voxels[::k, ::j, ::i], labels.ijk_to_ras * [i, j, k, 1]))


def _use_surface_nets(segmentation: Any) -> None:
    """They make all the surfaces in one pass, several times as fast as Slicer's default."""
    for name in ("Conversion method", "SurfaceNets smoothing"):
        segmentation.SetConversionParameter(name, "1")


def show_in_3d(node: Any) -> None:
    _use_surface_nets(node.GetSegmentation())
    node.CreateClosedSurfaceRepresentation()
