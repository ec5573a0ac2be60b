"""Each piece of a lesion's segment is a target. It is known by where it lies, so it keeps its cores through edits."""

from dataclasses import replace

from needlekit.anatomy.lesions import pieces_of
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.procedure.actions import Action, LesionsFound
from needlekit.procedure.case_anatomy import named_layers, named_segments
from needlekit.procedure.state import NO_SCAN, DrawnTarget, State, new_id
from needlekit.procedure.targets import Target, lesion_target


def follow_lesions(before: State, state: State) -> list[Action]:
    if state.segmentations is before.segmentations and state.settings.tissues is before.settings.tissues:
        return []
    found = [(scan_id, target) for scan_id, layers in _lesion_layers(state).items() for target in _pieces(layers)]
    earlier = [each for each in state.targets if each.target.shape]
    if not found and not any(each.is_outlined for each in earlier):
        return []
    moved = {
        (old.scan_id, new.scan_id) for old in before.segmentations for new in state.segmentations if old.id == new.id
    }
    pairs = [
        (_shared_mm3(target, old.target), bool(state.cores_from(old.id)), old.is_outlined, index, old.id)
        for index, (scan_id, target) in enumerate(found)
        for old in earlier
        if old.scan_id in (scan_id, NO_SCAN) or (old.is_outlined and (old.scan_id, scan_id) in moved)
    ]
    ids: dict[int, str] = {}
    for shared_mm3, _has_cores, _is_outlined, index, old_id in sorted(pairs, reverse=True):
        if shared_mm3 and index not in ids and old_id not in ids.values():
            ids[index] = old_id
    lesions = (DrawnTarget(replace(t, id=ids.get(i) or new_id()), scan_id) for i, (scan_id, t) in enumerate(found))
    return [LesionsFound(tuple(lesions))]


def _lesion_layers(state: State) -> dict[str, list[LabelLayer]]:
    names, tissues = named_segments(state.segmentations, state.settings.tissues)
    lesions = {name: name for name in names.values() if tissues.role(name) is Role.LESION}
    by_scan: dict[str, list[LabelLayer]] = {}
    for segmentation in (each for each in state.segmentations if each.is_used):
        layers = (layer.renamed(lesions) for layer in named_layers(segmentation, names))
        if kept := [layer for layer in layers if layer.names]:
            by_scan.setdefault(segmentation.scan_id, []).extend(kept)
    return by_scan


def _pieces(layers: list[LabelLayer]) -> list[Target]:
    anatomy = Anatomy(layers)
    return [lesion_target(piece) for name in anatomy.names for piece in pieces_of(anatomy, name)]


def _shared_mm3(target: Target, other: Target) -> float:
    if target.shape is None or other.shape is None:
        return 0.0
    ((name, volume_mm3),) = target.shape.volumes_mm3.items()
    return volume_mm3 * float(other.shape.contains_any(other.shape.names, target.shape.voxel_centres_ras(name)).mean())
