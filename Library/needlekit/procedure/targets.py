"""What a needle is aimed at: a point, or one piece of a segment."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range
from needlekit.volume import Volume

MAX_TARGETS = 30
BRIDGED_GAP_MM = 2.0
SMALLEST_PIECE_MM3 = 20.0
"""A smaller one beside a larger is a slip of the brush."""
DIRECTIONS = unit([step for step in product((-2, -1, 0, 1, 2), repeat=3) if any(step)])


@dataclass(frozen=True, eq=False)
class Target:
    """A shape, or else a ball of the settings' hit radius round a point."""

    name: str
    centre_ras: Array
    shape: Anatomy | None = None
    """Of one segment."""
    hole: str | None = None
    """The user's own choice, in place of the best hole."""
    outline_mm: Array | None = None
    """The shape's outermost points, from its centre."""

    def __post_init__(self) -> None:
        if self.centre_ras.shape != (3,) or not np.isfinite(self.centre_ras).all():
            raise InputError(f"A target is three finite numbers, R A S, not {self.centre_ras.tolist()}.")


def segment_targets(anatomy: Anatomy, name: str) -> list[Target]:
    """One for each piece, the largest first: a mask often gives two lesions one label, and nothing lies between."""
    pieces = []
    for part in anatomy.parts(name):
        mask = part.labels
        bridged = ndimage.maximum_filter(mask.voxels, (BRIDGED_GAP_MM / mask.spacing_mm[::-1]).round().astype(int) + 1)
        numbers = ndimage.label(bridged, np.ones((3, 3, 3)))[0] * mask.voxels
        volumes_mm3 = np.bincount(numbers[numbers > 0]) * abs(np.linalg.det(mask.ijk_to_ras))
        kept = np.flatnonzero(volumes_mm3 >= min(SMALLEST_PIECE_MM3, volumes_mm3.max()))
        check_range(f'The number of pieces of "{name}"', len(kept), 1, MAX_TARGETS)
        pieces += [Anatomy([LabelLayer.of(Volume(numbers == each, mask.ijk_to_ras), {1: name})]) for each in kept]
    pieces.sort(key=lambda piece: -piece.volumes_mm3[name])
    return [_target(f"{name}, part {n}" if len(pieces) > 1 else name, piece) for n, piece in enumerate(pieces, 1)]


def _target(name: str, shape: Anatomy) -> Target:
    points_ras = shape.voxel_centres_ras(shape.names[0])
    centre_ras, some_ras = points_ras.mean(axis=0), points_ras[:: len(points_ras) // 20_000 + 1]
    margin_mm = shape.layers[0].labels.spacing_mm.max() / 2 + 0.5
    outermost_ras = some_ras[np.argmax(DIRECTIONS @ some_ras.T, axis=1)] + margin_mm * DIRECTIONS
    return Target(name, centre_ras, shape, outline_mm=outermost_ras - centre_ras)
