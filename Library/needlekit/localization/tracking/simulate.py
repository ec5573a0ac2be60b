"""Live frames of a simulated needle in a breathing patient, for practice, tests and the benchmark."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array
from needlekit.localization.simulation.artefact import Acquisition, Metal
from needlekit.localization.simulation.needles import draw_needle
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.tracking.examples import draw_track
from needlekit.volume import Volume

BREATH_SECONDS = 4.0


def breath(seconds: float) -> float:
    """From 0 to 1, with a pause at the end of each breath out."""
    return float(np.sin(np.pi * seconds / BREATH_SECONDS) ** 4)


@dataclass(frozen=True, eq=False)
class LiveSequence:
    metal: Metal
    acquisition: Acquisition
    """Its direction of B0 is in RAS."""
    pixel_mm: float = 1.25
    slice_mm: float = 5.0
    slices: int = 1
    pixels: int = 128
    noise: float = 0.02

    def scan(
        self,
        body: Volume,
        plane: Array,
        needle: SimulatedRod | None,
        shift_ras: Array,
        rng: Generator,
        track_mm: float = 0.0,
    ) -> tuple[Volume, Array | None]:
        """The image about a pose whose z is its normal, and the artefact's tip. The body's bright tissue is near 1.

        The body is moved by the shift, and the needle is where it is given. Ahead of it lies an old track this long.
        """
        spacing_mm = np.array([self.pixel_mm, self.pixel_mm, self.slice_mm])
        size = np.array([self.pixels, self.pixels, self.slices + 2])
        ijk_to_ras = plane * [*spacing_mm, 1]
        ijk_to_ras[:3, 3] -= ijk_to_ras[:3, :3] @ (size - 1) / 2
        grid, tip_ras = Volume(np.ones(size[::-1], np.float32), ijk_to_ras), None
        if needle:
            to_grid = plane[:3, :3].T
            rod = SimulatedRod(grid.to_ijk(needle.tip_mm) * spacing_mm, to_grid @ needle.direction, needle.length_mm)
            acquisition = replace(self.acquisition, b0_direction=to_grid @ self.acquisition.b0_direction)
            past_mm = draw_needle(grid.voxels, spacing_mm, rod, self.metal, acquisition)[0]
            tip_ras = needle.tip_mm + past_mm * needle.direction
            if track_mm > 0:
                track = SimulatedRod(rod.tip_mm + track_mm * rod.direction, rod.direction, track_mm)
                draw_track(grid.voxels, spacing_mm, track, 1.0, 0.5)
        ratio = grid.voxels[1:-1]
        points_ras = grid.to_ras(np.moveaxis(np.indices(ratio.shape)[::-1], 0, -1) + np.array([0, 0, 1])) - shift_ras
        tissue = np.mean([body.sample(points_ras + share * ijk_to_ras[:3, 2], 0) for share in (-0.3, 0.3)], axis=0)
        real, imaginary = rng.normal(0, self.noise, (2, *ratio.shape))
        voxels = np.minimum(1000 * np.hypot(ratio * tissue + real, imaginary), 30_000)
        return grid.on_grid(voxels.astype(np.int16), [0, 0, 1]), tip_ras
