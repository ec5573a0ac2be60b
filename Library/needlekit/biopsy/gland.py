"""The prostate as a segmentation gives it: its volume, its lesions, and where in it a core may go."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.anatomy.zones import check_whole_gland
from needlekit.arrays import Array
from needlekit.biopsy.inputs import POSSIBLE
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissues

GRID_MM = 1.25
OFF_VOXEL_FACES_MM = 0.0137
MAX_GLAND_MM = 160.0
CAPSULE_MARGIN_MM, URETHRA_MARGIN_MM = 2.5, 3.5
MIN_LESION_MM3 = 14.0
"""A ball 3 mm across. Anything smaller is a stray stroke."""
TARGET_TO_LESION_MM = 5.0


def _segments(anatomy: Anatomy, tissues: Tissues, kind: str) -> list[str]:
    return [name for name in anatomy.names if kind in tissues[name].preset.split()]


def _mask(layer: LabelLayer, names: list[str]) -> Array:
    return layer.table(dict.fromkeys(names, 1), np.dtype(bool))[layer.labels.voxels]


def _filled_layers(anatomy: Anatomy, names: list[str]) -> list[LabelLayer]:
    return [layer for layer in anatomy.layers if set(names) & set(layer.names.values())]


def _contains(layers: list[LabelLayer], names: list[str], points_ras: Array) -> Array:
    inside = np.zeros(points_ras.shape[:-1], bool)
    for layer in layers:
        inside |= layer.table(dict.fromkeys(names, 1), inside.dtype)[layer.labels_at(points_ras)]
    return inside


def _corners_ras(layer: LabelLayer, mask: Array) -> Array:
    filled = [np.flatnonzero(mask.any(axis=axes)) for axes in ((0, 1), (0, 2), (1, 2))]
    return layer.labels.to_ras(list(product(*((each[0] - 1, each[-1] + 1) for each in filled))))


@dataclass(frozen=True, eq=False)
class Gland:
    """Sampled on a grid along the world's axes, so that the order and tilt of the voxels make no difference."""

    segments: list[str]
    volume_cc: float
    grid_ras: Array
    inside: Array
    lesion: Array
    """Each lesion's number, from 1."""
    urethra: Array
    lesion_centres_ras: Array
    lesion_names: list[str]

    @cached_property
    def allowed(self) -> Array:
        """Clear of the capsule, and of the urethra if it is segmented."""
        allowed = ndimage.distance_transform_edt(self.inside, GRID_MM) > CAPSULE_MARGIN_MM + GRID_MM / 2
        if self.urethra.any():
            allowed &= ndimage.distance_transform_edt(~self.urethra, GRID_MM) > URETHRA_MARGIN_MM + GRID_MM
        if allowed.sum() < 100:
            raise InputError("The prostate's segments are too thin to hold cores.")
        return allowed

    def untargeted_lesions(self, targets_ras: ArrayLike) -> list[int]:
        """The segmented lesions that have no target in or beside them, as indices into `lesion_names`."""
        points, numbers = self.grid_ras[self.lesion > 0], self.lesion[self.lesion > 0]
        distances_mm = np.linalg.norm(points[:, None] - np.reshape(targets_ras, (-1, 3)), axis=-1)
        return (np.setdiff1d(numbers, numbers[(distances_mm <= TARGET_TO_LESION_MM).any(axis=1)]) - 1).tolist()


def count_lesions(gland: Gland | None, targets_ras: ArrayLike) -> int:
    """The targets, and the segmented lesions that have none."""
    return np.size(targets_ras) // 3 + (len(gland.untargeted_lesions(targets_ras)) if gland else 0)


def _exact_volume_mm3(layers: list[LabelLayer], masks: list[Array], names: list[str]) -> float:
    """Of the segments' union, from their own voxels. The fullest layer goes first, as it needs no test of overlap."""
    voxel_mm3 = [abs(np.linalg.det(layer.labels.ijk_to_ras)) for layer in layers]
    order = sorted(range(len(layers)), key=lambda index: -np.count_nonzero(masks[index]) * voxel_mm3[index])
    total = np.count_nonzero(masks[order[0]]) * voxel_mm3[order[0]]
    for place, index in enumerate(order[1:], start=1):
        centres = layers[index].labels.to_ras(np.argwhere(masks[index])[:, ::-1])
        total += (~_contains([layers[each] for each in order[:place]], names, centres)).sum() * voxel_mm3[index]
    return float(total)


def _lesions(anatomy: Anatomy, names: list[str], grid: Array, gland: Array) -> tuple[Array, list[Array], list[str]]:
    """The parts of lesion segments that lie in or on the gland: their numbers, and a point in each."""
    whole, centres = np.zeros(gland.shape, np.int16), []
    labels: list[str] = []
    near = ndimage.binary_dilation(gland) if names else gland
    for name in names:
        parts, count = ndimage.label(anatomy.contains(name, grid), np.ones((3, 3, 3)))
        masks = (parts == part for part in range(1, count + 1))
        kept = [mask for mask in masks if mask.sum() * GRID_MM**3 >= MIN_LESION_MM3 and (mask & near).any()]
        for number, mask in enumerate(kept, start=1):
            whole[mask] = len(labels) + 1
            points = grid[mask]
            # The centre of a curved lesion can lie outside it.
            middle = points.mean(axis=0)
            nearest = points[np.round(np.linalg.norm(points - middle, axis=1), 6).argmin()]
            centres.append(middle if anatomy.contains(name, middle) else nearest)
            labels.append(name if len(kept) == 1 else f"{name} {number}")
    return whole, centres, labels


def find_gland(anatomy: Anatomy, tissues: Tissues | None = None) -> Gland:
    """The gland is the prostate's segments, with the lesions that they touch and whatever they enclose."""
    tissues = Tissues(tissues.chosen if tissues else {})  # Other scenarios give lesion and gland one preset.
    names = _segments(anatomy, tissues, "prostate")
    if not names:
        raise InputError('No segment is the prostate. Name one "prostate", or name its zones.')
    check_whole_gland(names, "volume")
    layers = _filled_layers(anatomy, names)
    masks = [_mask(layer, names) for layer in layers]
    corners = np.concatenate(list(map(_corners_ras, layers, masks)))
    if (span_mm := np.ptp(corners, axis=0).max()) > MAX_GLAND_MM:
        raise InputError(f"The prostate's segments span {span_mm:.0f} mm. Remove what is not prostate from them.")
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2 + OFF_VOXEL_FACES_MM
    reach = np.ceil(np.ptp(corners, axis=0) / 2 / GRID_MM + 0.123).astype(int) + 2
    grid = middle + GRID_MM * (np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach)
    segmented = _contains(layers, names, grid)
    lesion, centres, lesion_names = _lesions(anatomy, _segments(anatomy, tissues, "lesion"), grid, segmented)
    # Slice by slice, since the urethra is open at both ends.
    inside = ndimage.binary_fill_holes(segmented | (lesion > 0), ndimage.generate_binary_structure(2, 1)[..., None])
    volume_cc = (_exact_volume_mm3(layers, masks, names) + (inside & ~segmented).sum() * GRID_MM**3) / 1000
    lowest, highest = POSSIBLE["volume"]
    if not lowest <= volume_cc <= highest:
        raise InputError(f"The prostate's segments hold {volume_cc:.1f} cc, outside {lowest:g} to {highest:g}.")
    urethras = _segments(anatomy, tissues, "urethra")
    urethra = _contains(_filled_layers(anatomy, urethras), urethras, grid)
    return Gland(names, float(volume_cc), grid, inside, lesion, urethra, np.reshape(centres, (-1, 3)), lesion_names)
