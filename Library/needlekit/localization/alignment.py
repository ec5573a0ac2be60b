"""Aiming a traced curve more finely, from the voxels themselves.

Whatever the sequence, a needle's artefact has the same cross-section all along its shaft. So the best curve is the one
about which the voxels agree best on a single cross-section. That needs no model of the artefact, and no interpolation
between thick slices.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.curves import Curve
from needlekit.localization.planes import Planes
from needlekit.volume import Volume

DETAIL_MM = 0.8
"""What is coarser than this is mostly the tissue behind the needle, and is filtered out."""
CELL_MM, SMOOTHING_MM = 0.25, 0.35
SHORTEST_SHAFT_MM = 8.0
# How far the refiner's curve is expected to be off: at either end, and in its bow over 60 mm.
TILT_MM, BOW_MM = 0.3, 0.35
# Neighbouring voxels share their texture, so each tells less than its scatter suggests.
NOISE_FACTOR = 1.5
ROUNDS = 4
LIKENESS = (0.3, 0.55)
"""Below this range the fit has lined up noise or streaks, and is not used. Above it, it is used in full."""


@dataclass(frozen=True, eq=False)
class Shaft:
    """The voxels around a curve, short of the bloom at its tip."""

    detail: Array
    across_mm: Array
    """[2, voxel], from the curve."""
    along_mm: Array


class CrossSection:
    """Local means over the plane across a curve, of values that are scattered on it."""

    def __init__(self, across_mm: Array, weights: Array) -> None:
        self.places = (across_mm - across_mm.min()) / CELL_MM + 2
        self.side, self.weights = int(self.places.max()) + 4, weights
        self.cells = np.ravel_multi_index(tuple(np.rint(self.places).astype(int)), (self.side, self.side))
        self.density = self.spread(weights) + 0.01

    def spread(self, values: Array) -> Array:
        sums = np.bincount(self.cells, values, self.side**2).reshape(self.side, self.side)
        return ndimage.gaussian_filter(sums, SMOOTHING_MM / CELL_MM, mode="constant")

    def picture(self, values: Array) -> Array:
        return self.spread(self.weights * values) / self.density

    def at_voxels(self, picture: Array) -> Array:
        return ndimage.map_coordinates(picture, self.places, order=1)

    def unexplained(self, values: Array) -> Array:
        return values - self.at_voxels(self.picture(values))


def align(volume: Volume, curve: Curve, radius_mm: float) -> Curve:
    """The curve turned and bent. `radius_mm` is the void's."""
    first_mm, last_mm = curve.start_mm + 1, curve.end_mm - radius_mm - 3
    if last_mm - first_mm < SHORTEST_SHAFT_MM:
        return curve
    sideways = Planes.along(volume, curve.centre, curve.axis).axes[:2]
    shaft = gather(volume, replace(curve, start_mm=first_mm, end_mm=last_mm), sideways, min(radius_mm + 2, 10))
    if not shaft.detail.size:  # It runs between thick slices.
        return curve
    half_mm = (last_mm - first_mm) / 2

    def tilt_and_bow(along_mm: Array) -> Array:
        share = (along_mm - first_mm) / half_mm - 1
        return np.array([share, share**2 - 1 / 3])

    shapes = tilt_and_bow(shaft.along_mm)
    prior = np.diag(np.repeat([TILT_MM, BOW_MM * (half_mm / 30) ** 2], 2) ** -2)
    moves_mm, weights = np.zeros((2, 2)), np.ones(len(shaft.detail))
    for _ in range(ROUNDS):
        section = CrossSection(shaft.across_mm - moves_mm.T @ shapes, weights)
        picture = section.picture(shaft.detail)
        residuals = shaft.detail - section.at_voxels(picture)
        slopes = np.array([section.at_voxels(slope) for slope in np.gradient(picture, CELL_MM)])
        # A move that another cross-section would explain as well, such as a tilt within one slice, is left alone.
        effects = np.array([section.unexplained(-shape * slope) for shape in shapes for slope in slopes])
        scatter = 1.48 * np.median(np.abs(residuals)) + 1e-3
        weights = 1 / (1 + (residuals / (1.3 * scatter)) ** 2)
        weighted = effects * weights / (NOISE_FACTOR * scatter) ** 2
        step = np.linalg.solve(weighted @ effects.T + prior, weighted @ residuals - prior @ moves_mm.ravel())
        moves_mm += step.reshape(2, 2)

    trust = np.interp(likeness(replace(shaft, across_mm=shaft.across_mm - moves_mm.T @ shapes)), LIKENESS, [0, 1])
    stations = curve.stations_mm()
    shifts = trust * tilt_and_bow(stations).T @ moves_mm @ sideways
    return replace(curve, coefficients=curve.coefficients + polynomial.polyfit(stations, shifts - shifts.mean(0), 2))


def likeness(shaft: Shaft) -> float:
    """The correlation of each third of the shaft with the cross-section of the other two."""
    thirds = np.digitize(shaft.along_mm, np.quantile(shaft.along_mm, [1 / 3, 2 / 3]))
    expected = np.zeros(len(thirds))
    for third in range(3):
        others = CrossSection(shaft.across_mm, (thirds != third).astype(float))
        expected += (thirds == third) * others.at_voxels(others.picture(shaft.detail))
    return float(expected @ shaft.detail / (np.linalg.norm(expected) * np.linalg.norm(shaft.detail) + 1e-9))


def gather(volume: Volume, curve: Curve, sideways: Array, reach_mm: float) -> Shaft:
    box = volume.cropped(curve.at(curve.stations_mm()), reach_mm + 2)
    detail = box.voxels - ndimage.gaussian_filter(box.voxels, (0, *DETAIL_MM / volume.spacing_mm[1::-1]))
    axes = np.vstack([sideways, curve.axis])
    steps = np.column_stack([axes @ box.ijk_to_ras[:3, :3], axes @ (box.ijk_to_ras[:3, 3] - curve.centre)])
    k, j, i = (index.astype(np.float32) for index in np.indices(detail.shape, sparse=True))
    u, v, along = (a * i + b * j + (c * k + start) for a, b, c, start in steps.tolist())
    for offset, (constant, slope, bend) in zip((u, v), (sideways @ curve.coefficients.T).tolist(), strict=True):
        offset -= constant + along * (slope + along * bend)
    near = (u * u + v * v < reach_mm**2) & (along > curve.start_mm) & (along < curve.end_mm)
    return Shaft(detail[near], np.array([u[near], v[near]]), along[near])
