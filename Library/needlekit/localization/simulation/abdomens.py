"""Generated upper abdomens, since the real backgrounds hold only one liver."""

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array, unit
from needlekit.localization.simulation.backgrounds import Background, smooth_noise
from needlekit.localization.simulation.clutter import add_gas, darken
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform, random_direction, within

SHAPE, SPACING_MM = (32, 168, 216), np.array([1.5, 1.5, 2.5])


def generate_abdomen(rng: Generator) -> Background:
    """Fat, a muscle wall with ribs, a spine, bowel, the base of a lung, and a liver with branching vessels."""
    z, y, x = (
        (np.arange(size, dtype=np.float32) - size / 2) * float(step)
        for size, step in zip(SHAPE, SPACING_MM[::-1], strict=True)
    )
    z, y = z[:, None, None], y[:, None]

    def noise(size_mm: float) -> Array:
        return smooth_noise(rng, SHAPE, size_mm / SPACING_MM[::-1])

    def depth_in(centre_mm: tuple[float, ...], radii_mm: tuple[float, ...]) -> Array:
        """About how far each voxel is inside a lumpy ellipsoid."""
        squares = (((axis - at) / radius) ** 2 for axis, at, radius in zip((x, y, z), centre_mm, radii_mm, strict=True))
        return (1 - np.sqrt(sum(squares))) * min(radii_mm) + rng.uniform(1, 4) * noise(45)

    def paint(depth_mm: Array, level: Array | float) -> None:
        image[...] += (level - image) * within(-depth_mm, 0, 1.5)

    image, grain = np.zeros(SHAPE, np.float32), noise(rng.uniform(2, 5))
    fat, muscle = log_uniform(rng, 0.15, 1.1), rng.uniform(0.2, 0.55)
    body = depth_in((0, 0, 0), (rng.uniform(135, 158), rng.uniform(95, 120), 2000))
    wall = body - rng.uniform(5, 22)
    cavity = wall - rng.uniform(9, 16)
    paint(body, fat * np.exp(0.08 * grain))
    paint(wall, muscle * np.exp(0.15 * grain))
    paint(cavity, fat * np.exp(0.2 * grain))
    between_ribs_mm = np.abs((z + rng.uniform(0.3, 0.7) * y) % 28 - 14)
    ribs = rng.uniform(3.5, 5) - np.hypot(wall - 7, 0.7 * between_ribs_mm)
    paint(ribs, 0.05)
    paint(ribs - 1.8, muscle)
    for _ in range(rng.integers(3, 7)):
        organ = depth_in((rng.uniform(10, 100), rng.uniform(-60, 60), rng.uniform(-40, 40)), (*rng.uniform(14, 45, 3),))
        paint(np.minimum(organ, cavity - 2), rng.uniform(0.2, 1) * np.exp(rng.uniform(0.03, 0.3) * grain))
    for _ in range(3):
        add_gas(image, SPACING_MM, rng)

    liver = np.full(SHAPE, rng.uniform(0.25, 0.9), np.float32) * np.exp(0.04 * grain)
    hilum_mm = SPACING_MM * SHAPE[::-1] / 2 + [-35, 0, 0]
    blood = rng.uniform(0.1, 0.6) if rng.random() < 0.7 else rng.uniform(1.3, 2)
    for _ in range(5):
        add_vessel_tree(liver, hilum_mm, unit(random_direction(rng) * [1, 1, 0.5] - [0.6, 0, 0]), 4.0, blood, rng)
    paint(np.minimum(depth_in((-65, -5, 0), (rng.uniform(80, 110), 95, 110)), cavity - 1.5), liver)
    paint(np.minimum(depth_in((-60, 70, rng.uniform(50, 100)), (90, 60, 60)), cavity), 0.03)
    spine = depth_in((0, 55, 0), (22, 19, 2000))
    paint(spine, 0.06)
    paint(spine - 2, rng.uniform(0.2, 0.6) * (1 + 0.5 * (z % 30 < 6)) * np.exp(0.1 * grain))
    return Background(np.ascontiguousarray((image / np.percentile(image, 99)).transpose(1, 2, 0)), 1.5, 2.5)


def add_vessel_tree(image: Array, root_mm: Array, way: Array, radius_mm: float, level: float, rng: Generator) -> None:
    length_mm = rng.uniform(18, 45)
    rod = SimulatedRod(root_mm + length_mm * way, way, length_mm, rng.normal(0, 0.006, 2), rng.uniform(0, 0.8))
    darken(image, SPACING_MM, rod, radius_mm, level)
    for _ in range(2 if radius_mm > 1.5 else 0):
        branch = unit(way + rng.normal(0, 0.4, 3))
        add_vessel_tree(image, rod.tip_mm, branch, radius_mm * rng.uniform(0.5, 0.8), level, rng)
