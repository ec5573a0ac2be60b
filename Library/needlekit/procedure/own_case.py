"""Finds the saved case that a series belongs to, so that a patient's record is never split in two."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from needlekit.case_folders import stored_cases
from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure.admission import known_scan, refusal_of
from needlekit.procedure.glance import glance_at
from needlekit.procedure.owner import Procedure, seconds_between

RECENT_CASES = 40
LATE_SECONDS = 12 * 3600
"""A case that was closed longer ago takes nothing: its scans may be sent again, as a new visit's earlier scans."""


def cases_of(patient: Patient) -> Iterator[Procedure]:
    """The recent cases that have his ID, the latest first."""
    for path in stored_cases()[:RECENT_CASES] if patient.id else ():
        with suppress(InputError, OSError):
            if (named := glance_at(path).state.patient).id and not patient.differs_from(named):
                yield Procedure.open(path)


def own_case(series: Series, besides: Path | None = None) -> Procedure | None:
    """A case of the series' patient that takes it. One that is not closed comes first."""
    takers = (case for case in cases_of(Patient.of(series)) if case.path != besides and _takes(case, series))
    return min(takers, key=lambda case: (bool(case.state.closed), not known_scan(case.state, series)), default=None)


def _takes(case: Procedure, series: Series) -> bool:
    is_over = case.state.closed and seconds_between(case.state.closed, case.clock()) > LATE_SECONDS
    return not is_over and refusal_of(case.state, series) is None
