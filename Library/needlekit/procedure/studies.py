"""Which of a patient's studies in an archive is the procedure to replay."""

from collections.abc import Callable, Sequence

from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.intake.arrivals import read_arrival
from needlekit.intake.roles import ScanRole
from needlekit.intake.times import are_days_apart, dicom_day
from needlekit.procedure.frame import Frame
from needlekit.procedure.zframe import register_frame

Study = list[Series]
StatedRole = Callable[[Series], ScanRole | None]


def choose_study(
    stacks: Sequence[Series], role_of: StatedRole, frame: Frame, typed: str | None = None
) -> tuple[Study, list[Series]]:
    """The procedure's stacks, and those of the diagnostic studies before it. `typed` is a date or a list number."""
    studies = _studies(stacks)
    procedures = [each for each in studies if len(studies) == 1 or _is_procedure(each, role_of, frame)]
    choices = procedures or studies
    listed = ", ".join(f"{number} ({day_text(each[0])})" for number, each in enumerate(choices, start=1))
    if typed is None and len(procedures) > 1:
        raise InputError(
            f"The folder holds several procedures of this patient: {listed}. Say which to replay with --study NUMBER."
        )
    matches = [
        study
        for number, study in enumerate(choices, start=1)
        if typed is None or typed.strip().replace("-", "") in (str(number), _when(study[0])[:8])
    ]
    if typed is not None and len(matches) != 1:
        raise InputError(f"--study {typed} does not name one procedure. Give the number of one of these: {listed}.")
    chosen = matches[-1]
    earlier = [stack for study in studies[: studies.index(chosen)] if study not in procedures for stack in study]
    return chosen, earlier


def day_text(series: Series) -> str:
    return str(dicom_day(_when(series)) or "no date")


def _when(series: Series) -> str:
    return series.acquired or series.study_date


def _studies(stacks: Sequence[Series]) -> list[Study]:
    """In order of time. A study that was closed and opened again with the patient in place counts as one."""
    studies: list[Study] = []
    for stack in stacks:
        if study := next((each for each in studies if any(_are_of_one_visit(stack, other) for other in each)), None):
            study.append(stack)
        else:
            studies.append([stack])
    return studies


def _are_of_one_visit(first: Series, second: Series) -> bool:
    is_in_place = bool(first.frame_of_reference_uid) and first.frame_of_reference_uid == second.frame_of_reference_uid
    return (is_in_place or first.study_uid == second.study_uid) and not are_days_apart(_when(first), _when(second))


def _is_procedure(study: Study, role_of: StatedRole, frame: Frame) -> bool:
    if {ScanRole.FRAME, ScanRole.NEEDLE} & set(map(role_of, study)):
        return True
    return any(_shows_frame(stack, frame) for stack in study if role_of(stack) is None)


def _shows_frame(stack: Series, frame: Frame) -> bool:
    try:
        register_frame(read_arrival(stack), frame)
    except InputError:
        return False
    return True
