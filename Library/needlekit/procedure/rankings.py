"""The aims for a case as it stands. A target is ranked once, and again only when what it rests on has changed."""

from dataclasses import dataclass, replace

from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError
from needlekit.procedure.actions import AimsShown
from needlekit.procedure.advice import Advice
from needlekit.procedure.case import Case
from needlekit.procedure.current_case import case_of
from needlekit.procedure.doubts import doubt_on_aims, outside_its_scan
from needlekit.procedure.guidance import Guidance, guide
from needlekit.procedure.needles import Stage, stage_of, withheld_from
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of, unchecked_guide
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.targets import Target
from needlekit.procedure.view import terms_of, today, today_scan
from needlekit.reuse import is_same, reusing

TARGETS_AT_ONCE, CORES_AT_ONCE = 2, 8
"""The table fills as they come, and a change of one target loses little work."""


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `guide`."""

    case: Case
    targets: list[Target]
    wanted_chance: float
    aimed_at: int | None


def selected_target(state: State) -> Target | None:
    """None also if the user's choice is not placed on today's scan: no other target stands in for it."""
    view = today(state)
    if any(each.id == state.selected and each.is_active for each in state.targets):
        return view.target(state.selected)
    return next(iter(view.targets), None)


def needle_in_place(state: State) -> Insertion | None:
    """The latest scan's needle, if it is accepted and not yet fired."""
    scan = today_scan(state)
    return state.insertion_in(scan.id) if scan and stage_of(state, scan.id) is Stage.ACCEPTED else None


def _basis(target: Target) -> tuple[object, ...]:
    return target.centre_ras, target.shape, target.hole, target.error_mm


@reusing(2)
def _case_or_problem(state: State) -> Case | str:
    """The case to rank, or why there is none. It is remembered, since a panel asks once for each target."""
    if doubt := doubt_on_aims(state):
        return f"No {terms_of(state).ways} are given: {doubt}."
    try:
        return case_of(today(state))
    except InputError as error:
        return str(error)


class Rankings:
    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        self._kept: dict[str, tuple[Case, Target, Guidance]] = {}
        """By target, each with a `Guidance` for it alone."""

    @property
    def problem(self) -> str:
        """Why nothing can be ranked, or nothing."""
        case = _case_or_problem(self.procedure.state)
        return case if isinstance(case, str) else ""

    def _guidance(self, target_id: str) -> Guidance | None:
        if target_id not in self._kept:
            return None
        state, (case, target, guidance) = self.procedure.state, self._kept[target_id]
        current = today(state).target(target_id) if case is _case_or_problem(state) else None
        return guidance if current and is_same(_basis(target), _basis(current)) else None

    def ranking(self, target_id: str) -> Ranking | None:
        """None until it is ranked, and again as soon as it is out of date."""
        view, guidance = today(self.procedure.state), self._guidance(target_id)
        if guidance is None or (target := view.target(target_id)) is None:
            return None
        doubts = [guidance.rankings[0].doubt, "outside the scan" * outside_its_scan(view.state, target_id)]
        return replace(guidance.rankings[0], target=target, doubt=" and ".join(filter(None, doubts)))

    def all(self) -> list[Ranking] | None:
        """None until every target is ranked."""
        rankings = [self.ranking(target.id) for target in today(self.procedure.state).targets]
        return [each for each in rankings if each] if rankings and all(rankings) else None

    def warnings(self) -> list[str]:
        guidances = filter(None, map(self._guidance, self._kept))
        return list(dict.fromkeys(warning for each in guidances for warning in each.warnings))

    def reasons(self, target_id: str) -> str:
        """Why the target's chance is what it is. Empty until it is ranked."""
        guidance = self._guidance(target_id)
        return f"{guidance.lesson} {guidance.basis}".strip() if guidance else ""

    def advice(self) -> Advice | None:
        """For the needle in place. None if there is none, or its target is not ranked yet."""
        state = self.procedure.state
        if (row := needle_in_place(state)) is None:
            return None
        if withheld := withheld_from(state, row.scan_id, row.target_id):
            return Advice(withheld)
        if not ((guide_ := guide_of(state)) and guide_.offers(row.line)):
            return Advice(f"the {terms_of(state).guide} has moved since this needle was accepted")
        if unchecked := unchecked_guide(state):
            return Advice(f"{unchecked} is not checked")
        if state.closed:
            return Advice("the case is closed")
        guidance = self._guidance(row.target_id)
        return guidance.advice if guidance else None

    def request(self, besides: Request | None = None) -> Request | None:
        """The target in hand comes first and alone, so that its wait does not grow with the number of targets.

        The targets of `besides` are being ranked already.
        """
        state = self.procedure.state
        taken = {each.id for each in besides.targets} if besides else set()
        missing = [each for each in today(state).targets if not (each.id in taken or self._guidance(each.id))]
        case, selected = _case_or_problem(state), selected_target(state)
        if isinstance(case, str) or not missing:
            return None
        last = next((each for each in state.insertions[-1:] if case.needles[-1:] == (each.needle,)), None)
        for target_id in (last and last.target_id, selected and selected.id):
            if first := [each for each in missing if each.id == target_id]:
                aimed_at = 0 if last and last.target_id == target_id else None
                return Request(case, first, state.aiming.wanted_chance, aimed_at)
        count = CORES_AT_ONCE if missing[0].is_systematic else TARGETS_AT_ONCE
        return Request(case, missing[:count], state.aiming.wanted_chance, None)

    def keep(self, request: Request, guidance: Guidance) -> None:
        """Keep a finished ranking. Its aims go into the case, as the plans that the next needle may follow."""
        for target, ranking in zip(request.targets, guidance.rankings, strict=True):
            self._kept[target.id] = request.case, target, replace(guidance, rankings=[ranking])
        state = self.procedure.state
        current = filter(None, (self.ranking(target.id) for target in request.targets))
        aims = {
            each.target.id: each.chosen
            for each in current
            if each.chosen and each.chosen != state.aims.get(each.target.id)
        }
        if aims and not state.closed:
            self.procedure.do(AimsShown(aims))

    def finish(self, progress: Progress = no_progress) -> None:
        while request := self.request():
            self.keep(request, guide(**vars(request), progress=progress))
