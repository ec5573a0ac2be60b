"""The score of each man, and the fewest cores that keep his risk within a budget."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.evidence import MIN_STRATUM_MEN, SCORED_PIRADS, Stratum
from needlekit.biopsy.inputs import (
    FEATURES,
    INPUTS,
    LABELS,
    PIRADS,
    natural_values,
    on_model_scale,
    one_man,
    value_text,
)
from needlekit.biopsy.men import MAX_LESIONS, Men
from needlekit.biopsy.model import BiopsyModel, shipped_model
from needlekit.biopsy.risk import Beta, Risk, product
from needlekit.errors import check_range
from needlekit.threads import one_blas_thread

TARGETED_ONLY, PERILESIONAL, SYSTEMATIC = "targeted-only", "perilesional", "systematic"
TRANSPERINEAL = "transperineal"
"""Another pattern for the twelve cores of `SYSTEMATIC`, with anterior ones among them."""
TARGETED_CORES, RING_CORES = 4, 5
"""Cores for each lesion: about as many as the shipped cohort had in the lesion, and in the ring round it."""
SYSTEMATIC_CORES = 12
DEFAULT_BUDGET_PERCENT = 2.0
BUDGET_RANGE_PERCENT = (0.2, 20.0)
PAPER_THRESHOLD = 0.5
EAU_OPTIONS = {4: PERILESIONAL, 5: PERILESIONAL}
"""By PI-RADS score: the weak recommendation of the EAU's prostate cancer guidelines, as others quote it."""


@dataclass(frozen=True)
class Option:
    name: str
    cores: int
    risk: Risk | None
    """The risk of missing grade group 2 or more that a full systematic biopsy would find. None if not assessed."""
    within_budget: bool


@dataclass(frozen=True)
class BiopsyScore:
    recommendation: str
    reasons: tuple[str, ...]
    options: tuple[Option, Option, Option]
    """Targeted only, perilesional, systematic."""
    p_sb_dominant: float | None
    values: dict[str, float]
    contributions: dict[str, float]
    """What each input adds to the log odds of `p_sb_dominant`."""
    basis: str
    supported: bool
    """False if an input is missing or out of range, or the evidence is thin."""

    @property
    def p_missed(self) -> Risk | None:
        return self.options[0].risk

    @property
    def cores(self) -> int:
        return next(option.cores for option in self.options if option.name == self.recommendation)

    @property
    def paper_verdict(self) -> str | None:
        if self.p_sb_dominant is None:
            return None
        return SYSTEMATIC if self.p_sb_dominant >= PAPER_THRESHOLD else TARGETED_ONLY

    @property
    def eau_option(self) -> str | None:
        """Shown beside the recommendation, on which it has no effect."""
        pirads = self.values["pirads"]
        return None if math.isnan(pirads) else EAU_OPTIONS.get(int(pirads))

    def record(self) -> dict[str, Any]:
        """As the command's JSON."""
        options = [
            {
                "name": option.name,
                "cores": option.cores,
                "risk": option.risk and option.risk.mean,
                "risk_interval": option.risk and [option.risk.lower, option.risk.upper],
                "within_budget": option.within_budget,
            }
            for option in self.options
        ]
        return {
            "p_sb_dominant": self.p_sb_dominant,
            "p_missed": options[0]["risk"],
            "p_missed_interval": options[0]["risk_interval"],
            "recommendation": self.recommendation,
            "reasons": list(self.reasons),
            "supported": self.supported,
            "options": options,
            "paper_verdict": self.paper_verdict,
            "eau": self.eau_option and {"option": self.eau_option, "strength": "weak", "quoted": True},
            "contributions": self.contributions,
        }


def check_budget(budget_percent: float) -> None:
    # The lower limit catches 0.02 typed for 2%.
    check_range("The risk budget", budget_percent, *BUDGET_RANGE_PERCENT, "percent")


def upper_percent(share: float) -> str:
    """Rounded up, so that a bound over the budget never reads as equal to it."""
    return f"{math.ceil(share * 1000) / 10:.1f}%"


def _options(lesions: int, risks: tuple[Risk, Risk] | None, budget_percent: float) -> tuple[Option, Option, Option]:
    targeted = TARGETED_CORES * lesions
    fewer = [
        Option(name, cores, risk, risk is not None and 100 * risk.upper <= budget_percent)
        for name, cores, risk in zip(
            (TARGETED_ONLY, PERILESIONAL),
            (targeted, targeted + RING_CORES * lesions),
            risks or (None, None),
            strict=True,
        )
    ]
    return fewer[0], fewer[1], Option(SYSTEMATIC, targeted + SYSTEMATIC_CORES, Risk(0.0, 0.0, 0.0), True)


@lru_cache(maxsize=1024)
def _decide(
    stratum: Stratum, beyond_ring: Beta, lesions: int, budget_percent: float
) -> tuple[str, tuple[str, ...], tuple[Option, Option, Option]]:
    missed, ring = stratum.missed.risk, product(stratum.missed, beyond_ring)
    options = _options(lesions, (missed, ring), budget_percent)
    choice = min((option for option in options[::-1] if option.within_budget), key=lambda option: option.cores)
    budget = f"the budget of {budget_percent:g}%"
    side = ["over" if not option.within_budget else "within" for option in options]
    reasons = [f"With targeted cores alone the risk could be {upper_percent(missed.upper)}, {side[0]} {budget}."]
    if choice.name != TARGETED_ONLY:
        reasons.append(f"With perilesional cores it could be {upper_percent(ring.upper)}, {side[1]} it.")
    if choice.name == SYSTEMATIC and options[1].within_budget:
        reasons.append(f"But rings round {lesions} lesions take no fewer cores than the full scheme.")
    return choice.name, tuple(reasons), options


def _obstacles(model: BiopsyModel, inputs: Array) -> list[list[str]]:
    """For each man, the reasons why the model does not apply to him."""
    found: list[list[str]] = [[] for _ in inputs]
    for name in model.needed:
        for index in np.flatnonzero(np.isnan(inputs[:, INPUTS.index(name)])):
            found[index].append(f"{LABELS[name]} is missing.")
    values = natural_values(inputs, model.features)
    outside = (values < model.ranges[:, 0]) | (values > model.ranges[:, 1])
    for column, name in enumerate(model.features):
        low, high = (value_text(name, end) for end in model.ranges[column])
        for index in np.flatnonzero(outside[:, column]):
            value = value_text(name, values[index, column])
            found[index].append(
                f"{LABELS[name]} {value} is outside the range that the cohort supports ({low} to {high})."
            )
    for index in np.flatnonzero(inputs[:, PIRADS] < min(SCORED_PIRADS)):
        score = int(inputs[index, PIRADS])
        found[index] = [
            f"PI-RADS {score} is outside the score: there is no lesion to target, so a biopsy is systematic."
        ]
    return found


def predict(model: BiopsyModel, inputs: Array) -> tuple[Array, Array]:
    """`p_sb_dominant`, NaN where it cannot be given, and the contributions. The model is never extrapolated."""
    values = np.clip(natural_values(inputs, model.features), *model.ranges.T)
    contributions = model.predictor.contributions(on_model_scale(values, model.features))
    contributions[inputs[:, PIRADS] < min(SCORED_PIRADS)] = np.nan
    return model.predictor.probability_from(contributions), contributions


def score_men(
    men: Men, model: BiopsyModel | None = None, budget_percent: float = DEFAULT_BUDGET_PERCENT
) -> list[BiopsyScore]:
    check_budget(budget_percent)
    model = model or shipped_model()
    evidence, beyond_ring = model.evidence, model.evidence.beyond_ring
    probabilities, contributions = predict(model, men.inputs)
    bands = np.searchsorted(evidence.cuts, probabilities).tolist()
    values = natural_values(men.inputs, FEATURES).tolist()
    lesion_counts = np.fmax(men.lesions, 1).astype(int).tolist()
    scores = []
    for index, obstacles in enumerate(_obstacles(model, men.inputs)):
        pirads, lesions, probability = values[index][PIRADS], lesion_counts[index], float(probabilities[index])
        known = not math.isnan(probability)
        if men.limits[index]:
            obstacles.append(men.limits[index])
        basis = ""
        if pirads in SCORED_PIRADS and known:
            stratum = evidence.strata[SCORED_PIRADS.index(pirads)][bands[index]]
            recommendation, reasons, options = _decide(stratum, beyond_ring, lesions, budget_percent)
            basis = stratum.basis
            if stratum.men < MIN_STRATUM_MEN:
                obstacles.append(f"The evidence is thin: the cohort has {stratum.men} men with PI-RADS {pirads:g}.")
            if obstacles:
                # The risks were measured in other men, so they do not show that fewer cores are safe for him.
                options = replace(options[0], within_budget=False), replace(options[1], within_budget=False), options[2]
        else:
            options = _options(0 if pirads < min(SCORED_PIRADS) else lesions, None, budget_percent)
        if obstacles:
            recommendation, reasons = SYSTEMATIC, tuple(obstacles)
        shares = dict(zip(model.features, contributions[index].tolist(), strict=True)) if known else {}
        named = dict(zip(FEATURES, values[index], strict=True))
        given = probability if known else None
        scores.append(BiopsyScore(recommendation, reasons, options, given, named, shares, basis, not obstacles))
    return scores


@one_blas_thread
def score_man(
    age: float | None = None,
    psa: float | None = None,
    volume: float | None = None,
    pirads: int | str | None = None,
    *,
    t_stage: int | str | None = None,
    dre: bool | str | None = None,
    zone: str | None = None,
    lesions: int = 1,
    model: BiopsyModel | None = None,
    budget_percent: float = DEFAULT_BUDGET_PERCENT,
) -> BiopsyScore:
    """Age is in years, PSA in ng/mL and volume in cc. None is unknown."""
    check_range("The number of lesions", lesions, 1, MAX_LESIONS)
    inputs = one_man(age=age, psa=psa, volume=volume, pirads=pirads, t_stage=t_stage, dre=dre, zone=zone)
    return score_men(Men(inputs, [""], [1], np.array([lesions]), [""]), model, budget_percent)[0]
