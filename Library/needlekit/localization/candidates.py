"""From the finder's map to lines that may be needles.

Lines are scored along rays from the map's peaks. Unlike connected components, that bridges the gaps in a faint
needle, and parts it from whatever touches it.
"""

import heapq
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from needlekit.arrays import Array, unit
from needlekit.localization.curves import Curve
from needlekit.volume import Volume

FAINTEST_PEAK = 0.04
PEAK_SPACING_MM = 7.0
STEP_MM = 3.0
LEAST_SCORE = 3.5
SLAB_SLICES = 7
TUBE_MM = 3.0
_AROUND = np.array([(i, j, k) for i in range(-2, 3) for j in range(-2, 3) for k in (-0.9, 0, 0.9)]).T


class Gains:
    """What a line gains in each voxel, with one value for all that is outside."""

    def __init__(self, voxels: Array, outside: float) -> None:
        self.values = np.pad(voxels, 1, constant_values=outside)

    def cells(self, ijk: Array | list[Array]) -> Array:
        flat = np.zeros((), np.int32)
        for index, size in zip(ijk[::-1], self.values.shape, strict=True):
            flat = flat * size + (index + 1.5).clip(0, size - 1).astype(np.int32)
        return flat


class Rays:
    """The gain from following the map in every direction from a point. It is negative where the map is dark."""

    def __init__(self, heat: Volume, gain: Array, reach_mm: float, flat: bool = False) -> None:
        self.heat = heat
        self.gains = Gains(gain, -1.2)
        self.steps_mm = np.arange(STEP_MM, reach_mm + 1, STEP_MM)
        self.directions = ray_directions(flat or len(heat.voxels) == 1) @ unit(heat.ijk_to_ras[:3, :3].T)
        per_mm = np.linalg.solve(heat.ijk_to_ras[:3, :3], self.directions.T)
        # [i j k, step, sense, direction]
        self.offsets = (per_mm[:, None, None] * np.outer(self.steps_mm, [1, -1])[..., None]).astype(np.float32)

    def best_line(self, seed: Array) -> tuple[float, Array, Array]:
        start_ijk = self.heat.to_ijk(seed).astype(np.float32)
        sums = self.gains.values.take(self.gains.cells(self.offsets + start_ijk[:, None, None, None])).cumsum(0)
        scores = sums.max(0).clip(0).sum(0)
        best = scores.argmax()
        ahead_mm, behind_mm = self.steps_mm[sums[:, :, best].argmax(0)]
        return float(scores[best]), seed - behind_mm * self.directions[best], seed + ahead_mm * self.directions[best]

    def use_up(self, line: Curve) -> None:
        """Another line may still cross this one, but gains little from it."""
        around = self.heat.to_ijk(line.at(line.stations_mm()[::2])).T[:, :, None] + _AROUND[:, None]
        cells = self.gains.cells(around)
        self.gains.values.flat[cells] = np.minimum(self.gains.values.flat[cells], 0.1)


def find_candidates(heat: Volume, most: int) -> list[Curve]:
    """Short rays follow the crest of a bright patch. Long ones, on a log scale, gather up a faint needle."""
    points, weights = brightest(heat)
    seeds = peaks(points, 3 * most)
    bright = best_lines(Rays(heat, 10 * heat.voxels - 1.0, 15), seeds[:most], most // 3)
    gain = np.log((heat.voxels + 0.012) / 0.037)
    faint = best_lines(Rays(heat, gain, 48), seeds, most - most // 3)
    lines = [centred(line, points, weights) for line in bright + faint]
    if 1 < len(heat.voxels) <= SLAB_SLICES:
        # A slab is nearly always laid along its needle.
        lines += best_lines(Rays(heat, gain, 24, flat=True), seeds, most // 2)
    return lines


def best_lines(rays: Rays, seeds: list[Array], most: int) -> list[Curve]:
    queue = [(-np.inf, number) for number in range(len(seeds))]
    found: list[Curve] = []
    # A score can only fall as lines are used up, so one that still leads when it is renewed is the best.
    while queue and len(found) < most:
        _, number = heapq.heappop(queue)
        score, start, end = rays.best_line(seeds[number])
        if score < LEAST_SCORE:
            continue
        if not queue or -score <= queue[0][0]:
            found.append(Curve.line(start, end))
            rays.use_up(found[-1])
        heapq.heappush(queue, (-score, number))
    return found


@cache
def ray_directions(flat: bool) -> Array:
    """Half a sphere at about 5 degrees, in rings, so that one ring lies exactly in the slices."""
    rings = []
    for elevation in [0.0] if flat else np.radians(np.arange(0, 91, 5)):
        turn = np.pi if elevation == 0 else 2 * np.pi
        azimuth = np.linspace(0, turn, max(round(68 * np.cos(elevation)), 1), endpoint=False)
        across = np.cos(elevation) * np.column_stack([np.cos(azimuth), np.sin(azimuth)])
        rings.append(np.column_stack([across, np.full(len(azimuth), np.sin(elevation))]))
    return np.concatenate(rings)


def brightest(heat: Volume) -> tuple[Array, Array]:
    values = heat.voxels.ravel()
    lit = np.flatnonzero(values > FAINTEST_PEAK)
    lit = lit[np.argsort(-values[lit], kind="stable")[:30_000]]
    return heat.to_ras(np.transpose(np.unravel_index(lit, heat.voxels.shape)[::-1])), values[lit].astype(float)


def peaks(points: Array, most: int) -> list[Array]:
    """The brightest point, then the brightest that is clear of it, and so on."""
    tree, free = KDTree(points, balanced_tree=False), np.ones(len(points), bool)
    chosen: list[Array] = []
    while free.any() and len(chosen) < most:
        chosen.append(points[free.argmax()])
        free[tree.query_ball_point(chosen[-1], PEAK_SPACING_MM)] = False
    return chosen


def centred(line: Curve, points: Array, weights: Array) -> Curve:
    """The line moved onto the ridge of the map, with its ends kept."""
    along = line.along(points)
    close = (along > line.start_mm) & (along < line.end_mm)
    close[close] = line.distance_mm(points[close]) < TUBE_MM
    # The ray's own points steady the fit where the map is lit only in patches.
    ray = line.at(line.stations_mm())
    return Curve.fit(np.vstack([points[close], ray]), np.r_[weights[close], np.full(len(ray), 0.05)], line.axis, np.inf)
