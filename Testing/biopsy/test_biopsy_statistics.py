import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from needlekit.biopsy.evidence import gather_evidence
from needlekit.biopsy.folds import TrainingSet, deal_folds
from needlekit.biopsy.imputation import impute, rubin
from needlekit.biopsy.inputs import FEATURES
from needlekit.biopsy.logistic import fit_logistic, slope_variances
from needlekit.biopsy.metrics import net_benefit, with_interval
from needlekit.biopsy.risk import UNIFORM, Beta, product
from needlekit.biopsy.simulate import invent_men


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_the_product_of_two_risks_agrees_with_the_closed_form():
    # Beta(a, b) times Beta(a + b, c) is Beta(a, b + c).
    risk = product(Beta(2, 9), Beta(11, 290))
    assert (risk.lower, risk.upper) == pytest.approx(stats.beta.interval(0.95, 2, 299), rel=0.005)
    assert risk.mean == pytest.approx(2 / 301)


def test_measures_agree_with_scikit_learn_also_with_ties(rng):
    scores = rng.random(300).round(1)
    outcome = rng.random(300) < scores
    references = {"auc": roc_auc_score, "average_precision": average_precision_score, "brier": brier_score_loss}
    for measure, reference in references.items():
        estimate, lower, upper = with_interval(measure, scores, outcome, np.arange(300))
        assert lower < estimate == pytest.approx(reference(outcome, scores))
        assert estimate < upper


def test_repeating_every_man_does_not_narrow_an_interval(rng):
    scores, outcome, men = rng.random(100), rng.random(100) < 0.3, np.arange(100)
    repeated = with_interval("auc", *(np.tile(each, 4) for each in (scores, outcome, men)))
    assert repeated == pytest.approx(with_interval("auc", scores, outcome, men))


def test_systematic_cores_for_all_have_no_net_benefit_at_the_prevalence():
    outcome = np.arange(100) < 20
    assert net_benefit(np.ones(100, bool), outcome, np.array([0.1, 0.2])) == pytest.approx([0.2 - 0.8 / 9, 0])


def test_the_penalised_logistic_fit_agrees_with_scikit_learn(rng):
    features = rng.normal(size=(200, 3)) * [1, 10, 0.1] + 5
    outcome = rng.random(200) < expit(features[:, 0] - 6)
    standard = stats.zscore(features)
    reference = LogisticRegression(C=1 / 3, tol=1e-10).fit(standard, outcome).decision_function(standard)
    assert fit_logistic(features, outcome, np.ones(200), 3.0).margin(features) == pytest.approx(reference, abs=1e-4)


def test_the_variance_of_a_log_odds_ratio_is_woolfs():
    exposed = np.repeat([0.0, 0, 1, 1], [40, 10, 25, 25])[:, None]
    outcome = np.repeat([False, True, False, True], [40, 10, 25, 25])
    fit = fit_logistic(exposed, outcome, np.ones(100), 1e-9)
    assert slope_variances(fit, exposed, outcome, np.arange(100)) == pytest.approx([1 / 40 + 1 / 10 + 2 / 25], rel=1e-4)


def test_rubins_rules_on_a_worked_example():
    estimate, variance, freedom = rubin(np.array([1.0, 2, 3]), np.array([2.0, 2, 2]))
    assert (estimate, variance, freedom) == pytest.approx((2, 2 + 4 / 3, 2 * (1 + 2 / (4 / 3)) ** 2))


def test_imputation_recovers_correlated_values_from_training_rows_alone(rng):
    truth = rng.normal(size=(400, 1)) + 0.2 * rng.normal(size=(400, 3))
    missing = rng.random(truth.shape) < [0.2, 0.2, 0]
    values, training = np.where(missing, np.nan, truth), np.arange(400) < 300
    sources = impute(values, training, seed=0)
    filled = values[sources, np.arange(3)]
    assert (filled[:, ~missing] == truth[~missing]).all()
    assert training[sources[:, missing]].all()
    assert np.std(filled[:, missing] - truth[missing]) < 0.45
    assert (filled[0] != filled[1]).any()


def test_held_out_men_have_no_influence_on_the_training_rows(rng):
    inputs = invent_men(120, rng)
    inputs[rng.random(inputs.shape) < 0.1] = np.nan
    training, outcome = np.arange(120) < 90, rng.random(120) < 0.3
    changed = np.where(training[:, None], inputs, inputs * 3)
    first, second = (
        TrainingSet(each, outcome, np.arange(120), FEATURES).split(training, 0)[0] for each in (inputs, changed)
    )
    assert np.array_equal(first.features, second.features)
    assert first.weights.sum() == pytest.approx(90)


def test_folds_keep_each_man_whole_and_share_out_the_events(rng):
    patients = rng.integers(100, size=300)
    folds = deal_folds(patients, patients < 20, 10, seed=0)
    assert all(len(set(folds[patients == man])) == 1 for man in set(patients))
    assert {len(set(patients[(folds == fold) & (patients < 20)])) for fold in range(10)} <= {1, 2}


def evidence_for_pirads_5(events, men, copies=1, **options):
    missed, patients = np.tile(np.arange(men) < events, copies), np.tile(np.arange(men), copies)
    return gather_evidence(np.full(men * copies, 5), missed, patients, (9, 1), **options).strata[2]


def test_the_published_rate_and_the_cohort_are_pooled_and_a_man_counts_once():
    assert evidence_for_pirads_5(2, 64)[0].missed == Beta(5 + 2, 195 + 62)
    assert evidence_for_pirads_5(3, 100, copies=3) == evidence_for_pirads_5(3, 100)


def test_a_correction_for_selection_adds_trials_and_no_events():
    assert evidence_for_pirads_5(4, 80, missed_rate=0.025)[0].missed == Beta(5 + 4, 195 + 156)


def test_the_published_rate_does_not_dilute_a_site_that_misses_more():
    assert evidence_for_pirads_5(12, 60)[0].missed == UNIFORM.after(12, 60)
    assert evidence_for_pirads_5(6, 128)[0].missed == UNIFORM.after(6, 128)


def test_a_higher_band_never_gets_a_lower_bound(rng):
    scores = np.append(np.full(12, 0.5), rng.random(888))
    uppers = [band.missed.risk.upper for band in evidence_for_pirads_5(12, 900, held_out_scores=scores)]
    assert uppers[0] < 0.02 < uppers[1] <= uppers[2] <= uppers[3]


AGAINST_XGBOOST = """
import numpy as np
from needlekit.biopsy.boosting import _matrix, boost
from needlekit.biopsy.folds import Sample
from needlekit.biopsy.logistic import Logistic, fit_logistic

rng = np.random.default_rng(0)
x = rng.normal(size=(600, 4)).round(1)
y = rng.random(600) < np.where((x[:, 0] > 0) & (abs(x[:, 1]) < 0.7), 0.8, 0.1)
sample = Sample(x, y, np.ones(600), np.arange(600), np.arange(600), tuple("abcd"))
baseline = fit_logistic(x, y, sample.weights, 1.0)
for monotone in (False, True):
    predictor, booster = boost(sample, baseline, monotone, 40)
    matrix = _matrix(sample, baseline)
    np.testing.assert_allclose(predictor.probability(x), booster.predict(matrix), atol=1e-5)
    shap = booster.predict(matrix, pred_contribs=True)[:, :-1]
    assert abs(shap).max() > 0.1
    np.testing.assert_allclose(predictor.leaves.contributions(x), shap, atol=1e-5)
rising = np.column_stack([np.linspace(-3, 3, 50), np.zeros((50, 3))])
assert (np.diff(predictor.probability(rising)) > 0).all()
"""


def test_scores_and_shap_values_without_xgboost_equal_xgboosts_own():
    # In a process of its own, since other tests load torch into this one.
    result = subprocess.run([sys.executable, "-c", AGAINST_XGBOOST], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
