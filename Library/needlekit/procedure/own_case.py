"""Finds the saved case that a series belongs to, so that a patient's record is never split in two."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from needlekit.case_folders import stored_cases
from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure.admission import is_in_place, is_other, known_scan, may_be_renamed, refusal_of
from needlekit.procedure.glance import glance_at
from needlekit.procedure.owner import Procedure, seconds_between

RECENT_CASES = 40
LATE_SECONDS = 12 * 3600
"""A case that was closed longer ago takes nothing: its scans may be sent again, as a new visit's earlier scans."""


def cases_of(series: Series) -> Iterator[Procedure]:
    """The recent cases that have the series' patient ID, or that may be his under another. The latest comes first."""
    patient = Patient.of(series)
    for path in stored_cases()[:RECENT_CASES] if patient.is_known else ():
        with suppress(InputError, OSError):
            seen = glance_at(path).state
            has_id = patient.id and seen.patient.id and not is_other(seen, patient)
            if has_id or may_be_renamed(seen, series):
                yield Procedure.open(path)


def own_case(series: Series, besides: Path | None = None) -> Procedure | None:
    """The case that takes the series, or else that would ask whether its patient was renamed.

    One that was scanned in the same position comes first, and then one that is not closed.
    """

    def order(case: Procedure) -> tuple[bool, ...]:
        state = case.state
        is_asking = refusal_of(state, series) is not None
        return not is_in_place(state, series), is_asking, bool(state.closed), not known_scan(state, series)

    return min(
        (case for case in cases_of(series) if case.path != besides and _wants(case, series)), key=order, default=None
    )


def _wants(case: Procedure, series: Series) -> bool:
    state = case.state
    if state.closed and seconds_between(state.closed, case.clock()) > LATE_SECONDS:
        return False
    is_disowned = any(each.key == series.key and each.is_dismissed for each in state.refusals)
    return (refusal := refusal_of(state, series)) is None or (refusal.may_be_renamed and not is_disowned)
