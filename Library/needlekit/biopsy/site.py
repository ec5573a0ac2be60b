"""What training on a site's cohort and validating on it have in common."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.biopsy.cohort import NO_IDENTIFIER, Cohort
from needlekit.biopsy.men import Men
from needlekit.biopsy.model import BiopsyModel, Validation
from needlekit.biopsy.score import BiopsyScore, score_men


@dataclass(frozen=True)
class CohortFindings:
    summary: str
    warnings: list[str]
    figures: dict[str, Any]
    """As the command's JSON."""
    report: Path | None = None
    model: Path | None = None


def score_cohort(cohort: Cohort, model: BiopsyModel, budget_percent: float) -> list[BiopsyScore]:
    blank = [""] * len(cohort)
    men = Men(cohort.inputs, blank, list(range(len(cohort))), np.ones(len(cohort)), blank)
    return score_men(men, model, budget_percent)


def common_figures(cohort: Cohort, validation: Validation) -> dict[str, Any]:
    return asdict(validation) | {
        "has_signal": validation.has_signal,
        "sorts_missed": validation.sorts_missed,
        "left_out": [{"row": row, "cause": cause} for row, cause in cohort.left_out],
        "notes": cohort.notes,
    }


def cohort_warnings(cohort: Cohort) -> list[str]:
    warnings = [note for note in cohort.notes if note == NO_IDENTIFIER]
    if count := len(cohort.left_out):
        warnings.append(
            f"{count:,} of {len(cohort) + count:,} biopsies were left out. The report gives rows and causes."
        )
    return warnings
