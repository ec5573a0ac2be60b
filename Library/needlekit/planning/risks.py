"""Weighs risk against the chance of a hit, and puts risks in words. Every aim and move is chosen here."""

from collections.abc import Mapping

import numpy as np

from needlekit.arrays import Array
from needlekit.planning.firing import BONE

NOTABLE_RISK = 0.05
DANGER = 0.25
"""A puncture that is at least this likely is reported before anything else."""
RISK_WEIGHT = 3.0
"""With this weight, advice gives up a quarter of the chance to remove a risk of 10%, and half to remove one of 25%."""
MIN_CHANCE_KEPT = 1 / 3
"""An advised option keeps at least this share of the best chance."""
LEAST_REMOVED = 0.02
"""A risk must fall by this much to count as lower. Less is within the noise of sampling."""
LEAST_CHANCE = 0.01
MAX_RISKS_LISTED = 6

Chances = Mapping[str, float | None]


def adds_no_risk(risks: Array, others: Array) -> Array:
    """Whether no structure's risk is notably higher than in `others`.

    One organ's risk is never traded for another's.
    """
    return np.all(risks < others + NOTABLE_RISK, axis=-1)


def worth(chances: Array, risks: Array) -> Array:
    return np.log(np.maximum(chances, 1e-9)) - RISK_WEIGHT * risks.sum(axis=-1)


def advised(chances: Array, risks: Array) -> int:
    """The index of the option to advise. `risks` is [option, structure].

    It is the one with the best chance of a hit, unless another keeps enough of that chance and lowers a risk.
    """
    likeliest = int(np.argmax(chances))
    if risks[likeliest].max(initial=0) < NOTABLE_RISK or chances[likeliest] < LEAST_CHANCE:
        return likeliest
    allowed = (chances >= MIN_CHANCE_KEPT * chances[likeliest]) & (risks.max(axis=1) <= risks[likeliest].max())
    allowed &= (risks[likeliest] - risks).max(axis=1) >= LEAST_REMOVED
    allowed[likeliest] = True
    return int(np.argmax(np.where(allowed, worth(chances, risks), -np.inf)))


def safer_than(option: int, chances: Array, risks: Array) -> int | None:
    """If `option` has a notable risk, the likeliest option with less than half that risk, however low its chance."""
    worst = risks.max(axis=1, initial=0)
    allowed = (worst < worst[option] / 2) & adds_no_risk(risks, risks[option]) & (chances >= LEAST_CHANCE)
    return int(np.argmax(np.where(allowed, chances, -1))) if worst[option] >= NOTABLE_RISK and allowed.any() else None


def percent(probability: float | None) -> str:
    """A chance in words. It never says 0% or 100%, which sampling cannot show."""
    if probability is None:
        return "not assessed"
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def listed(chances: Chances, least: float = 0.0) -> str:
    ordered = sorted(((name, each) for name, each in chances.items() if each is not None), key=lambda pair: -pair[1])
    return ", ".join(f"{name} {percent(each)}" for name, each in ordered if each >= least)


def dangers(chances: Chances) -> dict[str, float]:
    return {name: each for name, each in chances.items() if name != BONE and each is not None and each >= DANGER}


def danger(chances: Chances, when: str = "") -> str:
    """The warning that starts an answer, ending in a space, or "" if there is no danger."""
    likely = dangers(chances)
    return f"Danger of puncture{when}: {listed(likely)}. " if likely else ""


def notable_risks(chances: Chances, title: str = "Risk") -> str:
    """A sentence on the notable risks, starting with a space, or "" if there are none."""
    notable = listed(chances, NOTABLE_RISK)
    return f" {title}: {notable}." if notable else ""


def lesser_risks(chances: Chances, title: str = "Risk") -> str:
    """Like `notable_risks`, without those that `danger` reports."""
    return notable_risks({name: each for name, each in chances.items() if name not in dangers(chances)}, title)


def all_risks(chances: Chances) -> str:
    assessed = [chance for chance in chances.values() if chance is not None]
    words, slight = listed(chances), sum(chance < 0.01 for chance in assessed)
    if len(assessed) > MAX_RISKS_LISTED and slight > 1:
        words = ", ".join(filter(None, [listed(chances, 0.01), f"{slight} structures under 1% each"]))
    touching = f"Chance of touching, where segmented: {words}." if assessed else ""
    return f"{touching} {not_assessed(chances)}".strip()


def not_assessed(chances: Chances) -> str:
    absent = [name for name, chance in chances.items() if chance is None]
    return f"Not assessed: {', '.join(absent)}." if absent else ""
