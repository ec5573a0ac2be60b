from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, poisson

from needlekit.arrays import no_progress
from needlekit.errors import InputError
from needlekit.probing import likelihood, sharpness, wording
from needlekit.probing.analysis import Settings, analyse
from needlekit.probing.forward import HalfSpace, Sheet, load_table, refined
from needlekit.probing.layout import PointLayout
from needlekit.probing.measurements import Measurements, read_measurements
from needlekit.probing.posterior import probability_map
from needlekit.probing.prior import EXPECTED_COUNT, NodulePrior
from needlekit.probing.sampler import NoduleDraws, sample
from needlekit.probing.scores import score, voxel_places
from needlekit.probing.search import BestFit, InverseProblem, search
from needlekit.probing.simulate import grid_points, simulate

GRID = grid_points(7, 6, 6.0)
FINE = grid_points(13, 11, 3.0)
ROW = grid_points(19, 1, 2.0)
ONE = (-7, 4, 3, 12, 3)


def in_sheet(*nodules):
    model = Sheet(ROW)
    return Measurements(ROW, np.exp(model.backgrounds[0] + model.rise(np.array(nodules, float)).sum(0)), 8.0, 2.0)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_a_nodule_is_found_with_its_place_size_and_the_tissues_stiffness():
    analysis = analyse(simulate(GRID, [ONE], modulus_kpa=40))
    (nodule,) = analysis.found
    assert (nodule.x_mm, nodule.y_mm) == pytest.approx(ONE[:2], abs=0.7)
    assert holds(nodule.depth_interval_mm, 3) and holds(nodule.diameter_interval_mm, 12)
    assert np.ptp(nodule.diameter_interval_mm) < 5
    assert analysis.tissue_modulus_kpa == pytest.approx(40, rel=0.08)
    assert analysis.noise == pytest.approx(0.01, rel=0.4)
    assert analysis.unexplained is None


def test_three_nodules_are_told_apart():
    truth = np.array([(-11, 7, 2, 10, 3), (10, -8, 3, 11, 40), (9, 9, 3, 12, 4)])
    found = analyse(simulate(FINE, truth)).found
    places = np.array(sorted((nodule.x_mm, nodule.y_mm) for nodule in found))
    assert places == pytest.approx(truth[truth[:, 0].argsort(), :2], abs=1)


def test_noise_and_a_trend_are_not_taken_for_nodules():
    assert not any(analyse(simulate(GRID, [], noise=0.03, trend=0.1, seed=seed)).found for seed in range(6))


def test_a_peak_too_sharp_for_any_sphere_is_not_read_as_one_nodule_inside_another():
    measured = simulate(FINE, [(0, 0, 0.5, 16, 100), (0, 0, 0.5, 8, 100)])
    assert len(analyse(measured).found) == 1


def test_when_the_probe_is_not_given_the_intervals_allow_for_another():
    measured = simulate(FINE, [(0, 0, 2, 10, 8)], probe_diameter_mm=6.3, indentation_mm=2, noise=0.005)
    (guessed,) = analyse(replace(measured, probe_diameter_mm=None, indentation_mm=None)).found
    (wrong,) = analyse(replace(measured, probe_diameter_mm=2, indentation_mm=8)).found
    assert holds(guessed.depth_interval_mm, 2) and holds(guessed.diameter_interval_mm, 10)
    assert not (holds(wrong.depth_interval_mm, 2) and holds(wrong.diameter_interval_mm, 10))


def test_a_shape_that_no_sphere_fits_gets_no_intervals():
    measured = simulate(FINE, [(0, 0, 0.5, 14, 100)])
    analysis = analyse(replace(measured, forces_n=measured.forces_n * np.where(np.hypot(*FINE.T) < 1, 8, 1)))
    assert analysis.found[0].diameter_interval_mm is None and "roughly" in wording.answer(analysis)


def test_one_bad_reading_is_not_a_certain_nodule():
    plain = simulate(GRID, [])
    analysis = analyse(replace(plain, forces_n=plain.forces_n * np.where(np.arange(42) == 17, 1.5, 1)))
    assert not analysis.found and not analysis.outline.voxels.any()
    assert "x 0.0, y -3.0" in analysis.notes[0] and "bad reading" in analysis.notes[0]


def test_a_nodule_too_deep_to_feel_lies_within_what_is_said_to_be_missable():
    analysis = analyse(simulate(GRID, [(0, 0, 22, 10, 2.5)]))
    felt = analysis.detectability
    assert not analysis.found and "does not rule out" in wording.answer(analysis)
    assert felt.everywhere_mm[0] < 12 and np.isinf(felt.everywhere_mm[felt.depths_mm == 22]).all()
    noisier = analyse(simulate(GRID, [], noise=0.04)).detectability
    assert noisier.typical_mm[0] > felt.typical_mm[0] + 1


def test_a_ridge_is_not_passed_off_as_round_nodules():
    plain = simulate(FINE, [])
    analysis = analyse(replace(plain, forces_n=plain.forces_n * (1 + 0.3 * np.exp(-((FINE[:, 1] / 3) ** 2)))))
    assert analysis.unexplained and "do not explain" in wording.answer(analysis)


@settings(max_examples=3)
@given(st.floats(-200, 200), st.floats(0, 80), st.sampled_from([1e-3, 1e3]), st.sampled_from(["posterior", "paper"]))
def test_moving_or_turning_a_row_and_changing_the_unit_of_force_change_nothing(shift_mm, turn_deg, factor, method):
    measured = simulate(ROW, [(4, 0, 3, 12, 3)], noise=0.003, trend=0)
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    turn = np.array([[cos, sin], [-sin, cos]])
    moved = replace(measured, points_mm=ROW @ turn + shift_mm, forces_n=factor * measured.forces_n)
    before, after = (analyse(case, Settings(method)).found[0] for case in (measured, moved))
    assert after.centre_mm[:2] == pytest.approx(before.centre_mm[:2] @ turn + shift_mm, abs=0.5)
    assert (after.depth_mm, after.diameter_mm) == pytest.approx((before.depth_mm, before.diameter_mm), abs=0.6)


def test_the_3d_model_has_no_scale_of_its_own_and_measures_along_a_slope():
    nodule = np.array([[1.0, 2, 3, 9, 5]])
    rise = HalfSpace(GRID, 4, 2).rise(nodule)
    assert HalfSpace(2 * GRID, 8, 4).rise(nodule * (2, 2, 2, 2, 1)) == pytest.approx(rise, abs=1e-5)
    tilted = HalfSpace(GRID * (0.8, 1), 4, 2, slope=np.array([0.75, 0]))
    assert tilted.rise(nodule * (0.8, 1, 1, 1, 1)) == pytest.approx(rise, abs=1e-5)


@pytest.mark.parametrize("points_mm", [GRID, grid_points(16, 14, 2.0)])
def test_the_likelihood_ranks_textures_as_dense_gaussians_do(points_mm):
    apart_mm, count, strength = cdist(points_mm, points_mm), len(points_mm), 9
    trend, swell, scaled = (
        np.exp(-(apart_mm**2) / 2 / 45**2),
        np.exp(-(apart_mm**2) / 2 / 20**2),
        apart_mm * 3**0.5 / 10,
    )
    textures = [trend, 0.7 * trend + 0.3 * swell, 0.6 * trend + 0.4 * (1 + scaled) * np.exp(-scaled)]
    forces = np.log(simulate(points_mm, [ONE]).forces_n)
    first = likelihood.Likelihood(HalfSpace(points_mm, 2, 8), forces)
    model = first.with_all_modes()
    variances = model._noise_variances(model.white_data[None]).reshape(3, -1)[:, strength]
    quick = model._log_weights.reshape(3, -1)[:, strength] - np.log(likelihood.TEXTURE_PRIOR)
    quick -= (count - 1) / 2 * (np.log(variances) - likelihood.MIN_NOISE**2 / variances)
    differences = np.diff(np.eye(count), axis=0)
    covariances = (np.eye(count) + likelihood.STRENGTHS[strength] ** 2 * texture for texture in textures)
    dense = [
        multivariate_normal(cov=variance * differences @ covariance @ differences.T).logpdf(differences @ forces)
        for variance, covariance in zip(variances, covariances, strict=True)
    ]
    assert np.ptp(dense - quick) < 0.002


def test_tables_are_refined_as_by_scipys_natural_spline():
    known, wanted, table = np.geomspace(1, 9, 7), np.linspace(1, 9, 20), np.random.default_rng(0).random((3, 7))
    expected = CubicSpline(known, table, axis=1, bc_type="natural")(wanted)
    assert refined(table, 1, known, wanted) == pytest.approx(expected, abs=1e-5)


def test_forces_with_a_steep_trend_and_no_noise_do_not_upset_single_precision():
    for nodules in ([], [ONE]):
        analysis = analyse(simulate(grid_points(18, 14, 2.0), nodules, noise=0, trend=0.2))
        assert len(analysis.found) == len(nodules) and analysis.noise < 0.002
    assert holds(analysis.found[0].diameter_interval_mm, 12)


def test_the_chains_give_the_intervals_that_importance_sampling_does():
    forward, prior = HalfSpace(GRID, 2, 8), NodulePrior.around(GRID, np.full(2, 10.0), 0.3)
    forces, random = np.log(simulate(GRID, [(2, 1, 6, 13, 2.5)], seed=2).forces_n), np.random.default_rng(0)
    problem, best, more = search(forward, prior, forces, random, no_progress)
    draws = sample(problem, best, more, random, no_progress)
    alone = draws.nodules[draws.present & (draws.present.sum(1) == 1)[:, None]]
    wide = multivariate_normal(best.normals[0], 6 * best.covariance, seed=0)
    normals = wide.rvs(60_000)
    log_weights = problem.log_posterior(normals[:, None]) - wide.logpdf(normals)
    weights = np.exp(log_weights - log_weights.max())
    exact = np.percentile(prior.nodules(normals), (5, 95), axis=0, weights=weights, method="inverted_cdf")
    errors = (np.percentile(alone, (5, 95), axis=0) - exact) / np.ptp(exact, axis=0)
    assert np.abs(errors[:, :4]).max() < 0.15


def test_under_a_sparse_row_the_chains_hold_as_many_faint_nodules_as_sampling_the_prior_gives():
    row, random, errors = grid_points(7, 1, 6.0), np.random.default_rng(0), []
    forward, prior = Sheet(row), NodulePrior.around(row, np.array([3.0, 0.0]), 1.0)
    sets = [random.normal(size=(draws, count, 5)) for count, draws in enumerate((1, 30_000, 30_000))]
    for seed, (x, depth, diameter) in enumerate([(-5, 8, 12), (6, 11, 20), (0, 7, 10), (0, 12, 16), (-8, 10, 18)]):
        noise = np.random.default_rng(seed).normal(0, 0.01, len(row))
        forces = forward.backgrounds[0] + forward.rise(np.array([[x, 0, depth, diameter, 2.5]]))[0] + noise
        problem, best, more = search(forward, prior, forces, random, no_progress)
        counts = [sample(problem, best, more, random, no_progress, is_row=True).present.sum(1) for _ in range(3)]
        evidence = [np.exp(problem.log_posterior(each) + (each**2).sum((1, 2)) / 2).mean() for each in sets]
        exact = evidence * poisson(EXPECTED_COUNT).pmf(range(3))
        errors.append(np.mean(counts) - exact @ np.arange(3) / exact.sum())
    assert abs(np.mean(errors)) < 0.03


def test_where_nothing_can_be_felt_the_sampler_gives_back_the_prior():
    forward, prior = HalfSpace(GRID + 5000, 2, 8), NodulePrior.around(10 * GRID, np.zeros(2), 1.0)
    problem = InverseProblem(forward, prior, likelihood.Likelihood(forward, np.log(simulate(GRID, []).forces_n)))
    none, lopsided = BestFit(np.zeros((0, 5)), np.zeros((0, 0)), 0), BestFit(np.ones((1, 5)), np.eye(5) / 4, 0)
    draws = sample(problem, none, lopsided, np.random.default_rng(0), no_progress)
    expected = poisson(EXPECTED_COUNT).pmf(range(3))
    assert np.bincount(draws.present.sum(1)) / len(draws.present) == pytest.approx(expected / expected.sum(), abs=0.05)
    assert draws.nodules[draws.present][:, 2:4].mean(0) == pytest.approx((15.5, 13.5), abs=1.2)


def test_the_map_of_a_certain_sphere_has_its_volume_and_centre():
    layout = PointLayout.of(GRID)
    axes = layout.map_axes(is_flat=False)
    volume = layout.volume(probability_map(NoduleDraws(np.array([[ONE]], float), np.ones((1, 1), bool)), axes), axes)
    assert volume.voxels.sum() * volume.spacing_mm.prod() == pytest.approx(np.pi / 6 * 12**3, rel=0.03)
    assert voxel_places(volume)[volume.voxels > 0].mean(0) == pytest.approx((-7, 4, 9), abs=0.1)


def test_in_the_papers_setting_the_default_halves_the_outlines_error():
    errors = {"paper": 0.0, "posterior": 0.0}
    for x, top, size in ((3, 4, 9), (-8, 11, 20), (10, 7, 14)):
        for method in errors:
            analysis = analyse(in_sheet((x, 0, top, size, 2.5)), Settings(method, "2d"))
            across, _, depth = np.moveaxis(voxel_places(analysis.probability), -1, 0)
            errors[method] += 1 - score(analysis, np.hypot(across - x, depth - top - size / 2) < size / 2).dice
    assert errors["posterior"] < errors["paper"] / 2


def test_sharpness_is_relative_height_over_width_at_half_height():
    x_mm = np.arange(-30, 31.0)
    (place,), (ratio,) = sharpness.peaks(x_mm, 7 * (1 + 0.2 * np.exp(-0.5 * ((x_mm - 2) / 4) ** 2)))
    assert (place, ratio) == pytest.approx((2, 0.2 / (2.3548 * 4)), rel=0.005)


def test_the_groups_are_about_the_papers_size_and_sharper_ones_are_shallower():
    sizes = np.bincount(np.digitize(load_table("groups")["sharpness"], sharpness.GROUP_EDGES))
    assert sizes.sum() == 2500 and sizes == pytest.approx(sharpness.PAPER_GROUP_SIZES, rel=0.3)
    assert np.all(np.diff([np.median(sharpness.group(number).depths_mm) for number in range(1, 7)]) < 0)


def test_the_papers_map_follows_appendix_b_along_both_axes():
    group, random = sharpness.group(3), np.random.default_rng(0)
    tops, sizes = random.choice(group.depths_mm, 20_000), random.choice(group.diameters_mm, 20_000)
    depths_mm, offsets_mm = np.array([5.0, 12, 20, 27]), np.array([6.0, 8, 10])
    inside = [np.mean((tops <= depth) & (depth <= tops + sizes)) for depth in depths_mm]
    assert group.section(np.zeros(1), depths_mm)[:, 0] == pytest.approx(inside, abs=0.03)
    widest = group.section(offsets_mm, group.along_mm).max(0)
    assert widest == pytest.approx([np.mean(sizes / 2 >= offset) for offset in offsets_mm], abs=0.03)


def test_the_papers_method_sees_two_peaks_in_a_row_and_one_nodule_across_rows():
    found = analyse(in_sheet((-11, 0, 4, 10, 2.5), (11, 0, 5, 10, 2.5)), Settings("paper", "2d")).found
    assert sorted(nodule.x_mm for nodule in found) == pytest.approx([-11, 11], abs=4)
    scattered = FINE + np.random.default_rng(0).uniform(-1, 1, FINE.shape)
    regular, irregular = (analyse(simulate(at, [ONE], noise=0, trend=0), Settings("paper")) for at in (FINE, scattered))
    assert len(regular.found) == 1
    for nodule in (regular.found[0], irregular.found[0]):
        assert (nodule.x_mm, nodule.y_mm) == pytest.approx(ONE[:2], abs=3)


def test_the_2d_model_refuses_what_it_was_not_solved_for():
    for measured in (simulate(GRID), simulate(ROW, probe_diameter_mm=6), simulate(2 * ROW)):
        with pytest.raises(InputError, match="Use the 3D model"):
            analyse(measured, Settings(model="2d"))


def test_both_inclusions_of_the_real_phantom_are_found_and_no_third(real_data):
    measured = read_measurements(real_data / "palpation" / "phantom_two_inclusions.csv")
    found = sorted(analyse(measured, Settings(probe_diameter_mm=6.3)).found, key=lambda nodule: nodule.y_mm)
    assert len(found) == 2
    assert np.linalg.norm([nodule.centre_mm[:2] for nodule in found] - np.array([(-8, 28), (-8, 57)]), axis=1).max() < 3
