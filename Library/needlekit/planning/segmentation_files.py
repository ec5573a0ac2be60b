"""Slicer's `.seg.nrrd` files, and plain label images."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile, zip_longest
from pathlib import Path

import SimpleITK as sitk

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.errors import InputError
from needlekit.planning.presets import name_in_file
from needlekit.volume import Volume, read_image, write_image

Colour = tuple[float, float, float]


def read_anatomy(paths: Sequence[Path], names: Sequence[Mapping[int, str]] = ()) -> Anatomy:
    """`names` gives each file's labels their names, in the same order."""
    if len(names) > len(paths):
        raise InputError(f"There are {len(names)} lists of names, but only {len(paths)} segmentation files.")
    layers: list[LabelLayer] = []
    for number, (path, given) in enumerate(zip_longest(paths, names), 1):
        # The file's name stays out of a label's name, since names choose priors.
        unnamed = "Label {}" if len(paths) == 1 else f"Label {{}} of file {number}"
        earlier = {name for layer in layers for name in layer.names.values()}
        for layer in _read_layers(Path(path), given or {}, unnamed):
            layers.append(layer.renamed({name: name_in_file(name, number, earlier) for name in layer.names.values()}))
    return Anatomy(layers)


def _read_layers(path: Path, given: Mapping[int, str], unnamed: str) -> list[LabelLayer]:
    image = read_image(path)
    stored = _stored_names(image)
    layer_count = image.GetNumberOfComponentsPerPixel()
    if image.GetDimension() != 3 or (layer_count > 1 and not stored):
        raise InputError(f"{path.name} is neither a 3D label image nor a Slicer segmentation.")
    if given and layer_count > 1:
        raise InputError(f"{path.name} has overlapping segments that share labels, so they cannot be named by label.")
    layers = []
    for index in range(layer_count):
        labels = Volume.from_sitk(sitk.VectorIndexSelectionCast(image, index) if layer_count > 1 else image)
        try:
            layers.append(LabelLayer.of(labels, {**stored.get(index, {}), **given}, None if stored else unnamed))
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from error
    if not any(layer.names for layer in layers):
        raise InputError(f"{path.name} is an empty segmentation: no segment has any voxel.")
    if absent := sorted(given.keys() - layers[0].names.keys()):
        raise InputError(f"{path.name} has no label {absent[0]}. It has: {', '.join(map(str, layers[0].names))}.")
    return layers


def _stored_names(image: sitk.Image) -> dict[int, dict[int, str]]:
    """By layer and label. Before Slicer 4.11, each segment had a layer of its own."""
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    names: dict[int, dict[int, str]] = {}
    for index in takewhile(lambda index: f"Segment{index}_ID" in fields, count()):
        layer = int(fields.get(f"Segment{index}_Layer", index if image.GetNumberOfComponentsPerPixel() > 1 else 0))
        label = int(fields.get(f"Segment{index}_LabelValue", 1))
        names.setdefault(layer, {})[label] = fields.get(f"Segment{index}_Name") or fields[f"Segment{index}_ID"]
    return names


def write_segmentation(path: Path, labels: Volume, segments: Mapping[int, tuple[str, Colour]]) -> None:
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
        for key, value in fields.items():
            image.SetMetaData(f"Segment{index}_{key}", value)
    write_image(path, image)
