"""Notices each new scan, in the scene or in a watched folder, and hands the Follow tab those worth searching."""

import time
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.dicom import Series, read_series
from needlekit.errors import InputError
from needlekit.gui.packages import ensure_packages
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.arrivals import FolderWatch, Identity, check_identity, reason_to_skip_series
from needlekit.procedure.follow import warm_up
from needlekit.scene.procedure_scans import add_scan, scans, series_of
from needlekit.volume import Volume

EXTRAS = ["localization"]
POLL_MS = 200
SHARE_OF_TIME = 0.1
"""The most of Slicer's time that listing a large folder may take."""


class Sources:
    def __init__(self, tab: Any) -> None:
        self._tab = tab
        self._known: set[str] = set()
        self._watch: FolderWatch | None = None
        self._wanted: tuple[bool, str] = (False, "")
        self._is_prepared = False
        self._readings: list[Job] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._poll)

    def stop(self) -> None:
        self._timer.stop()
        while self._readings:
            worker_for().cancel(self._readings.pop())
        self._watch, self._wanted = None, (False, "")

    def update(self, is_following: bool, folder: str) -> None:
        """Only what arrives after following begins is new."""
        if (is_following, folder) == self._wanted:
            return
        self.stop()
        self._wanted = is_following, folder
        if is_following:
            self._known = {node.GetID() for node in scans(slicer.mrmlScene)}
            self._timer.start(POLL_MS)
            self._is_prepared = False
            try:
                self._watch = FolderWatch(Path(folder)) if folder else None
            except InputError as error:
                # Or the button would go on saying that it is watched.
                self._tab.parameters.folder, self._wanted = "", (True, "")
                self._tab.notify(str(error))

    def _prepare(self) -> None:
        """So that the first scan does not wait for an installation, or for the networks to load."""
        with self._tab.reporting():
            ensure_packages(EXTRAS)
            worker_for(EXTRAS).submit(warm_up, {}, Job(lambda _result: None, self._tab.show_error))

    def _poll(self) -> None:
        if not self._is_prepared:
            # Not in `update`, since its dialog would hold up every panel's results.
            self._is_prepared = True
            self._prepare()
        started = time.monotonic()
        try:
            for node in scans(slicer.mrmlScene) if self._wanted[0] else ():
                if node.GetID() not in self._known:
                    self._known.add(node.GetID())
                    if self._is_wanted(node.GetName(), series_of(node)):
                        self._hand_over(node)
            with self._tab.reporting():
                for series in self._watch.poll(started) if self._watch else ():
                    if self._is_wanted(name := f"{series.number}: {series.description}", series):
                        self._read(name, series)
        finally:
            if self._wanted[0]:
                self._timer.start(max(POLL_MS, min(round(1000 * (time.monotonic() - started) / SHARE_OF_TIME), 2000)))

    def _is_wanted(self, name: str, series: Series) -> bool:
        if reason := reason_to_skip_series(series):
            self._tab.notify(_("Skipped {name}: {reason}.").format(name=name, reason=reason))
            return False
        try:
            check_identity(Identity.of(series), self._tab.identity())
        except InputError as error:
            self._refuse(name, str(error))
            return False
        return True

    def _refuse(self, name: str, cause: str) -> None:
        self._tab.notify(_("Refused {name}. {cause}").format(name=name, cause=cause))

    def _read(self, name: str, series: Series) -> None:
        """In the worker, since a long series takes seconds."""

        def add(scan: Volume) -> None:
            self._hand_over(add_scan(slicer.mrmlScene, scan, name, Identity.of(series)))

        self._readings.append(Job(add, lambda cause, _details: self._refuse(name, cause)))
        worker_for().submit(read_series, {"series": series}, self._readings[-1])

    def _hand_over(self, node: Any) -> None:
        self._known.add(node.GetID())
        self._tab.notify("")
        self._tab.parameters.scan = node
