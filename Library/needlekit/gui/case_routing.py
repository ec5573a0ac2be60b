"""Gives a series that has arrived to the right case, and tells the user where it went."""

from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from needlekit.dicom import Series
from needlekit.intake.patients import Patient
from needlekit.procedure.actions import WatchFolder
from needlekit.procedure.admission import is_in_place, known_scan, plain_name, refusal_of
from needlekit.procedure.own_case import own_case
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import State
from needlekit.site.equipment import remembered_setup
from needlekit.volume import Volume

if TYPE_CHECKING:
    from needlekit.gui.session import Session


def offer(session: "Session", series: Series, scan: Volume | None, problem: str, is_chosen: bool = False) -> bool:
    """Whether a case took it. Unless the user chose it for the open case, it goes to its patient's own."""
    if session.state.has_stranger and not (series.patient_id or series.patient_name):
        return False  # A file with no tags that follows another patient's scan may be his too.
    if not is_chosen and (case := _other_case_for(session, series)):
        return _file(session, case, series, scan, problem)
    if session.awaits_next_patient and refusal_of(session.state, series):
        session.start_new_case()
    is_new = known_scan(session.state, series) is None
    if (taken := session.procedure.receive(series, scan, problem)) and is_new and session.state.closed:
        notice = _("{series} came after this case was closed. It is kept: reopen the case to use it.")
        session.notify(notice.format(series=plain_name(series)))
    elif not taken and Patient.of(series).differs_from(session.state.patient) and not session.state.closed:
        session.notify(_("{series} is of {patient}.").format(series=plain_name(series), patient=_name(series)))
    return taken is not None


def _other_case_for(session: "Session", series: Series) -> Procedure | None:
    state = session.state
    if (refusal := refusal_of(state, series)) and refusal.may_be_renamed:
        return None
    is_refused = refusal is not None
    is_ours = not (is_refused or state.closed or _is_blank(state))
    if is_ours and is_in_place(state, series):
        return None
    case = own_case(series, besides=session.procedure.path)
    if is_ours:  # Unless it is a late series of his first procedure of the day.
        return case if case and case.state.closed and not known_scan(case.state, series) else None
    # Whoever is entering an old case's pathology is not taken away from it.
    if case is None and is_refused and session.is_reviewing and series.patient_id:
        return remembered_setup().new_procedure()
    return case


def _file(session: "Session", case: Procedure, series: Series, scan: Volume | None, problem: str) -> bool:
    state, name = session.state, plain_name(series)
    is_new, path = known_scan(case.state, series) is None, case.keep()
    is_taken = case.receive(series, scan, problem) is not None
    if case.unsaved:
        session.notify(_("{series} could not be saved in its case. {cause}").format(series=name, cause=case.unsaved))
        return False
    if _is_blank(state) and not case.state.closed:
        session.resume(path)
        if state.watch.folder not in ("", session.state.watch.folder):
            session.do(WatchFolder(state.watch))
        notice = _("{series} is of {patient}, whose case was not closed. That case is open again.")
    elif case.state.closed:
        notice = _("{series} is of {patient}, whose case is closed. It is kept there.")
    elif not is_taken:
        notice = _("{series} is of {patient}, and may belong to an unfinished case. Resume that, to say if it does.")
    else:
        notice = _("{series} is of {patient}, and is in that patient's case. Resume it to go on.")
    if is_new and not (state.closed or case.state.closed or _is_blank(state)):
        session.procedure.receive(series, scan, problem)  # It is refused: who is on the table is now in doubt.
    session.notify(notice.format(series=name, patient=_name(series)))
    return is_taken


def _is_blank(state: State) -> bool:
    return not (state.patient.is_known or state.scans or state.cores)


def _name(series: Series) -> str:
    return " · ".join(filter(None, [Patient.of(series).written_name, series.patient_id]))
