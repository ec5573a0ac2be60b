"""Forces as a real rig gives them, where a confident wrong answer is near."""

from dataclasses import replace

import numpy as np
import pytest

from needlekit.probing import likelihood, posterior, wording
from needlekit.probing.analysis import Settings, analyse
from needlekit.probing.fem import models
from needlekit.probing.forward import HalfSpace
from needlekit.probing.measurements import Measurements, measurements_from_rows, read_measurements
from needlekit.probing.simulate import as_columns, grid_points, simulate

GRID = grid_points(7, 6, 6.0)
FINE = grid_points(13, 11, 3.0)


def from_table(measured, **columns):
    columns = as_columns(measured) | columns
    return analyse(measurements_from_rows([list(columns), *np.column_stack(list(columns.values())).tolist()], "Table"))


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_a_nodule_beyond_the_edge_of_the_grid_is_not_pulled_under_it():
    (nodule,) = analyse(simulate(FINE, [(25, 0, 1, 14, 4)])).found
    assert holds(nodule.x_interval_mm, 25) and holds(nodule.depth_interval_mm, 1)


def test_a_nodule_beside_a_row_is_one_nodule_whose_intervals_allow_for_that():
    analysis = analyse(simulate(grid_points(19, 1, 2.0), [(0, 5, 2, 14, 5)], noise=0.003))
    (nodule,) = analysis.found
    assert holds(nodule.y_interval_mm, 5) and holds(nodule.depth_interval_mm, 2)
    assert "second row" in " ".join(analysis.notes)


def test_a_saturated_sensor_does_not_split_or_widen_a_nodule():
    for points in (GRID, FINE):
        measured = simulate(points, [(0, 0, 2, 14, 8)])
        limit_n = np.sort(measured.forces_n)[-len(points) // 8]
        analysis = from_table(measured, force_n=np.minimum(measured.forces_n, limit_n))
        (nodule,) = analysis.found
        assert holds(nodule.diameter_interval_mm, 14) and "saturated" in analysis.notes[0]


def test_a_nodule_that_only_saturated_presses_felt_is_not_passed_over():
    measured = simulate(GRID, [])
    analysis = from_table(measured, force_n=np.where(np.isin(np.arange(42), (16, 17, 23)), 2.0, measured.forces_n))
    assert wording.answer(analysis).startswith("The sensor saturated at x -6, y -3")


def test_a_coarse_sensors_last_digit_is_not_a_nodule():
    forces_n = np.where(np.isin(np.arange(42), (16, 17)), 0.31, 0.30)
    assert not from_table(simulate(GRID, []), force_n=forces_n).found


def test_one_slip_of_the_probe_does_not_hide_a_nodule():
    measured = simulate(GRID, [(8, 5, 4, 10, 2.5)])
    assert len(from_table(measured, force_n=measured.forces_n * np.where(np.arange(42) == 15, 0.5, 1)).found) == 1


def test_deep_presses_that_stopped_short_together_are_not_a_nodule():
    at_2_mm, at_4_mm = (models.half_space(depth).plain.force for depth in (2.0, 4.0))
    measured, short = simulate(FINE, [], indentation_mm=4), np.hypot(*FINE.T) < 5
    forces_n = measured.forces_n * np.where(short, at_2_mm / at_4_mm, 1)
    analysis = from_table(measured, force_n=forces_n, indentation_mm=np.where(short, 2.0, 4.0))
    assert analysis.measured_n == pytest.approx(measured.forces_n, rel=0.03) and not analysis.found


def test_what_lies_between_distant_rows_is_said_to_be_missable():
    analysis = analyse(simulate(grid_points(25, 3, 1.5) * (1, 10), [(0, 7.5, 2, 8, 2.5)]))
    assert not analysis.found and analysis.detectability.everywhere_mm[0] > 8


def test_with_the_indentation_unknown_the_limits_are_those_of_the_shallower_press():
    measured = simulate(GRID, [], indentation_mm=2)
    known, guessed = analyse(measured), analyse(replace(measured, indentation_mm=None))
    assert wording.limits(guessed) == wording.limits(known)


def test_a_nodule_just_under_even_odds_never_takes_the_place_of_one_just_over(monkeypatch):
    summary = posterior._summary

    def barely(members, _probability, layout):
        return summary(members, 0.499 if np.median(members[:, 0]) < 0 else 0.501, layout)

    monkeypatch.setattr(posterior, "_summary", barely)
    analysis = analyse(simulate(FINE, [(-10, 0, 1, 10, 3), (10, 0, 5, 12, 5)]))
    assert analysis.found == analysis.nodules[:1] and analysis.found[0].x_mm > 0


@pytest.mark.parametrize("beside_mm", [0, 5, -8, 11])
def test_a_rows_intervals_hold_a_shallow_nodule_however_far_beside_it(beside_mm):
    (found,) = analyse(simulate(grid_points(19, 1, 2.0), [(2, beside_mm, 1, 18, 5)], noise=0.003)).found
    assert found.y_interval_mm[0] < beside_mm < found.y_interval_mm[1] < 16
    assert found.depth_interval_mm[0] < 1 < found.depth_interval_mm[1]


def test_the_answer_itself_says_how_large_a_nodule_could_have_been_missed():
    clear, noisy = (analyse(simulate(grid_points(7, 6, 6.0), [], noise=noise)) for noise in (0.01, 0.2))
    assert "even a 25 mm one, at any depth" in wording.answer(noisy)
    felt = clear.detectability
    assert (
        f"any size that is deeper than {felt.depths_mm[np.isfinite(felt.everywhere_mm)][-1]:.0f} mm"
        in wording.answer(clear)
    )


def test_two_nodules_that_each_hide_the_other_are_both_found():
    """The forces are the 2D finite-element model's, over nodules at -11 and 11 mm."""
    left = [8.404, 9.241, 9.9213, 10.0092, 9.8264, 9.6322, 9.5168, 9.4534, 9.4392, 9.461]
    right = [9.518, 9.6044, 9.7132, 9.8478, 9.9662, 9.9608, 9.7326, 9.2148, 8.5056]
    row = Measurements(grid_points(19, 1, 2.0), np.array(left + right), 8.0, 2.0)
    found = analyse(row, Settings("posterior", "2d")).found
    assert sorted(nodule.x_mm for nodule in found) == pytest.approx([-11, 11], abs=1)
    assert min(nodule.probability for nodule in found) > 0.9


def on_patchy_tissue(points_mm, nodules, seed):
    return simulate(points_mm, nodules, 6.3, 2.0, noise=0.02, seed=seed, patches=0.06)


def test_the_quick_likelihood_does_not_change_the_real_phantoms_limits(real_data, monkeypatch):
    measured = read_measurements(real_data / "palpation" / "phantom_two_inclusions.csv")
    settings = Settings(probe_diameter_mm=6.3, detectable_contrast=4)
    quick = analyse(measured, settings)
    monkeypatch.setattr(likelihood, "FEW_MODES", 1000)
    whole = analyse(measured, settings)
    assert quick.noise == pytest.approx(whole.noise, rel=0.02)
    assert quick.detectability.typical_mm[0] == pytest.approx(whole.detectability.typical_mm[0], rel=0.05)


def test_on_patchy_tissue_a_nodule_of_the_size_said_to_be_detectable_is_found():
    points_mm, found = grid_points(13, 11, 3.0), []
    for seed in range(14):
        sizes = analyse(on_patchy_tissue(points_mm, [], seed)).detectability.map_mm
        place = (*np.random.default_rng(seed).uniform(-14, 14, 2), 2)
        if (size_mm := float(sizes.sample(place, nearest=True))) <= 25:
            found.append(bool(analyse(on_patchy_tissue(points_mm, [(*place, size_mm, 2.5)], seed)).found))
    assert len(found) >= 6 and all(found)


@pytest.mark.parametrize("place_mm", [(8.6, 70), (11.3, 49.3), (-20, 30)])
def test_the_misfit_over_the_real_phantoms_inclusions_does_not_hide_a_third(real_data, place_mm):
    measured = read_measurements(real_data / "palpation" / "phantom_two_inclusions.csv")
    rise = HalfSpace(measured.points_mm, 6.3, 2.0).rise(np.array([[*place_mm, 2, 14, 4]]))[0]
    found = analyse(replace(measured, forces_n=measured.forces_n * np.exp(rise)), Settings(probe_diameter_mm=6.3)).found
    assert min(np.linalg.norm(nodule.centre_mm[:2] - place_mm) for nodule in found) < 3
