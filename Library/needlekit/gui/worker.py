"""Runs long work in a child process, since Python threads stand still while Slicer idles."""

import contextlib
import json
import os
import shutil
import signal
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit import THREAD_SETTINGS, codec, jobs
from needlekit.arrays import Progress, no_progress
from needlekit.scratch import scratch_folder

WORKER_PYTHON = "NEEDLEKIT_WORKER_PYTHON"
"""Names another Python for the worker, with the packages already in it."""

BOOTSTRAP = "import sys; sys.path.insert(0, sys.argv[1]); from {module} import serve; serve()"
CANCEL_GRACE_MS = 1000
"""A job that stops by itself within this leaves the child warm."""


def start_python(process: Any, module: str) -> None:
    """Have a QProcess run the module's `serve`."""
    python = os.environ.get(WORKER_PYTHON)
    # Slicer's own variables would make another Python load Slicer's libraries.
    environment = slicer.util.startupEnvironment() if python else dict(os.environ)
    process.setEnvironment([f"{name}={value}" for name, value in (THREAD_SETTINGS | environment).items()])
    arguments = ["-P", "-c", BOOTSTRAP.format(module=module), str(Path(jobs.__file__).parents[1])]
    # Not `sys.executable`: that is Slicer itself until start-up is over, and a case may be resumed before then.
    process.start(python or shutil.which("PythonSlicer"), arguments)


@dataclass(eq=False)
class Job:
    on_result: Callable[[Any], None]
    on_error: Callable[[str, str], None]
    """Given the message, and details such as a traceback."""
    on_progress: Progress = no_progress
    cancelled: bool = False
    folder: tempfile.TemporaryDirectory[str] = field(default_factory=scratch_folder)

    @property
    def path(self) -> Path:
        return Path(self.folder.name)


class Worker:
    """One child that does its jobs in order. If it dies, the running job fails and the next starts a new child."""

    def __init__(self) -> None:
        self._process: Any = None
        self._jobs: deque[Job] = deque()
        self.is_busy = False
        self._last_words = ""
        self.pid: int | None = None
        """Of the Python itself: PythonSlicer is only a launcher, whose death would leave it running."""
        slicer.app.connect("aboutToQuit()", self.stop)

    def submit(self, function: Callable[..., Any] | str, arguments: dict[str, Any], job: Job) -> None:
        """`function` may be named, as "needlekit.module:name", where importing it takes packages that Slicer lacks."""
        codec.save(
            job.path / jobs.REQUEST, (function if isinstance(function, str) else codec.name_of(function), arguments)
        )
        self._jobs.append(job)
        self._start_next()

    def cancel(self, job: Job) -> None:
        job.cancelled = True
        if job not in self._jobs:
            return
        if self.is_busy and job is self._jobs[0]:
            with contextlib.suppress(OSError):
                (job.path / jobs.CANCEL).touch()
            qt.QTimer.singleShot(CANCEL_GRACE_MS, lambda: self._kill() if job in self._jobs else None)
        else:
            self._jobs.remove(job)
            job.folder.cleanup()

    def stop(self) -> None:
        for job in reversed(list(self._jobs)):
            self.cancel(job)
        if process := self._process:
            self._kill()
            process.waitForFinished(2000)

    def _kill(self) -> None:
        if self.pid:
            with contextlib.suppress(OSError):
                os.kill(self.pid, signal.SIGTERM)
        if self._process:
            # A last answer would send the next job to the dying child.
            self._process.disconnect("readyReadStandardOutput()", self._read_answers)
            self._process.kill()

    def _start_next(self) -> None:
        if self.is_busy or not self._jobs:
            return
        self.is_busy, self._last_words = True, ""
        if self._process or self._launch():
            self._process.write(f"{json.dumps(self._jobs[0].folder.name)}\n".encode())
            self._process.waitForBytesWritten(0)  # Or Qt would send it only once the views are drawn.

    def _launch(self) -> bool:
        process = self._process = qt.QProcess()
        process.connect("readyReadStandardOutput()", self._read_answers)
        process.connect("readyReadStandardError()", self._read_errors)
        process.connect("finished(int,QProcess::ExitStatus)", self._ended)
        start_python(process, jobs.__name__)
        if not process.waitForStarted():
            self._last_words = process.errorString()
            self._ended()
        return self._process is process

    def _read_errors(self) -> None:
        if self._process:
            text = self._process.readAllStandardError().data().decode(errors="replace")
            self._last_words = (self._last_words + text)[-2000:]

    def _read_answers(self) -> None:
        while self._process and self._process.canReadLine():
            kind, *content = json.loads(self._process.readLine().data())
            if kind == "started":
                (self.pid,) = content
            elif kind == "progress":
                if not self._jobs[0].cancelled:
                    self._jobs[0].on_progress(*content)
            else:
                self._finish(*content)

    def _ended(self, *_status: Any) -> None:
        self._read_errors()
        # Kept until the next death, since Qt is still inside this object's signal.
        self._dead_process, self._process, self.pid = self._process, None, None
        if self.is_busy:
            self._finish(_("The background process stopped unexpectedly. Try again."), self._last_words)

    def _finish(self, message: str | None = None, details: str = "") -> None:
        job = self._jobs.popleft()
        self.is_busy = False
        try:
            if not job.cancelled and message is None:
                job.on_result(codec.load(job.path / jobs.RESULT))
            elif not job.cancelled:
                job.on_error(str(message), details)
        finally:
            job.folder.cleanup()
            self._start_next()


WORKERS: dict[str, Worker] = defaultdict(Worker)


def worker_for(extras: Collection[str] = (), is_long: bool = False) -> Worker:
    """Long work, and each kind of training, has its own child: it holds nothing up, and XGBoost never meets torch."""
    return WORKERS[next((extra for extra in ("biopsy", "bending", "train") if extra in extras), "long" * is_long)]
