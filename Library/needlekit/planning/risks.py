"""How risk weighs against the chance of a hit, and how it is put in words. Every aim and move is chosen here."""

from collections.abc import Mapping

import numpy as np

from needlekit.arrays import Array
from needlekit.planning.firing import BONE

NOTABLE_RISK = 0.05
DANGER = 0.25
"""A puncture that is this likely is the first thing said."""
RISK_WEIGHT = 3.0
"""Removing a risk of 10% is worth a quarter of the chance, and one of 25% half of it."""
LEAST_KEPT = 1 / 3
"""No advice gives up more of the best chance than this leaves."""
LEAST_REMOVED = 0.02
"""A smaller fall of a risk is within the noise of sampling."""
LEAST_CHANCE = 0.01
MOST_RISKS_LISTED = 6

Chances = Mapping[str, float | None]


def adds_no_risk(risks: Array, others: Array) -> Array:
    """One organ's risk is never traded for another's."""
    return np.all(risks < others + NOTABLE_RISK, axis=-1)


def worth(chances: Array, risks: Array) -> Array:
    return np.log(np.maximum(chances, 1e-9)) - RISK_WEIGHT * risks.sum(axis=-1)


def advised(chances: Array, risks: Array) -> int:
    """Of several options, the likeliest, unless another keeps most of its chance and removes a risk.

    `risks` is [option, structure].
    """
    likeliest = int(np.argmax(chances))
    if risks[likeliest].max(initial=0) < NOTABLE_RISK or chances[likeliest] < LEAST_CHANCE:
        return likeliest
    allowed = (chances >= LEAST_KEPT * chances[likeliest]) & (risks.max(axis=1) <= risks[likeliest].max())
    allowed &= (risks[likeliest] - risks).max(axis=1) >= LEAST_REMOVED
    allowed[likeliest] = True
    return int(np.argmax(np.where(allowed, worth(chances, risks), -np.inf)))


def safer_than(option: int, chances: Array, risks: Array) -> int | None:
    """If an option has a notable risk: the likeliest with under half of it, whatever that costs."""
    worst = risks.max(axis=1, initial=0)
    allowed = (worst < worst[option] / 2) & adds_no_risk(risks, risks[option]) & (chances >= LEAST_CHANCE)
    return int(np.argmax(np.where(allowed, chances, -1))) if worst[option] >= NOTABLE_RISK and allowed.any() else None


def percent(probability: float | None) -> str:
    """Sampling can show neither that something never happens, nor that it always does."""
    if probability is None:
        return "not assessed"
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def listed(chances: Chances, least: float = 0.0) -> str:
    ordered = sorted(((name, each) for name, each in chances.items() if each is not None), key=lambda pair: -pair[1])
    return ", ".join(f"{name} {percent(each)}" for name, each in ordered if each >= least)


def dangers(chances: Chances) -> dict[str, float]:
    return {name: each for name, each in chances.items() if name != BONE and each is not None and each >= DANGER}


def danger(chances: Chances, when: str = "") -> str:
    """The sentence that goes before all else, with a space after it, or nothing."""
    likely = dangers(chances)
    return f"Danger of puncture{when}: {listed(likely)}. " if likely else ""


def notable_risks(chances: Chances, title: str = "Risk") -> str:
    """With a space before it, or nothing."""
    notable = listed(chances, NOTABLE_RISK)
    return f" {title}: {notable}." if notable else ""


def lesser_risks(chances: Chances, title: str = "Risk") -> str:
    """The notable ones that `danger` leaves out."""
    return notable_risks({name: each for name, each in chances.items() if name not in dangers(chances)}, title)


def all_risks(chances: Chances) -> str:
    assessed = [chance for chance in chances.values() if chance is not None]
    words, slight = listed(chances), sum(chance < 0.01 for chance in assessed)
    if len(assessed) > MOST_RISKS_LISTED and slight > 1:
        words = ", ".join(filter(None, [listed(chances, 0.01), f"{slight} structures under 1% each"]))
    touching = f"Chance of touching, where segmented: {words}." if assessed else ""
    return f"{touching} {not_assessed(chances)}".strip()


def not_assessed(chances: Chances) -> str:
    absent = [name for name, chance in chances.items() if chance is None]
    return f"Not assessed: {', '.join(absent)}." if absent else ""
