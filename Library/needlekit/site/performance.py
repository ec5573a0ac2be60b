"""How a site is doing. One patient's needles go astray together, so every interval counts patients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

from needlekit.arrays import Array
from needlekit.site.outcomes import NeedleOutcome

Patients = Sequence[Sequence[NeedleOutcome]]
NEEDLES = {"First": (1, 1), "Second": (2, 2), "Later": (3, math.inf)}
FEWEST_FOR_INTERVAL = 5


@dataclass(frozen=True)
class Chances:
    """What the plans stated for some needles, and what came true."""

    needles: str
    count: int
    patients: int
    stated: float
    sampled: float
    interval: tuple[float, float]
    """Of `sampled`, at 95%."""

    @property
    def verdict(self) -> str:
        return "too high" if self.stated > self.interval[1] else "too low" if self.stated < self.interval[0] else ""


@dataclass(frozen=True)
class InsertionsPerCore:
    """Insertions for each one that gave a core."""

    insertions: int
    fired: int
    ratio: float
    interval: tuple[float, float] | None


def _ratio(totals: Array, counts: Array) -> tuple[float, float]:
    """The ratio of two sums over patients, and its variance."""
    ratio, patients = totals.sum() / counts.sum(), len(counts)
    spread = ((totals - ratio * counts) ** 2).sum() * patients / max(patients - 1, 1)
    return float(ratio), float(spread / counts.sum() ** 2)


def share_interval(hits: Array, counts: Array) -> tuple[float, float]:
    """Clopper and Pearson's, for as many independent needles as these are worth (Korn and Graubard)."""
    (share, variance), patients, needles = _ratio(hits, counts), len(counts), counts.sum()
    worth = float(patients)
    if patients > 1 and variance > 1e-12:
        penalty = (stdtrit(needles - 1, 0.975) / stdtrit(patients - 1, 0.975)) ** 2
        worth = min(share * (1 - share) / variance, needles) * penalty
    hit, missed = worth * share, worth * (1 - share)
    return (
        float(betaincinv(hit, missed + 1, 0.025)) if hit > 1e-9 else 0.0,
        float(betaincinv(hit + 1, missed, 0.975)) if missed > 1e-9 else 1.0,
    )


def chances(patients: Patients) -> list[Chances]:
    rows = []
    for name, (first, last) in NEEDLES.items():
        judged = (
            [(e.stated, e.sampled or 0.0) for e in own if e.stated is not None and first <= e.number <= last]
            for own in patients
        )
        if sums := [(len(own), *np.sum(own, axis=0)) for own in judged if own]:
            counts, stated, hits = np.array(sums).T
            count, interval = int(counts.sum()), share_interval(hits, counts)
            rows.append(Chances(name, count, len(counts), stated.sum() / count, hits.sum() / count, interval))
    return rows


def effort(patients: Patients) -> InsertionsPerCore | None:
    """A patient with no core in his record, as in a replay, says nothing of it."""
    sums = [(len(own), fired) for own in patients if (fired := sum(each.is_fired for each in own))]
    if not sums:
        return None
    insertions, fired = np.array(sums).T
    (ratio, variance), interval = _ratio(insertions, fired), None
    if len(sums) >= FEWEST_FOR_INTERVAL and variance:
        factor = math.exp(stdtrit(len(sums) - 1, 0.975) * math.sqrt(variance) / ratio)
        interval = max(ratio / factor, 1.0), ratio * factor
    return InsertionsPerCore(int(insertions.sum()), int(fired.sum()), ratio, interval)


def misses_mm(patients: Patients) -> list[float]:
    return [each.miss_mm for own in patients for each in own if each.miss_mm is not None]
