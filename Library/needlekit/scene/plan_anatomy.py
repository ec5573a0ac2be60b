"""The anatomy to plan on, from the segmentations that the user has ticked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from needlekit.anatomy.names import name_in_file
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.scene.changes import stamp
from needlekit.scene.segmentations import layers_of, role_hints, segment_names


def planning_names(nodes: Sequence[Any]) -> dict[tuple[Any, str], str]:
    """By node and segment ID."""
    names: dict[tuple[Any, str], str] = {}
    for number, node in enumerate(nodes, 1):
        earlier = set(names.values())
        names |= {(node, each): name_in_file(name, number, earlier) for each, name in segment_names(node).items()}
    return names


def planning_hints(nodes: Sequence[Any]) -> dict[str, Role]:
    """The anatomy's `hints`, without reading any voxel."""
    names = planning_names(nodes)
    return {names[node, each]: role for node in nodes for each, role in role_hints(node).items()}


class AnatomyReader:
    """Reads a segmentation again only after it has changed."""

    def __init__(self) -> None:
        self._layers: dict[str, list[LabelLayer]] = {}
        self._anatomy: Anatomy | None = None

    def anatomy(self, nodes: Sequence[Any]) -> Anatomy:
        stamps = [repr((stamp(node), role_hints(node))) for node in nodes]
        if self._anatomy is None or stamps != list(self._layers):
            self._anatomy, names, layers = None, planning_names(nodes), []
            self._layers = {
                each: self._layers.get(each) or list(layers_of(node)) for each, node in zip(stamps, nodes, strict=True)
            }
            for node, own in zip(nodes, self._layers.values(), strict=True):
                renaming = {name: names[node, each] for each, name in segment_names(node).items()}
                layers += [layer.renamed(renaming) for layer in own]
            self._anatomy = Anatomy(layers)
        return self._anatomy


def jump_to_segment(anatomy: Anatomy, name: str) -> None:
    """Bring the slice views to a voxel in its middle slice."""
    if name in anatomy.names:
        mask = anatomy.parts(name)[0].labels
        slices = np.flatnonzero(mask.voxels.any(axis=(1, 2)))
        inside = np.argwhere(mask.voxels[k := slices[len(slices) // 2]])
        j, i = inside[np.argmin(np.linalg.norm(inside - inside.mean(axis=0), axis=1))]
        slicer.modules.markups.logic().JumpSlicesToLocation(*mask.to_ras([i, j, k]), True)
