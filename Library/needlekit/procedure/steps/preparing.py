"""What is said of the guide and the anatomy."""

from needlekit.intake.roles import ScanRole
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import Segmentation, State
from needlekit.procedure.steps.progress import earlier_link_in_doubt, estimates, strays
from needlekit.procedure.steps.prompt import Prompt, Step
from needlekit.procedure.view import (
    pose_of,
    today,
    view_of,
)
from needlekit.procedure.work import pending_work


def guide_prompt(state: State) -> Prompt:
    frame, pose, gun = state.latest(ScanRole.FRAME), pose_of(state), state.equipment.gun
    if pose is None:
        if frame and isinstance(problem := state.fits.get(frame.id), str):
            return Prompt(Step.GUIDE, problem, "No holes are given until the frame is registered.", True)
        return Prompt(Step.GUIDE, "Registering the Z-frame…" if frame else "Scan the Z-frame.")
    fit = (
        ""
        if pose.rms_mm is None
        else f"Residual {pose.rms_mm:.2f} mm."
        + f" At the gland, the holes may be {pose.error95_mm:.1f} mm off (95%)." * bool(pose.error95_mm)
    )
    if not pose.is_checked:
        return Prompt(Step.GUIDE, "Check that the yellow rods lie on the bright ones.", fit)
    if gun is None or not gun.confirmed:
        return Prompt(Step.GUIDE, "Confirm the gun in hand: its kind and its lengths.", fit)
    return Prompt(Step.GUIDE, "The template is placed, and the gun is confirmed.", fit)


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
        return Prompt(Step.ANATOMY, f"Outlined: {', '.join(view[:8])}{' and more' * (len(view) > 8)}.", remark)
    return Prompt(Step.ANATOMY, "No organ is outlined, so no risk is assessed.", remark, True)
