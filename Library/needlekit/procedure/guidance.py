"""The whole answer for a case as it stands: the one call behind the panel and the command."""

from collections.abc import Sequence
from dataclasses import dataclass

from needlekit.arrays import Progress, no_progress
from needlekit.deflection.engines import reliability_warnings
from needlekit.planning.coverage import coverage_warnings
from needlekit.planning.skin import TOLERANCE_MM
from needlekit.procedure.advice import Advice, advise
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.line_words import TERMS, line_name
from needlekit.procedure.ranking import Ranking, rank_targets
from needlekit.procedure.reasons import basis, latest_lesson
from needlekit.procedure.targets import Target
from needlekit.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Guidance:
    rankings: list[Ranking]
    advice: Advice | None
    """For the latest needle."""
    insertions: int
    """How many insertions the forecast has learned from."""
    shared: float
    warnings: list[str]
    basis: str = ""
    """What the forecast rests on, in sentences."""
    lesson: str = ""
    """How the latest needle has changed the forecast, in a sentence."""


@one_blas_thread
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
        f"The needle from {line_name(case.line_held(needle))} is too far from anything that the model expects, so it"
        f" only widens the bands. Check its {TERMS[case.guide.kind].way} and its tip."
        for needle in belief.unexplained
    ]
    warnings += coverage_of(case, rankings)
    warnings += case.anatomy.remarks if case.anatomy else []
    warnings += reliability_warnings(belief.steep_share, None, None)
    warnings += _skin_warnings(case)
    shared = belief.posterior.mean_share
    return Guidance(rankings, advice, len(belief.needles), shared, warnings, basis(belief), latest_lesson(belief))


def coverage_of(case: Case, rankings: Sequence[Ranking]) -> list[str]:
    """What the risks of the advised aims leave out, since no outline reaches there."""
    paths_ras = []
    for aim in filter(None, (ranking.chosen for ranking in rankings)):
        paths_ras.append((aim.line.exit_ras, aim.line.point_ras(aim.depth_mm + case.gun.throw_mm)))
    return list(dict.fromkeys(each for path_ras in paths_ras for each in coverage_warnings(case.obstacles, *path_ras)))


def _skin_warnings(case: Case) -> list[str]:
    given_mm, believed_mm, guide = case.skin_mm, case.believed_skin_mm, TERMS[case.guide.kind].guide
    taken = "2 to 42 mm" if believed_mm is None else f"{believed_mm:.0f} mm"
    if given_mm is None:
        return [f"The skin's distance from the {guide} is not given, and is taken as {taken}."]
    if believed_mm is not None and given_mm - believed_mm <= TOLERANCE_MM:
        return []
    where = "where the scan ends" if case.skin_is_at_edge else "too near the gland"
    return [f"The skin was given as {given_mm:.0f} mm from the {guide}, which is {where}. It is taken as {taken}."]
