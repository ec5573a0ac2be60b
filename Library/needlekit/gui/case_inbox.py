"""Brings series from a folder, and from the scanner, into the open case."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import qt

from needlekit.case_folders import stored_cases
from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.gui.scanner_link import ScannerLink
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.arrivals import FolderWatch, read_arrival
from needlekit.intake.patients import Patient
from needlekit.procedure.owner import Procedure
from needlekit.volume import Volume

if TYPE_CHECKING:
    from needlekit.gui.session import Session

POLL_MS, SLOWEST_POLL_MS = 200, 2000
LATER_CASES = 20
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
        if state.watch.folder != self._folder and not state.closed:
            self._timer.stop()
            self._watch, self._folder, self.problem = None, state.watch.folder, ""
            if self._folder:
                self._timer.start(0)

    def take(self, stacks: Iterable[Series]) -> None:
        """Read the series in the worker, since a long one takes seconds, and then offer them to the case."""
        for series in stacks:
            self._read(series)

    def offer(self, series: Series, scan: Volume | None, problem: str) -> bool:
        """Whether the case took it. A file with no tags that follows another patient's scan may be his too."""
        is_held = self._session.state.has_stranger and not (series.patient_id or series.patient_name)
        return not is_held and self._session.procedure.receive(series, scan, problem) is not None

    def _read(self, series: Series) -> None:
        def arrived(scan: Volume | None, problem: str = "") -> None:
            del self._reading[job]
            with self._session.reporting():
                if not self.offer(series, scan, problem):
                    self.refused.append(series)
            self._session.synchronize()

        job = Job(arrived, lambda cause, _details: arrived(None, cause))
        self._reading[job] = series
        worker_for().submit(read_arrival, {"series": series}, job)

    def _without_later_patients(self, stacks: Sequence[Series]) -> list[Series]:
        """Leave out series that other patients' cases hold. A resumed case finds them in its watched folder."""
        patient, held = self._session.state.patient, set()
        if others := {each.key for each in stacks if each.key and Patient.of(each).differs_from(patient)}:
            for path in stored_cases()[:LATER_CASES]:
                with suppress(InputError, OSError):
                    held |= {scan.key for scan in Procedure.open(path).state.scans}
        return [each for each in stacks if each.key not in others & held]

    def _poll(self) -> None:
        started, before = time.monotonic(), self.problem
        try:
            self._watch = self._watch or FolderWatch(Path(self._folder), self._session.state.watch.since)
            self.take(self._without_later_patients(self._watch.poll(started)))
            self.problem = ""
        except (InputError, OSError) as error:
            self.problem = str(error)
        finally:
            spent_ms = 1000 * (time.monotonic() - started)
            self._timer.start(max(POLL_MS, min(round(spent_ms / SHARE_OF_TIME), SLOWEST_POLL_MS)))
        if self.problem != before:
            self._session.schedule()
