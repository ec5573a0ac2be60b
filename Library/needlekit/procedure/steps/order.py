"""Which step comes next."""

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.doubts import doubt_on_aims, strays, unconfirmed_planning
from needlekit.procedure.placed_guide import frame_moved_since, guide_of
from needlekit.procedure.rankings import Rankings, selected_target
from needlekit.procedure.state import State
from needlekit.procedure.steps.firing import aim_prompt, needle_prompt
from needlekit.procedure.steps.preparing import PLAN_FREEHAND, anatomy_prompt, guide_prompt
from needlekit.procedure.steps.progress import earlier_link_in_doubt, estimates, is_guide_ready
from needlekit.procedure.steps.prompt import Prompt, Step, joined
from needlekit.procedure.view import as_now, is_of_prostate, target_names, terms_of, today, today_scan, view_of
from needlekit.procedure.work import pending_work


def next_step(rankings: Rankings) -> Prompt:
    state = rankings.procedure.state
    meanwhile = f"No {terms_of(state).ways} are given meanwhile."
    if refusals := [each for each in state.refusals if not each.is_dismissed]:
        if (last := refusals[-1]).may_be_renamed:
            question = f"{last.name} has another name or ID, in the same position. Same patient, or a new case?"
            return Prompt(Step.PATIENT, question, meanwhile, True)
        cause = "arrived after this case was closed" if last.is_late else "is not of this case's patient"
        cause = f"is {last.cause}" if last.is_of_later_visit else cause
        return Prompt(Step.PATIENT, f"{last.name} {cause}. Start a new case?", meanwhile, True)
    if state.closed:
        return report_prompt(state)
    try:
        if prompt := _placing_prompt(state) or _preparing_prompt(rankings):
            return prompt
        scan = today_scan(state)
        return needle_prompt(rankings, scan) if scan and scan.role is ScanRole.NEEDLE else aim_prompt(rankings)
    except InputError as error:  # Such as outlines that a registration cannot carry.
        return Prompt(Step.ANATOMY, str(error), meanwhile, True)


def _placing_prompt(state: State) -> Prompt | None:
    """What keeps any aim from being given."""
    frame = state.frame_scan
    if guide_of(state) is None:
        if frame or state.equipment.needs_transform or (state.is_freehand and state.latest(ScanRole.PLANNING)):
            return guide_prompt(state)
        how = "Load its scan, or watch the folder where scans arrive."
        if state.is_freehand:
            return Prompt(Step.PATIENT, PLAN_FREEHAND, how)
        return Prompt(Step.PATIENT, "Scan the Z-frame.", f"{how} With no frame, choose Freehand in the Guide step.")
    scan = today_scan(state)
    is_elsewhere = scan and frame and scan.is_elsewhere_than(frame)
    if not is_elsewhere and (planning := unconfirmed_planning(state)):
        question = f"Does {planning.name} show this patient {as_now(state)}?"
        if frame_moved_since(state, planning.id):
            return Prompt(Step.PATIENT, question, "The Z-frame has moved since. If he has too, scan him again.", True)
        unsaid = "Its tags do not say. " * (not state.is_freehand)
        return Prompt(Step.PATIENT, question, f"{unsaid}If it is from another day, make it the earlier scan.", True)
    if doubt := doubt_on_aims(state):
        return Prompt(
            Step.PATIENT,
            f"No {terms_of(state).ways} are given: {doubt}.",
            "Scan again, or change the scan's role.",
            True,
        )
    return None


def _preparing_prompt(rankings: Rankings) -> Prompt | None:
    state = rankings.procedure.state
    if not is_guide_ready(state):
        return guide_prompt(state)
    if (scan := today_scan(state)) is None:
        return Prompt(Step.PATIENT, f"Scan the {'prostate' if is_of_prostate(state) else 'target'} for planning.")
    doubted, planning = earlier_link_in_doubt(state), state.latest(ScanRole.PLANNING)
    if scan.role is ScanRole.NEEDLE:
        # With a needle in the patient, a registration comes first only if no target can be had without it.
        is_wanted = planning and not view_of(state, planning.id).targets and not today(state).targets
        return anatomy_prompt(rankings) if (is_wanted and doubted) or strays(state) else None
    # A registration that failed, or is still running, does not hold up a target that is on today's scan.
    is_waiting = selected_target(state) is None and (
        doubted or any(w.is_long for w in pending_work(rankings.procedure))
    )
    needs_approval = doubted and doubted[1] and doubted[1].motion is not None
    return anatomy_prompt(rankings) if is_waiting or needs_approval or estimates(state) or strays(state) else None


def report_prompt(state: State) -> Prompt:
    names = target_names(state)
    unsampled = [names[each.id] for each in state.targets if each.is_active and not state.cores_from(each.id)]
    waiting = sum(core.pathology is None for core in state.cores)
    counts = f"Needles accepted: {len(state.insertions)}. Cores taken: {len(state.cores)}."
    detail = joined(
        f"No core from: {', '.join(unsampled)}." if unsampled else "",
        f"Cores with no pathology yet: {waiting}." if waiting and state.closed else "",
    )
    return Prompt(Step.REPORT, "The case is closed. " * bool(state.closed) + counts, detail)
