"""The study of a cohort: the paper's split and grid search, nested validation, and the final model."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from needlekit.arrays import Array, Progress
from needlekit.biopsy.boosting import fit_paper, fit_score, paper_grid_losses
from needlekit.biopsy.cohort import Cohort
from needlekit.biopsy.evidence import gather_evidence, ring_counts
from needlekit.biopsy.folds import Sample, TrainingSet, deal_folds
from needlekit.biopsy.inputs import PIRADS, natural_values
from needlekit.biopsy.metrics import validate
from needlekit.biopsy.model import BiopsyModel, Predictor, shipped_model
from needlekit.biopsy.study import BOOSTED, LOGISTIC, PAPER, CohortStudy, TrainingSettings, usable_features

FOLDS, TEST_FOLDS = 10, 3
REPEAT_BUDGET_BIOPSIES, MAX_REPEATS = 2000, 10
MEN_AT_RANGE_END = 3
MIN_RING_MEN = 9


def _held_out(train: Sample, test: Sample, seed: int) -> dict[str, Array]:
    predictor, baseline = fit_score(train, seed)
    return {
        BOOSTED: test.per_biopsy(predictor.probability(test.features)),
        LOGISTIC: test.per_biopsy(expit(baseline.margin(test.features))),
    }


def _outer_fold(problem: TrainingSet, held_out: Array, seed: int) -> dict[str, Array]:
    return _held_out(*problem.split(~held_out, seed), seed)


def _grid_fold(problem: TrainingSet, held_out: Array, seed: int) -> Array:
    return paper_grid_losses(*problem.split(~held_out, seed))


def _final(problem: TrainingSet, seed: int) -> tuple[Predictor, Array]:
    everyone = problem.split(np.ones(len(problem.outcome), dtype=bool), seed)[0]
    predictor = fit_score(everyone, seed)[0]
    return predictor, everyone.per_biopsy(predictor.contributions(everyone.features))


def _ranges(problem: TrainingSet) -> Array:
    """Each input's supported range. It ends at the third most extreme man, so that one outlier cannot widen it."""
    ranges = []
    for values in natural_values(problem.inputs, problem.names).T:
        known = ~np.isnan(values)
        ends = []
        for sign in (1, -1):
            order = np.argsort(sign * values[known])
            first_of_each_man = np.sort(np.unique(problem.patients[known][order], return_index=True)[1])
            ends.append(values[known][order][first_of_each_man[MEN_AT_RANGE_END - 1]])
        ranges.append(ends)
    # Rounded outwards to three significant figures, as messages show them.
    steps = 10 ** (np.floor(np.log10(np.maximum(ranges, 1e-3))) - 2)
    return np.round([-1, 1] * np.ceil(np.round(np.array(ranges) / steps * [-1, 1], 6)) * steps, 9) + 0.0


def _ring(cohort: Cohort) -> tuple[int, int]:
    men, beyond = ring_counts(cohort.missed, cohort.nearest_significant_mm, cohort.patients)
    if men >= MIN_RING_MEN:
        return men, beyond
    shipped = shipped_model().evidence
    return men + shipped.ring_men, beyond + shipped.ring_beyond


def _model(
    cohort: Cohort, problem: TrainingSet, predictor: Predictor, nested: Array, settings: TrainingSettings
) -> BiopsyModel:
    validation = validate(nested, cohort.sb_dominant, cohort.missed, cohort.patients)
    rate = settings.sb_dominant_percent
    shift = float(logit(rate / 100) - logit(cohort.sb_dominant.mean())) if rate else 0.0
    evidence = gather_evidence(
        cohort.inputs[:, PIRADS],
        cohort.missed,
        cohort.patients,
        _ring(cohort),
        expit(logit(nested[0]) + shift) if validation.sorts_missed else None,
        settings.missed_percent and settings.missed_percent / 100,
    )
    corrected = replace(predictor, intercept=predictor.intercept + shift)
    return BiopsyModel(settings.name or cohort.source, problem.names, _ranges(problem), corrected, validation, evidence)


def run_study(cohort: Cohort, settings: TrainingSettings, progress: Progress) -> CohortStudy:
    problem = TrainingSet(cohort.inputs, cohort.sb_dominant, cohort.patients, usable_features(cohort))
    seed = settings.seed
    tested = deal_folds(problem.patients, problem.outcome, FOLDS, seed) < TEST_FOLDS
    development = problem.take(~tested)
    grid_folds = deal_folds(development.patients, development.outcome, FOLDS, seed)
    # In a small cohort the figures depend on the folds, so the validation is repeated.
    repeats = settings.repeats or int(np.clip(REPEAT_BUDGET_BIOPSIES // len(cohort), 1, MAX_REPEATS))
    outer_folds = [deal_folds(problem.patients, problem.outcome, FOLDS, seed + 1 + each) for each in range(repeats)]
    jobs: list[Future[Any]] = []
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))

    def start(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        jobs.append(pool.submit(function, *arguments, seed))
        return jobs[-1]

    try:
        grid = [start(_grid_fold, development, grid_folds == fold) for fold in range(FOLDS)]
        outer = [[start(_outer_fold, problem, folds == fold) for fold in range(FOLDS)] for folds in outer_folds]
        train, test = problem.split(~tested, seed)
        on_test, final = start(_held_out, train, test), start(_final, problem)
        for finished, job in enumerate(as_completed(jobs), start=1):
            job.result()
            progress(finished / len(jobs), "Validating, with whole patients left out")
    finally:
        pool.shutdown(cancel_futures=True)
    paper = fit_paper(train, test, np.sum([job.result() for job in grid], axis=0))
    nested = {name: np.empty((repeats, len(cohort))) for name in (BOOSTED, LOGISTIC)}
    for repeat, (folds, fold_jobs) in enumerate(zip(outer_folds, outer, strict=True)):
        for fold, job in enumerate(fold_jobs):
            for name, probabilities in job.result().items():
                nested[name][repeat, folds == fold] = probabilities
    predictor, contributions = final.result()
    model = _model(cohort, problem, predictor, nested[BOOSTED], settings)
    test_scores = on_test.result() | {PAPER: paper.probabilities}
    return CohortStudy(model, nested, contributions, tested, test_scores, paper.settings, paper.contributions)
