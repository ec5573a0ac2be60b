"""The two XGBoost models: NeedleKit's, boosted from a logistic baseline, and the paper's."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.folds import Sample, deal_folds
from needlekit.biopsy.logistic import Logistic, fit_logistic, log_losses
from needlekit.biopsy.model import Predictor
from needlekit.biopsy.trees import Leaves
from needlekit.errors import InputError, require

if sys.platform == "darwin" and "torch" in sys.modules:
    raise InputError("On macOS, XGBoost can crash a Python that has loaded torch. Train with: needlekit score-train")
xgboost = require("xgboost", "biopsy")

INNER_FOLDS = 5
PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
ROUNDS = (5, 10, 20, 40, 80)
COMMON = {"objective": "binary:logistic", "nthread": 1, "max_bin": 32, "verbosity": 0}
CAUTIOUS = {"max_depth": 2, "eta": 0.1, "min_child_weight": 3, "lambda": 5}
MIN_EVENTS_FOR_FREE_SHAPES = 60
PAPER_GRID = [
    {"max_depth": depth, "eta": rate, "min_child_weight": weight}
    for depth, rate, weight in product((2, 4, 6), (0.1, 0.3), (1, 5))
]
PAPER_ROUNDS = (10, 20, 40, 80)


def _matrix(sample: Sample, baseline: Logistic | None = None) -> Any:
    margin = baseline.margin(sample.features) if baseline else None
    return xgboost.DMatrix(sample.features, sample.outcome, weight=sample.weights, base_margin=margin, nthread=1)


def _train(settings: dict[str, Any], matrix: Any, rounds: int) -> Any:
    booster = xgboost.Booster(COMMON | settings, [matrix])
    for iteration in range(rounds):
        booster.update(matrix, iteration)
    return booster


def _staged_losses(booster: Any, matrix: Any, sample: Sample, rounds: Sequence[int]) -> Array:
    margins = [booster.predict(matrix, output_margin=True, iteration_range=(0, count)) for count in rounds]
    return log_losses(np.array(margins), sample.outcome) @ sample.weights


def _settings(baseline: Logistic, monotone: bool) -> dict[str, Any]:
    signs = ",".join(str(int(sign)) for sign in np.sign(baseline.slopes))
    return CAUTIOUS | ({"monotone_constraints": f"({signs})"} if monotone else {})


def _baseline(sample: Sample, penalty: float) -> Logistic:
    # PI-RADS is known from other cohorts to matter, so it is not shrunk along with inputs that may be noise.
    penalties = np.where(np.array(sample.names) == "pirads", PENALTIES[0], penalty)
    return fit_logistic(sample.features, sample.outcome, sample.weights, penalties)


def _loss(model: Logistic, sample: Sample) -> float:
    return float(log_losses(model.margin(sample.features), sample.outcome) @ sample.weights)


def boost(sample: Sample, baseline: Logistic, monotone: bool, rounds: int) -> tuple[Predictor, Any]:
    booster = _train(_settings(baseline, monotone), _matrix(sample, baseline), rounds)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"] if rounds else []
    return Predictor(baseline.centre, baseline.slopes, baseline.intercept, Leaves.from_xgboost(trees), rounds), booster


def fit_score(sample: Sample, seed: int) -> tuple[Predictor, Logistic]:
    """The boosted model and its baseline. Grouped validation picks the penalty, then the rounds, which may be none."""
    folds = deal_folds(sample.patients, sample.outcome, INNER_FOLDS, seed)
    splits = [(sample.take(folds != fold), sample.take(folds == fold)) for fold in range(INNER_FOLDS)]
    penalty = min(PENALTIES, key=lambda each: sum(_loss(_baseline(train, each), test) for train, test in splits))
    # Trees follow the baseline's directions, unless there are events enough to learn other shapes.
    shapes = (True, False) if sample.weights @ sample.outcome >= MIN_EVENTS_FOR_FREE_SHAPES else (True,)
    losses, baseline_loss = np.zeros((len(shapes), len(ROUNDS))), 0.0
    for train, test in splits:
        baseline = _baseline(train, penalty)
        baseline_loss += _loss(baseline, test)
        train_matrix, test_matrix = _matrix(train, baseline), _matrix(test, baseline)
        for row, monotone in enumerate(shapes):
            booster = _train(_settings(baseline, monotone), train_matrix, ROUNDS[-1])
            losses[row] += _staged_losses(booster, test_matrix, test, ROUNDS)
    shape, stage = np.unravel_index(losses.argmin(), losses.shape)
    baseline = _baseline(sample, penalty)
    return boost(sample, baseline, shapes[shape], ROUNDS[stage] if losses.min() < baseline_loss else 0)[0], baseline


def paper_grid_losses(train: Sample, test: Sample) -> Array:
    """The loss on the test sample, for each setting of the paper's grid and each number of rounds."""
    train_matrix, test_matrix = _matrix(train), _matrix(test)
    boosters = (_train(settings, train_matrix, PAPER_ROUNDS[-1]) for settings in PAPER_GRID)
    return np.array([_staged_losses(booster, test_matrix, test, PAPER_ROUNDS) for booster in boosters])


@dataclass(frozen=True)
class PaperFit:
    settings: dict[str, Any]
    probabilities: Array
    contributions: Array


def fit_paper(train: Sample, test: Sample, grid_losses: Array) -> PaperFit:
    """The best of the grid, with its predictions and SHAP values for each test biopsy."""
    best, stage = np.unravel_index(grid_losses.argmin(), grid_losses.shape)
    booster, matrix = _train(PAPER_GRID[best], _matrix(train), PAPER_ROUNDS[stage]), _matrix(test)
    return PaperFit(
        PAPER_GRID[best] | {"rounds": PAPER_ROUNDS[stage]},
        test.per_biopsy(booster.predict(matrix)),
        test.per_biopsy(booster.predict(matrix, pred_contribs=True)[:, :-1]),
    )
