"""Boxes to train on. Needles and anatomy are made apart and multiplied, so that each serves many times."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array, frame_along, unit
from needlekit.localization.simulation.needles import (
    draw_needle,
    random_acquisition,
    random_look,
    random_metal,
    visible,
)
from needlekit.localization.simulation.rods import Rod, random_direction
from needlekit.localization.tracking.boxes import Box, box_at, normal_of
from needlekit.volume import Volume

LENGTH_MM, WIDTH_MM, BEHIND_MM = 80, 40, 50
"""Larger than the tracker's boxes, which are cut from these at random."""
SEEN_MM, UNSEEN_MM = 0.3, 2.0
"""A tip this far outside the scanned slices is still to be found, and one that far out is to be called lost."""


@dataclass(frozen=True, eq=False)
class DrawnNeedle:
    ratio: Array
    """The signal with the needle over that without it."""
    place: Array
    """The tip along, across and through the box, and the needle's slopes across and through. NaN if it is not seen."""


def draw_plain_void(ratio: Array, spacing_mm: Array, rod: Rod, rng: Generator) -> None:
    """It ends at the rod's tip, roundly or squarely."""
    radius_mm, edge_mm = rng.uniform(0.9, 3), rng.uniform(0.6, 2)
    rounding_mm = radius_mm * (rng.random() < 0.7)
    indices, (u, v, w) = rod.through_slices(ratio.shape, spacing_mm, radius_mm + 2)
    distance_mm = np.sqrt(u * u + v * v + np.maximum(w + rounding_mm, 0) ** 2)
    share = np.clip(0.5 + np.minimum(radius_mm - distance_mm, -w) / edge_mm, 0, 1).mean(0)
    ratio[indices] *= 1 - rng.uniform(0.75, 1) * share


def draw_track(ratio: Array, spacing_mm: Array, rod: Rod, radius_mm: float, darkening: float) -> None:
    """What a withdrawn needle leaves: a thin, faint line."""
    indices, coordinates = rod.through_slices(ratio.shape, spacing_mm, 2 * radius_mm)
    ratio[indices] *= 1 - darkening * np.exp(-((rod.distance_mm(coordinates) / radius_mm) ** 2)).mean(0)


def random_needle(rng: Generator) -> DrawnNeedle | None:
    """In one slice, a slab along the needle or a stack across it. None if the tip is neither in nor out of them."""
    kind = rng.choice(["slice", "slab", "across"], p=[0.55, 0.35, 0.1])
    pixel_mm, turn = rng.uniform(0.8, 1.9), rng.uniform(0, 2 * np.pi)
    slice_mm = rng.uniform(3, 8) if kind == "slice" else rng.uniform(1.5, 4)
    rise = rng.normal(0, 0.06 if kind == "slice" else 0.15)
    direction = unit([*rng.normal(0, 0.2, 2), 1] if kind == "across" else [np.cos(turn), np.sin(turn), rise])
    slices = {"slice": 1, "slab": int(rng.integers(2, 7)), "across": int(110 / slice_mm)}[kind]
    side = int((64 if kind == "across" else 112) / pixel_mm)
    spacing_mm = np.array([pixel_mm, pixel_mm, slice_mm])
    # A slice more on each side, whose signal the metal displaces into those that are kept.
    ratio = np.ones((slices + 2, side, side), np.float32)
    tip_mm = (np.array(ratio.shape[::-1]) - 1 + rng.uniform(-1, 1, 3) * [1, 1, kind == "across"]) / 2 * spacing_mm
    half_mm = slices * slice_mm / 2
    if kind != "across" and rng.random() < 0.18:
        # It is seen to run out of the slices.
        side_sign = rng.choice([-1, 1])
        tip_mm[2] += side_sign * (half_mm + rng.uniform(UNSEEN_MM, 7))
        direction = unit([*direction[:2], side_sign * rng.uniform(0, 0.35)])
    elif kind != "across":
        tip_mm[2] += half_mm * np.clip(rng.normal(0, 0.45), -1, 1)
    rod = Rod(tip_mm, direction, 65.0, rng.normal(0, 0.001, 2))

    past_mm = 0.0
    if rng.random() < 0.25:
        draw_plain_void(ratio, spacing_mm, rod, rng)
    else:
        b0 = unit(direction + rng.normal(0, 0.1, 3)) if rng.random() < 0.4 else random_direction(rng)
        scan = random_acquisition(rng, b0)
        look = random_look(rng, float(np.linalg.norm(np.cross(b0, direction))), rng.random() < 0.15, kind == "slab")
        metal = visible(random_metal(rng), scan)
        past_mm = draw_needle(ratio, spacing_mm, rod, metal, scan, look if rng.random() < 0.6 else None)[0]
    tip_mm = tip_mm + past_mm * direction
    if rng.random() < 0.35:
        track, length_mm = np.ones_like(ratio), rng.uniform(8, 35)
        ahead = Rod(tip_mm + length_mm * direction, direction, length_mm + 3)
        draw_track(track, spacing_mm, ahead, rng.uniform(0.7, 1.6), rng.uniform(0.3, 0.8))
        ratio = np.minimum(ratio, 1) * track + np.maximum(ratio - 1, 0)

    image = Volume(ratio, np.diag([*spacing_mm, 1])).on_grid(ratio[1:-1], [0, 0, 1])
    outside_mm = abs(tip_mm[2] - (slices + 1) / 2 * slice_mm) - half_mm
    guess_mm = tip_mm + rng.uniform(-8, 8) * direction + rng.normal(0, [2.2, 2.2, 1.5])
    if outside_mm > 0:
        guess_mm[2] -= np.sign(tip_mm[2] - half_mm) * (outside_mm + rng.uniform(0, min(half_mm, 3)))
    box = box_at(image, guess_mm, unit(direction + rng.normal(0, 0.07, 3)), BEHIND_MM, LENGTH_MM, WIDTH_MM)
    if box is None or SEEN_MM < outside_mm < UNSEEN_MM:
        return None
    heading = box.axes @ direction
    place = np.array([*box.axes @ (tip_mm - box.corner_ras), *heading[1:] / heading[0]])
    return DrawnNeedle(box.cut(image).astype(np.float16), place if outside_mm <= SEEN_MM else np.full(5, np.nan))


def random_anatomy(scan: Volume, rng: Generator) -> Array:
    """A box that is mostly tissue, from a scan whose bright tissue is near 1. Half lie in its sharpest plane."""
    while True:
        through = unit(normal_of(scan) + rng.normal(0, 0.1, 3)) if rng.random() < 0.5 else random_direction(rng)
        along = unit(np.cross(frame_along(through)[2], random_direction(rng)))
        axes = np.stack([along, np.cross(through, along), through]) * rng.uniform(0.8, 1.25)
        centre_ras = scan.to_ras(rng.uniform(0.25, 0.75, 3) * scan.voxels.shape[::-1])
        box = Box(centre_ras - BEHIND_MM * axes[0] - WIDTH_MM / 2 * axes[1], axes, LENGTH_MM, WIDTH_MM)
        layers = scan.sample(box.points_ras())
        if (mean := layers.mean()) > 0.04:
            layers = ndimage.gaussian_filter(layers / mean, rng.uniform(0, [0.8, 0.8, 0.8]))
            # Live sequences have other contrast than the T2 scans at hand.
            if rng.random() < 0.4:
                layers = np.interp(layers, [0, 0.3, 0.7, 1.3, 2.2, 4], [0, *rng.uniform(0.4, 1.6, 5)])
            return (layers ** rng.uniform(0.5, 1.1)).astype(np.float16)


def random_batch(
    needles: list[DrawnNeedle], anatomy: list[Array], noise: Array, size: int, shape: tuple[int, int], rng: Generator
) -> tuple[Array, Array]:
    """Boxes of that width and length, and the place of each one's tip. `noise` is a stack of boxes."""
    boxes, places = [], []
    for _ in range(size):
        needle, tissue = needles[rng.integers(len(needles))], anatomy[rng.integers(len(anatomy))]
        row, column = (rng.integers(spare + 1) for spare in np.subtract((WIDTH_MM, LENGTH_MM), shape))
        part = np.s_[:, row : row + shape[0], column : column + shape[1]]
        ratio, place = needle.ratio[part].astype(np.float32), needle.place - [column, row, 0, 0, 0]
        if rng.random() < 0.12:
            # No needle, or no more than a faint track.
            ratio, place = 1 + (ratio - 1) * max(0, rng.uniform(-0.4, 0.25)), place * np.nan
        tissue = tissue[:: rng.choice([-1, 1]), :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        real, imaginary = (noise[index][part] for index in rng.integers(len(noise), size=2))
        spread = np.float32(rng.uniform(0.1, 0.4) ** 2)
        box = np.sqrt((ratio * tissue[part] + spread * real) ** 2 + (spread * imaginary) ** 2)
        if rng.random() < 0.2:
            # The image ends behind the tip, or near it, or the shaft is in air.
            edge = int(np.nan_to_num(place[0], nan=30) + rng.uniform(-30, 14))
            if edge < np.nan_to_num(place[0], nan=30) - 8:
                first = np.s_[..., : max(edge, 0)]
                box[first] = (
                    np.nan if rng.random() < 0.5 else spread * np.hypot(real, imaginary)[first] + 0 * box[first]
                )
            else:
                box[..., max(edge, 0) :] = np.nan
                place = place if edge > place[0] + 2 else place * np.nan
        if rng.random() < 0.5:
            box, place = box[:, ::-1], place * [1, -1, 1, -1, 1] + [0, shape[0] - 1, 0, 0, 0]
        if rng.random() < 0.5:
            box, place = box[::-1], place * [1, 1, -1, 1, -1]
        boxes.append(box)
        places.append(place if 0 <= place[0] < shape[1] - 2 and 0 <= place[1] < shape[0] else place * np.nan)
    return np.array(boxes, np.float32), np.array(places, np.float32)
