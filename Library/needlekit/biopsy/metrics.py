"""How well predictions rank men and match the outcomes, with intervals from resampling whole patients."""

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.model import Validation
from needlekit.biopsy.risk import TAILS

RESAMPLES = 1000
RESAMPLE_BATCH = 100


def _tallies(scores: Array, outcome: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct scores, highest first, with the weight of events and of others at each, for each row of weights."""
    order = np.argsort(-scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    ordered = weights[:, order]
    events = np.add.reduceat(ordered * outcome[order], starts, axis=1)
    return scores[order][starts], events, np.add.reduceat(ordered, starts, axis=1) - events


def auc(scores: Array, outcome: Array, weights: Array) -> Array:
    _, events, others = _tallies(scores, outcome, weights)
    return (others * (events.cumsum(axis=1) - events / 2)).sum(axis=1) / (events.sum(axis=1) * others.sum(axis=1))


def average_precision(scores: Array, outcome: Array, weights: Array) -> Array:
    _, events, others = _tallies(scores, outcome, weights)
    precision = events.cumsum(axis=1) / np.maximum((events + others).cumsum(axis=1), 1e-12)
    return (events * precision).sum(axis=1) / events.sum(axis=1)


def brier(scores: Array, outcome: Array, weights: Array) -> Array:
    return weights @ (scores - outcome) ** 2 / weights.sum(axis=1)


MEASURES = {"auc": auc, "average_precision": average_precision, "brier": brier}


def with_interval(measure: str, scores: Array, outcome: Array, patients: Array) -> list[float]:
    """The estimate and its 95% interval. Rows of `scores` are repeats of a validation, whose measures are averaged."""
    men, man_of_row = np.unique(patients, return_inverse=True)
    rng = np.random.default_rng(0)

    def measured(weights: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.mean([MEASURES[measure](row, outcome, weights) for row in np.atleast_2d(scores)], axis=0)

    # Continuous weights (the Bayesian bootstrap) never lose every event, as drawing men can.
    batches = (rng.exponential(size=(RESAMPLE_BATCH, len(men))) for _ in range(RESAMPLES // RESAMPLE_BATCH))
    resampled = np.concatenate([measured(batch[:, man_of_row]) for batch in batches])
    return [float(measured(np.ones((1, len(outcome))))[0]), *np.quantile(resampled, TAILS).tolist()]


def curve_counts(scores: Array, outcome: Array) -> tuple[Array, Array]:
    """The events and the others at or above each distinct score, from none to all."""
    _, events, others = _tallies(scores, outcome, np.ones((1, len(outcome))))
    return np.append(0, events.cumsum()), np.append(0, others.cumsum())


def net_benefit(biopsied: Array, outcome: Array, threshold: Array) -> Array:
    """The net benefit of systematic cores in the men that each row of `biopsied` marks, at that row's threshold."""
    return (biopsied & outcome).mean(axis=-1) - (biopsied & ~outcome).mean(axis=-1) * threshold / (1 - threshold)


def validate(scores: Array, sb_dominant: Array, missed: Array, patients: Array) -> Validation:
    rate = float(sb_dominant.mean())
    return Validation(
        biopsies=len(patients),
        men=len(np.unique(patients)),
        sb_dominant=int(sb_dominant.sum()),
        missed=int(missed.sum()),
        auc=with_interval("auc", scores, sb_dominant, patients),
        brier=float(((scores - sb_dominant) ** 2).mean()),
        constant_brier=rate * (1 - rate),
        missed_auc=with_interval("auc", scores, missed, patients) if missed.sum() >= 5 else None,
    )
