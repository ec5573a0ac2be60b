"""Whose page it is, and when things happened, as every printed page writes them."""

from datetime import date, datetime

from needlekit.intake.roles import ScanRole
from needlekit.intake.times import dicom_day
from needlekit.procedure.state import State


def written_day(day: date | None) -> str:
    """The month is a word, since 04/01 is another day in another country."""
    if day is None:
        return "date not recorded"
    return f"{day.day} {'JanFebMarAprMayJunJulAugSepOctNovDec'[3 * day.month - 3 : 3 * day.month]} {day.year}"


def day_of(state: State) -> date | None:
    """The scans' day, since a case may be opened the evening before, or made from an archive."""
    scans = state.scans_for(ScanRole.FRAME, ScanRole.PLANNING, ScanRole.NEEDLE)
    days = filter(None, (dicom_day(scan.acquired) for scan in reversed(scans)))
    recorded = filter(None, [*(each.time for each in state.cores), *(each.time for each in state.insertions)])
    time = next(recorded, state.opened)
    return next(days, None) or (datetime.fromisoformat(time).date() if time else None)


def written_time(state: State, time: str) -> str:
    """With its date, unless that is the procedure's."""
    if not time:
        return ""
    moment = datetime.fromisoformat(time)
    return f"{moment:%H:%M}" if moment.date() == day_of(state) else f"{written_day(moment.date())} {moment:%H:%M}"


def patient_line(state: State) -> str:
    """Empty if the case has no name and no ID."""
    patient = state.patient
    born = written_day(day) if (day := dicom_day(patient.birth_date)) else patient.birth_date
    parts = [patient.written_name, patient.id and f"ID {patient.id}", born and f"born {born}"]
    return " · ".join(filter(None, parts)) if patient.is_known else ""


def footer(state: State) -> str:
    return " · ".join(filter(None, [patient_line(state), written_day(day_of(state))]))


def case_title(state: State) -> str:
    """For the panel, and for the list of saved cases."""
    patient, day = state.patient, next((dicom_day(scan.acquired) for scan in reversed(state.scans)), None)
    names = [patient.written_name, patient.id] if patient.is_known else ["No patient named"]
    return " · ".join(filter(None, [*names, day.isoformat() if day else state.opened[:10]]))
