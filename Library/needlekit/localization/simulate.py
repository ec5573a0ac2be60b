"""Putting a simulated needle into a whole scan, for demonstrations, tests and benchmarks."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from needlekit.arrays import unit
from needlekit.errors import InputError
from needlekit.intensity import scale_intensity
from needlekit.localization.cases import Label, LabelledScan
from needlekit.localization.grids import inside, slices_first
from needlekit.localization.simulation.artefact import Acquisition, Metal
from needlekit.localization.simulation.needles import (
    AIR,
    draw_needle,
    label_needle,
    random_acquisition,
    random_metal,
    visible,
)
from needlekit.localization.simulation.rods import SimulatedRod, random_direction
from needlekit.planning.pelvis import demo_case
from needlekit.volume import Volume

SUPERIOR = np.array([0.0, 0.0, 1.0])


def simulate_case(
    volume: Volume, rod_ras: SimulatedRod, metal: Metal, scan_ras: Acquisition, seed: int = 0, noise: float = 0.015
) -> LabelledScan:
    """The scan, slices first and scaled to about 1, with the needle in it. `noise` is what the void is filled with."""
    volume = scale_intensity(slices_first(volume))
    spacing_mm = volume.spacing_mm
    to_grid = np.linalg.inv(volume.ijk_to_ras[:3, :3] / spacing_mm)
    tip_mm = volume.to_ijk(rod_ras.tip_mm) * spacing_mm
    rod = SimulatedRod(tip_mm, unit(to_grid @ rod_ras.direction), rod_ras.length_mm, rod_ras.curvature)
    scan = replace(scan_ras, b0_direction=unit(to_grid @ scan_ras.b0_direction))
    clean, image = volume.voxels, volume.voxels.copy()
    past_mm, void = draw_needle(image, spacing_mm, rod, metal, scan)
    label = label_needle(clean, spacing_mm, rod, past_mm, rod.length_mm)
    if label is None:
        raise InputError("The needle does not pass through tissue in this scan.")
    # The artefact scaled the scan's own noise down with the signal, so that much is put back.
    dimmed = image < clean
    spread = noise * np.sqrt(1 - (image[dimmed] / clean[dimmed]) ** 2)
    real, imaginary = np.random.default_rng(seed).normal(size=(2, len(spread))) * spread
    image[dimmed] = np.hypot(image[dimmed] + real, imaginary)
    label = Label(volume.to_ras(label.path_ras / spacing_mm), label.tip_outside)
    return LabelledScan(Volume(image, volume.ijk_to_ras), [label], void & (clean > AIR))


def insert_needle(volume: Volume, entry_ras: ArrayLike, tip_ras: ArrayLike, seed: int = 0) -> Volume:
    """An 18 gauge needle in a gradient echo at 3 T. Its shaft runs on past the entry, out of the scan."""
    tip = np.asarray(tip_ras, float)
    rod = SimulatedRod(tip, unit(tip - np.asarray(entry_ras)), 400.0)
    return simulate_case(volume, rod, Metal(0.635, 300), Acquisition("gradient echo", SUPERIOR, echo_ms=4), seed).volume


def example_scan() -> Volume:
    """The generated pelvis, with a needle along its planned path."""
    case = demo_case()
    return insert_needle(case.scan, case.entry_ras, case.target_ras)


def random_case(volume: Volume, rng: Generator) -> LabelledScan:
    """Any direction, make and sequence, and a third of them bent. The tip is in tissue, with 20 mm or more in view."""
    volume = scale_intensity(slices_first(volume))
    while True:
        ijk = rng.uniform(0.2, 0.8, 3) * volume.voxels.shape[::-1]
        curvature = rng.normal(0, 0.0016, 2) * (rng.random() < 1 / 3)
        rod = SimulatedRod(volume.to_ras(ijk), random_direction(rng), 300.0, curvature)
        if (
            volume.voxels[tuple(ijk[::-1].astype(int))] < 0.12
            or not inside(volume, rod.points(np.array([-20.0, 6]))).all()
        ):
            continue
        scan = random_acquisition(rng, SUPERIOR)
        with suppress(InputError):
            return simulate_case(volume, rod, visible(random_metal(rng), scan), scan, int(rng.integers(2**31)))
