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
VOLUME_BELOW = {"apex": 0.18, "mid": 0.5, "base": 0.82}
"""The share of the gland's volume that lies below each level's cores."""
SPACING_MM = 8.0
# What each drawback of a place costs, in millimetres of distance from where the pattern puts the core.
EMPTY_NOTCH_COST, CAPSULE_COST_PER_MM, CROWDING_COST_PER_MM = 12.0, 3.0, 3.0


@dataclass(frozen=True)
class Column:
    name: str
    levels: tuple[str, ...]
    outward: float
    """The share of the way from the midline to the side."""
    forward: float
    """And there, the share of the way from the back of the gland to its front."""
    is_peripheral: bool = True


PATTERNS = {
    SYSTEMATIC: (Column("medial", LEVELS, 0.33, 0.22), Column("lateral", LEVELS, 0.72, 0.35)),
    TRANSPERINEAL: (
        Column("medial", ("apex", "base"), 0.33, 0.22),
        Column("lateral", ("apex", "base"), 0.72, 0.35),
        Column("anterior horn", ("mid",), 0.8, 0.62),
        Column("anterior", ("mid",), 0.25, 0.8, is_peripheral=False),
    ),
}
"""The cores of one side."""


def _by_outline(gland: Gland, sign: int, height_mm: float, column: Column) -> tuple[Array, float]:
    """Where the gland's outline alone puts a core, and the midline at that height."""
    section = gland.section(height_mm)
    midline = section[:, 0].mean()
    right = midline + sign * column.outward * (sign * (section[:, 0] - midline)).max()
    line = slab(section, 0, right)[:, 1]
    return np.array([right, line.min() + column.forward * np.ptp(line), height_mm]), midline


def _notch_shares(tissue: Array) -> Array:
    """On the grid: how much of a core that runs from foot to head, and is centred there, lies in the tissue."""
    return ndimage.uniform_filter1d(tissue.astype(float), round(CORE_LENGTH_MM / GRID_MM) | 1, 2, mode="constant")


def systematic_cores(scheme: str, gland: Gland, clear: Array, shortfalls_mm: Array) -> tuple[Array, list[str]]:
    """The middles and their labels. On the grid, `clear` is where one may lie, `shortfalls_mm` too near the capsule."""
    points_ras, is_deep = gland.grid_ras[clear], shortfalls_mm[clear] == 0
    levels = level_indices(gland, points_ras[:, 2])
    heights_mm = dict(zip(VOLUME_BELOW, np.quantile(gland.points_ras[:, 2], [*VOLUME_BELOW.values()]), strict=True))
    peripheral = gland.zones.get(Role.PERIPHERAL_ZONE, np.zeros_like(clear))
    in_peripheral = peripheral[clear]
    peripheral_costs = (EMPTY_NOTCH_COST * (1 - _notch_shares(peripheral)) + CAPSULE_COST_PER_MM * shortfalls_mm)[clear]
    placed: dict[str, Array] = {}
    for (side, sign), level, column in product((("R", 1), ("L", -1)), LEVELS, PATTERNS[scheme]):
        if level not in column.levels:
            continue
        ideal_ras, midline = _by_outline(gland, sign, heights_mm[level], column)
        in_sector = (sign * (points_ras[:, 0] - midline) > GRID_MM) & (levels == LEVELS.index(level))
        # The peripheral zone is often thinner than two margins from the capsule, so there the margin is only a cost.
        if column.is_peripheral and (possible := in_sector & in_peripheral).any():
            costs = peripheral_costs[possible]
        else:
            possible = is_deep & ~in_peripheral if (is_deep & ~in_peripheral).any() else is_deep
            costs = np.zeros(possible.sum())
        candidates = points_ras[possible]
        costs += np.linalg.norm(candidates - ideal_ras, axis=1)
        for other in placed.values():
            costs += CROWDING_COST_PER_MM * np.maximum(SPACING_MM - np.linalg.norm(candidates - other, axis=1), 0)
        placed[f"{side} {column.name} {level}"] = candidates[np.round(costs, 6).argmin()]
    return np.array(list(placed.values())), list(placed)
