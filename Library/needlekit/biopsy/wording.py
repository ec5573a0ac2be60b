"""A score in words and table rows, the same for the panel and the command."""

import math
from collections.abc import Sequence

from needlekit.biopsy.evidence import RING_MM
from needlekit.biopsy.inputs import FEATURES, LABELS, value_text
from needlekit.biopsy.model import BiopsyModel, Validation
from needlekit.biopsy.risk import Risk
from needlekit.biopsy.score import PERILESIONAL, SYSTEMATIC, TARGETED_ONLY, BiopsyScore, Option, upper_percent

TITLES = {TARGETED_ONLY: "Targeted only", PERILESIONAL: "Targeted and perilesional", SYSTEMATIC: "Full systematic"}
OPTION_HEADER = ("Option", "Cores", "Risk (95%)", "Verdict")
INPUT_HEADER = ("Input", "Value", "Effect on the odds")


def risk_text(risk: Risk | None) -> str:
    return f"{risk.mean:.1%} ({risk.lower:.1%} to {upper_percent(risk.upper)})" if risk else "not assessed"


def interval_text(figures: Sequence[float], digits: int = 2) -> str:
    return "{0:.{3}f} ({1:.{3}f} to {2:.{3}f})".format(*figures, digits)


def headline(score: BiopsyScore) -> str:
    chosen = next(option for option in score.options if option.name == score.recommendation)
    opening = f"{TITLES[chosen.name]}, {chosen.cores} cores."
    if chosen.name != SYSTEMATIC:
        return f"{opening} Added risk of missing grade group 2 or more: {risk_text(chosen.risk)}."
    if score.p_missed is None or not score.supported:
        return f"{opening} The score cannot show that fewer are safe for this man."
    return f"{opening} Targeted cores alone miss grade group 2 or more in {risk_text(score.p_missed)}."


def eau_sentence(score: BiopsyScore) -> str:
    if score.eau_option is None:
        return ""
    agreement = "the same as" if score.eau_option == score.recommendation else "not"
    return (
        f"Quoted from the EAU guidelines, at second hand: {TITLES[score.eau_option].lower()} cores for PI-RADS 4 and 5"
        f" (a weak recommendation). That is {agreement} NeedleKit's advice for this man."
    )


def option_rows(score: BiopsyScore) -> list[tuple[str, str, str, str]]:
    def verdict(option: Option) -> str:
        if option.name == score.recommendation:
            return "recommended"
        if option.within_budget:
            return "more cores"
        return "over budget" if score.supported else "not shown safe"

    def risk(option: Option) -> str:
        return "the reference" if option.name == SYSTEMATIC else risk_text(option.risk)

    titles = TITLES | {PERILESIONAL: "With perilesional"}
    return [(titles[option.name], str(option.cores), risk(option), verdict(option)) for option in score.options]


def input_rows(score: BiopsyScore, model: BiopsyModel) -> list[tuple[str, str, str]]:
    """The inputs that weigh most come first."""

    def effect(name: str) -> str:
        if name in score.contributions:
            return f"× {math.exp(score.contributions[name]):.2f}"
        if name in model.features:
            return "not scored"
        return "sets the risk only" if name in model.needed else "unused"

    names = sorted(FEATURES, key=lambda name: (name not in model.features, -abs(score.contributions.get(name, 0))))
    return [(LABELS[name], value_text(name, score.values[name]), effect(name)) for name in names]


def score_sentence(score: BiopsyScore) -> str:
    if score.p_sb_dominant is None or score.paper_verdict is None:
        return "The score, and the paper's verdict, cannot be given."
    return (
        f"Chance that systematic cores find a higher grade: {score.p_sb_dominant:.1%}. "
        f"The paper's 50% rule, which is not safe, would say: {TITLES[score.paper_verdict].lower()}."
    )


def basis_sentence(score: BiopsyScore, model: BiopsyModel) -> str:
    if not score.basis:
        return ""
    evidence = model.evidence
    return (
        f"The risk comes from {score.basis}. Of {evidence.ring_men} missed cancers with a known position, "
        f"{evidence.ring_beyond} lay beyond the {RING_MM:g} mm ring."
    )


def signal_sentence(validation: Validation) -> str:
    if validation.auc[1] <= 0.5:
        return "The score is no better than chance."
    if not validation.has_signal:
        return "The score sorts men, but its probabilities are no better than a constant."
    if validation.sorts_missed:
        return "The score is better than chance, and sorts men by their risk of a missed cancer."
    return "The score is better than chance, but is not shown to predict missed cancer."


def model_sentence(model: BiopsyModel) -> str:
    validation = model.validation
    drives = "So it sets the recommendation." if model.evidence.cuts else "So PI-RADS alone sets the risk."
    return (
        f"Model: {model.name}. AUC {interval_text(validation.auc)} in {validation.biopsies:,} biopsies of "
        f"{validation.men:,} held-out men. {signal_sentence(validation)} {drives}"
    )
