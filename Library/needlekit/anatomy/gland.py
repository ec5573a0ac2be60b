"""The gland: the prostate's segments, the lesions that touch them, and whatever they enclose."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
import scipy  # Its parts load when first used, and a plan of one path has no need of `ndimage`.
from numpy.typing import ArrayLike

from needlekit.anatomy.lesions import Lesion, find_lesions
from needlekit.anatomy.roles import ZONES, Role, RoleOf
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array, filled_range_ijk
from needlekit.errors import InputError

GRID_MM = 1.25
OFF_VOXEL_FACES_MM = 0.0137
MAX_GLAND_MM = 160.0
SECTION_MM = 1.5 * GRID_MM
"""Half the thickness of a section through the gland."""


@dataclass(frozen=True, eq=False)
class Gland:
    """Sampled on a grid along the world's axes, so that the order and tilt of the voxels make no difference."""

    segments: list[str]
    """Those of the prostate and of its lesions."""
    volume_cc: float
    grid_ras: Array
    """[R, A, S, 3]"""
    inside: Array
    masks: dict[Role, Array]
    """Where on the grid the segments of the prostate, of each zone and of the urethra lie."""
    lesions: list[Lesion]
    in_lesion: Array

    @cached_property
    def points_ras(self) -> Array:
        return self.grid_ras[self.inside]

    @cached_property
    def zones(self) -> dict[Role, Array]:
        """Each known zone on the grid. Empty if the segments do not tell the peripheral zone from the rest."""
        zones = {zone: self.masks[zone] for zone in ZONES if self.masks[zone].any()}
        lacking = [zone for zone in (Role.PERIPHERAL_ZONE, Role.TRANSITION_ZONE) if zone not in zones]
        if len(lacking) == 1:
            zones[lacking[0]] = self.masks[Role.PROSTATE] & ~np.any([*zones.values()], axis=0)
        return {} if len(lacking) == 2 else {zone: mask for zone, mask in zones.items() if mask.any()}

    @cached_property
    def zone_points_ras(self) -> dict[Role, Array]:
        return {zone: self.grid_ras[mask] for zone, mask in self.zones.items()}

    def section(self, height_mm: float) -> Array:
        """The gland's points in the axial section that is nearest to a height."""
        return slab(self.points_ras, 2, height_mm)

    def distance_mm(self, point_ras: ArrayLike) -> float:
        """How far outside the gland a point lies, to within the grid's step."""
        distance_mm = float(np.linalg.norm(self.points_ras - np.asarray(point_ras, float), axis=1).min())
        return 0.0 if distance_mm <= GRID_MM else distance_mm


def slab(points_ras: Array, axis: int, position_mm: float) -> Array:
    distances_mm = np.abs(points_ras[:, axis] - position_mm)
    return points_ras[distances_mm <= distances_mm.min() + SECTION_MM]


def prostate_segments(anatomy: Anatomy, role_of: RoleOf) -> list[str]:
    return [name for name in anatomy.names if role_of(name).is_prostate]


def measure_gland(anatomy: Anatomy, role_of: RoleOf, needed: str = "outline") -> Gland:
    """`needed` is what the caller wants of a whole gland, such as "volume", for the message if there is only a part."""
    roles = {name: role_of(name) for name in anatomy.names}
    names = prostate_segments(anatomy, role_of)
    if not names:
        raise InputError('No segment is the prostate. Name one "prostate", or name its zones.')
    if Role.PROSTATE not in roles.values() and not {Role.PERIPHERAL_ZONE, Role.TRANSITION_ZONE} <= {*roles.values()}:
        raise InputError(f"Only part of the prostate is segmented ({', '.join(names)}), so its {needed} is not known.")
    layers = [layer for layer in anatomy.layers if {*names} & {*layer.names.values()}]
    voxel_masks = [layer.table(dict.fromkeys(names, 1), np.dtype(bool))[layer.labels.voxels] for layer in layers]
    grid = _grid_round(np.concatenate(list(map(_corners_ras, layers, voxel_masks))))
    masks = _sample(anatomy, roles, grid)
    segmented = np.any([mask for role, mask in masks.items() if role.is_prostate], axis=0)
    lesions = find_lesions(anatomy, role_of)
    near = scipy.ndimage.binary_dilation(segmented) if lesions else segmented
    lesions = [lesion for lesion in lesions if _touches(near, grid, lesion.voxels_ras)]
    in_lesion = np.zeros_like(segmented)
    for lesion in lesions:
        in_lesion |= lesion.shape.contains_any(lesion.shape.names, grid)
    # Fill holes slice by slice, since the urethra is open at both ends.
    inside = scipy.ndimage.binary_fill_holes(
        segmented | in_lesion, scipy.ndimage.generate_binary_structure(2, 1)[..., None]
    )
    volume_mm3 = _exact_volume_mm3(layers, voxel_masks, names) + (inside & ~segmented).sum() * GRID_MM**3
    segments = [*names, *dict.fromkeys(lesion.shape.names[0] for lesion in lesions)]
    return Gland(segments, float(volume_mm3 / 1000), grid, inside, masks, lesions, in_lesion)


_MEASURED: WeakKeyDictionary[Anatomy, dict[tuple[Role, ...], Gland | None]] = WeakKeyDictionary()


def whole_gland(anatomy: Anatomy | None, role_of: RoleOf) -> Gland | None:
    """The gland, or None unless all of it is outlined. It is measured once for an anatomy and its roles."""
    if anatomy is None:
        return None
    measured, roles = _MEASURED.setdefault(anatomy, {}), tuple(map(role_of, anatomy.names))
    if roles not in measured:
        try:
            measured[roles] = measure_gland(anatomy, role_of)
        except InputError:
            measured[roles] = None
    return measured[roles]


def _sample(anatomy: Anatomy, roles: dict[str, Role], grid_ras: Array) -> dict[Role, Array]:
    masks = {role: np.zeros(grid_ras.shape[:-1], bool) for role in (Role.PROSTATE, *ZONES, Role.URETHRA)}
    for layer in anatomy.layers:
        if wanted := {label: roles[name] for label, name in layer.names.items() if roles[name] in masks}:
            labels = layer.labels_at(grid_ras)
            for label, role in wanted.items():
                masks[role] |= labels == label
    return masks


def _corners_ras(layer: LabelLayer, mask: Array) -> Array:
    return layer.labels.to_ras(list(product(*((first - 1, last + 1) for first, last in filled_range_ijk(mask).T))))


def _grid_round(corners_ras: Array) -> Array:
    if (span_mm := np.ptp(corners_ras, axis=0).max()) > MAX_GLAND_MM:
        raise InputError(f"The prostate's segments span {span_mm:.0f} mm. Remove what is not prostate from them.")
    middle = (corners_ras.min(axis=0) + corners_ras.max(axis=0)) / 2 + OFF_VOXEL_FACES_MM
    reach = np.ceil(np.ptp(corners_ras, axis=0) / 2 / GRID_MM + 0.123).astype(int) + 2
    return middle + GRID_MM * (np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach)


def _touches(mask: Array, grid_ras: Array, points_ras: Array) -> bool:
    indices = np.rint((points_ras - grid_ras[0, 0, 0]) / GRID_MM).astype(int)
    return bool(mask[tuple(indices[((indices >= 0) & (indices < mask.shape)).all(axis=1)].T)].any())


def _exact_volume_mm3(layers: list[LabelLayer], masks: list[Array], names: list[str]) -> float:
    """The volume of the segments' union, from their voxels.

    The fullest layer goes first, as it needs no overlap test.
    """
    voxel_mm3 = [abs(np.linalg.det(layer.labels.ijk_to_ras)) for layer in layers]
    order = sorted(range(len(layers)), key=lambda index: -np.count_nonzero(masks[index]) * voxel_mm3[index])
    total = np.count_nonzero(masks[order[0]]) * voxel_mm3[order[0]]
    for place, index in enumerate(order[1:], start=1):
        centres = layers[index].labels.to_ras(np.argwhere(masks[index])[:, ::-1])
        counted = Anatomy([layers[each] for each in order[:place]])
        total += (~counted.contains_any(names, centres)).sum() * voxel_mm3[index]
    return float(total)
