"""A case's segmentations, whose segments have identities, as the `Anatomy` that the engines read by name."""

from dataclasses import replace

from needlekit.anatomy.names import file_stem, is_placeholder, name_in_file, suggested_role
from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, LabelLayer
from needlekit.planning.tissues import Tissues
from needlekit.procedure.state import Segment, Segmentation, new_id
from needlekit.reuse import reusing

SegmentKey = tuple[str, str]
"""The IDs of a segmentation and of one of its segments."""


@reusing(4)
def named_segments(segmentations: tuple[Segmentation, ...], base: Tissues) -> tuple[dict[SegmentKey, str], Tissues]:
    """A name for each segment in use, and the tissues by those names. Segments share a name only if they are alike."""
    names: dict[SegmentKey, str] = {}
    owners: dict[str, Segment] = {}
    for number, segmentation in enumerate((each for each in segmentations if each.is_used), 1):
        earlier = set(owners)
        for segment in segmentation.segments:
            name = first = name_in_file(_own_name(segmentation, segment, base), number, earlier)
            count = 1
            while name == UNSEGMENTED or (name in owners and _kind(owners[name]) != _kind(segment)):
                name = f"{first} ({(count := count + 1)})"
            names[segmentation.id, segment.id], owners[name] = name, segment
    chosen = {name: segment.tissue for name, segment in owners.items() if segment.tissue}
    hints = {name: segment.hint for name, segment in owners.items() if segment.hint}
    return names, replace(base, chosen={**base.chosen, **chosen}, hints=hints)


def _own_name(segmentation: Segmentation, segment: Segment, base: Tissues) -> str:
    """Slicer calls a loaded mask's segment "Segment_1". Its file's name, such as "portal_vein", says more."""
    is_unnamed = len(segmentation.segments) == 1 and is_placeholder(segment.name) and segment.name not in base.chosen
    stem = file_stem(segmentation.name)
    return stem if is_unnamed and suggested_role(stem) is segment.hint else segment.name


def _kind(segment: Segment) -> tuple[object, ...]:
    return segment.tissue, segment.hint


def named_layers(segmentation: Segmentation, names: dict[SegmentKey, str]) -> list[LabelLayer]:
    """An automatic outline gets a layer for each size of error."""
    layers = []
    for error_mm in sorted({segment.error_mm for segment in segmentation.segments}):
        own = {each.id: names[segmentation.id, each.id] for each in segmentation.segments if each.error_mm == error_mm}
        layers += [replace(layer.renamed(own), error_mm=error_mm) for layer in segmentation.layers]
    return [layer for layer in layers if layer.names]


def segmentation_of(anatomy: Anatomy, name: str, scan_id: str, tissues: Tissues | None = None) -> Segmentation:
    """A case's segmentation, from an anatomy that was read from files. The segments' names serve as their IDs."""
    chosen = tissues.chosen if tissues else {}
    errors_mm = {name: layer.error_mm for layer in anatomy.layers for name in layer.names.values()}
    segments = tuple(
        Segment(each, each, hint=anatomy.hints.get(each), tissue=chosen.get(each), error_mm=errors_mm[each])
        for each in anatomy.names
    )
    return Segmentation(new_id(), name, scan_id, segments, tuple(anatomy.layers))
