"""The DICOM link of the open case. It is off until the user switches it on, and stays on from case to case."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.gui.case_routing import offer
from needlekit.gui.child import Child
from needlekit.gui.packages import ensure_packages
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.addresses import ip_address
from needlekit.intake.deliveries import Delivery, Scans, read_delivery
from needlekit.intake.transfers import News
from needlekit.jobs import import_module
from needlekit.site.equipment import remember_links, remembered_links
from needlekit.site.incoming import Incoming, file_in_cases

if TYPE_CHECKING:
    from needlekit.gui.session import Session


class ScannerLink:
    def __init__(self, session: "Session") -> None:
        self._session, self._child = session, Child(self._heard)
        self.listening: dict[str, Any] = {}
        """The address and port, once the receiver is ready."""
        self.status = self.problem = ""
        self._incoming: Incoming | None = None
        """While this Slicer holds its lock."""
        self._lock: Any = None
        self._case: tuple[Any, ...] = ()
        self._reading: set[Job] = set()
        self._unsaved: dict[Delivery, str] = {}
        self._refused: set[Delivery] = set()
        self._awaited: set[str] = set()

    @property
    def is_on(self) -> bool:
        return self._child.is_running

    @property
    def is_busy(self) -> bool:
        return bool(self._reading)

    @property
    def is_waiting(self) -> bool:
        """Whether the rest of a series is still to come."""
        return self.is_on and bool(self._awaited)

    def switch_on(self, scanner: str, port: int) -> None:
        scanner = str(ip_address(scanner, _("The scanner's address")))
        ensure_packages(["scanner"])
        if self._incoming is None and not self._claim():
            raise InputError(_("Another Slicer on this computer is receiving images. Close it first."))
        incoming = self._incoming or Incoming()
        self._note_case(incoming)
        remember_links(replace(remembered_links(), scanner=scanner, port=port))
        self.status, self.problem, self._awaited = "", "", set()
        self._child.start("needlekit.intake.receiving:receive", folder=incoming.folder, scanner=scanner, port=port)
        # So that the first series does not wait for the worker to start. Reading it will report any failure.
        worker_for().submit(import_module, {"name": "pydicom"}, Job(lambda _result: None, lambda *_cause: None))

    def switch_off(self) -> None:
        self._child.stop()
        self.listening, self.status, self.problem = {}, "", ""

    def warn_that_off(self) -> None:
        """For when the link has ended without the user switching it off."""
        self.problem = _("No scan can arrive from the scanner until you tick Receive from, under Patient.")

    def close(self) -> None:
        """Nothing stays behind: what no case has taken goes to its patient's case. So does what a crash left."""
        self.switch_off()
        self._forget_case()
        with self._session.reporting():
            if self._incoming is None and Incoming().folder.exists():
                self._claim()
            try:
                if self._incoming:
                    self._incoming.put_away()
            finally:
                if self._lock:
                    self._lock.unlock()
                self._incoming, self._case = None, ()

    def update(self) -> None:
        """Follow the case. A series' files stay while it is open, since the rest of the series may yet come."""
        procedure, before = self._session.procedure, self._case
        if self._incoming and not procedure.unsaved:
            while self._unsaved:
                Delivery.mark_taken(*self._unsaved.popitem())
        self._case = procedure, procedure.path, procedure.state.closed
        if self._incoming is None:
            if self._case != before and procedure.path and Incoming().folder.exists():
                self._claim()
        elif before and before[0] is not procedure:
            self._forget_case()
            self._incoming.delete_taken()
            self._take_waiting(self._incoming)
        elif self._refused and not procedure.state.has_stranger:
            refused, self._refused = self._refused, set()
            file_in_cases(refused, procedure.path, may_wait=True)
            procedure.refresh()
        elif procedure.state.closed and self._case != before:
            self._incoming.delete_taken()

    def _claim(self) -> bool:
        """Take charge of the folder, and of what a crash left in it. False if another Slicer has it."""
        incoming = Incoming()
        incoming.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = qt.QLockFile(f"{incoming.folder}.lock")
        self._lock.setStaleLockTime(0)
        if not self._lock.tryLock(0):
            return False
        if incoming.case and incoming.case == self._session.procedure.path:
            incoming.end_transfers()
            self._take_waiting(incoming)
        else:
            incoming.put_away()
        self._incoming = incoming
        return True

    def _note_case(self, incoming: Incoming) -> None:
        """The case is saved before its first image comes, so that it can be resumed after a crash."""
        incoming.note_case(self._session.procedure.keep())

    def _take_waiting(self, incoming: Incoming) -> None:
        waiting = incoming.waiting()
        if waiting or self.is_on:
            self._note_case(incoming)
        for delivery in waiting:
            self._read(delivery)

    def _forget_case(self) -> None:
        self._unsaved, self._refused = {}, set()
        while self._reading:
            worker_for().cancel(self._reading.pop())

    def _heard(self, kind: str, content: Any) -> None:
        if kind == "listening":
            self.listening = content
        elif kind == "failed":
            self.listening, self.status, self.problem = {}, "", content
        else:
            news = News(**content)
            self.problem = news.message if news.is_problem else ""
            self.status = f"{time.strftime('%H:%M:%S')} {news.message}"
            self._awaited = (self._awaited | {news.awaited}) - {"", news.folder}
            if news.folder:
                self._read(Delivery(Path(news.folder)))
        self._session.schedule()

    def _read(self, delivery: Delivery) -> None:
        def arrived(result: tuple[str, Scans]) -> None:
            self._reading.discard(job)
            stamp, scans = result
            with self._session.reporting():
                taken = [offer(self._session, *each) for each in scans]
                if all(taken):
                    self._unsaved[delivery] = stamp
                    self._refused.discard(delivery)
                else:
                    self._refused.add(delivery)
            self._session.synchronize()

        def failed(cause: str, details: str) -> None:
            self._reading.discard(job)
            self._session.notify(_("A series could not be read. Send it again. {cause}").format(cause=cause), details)

        job = Job(arrived, failed)
        with self._session.reporting():
            worker_for().submit(read_delivery, {"folder": delivery.folder}, job)
            self._reading.add(job)
