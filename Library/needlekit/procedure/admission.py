"""Whether a case takes a series that arrives."""

from needlekit.dicom import Series
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.intake.times import are_days_apart
from needlekit.procedure.freehand import lying_in
from needlekit.procedure.state import Refusal, Scan, State, new_id
from needlekit.volume import Volume


def scan_of(series: Series, voxels: Volume | None = None, problem: str = "") -> Scan:
    return Scan(
        new_id(),
        ": ".join(filter(None, [series.number, series.description])) or "Scan",
        ScanRole.OTHER,
        FieldOfView.of(voxels) if voxels else None,
        problem,
        hinted_scan_role(series),
        number=series.number,
        key=series.key,
        acquired=series.acquired or series.study_date,
        frame_of_reference=series.frame_of_reference_uid,
        lying=lying_in(series.patient_position),
    )


def known_scan(state: State, series: Series) -> Scan | None:
    """The case's scan of this series, if the series has come before."""
    return next((each for each in state.scans if series.key and each.key == series.key), None)


def plain_name(series: Series) -> str:
    """Without its description, which may be a file's name, and so the name of another patient."""
    return f"Series {series.number}" if series.number else "A scan"


def refusal_of(state: State, series: Series) -> Refusal | None:
    """Why the case does not take the series, or None if it does."""
    patient, new, name = Patient.of(series), scan_of(series), plain_name(series)
    # Cores that were taken from a patient with no name are not given the name of whoever comes next.
    may_be_next = patient.is_known and not state.patient.is_known and bool(state.insertions or state.cores)
    if is_other(state, patient) and may_be_renamed(state, series):
        is_confirmed = any(each.is_renamed and each.key == series.key for each in state.refusals)
        return None if is_confirmed else Refusal(name, series.key, may_be_renamed=True)
    if is_other(state, patient) or may_be_next:
        return Refusal(name, series.key)
    if known_scan(state, series):
        return None
    if state.closed:
        return None if patient.is_known and _was_held_up(state, series) else Refusal(name, series.key, is_late=True)
    is_later = are_days_apart(new.acquired, state.record_acquired) and new.acquired > state.record_acquired
    return Refusal(name, series.key, is_of_later_visit=True) if is_later else None


def is_other(state: State, patient: Patient) -> bool:
    """Whether he differs from the case's patient, under the present name and ID and all former ones."""
    return all(map(patient.differs_from, (state.patient, *state.former_patients)))


def is_in_place(state: State, series: Series) -> bool:
    """Whether the tags show that it was scanned in the same position as one of the case's scans."""
    return any(map(scan_of(series).shares_frame_with, state.scans))


def may_be_renamed(state: State, series: Series) -> bool:
    patient, own = Patient.of(series), state.patient
    parts = (Patient(id=patient.id), Patient(id=own.id)), (Patient(name=patient.name), Patient(name=own.name))
    is_alike = any(new.is_known and old.is_known and not new.differs_from(old) for new, old in parts)
    return is_alike and not state.closed and is_in_place(state, series)


def _was_held_up(state: State, series: Series) -> bool:
    """Whether it is a late part of a closed case's procedure. A frame's or a planning scan starts another."""
    return hinted_scan_role(series).role not in (ScanRole.FRAME, ScanRole.PLANNING) and is_in_place(state, series)
