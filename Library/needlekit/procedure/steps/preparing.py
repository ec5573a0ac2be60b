"""What is said of the guide and the anatomy."""

from dataclasses import replace

from needlekit.intake.roles import ScanRole
from needlekit.procedure.doubts import strays
from needlekit.procedure.entries import lying_warning
from needlekit.procedure.placed_guide import pose_of, skin_of
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import Segmentation, State
from needlekit.procedure.steps.progress import earlier_link_in_doubt, estimates
from needlekit.procedure.steps.prompt import Prompt, Step, joined
from needlekit.procedure.view import is_of_prostate, organ_of, terms_of, today, view_of
from needlekit.procedure.work import pending_work

PLAN_FREEHAND = "Scan the target for planning, with the skin in view."


def guide_prompt(state: State) -> Prompt:
    if state.is_freehand:
        prompt, warning = _skin_prompt(state), lying_warning(state)
        return replace(prompt, detail=joined(warning, prompt.detail), is_warning=True) if warning else prompt
    frame, pose, terms = state.frame_scan, pose_of(state), terms_of(state)
    if pose is None and state.equipment.needs_transform:
        sentence = f"The {state.equipment.guide_name} belongs to no frame. Place it with a transform, under Expert."
        return Prompt(Step.GUIDE, sentence, "Or choose the template that goes with your frame.", True)
    if pose is None:
        if frame and isinstance(problem := state.fits.get(frame.id), str):
            return Prompt(Step.GUIDE, problem, f"No {terms.ways} are given until the frame is registered.", True)
        return Prompt(Step.GUIDE, "Registering the Z-frame…" if frame else "Scan the Z-frame.")
    fit = (
        ""
        if pose.rms_mm is None
        else f"Residual {pose.rms_mm:.2f} mm."
        + f" At the {organ_of(state)}, the {terms.ways} may be {pose.error95_mm:.1f} mm off (95%)."
        * bool(pose.error95_mm)
    )
    if not pose.is_checked:
        return Prompt(Step.GUIDE, "Check that the yellow rods lie on the bright ones.", fit)
    return _gun_prompt(state, f"The {terms.guide} is placed", fit)


def _skin_prompt(state: State) -> Prompt:
    if (skin := skin_of(state)) is None:
        return Prompt(Step.GUIDE, "Finding the skin…" if state.latest(ScanRole.PLANNING) else PLAN_FREEHAND)
    if not skin.is_checked and state.skin_scan() is not state.latest(ScanRole.PLANNING):
        detail = "Entries and depths will count from there, so choose any own entry again."
        detail += " If it is wrong, scan for planning again."
        return Prompt(Step.GUIDE, "The skin has moved. Check that the yellow line lies on it.", detail, True)
    if not (skin.is_checked or skin.problem):
        detail = "Entries are given only there. If it is wrong, outline the skin in a segment named Skin."
        detail += " A Z-frame was scanned: if it holds a guide, choose that here." * bool(state.latest(ScanRole.FRAME))
        return Prompt(Step.GUIDE, "Check that the yellow line lies on the skin, and how the patient lies.", detail)
    return _gun_prompt(state, "No skin is known" if skin.problem else "The skin is known", skin.problem)


def _gun_prompt(state: State, done: str, detail: str) -> Prompt:
    if (gun := state.equipment.gun) is None or not gun.confirmed:
        return Prompt(Step.GUIDE, "Confirm the gun in hand: its kind and its lengths.", detail)
    return Prompt(Step.GUIDE, f"{done}, and the gun is confirmed.", detail)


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
            return Prompt(
                Step.ANATOMY, sentence, f"{link.sentence} Or add its targets again, on {planning.name}.", True
            )
        return Prompt(Step.ANATOMY, f"Check that {scan.name} fits today's scan, and approve it.", link.sentence)
    if any(work.is_long for work in pending_work(rankings.procedure)):
        return Prompt(Step.ANATOMY, "Outlining the organs…")
    if view := today(state).anatomy.names or (planning and view_of(state, planning.id).anatomy.names):
        return Prompt(Step.ANATOMY, f"Outlined: {', '.join(view[:8])}{' and more' * (len(view) > 8)}.", remark)
    remark = remark or "Outline the ribs, lung, bowel and vessels near the path, or load their segmentation." * (
        not is_of_prostate(state)
    )
    return Prompt(Step.ANATOMY, "No organ is outlined, so no risk is assessed.", remark, True)
