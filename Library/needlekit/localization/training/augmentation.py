"""A site's own cases as a source of training cases: turned, mirrored, zoomed, shifted, and with noise added."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import transform_points
from needlekit.localization.cases import LabelledScan, label_in
from needlekit.localization.grids import coarse_pixel_mm, coarse_spacing_mm
from needlekit.localization.simulation.backgrounds import smooth_noise
from needlekit.localization.simulation.rods import log_uniform
from needlekit.localization.training.simulated import Simulator
from needlekit.volume import Volume

COARSE_SIDE = 64
SIMULATED_SHARE = 0.3


class SiteCases:
    """Some batches are simulated, so that the networks do not forget the needles that the site's cases lack."""

    def __init__(self, cases: list[LabelledScan]) -> None:
        self.cases, self.simulator = cases, Simulator([], generated=4)

    def __call__(self, rng: Generator, count: int) -> list[LabelledScan]:
        if rng.random() < SIMULATED_SHARE:
            return self.simulator(rng, count)
        depth = coarse_depth(self.cases[rng.integers(len(self.cases))])
        alike = [case for case in self.cases if coarse_depth(case) == depth]
        return [augment(alike[index], rng) for index in rng.integers(len(alike), size=count)]


def coarse_depth(case: LabelledScan) -> int:
    volume = case.volume
    return min(max(round(len(volume.voxels) * volume.spacing_mm[2] / coarse_spacing_mm(volume)[2]), 1), 14)


def augment(case: LabelledScan, rng: Generator) -> LabelledScan:
    """Slices are turned in their own plane and never interpolated, so they stay as thick as they were scanned."""
    volume, spacing_mm = case.volume, case.volume.spacing_mm
    sizes = np.array(volume.voxels.shape[::-1])
    pixel_mm = float(np.clip(spacing_mm[0], 0.8, 2))
    field_mm = COARSE_SIDE * coarse_pixel_mm(pixel_mm)
    side = round(field_mm / pixel_mm)
    slices = min(round(coarse_depth(case) * coarse_spacing_mm(volume)[2] / spacing_mm[2]), sizes[2])
    new_spacing_mm = np.array([field_mm / side, field_mm / side, spacing_mm[2]])
    centre = rng.uniform(0.15, 0.85, 3) * sizes
    if case.needles and rng.random() < 0.75:
        path = case.needles[rng.integers(len(case.needles))].path_ras
        station = max(len(path) - 12, 0) if rng.random() < 0.75 else rng.integers(len(path))
        centre = volume.to_ijk(path[station]) + rng.normal(0, [13, 13, 6]) / spacing_mm

    angle, zoom = rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.85, 1.18)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [1, rng.choice([-1, 1])]
    to_old = np.eye(4)
    to_old[:2, :2] = turn * zoom * new_spacing_mm[0] / spacing_mm[:2, None]
    to_old[:2, 3] = centre[:2] - to_old[:2, :2] @ [side / 2, side / 2]
    to_old[2, 3] = np.clip(round(centre[2] - slices / 2), 0, sizes[2] - slices)
    shape, placement = (slices, side, side), (to_old[2::-1, 2::-1], to_old[2::-1, 3])
    image = ndimage.affine_transform(volume.voxels, *placement, shape, order=1, mode="grid-constant")
    mask = ndimage.affine_transform(case.mask.view(np.uint8), *placement, shape, order=0, mode="grid-constant") > 0

    image **= log_uniform(rng, 0.75, 1.3)
    image *= np.exp(0.15 * smooth_noise(rng, shape, 60 / new_spacing_mm[::-1]) + rng.normal(0, 0.15))
    image = np.abs(image + rng.uniform(0, 0.025) * rng.standard_normal(shape, dtype=np.float32))
    piece = Volume(image, np.diag([*new_spacing_mm, 1.0]))
    to_piece = piece.ijk_to_ras @ np.linalg.inv(volume.ijk_to_ras @ to_old)
    labels = [label_in(piece, transform_points(to_piece, old.path_ras), old.tip_outside) for old in case.needles]
    return LabelledScan(piece, [label for label in labels if label], mask)
