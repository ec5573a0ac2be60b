"""What a cohort and the literature together say about the cancers that fewer cores would miss."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.risk import UNIFORM, Beta

SCORED_PIRADS = (3, 4, 5)
PUBLISHED_MISSED = {3: 0.0775, 4: 0.0775, 5: 0.025}
"""Men in whom only systematic cores found grade group 2 or more, in the secondary analysis of the Trio study."""
PUBLISHED_WEIGHT_MEN = 200
MIN_STRATUM_MEN, MEN_TO_STAND_ALONE = 30, 100
CONFLICT_CHANCE = 0.975
RING_MM = 15.0
BANDS = ("lowest third", "middle third", "next quarter", "highest twelfth")
BAND_EDGES = (1 / 3, 2 / 3, 11 / 12)
"""Quantiles of the score, fixed beforehand. The top band keeps the few men at great risk apart from the rest."""


@dataclass(frozen=True)
class Stratum:
    missed: Beta
    men: int
    """How many men in the cohort have this PI-RADS score."""
    basis: str


@dataclass(frozen=True)
class RiskEvidence:
    cuts: list[float]
    """The values of `p_sb_dominant` between bands. Empty unless the score is shown to predict missed cancer."""
    strata: list[list[Stratum]]
    """By PI-RADS 3, 4 and 5, then by band."""
    ring_men: int
    """Men with a missed cancer whose cores' positions are known."""
    ring_beyond: int
    """Those of them in whom no systematic core within the ring found it."""

    @property
    def beyond_ring(self) -> Beta:
        return UNIFORM.after(self.ring_beyond, self.ring_men)


@dataclass(frozen=True)
class _MissedCancerCounter:
    missed: Array
    patients: Array
    unsampled_factor: float

    def men(self, rows: Array) -> int:
        return len(np.unique(self.patients[rows]))

    def update(self, prior: Beta, rows: Array) -> Beta:
        """The prior, updated by these rows. Each man counts once. Men whom selection left out count as not missed."""
        men = self.men(rows)
        events = float(self.missed[rows].mean()) * men if men else 0.0
        return prior.after(events, max(men * self.unsampled_factor, events))

    def worse_than(self, expected: Beta, rows: Array) -> bool:
        return self.update(Beta(0.5, 0.5), rows).chance_above(expected) > CONFLICT_CHANCE


def _by_pirads(counter: _MissedCancerCounter, rows: Array, score: int) -> Stratum:
    rate = PUBLISHED_MISSED[score]
    published = Beta(rate * PUBLISHED_WEIGHT_MEN, (1 - rate) * PUBLISHED_WEIGHT_MEN)
    men = counter.men(rows)
    own = f"the cohort's {men} men with PI-RADS {score}"
    alone, pooled = counter.update(UNIFORM, rows), counter.update(published, rows)
    # If the cohort is large, or clearly worse than the published rate, that rate may raise its risk but not lower it.
    if (men >= MEN_TO_STAND_ALONE or counter.worse_than(published, rows)) and alone.risk.upper > pooled.risk.upper:
        return Stratum(alone, men, f"{own} alone, as the published rate would lower the bound")
    return Stratum(pooled, men, f"the published rate and {own}")


def _by_band(counter: _MissedCancerCounter, bands: Array, rows: Array, fallback: Stratum) -> list[Stratum]:
    strata: list[Stratum] = []
    for band, name in enumerate(BANDS):
        members = bands == band
        if not members.any():  # Tied scores can leave a band empty.
            strata.append(max([fallback, *strata], key=lambda stratum: stratum.missed.risk.upper))
            continue
        basis = f"the cohort's {counter.men(members)} men in the {name} of scores"
        candidates = [Stratum(counter.update(UNIFORM, members), fallback.men, basis), *strata[-1:]]
        alike = members & rows
        if counter.men(alike) < MIN_STRATUM_MEN:
            candidates.append(fallback)
        if counter.worse_than(candidates[0].missed, alike):
            candidates.append(
                Stratum(counter.update(UNIFORM, alike), fallback.men, f"those with his PI-RADS of {basis}")
            )
        # The band below is a candidate too, so that a higher score never earns fewer cores.
        strata.append(max(candidates, key=lambda stratum: stratum.missed.risk.upper))
    return strata


def gather_evidence(
    pirads: Array,
    missed: Array,
    patients: Array,
    ring: tuple[int, int],
    held_out_scores: Array | None = None,
    missed_rate: float | None = None,
) -> RiskEvidence:
    """Give `held_out_scores` only if they predict missed cancer, and `missed_rate` only for a selected cohort."""
    counter = _MissedCancerCounter(
        missed, patients, float(missed.mean()) / missed_rate if missed_rate and missed.any() else 1.0
    )
    plain = {score: _by_pirads(counter, pirads == score, score) for score in SCORED_PIRADS}
    if held_out_scores is None:
        return RiskEvidence([], [[stratum] for stratum in plain.values()], *ring)
    cuts = np.quantile(held_out_scores, BAND_EDGES)
    bands = np.searchsorted(cuts, held_out_scores)
    return RiskEvidence(cuts.tolist(), [_by_band(counter, bands, pirads == s, plain[s]) for s in SCORED_PIRADS], *ring)


def ring_counts(missed: Array, nearest_significant_mm: Array, patients: Array) -> tuple[int, int]:
    """The men with a missed cancer of known position, and those in whom it lay wholly beyond the ring."""
    known = missed & ~np.isnan(nearest_significant_mm)
    return len(np.unique(patients[known])), len(np.unique(patients[known & (nearest_significant_mm > RING_MM)]))
