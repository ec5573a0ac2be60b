"""How a model, as it stands, does on a cohort that it was not trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from needlekit.arrays import Progress, no_progress
from needlekit.biopsy import cohort_report
from needlekit.biopsy.cohort import Cohort, read_cohort
from needlekit.biopsy.comparison import MethodComparison
from needlekit.biopsy.evidence import RING_MM, SCORED_PIRADS
from needlekit.biopsy.inputs import INPUTS, LABELS, PIRADS
from needlekit.biopsy.metrics import validate
from needlekit.biopsy.model import BiopsyModel, Validation, shipped_model
from needlekit.biopsy.score import DEFAULT_BUDGET_PERCENT, PERILESIONAL, TARGETED_ONLY, BiopsyScore, predict
from needlekit.biopsy.site import CohortFindings, cohort_warnings, common_figures, score_cohort
from needlekit.biopsy.study import BOOSTED, check_outcomes
from needlekit.biopsy.wording import interval_text, signal_sentence
from needlekit.errors import InputError


def exceeded_risk_warnings(cohort: Cohort, scores: list[BiopsyScore]) -> list[str]:
    """A warning for each group of men in which more cancers were missed than the model's upper bound allows."""
    advice = np.array([score.recommendation for score in scores])
    beyond_ring = cohort.missed & (cohort.nearest_significant_mm > RING_MM)
    checks = [
        *((f"with PI-RADS {n}", cohort.inputs[:, PIRADS] == n, cohort.missed, 0) for n in SCORED_PIRADS),
        ("advised targeted cores only", advice == TARGETED_ONLY, cohort.missed, 0),
        ("advised perilesional cores", advice == PERILESIONAL, beyond_ring, 1),
    ]
    warnings = []
    for who, members, lost, option in checks:
        bounds = {row: risk.upper for row in np.flatnonzero(members) if (risk := scores[row].options[option].risk)}
        count = lost[list(bounds)].sum()
        if count and stats.binom.sf(count - 1, len(bounds), stated := np.mean(list(bounds.values()))) < 0.05:
            cores = ("targeted cores alone", "targeted and perilesional cores")[option]
            warnings.append(
                f"Do not follow this model here: in {len(bounds)} biopsies of men {who}, {cores} would have missed "
                f"{count} cancers ({count / len(bounds):.1%}), and it states at most {stated:.1%}."
            )
    return warnings


def _counts(validation: Validation) -> tuple[int, ...]:
    return validation.biopsies, validation.men, validation.sb_dominant, validation.missed


def validate_model(
    cohort: Path,
    report: Path | None = None,
    model: BiopsyModel | None = None,
    cores: Path | None = None,
    budget_percent: float = DEFAULT_BUDGET_PERCENT,
    progress: Progress = no_progress,
) -> CohortFindings:
    """Validate a model, by default the shipped one. Nothing is fitted, so XGBoost is not needed."""
    model = model or shipped_model()
    if report and any(path and path.resolve() == report.resolve() for path in (cohort, cores)):
        raise InputError(f"The report would replace the table {report.name}. Give it another name.")
    progress(0.0, "Reading the cohort")
    biopsies = read_cohort(cohort, cores)
    if absent := [LABELS[name] for name in model.needed if np.isnan(biopsies.inputs[:, INPUTS.index(name)]).all()]:
        raise InputError(f"{biopsies.source} has no {' or '.join(absent)}, which the model needs. Add the column.")
    scores = score_cohort(biopsies, model, budget_percent)
    probabilities, contributions = predict(model, biopsies.inputs)
    scored = ~np.isnan(probabilities)
    check_outcomes(biopsies.sb_dominant[scored], biopsies.patients[scored], biopsies.source)
    comparison = MethodComparison.of(biopsies, scored, {BOOSTED: probabilities[scored]})
    validation = validate(probabilities[scored], comparison.sb_dominant, comparison.missed, comparison.patients)
    summary = (
        f"On {validation.biopsies:,} biopsies of {biopsies.source}, the AUC is {interval_text(validation.auc)}. "
        f"{signal_sentence(validation)} It expected {probabilities[scored].sum():.0f} to be SB dominant, and "
        f"{validation.sb_dominant} were."
    )
    if _counts(validation) == _counts(model.validation):
        summary = (
            f"This is no validation: {biopsies.source} seems to be the cohort that the model was trained on. "
            f"On men that it had not seen, its AUC was {interval_text(model.validation.auc)}."
        )
    exceeded = exceeded_risk_warnings(biopsies, scores)
    warnings = exceeded + cohort_warnings(biopsies)
    if not scored.all():
        warnings.append(
            f"{(~scored).sum():,} biopsies lack an input: they count as full systematic, and have no score."
        )
    findings = CohortFindings(
        summary, warnings, common_figures(biopsies, validation) | {"risks_exceeded": bool(exceeded)}
    )
    if report is None:
        return findings
    progress(0.5, "Drawing the report")
    page = cohort_report.new_report(f"validation on {biopsies.source}", summary, warnings)
    page.paragraph(f"Model: {model.name}. The figures hold only if none of these men were in its training cohort.")
    page.heading(f"The recommendations, at a budget of {budget_percent:g}%")
    page.table(*cohort_report.recommendation_table(biopsies, scores))
    cohort_report.add_evidence(page, model)
    cohort_report.add_cohort(page, biopsies)
    page.heading("The score")
    cohort_report.add_comparison(page, comparison)
    cohort_report.add_shap(page, model, biopsies.inputs[scored], contributions[scored], "the model")
    cohort_report.add_left_out(page, biopsies)
    page.write(report)
    progress(1.0, "Done")
    return replace(findings, report=report)
