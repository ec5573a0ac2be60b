"""The whole answer for a case as it stands: the one call behind the panel and the command."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from needlekit.arrays import Progress, no_progress
from needlekit.deflection.engines import reliability_warnings
from needlekit.procedure.advice import Advice, advise
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.ranking import Ranking, rank_targets
from needlekit.procedure.targets import Target

NOT_RANKED = "not ranked yet"


@dataclass(frozen=True, eq=False)
class Guidance:
    rankings: list[Ranking]
    advice: Advice | None
    """For the latest needle."""
    insertions: int
    """How many the belief rests on."""
    shared: float
    warnings: list[str]

    @property
    def is_whole(self) -> bool:
        return all(ranking.problem != NOT_RANKED for ranking in self.rankings)


class KeptRankings:
    """For one case. A target is ranked once, so neither the one in hand nor one that is moved waits for the others."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Guidance] = {}

    def add(self, guidance: Guidance) -> None:
        self._kept |= {_key(ranking.target): replace(guidance, rankings=[ranking]) for ranking in guidance.rankings}

    def missing(self, targets: Sequence[Target]) -> list[Target]:
        return [target for target in targets if _key(target) not in self._kept]

    def guidance(self, targets: Sequence[Target]) -> Guidance | None:
        """For these targets, as far as they are ranked. Any others are forgotten."""
        kept = self._kept = {key: self._kept[key] for key in map(_key, targets) if key in self._kept}
        if not kept:
            return None
        return replace(
            next((each for each in kept.values() if each.advice), next(iter(kept.values()))),
            rankings=[
                kept[_key(each)].rankings[0] if _key(each) in kept else Ranking(each, NOT_RANKED) for each in targets
            ],
            warnings=list(dict.fromkeys(warning for each in kept.values() for warning in each.warnings)),
        )


def _key(target: Target) -> Hashable:
    return target.name, target.centre_ras.tobytes(), target.hole


def guide(
    case: Case,
    targets: Sequence[Target],
    wanted_chance: float = 0.9,
    aimed_at: int | None = None,
    progress: Progress = no_progress,
) -> Guidance:
    """`aimed_at` is the index of the latest needle's target, if that needle is still in place."""
    belief = Belief(case)
    rankings = rank_targets(belief, targets, wanted_chance, progress)
    advice = None
    if case.needles and aimed_at is not None:
        advice = advise(case, case.needles[-1], targets[aimed_at], rankings[aimed_at])
    warnings = [
        f"The needle in {needle.hole} is too far from anything that the model expects, so it only widens the bands."
        " Check its hole and its tip."
        for needle in belief.unexplained
    ]
    warnings += [f"{each.target.name} lies {each.doubt}. Check its place." for each in rankings if each.doubt]
    warnings += case.anatomy.remarks if case.anatomy else []
    warnings += reliability_warnings(belief.steep_share, None, None)
    if case.skin_mm is None:
        warnings.append("The skin's distance from the template is not given, and is taken as 2 to 42 mm.")
    return Guidance(rankings, advice, len(belief.needles), belief.posterior.mean_share, warnings)
