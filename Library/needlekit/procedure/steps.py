"""Where a case stands, and what to do next, in the words that the panel and the commands show."""

from dataclasses import dataclass
from enum import IntEnum

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.risks import all_risks, dangers, not_assessed
from needlekit.procedure import needles, wording
from needlekit.procedure.needles import Stage
from needlekit.procedure.rankings import Rankings, selected_target
from needlekit.procedure.state import DrawnTarget, Link, Scan, Segmentation, State
from needlekit.procedure.view import (
    doubt_on_aims,
    guide_of,
    home_of,
    planning_before,
    pose_of,
    target_names,
    today,
    today_scan,
    unconfirmed_planning,
    view_of,
)
from needlekit.procedure.work import pending_work

SHORT_NEEDLE_MM = 20.0


class Step(IntEnum):
    PATIENT, GUIDE, ANATOMY, TARGETS, NEEDLES, REPORT = range(6)


@dataclass(frozen=True)
class Prompt:
    step: Step
    sentence: str
    detail: str = ""
    is_warning: bool = False


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def next_step(rankings: Rankings) -> Prompt:
    state = rankings.procedure.state
    if strangers := [each.name for each in state.refusals if not each.is_dismissed]:
        cause = "arrived after this case was closed" if state.closed else "is not of this case's patient"
        return Prompt(
            Step.PATIENT, f"{strangers[-1]} {cause}. Start a new case?", "No holes are given meanwhile.", True
        )
    if state.closed:
        return report_prompt(state)
    scan = today_scan(state)
    has_needle = scan is not None and scan.role is ScanRole.NEEDLE
    if (prompt := _placing_prompt(state)) or (not has_needle and (prompt := _preparing_prompt(rankings))):
        return prompt
    return needle_prompt(rankings, scan) if scan and has_needle else aim_prompt(rankings)


def done_steps(state: State) -> set[Step]:
    pose, gun, view = pose_of(state), state.equipment.gun, today(state)
    planning = state.latest(ScanRole.PLANNING)
    planned = view_of(state, planning.id) if planning else view
    is_done = {
        Step.PATIENT: pose and planning and not doubt_on_aims(state),
        Step.GUIDE: pose and pose.is_checked and gun and gun.confirmed,
        Step.ANATOMY: planned.anatomy.names and not (estimates(state) or strays(state) or earlier_link_in_doubt(state)),
        Step.TARGETS: planned.targets and all(each.id in state.aims for each in planned.targets),
        Step.NEEDLES: state.cores and all(state.cores_from(each.id) for each in state.targets if each.is_active),
        Step.REPORT: state.closed,
    }
    return {step for step, holds in is_done.items() if holds}


def estimates(state: State) -> list[Segmentation]:
    return [each for each in state.segmentations if each.is_used and each.is_estimate]


def strays(state: State) -> list[DrawnTarget | Segmentation]:
    """What was drawn on no scan that can be registered: the user must say where it belongs."""
    planning = state.latest(ScanRole.PLANNING)
    placeable = {scan.id for scan in state.scans_for(ScanRole.PLANNING, ScanRole.NEEDLE, ScanRole.EARLIER)}
    unplaced = view_of(state, planning.id).unplaced if planning else []
    lone = [each for each in unplaced if isinstance(each, Segmentation) or not each.target.shape]
    return [each for each in lone if home_of(state, each.scan_id) not in placeable]


def earlier_link_in_doubt(state: State) -> tuple[Scan, Link | None] | None:
    """A scan from before the planning scan that has no approved route to it, and its registration so far."""
    if (planning := state.latest(ScanRole.PLANNING)) is None:
        return None
    view, previous = view_of(state, planning.id), planning_before(state, planning.id)
    sources = state.scans_for(ScanRole.EARLIER)
    if (
        previous
        and view.route_from(previous) is None
        and (view_of(state, previous).targets or view_of(state, previous).anatomy.names)
    ):
        sources.append(state.scan(previous))
    doubted = (scan for scan in reversed(sources) if view.route_from(scan.id) is None)
    return next(((scan, state.link(scan.id, planning.id)) for scan in doubted), None)


def _placing_prompt(state: State) -> Prompt | None:
    """What keeps any hole from being given."""
    frame = state.latest(ScanRole.FRAME)
    if guide_of(state) is None:
        if frame is None:
            return Prompt(Step.PATIENT, "Scan the Z-frame.", "Load its scan, or watch the folder where scans arrive.")
        return guide_prompt(state)
    if planning := unconfirmed_planning(state):
        question = f"Does {planning.name} show this patient as he lies now?"
        return Prompt(
            Step.PATIENT, question, "Its tags do not say. If it is from another day, make it the earlier scan.", True
        )
    if doubt := doubt_on_aims(state):
        return Prompt(Step.PATIENT, f"No holes are given: {doubt}.", "Scan again, or change the scan's role.", True)
    return None


def guide_prompt(state: State) -> Prompt:
    frame, pose, gun = state.latest(ScanRole.FRAME), pose_of(state), state.equipment.gun
    if pose is None:
        if frame and isinstance(problem := state.fits.get(frame.id), str):
            return Prompt(Step.GUIDE, problem, "No holes are given until the frame is registered.", True)
        return Prompt(Step.GUIDE, "Registering the Z-frame…" if frame else "Scan the Z-frame.")
    fit = (
        ""
        if pose.rms_mm is None
        else f"Residual {pose.rms_mm:.2f} mm. At the gland, the holes may be {pose.error95_mm:.1f} mm off (95%)."
    )
    if not pose.is_checked:
        return Prompt(Step.GUIDE, "Check that the yellow rods lie on the bright ones.", fit)
    if gun is None or not gun.confirmed:
        return Prompt(Step.GUIDE, "Confirm the gun in hand: its kind and its lengths.", fit)
    return Prompt(Step.GUIDE, "The template is placed, and the gun is confirmed.", fit)


def _preparing_prompt(rankings: Rankings) -> Prompt | None:
    state = rankings.procedure.state
    if Step.GUIDE not in done_steps(state):
        return guide_prompt(state)
    if today_scan(state) is None and not today(state).targets:
        return Prompt(Step.PATIENT, "Scan the prostate for planning.")
    is_outlining = any(work.is_long for work in pending_work(rankings.procedure)) and not today(state).targets
    if is_outlining or estimates(state) or strays(state) or earlier_link_in_doubt(state):
        return anatomy_prompt(rankings)
    return None


def anatomy_prompt(rankings: Rankings) -> Prompt:
    state, planning = rankings.procedure.state, rankings.procedure.state.latest(ScanRole.PLANNING)
    remark = (state.outlining.get(planning.id) or "") if planning else ""
    if planning and (lost := strays(state)):
        names = [each.name if isinstance(each, Segmentation) else each.target.name for each in lost]
        sentence = f"On which scan was this drawn: {', '.join(names[:3])}{'…' * (len(names) > 3)}?"
        return Prompt(Step.ANATOMY, sentence, "Nothing is aimed at it until you say.", True)
    if estimates(state):
        return Prompt(
            Step.ANATOMY,
            "Check the automatic outlines, correct them if need be, and approve them.",
            remark,
            bool(remark),
        )
    if planning and (doubted := earlier_link_in_doubt(state)):
        scan, link = doubted
        if link is None:
            return Prompt(Step.ANATOMY, f"Registering {scan.name} to {planning.name}…")
        if link.motion is None:
            sentence = f"{scan.name} could not be registered, so nothing on it is aimed at."
            return Prompt(Step.ANATOMY, sentence, link.sentence, True)
        return Prompt(Step.ANATOMY, f"Check that {scan.name} fits today's scan, and approve it.", link.sentence)
    if any(work.is_long for work in pending_work(rankings.procedure)):
        return Prompt(Step.ANATOMY, "Outlining the organs…")
    if view := today(state).anatomy.names or (planning and view_of(state, planning.id).anatomy.names):
        return Prompt(Step.ANATOMY, f"Outlined: {', '.join(view[:8])}{'…' * (len(view) > 8)}.", remark)
    return Prompt(Step.ANATOMY, "No organ is outlined, so no risk is assessed.", remark, True)


def aim_prompt(rankings: Rankings, step: Step = Step.TARGETS, then: str = "Insert, then scan.") -> Prompt:
    state = rankings.procedure.state
    view, target = today(state), selected_target(state)
    unplaced = [each.target.name for each in view.unplaced if isinstance(each, DrawnTarget)]
    lost = f"Not on today's scan, so not aimed at: {', '.join(unplaced)}." if unplaced else ""
    if problem := rankings.problem:
        return Prompt(step, problem, "", guide_of(state) is not None)
    if target is None:
        return Prompt(step, lost or "Add a target, or segment a lesion.", "", bool(lost))
    if (ranking := rankings.ranking(target.id)) is None:
        return Prompt(step, "Ranking the holes…")
    gun, aim = state.equipment.gun, ranking.chosen
    if aim is None:
        return Prompt(step, wording.headline(ranking), lost, True)
    cores = len(state.cores_from(target.id))
    detail = _joined(
        lost,
        f"Cores taken from it: {cores}." if cores else then,
        "" if gun and gun.confirmed else "The depth depends on the gun, which is not confirmed.",
        wording.alternative(ranking),
        all_risks(aim.risks),
        "The outlines are not approved." if estimates(state) else "",
        *rankings.warnings(),
    )
    return Prompt(step, wording.headline(ranking), detail, bool(ranking.doubt or dangers(aim.risks)))


def gland_link(state: State, scan: Scan) -> Link | None:
    """The one that is approved, or else the one that waits for the user."""
    links = [link for link in state.links if link.destination == scan.id]
    return max(links, key=lambda link: link.is_approved, default=None)


def needle_prompt(rankings: Rankings, scan: Scan, placement: needles.Placement | None = None) -> Prompt:
    """`placement` is the user's correction of what was inferred."""
    state = rankings.procedure.state
    stage, link, is_latest = needles.stage_of(state, scan.id), gland_link(state, scan), scan is today_scan(state)
    is_matching = link is None and any(work.key[0] == "gland" for work in pending_work(rankings.procedure))  # type: ignore[index]
    if stage is Stage.SEARCHING or is_matching:
        return Prompt(Step.NEEDLES, f"Searching {scan.name}…")
    if link and not link.is_approved and link.motion is not None:
        return Prompt(
            Step.NEEDLES, f"{link.sentence} Move the targets with it?", "The outlines are drawn where they would go."
        )
    target = selected_target(state)
    is_placed = target is not None and (
        not state.selected or target.id == state.selected or not state.target(state.selected).is_active
    )
    if link and not link.is_approved and not is_placed:
        sentence = "The gland's position is not known, so there is no advice. Place or confirm the target on this scan."
        return Prompt(Step.NEEDLES, sentence, link.sentence, True)
    if stage is Stage.UNMARKED:
        problem = state.marks[scan.id].problem
        cause = f"{scan.name} could not be searched." if problem else f"No needle was found in {scan.name}."
        return Prompt(Step.NEEDLES, f"{cause} Mark it by hand, or scan again.", problem, True)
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
    sentence = wording.advice(
        advice, target_names(state)[row.target_id], state.target(row.target_id).target.is_systematic
    )
    return Prompt(
        Step.NEEDLES, sentence, _joined(distance, not_assessed(advice.risks), *rankings.warnings()), is_warning
    )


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
        wording.distance(path_ras, target.centre_ras, mark.tip_outside)
        if target
        else "The target's place in this scan is not confirmed."
    )
    is_short = float(((path_ras[-1] - path_ras[0]) ** 2).sum()) < SHORT_NEEDLE_MM**2
    detail = _joined(
        "Check the green line, its target and its hole, then accept.",
        "So short a stretch gives only a rough direction." * is_short,
    )
    return Prompt(Step.NEEDLES, _joined(*asked, distance), detail, bool(asked))


def report_prompt(state: State) -> Prompt:
    names = target_names(state)
    unsampled = [names[each.id] for each in state.targets if each.is_active and not state.cores_from(each.id)]
    waiting = sum(core.pathology is None for core in state.cores)
    counts = f"Needles accepted: {len(state.insertions)}. Cores taken: {len(state.cores)}."
    detail = _joined(
        f"No core from: {', '.join(unsampled)}." if unsampled else "",
        f"Cores with no pathology yet: {waiting}." if waiting and state.closed else "",
    )
    return Prompt(Step.REPORT, "The case is closed. " * bool(state.closed) + counts, detail)
