"""The sections of the reports on a cohort."""

from collections import defaultdict

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.cohort import Cohort
from needlekit.biopsy.cohort_tables import compare_groups, pooled_odds_ratios
from needlekit.biopsy.comparison import RULE_HEADER, MethodComparison
from needlekit.biopsy.evidence import BANDS, RING_MM, SCORED_PIRADS
from needlekit.biopsy.figures import comparison_figure, shap_figure
from needlekit.biopsy.imputation import IMPUTATIONS, ITERATIONS
from needlekit.biopsy.inputs import INPUTS, LABELS, natural_values
from needlekit.biopsy.metrics import MEASURES
from needlekit.biopsy.model import BiopsyModel
from needlekit.biopsy.risk import product
from needlekit.biopsy.score import PERILESIONAL, SYSTEMATIC, BiopsyScore
from needlekit.biopsy.study import CohortStudy, TrainingSettings
from needlekit.biopsy.wording import TITLES, interval_text, risk_text
from needlekit.report import Report

Measures = dict[str, dict[str, list[float]]]


def new_report(subject: str, summary: str, warnings: list[str]) -> Report:
    report = Report(f"Systematic biopsy: {subject}")
    report.answer(summary)
    for warning in warnings:
        report.warning(warning)
    return report


def add_groups(report: Report, cohort: Cohort, group: Array, titles: tuple[str, str]) -> None:
    sizes = (f"{title} ({side.sum()})" for title, side in zip(titles, (~group, group), strict=True))
    report.table(["", *sizes, "Missing", "p", "Adjusted p"], compare_groups(cohort, group))


def add_cohort(report: Report, cohort: Cohort) -> None:
    report.heading("The cohort")
    report.paragraph(
        f"{len(cohort):,} biopsies of {cohort.men:,} men. The systematic cores found the higher grade (SB dominant) in "
        f"{cohort.sb_dominant.sum()} ({cohort.sb_dominant.mean():.1%}). They alone found grade group 2 or more (a "
        f"missed cancer, had they been left out) in {cohort.missed.sum()} ({cohort.missed.mean():.1%})."
    )
    add_groups(report, cohort, cohort.sb_dominant, ("Not SB dominant", "SB dominant"))
    report.paragraph(
        "Medians (quartiles) with the Mann-Whitney test, and counts with Fisher's exact test, adjusted for the false "
        "discovery rate. The tests use each man's first row."
    )


def add_left_out(report: Report, cohort: Cohort) -> None:
    report.heading(f"Left out: {len(cohort.left_out):,}")
    rows = defaultdict(list)
    for row, cause in cohort.left_out:
        rows[cause].append(str(row))
    if rows:
        report.table(["Cause", "Count", "Rows"], [(cause, len(each), ", ".join(each)) for cause, each in rows.items()])
    for note in cohort.notes:
        report.paragraph(note)


def add_comparison(report: Report, comparison: MethodComparison) -> Measures:
    measures = comparison.measures()
    report.table(
        ["", "AUC (95%)", "Average precision", "Brier score"],
        [
            [name, *(interval_text(each[key], 3 if key == "brier" else 2) if key in each else "" for key in MEASURES)]
            for name, each in measures.items()
        ],
    )
    report.figure(comparison_figure(comparison), "On men whom the models had not seen.")
    report.table(RULE_HEADER, comparison.rule_rows())
    report.paragraph(
        'Each rule omits systematic cores below a score. "At random" is the number of cancers missed by omitting them '
        "in as many men, picked at random. The last five columns are for SB dominance."
    )
    return measures


def add_shap(report: Report, model: BiopsyModel, inputs: Array, contributions: Array, whose: str) -> None:
    figure = shap_figure(model.features, natural_values(inputs, model.features), contributions)
    report.figure(figure, f"SHAP values of {whose}: each input's part in the log odds of SB dominance.")


def add_evidence(report: Report, model: BiopsyModel) -> None:
    evidence = model.evidence
    edges = [0, *evidence.cuts, 1]
    bands = [f"{name} ({edges[n]:.1%} to {edges[n + 1]:.1%})" for n, name in enumerate(BANDS)] if edges[2:] else ["any"]
    report.table(
        ["PI-RADS", "Score", "Risk, targeted only", "Risk, with perilesional", "From"],
        [
            (
                score,
                band,
                risk_text(cell.missed.risk),
                risk_text(product(cell.missed, evidence.beyond_ring)),
                cell.basis,
            )
            for score, row in zip(SCORED_PIRADS, evidence.strata, strict=True)
            for band, cell in zip(bands, row, strict=True)
        ],
    )


def recommendation_table(cohort: Cohort, scores: list[BiopsyScore]) -> tuple[list[str], list[list[object]]]:
    """The header and rows of what following the recommendations would have done."""
    rows: list[list[object]] = []
    for name, title in TITLES.items():
        given = np.array([score.recommendation == name for score in scores])
        distances_mm = cohort.nearest_significant_mm[given & cohort.missed]
        lost = "0" if name == SYSTEMATIC else str(len(distances_mm))
        if name == PERILESIONAL:
            beyond, unplaced = (distances_mm > RING_MM).sum(), np.isnan(distances_mm).sum()
            lost = f"{beyond} to {beyond + unplaced} (positions not known)" if unplaced else str(beyond)
        saved = sum(score.options[2].cores - score.cores for score in scores if score.recommendation == name)
        rows.append([title, given.sum(), f"{saved:,}", len(distances_mm), lost])
    return ["Recommendation", "Biopsies", "Cores saved", "Found only by systematic cores", "Missed"], rows


def add_training(report: Report, cohort: Cohort, study: CohortStudy, settings: TrainingSettings) -> dict[str, Measures]:
    model, tested = study.model, study.tested
    everyone = np.ones(len(cohort), dtype=bool)
    nested = MethodComparison.of(cohort, everyone, study.nested)
    report.heading("Nested validation, on which the recommendation rests")
    report.paragraph(
        f"Ten folds of whole patients, in {len(next(iter(study.nested.values())))} repeats. Imputation ({IMPUTATIONS} "
        f"sets, {ITERATIONS} iterations), the penalty and the rounds were all settled inside each fold. The final "
        f"model adds {model.predictor.rounds} rounds of boosting to its logistic baseline."
    )
    if unused := [LABELS[name] for name in INPUTS if name not in model.features]:
        report.paragraph(f"Unused, being constant or known for under half the cohort: {', '.join(unused)}.")
    if settings.sb_dominant_percent or settings.missed_percent:
        report.paragraph("The model's risks are corrected to the population's rates. These figures are not.")
    measures = {"nested": add_comparison(report, nested)}
    if missed_auc := model.validation.missed_auc:
        report.paragraph(f"For missed cancer, the score's AUC is {interval_text(missed_auc)}.")
    add_shap(report, model, cohort.inputs, study.contributions, "NeedleKit's model")
    report.table(
        ["Logistic regression, pooled by Rubin's rules", "Odds ratio (95%)"],
        [(name, interval_text(row)) for name, row in pooled_odds_ratios(cohort, model.features, settings.seed).items()],
    )
    report.heading("The paper's method: 70% to train, 30% to test")
    chosen = ", ".join(f"{name} {value}" for name, value in study.paper_settings.items())
    report.paragraph(f"A grid search over ten folds of whole patients in the training set chose: {chosen}.")
    measures["test_set"] = add_comparison(report, MethodComparison.of(cohort, tested, study.test_scores))
    add_shap(report, model, cohort.inputs[tested], study.paper_contributions, "the paper's XGBoost on the test set")
    add_groups(report, cohort, tested, ("Training set", "Test set"))
    return measures
