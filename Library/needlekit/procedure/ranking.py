"""Ranks line, depth and bevel direction by the chance that the gun's notch samples a target, and by the risks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import check_range
from needlekit.planning.bands import Band, fit_bands
from needlekit.planning.lines import GuideLine
from needlekit.planning.risks import LEAST_CHANCE, NOTABLE_RISK, adds_no_risk, advised, safer_than
from needlekit.procedure.aiming import ROUGH_INSERTIONS, Aim, Aiming, Trial
from needlekit.procedure.belief import INSERTIONS, Belief
from needlekit.procedure.cores import CoreSet, core_set
from needlekit.procedure.line_words import TERMS
from needlekit.procedure.plausibility import reach_problem, target_doubt
from needlekit.procedure.search import steered_lines
from needlekit.procedure.targets import MAX_TARGETS, Target

LINES_REFINED = 6
"""The likeliest lines are tried with all the draws, and so are as many of the best once risk is counted."""
SYSTEMATIC_LINES, SYSTEMATIC_REFINED = 8, 2
"""A systematic core has no lesion to hit, so few lines are tried, unless the best of those has a risk."""
LINES_FOR_CORES = 11
LINES_TURNED = 2
"""Where the best aim has a risk, this many lines are tried with every side of the bevel."""


@dataclass(frozen=True, eq=False)
class Ranking:
    target: Target
    problem: str = ""
    """Why there are no aims, such as "out of reach: ..."."""
    aims: list[Aim] = field(default_factory=list)
    """The best for each line that has a chance, the likeliest first."""
    safer: Aim | None = None
    """If the likeliest has a notable risk, one that has much less."""
    default: Aim | None = None
    """The advice: the likeliest, unless another keeps most of its chance and removes a risk."""
    chosen: Aim | None = None
    """The default, unless the user has chosen a hole."""
    straight: Aim | None = None
    """The line that points at the target, with no heed to the bevel."""
    cores: CoreSet | None = None
    """None for a systematic core."""
    bands: list[Band] = field(default_factory=list)
    """50% and 95%, for the chosen aim, to where it ends once fired."""
    spread95_mm: float = math.nan
    """The radius at the target's depth, round the middle of the chosen aim's needles, that holds 95% of them."""
    likeliest: Aim | None = None
    """With no heed to the risks."""
    doubt: str = ""
    """Why the target may be misplaced, such as "25 mm outside the prostate"."""
    from_same_entry: Aim | None = None
    """Freehand, the best from where the latest needle went through the skin."""


def rank_targets(
    belief: Belief, targets: Sequence[Target], wanted_chance: float = 0.9, progress: Progress = no_progress
) -> list[Ranking]:
    check_range("The wanted chance", wanted_chance, 0.01, 0.99)
    check_range("The number of targets", len(targets), 0, MAX_TARGETS)
    rankings = []
    for index, target in enumerate(targets):
        progress(index / len(targets), f"Ranking {TERMS[belief.case.guide.kind].ways}")
        problem = reach_problem(belief.case, target)
        ranking = Ranking(target, problem) if problem else _rank(Aiming(belief, target), wanted_chance)
        rankings.append(replace(ranking, doubt=target_doubt(belief.case, target)))
    return rankings


class _Options:
    """Every depth of some trials, as one list to choose from."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.places = [(trial, row) for trial in trials for row in range(len(trial.depths_mm))]
        self.merits = np.concatenate([trial.merits for trial in trials])
        self.chances = np.concatenate([trial.chances for trial in trials])
        self.risks = np.concatenate([trial.risks for trial in trials])
        self.likeliest, self.advised = int(np.argmax(self.merits)), advised(self.merits, self.risks)
        self.safer = safer_than(self.advised, self.chances, self.risks)

    @property
    def has_risk(self) -> bool:
        return bool(self.risks[self.advised].max(initial=0) >= NOTABLE_RISK)

    def trial(self, option: int) -> Trial:
        return self.places[option][0]

    def aim(self, option: int) -> Aim:
        trial, row = self.places[option]
        return trial.aim(row)


def _rank(aiming: Aiming, wanted_chance: float) -> Ranking:
    case, target = aiming.case, aiming.target
    own, same_entry = _own_lines(aiming), _from_same_entry(aiming)
    steered = [*own, *same_entry, *(steered_lines(aiming) or [aiming.nearest])]
    sides = dict.fromkeys(steered, aiming.first_bevel_deg) | aiming.likely_lines()
    trials = _rough_trials(aiming, sides)

    def refine(line: GuideLine) -> Trial:
        if trials[line].insertions < INSERTIONS:
            trials[line] = aiming.attempt(line, aiming.best_bevel(line), INSERTIONS)
        return trials[line]

    best = _contending_lines(list(trials.values()), target.is_systematic)
    contenders = [refine(line) for line in dict.fromkeys([*own, *same_entry, *best])]
    options = _Options(contenders)
    if options.has_risk and aiming.bevel_steers:
        turned = sorted(contenders, key=lambda trial: -trial.worth)[:LINES_TURNED]
        others = [(each.line, side) for each in turned for side in aiming.bevels_deg if side != each.bevel_deg]
        options = _Options([*contenders, *(aiming.attempt(line, side, INSERTIONS) for line, side in others)])
    if options.chances.max() < LEAST_CHANCE and not own:
        return Ranking(target, f"out of reach: no {TERMS[case.guide.kind].way} has a chance of 1%")

    taken = options.safer if case.prefer_safer and options.safer is not None else options.advised
    default, likeliest = options.aim(taken), options.aim(options.likeliest)
    trials[options.trial(taken).line] = options.trial(taken)
    cores = None
    if default.chance >= wanted_chance and not target.is_systematic:
        cores = CoreSet([default], default.chance, True, default.risks)
    elif not target.is_systematic:
        cores = core_set(_core_candidates([*trials.values()], refine, options, taken), wanted_chance)
    by_line = {line: trial.aim(trial.advised) for line, trial in trials.items()} | {options.trial(taken).line: default}
    aims = [aim for line, aim in by_line.items() if aim.chance >= LEAST_CHANCE or line in own]
    chosen = by_line[own[0]] if own else default
    if case.guide.kind == "freehand":
        ordered = [*sorted(aims, key=lambda aim: aim.chance), default, chosen]
        aims = list({tuple(aim.line.exit_ras): aim for aim in ordered}.values())
    safer = options.safer if options.safer is not None else None if default == likeliest else taken
    bands, spread95_mm = _spread(aiming, chosen)
    return Ranking(
        target,
        aims=sorted(aims, key=lambda aim: -aim.chance),
        safer=None if safer is None else options.aim(safer),
        default=default,
        chosen=chosen,
        straight=aiming.straight(),
        cores=cores,
        likeliest=likeliest,
        bands=bands,
        spread95_mm=spread95_mm,
        from_same_entry=by_line[same_entry[0]] if same_entry else None,
    )


def _own_lines(aiming: Aiming) -> list[GuideLine]:
    """The user's choice, if any. Freehand only its entry is kept, as the target may have moved since."""
    guide, label = aiming.case.guide, aiming.target.hole
    lines = [] if label is None else [guide.line(label)]
    return aiming.aimed_from([line.exit_ras for line in lines]) if guide.kind == "freehand" else lines


def _from_same_entry(aiming: Aiming) -> list[GuideLine]:
    case = aiming.case
    if case.guide.kind != "freehand":
        return []
    return aiming.aimed_from([case.line_held(needle).exit_ras for needle in case.needles[-1:]])


def _rough_trials(aiming: Aiming, sides: dict[GuideLine, float | None]) -> dict[GuideLine, Trial]:
    lines = list(sides)
    trials: dict[GuideLine, Trial] = {}
    first = SYSTEMATIC_LINES if aiming.target.is_systematic else len(lines)
    for batch in (lines[:first], lines[first:]):
        aiming.prepare(batch)
        trials |= {line: aiming.attempt(line, sides[line], ROUGH_INSERTIONS) for line in batch}
        if len(trials) == len(lines) or not _Options(list(trials.values())).has_risk:
            break
    return trials


def _contending_lines(trials: list[Trial], is_systematic: bool) -> list[GuideLine]:
    options = _Options(trials)
    count = SYSTEMATIC_REFINED if is_systematic and not options.has_risk else LINES_REFINED
    by_chance = sorted(trials, key=lambda trial: -trial.merits.max())[:count]
    by_worth = sorted(trials, key=lambda trial: -trial.worth)[:count]
    picked = [options.trial(option) for option in (options.advised, options.safer) if option is not None]
    return [trial.line for trial in (*by_chance, *by_worth, *picked)]


def _core_candidates(
    trials: list[Trial], refine: Callable[[GuideLine], Trial], options: _Options, taken: int
) -> list[tuple[Trial, int]]:
    """The advised aim, and the likeliest others that are not notably riskier."""

    def safe_merits(trial: Trial) -> Array:
        return np.where(adds_no_risk(trial.risks, options.risks[taken]), trial.merits, 0)

    others = [each for each in trials if each is not options.trial(taken) and safe_merits(each).max() >= LEAST_CHANCE]
    others = [refine(each.line) for each in sorted(others, key=lambda each: -safe_merits(each).max())[:LINES_FOR_CORES]]
    return [
        options.places[taken],
        *((each, int(safe_merits(each).argmax())) for each in others if safe_merits(each).any()),
    ]


def _spread(aiming: Aiming, aim: Aim) -> tuple[list[Band], float]:
    needles = aiming.needles(aim.line, aim.bevel_deg, slice(None))
    at_target = needles.offsets_mm[:, max(round(aiming.distance_along(aim.line)) - 1, 0)]
    radii_mm = np.linalg.norm(at_target - np.median(at_target, axis=1, keepdims=True), axis=0)
    fired_mm = aim.depth_mm - aim.line.length_mm + aiming.case.gun.throw_mm
    stations = np.arange(int(np.clip(round(fired_mm), 1, aiming.steps(aim.line))) - 1, -1, -4)[::-1]
    needles = replace(needles, depths_mm=needles.depths_mm[stations], offsets_mm=needles.offsets_mm[:, stations])
    return fit_bands(needles, (0.5, 0.95)), float(np.quantile(radii_mm, 0.95))
