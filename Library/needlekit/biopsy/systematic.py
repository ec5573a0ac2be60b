"""The two patterns of twelve systematic cores, fitted to a gland and to its zones where they are known."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from needlekit.anatomy.gland import GRID_MM, Gland, slab
from needlekit.anatomy.roles import Role
from needlekit.anatomy.sectors import LEVELS, level_indices
from needlekit.arrays import Array
from needlekit.biopsy.score import SYSTEMATIC, TRANSPERINEAL

CORE_LENGTH_MM = 18.0
VOLUME_BELOW = (0.18, 0.5, 0.82)
"""The share of the gland's volume that lies below each level's cores."""
SPACING_MM, MIN_SPACING_MM = 8.0, 4.9
"""The wanted distance between the middles of two cores, and the least that is allowed in the peripheral zone."""
MIN_NOTCH_SHARE = 0.2
"""The peripheral zone is aimed at only where at least this share of a core would lie in it."""
# What each drawback of a place costs, in millimetres of distance from where the pattern puts the core.
EMPTY_NOTCH_COST, CAPSULE_COST_PER_MM, CROWDING_COST_PER_MM = 12.0, 3.0, 3.0


@dataclass(frozen=True)
class CoreColumn:
    name: str
    levels: tuple[str, ...]
    outward: float
    """The share of the way from the midline to the side."""
    forward: float
    """At that distance from the midline, the share of the way from the back of the gland to its front."""
    is_peripheral: bool = True


PATTERNS = {
    SYSTEMATIC: (CoreColumn("medial", LEVELS, 0.33, 0.22), CoreColumn("lateral", LEVELS, 0.72, 0.35)),
    TRANSPERINEAL: (
        CoreColumn("medial", ("apex", "base"), 0.33, 0.22),
        CoreColumn("lateral", ("apex", "base"), 0.72, 0.35),
        CoreColumn("horn", ("mid",), 0.8, 0.62),
        CoreColumn("anterior", ("mid",), 0.25, 0.8, is_peripheral=False),
    ),
}
"""The cores of one side."""


def _by_outline(section: Array, sign: int, height_mm: float, column: CoreColumn) -> tuple[Array, float]:
    """Where the gland's outline alone puts a core, and the midline at that height."""
    midline = section[:, 0].mean()
    right = midline + sign * column.outward * (sign * (section[:, 0] - midline)).max()
    line = slab(section, 0, right)[:, 1]
    return np.array([right, line.min() + column.forward * np.ptp(line), height_mm]), midline


def _notch_shares(tissue: Array) -> Array:
    """On the grid: how much of a core that runs from foot to head, and is centred there, lies in the tissue."""
    return ndimage.uniform_filter1d(tissue.astype(float), round(CORE_LENGTH_MM / GRID_MM) | 1, 2, mode="constant")


def systematic_cores(scheme: str, gland: Gland, clear: Array, shortfalls_mm: Array) -> tuple[Array, list[str]]:
    """The cores' middles and labels. `clear` and `shortfalls_mm` are those of `cores._clearances`."""
    peripheral = gland.zones.get(Role.PERIPHERAL_ZONE, np.zeros_like(clear))
    shares = _notch_shares(peripheral)
    usable = clear & peripheral & (shares >= MIN_NOTCH_SHARE)
    zone_ras = gland.grid_ras[usable]
    zone_levels = level_indices(gland, zone_ras[:, 2])
    # The peripheral zone is often thinner than two margins from the capsule, so there the margin is only a cost.
    zone_costs = EMPTY_NOTCH_COST * (1 - shares[usable]) + CAPSULE_COST_PER_MM * shortfalls_mm[usable]
    deep = clear & (shortfalls_mm == 0)
    deep_ras, deep_costs = gland.grid_ras[deep], EMPTY_NOTCH_COST * peripheral[deep]
    heights_mm = np.quantile(gland.points_ras[:, 2], VOLUME_BELOW)
    sections = [gland.section(height_mm) for height_mm in heights_mm]
    points: list[Array] = []
    labels, is_free = [], np.ones(len(zone_ras), bool)
    for (side, sign), level, column in product((("R", 1), ("L", -1)), range(len(LEVELS)), PATTERNS[scheme]):
        if LEVELS[level] not in column.levels:
            continue
        ideal_ras, midline = _by_outline(sections[level], sign, heights_mm[level], column)
        on_side, level_name = is_free & (sign * (zone_ras[:, 0] - midline) > GRID_MM), LEVELS[level]
        if column.is_peripheral and on_side.any():
            at_level = on_side & (zone_levels == level)
            possible = at_level if at_level.any() else on_side
            points.append(_best(zone_ras[possible], zone_costs[possible], ideal_ras, points))
            # In a very large gland the zone may stop short of the base.
            if (reached := level_indices(gland, points[-1][2])) != level:
                level_name = f"{LEVELS[reached]} (for {level_name})"
        else:
            points.append(_best(deep_ras, deep_costs, ideal_ras, points))
        is_free &= np.linalg.norm(zone_ras - points[-1], axis=1) > MIN_SPACING_MM
        labels.append(f"{side} {column.name} {level_name}")
    return np.array(points), labels


def _best(candidates_ras: Array, costs: Array, ideal_ras: Array, placed_ras: list[Array]) -> Array:
    costs = costs + np.linalg.norm(candidates_ras - ideal_ras, axis=1)
    likely = np.flatnonzero(costs <= costs.min() + 2 * SPACING_MM)
    apart_mm = np.linalg.norm(candidates_ras[likely, None] - np.reshape(placed_ras, (-1, 3)), axis=2)
    crowding_mm = np.maximum(SPACING_MM - apart_mm, 0).sum(axis=1)
    return candidates_ras[likely[np.round(costs[likely] + CROWDING_COST_PER_MM * crowding_mm, 6).argmin()]]
