"""Scores and simple rules set side by side on the same held-out biopsies."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.cohort import Cohort
from needlekit.biopsy.inputs import PIRADS
from needlekit.biopsy.metrics import MEASURES, with_interval
from needlekit.biopsy.score import PAPER_THRESHOLD, SYSTEMATIC_CORES

PIRADS_RULE, AT_RANDOM = "Omit for PI-RADS 5", "Omit at random"
RULE_HEADER = (
    *("Rule", "Omitted in", "Cores saved", "Cancers missed", "At random"),
    *("Sensitivity", "Specificity", "PPV", "NPV", "Balanced accuracy"),
)


@dataclass(frozen=True, eq=False)
class MethodComparison:
    scores: dict[str, Array]
    """By repeat and biopsy. Measures average the repeats; curves and rules use the first."""
    sb_dominant: Array
    missed: Array
    patients: Array
    cores: Array
    kept_by_pirads: Array | None

    @classmethod
    def of(cls, cohort: Cohort, rows: Array, scores: dict[str, Array]) -> "MethodComparison":
        pirads = cohort.inputs[rows, PIRADS]
        return cls(
            {name: np.atleast_2d(values) for name, values in scores.items()},
            cohort.sb_dominant[rows],
            cohort.missed[rows],
            cohort.patients[rows],
            np.nan_to_num(cohort.systematic_cores[rows], nan=SYSTEMATIC_CORES),
            None if np.isnan(pirads).all() else pirads != 5,
        )

    def measures(self) -> dict[str, dict[str, list[float]]]:
        """Each score's measures, with intervals. "Omit at random" is scored as a constant, the cohort's own rate."""
        scores = dict(self.scores)
        if self.kept_by_pirads is not None:
            scores[PIRADS_RULE] = self.kept_by_pirads * 1.0
        scores[AT_RANDOM] = np.full(len(self.cores), self.sb_dominant.mean())
        return {
            name: {
                measure: with_interval(measure, values, self.sb_dominant, self.patients)
                for measure in MEASURES
                if (name, measure) != (PIRADS_RULE, "brier")
            }
            for name, values in scores.items()
        }

    def rule_rows(self) -> list[list[str]]:
        kept = {f"{name}, at 50%": values[0] >= PAPER_THRESHOLD for name, values in self.scores.items()}
        kept |= {f"{name}, lowest third": row[0] > np.quantile(row[0], 1 / 3) for name, row in self.scores.items()}
        if self.kept_by_pirads is not None:
            kept[PIRADS_RULE] = self.kept_by_pirads
        return [[name, *self._rule_figures(biopsied)] for name, biopsied in kept.items()]

    def _rule_figures(self, biopsied: Array) -> list[str]:
        outcome, omitted = self.sb_dominant, ~biopsied
        right = (biopsied[outcome], omitted[~outcome], outcome[biopsied], ~outcome[omitted])
        return [
            f"{omitted.mean():.0%}",
            f"{self.cores[omitted].sum():,.0f}",
            f"{self.missed[omitted].sum()} of {self.missed.sum()}",
            f"{self.missed.sum() * omitted.mean():.1f}",
            *(f"{each.mean():.2f}" if each.size else "" for each in right),
            f"{(right[0].mean() + right[1].mean()) / 2:.2f}",
        ]
