"""Brings series from a folder, and from the scanner, into the open case."""

import time
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.gui.scanner_link import ScannerLink
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.arrivals import FolderWatch, read_arrival
from needlekit.intake.patients import Patient
from needlekit.procedure.actions import WatchFolder
from needlekit.procedure.admission import is_in_place, known_scan, plain_name, refusal_of
from needlekit.procedure.own_case import cases_of, own_case
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import State
from needlekit.site.equipment import remembered_setup
from needlekit.volume import Volume

if TYPE_CHECKING:
    from needlekit.gui.session import Session

POLL_MS, SLOWEST_POLL_MS = 200, 2000
SHARE_OF_TIME = 0.1
"""The most of Slicer's time that listing a large folder may take."""


def _is_blank(state: State) -> bool:
    return not (state.patient.is_known or state.scans or state.cores)


def _name(series: Series) -> str:
    return " · ".join(filter(None, [Patient.of(series).written_name, series.patient_id]))


class Inbox:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.link = ScannerLink(session)
        self.problem = ""
        """Why the folder cannot be watched. It is tried again and again, as a network drive may come back."""
        self.refused: list[Series] = []
        """The series of another patient, which are kept for his own case."""
        self._watch: FolderWatch | None = None
        self._folder = ""
        self._reading: dict[Job, Series] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._poll)

    @property
    def is_busy(self) -> bool:
        return bool(self._reading) or self.link.is_busy

    def stop(self) -> None:
        self._timer.stop()
        self._watch, self._folder, self.problem = None, "", ""
        while self._reading:
            worker_for().cancel(self._reading.popitem()[0])

    def close(self) -> None:
        self.stop()
        self.link.close()

    def forget_case(self) -> None:
        self.refused = []

    def update(self) -> None:
        """A case that is closed goes on watching for the next patient, but one that is opened closed does not."""
        with self._session.reporting():
            self.link.update()
        state = self._session.state
        if not state.has_stranger:  # The user may have said that they are this patient's after all.
            self.take(his := [each for each in self.refused if not refusal_of(state, each)])
            self.refused = [each for each in self.refused if each not in his]
        if state.watch.folder != self._folder and not state.closed:
            self._timer.stop()
            self._watch, self._folder, self.problem = None, state.watch.folder, ""
            if self._folder:
                self._timer.start(0)

    def take(self, stacks: Iterable[Series], is_chosen: bool = True) -> None:
        """Read the series in the worker, since a long one takes seconds, and then offer them to the case."""
        for series in stacks:
            self._read(series, is_chosen)

    def offer(self, series: Series, scan: Volume | None, problem: str, is_chosen: bool = False) -> bool:
        """Whether a case took it. Unless the user chose it for the open case, it goes to its patient's own."""
        session = self._session
        if session.state.has_stranger and not (series.patient_id or series.patient_name):
            return False  # A file with no tags that follows another patient's scan may be his too.
        if not is_chosen and (case := self._other_case_for(series)):
            return self._file(case, series, scan, problem)
        is_new = known_scan(session.state, series) is None
        if (taken := session.procedure.receive(series, scan, problem)) and is_new and session.state.closed:
            notice = _("{series} came after this case was closed. It is kept: reopen the case to use it.")
            session.notify(notice.format(series=plain_name(series)))
        elif not taken and Patient.of(series).differs_from(session.state.patient) and not session.state.closed:
            session.notify(_("{series} is of {patient}.").format(series=plain_name(series), patient=_name(series)))
        return taken is not None

    def _other_case_for(self, series: Series) -> Procedure | None:
        session, state = self._session, self._session.state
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

    def _file(self, case: Procedure, series: Series, scan: Volume | None, problem: str) -> bool:
        session, state, name = self._session, self._session.state, plain_name(series)
        is_new, path = known_scan(case.state, series) is None, case.keep()
        is_taken = case.receive(series, scan, problem) is not None
        if case.unsaved:
            session.notify(
                _("{series} could not be saved in its case. {cause}").format(series=name, cause=case.unsaved)
            )
            return False
        if _is_blank(state) and not case.state.closed:
            session.resume(path)
            if state.watch.folder:
                session.do(WatchFolder(state.watch))
            notice = _("{series} is of {patient}, whose case was not closed. That case is open again.")
        elif case.state.closed:
            notice = _("{series} is of {patient}, whose case is closed. It is kept there.")
        elif not is_taken:
            notice = _(
                "{series} is of {patient}, and may belong to an unfinished case. Resume that, to say if it does."
            )
        else:
            notice = _("{series} is of {patient}, and is in that patient's case. Resume it to go on.")
        if is_new and not (state.closed or case.state.closed or _is_blank(state)):
            session.procedure.receive(series, scan, problem)  # It is refused: who is on the table is now in doubt.
        session.notify(notice.format(series=name, patient=_name(series)))
        return is_taken

    def _read(self, series: Series, is_chosen: bool) -> None:
        def arrived(scan: Volume | None, problem: str = "") -> None:
            del self._reading[job]
            with self._session.reporting():
                if not self.offer(series, scan, problem, is_chosen):
                    self.refused.append(series)
            self._session.synchronize()

        job = Job(arrived, lambda cause, _details: arrived(None, cause))
        self._reading[job] = series
        worker_for().submit(read_arrival, {"series": series}, job)

    def _is_in_other_case(self, series: Series) -> bool:
        """A resumed case finds later patients' series in its watched folder, and they have their own cases by now."""
        if not Patient.of(series).differs_from(self._session.state.patient):
            return False
        return any(known_scan(case.state, series) for case in cases_of(series))

    def _poll(self) -> None:
        started, before = time.monotonic(), self.problem
        try:
            self._watch = self._watch or FolderWatch(Path(self._folder), self._session.state.watch.since)
            self.take(filterfalse(self._is_in_other_case, self._watch.poll(started)), is_chosen=False)
            self.problem = ""
        except (InputError, OSError) as error:
            self.problem = str(error)
        finally:
            spent_ms = 1000 * (time.monotonic() - started)
            self._timer.start(max(POLL_MS, min(round(spent_ms / SHARE_OF_TIME), SLOWEST_POLL_MS)))
        if self.problem != before:
            self._session.schedule()
