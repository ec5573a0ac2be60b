"""Structures that can be mistaken for a needle. Each function draws into the image that it is given."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array, unit
from needlekit.localization.simulation.backgrounds import smooth_noise
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform, random_direction, within


def darken(image: Array, spacing_mm: Array, rod: SimulatedRod, radius_mm: float, level: float) -> None:
    indices, share = rod.cover(image.shape, spacing_mm, radius_mm)
    image[indices] *= 1 + (level - 1) * share


def add_clutter(image: Array, spacing_mm: Array, rng: Generator) -> list[SimulatedRod]:
    """Vessels, a urethra, old tracks, bubbles and gas. Returns the long ones, as hard negatives."""
    field_mm = spacing_mm * image.shape[::-1]
    decoys = []
    for _ in range(rng.integers(0, 4)):
        direction = unit(random_direction(rng) * [1, 1, 0.15 if len(image) < 8 else 1])
        tip_mm = field_mm * rng.uniform(0.1, 0.9, 3)
        kind = rng.choice(["vessel", "urethra", "track", "bone"], p=[0.5, 0.15, 0.2, 0.15])
        if kind == "track":
            rod = SimulatedRod(tip_mm, direction, rng.uniform(10, 38))
            darken(image, spacing_mm, rod, rng.uniform(0.4, 0.9), rng.uniform(0.45, 0.85))
        elif kind == "bone":
            rod = SimulatedRod(tip_mm, direction, rng.uniform(10, 60), rng.normal(0, 0.012, 2), rng.uniform(0.5, 2))
            radius_mm = rng.uniform(5, 10)
            darken(image, spacing_mm, rod, radius_mm, rng.uniform(0.05, 0.4))
            darken(image, spacing_mm, rod, radius_mm - 2, rng.uniform(1, 4))
        else:
            curvature = unit(rng.normal(size=2)) * log_uniform(rng, 0.008, 0.04)
            rod = SimulatedRod(tip_mm, direction, rng.uniform(20, 80), curvature, rng.uniform(0.7, 2.5))
            radius_mm = log_uniform(rng, 0.6, 3.5)
            darken(image, spacing_mm, rod, radius_mm, rng.uniform(0.1, 0.6) if rng.random() < 0.75 else 2.0)
            if kind == "urethra":
                darken(image, spacing_mm, rod, radius_mm / 2, 3.0)
        decoys.append(rod)
    if rng.random() < 0.35:
        centre_mm = field_mm * rng.uniform(0.25, 0.75, 3)
        for _ in range(rng.integers(1, 12)):
            bubble = SimulatedRod(
                centre_mm + rng.normal(0, [14, 14, field_mm[2] / 5]), random_direction(rng), rng.uniform(0, 4)
            )
            darken(image, spacing_mm, bubble, log_uniform(rng, 0.8, 4), rng.uniform(0, 0.4))
    return decoys


def deepen_lines(image: Array, spacing_mm: Array, rng: Generator) -> None:
    """Makes the anatomy's own thin dark structures as black as a void. No drawn decoy has such lifelike shapes."""
    width = 2 * round(rng.uniform(2, 5) / spacing_mm[0]) + 1
    filled = ndimage.grey_closing(image, (1, width, width))
    image *= np.minimum((image + 0.02) / (0.85 * filled + 0.02), 1) ** rng.uniform(0.5, 1.6)


def long_rod(image: Array, spacing_mm: Array, curvature: float, wiggle_mm: float, rng: Generator) -> SimulatedRod:
    """A rod through the scan. It mostly runs along or across the slices, because scans are aligned with the body."""
    flatness = rng.choice([0.1, 1, 6], p=[0.45, 0.35, 0.2]) if len(image) >= 8 else 0.07
    direction = unit(random_direction(rng) * [1, 1, flatness])
    end_mm = spacing_mm * image.shape[::-1] * rng.uniform(0.2, 0.8, 3) + direction * rng.uniform(0, 60)
    return SimulatedRod(end_mm, direction, 200.0, unit(rng.normal(size=2)) * curvature, wiggle_mm)


def add_long_vessel(image: Array, spacing_mm: Array, rng: Generator) -> SimulatedRod:
    """A nearly straight vessel, as in a thigh or a liver. Unlike a needle it wanders, varies in width, and tapers."""
    rod = long_rod(image, spacing_mm, log_uniform(rng, 0.001, 0.007), log_uniform(rng, 0.4, 1.6), rng)
    radius_mm = log_uniform(rng, 0.7, 4.5)
    indices, (u, v, w) = rod.through_slices(image.shape, spacing_mm, 1.5 * radius_mm)
    swelling = 1 + rng.uniform(0.1, 0.35) * np.sin(w / rng.uniform(3, 12) + rng.uniform(0, 7))
    radii_mm = radius_mm * swelling * np.sqrt(np.clip(-w / rng.uniform(10, 50), 0, 1))
    share = within(np.sqrt(u * u + v * v) - radii_mm, 0, spacing_mm[0]) * np.minimum(radii_mm, 1)
    image[indices] *= 1 - rng.uniform(0.45, 0.95) * share.mean(0)
    return rod


def add_long_bone(image: Array, spacing_mm: Array, rng: Generator) -> SimulatedRod:
    """A tube of black cortex around marrow, whose wall is a straight dark line in each slice. Returns that line."""
    rod = long_rod(image, spacing_mm, log_uniform(rng, 0.0005, 0.004), rng.uniform(0, 0.5), rng)
    radius_mm, wall_mm = rng.uniform(7, 15), rng.uniform(2, 6)
    indices, (u, v, w) = rod.near(image.shape, spacing_mm, radius_mm + 1)
    across = np.sqrt(u * u + v * v + np.maximum(w, 0) ** 2)
    inner_mm = radius_mm - wall_mm * np.clip(0.2 - w / rng.uniform(30, 90), 0.2, 1)
    marrow = rng.uniform(0.3, 1) * within(across - inner_mm, 0, 1.5) + rng.uniform(0.02, 0.1)
    image[indices] += (marrow - image[indices]) * within(across, radius_mm, 1.5)
    return replace(rod, tip_mm=rod.tip_mm + (radius_mm - wall_mm / 2) * unit(np.cross(rod.direction, [0, 0, 1])))


def add_gas(image: Array, spacing_mm: Array, rng: Generator) -> SimulatedRod:
    """A loop of bowel: as black and as wide as a strong needle's void, but ragged."""
    direction = unit(random_direction(rng) * [1, 1, 0.1 if len(image) < 8 else 1])
    end_mm = spacing_mm * image.shape[::-1] * rng.uniform(0.2, 0.8, 3)
    rod, radius_mm = (
        SimulatedRod(end_mm, direction, rng.uniform(15, 60), rng.normal(0, 0.01, 2), 1.0),
        rng.uniform(2, 7),
    )
    indices, places = rod.near(image.shape, spacing_mm, 2 * radius_mm)
    ragged = smooth_noise(rng, image.shape, rng.uniform(4, 9) / spacing_mm[::-1])[indices].clip(-2, 2)
    inside = within(rod.distance_mm(places) + rng.uniform(0.2, 0.4) * radius_mm * ragged, radius_mm, rng.uniform(1, 3))
    image[indices] *= 1 - rng.uniform(0.8, 0.98) * inside
    return rod


def add_skin_fold(image: Array, spacing_mm: Array, rng: Generator) -> SimulatedRod:
    """A dark sheet that runs in from the edge through every slice, as the gluteal cleft and the symphysis do."""
    field_mm = spacing_mm * image.shape[::-1]
    rod = SimulatedRod(field_mm * rng.uniform(0.3, 0.7, 3), unit([*rng.normal(size=2), 0]), 150.0)
    z, y, x = (np.arange(size, dtype=np.float32) for size in image.shape)
    turned = (x * spacing_mm[0] - rod.tip_mm[0] + 1j * (y[:, None] * spacing_mm[1] - rod.tip_mm[1])).astype("complex64")
    turned *= complex(rod.direction[0], -rod.direction[1])
    height = (z * float(spacing_mm[2]) - float(rod.tip_mm[2]))[:, None, None]
    behind = np.clip(-turned.real + rng.normal(0, 0.7) * height, 0, None)
    across = turned.imag + rng.normal(0, 0.15) * height + rng.normal(0, 0.002) * behind**2
    half_width = np.minimum(behind / 3, rng.uniform(0.7, 2.5)) + rng.uniform(0, 0.05) * behind
    image *= 1 - rng.uniform(0.6, 0.95) * np.clip(half_width - np.abs(across) + 0.5, 0, 1) * (behind > 0)
    return rod


def add_air(image: Array, spacing_mm: Array, rng: Generator) -> None:
    """Skin with air beyond it, or a gap of air between two surfaces."""
    normal = unit(random_direction(rng) * [1, 1, 0.25])
    z, y, x = (
        (np.arange(size, dtype=np.float32) - size / 2) * float(step)
        for size, step in zip(image.shape, spacing_mm[::-1], strict=True)
    )
    a, b, c = normal.tolist()
    height_mm = c * z[:, None, None] + (b * y[:, None] + a * x + rng.uniform(0, 0.004) * (a * y[:, None] - b * x) ** 2)
    gap_mm = log_uniform(rng, 2, 14) if rng.random() < 0.35 else 400.0
    image *= 1 - within(np.abs(height_mm - rng.uniform(8, 40) - gap_mm / 2), gap_mm / 2, 1.5)


def add_endorectal_coil(image: Array, spacing_mm: Array, rng: Generator) -> SimulatedRod:
    """A black balloon across the slices, with a glare beside its wires that falls off with distance. Returns a wire."""
    field_mm, radius_mm = spacing_mm * image.shape[::-1], rng.uniform(12, 22)
    centre_mm, direction = field_mm * rng.uniform(0.15, 0.85, 3), unit([*rng.normal(0, 0.15, 2), 1])
    z, y, x = (np.arange(size, dtype=np.float32) for size in image.shape)
    drift_mm = (z * spacing_mm[2] - centre_mm[2])[:, None, None] * complex(*direction[:2])
    places = (x * spacing_mm[0] + 1j * spacing_mm[1] * y[:, None] - complex(*centre_mm[:2])).astype("complex64")
    places = places - drift_mm.astype("complex64")
    wires = radius_mm * np.exp(1j * (rng.uniform(0, 7) + np.array([-0.8, 0.8])))
    glare = sum(1 / (1 + np.abs(places - complex(wire)) / rng.uniform(8, 16)) for wire in wires)
    image *= (rng.uniform(0.1, 0.4) + rng.uniform(1, 2) * glare) * (1 - within(np.abs(places), radius_mm, 1.2))
    return SimulatedRod(centre_mm + np.array([wires[0].real, wires[0].imag, 0]), direction, 60.0)


def dim_surroundings(image: Array, spacing_mm: Array, rod: SimulatedRod, rng: Generator) -> None:
    """Makes the tissue around the rod dim and grainy, as it is around most real needles."""
    indices, (u, v, w) = rod.near(image.shape, spacing_mm, reach_mm := rng.uniform(14, 28))
    if w.size:
        weight = np.clip((reach_mm - np.sqrt(u * u + v * v + np.maximum(w, 0) ** 2)) / 8, 0, 1)
        grain = smooth_noise(rng, image.shape, log_uniform(rng, 2, 6) / spacing_mm[::-1])[indices]
        image[indices] *= np.exp(rng.uniform(0, 0.35) * weight * grain)
        image[indices] *= 1 + weight * (min(log_uniform(rng, 0.09, 0.4) / (image[indices].mean() + 1e-3), 1.5) - 1)


def add_guide(image: Array, spacing_mm: Array, nose: SimulatedRod, loaded: bool, rng: Generator) -> None:
    """A transrectal guide in the rectal wall: a black nose, then bright fluid around the needle's channel."""
    radius_mm, wall_mm, nose_mm = rng.uniform(6, 7.6), rng.uniform(1, 9), rng.uniform(8, 14)
    indices, (u, v, w) = nose.through_slices(image.shape, spacing_mm, radius_mm + wall_mm)
    across = np.sqrt(u * u + v * v)
    rounded = np.sqrt(across**2 + np.maximum(w + radius_mm, 0) ** 2)
    grain = smooth_noise(rng, image.shape, np.array([5, 3, 3]) / spacing_mm[::-1])[indices]
    wall = within(rounded + grain, radius_mm + wall_mm, 2).mean(0) * rng.uniform(0.4, 1)
    tissue = image[indices] - wall * np.maximum(image[indices] - rng.uniform(0.03, 0.18) * np.exp(0.3 * grain), 0)
    fluid = within(across, radius_mm - rng.uniform(1.3, 2.6), 0.8) * within(w, -nose_mm, 1)
    fluid *= 1 - rng.uniform(0.5, 1) * within(across, rng.uniform(1.2, 3.8 if loaded else 2.5), 0.8)
    if loaded:
        angle = rng.uniform(0, 2 * np.pi)
        stripes = np.cos(
            (np.cos(angle) * u + np.sin(angle) * v).astype(np.float32) * rng.uniform(1.2, 2.4) + w * rng.normal(0, 0.3)
        )
        fluid *= 1 - rng.uniform(0.1, 0.5) * (1 + stripes)
    body = within(rounded, radius_mm, 1).mean(0)
    image[indices] = tissue * (1 - body) + 0.02 * body + log_uniform(rng, 0.25, 1.4) * fluid.mean(0)
