"""The two steps that need no network, on voids that are drawn here."""

import numpy as np
import pytest
from scipy import ndimage

from needlekit.arrays import unit
from needlekit.localization.alignment import align
from needlekit.localization.curves import Curve
from needlekit.localization.grids import prepare
from needlekit.localization.thin_lines import find_thin_lines
from needlekit.volume import Volume

SHAPE, SPACING = (16, 128, 128), np.array([0.75, 0.75, 3])


def scan_with(start, end, radius_mm, depth, seed=0):
    """A lopsided void in grainy tissue, averaged over five depths in each slice."""
    rng = np.random.default_rng(seed)
    grain = ndimage.gaussian_filter(rng.normal(size=SHAPE), (0, 1.5, 1.5))
    places = np.moveaxis(np.indices(SHAPE)[::-1], 0, -1) * SPACING - start
    ratios, way = [], unit(np.subtract(end, start))
    for height_mm in np.linspace(-1.2, 1.2, 5):
        shifted = places + np.array([0, 0, height_mm])
        across = shifted - (shifted @ way).clip(None, np.linalg.norm(np.subtract(end, start)))[..., None] * way
        ratios.append(
            1 - depth * np.exp(-(((across**2).sum(-1) / radius_mm**2) ** 2)) * (1 - 0.2 * (across[..., 0] > 0))
        )
    voxels = np.exp(0.2 * grain / grain.std()) * np.mean(ratios, 0) + rng.normal(0, 0.02, SHAPE)
    return prepare(Volume(np.pad(voxels[1:], ((1, 0), (0, 0), (0, 0))).clip(0), np.diag([*SPACING, 1])))


def degrees_off(curve, start, end):
    chord = unit(curve.at(curve.end_mm) - curve.at(curve.start_mm))
    return np.degrees(np.arccos(min(abs(chord @ unit(np.subtract(end, start))), 1)))


@pytest.mark.parametrize(("start", "end"), [([10, 20, 12], [70, 50, 30]), ([40, 40, 4], [52, 47, 43])])
def test_a_curve_that_is_a_degree_off_is_turned_onto_the_void(start, end):
    error = 0.009 * np.linalg.norm(np.subtract(end, start)) * unit(np.cross(np.subtract(end, start), [0.3, 1, 1]))
    rough = Curve.line(start - error, end + error)
    assert degrees_off(rough, start, end) > 1
    assert degrees_off(align(scan_with(start, end, 2, 0.9).fine, rough, 2), start, end) < 0.4


def test_a_curve_with_no_void_around_it_is_left_alone():
    start, end = np.array([10.0, 20, 12]), np.array([70.0, 50, 30])
    assert degrees_off(align(scan_with(start, end, 2, 0).fine, Curve.line(start, end), 2), start, end) < 1e-4


def test_a_curve_between_two_thick_slices_is_left_alone():
    scan = Volume(np.random.default_rng(0).normal(size=(2, 60, 60)).astype(np.float32), np.diag([1.0, 1, 8, 1]))
    curve = Curve.line(np.array([5.0, 30, 4]), np.array([50.0, 30, 4]))
    assert align(scan, curve, 1) is curve


@pytest.mark.parametrize("seed", range(3))
def test_specks_in_line_across_the_slices_are_the_first_candidate_with_no_help_from_the_finder(seed):
    start, end = np.array([30.0, 60, 0]), np.array([45.0, 52, 42])
    scan = scan_with(start, end, 0.9, 0.7, seed)
    first, *_ = find_thin_lines(scan.detail, Volume(np.full_like(scan.coarse.voxels, 0.02), scan.coarse.ijk_to_ras), 5)
    assert degrees_off(first, start, end) < 3
    assert first.distance_mm((start + end) / 2) < 1


def test_a_scan_with_no_spots_has_no_thin_lines():
    assert find_thin_lines(np.zeros((1, 40, 40), np.float32), Volume(np.zeros((1, 20, 20)), np.eye(4)), 5) == []
