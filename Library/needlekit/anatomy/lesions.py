"""A lesion: one piece of a segment, and a centre that lies inside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # Its parts load when first used, and a plan of one path has no need of `ndimage`.

from needlekit.anatomy.roles import Role, RoleOf
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array, unit
from needlekit.errors import check_range
from needlekit.volume import Volume

MAX_PIECES = 30
BRIDGED_GAP_MM = 2.0
"""Parts that are no further apart, to the nearest voxel, are one piece."""
SMALLEST_PIECE_MM3 = 20.0
"""A smaller piece is ignored as a slip of the brush, unless it is the segment's largest."""
CLEARANCE = 0.25
"""The centre of mass must be this far from the surface, as a share of the radius of a ball of the lesion's volume."""
DEEP = 0.8
"""The share of the greatest depth below the surface at which a voxel counts as deep."""


@dataclass(frozen=True, eq=False)
class Lesion:
    name: str
    shape: Anatomy
    """An anatomy that holds only this lesion."""

    @cached_property
    def voxels_ras(self) -> Array:
        return self.shape.voxel_centres_ras(self.shape.names[0])

    @cached_property
    def centre_ras(self) -> Array:
        """The centre of mass if that is well inside. In a curved or hollow lesion, the nearest deep voxel to it."""
        segment, mask = self.shape.names[0], self.shape.layers[0].labels
        middle_ras = self.voxels_ras.mean(axis=0)
        radius_mm = (3 * self.shape.volumes_mm3[segment] / (4 * np.pi)) ** (1 / 3)
        steps_mm = CLEARANCE * radius_mm * unit(mask.ijk_to_ras[:3, :3].T)
        if self.shape.contains(segment, middle_ras + np.vstack([np.zeros(3), steps_mm, -steps_mm])).all():
            return middle_ras
        depths_mm = scipy.ndimage.distance_transform_edt(mask.voxels, mask.spacing_mm[::-1])
        offsets_mm = mask.to_ras(np.argwhere(depths_mm >= DEEP * depths_mm.max())[:, ::-1]) - middle_ras
        # Ties go by position in the world, so that the order of the voxel axes makes no difference.
        order = np.lexsort(np.round([*offsets_mm.T, np.linalg.norm(offsets_mm, axis=1)], 4))
        return middle_ras + offsets_mm[order[0]]


def find_lesions(anatomy: Anatomy, role_of: RoleOf) -> list[Lesion]:
    return [lesion for name in anatomy.names if role_of(name) is Role.LESION for lesion in pieces_of(anatomy, name)]


def pieces_of(anatomy: Anatomy, name: str) -> list[Lesion]:
    """A segment's separate pieces, largest first. A mask often gives two lesions one label."""
    name = anatomy.find(name)
    pieces = [piece for part in anatomy.parts(name) for piece in _split(part.labels, name)]
    pieces.sort(key=lambda piece: -piece.volumes_mm3[name])
    groups: list[list[LabelLayer]] = []
    for piece in pieces:
        # Two files may outline the same lesion.
        overlapped = (each for each in groups if Anatomy(each).contains(name, piece.voxel_centres_ras(name)).any())
        if group := next(overlapped, None):
            group += piece.layers
        else:
            groups.append([*piece.layers])
    return [Lesion(f"{name}, part {n}" if len(groups) > 1 else name, Anatomy(each)) for n, each in enumerate(groups, 1)]


def _split(mask: Volume, name: str) -> list[Anatomy]:
    bridged = scipy.ndimage.maximum_filter(
        mask.voxels, (BRIDGED_GAP_MM / mask.spacing_mm[::-1]).round().astype(int) + 1
    )
    numbers = scipy.ndimage.label(bridged, np.ones((3, 3, 3)))[0] * mask.voxels
    volumes_mm3 = np.bincount(numbers[numbers > 0]) * abs(np.linalg.det(mask.ijk_to_ras))
    kept = np.flatnonzero(volumes_mm3 >= min(SMALLEST_PIECE_MM3, volumes_mm3.max()))
    check_range(f'The number of pieces of "{name}"', len(kept), 1, MAX_PIECES)
    return [Anatomy([LabelLayer.of(Volume(numbers == each, mask.ijk_to_ras), {1: name})]) for each in kept]
