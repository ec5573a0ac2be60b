"""Needles and anatomy to train on. They are made apart, and `batches` multiplies them, so each serves many times."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array, unit
from needlekit.localization.simulation.backgrounds import smooth_noise
from needlekit.localization.simulation.needles import (
    draw_needle,
    random_acquisition,
    random_look,
    random_metal,
    visible,
)
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform, random_direction
from needlekit.localization.tracking.boxes import LENGTH_MM, WIDTH_MM, Box, box_at, normal_of
from needlekit.volume import Volume

SPARE_ALONG_MM, SPARE_ACROSS_MM = 8, 3
"""These boxes are larger than the tracker's, which are cut from them at random."""
SEEN_MM, UNSEEN_MM = 0.3, 2.0
"""A tip this far outside the scanned slices is still to be found, and one that far out is to be called lost."""


@dataclass(frozen=True, eq=False)
class DrawnNeedle:
    """Each box holds a ratio: the signal with the needle or its track, over the signal without it."""

    now: Array
    earlier: Array
    """The same needle, but in the slices even if it has now left them."""
    track: Array
    """An old track ahead of the tip."""
    place: Array
    """As `Box.place_of` gives it."""
    is_seen: bool
    void_mm: float
    """The width of a black line that would take as much signal as the needle's end does."""


def draw_plain_void(ratio: Array, spacing_mm: Array, rod: SimulatedRod, rng: Generator) -> None:
    """It ends at the rod's tip, roundly or squarely."""
    radius_mm, edge_mm = rng.uniform(0.9, 3), rng.uniform(0.6, 2)
    rounding_mm = radius_mm * (rng.random() < 0.7)
    indices, (u, v, w) = rod.through_slices(ratio.shape, spacing_mm, radius_mm + 2)
    distance_mm = np.sqrt(u * u + v * v + np.maximum(w + rounding_mm, 0) ** 2)
    share = np.clip(0.5 + np.minimum(radius_mm - distance_mm, -w) / edge_mm, 0, 1).mean(0)
    ratio[indices] *= 1 - rng.uniform(0.75, 1) * share


def draw_track(ratio: Array, spacing_mm: Array, rod: SimulatedRod, radius_mm: float, darkening: float) -> None:
    """What a withdrawn needle leaves: a thin, faint line."""
    indices, coordinates = rod.through_slices(ratio.shape, spacing_mm, 2 * radius_mm)
    ratio[indices] *= 1 - darkening * np.exp(-((rod.distance_mm(coordinates) / radius_mm) ** 2)).mean(0)


def draw_any_needle(ratio: Array, spacing_mm: Array, rod: SimulatedRod, in_slab: bool, seed: int) -> float:
    """The seed chooses its make and the sequence. Returns how far the artefact's tip is past the rod's."""
    rng = np.random.default_rng(seed)
    if rng.random() < 0.15:
        draw_plain_void(ratio, spacing_mm, rod, rng)
        return 0.0
    # Most are along B0, since those are the hardest to see.
    b0 = unit(rod.direction + rng.normal(0, 0.09, 3)) if rng.random() < 0.62 else random_direction(rng)
    scan = random_acquisition(rng, b0, "balanced SSFP" if rng.random() < 0.3 else None)
    metal = visible(random_metal(rng), scan)
    look = random_look(rng, float(np.linalg.norm(np.cross(b0, rod.direction))), rng.random() < 0.2, in_slab)
    return draw_needle(ratio, spacing_mm, rod, metal, scan, look if rng.random() < 0.4 else None)[0]


def _void_mm(layers: Array, place: Array) -> float:
    column, row = np.rint(place[:2]).astype(int)
    darkness = np.nan_to_num(1 - layers[:, max(row - 9, 0) : row + 10, column - 8 : column + 4]).clip(0, 1)
    return float(darkness.mean(2).sum(1).max())


def random_needle(rng: Generator) -> DrawnNeedle | None:
    """In one slice, a slab along the needle or a stack across it. None if the tip is neither in nor out of them."""
    kind = rng.choice(["slice", "slab", "across"], p=[0.62, 0.32, 0.06])
    pixel_mm, turn = rng.uniform(0.85, 1.8), rng.uniform(0, 2 * np.pi)
    slice_mm = rng.uniform(3, 7.5) if kind == "slice" else rng.uniform(1.8, 4)
    rise = rng.normal(0, 0.05 if kind == "slice" else 0.12)
    if rng.random() < 0.5:
        # Planes that follow the needle hold it along their rows or columns.
        turn = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.04)
    direction = unit([*rng.normal(0, 0.2, 2), 1] if kind == "across" else [np.cos(turn), np.sin(turn), rise])
    slices = {"slice": 1, "slab": int(rng.integers(2, 7)), "across": int(100 / slice_mm)}[kind]
    side = int((56 if kind == "across" else 104) / pixel_mm)
    # A slice more on each side, whose signal the metal displaces into those that are kept.
    shape, spacing_mm = (slices + 2, side, side), np.array([pixel_mm, pixel_mm, slice_mm])
    tip_mm = (np.array(shape[::-1]) - 1 + rng.uniform(-1, 1, 3) * [1, 1, kind == "across"]) / 2 * spacing_mm
    half_mm, middle_mm = slices * slice_mm / 2, tip_mm[2]
    if kind != "across":
        tip_mm[2] += half_mm * np.clip(rng.normal(0, 0.4), -1, 1)
    rod = earlier_rod = SimulatedRod(tip_mm, direction, 58.0, rng.normal(0, 0.001, 2))
    if kind != "across" and rng.random() < 0.17:
        # It has slid or run out of the slices.
        sign = rng.choice([-1, 1])
        outside = np.array([*tip_mm[:2], middle_mm + sign * (half_mm + rng.uniform(UNSEEN_MM, 7))])
        rod = replace(rod, tip_mm=outside, direction=unit([*direction[:2], sign * max(0, rng.uniform(-0.2, 0.35))]))

    now, earlier, track = np.ones((3, *shape), np.float32)
    seed = int(rng.integers(2**32))
    tip_mm = rod.tip_mm + draw_any_needle(now, spacing_mm, rod, kind == "slab", seed) * rod.direction
    if rod is not earlier_rod:
        draw_any_needle(earlier, spacing_mm, earlier_rod, kind == "slab", seed)
    length_mm = rng.uniform(3, 30)
    ahead = SimulatedRod(tip_mm + length_mm * direction, direction, length_mm + rng.uniform(0, 4))
    draw_track(track, spacing_mm, ahead, rng.uniform(0.7, 1.6), rng.uniform(0.3, 0.8))

    images = [Volume(each, np.diag([*spacing_mm, 1])).on_grid(each[1:-1], [0, 0, 1]) for each in (now, earlier, track)]
    outside_mm = abs(tip_mm[2] - middle_mm) - half_mm
    guess_mm = np.array([*tip_mm[:2], earlier_rod.tip_mm[2]]) + rng.uniform(-5, 5) * direction + rng.normal(0, 1.4, 3)
    box = box_at(images[0], guess_mm, unit(direction + rng.normal(0, 0.05, 3)))
    if box is None or SEEN_MM < outside_mm < UNSEEN_MM:
        return None
    box = box.grown(SPARE_ALONG_MM, SPARE_ACROSS_MM)
    now, track = box.cut(images[0]), box.cut(images[2])
    earlier = now if rod is earlier_rod else box.cut(images[1])
    place = box.place_of(tip_mm, rod.direction)
    return DrawnNeedle(now, earlier, track, place, outside_mm <= SEEN_MM, _void_mm(now, place))


def random_anatomy(scan: Volume, rng: Generator) -> Array:
    """A box that is mostly tissue, as it is now and as earlier frames give it: [2, layer, across, along].

    The earlier one lies a little out of the plane, and is warped. The scan's bright tissue is near 1.
    """
    length_mm, width_mm = LENGTH_MM + 2 * SPARE_ALONG_MM, WIDTH_MM + 2 * SPARE_ACROSS_MM
    while True:
        # Transperineal needles run across the slices of an axial scan.
        along = unit(normal_of(scan) + rng.normal(0, 0.15, 3)) if rng.random() < 0.35 else random_direction(rng)
        is_sharpest = abs(along @ normal_of(scan)) < 0.6 and rng.random() < 0.6
        across = unit(np.cross(normal_of(scan) if is_sharpest else random_direction(rng), along))
        axes = np.stack([along, across, np.cross(along, across)]) * rng.uniform(0.8, 1.3)
        centre_ras = scan.to_ras(rng.uniform([0.3, 0.3, 0.15], [0.7, 0.7, 0.85]) * scan.voxels.shape[::-1])
        points = Box(centre_ras - 0.6 * length_mm * axes[0] - width_mm / 2 * axes[1], axes, length_mm, width_mm)
        points_ras, outside = points.points_ras(), 0 if rng.random() < 0.6 else None
        now = scan.sample(points_ras, outside)
        if (mean := now.mean()) > 0.04:
            break
    warp_mm = np.moveaxis(smooth_noise(rng, (3, width_mm, length_mm), (0.5, 25, 25)), 0, -1)
    moved_mm = log_uniform(rng, 0.15, 1.6) * (warp_mm * 0.6 + rng.normal(0, [0.3, 0.3, 0.9]))
    pair = np.stack([now, scan.sample(points_ras + moved_mm @ axes, outside)]) / mean
    pair = ndimage.gaussian_filter(pair, [0, *rng.uniform(0, 0.8, 3)])
    pair[1] = ndimage.gaussian_filter(pair[1], [0, *[rng.uniform(0, 0.7)] * 2])
    # Live sequences have other contrast than the T2 scans at hand.
    if rng.random() < 0.3:
        pair = np.interp(pair, [0, 0.3, 0.7, 1.3, 2.2, 4], [0, *rng.uniform(0.4, 1.6, 5)])
    return (pair ** rng.uniform(0.6, 1.2)).astype(np.float32)
