"""Gives the workers what the open case is waiting for: searches, registrations and rankings."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import qt

from needlekit.errors import explain
from needlekit.gui.packages import ensure_packages
from needlekit.gui.worker import Job, Worker, worker_for
from needlekit.intake.roles import ScanRole
from needlekit.procedure.guidance import Guidance, guide
from needlekit.procedure.needle_finding import warm_up
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.rankings import TARGETS_AT_ONCE, Request
from needlekit.procedure.work import Work, pending_work, warm_up_anatomy, warm_up_ranking
from needlekit.reuse import is_same

if TYPE_CHECKING:
    from needlekit.gui.session import Session

DRAG_PAUSE_MS = 60


class CaseWork:
    """Each worker has one job at a time, so that what is most urgent is never behind a queue."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._running: dict[bool, tuple[Hashable, Worker, Job]] = {}
        """The job in each worker. The key is True for the worker that does long work."""
        self._failed_ranking: Any = None
        self._warmed: set[tuple[Callable[[], None], bool]] = set()
        self._is_starting = False
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._start)

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or self._soon.isActive() or self._is_starting

    @property
    def is_matching(self) -> bool:
        """Whether a needle or the gland is still being looked for."""
        return any(not work.is_long for work in pending_work(self._session.procedure))

    def stop(self) -> None:
        self._soon.stop()
        for lane in list(self._running):
            self._cancel(lane)

    def cancel_long(self) -> None:
        """Cancel the long work. The case notes that, and does not start it again by itself."""
        if work := next((each for each in pending_work(self._session.procedure) if each.is_long), None):
            self._session.do(work.failed("It was cancelled."))

    def update(self) -> None:
        wanted = self._wanted()
        for lane, (key, _worker, _job) in list(self._running.items()):
            still_wanted = [each.key for each in pending_work(self._session.procedure)]
            # A ranking that is out of date still has its place: cancelling it would cost more than its wait.
            if key not in still_wanted and not isinstance(key, Request):
                self._cancel(lane)
        state = self._session.state
        if guide_of(state) and not (state.closed or state.latest(ScanRole.PLANNING)):
            self._warm_up(warm_up_anatomy, is_long=True)
        if state.scans and self._session.takes_scans and not (state.closed or wanted or self._running):
            self._warm_up(warm_up_ranking, is_long=False)
        if isinstance(wanted.get(False), Work) and False not in self._running:
            self._start()  # A new scan is searched while the panels refresh.
        if any(lane not in self._running for lane in wanted) and not self._soon.isActive():
            is_dragging = qt.QApplication.mouseButtons() & qt.Qt.LeftButton
            self._soon.start(DRAG_PAUSE_MS if is_dragging and isinstance(wanted.get(False), Request) else 0)

    def _wanted(self) -> dict[bool, Work | Request]:
        wanted: dict[bool, Work | Request] = {}
        for work in pending_work(self._session.procedure):
            wanted.setdefault(work.is_long, work)
        if False in wanted or self._session.state.closed:
            return wanted
        running = {lane: key for lane, (key, _worker, _job) in self._running.items() if isinstance(key, Request)}
        # The worker for long work shares the ranking while it has none, but is not started for that.
        is_spare = True not in wanted and worker_for(is_long=True).pid and not worker_for(is_long=True).is_busy
        for lane in (False, True) if is_spare else (False,):
            request = running.get(lane) or self._session.rankings.request(besides=running.get(not lane))
            if request and not is_same(self._failed_ranking, (request.case, *request.targets)):
                wanted[lane] = running[lane] = request
        return wanted

    def _cancel(self, lane: bool) -> None:
        _key, worker, job = self._running.pop(lane)
        worker.cancel(job)

    def _start(self) -> None:
        if self._is_starting:  # Events go on while packages are installed.
            return
        self._is_starting = True
        try:
            for lane, wanted in self._wanted().items():
                if lane not in self._running:
                    self._rank(lane, wanted) if isinstance(wanted, Request) else self._do(wanted)
        finally:
            self._is_starting = False

    def _submit(
        self, lane: bool, key: Hashable, done: Callable[[Any], None], failed: Callable[[str], None]
    ) -> tuple[Worker, Job]:
        def ending(end: Callable[[Any], None]) -> Callable[..., None]:
            def finish(outcome: Any, _details: str = "") -> None:
                self._session.synchronize()  # An edit in the scene may have made it unwanted.
                if not job.cancelled:
                    del self._running[lane]
                    with self._session.reporting():
                        end(outcome)
                self._session.synchronize()

            return finish

        worker, job = worker_for(is_long=lane), Job(ending(done), ending(failed))
        self._running[lane] = key, worker, job
        return worker, job

    def _do(self, work: Work) -> None:
        procedure = self._session.procedure

        def done(result: Any) -> None:
            try:
                procedure.do(*work.done(result))
            except Exception as error:  # Or the same work would be done again without end.
                procedure.do(work.failed(explain(error)[0]))
                raise

        worker, job = self._submit(work.is_long, work.key, done, lambda cause: procedure.do(work.failed(cause)))
        try:
            ensure_packages(work.extras)
            if not job.cancelled:
                worker.submit(work.function, work.arguments(), job)
        except Exception as error:
            job.on_error(*explain(error))

    def _rank(self, lane: bool, request: Request) -> None:
        rankings = self._session.rankings

        def done(guidance: Guidance) -> None:
            rankings.keep(request, guidance)
            if rankings.request() is None:
                self._warm_up(warm_up, is_long=False)
                if len(self._session.today.targets) > TARGETS_AT_ONCE:
                    self._warm_up(warm_up_ranking, is_long=True)
            else:
                self._start()  # The next targets are ranked while these are drawn.

        def failed(cause: str) -> None:
            self._failed_ranking = (request.case, *request.targets)
            self._session.notify(cause)

        worker, job = self._submit(lane, request, done, failed)
        try:
            worker.submit(guide, vars(request), job)
        except OSError as error:
            job.on_error(*explain(error))

    def retry(self) -> None:
        self._failed_ranking = None

    def _warm_up(self, function: Callable[[], None], is_long: bool) -> None:
        """Load code and networks while the next scan is taken, so that the scan does not wait for them."""
        if (function, is_long) not in self._warmed:
            self._warmed.add((function, is_long))
            with suppress(OSError):  # The real job reports it.
                worker_for(is_long=is_long).submit(function, {}, Job(lambda _result: None, lambda *_cause: None))
