"""The part of a segmentation that is the prostate, or the true nodules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.anatomy.gland import measure_gland, prostate_segments
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.volume import Volume


@dataclass(frozen=True, eq=False)
class Region:
    """The union of some masks in RAS."""

    masks: list[Volume]

    @classmethod
    def of(cls, anatomy: Anatomy, names: Sequence[str]) -> "Region":
        parts = (part.labels for name in names for part in anatomy.parts(name))
        return cls([Volume((part.voxels > 0).astype(np.uint8), part.ijk_to_ras) for part in parts])

    def voxel_centres_ras(self) -> Array:
        return np.vstack([mask.to_ras(np.argwhere(mask.voxels)[:, ::-1]) for mask in self.masks])

    def centre_ras(self) -> Array:
        """The centre of the union. Where masks overlap, the tissue counts once."""
        places, weights = [], []
        for index, mask in enumerate(self.masks):
            own = Region([mask]).voxel_centres_ras()
            places.append(own[~Region(self.masks[:index]).contains(own)])
            weights.append(np.full(len(places[-1]), abs(np.linalg.det(mask.ijk_to_ras))))
        return np.average(np.vstack(places), axis=0, weights=np.concatenate(weights))

    def contains(self, points_ras: Array) -> Array:
        """Interpolated, so that thick slices do not make a staircase of the surface."""
        filled = np.zeros(points_ras.shape[:-1], np.float32)
        for mask in self.masks:
            index = np.moveaxis(mask.to_ijk(points_ras)[..., ::-1], -1, 0)
            filled += ndimage.map_coordinates(mask.voxels, index, np.float32, order=1, mode="grid-constant")
        return filled >= 0.5


def prostate(anatomy: Anatomy, names: Sequence[str] = ()) -> Region:
    """The named segments, or else the prostate with its lesions. Without the lesions its surface would have pits."""
    if not names and prostate_segments(anatomy, anatomy.suggested_role):
        names = measure_gland(anatomy, anatomy.suggested_role, "posterior surface").segments
    return Region.of(anatomy, names or _only(anatomy, "the prostate"))


def true_nodules(anatomy: Anatomy, names: Sequence[str] = ()) -> Region:
    lesions = [name for name in anatomy.names if anatomy.suggested_role(name) is Role.LESION]
    return Region.of(anatomy, names or lesions or _only(anatomy, "a nodule"))


def _only(anatomy: Anatomy, what: str) -> list[str]:
    if len(anatomy.names) > 1 or anatomy.suggested_role(anatomy.names[0]) not in (Role.UNKNOWN, Role.SOFT_TISSUE):
        raise InputError(f"No segment's name says that it is {what}. Choose among: {', '.join(anatomy.names)}.")
    return anatomy.names
