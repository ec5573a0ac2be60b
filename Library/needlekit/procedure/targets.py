"""What a needle is aimed at: a point, or one piece of a segment."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from needlekit.anatomy.lesions import Lesion, pieces_of
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.threads import one_blas_thread

MAX_TARGETS = 48
DIRECTIONS = unit([step for step in product((-2, -1, 0, 1, 2), repeat=3) if any(step)])


@dataclass(frozen=True, eq=False)
class Target:
    """A shape, or else a ball of the settings' hit radius round a point."""

    name: str
    centre_ras: Array
    shape: Anatomy | None = None
    """The lesion's outline, as an anatomy of one segment."""
    hole: str | None = None
    """The user's own choice, in place of the best hole."""
    outline_mm: Array | None = None
    """The shape's outermost points, from its centre."""
    id: str = ""
    """The target's ID in a case. Empty outside one."""
    error_mm: float = 0.0
    """The standard deviation that registrations have added to its position."""
    is_systematic: bool = False
    """A place to sample, with no lesion to hit."""

    def __post_init__(self) -> None:
        if self.centre_ras.shape != (3,) or not np.isfinite(self.centre_ras).all():
            raise InputError(f"A target is three finite numbers, R A S, not {self.centre_ras.tolist()}.")


@one_blas_thread
def segment_targets(anatomy: Anatomy, name: str) -> list[Target]:
    """A target for each piece of a segment, the largest first."""
    return list(map(lesion_target, pieces_of(anatomy, name)))


def lesion_target(lesion: Lesion) -> Target:
    some_ras = lesion.voxels_ras[:: len(lesion.voxels_ras) // 20_000 + 1]
    margin_mm = max(layer.labels.spacing_mm.max() for layer in lesion.shape.layers) / 2 + 0.5
    outermost_ras = some_ras[np.argmax(DIRECTIONS @ some_ras.T, axis=1)] + margin_mm * DIRECTIONS
    return Target(lesion.name, lesion.centre_ras, lesion.shape, outline_mm=outermost_ras - lesion.centre_ras)
