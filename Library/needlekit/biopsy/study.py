"""Training's settings, checks and results. They are kept here so that they can be used without XGBoost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.cohort import Cohort
from needlekit.biopsy.inputs import INPUTS, LABELS
from needlekit.biopsy.model import BiopsyModel
from needlekit.errors import InputError, check_range

BOOSTED, LOGISTIC, PAPER = "NeedleKit", "Logistic regression", "The paper's XGBoost"
MIN_MEN, MIN_MEN_EACH_WAY, MAX_BIOPSIES = 50, 10, 20_000


@dataclass(frozen=True)
class TrainingSettings:
    name: str = ""
    seed: int = 0
    repeats: int | None = None
    """How often the nested validation is repeated. By default, smaller cohorts get more repeats."""
    sb_dominant_percent: float | None = None
    missed_percent: float | None = None
    """The rates in the population, if the cohort was selected by what its biopsies found."""

    def __post_init__(self) -> None:
        check_range("The seed", self.seed, 0)
        if self.repeats is not None:
            check_range("The number of repeats", self.repeats, 1, 20)
        for name, rate in (("SB-dominant biopsies", self.sb_dominant_percent), ("missed cancer", self.missed_percent)):
            if rate is not None:
                check_range(f"The population's rate of {name}", rate, 1, 60, "percent")


@dataclass(frozen=True, eq=False)
class CohortStudy:
    model: BiopsyModel
    nested: dict[str, Array]
    """Each model's held-out predictions, by repeat and biopsy."""
    contributions: Array
    tested: Array
    """Marks the 30% of men in the paper's test set."""
    test_scores: dict[str, Array]
    paper_settings: dict[str, Any]
    paper_contributions: Array


def usable_features(cohort: Cohort) -> tuple[str, ...]:
    """The inputs that are known for at least half the biopsies, and that vary."""
    names = []
    for name, values in zip(INPUTS, cohort.inputs.T, strict=True):
        known = ~np.isnan(values)
        men = len(np.unique(cohort.patients[known]))
        if 2 * known.sum() >= len(cohort) and 2 * men >= cohort.men and np.ptp(values[known]) > 0:
            names.append(name)
    return (*names, "psad") if {"psa", "volume"} <= set(names) else tuple(names)


def check_outcomes(sb_dominant: Array, patients: Array, source: str) -> None:
    with_it, without = (len(np.unique(patients[sb_dominant == side])) for side in (True, False))
    if min(with_it, without) < MIN_MEN_EACH_WAY:
        raise InputError(
            f"{source} has {with_it} usable men whose systematic cores found the higher grade, and {without} others. "
            f"At least {MIN_MEN_EACH_WAY} of each are needed."
        )


def check_trainable(cohort: Cohort) -> None:
    if len(cohort) > MAX_BIOPSIES:
        raise InputError(f"{cohort.source} has {len(cohort):,} biopsies, and the limit is {MAX_BIOPSIES:,}.")
    if cohort.men < MIN_MEN:
        raise InputError(f"{cohort.source} has {cohort.men} usable men, and training needs at least {MIN_MEN}.")
    check_outcomes(cohort.sb_dominant, cohort.patients, cohort.source)
    if not usable_features(cohort):
        inputs = ", ".join(LABELS[name] for name in INPUTS)
        raise InputError(f"In {cohort.source}, none of these both varies and is known for half the men: {inputs}.")
