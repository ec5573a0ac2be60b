"""Figures on how a site is doing. One patient's needles go astray together, so every interval allows for that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

from needlekit.arrays import Array
from needlekit.site.outcomes import NeedleOutcome

PatientOutcomes = Sequence[Sequence[NeedleOutcome]]
NEEDLES = {"First": (1, 1), "Second": (2, 2), "Later": (3, math.inf)}
MIN_FOR_INTERVAL = 5


@dataclass(frozen=True)
class Chances:
    """What the plans stated for some needles, and what came true."""

    needles: str
    count: int
    patients: int
    stated: float
    sampled: float
    interval: tuple[float, float]
    """The 95% interval of `sampled`."""

    @property
    def verdict(self) -> str:
        return "too high" if self.stated > self.interval[1] else "too low" if self.stated < self.interval[0] else ""


@dataclass(frozen=True)
class InsertionsPerCore:
    """How many insertions it took, on average, to get one that gave a core."""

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
    """The 95% interval of the share of hits, given each patient's hits and needles.

    It is Clopper and Pearson's interval, for the effective number of independent needles (Korn and Graubard).
    """
    (share, variance), patients, needles = _ratio(hits, counts), len(counts), counts.sum()
    effective = float(patients)
    if patients > 1 and variance > 1e-12:
        penalty = (stdtrit(needles - 1, 0.975) / stdtrit(patients - 1, 0.975)) ** 2
        effective = min(share * (1 - share) / variance, needles) * penalty
    hit, missed = effective * share, effective * (1 - share)
    return (
        float(betaincinv(hit, missed + 1, 0.025)) if hit > 1e-9 else 0.0,
        float(betaincinv(hit + 1, missed, 0.975)) if missed > 1e-9 else 1.0,
    )


def chances(patients: PatientOutcomes) -> list[Chances]:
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


def effort(patients: PatientOutcomes) -> InsertionsPerCore | None:
    """PatientOutcomes with no recorded core, as in a replay, are not counted. None if no patient has one."""
    sums = [(len(own), fired) for own in patients if (fired := sum(each.is_fired for each in own))]
    if not sums:
        return None
    insertions, fired = np.array(sums).T
    (ratio, variance), interval = _ratio(insertions, fired), None
    if len(sums) >= MIN_FOR_INTERVAL and variance:
        factor = math.exp(stdtrit(len(sums) - 1, 0.975) * math.sqrt(variance) / ratio)
        interval = max(ratio / factor, 1.0), ratio * factor
    return InsertionsPerCore(int(insertions.sum()), int(fired.sum()), ratio, interval)


def misses_mm(patients: PatientOutcomes) -> list[float]:
    return [each.miss_mm for own in patients for each in own if each.miss_mm is not None]
