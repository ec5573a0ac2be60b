"""What is said of the aim, and of the needle in a scan."""

from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.risks import all_risks, dangers, not_assessed
from needlekit.procedure import needles, wording
from needlekit.procedure.entries import entry_notes
from needlekit.procedure.needles import Stage
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.rankings import Rankings, selected_target
from needlekit.procedure.routes import carry_target
from needlekit.procedure.state import DrawnTarget, Link, Scan, State
from needlekit.procedure.steps.preparing import guide_prompt
from needlekit.procedure.steps.progress import done_steps, estimates, gland_link, is_guide_ready
from needlekit.procedure.steps.prompt import Prompt, Step, joined
from needlekit.procedure.view import last_known, organ_of, target_names, terms_of, today, today_scan, view_of
from needlekit.procedure.work import pending_work

SHORT_NEEDLE_MM = 20.0


def aim_prompt(rankings: Rankings, step: Step = Step.TARGETS, then: str = "Insert, then scan.") -> Prompt:
    state = rankings.procedure.state
    view, target = today(state), selected_target(state)
    unplaced = [each.target.name for each in view.unplaced if isinstance(each, DrawnTarget)]
    lost = f"Not on today's scan, so not aimed at: {', '.join(unplaced)}." if unplaced else ""
    if problem := rankings.problem:
        return Prompt(step, problem, "", guide_of(state) is not None)
    link = gland_link(state, scan) if (scan := today_scan(state)) and scan.role is ScanRole.NEEDLE else None
    if target is None and link and link.awaits_approval:
        return Prompt(step, f"{link.sentence} In Needles, move the targets with it.", "", True)
    if target is None:
        return Prompt(step, lost or "Add a target, or segment a lesion.", "", bool(lost))
    if not is_guide_ready(state):
        return Prompt(step, f"No {terms_of(state).way} is given yet. {guide_prompt(state).sentence}", lost, True)
    if (ranking := rankings.ranking(target.id)) is None:
        return Prompt(step, f"Ranking the {terms_of(state).ways}…")
    if (aim := ranking.chosen) is None:
        return Prompt(step, wording.headline(ranking), lost, True)
    cores = len(state.cores_from(target.id))
    detail = joined(
        lost,
        f"Cores taken from it: {cores}." if cores else then,
        *entry_notes(state, aim),
        wording.alternative(ranking),
        all_risks(aim.risks),
        "The outlines are not approved." if estimates(state) else "",
        *rankings.warnings(),
        rankings.reasons(target.id),
    )
    return Prompt(step, wording.headline(ranking), detail, bool(ranking.doubt or dangers(aim.risks)))


def needle_prompt(rankings: Rankings, scan: Scan, placement: needles.Placement | None = None) -> Prompt:
    """`placement` is the user's correction of what was inferred."""
    state = rankings.procedure.state
    stage, link, is_latest = needles.stage_of(state, scan.id), gland_link(state, scan), scan is today_scan(state)
    is_matching = link is None and any(work.key[0] == "gland" for work in pending_work(rankings.procedure))
    if stage is Stage.SEARCHING or is_matching:
        return Prompt(Step.NEEDLES, f"Searching {scan.name}…")
    if link and link.awaits_approval:
        detail = joined(_move_since_last(state, link), "The outlines are drawn where they would go.")
        return Prompt(Step.NEEDLES, f"{link.sentence} Move the targets with it?", detail)
    target = selected_target(state)
    if link and not link.is_approved and target is None:
        sentence = f"The {organ_of(state)}'s position is not known, so there is no advice."
        sentence += " Place or confirm the target on this scan."
        return Prompt(Step.NEEDLES, sentence, link.sentence, True)
    if stage is Stage.UNMARKED:
        problem = state.marks[scan.id].problem
        cause = f"{scan.name} could not be searched." if problem else f"No needle was found in {scan.name}."
        remedy = "Search again, or mark it by hand." if problem else "Mark it by hand, or scan again."
        return Prompt(Step.NEEDLES, f"{cause} {remedy}", problem, True)
    if stage is Stage.PENDING:
        try:
            return _pending_prompt(state, scan, placement or needles.propose(state, scan.id))
        except InputError as error:
            return Prompt(Step.NEEDLES, str(error), "", True)
    row = state.insertion_in(scan.id)
    if row and not is_latest:
        return Prompt(
            Step.NEEDLES, f"The needle in {scan.name} is in the record. A later scan has come, so there is no advice."
        )
    if stage is Stage.FIRED:
        if Step.NEEDLES in done_steps(state) and target and row and target.id == row.target_id:
            return Prompt(
                Step.NEEDLES,
                "Every target has a core. Take more, or go on to the report.",
                aim_prompt(rankings).sentence,
            )
        return aim_prompt(rankings, Step.NEEDLES, "The core is recorded. Insert for this target next, then scan.")
    if row is None or (advice := rankings.advice()) is None:
        return Prompt(Step.NEEDLES, rankings.problem or "Working out the advice…")
    aimed = today(state).target(row.target_id)
    distance = wording.distance(row.needle.path_ras, aimed.centre_ras, row.needle.tip_outside) if aimed else ""
    is_warning = advice.chance is None or bool(dangers(advice.risks) or dangers(advice.passed))
    is_systematic = state.target(row.target_id).target.is_systematic
    site = needles.notch_location(today(state), row) if is_systematic else None
    sentence = wording.advice(advice, target_names(state)[row.target_id], is_systematic, site)
    is_to_move = bool(advice.advance_mm or (advice.safer_move and advice.safer_move.advance_mm))
    reasons = rankings.reasons(row.target_id) if advice.other_hole else ""
    return Prompt(
        Step.NEEDLES,
        sentence,
        joined(
            "Pull the stylet back in before you move the needle." * (row.needle.stylet_out and is_to_move),
            distance,
            *(entry_notes(state, other) if (other := advice.other_hole) else ()),
            not_assessed(advice.risks),
            *rankings.warnings(),
            reasons,
        ),
        is_warning,
    )


def _move_since_last(state: State, link: Link) -> str:
    """A shift is measured from the planning scan, but the targets may have been moved part of the way already."""
    last, planned = last_known(state, link.destination), view_of(state, link.source)
    before = last.target(state.selected) or next(iter(last.targets), None)
    if last.scan_id == link.source or before is None or (target := planned.target(before.id)) is None:
        return ""
    move, since = carry_target(((link, True),), target).centre_ras - before.centre_ras, state.scan(last.scan_id).name
    return f"That is counted from the planning scan. Since {since}, {before.name} has moved {in_words(move)}."


def _pending_prompt(state: State, scan: Scan, placement: needles.Placement) -> Prompt:
    mark, target = state.marks[scan.id], view_of(state, scan.id).target(placement.target_id)
    path_ras, asked = mark.path_ras, needles.questions(state, scan.id, placement)
    assert path_ras is not None
    if mark.other_path_ras is not None:
        asked.insert(0, "Two tips are plausible: check which is the needle's.")
    elif not mark.is_sure:
        asked.insert(0, "The finder is not sure that this is the needle.")
    if mark.found > 1:
        asked.insert(0, f"{mark.found} needles were found, and the surest is shown.")
    distance = (
        wording.distance(path_ras, target.centre_ras, needles.may_end_outside(state, scan.id))
        if target
        else "The target's place in this scan is not confirmed."
    )
    checked = " and its target" if state.is_freehand else f", its target and its {terms_of(state).way}"
    is_short = float(((path_ras[-1] - path_ras[0]) ** 2).sum()) < SHORT_NEEDLE_MM**2
    detail = joined(
        f"Check the green line{checked}, then accept.",
        "So short a stretch gives only a rough direction." * is_short,
    )
    return Prompt(Step.NEEDLES, joined(*asked, distance), detail, bool(asked))
