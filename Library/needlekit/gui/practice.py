"""The practice scanner's console, in Slicer's status bar. It opens no port, and serves only the case it began with."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.dicom import Series
from needlekit.gui.case_routing import offer
from needlekit.gui.live import live_tracking
from needlekit.gui.session import session
from needlekit.gui.worker import Job, worker_for
from needlekit.practice import FRAME_SECONDS, LIVE_MM, PracticeNeedle, PracticePatient, needle_images
from needlekit.procedure.live import planned_tip
from needlekit.procedure.owner import Procedure
from needlekit.procedure.steps.progress import is_guide_ready
from needlekit.scene.live import update_volume
from needlekit.scene.outputs import Outputs, parameter_node
from needlekit.volume import Volume


class PracticeConsole:
    def __init__(self) -> None:
        self.widget = slicer.util.loadUI(str(Path(__file__).with_name("Practice.ui")))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        slicer.util.mainWindow().statusBar().insertPermanentWidget(0, self.widget)
        self.patient = PracticePatient()
        self.needle: PracticeNeedle | None = None
        """The practice needle's true position."""
        self._case: Procedure | None = None
        self._tags = Series()
        self._job: Job | None = None
        self._frames: list[list[Volume]] = []
        self._scan: Volume | None = None
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", partial(self._guarded, self._play))
        for button, action in ((self.ui.insertButton, self._insert), (self.ui.moveButton, self._move)):
            button.connect("clicked()", partial(self._guarded, action))
        self.ui.closeButton.connect("clicked()", self.close)
        session().listeners.append(self._refresh)

    @property
    def is_busy(self) -> bool:
        return self._job is not None or self._scan is not None

    def open(self, tags: Series) -> None:
        self.close()
        self._case, self._tags, self.patient = session().procedure, tags, PracticePatient()
        self.widget.show()
        self._refresh()

    def close(self) -> None:
        self._stop()
        self._case = self.needle = None
        self.widget.hide()

    def _refresh(self) -> None:
        if self._case is None:
            return
        if self._case is not session().procedure:
            self.close()
            return
        ui, state = self.ui, session().state
        has_plan = is_guide_ready(state) and planned_tip(session().rankings) is not None
        ui.insertButton.enabled = has_plan and not self.is_busy
        lacking = _("Scanning…") if self.is_busy else "" if has_plan else _("Waiting for a hole")
        ui.insertButton.text = lacking or _("Insert as advised, and scan")
        ui.moveButton.enabled = ui.moveBox.enabled = self.needle is not None and not self.is_busy and not state.closed

    def _guarded(self, action: Callable[[], None]) -> None:
        with session().reporting():
            try:
                self._refresh()
                if self._case:
                    action()
            except Exception:
                self._stop()
                session().schedule()
                raise
        self._refresh()

    def _insert(self) -> None:
        if planned := planned_tip(session().rankings):
            self._start(self.patient.insert(planned), LIVE_MM)

    def _move(self) -> None:
        if self.needle:
            self._start(self.needle.advanced(self.ui.moveBox.value), self.ui.moveBox.value)

    def _start(self, needle: PracticeNeedle, moved_mm: float) -> None:
        def made(images: tuple[list[list[Volume]], Volume]) -> None:
            self._job, self.needle, (self._frames, self._scan) = None, needle, images
            self._timer.start(round(1000 * FRAME_SECONDS))

        def failed(cause: str, details: str) -> None:
            self._stop()
            session().notify(cause, details)

        slicer.util.getModuleWidget("NeedleGuidance").show("Needles")
        live_tracking().follow_volumes(self._volumes())
        self._job = Job(made, failed)
        worker_for().submit(needle_images, {"needle": needle, "moved_mm": moved_mm}, self._job)

    def _outputs(self) -> Outputs:
        return Outputs(parameter_node(slicer.mrmlScene, "Practice"), "NeedleKit Practice")

    def _volumes(self) -> list[Any]:
        node = self._outputs().node
        return [node(f"Plane{index}", "vtkMRMLScalarVolumeNode", f"Practice plane {index}") for index in range(2)]

    def _play(self) -> None:
        """Unlike a real scanner, it waits for a slow computer."""
        if live_tracking().is_busy:
            return
        if self._frames:
            for node, image in zip(self._volumes(), self._frames.pop(0), strict=True):
                update_volume(node, image)
            return
        scan, number = self._scan, str(len(session().state.scans) + 1)
        self._stop()
        offer(session(), replace(self._tags, number=number, description="Practice needle"), scan, "")

    def _stop(self) -> None:
        if self._job:
            worker_for().cancel(self._job)
        if self._outputs().roles():
            live_tracking().stop()
            self._outputs().clear()
        self._timer.stop()
        self._job, self._frames, self._scan = None, [], None


@cache
def practice_console() -> PracticeConsole:
    return PracticeConsole()
