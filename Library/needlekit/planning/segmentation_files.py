"""Slicer's `.seg.nrrd` files, DICOM segmentations, and plain label images."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile, zip_longest
from pathlib import Path
from typing import NamedTuple

import SimpleITK as sitk

from needlekit.anatomy.label_tables import read_label_table
from needlekit.anatomy.names import coded_role, file_stem, is_placeholder, name_in_file, suggested_role
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.dicom import is_segmentation, read_scan, read_segments
from needlekit.errors import InputError
from needlekit.volume import Volume, is_dicom, read_image, write_image

Colour = tuple[float, float, float]
ERROR_TAG = "NeedleKit.ErrorMm"
MAX_ERROR_MM = 99.0
"""The largest error that the tag can hold."""
MAX_FILES_LISTED = 5


class _StoredSegment(NamedTuple):
    name: str
    role: Role
    """As its terminology code suggests."""
    error_mm: float


def read_anatomy(paths: Sequence[str | Path], names: Sequence[Mapping[int, str]] = ()) -> Anatomy:
    """`names` gives each file's labels their names, in the same order."""
    if len(names) > len(paths):
        raise InputError(f"There are {len(names)} lists of names, but only {len(paths)} segmentation files.")
    layers: list[LabelLayer] = []
    empty: list[str] = []
    aliases: dict[str, str] = {}
    for number, (path, given) in enumerate(zip_longest(map(Path, paths), names), 1):
        unnamed = "Label {}" if len(paths) == 1 else f"Label {{}} of file {number}"
        earlier = {name for layer in layers for name in layer.names.values()}
        own = _read_layers(path, given or {}, unnamed)
        if not own:
            empty.append(path.name)
        for layer in own:
            layers.append(layer.renamed({name: name_in_file(name, number, earlier) for name in layer.names.values()}))
        if len(own) == 1:
            aliases |= {unnamed.format(label): name for label, name in layers[-1].names.items()}
    if empty and not layers:
        raise InputError(f"{_listed(empty)} an empty segmentation: no segment has any voxel.")
    taken = {name for layer in layers for name in layer.names.values()}
    remarks = [f"{_listed(empty)} empty, and was passed over."] if empty else []
    return Anatomy(layers, remarks, {alias: name for alias, name in aliases.items() if alias not in taken})


def _listed(files: Sequence[str]) -> str:
    if len(files) == 1:
        return f"{files[0]} is"
    more = f" and {len(files) - MAX_FILES_LISTED} more" if len(files) > MAX_FILES_LISTED else ""
    return f"Each of {', '.join(files[:MAX_FILES_LISTED])}{more} is"


def _read_layers(path: Path, given: Mapping[int, str], unnamed: str) -> list[LabelLayer]:
    """The file's layers that are not empty."""
    if is_segmentation(path):
        return _read_dicom_layers(path, given)
    image = read_scan(path).to_sitk() if path.is_file() and is_dicom(path) else read_image(path)
    stored = _stored_segments(image)
    layer_count = image.GetNumberOfComponentsPerPixel()
    if image.GetDimension() != 3 or (layer_count > 1 and not stored):
        raise InputError(f"{path.name} is neither a 3D label image nor a Slicer segmentation.")
    if given and layer_count > 1:
        raise InputError(f"{path.name} has overlapping segments that share labels, so they cannot be named by label.")
    layers, stored_of_layers = [], []
    for index in range(layer_count):
        labels = Volume.from_sitk(sitk.VectorIndexSelectionCast(image, index) if layer_count > 1 else image)
        segments = stored.get(index, {})
        names = {**read_label_table(path), **{label: each.name for label, each in segments.items()}, **given}
        try:
            layer = LabelLayer.of(labels, names, None if stored else unnamed)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from error
        if layer.names:
            hints: dict[int, Role] = {label: e.role for label, e in segments.items() if e.role != Role.UNKNOWN}
            layers.append(replace(layer, hints=hints))
            stored_of_layers.append(segments)
    if layers and (absent := sorted(given.keys() - layers[0].names.keys())):
        raise InputError(f"{path.name} has no label {absent[0]}. It has: {', '.join(map(str, layers[0].names))}.")
    if len(layers) == 1 and len(layers[0].names) == 1 and not given:
        layers = [_named_by_file(layers[0], file_stem(path.name), is_named=bool(stored))]
    return [part for parts in map(_by_error, layers, stored_of_layers) for part in parts]


def _by_error(layer: LabelLayer, segments: Mapping[int, _StoredSegment]) -> list[LabelLayer]:
    """A layer has one error, so it is split where its segments' errors differ."""
    names: dict[float, dict[int, str]] = {}
    for label, name in layer.names.items():
        names.setdefault(segments[label].error_mm if label in segments else 0.0, {})[label] = name
    return [replace(layer, names=own, error_mm=error_mm) for error_mm, own in names.items()]


def stated_error_mm(tags: str) -> float:
    """From a segment's tags, as Slicer stores them."""
    found = re.search(rf"{ERROR_TAG}:(\d\d?(?:\.\d+)?)(?:\||$)", tags)
    return float(found[1]) if found else 0.0


def _read_dicom_layers(path: Path, given: Mapping[int, str]) -> list[LabelLayer]:
    """One layer for each segment, since they may overlap. `given` names them by their segment numbers."""
    segments = read_segments(path)
    if absent := sorted(given.keys() - {segment.number for segment in segments}):
        raise InputError(f"{path.name} has no label {absent[0]}. It has: {', '.join(str(s.number) for s in segments)}.")
    layers = []
    for segment in segments:
        layer = LabelLayer.of(segment.mask, {1: given.get(segment.number, segment.name)})
        role = coded_role("~~" + "^".join(segment.code))
        layers.append(layer if role is Role.UNKNOWN else replace(layer, hints={1: role}))
    return [layer for layer in layers if layer.names]


def _named_by_file(layer: LabelLayer, stem: str, is_named: bool) -> LabelLayer:
    """A file of one structure is often named after it. A segment that Slicer saved keeps its own name."""
    ((label, name),), role = layer.names.items(), suggested_role(stem)
    if role is Role.UNKNOWN or not is_placeholder(name):
        return layer
    return replace(layer, hints={label: role} | layer.hints) if is_named else layer.renamed({name: stem})


def _stored_segments(image: sitk.Image) -> dict[int, dict[int, _StoredSegment]]:
    """By layer, and then by label. Before Slicer 4.11, each segment had a layer of its own."""
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    segments: dict[int, dict[int, _StoredSegment]] = {}
    for index in takewhile(lambda index: f"Segment{index}_ID" in fields, count()):
        layer = int(fields.get(f"Segment{index}_Layer", index if image.GetNumberOfComponentsPerPixel() > 1 else 0))
        label = int(fields.get(f"Segment{index}_LabelValue", 1))
        name = fields.get(f"Segment{index}_Name") or fields[f"Segment{index}_ID"]
        tags = fields.get(f"Segment{index}_Tags", "")
        terminology = tags.partition("TerminologyEntry:")[2].partition("|")[0]
        segments.setdefault(layer, {})[label] = _StoredSegment(name, coded_role(terminology), stated_error_mm(tags))
    return segments


def write_segmentation(
    path: Path, labels: Volume, segments: Mapping[int, tuple[str, Colour]], errors_mm: Mapping[int, float] | None = None
) -> None:
    image = labels.to_sitk()
    extent = " ".join(f"0 {size - 1}" for size in image.GetSize())
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    for index, (label, (name, colour)) in enumerate(segments.items()):
        fields = {
            "ID": f"Segment_{label}",
            "Name": name,
            "Color": " ".join(map(str, colour)),
            "LabelValue": str(label),
            "Layer": "0",
            "Extent": extent,
        }
        if errors_mm and errors_mm.get(label):
            fields["Tags"] = f"{ERROR_TAG}:{errors_mm[label]:g}|"
        for key, value in fields.items():
            image.SetMetaData(f"Segment{index}_{key}", value)
    write_image(path, image)
