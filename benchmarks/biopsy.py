"""The systematic biopsy score: accuracy on the real biopsies, honesty on invented cohorts, and training time.

python benchmarks/biopsy.py DATA [real] [invented] [training]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from needlekit.arrays import no_progress
from needlekit.biopsy.boosting import fit_paper, paper_grid_losses
from needlekit.biopsy.cohort import BIOPSY_COLUMNS, Cohort, read_cohort
from needlekit.biopsy.core_sheet import CORE_COLUMNS, biopsy_keys, cores_by_biopsy
from needlekit.biopsy.evidence import RING_MM
from needlekit.biopsy.folds import TrainingSet, deal_folds
from needlekit.biopsy.men import Men
from needlekit.biopsy.metrics import with_interval
from needlekit.biopsy.model import shipped_model
from needlekit.biopsy.score import SYSTEMATIC, TARGETED_ONLY, score_men
from needlekit.biopsy.simulate import MISSED_SHARE, invent_men, true_chance, write_invented_cohort
from needlekit.biopsy.site import score_cohort
from needlekit.biopsy.site_training import train_site_model
from needlekit.biopsy.study import BOOSTED, LOGISTIC, PAPER, TrainingSettings
from needlekit.biopsy.training import FOLDS, run_study
from needlekit.biopsy.wording import interval_text
from needlekit.tables import read_table


def paper_nested(cohort: Cohort, problem: TrainingSet, seed: int) -> np.ndarray:
    """The paper's recipe, with its grid search inside each of the folds that NeedleKit's model had."""
    folds, scores = deal_folds(cohort.patients, cohort.sb_dominant, FOLDS, seed), np.empty(len(cohort))
    for fold in range(FOLDS):
        inner = problem.take(folds != fold)
        grid_folds = deal_folds(inner.patients, inner.outcome, FOLDS, seed)
        losses = np.sum([paper_grid_losses(*inner.split(grid_folds != each, seed)) for each in range(FOLDS)], axis=0)
        scores[folds == fold] = fit_paper(*problem.split(folds != fold, seed), losses).probabilities
    return scores


def real(data: Path, _scratch: Path) -> None:
    cohort = read_cohort(data / "biopsy/biopsies.csv", data / "biopsy/cores.csv")
    outcome, patients = cohort.sb_dominant, cohort.patients
    study = run_study(cohort, TrainingSettings(), no_progress)
    problem = TrainingSet(cohort.inputs, outcome, patients, study.model.features)
    scores = study.nested | {PAPER: np.array([paper_nested(cohort, problem, seed) for seed in (1, 2, 3)])}
    print(f"Real: {len(cohort)} biopsies, {cohort.men} men. A constant's Brier score: {np.var(outcome):.4f}")
    for name, values in scores.items():
        figures = (with_interval(measure, values, outcome, patients) for measure in ("auc", "brier"))
        print(f"  {name}, {len(values)} repeats: AUC, Brier", *(interval_text(each, 3) for each in figures))
    others = [run_study(cohort, TrainingSettings(seed=seed), no_progress).model.validation for seed in (100, 200)]
    print("  NeedleKit with other seeds: AUC", *(f"{each.auc[0]:.3f}" for each in others))
    print("  AUC for missed cancer:", interval_text(study.model.validation.missed_auc or [np.nan] * 3))
    omitted = scores[PAPER] < 0.5
    lost_by_paper = (omitted & cohort.missed).sum(axis=1).mean()
    print(f"  The paper's rule omits in {omitted.mean():.0%}, and misses {lost_by_paper:.1f} of 9")
    advice = np.array([score.recommendation for score in score_cohort(cohort, shipped_model(), 2.0)])
    lost = cohort.missed & (advice != SYSTEMATIC) & (cohort.nearest_significant_mm > RING_MM)
    print(f"  The shipped advice, on its own cohort: {dict(Counter(advice.tolist()))}, missing {lost.sum()} of 9")
    by_biopsy = cores_by_biopsy(read_table(data / "biopsy/cores.csv", CORE_COLUMNS))
    table, left_out = read_table(data / "biopsy/biopsies.csv", BIOPSY_COLUMNS), dict(cohort.left_out)
    both = [
        by_biopsy[key] for key, row in zip(biopsy_keys(table), table.row_numbers, strict=True) if row not in left_out
    ]
    near = np.concatenate([each.distances_mm[~each.targeted] <= RING_MM for each in both])
    significant = np.concatenate([each.grades[~each.targeted] >= 2 for each in both])
    print(f"  In {len(both)} biopsies, in the ring: {near.mean():.0%} of cores, {near[significant].mean():.0%} of GG2+")


def invented(_data: Path, scratch: Path) -> None:
    fresh = invent_men(10_000, np.random.default_rng(999))
    men = Men(fresh, [""] * len(fresh), list(range(len(fresh))), np.ones(len(fresh)), [""] * len(fresh))
    for signal, count, cohorts in ((0.0, 500, 20), (1.0, 1000, 10)):
        truth, rows = MISSED_SHARE * true_chance(fresh, signal), []
        for seed in range(cohorts):
            write_invented_cohort(scratch / "cohort.csv", count, signal, seed=100 + seed)
            cohort = read_cohort(scratch / "cohort.csv")
            study = run_study(cohort, TrainingSettings(repeats=1), no_progress)
            scores = [
                (score, risk) for score, risk in zip(score_men(men, study.model), truth, strict=True) if score.supported
            ]
            bounds = np.array([score.p_missed.upper for score, _ in scores if score.p_missed])
            risks = np.array([risk for _, risk in scores])
            held = sum((bounds == each).mean() for each in set(bounds) if risks[bounds == each].mean() <= each)
            cleared = np.array([score.recommendation == TARGETED_ONLY for score, _ in scores])
            aucs = [
                with_interval("auc", study.nested[name], cohort.sb_dominant, cohort.patients)[0]
                for name in (BOOSTED, LOGISTIC)
            ]
            validation = study.model.validation
            rows.append(
                [
                    validation.has_signal,
                    validation.sorts_missed,
                    *aucs,
                    held,
                    cleared.mean(),
                    risks[cleared].mean() if cleared.any() else 0,
                ]
            )
        found, drives, boosted, logistic, held_share, cleared_share, cleared_risk = np.array(rows).T
        print(
            f"Invented, signal {signal:g}, {cohorts} cohorts of {count}: signal reported in {found.sum():.0f}, "
            f"sets the advice in {drives.sum():.0f}; AUC {boosted.mean():.3f} (logistic {logistic.mean():.3f}); "
            f"the bound holds for the stratum of {held_share.mean():.1%} of fresh men; targeted only for "
            f"{cleared_share.mean():.0%}, whose true risk is at worst {cleared_risk.max():.2%}"
        )


def training_time(_data: Path, scratch: Path) -> None:
    for missing_share in (0.0, 0.05):
        write_invented_cohort(scratch / "cohort.csv", 1000, 1.0, missing_share, seed=7)
        started = time.perf_counter()
        train_site_model(scratch / "cohort.csv", scratch)
        print(f"1,000 men trained and reported, {missing_share:.0%} missing: {time.perf_counter() - started:.0f} s")


def main() -> None:
    parts = {"real": real, "invented": invented, "training": training_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.parts:
            parts[name](args.data, Path(scratch))


if __name__ == "__main__":
    main()
