"""How far the gland or another organ has moved since the planning scan: a rigid registration of its region."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.directions import in_words
from needlekit.errors import InputError, check_range
from needlekit.registration.matching import BLANK, COARSE_MM, FINE_MM, Match, Patch, cropped, detail
from needlekit.registration.pose import turn_deg
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

USUAL_RADII_MM = np.array([25.0, 20.0, 22.0])
MARGIN_MM = 3.0
USUAL_SHIFT_MM, MAX_SHIFT_MM = 15.0, 50.0
USUAL_TURN_DEG, MAX_TURN_DEG = 10.0, 25.0
TURNS_TRIED_RAD = np.radians([[0, 0, 0], *product((-12, 12), repeat=3), *(22 * np.eye(3)), *(-22 * np.eye(3))])
IMPLAUSIBLE_TURN_DEG = 50.0
MIN_COVERED_MM = 12.0
MIN_GAIN_FROM_TURN = 0.01
STARTS_REFINED, STARTS_IN_ONE_PLACE, CANDIDATES_REFINED = 12, 4, 3
DISTINCT_MM = 4.0
MIN_MATCH, DECISIVE_MATCH = 0.6, 0.85
MIN_EVIDENCE = 0.6
"""The `Match.evidence` that is needed. So a scan that shows little of the gland must correlate better."""
MIN_LEAD = 1.4
"""The best position must have this many times the evidence of the next best."""
ORGAN_MARGIN_MM = 32.0
"""The margin round the targets in another organ. A liver has less detail than a gland, so more of it is matched."""


@dataclass(frozen=True, eq=False)
class GlandRegion:
    """An ellipsoid along the world's axes, in the planning scan."""

    centre_ras: Array
    radii_mm: Array
    organ: str = "gland"
    """What the messages call it."""

    def __post_init__(self) -> None:
        check_range(
            f"The {self.organ}'s distance from the origin", float(np.linalg.norm(self.centre_ras)), 0, 1e4, "mm"
        )
        for radius_mm in self.radii_mm:
            check_range(f"The {self.organ}'s radius", radius_mm, 8, 70, "mm")

    @classmethod
    def around(cls, points_ras: Array) -> "GlandRegion":
        return cls(
            (points_ras.min(axis=0) + points_ras.max(axis=0)) / 2, np.clip(np.ptp(points_ras, axis=0) / 2, 12, 60)
        )

    @classmethod
    def round_targets(cls, targets_ras: Array) -> "GlandRegion":
        lowest, highest = targets_ras.min(axis=0), targets_ras.max(axis=0)
        return cls((lowest + highest) / 2, np.minimum((highest - lowest) / 2 + ORGAN_MARGIN_MM, 60), "organ")

    def part_of(self, planning: Volume) -> Volume:
        """The part of the planning scan that a registration reads."""
        return cropped(planning, self.centre_ras, self.radii_mm + MARGIN_MM + FINE_MM)


@dataclass(frozen=True, eq=False)
class GlandMotion:
    planning_to_scan: Array
    """Carries targets and segments from the planning scan to where they are now."""
    shift_ras: Array
    match: float
    """The correlation of the two scans' detail in the region, once aligned."""
    organ: str = "gland"

    @property
    def sentence(self) -> str:
        turn = turn_deg(self.planning_to_scan)
        turned = f", and turned {turn:.0f}°" if turn >= 0.5 else ""
        return f"The {self.organ} has moved {in_words(self.shift_ras)}{turned}."


@one_blas_thread
def register_gland(
    planning: Volume, scan: Volume, region: GlandRegion, progress: Progress = no_progress
) -> GlandMotion:
    """Finds shifts to 50 mm and turns to 25°. A weak or ambiguous match is refused."""
    progress(0.0, f"Registering the {region.organ}")
    search = _Search(region.part_of(planning), scan, region)
    near = search.candidates(USUAL_SHIFT_MM, TURNS_TRIED_RAD[:1])
    if search.is_decisive(near):
        best = near[0]
    else:
        progress(0.3, f"Looking for the {region.organ} farther away")
        best = search.clear_best([*near, *search.candidates(MAX_SHIFT_MM, TURNS_TRIED_RAD)])
    best = search.without_needless_turn(best)
    return GlandMotion(best.matrix, search.centre_of(best) - region.centre_ras, best.correlation, region.organ)


class _Search:
    def __init__(self, planning: Volume, scan: Volume, region: GlandRegion) -> None:
        self.scan, self.centre_ras, self.radii_mm = scan, region.centre_ras, region.radii_mm + MARGIN_MM
        self.organ = region.organ
        self.fine, self.coarse = (Patch.of(planning, self.centre_ras, self.radii_mm, mm) for mm in (FINE_MM, COARSE_MM))
        inside = self.fine.inside
        if inside.sum() < 500:
            raise InputError(f"The {self.organ}'s region is not in the planning scan.")
        if self.fine.image.voxels[inside].std() < BLANK:
            raise InputError(f"The {self.organ}'s region is blank in the planning scan.")
        widest_section = max(inside.sum(axis=axes).max() for axes in ((0, 1), (0, 2), (1, 2)))
        self.least_coverage = 0.65 * min(widest_section * MIN_COVERED_MM / FINE_MM / inside.sum(), 1)
        self._is_blank = False
        self._surroundings: dict[Match, Volume] = {}

    def centre_of(self, match: Match) -> Array:
        return transform_points(match.matrix, self.centre_ras)

    def candidates(self, shift_mm: float, turns_rad: Array) -> list[Match]:
        """The best distinct matches within this shift, found on a coarse grid and refined on a fine one."""
        reach_mm = np.full(3, self.radii_mm.max() + shift_mm + COARSE_MM)
        around = detail(self.scan, self.centre_ras, reach_mm, COARSE_MM)
        self._is_blank = bool(np.isfinite(around.voxels).any() and np.nanstd(around.voxels) < BLANK)
        starts: list[Match] = []
        for start in _ranked(self.coarse.slide(around, turns_rad, 0.8 * self.least_coverage, CANDIDATES_REFINED)):
            apart_mm = np.array([np.linalg.norm(self.centre_of(start) - self.centre_of(each)) for each in starts])
            if np.sum(apart_mm < 2 * DISTINCT_MM) < STARTS_IN_ONE_PLACE:
                starts.append(start)
        refined = self._distinct([self.coarse.refine(around, start.matrix) for start in starts[:STARTS_REFINED]])
        close = [match for match in refined if 1.2 * MIN_LEAD * match.evidence > refined[0].evidence]
        return [self._refine(match) for match in close[:CANDIDATES_REFINED]]

    def _refine(self, match: Match) -> Match:
        around = detail(self.scan, self.centre_of(match), np.full(3, self.radii_mm.max() + 6), FINE_MM)
        refined = self.fine.refine(around, match.matrix)
        self._surroundings[refined] = around
        return refined

    def _distinct(self, matches: list[Match]) -> list[Match]:
        """The matches, best first, without any that puts the gland in the same place as a better one."""
        poles = self.centre_ras + np.vstack([np.diag(self.radii_mm), -np.diag(self.radii_mm)])
        kept: list[Match] = []
        for match in _ranked(matches):
            apart_mm = (transform_points(match.matrix - other.matrix, poles) for other in kept)
            if all(np.linalg.norm(each, axis=1).mean() > DISTINCT_MM for each in apart_mm):
                kept.append(match)
        return kept

    def clear_best(self, matches: list[Match]) -> Match:
        """The best match. It is refused if it is weak, ambiguous or implausible."""
        too_little = (
            f"The scan covers too little of the {self.organ} to register it: {MIN_COVERED_MM:.0f} mm are needed."
        )
        unmatched = f"The {self.organ} could not be matched to the planning scan"
        if self._is_blank:
            raise InputError(f"The {self.organ}'s region is blank in this scan.")
        if not matches:
            raise InputError(too_little)
        best, *others = self._distinct(matches)
        needed = max(MIN_MATCH, np.tanh(MIN_EVIDENCE / np.sqrt(max(best.coverage, self.least_coverage))))
        if best.correlation < needed:
            raise InputError(
                f"{unmatched}: the best correlation is {np.floor(100 * best.correlation) / 100:.2f}, and {needed:.2f} "
                f"is needed. It may be outside this scan, look different in it, or have moved more than "
                f"{MAX_SHIFT_MM:.0f} mm or {MAX_TURN_DEG:.0f}°."
            )
        if best.coverage < self.least_coverage:
            raise InputError(too_little)
        if others and best.evidence < MIN_LEAD * others[0].evidence:
            raise InputError(f"{unmatched}: it fits this scan about equally well in more than one position.")
        if turn_deg(best.matrix) > IMPLAUSIBLE_TURN_DEG:
            raise InputError(
                f"{unmatched}: it fits only if turned {turn_deg(best.matrix):.0f}°. Check the scan's orientation."
            )
        return best

    def is_decisive(self, matches: list[Match]) -> bool:
        """Whether a match near the gland's old place is so good that there is no need to look farther."""
        return (
            len(matches) == 1
            and matches[0].correlation >= DECISIVE_MATCH
            and matches[0].coverage >= self.least_coverage
            and turn_deg(matches[0].matrix) <= USUAL_TURN_DEG
        )

    def without_needless_turn(self, turned: Match) -> Match:
        """The match as a pure shift, unless its turn fits clearly better.

        A gland is nearly round, so a turn may be noise.
        """
        start = self.fine.motion(np.zeros(3), self.centre_of(turned) - self.centre_ras)
        shifted = self.fine.refine(self._surroundings[turned], start, may_turn=False)
        # Where the outline alone gives a high correlation, the detail inside it can add only a little.
        least_gain = min(MIN_GAIN_FROM_TURN, 0.15 * (1 - shifted.correlation))
        return turned if turned.correlation > shifted.correlation + least_gain else shifted


def _ranked(matches: Iterable[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: -match.evidence)
