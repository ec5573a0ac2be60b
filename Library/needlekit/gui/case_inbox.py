"""Brings series from a folder, and from the scanner, into the open case."""

import time
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.gui.case_routing import offer
from needlekit.gui.scanner_link import ScannerLink
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.arrivals import FolderWatch, read_arrival
from needlekit.intake.patients import Patient
from needlekit.procedure.admission import known_scan, refusal_of
from needlekit.procedure.own_case import cases_of
from needlekit.volume import Volume

if TYPE_CHECKING:
    from needlekit.gui.session import Session

POLL_MS, SLOWEST_POLL_MS = 200, 2000
SHARE_OF_TIME = 0.1
"""The most of Slicer's time that listing a large folder may take."""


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

    @property
    def is_arriving(self) -> bool:
        """Whether a series is on its way into the case."""
        return self.is_busy or self.link.is_waiting or bool(self._watch and self._watch.is_waiting and not self.problem)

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

    def _read(self, series: Series, is_chosen: bool) -> None:
        def arrived(scan: Volume | None, problem: str = "") -> None:
            del self._reading[job]
            with self._session.reporting():
                if not offer(self._session, series, scan, problem, is_chosen):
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
        started, before = time.monotonic(), (self.problem, self.is_arriving)
        try:
            self._watch = self._watch or FolderWatch(Path(self._folder), self._session.state.watch.since)
            self.take(filterfalse(self._is_in_other_case, self._watch.poll(started)), is_chosen=False)
            self.problem = ""
        except (InputError, OSError) as error:
            self.problem = str(error)
        finally:
            spent_ms = 1000 * (time.monotonic() - started)
            self._timer.start(max(POLL_MS, min(round(spent_ms / SHARE_OF_TIME), SLOWEST_POLL_MS)))
        if (self.problem, self.is_arriving) != before:
            self._session.schedule()
