"""Slicer's end of a child process that keeps a link open: see `needlekit.children`."""

import json
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from needlekit.files import plain
from needlekit.gui.worker import start_python

GRACE_MS = 5000


class Child:
    """`on_message` gets each kind and content. If the child ends unasked, the last kind is "failed", with the cause."""

    def __init__(self, on_message: Callable[[str, Any], None]) -> None:
        self.is_running = False
        self._on_message = on_message
        self._process = qt.QProcess()
        self._process.setStandardErrorFile(qt.QProcess.nullDevice())  # A library's warning may quote a patient's tag.
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._ended)

    def start(self, function: str, **arguments: Any) -> None:
        self.stop()
        start_python(self._process, "needlekit.children")
        self.is_running = True
        if self._process.waitForStarted():
            self.send([function, arguments])
        else:
            self._ended()

    def send(self, request: Any) -> None:
        if self.is_running:
            self._process.write(f"{json.dumps(request, default=plain)}\n".encode())

    def stop(self) -> None:
        """What the child says as it ends is still passed on."""
        self.is_running = False
        if self._process.state() != qt.QProcess.NotRunning:
            self._process.closeWriteChannel()
            if not self._process.waitForFinished(GRACE_MS):
                self._process.kill()
                self._process.waitForFinished(GRACE_MS)

    def _read(self) -> None:
        while self._process.canReadLine():
            kind, content = json.loads(self._process.readLine().data())
            self.is_running &= kind != "failed"
            self._on_message(kind, content)

    def _ended(self, *_status: Any) -> None:
        self._read()
        if self.is_running:
            self.is_running = False
            self._on_message("failed", _("The link stopped unexpectedly. Switch it on again."))
