"""Where in the gland the recommended cores go. Each point is the middle of a core."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from needlekit.anatomy.gland import GRID_MM, Gland
from needlekit.anatomy.roles import Role
from needlekit.anatomy.sectors import zone_at
from needlekit.arrays import Array
from needlekit.biopsy.evidence import RING_MM
from needlekit.biopsy.gland import untargeted_lesions
from needlekit.biopsy.score import PERILESIONAL, RING_CORES, SYSTEMATIC_CORES
from needlekit.biopsy.systematic import CORE_LENGTH_MM, PATTERNS, systematic_cores
from needlekit.errors import InputError
from needlekit.threads import one_blas_thread

RING_START_MM = 5.0
CAPSULE_MARGIN_MM, URETHRA_MARGIN_MM = 2.5, 3.5
MIN_RING_POINTS = 20 * RING_CORES
MAX_TARGET_OUTSIDE_MM = 5.0
NEEDLE_METRIC = np.array([1.0, 1.0, 0.35])
"""A transperineal core is long from foot to head, so two points that differ only in that way sample the same tissue."""


@dataclass(frozen=True, eq=False)
class Cores:
    points_ras: Array
    labels: list[str]


def _nearest(candidates: Array, point: Array) -> Array:
    return candidates[np.round(np.linalg.norm(candidates - point, axis=1), 6).argmin()]


def _clearances(gland: Gland) -> tuple[Array, Array]:
    """On the gland's grid: the points that are clear of the urethra, and by how much each is too near the capsule."""
    depths_mm = ndimage.distance_transform_edt(gland.inside, GRID_MM) - GRID_MM / 2
    clear, shortfalls_mm = gland.inside, np.maximum(CAPSULE_MARGIN_MM - depths_mm, 0)
    if (urethra := gland.masks[Role.URETHRA]).any():
        clear = clear & (ndimage.distance_transform_edt(~urethra, GRID_MM) > URETHRA_MARGIN_MM + GRID_MM)
    if (clear & (shortfalls_mm == 0)).sum() < 100:
        raise InputError("The prostate's segments are too thin to hold cores.")
    return clear, shortfalls_mm


def _spread(candidates: Array, target: Array) -> Array:
    """Spread the cores evenly over the ring by k-means, starting from equal sectors round the needle."""
    offsets = np.round(candidates - target, 6)
    sectors = np.array_split(np.argsort(np.arctan2(offsets[:, 0], offsets[:, 1]), kind="stable"), RING_CORES)
    scaled = offsets * NEEDLE_METRIC
    middles = np.array([scaled[sector].mean(axis=0) for sector in sectors])
    for _ in range(10):
        parts = np.linalg.norm(scaled[:, None] - middles, axis=2).argmin(axis=1)
        middles = np.array([scaled[parts == n].mean(axis=0) if n in parts else middles[n] for n in range(RING_CORES)])
    return np.array([_nearest(candidates, target + middle / NEEDLE_METRIC) for middle in middles])


def _ring_cores(gland: Gland, targets_ras: Array, names: Sequence[str]) -> Cores:
    clear, shortfalls_mm = _clearances(gland)
    deep = clear & (shortfalls_mm == 0)
    allowed, in_lesion = gland.grid_ras[deep], gland.in_lesion[deep]
    points: list[Array] = []
    labels: list[str] = []
    for target, name in zip(targets_ras, names, strict=True):
        # As in the evidence, the ring is measured from the targeted core's track.
        offsets = np.abs(allowed - target)
        offsets[:, 2] = np.maximum(offsets[:, 2] - CORE_LENGTH_MM / 2, 0)
        ring = (np.hypot(*offsets.T[:2]) > RING_START_MM) & (np.linalg.norm(offsets, axis=1) < RING_MM)
        if (ring & ~in_lesion).sum() >= MIN_RING_POINTS:
            ring &= ~in_lesion
        if ring.sum() < MIN_RING_POINTS:
            raise InputError(f"There is too little gland within {RING_MM:g} mm of the target {name} to hold a ring.")
        points.extend(_spread(allowed[ring], target))
        labels.extend(f"{name} ring {number + 1}" for number in range(RING_CORES))
    return Cores(np.array(points), labels)


@one_blas_thread
def place_cores(scheme: str, gland: Gland, targets_ras: ArrayLike = (), target_names: Sequence[str] = ()) -> Cores:
    """A recommendation's cores: a target for each lesion, and then those that the scheme adds.

    A segmented lesion that has no target gets one.
    """
    targets = np.reshape(targets_ras, (-1, 3)).astype(float)
    names = list(target_names) or [f"Lesion {number + 1}" for number in range(len(targets))]
    others = untargeted_lesions(gland, targets)
    targets = np.vstack([targets, *(lesion.centre_ras for lesion in others)])
    names += [lesion.name for lesion in others]
    if not len(targets) and scheme not in PATTERNS:
        raise InputError("These cores need the place of each lesion: give a target in it, or segment it.")
    for target, name in zip(targets, names, strict=True):
        outside_mm = gland.distance_mm(target)
        if not outside_mm <= MAX_TARGET_OUTSIDE_MM:
            raise InputError(f"The target {name} is {outside_mm:.0f} mm outside the gland.")
    if scheme in PATTERNS:
        added = Cores(*systematic_cores(scheme, gland, *_clearances(gland)))
    elif scheme == PERILESIONAL:
        added = _ring_cores(gland, targets, names)
    else:
        return Cores(targets, names)
    return Cores(np.vstack([targets, added.points_ras]), names + added.labels)


def placement_note(scheme: str, gland: Gland, cores_ras: Array) -> str:
    """Sentences on where the cores from `place_cores` lie, and on what could not be checked."""
    notes = []
    if scheme in PATTERNS and Role.PERIPHERAL_ZONE in gland.zones:
        zones = [zone_at(gland, point) for point in cores_ras[-SYSTEMATIC_CORES:]]
        count = zones.count(Role.PERIPHERAL_ZONE)
        notes.append(f"{count} of the {SYSTEMATIC_CORES} systematic cores are centred in the peripheral zone.")
    elif scheme in PATTERNS:
        notes.append("The zones are not segmented, so the cores are placed by the gland's outline alone.")
    if gland.masks[Role.URETHRA].any():
        notes.append("The added cores' middles keep clear of the urethra.")
    else:
        notes.append("The urethra is not segmented, so the cores' distance from it is not assessed.")
    return " ".join(notes)
