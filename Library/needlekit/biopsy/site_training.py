"""Trains a site's own model on its cohort, and writes the model and its report."""

from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.biopsy import cohort_report
from needlekit.biopsy.cohort import read_cohort
from needlekit.biopsy.score import DEFAULT_BUDGET_PERCENT, check_budget
from needlekit.biopsy.site import CohortFindings, cohort_warnings, common_figures, score_cohort
from needlekit.biopsy.study import TrainingSettings, check_trainable
from needlekit.biopsy.wording import model_sentence
from needlekit.threads import one_blas_thread

MODEL_FILE, REPORT_FILE = "model.json", "report.html"


@one_blas_thread
def train_site_model(
    cohort: Path,
    folder: Path,
    settings: TrainingSettings | None = None,
    cores: Path | None = None,
    budget_percent: float = DEFAULT_BUDGET_PERCENT,
    progress: Progress = no_progress,
) -> CohortFindings:
    """Train and validate on a cohort, and write `model.json` and `report.html` into `folder`."""
    check_budget(budget_percent)
    progress(0.0, "Reading the cohort")
    biopsies, settings = read_cohort(cohort, cores), settings or TrainingSettings()
    check_trainable(biopsies)
    from needlekit.biopsy.training import run_study  # Only now, so that a refusal does not wait for XGBoost to load.

    study = run_study(biopsies, settings, lambda share, activity: progress(0.85 * share, activity))
    progress(0.85, "Drawing the report")
    model = study.model
    summary, warnings = model_sentence(model), cohort_warnings(biopsies)
    report = cohort_report.new_report(f"a model trained on {biopsies.source}", summary, warnings)
    report.heading("The risks that the model states")
    cohort_report.add_evidence(report, model)
    report.paragraph(f"At a budget of {budget_percent:g}%, for the men on whom it was trained (so not a validation):")
    report.table(*cohort_report.recommendation_table(biopsies, score_cohort(biopsies, model, budget_percent)))
    cohort_report.add_cohort(report, biopsies)
    measures = cohort_report.add_training(report, biopsies, study, settings)
    cohort_report.add_left_out(report, biopsies)
    progress(1.0, "Writing the model and the report")  # The last chance to cancel.
    report.write(folder / REPORT_FILE)
    model.write(folder / MODEL_FILE)
    figures = common_figures(biopsies, model.validation) | measures
    figures |= {"features": model.features, "rounds": model.predictor.rounds}
    return CohortFindings(summary, warnings, figures, folder / REPORT_FILE, folder / MODEL_FILE)
