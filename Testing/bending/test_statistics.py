"""Kriging, the screening, the cone and the stored regressors, each against a closed form or another implementation."""

import numpy as np
import pytest
from scipy import stats

from needlekit.bending import kriging
from needlekit.bending.cone import calibrate
from needlekit.bending.fitting import forest_weights, lstm_weights
from needlekit.bending.regressors import run_ffnn, run_forest, run_lstm
from needlekit.bending.screening import eliminate
from needlekit.bending.training import deal_folds
from needlekit.bending.validation import MethodErrors, winner


def noisy_arc(rng, curvature, noise):
    depths = 3.5 * np.arange(12)
    return np.column_stack([curvature * depths**2 / 2, 0 * depths, depths]) + rng.normal(0, noise, (12, 3))


def test_kriging_agrees_with_a_gaussian_process_built_by_integrating_curvature():
    shape = kriging.MeasuredShape(noisy_arc(np.random.default_rng(0), 0.004, 0.2))
    prior = np.zeros_like(kriging.FLAT_PRIOR)
    prior[1, 5, 7] = 1
    wanted = np.array([shape.tip_mm + 20])
    stations, fine = np.append(shape.stations_mm, wanted), np.arange(-25, 45, 0.1)
    levers = 0.1 * np.maximum(stations[:, None] - fine, 0)
    curvature = kriging.CURVATURE_PER_MM[7] ** 2 * np.exp(-np.abs(fine[:, None] - fine) / kriging.MEMORY_MM[1])
    any_line = 1e4 * (1 + np.outer(stations, stations))
    covariance = levers @ curvature @ levers.T + any_line + kriging.NOISE_MM[5] ** 2 * np.eye(len(stations))
    gains = np.linalg.solve(covariance[:-1, :-1], covariance[-1, :-1])
    curve = shape.fit(prior)
    assert curve.points(wanted) == pytest.approx(shape.line(wanted) + gains @ shape.offsets_mm, abs=1e-3)
    assert curve.variance_mm2(wanted) == pytest.approx(covariance[-1, -1] - gains @ covariance[-1, :-1], rel=1e-3)


def test_the_prior_learns_the_noise_of_the_contacts():
    rng = np.random.default_rng(1)
    prior = kriging.learn_prior([kriging.MeasuredShape(noisy_arc(rng, 0, 0.3)).likelihood() for _ in range(100)])
    assert np.exp(prior.sum(axis=(0, 2)) @ np.log(kriging.NOISE_MM)) == pytest.approx(0.3, rel=0.15)


def test_screening_keeps_one_of_two_copies_of_a_cause_and_drops_noise():
    rng = np.random.default_rng(2)
    cause, noise = rng.normal(size=(2, 3000))
    targets = cause + rng.normal(size=3000)
    p_values, r_squared = eliminate(np.column_stack([cause, noise, 2 * cause]), targets, np.arange(3000) // 100)
    assert (p_values < 0.05).tolist() == [True, False, False]
    assert r_squared == pytest.approx(0.5, abs=0.03)


def test_screening_counts_patients_and_not_millimetres():
    means = np.random.default_rng(3).normal(0.3, 1, 20)
    p_values, _ = eliminate(np.ones((2000, 1)), np.repeat(means, 100), np.repeat(np.arange(20), 100))
    assert p_values[0] == pytest.approx(stats.ttest_1samp(means, 0).pvalue)


def test_the_cone_finds_the_radius_that_holds_95_percent_of_gaussian_errors():
    rng = np.random.default_rng(4)
    distances = rng.uniform(5, 80, 6000)
    spreads = np.column_stack([distances**0, distances**2, distances**3, 0 * distances])
    deviation = np.sqrt(0.04 + 1e-5 * distances**3)
    cone = calibrate(spreads, distances, deviation * rng.rayleigh(size=6000), np.arange(6000), np.arange(6000) // 10)
    assert cone.radius_mm(spreads, distances) == pytest.approx(2.448 * deviation, rel=0.1)
    assert cone.reach_mm == pytest.approx(80, abs=1)


def test_the_cone_is_wider_when_a_patients_tracks_all_go_wrong_together():
    errors, tracks = np.sort(np.random.default_rng(6).rayleigh(size=300)), np.arange(300)
    together, apart = (
        calibrate(np.ones((300, 1)), np.ones(300), errors, tracks, cases).radius_mm(np.ones(1), np.ones(1))[0]
        for cases in (tracks // 10, tracks % 30)
    )
    assert np.mean(errors <= apart) == pytest.approx(0.95 * 301 / 300, abs=0.005)
    assert np.mean(errors <= together) == pytest.approx(0.95 * 31 / 30, abs=0.005)


def test_a_method_that_is_better_only_by_chance_does_not_win():
    def scores(*rows):
        return [MethodErrors(name, "test", 100, error, 0, p_value, 0, 0) for name, error, p_value in rows]

    assert winner(scores(("straight", 1.11, 1), ("forest", 1.09, 0.2)), "test") == "straight"
    assert winner(scores(("straight", 1.1, 1), ("ols", 0.9, 1e-3), ("forest", 0.8, 1e-3)), "test") == "forest"


def test_folds_hold_about_as_many_tracks():
    sizes = np.array([30, 2, 9, 9, 12, 14, 5, 9])
    assert np.ptp(np.bincount(deal_folds(sizes.tolist(), 3, np.random.default_rng(0)), sizes)) <= 3


@pytest.fixture
def rows():
    return np.random.default_rng(5).normal(size=(1500, 6, 4)).astype(np.float32)


def test_the_stored_forest_answers_as_scikit_learn_does(rows):
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(5, min_samples_leaf=4, random_state=0).fit(rows[:, 0], np.sin(rows[:, 0]).sum(1))
    assert run_forest(forest_weights(forest.estimators_), rows) == pytest.approx(forest.predict(rows[:, -1]), abs=1e-5)


def test_the_stored_network_learns_a_product(rows):
    from needlekit.bending.fitting import fit_ffnn

    targets = rows[..., 0] * rows[..., 1]
    weights = fit_ffnn(rows[:, :5].reshape(-1, 1, 4), targets[:, :5].ravel(), 2, 0)
    assert np.std(run_ffnn(weights, rows) - targets[:, -1]) < 0.3


def test_the_stored_lstm_answers_as_torch_does(rows):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    lstm, head = torch.nn.LSTM(4, 7, batch_first=True), torch.nn.Linear(7, 1)
    expected = head(lstm(torch.from_numpy(rows))[0][:, -1])[:, 0].detach().numpy()
    assert run_lstm(lstm_weights(lstm.state_dict() | head.state_dict()), rows) == pytest.approx(expected, abs=1e-5)
