"""Old tracks: the blood and air that a needle leaves where it has been. Each function draws into its image."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array, unit
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform, within


def draw_track(image: Array, spacing_mm: Array, rod: SimulatedRod, rng: Generator) -> None:
    """A plain dark line. It may fade towards its end, or break up into beads."""
    radius_mm, depth = rng.uniform(0.9, 2.1), rng.uniform(0.45, 0.92)
    indices, (u, v, w) = rod.through_slices(image.shape, spacing_mm, 2 * radius_mm)
    if rng.random() < 0.6:
        # Blood darkens more than it fills, so a track need not be paler for lying in a thick slice.
        u, v, w = (part.mean(0, keepdims=True) for part in (u, v, w))
    darkness = np.exp(-(((u * u + v * v) / radius_mm**2) ** rng.choice([1, 1, 2])))
    darkness = darkness * within(np.abs(w + rod.length_mm / 2), rod.length_mm / 2, log_uniform(rng, 0.5, 4))
    if rng.random() < 0.2:
        darkness *= 1 - rng.uniform(0.2, 0.7) * np.exp(np.minimum(w, 0) / 15)
    if rng.random() < 0.2:
        darkness *= 1 - rng.uniform(0.1, 0.4) * (1 + np.sin(w / rng.uniform(0.8, 3) + rng.uniform(0, 7)))
    image[indices] *= 1 - depth * darkness.mean(0)


def add_track_ahead(image: Array, spacing_mm: Array, needle: SimulatedRod, rng: Generator) -> float:
    """A track as a withdrawal or an earlier pass leaves. Returns how far it runs past the needle's tip."""
    ahead_mm, overlap_mm = rng.uniform(7, 30), 2.0 if rng.random() < 0.6 else rng.uniform(2, 50)
    stray = rng.choice([0.25, 1.0], p=[0.7, 0.3]) * np.array([1, 1, 0.5 if len(image) < 8 else 1])
    direction = unit(needle.direction + stray * rng.normal(0, 0.06, 3))
    end_mm = needle.tip_mm + stray * rng.normal(0, 1.2, 3) + ahead_mm * direction
    draw_track(image, spacing_mm, SimulatedRod(end_mm, direction, ahead_mm + overlap_mm), rng)
    return ahead_mm


def add_track_beside(image: Array, spacing_mm: Array, needle: SimulatedRod, rng: Generator) -> SimulatedRod:
    """A short track beside the needle, as an earlier core leaves in the gland."""
    offset_mm = np.array([*unit(rng.normal(size=2)) * rng.uniform(5, 14), rng.normal(0, 8)]) @ needle.frame
    track = replace(needle, tip_mm=needle.tip_mm + offset_mm, length_mm=rng.uniform(10, 28))
    draw_track(image, spacing_mm, track, rng)
    return track
