"""Live tracking in Slicer: frames go to a child process, and the tip that comes back is shown while it is current."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from needlekit.children import pack, unpack
from needlekit.errors import InputError
from needlekit.gui.child import Child
from needlekit.gui.packages import ensure_packages
from needlekit.gui.session import session
from needlekit.intake.addresses import ip_address
from needlekit.intake.roles import ScanRole
from needlekit.localization.tracking.live import Tracked, TrackingRequest
from needlekit.localization.tracking.movement import SinceScan
from needlekit.localization.tracking.tracker import Tip
from needlekit.procedure.actions import SetRole
from needlekit.procedure.live import live_target, planned_tip, tip_in_words
from needlekit.procedure.view import today_scan
from needlekit.scene.case_drawing import NEEDLE_ROLES
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.live import LiveNodes
from needlekit.scene.scans import LIVE_ATTRIBUTE
from needlekit.site.equipment import remember_links, remembered_links

CURRENT_SECONDS = 1.0, 3.0
"""A tip is current for two and a half of the intervals between frames, but within these limits."""


class LiveTracking(VTKObservationMixin):
    def __init__(self) -> None:
        super().__init__()
        self.listeners: list[Any] = []
        self.tip: Tip | None = None
        """The tip, or None once it is no longer current."""
        self.volumes: list[Any] = []
        """The nodes from which frames come, if no server sends them."""
        self.problem = self.status = ""
        self.sends_transforms = False
        self.since_scan = SinceScan()
        """What the frames have shown since the latest scan.

        It outlasts the tracking, since switching off does not put a needle back.
        """
        self._child, self._case = Child(self._heard), session().procedure
        self._nodes: LiveNodes | None = None
        self._updated: dict[Any, float] = {}
        self._is_waiting, self._told, self._frame_time = False, "", 0.0
        self._expiry, self._sending = qt.QTimer(), qt.QTimer()
        for timer, action in ((self._expiry, self._expire), (self._sending, self._send)):
            timer.setSingleShot(True)
            timer.connect("timeout()", action)
        session().listeners.append(self._case_changed)
        slicer.app.connect("aboutToQuit()", self._child.stop)

    @property
    def is_on(self) -> bool:
        return self._child.is_running

    @property
    def is_busy(self) -> bool:
        """Whether the tracker is starting, or is working on a frame."""
        return self.is_on and self._is_waiting

    @property
    def outdated_scan(self) -> str:
        """The ID of the latest scan, if the tip has since been seen elsewhere, or has vanished."""
        state, since = session().state, self.since_scan
        scan, mark = today_scan(state), state.marks.get(since.scan_id)
        if scan is None or scan.id != since.scan_id or mark is None or mark.path_ras is None:
            return ""
        return scan.id if since.has_vanished or since.has_moved_from(mark.path_ras[-1]) else ""

    def sentence(self) -> tuple[str, bool]:
        """What to say of the tip, and whether that is a warning."""
        if self.tip is None:
            return self.problem, bool(self.problem)
        target_ras, doubt = live_target(session().state)
        if doubt:
            return _("The tip is followed, but no distance is given: {doubt}.").format(doubt=doubt), True
        return tip_in_words(self.tip, target_ras), False

    def follow_server(self, server: str, port: int) -> None:
        server = str(ip_address(server, _("The server's address")))
        self._start(["localization", "live"], server, port)
        remember_links(replace(remembered_links(), live_server=server, live_port=port))

    def follow_volumes(self, volumes: list[Any]) -> None:
        """Track the tip in these nodes. What they hold now may be old, so only their updates count."""
        if not volumes:
            raise InputError(_("Choose the volumes that the scanner updates."))
        self._start(["localization"], "", 0)
        self.volumes = volumes
        for node in volumes:
            self.addObserver(node, node.ImageDataModifiedEvent, self._volume_updated)

    def send_transforms(self, is_wanted: bool) -> None:
        self.sends_transforms = is_wanted
        self._send()

    def stop(self) -> None:
        self._child.stop()
        self._end("")

    def _start(self, extras: list[str], server: str, port: int) -> None:
        self.stop()
        if session().state.closed:
            raise InputError(_("The case is closed. Reopen it, or start a new one."))
        ensure_packages(extras)
        self._case, self._nodes = session().procedure, LiveNodes(slicer.mrmlScene)
        self._is_waiting, self._told, self._frame_time = True, "", 0.0
        self._show(None, _("Starting…"))
        self._child.start("needlekit.localization.tracking.live:track", server=server, port=port)

    def _end(self, problem: str) -> None:
        self.removeObservers()
        self._expiry.stop()
        if self._nodes:
            self._nodes.uncover_views()
            self._hide_outdated_needle()
            self._nodes.clear()
        self._nodes, self.volumes, self._updated, self.status = None, [], {}, ""
        self._show(None, problem)

    def _case_changed(self) -> None:
        if self.is_on and (session().procedure is not self._case or session().state.closed):
            self.sends_transforms = False
            self.stop()
        elif self.is_on:
            self._send()
            self._hide_outdated_needle()

    def _volume_updated(self, node: Any, _event: Any) -> None:
        if not node.GetAttribute(LIVE_ATTRIBUTE):
            node.SetAttribute(LIVE_ATTRIBUTE, "true")
            if scan := session().binding.scans.scan_of(node):
                with suppress(InputError):  # Its needle is in the record.
                    session().do(SetRole(scan.id, ScanRole.OTHER))
        self._updated[node] = time.time()
        self._sending.start(0)  # Its geometry and the other planes may be set next.

    def _send(self) -> None:
        if not self.is_on or self._nodes is None:
            return
        request = TrackingRequest(planned_tip(session().rankings), self.sends_transforms)
        if (plan := pack(request)) != self._told:
            self._told = plan
            self._child.send(plan)
            self._nodes.show_plan(request.planned)
        if self._updated and not self._is_waiting:
            updated, self._updated = self._updated, {}
            try:
                frame = [volume_in_world(node) for node in updated]
            except InputError as error:
                self._show(None, str(error))
                return
            self._is_waiting = True
            self._child.send(pack(replace(request, frame=frame, frame_time=min(updated.values()))))
            self._nodes.show_volumes(list(updated))

    def _heard(self, kind: str, content: Any) -> None:
        if kind == "failed":
            self._end(content)
        elif kind == "status":
            self.status = content
            self._show(self.tip, self.problem)
        elif self.is_on:
            self._is_waiting = False
            if kind == "tracked":
                self._take(unpack(content))
            elif kind == "ready":
                self._show(None, _("No frame has come yet."))
            self._sending.start(0)

    def _take(self, tracked: Tracked) -> None:
        if self._nodes:
            self._nodes.show_images(tracked.images)
            self._nodes.show_transforms(tracked.planes)
        self._compare_with_scan(tracked)
        if not tracked.is_telling and self._expiry.isActive():
            return
        lasting_seconds = np.clip(2.5 * (tracked.frame_time - self._frame_time), *CURRENT_SECONDS)
        self._frame_time = tracked.frame_time
        if (left_seconds := tracked.frame_time + lasting_seconds - time.time()) <= 0:
            self._expiry.start(round(1000 * CURRENT_SECONDS[1]))
            self._show(None, _("The computer cannot keep up, so the tip's position is not current."))
            return
        self._expiry.start(round(1000 * left_seconds))
        self._show(tracked.tip, tracked.problem)

    def _compare_with_scan(self, tracked: Tracked) -> None:
        before = self.outdated_scan, self.since_scan.has_vanished
        if (scan := today_scan(session().state)) and scan.id != self.since_scan.scan_id:
            self.since_scan = SinceScan(scan.id)
        if tracked.tip or tracked.is_lost:
            self.since_scan.note(tracked.tip.ras if tracked.tip else None)
        if before != (self.outdated_scan, self.since_scan.has_vanished):
            session().schedule()
        self._hide_outdated_needle()

    def _hide_outdated_needle(self) -> None:
        if self._nodes:
            drawn = filter(None, map(session().binding.outputs.get, NEEDLE_ROLES))
            self._nodes.keep_off_frames(drawn, bool(self.outdated_scan))

    def _expire(self) -> None:
        self._show(None, _("No new frame has come, so the tip's position is not known."))

    def _show(self, tip: Tip | None, problem: str) -> None:
        self.tip, self.problem = tip, problem
        if self._nodes:
            self._nodes.show_tip(tip)
        for listener in self.listeners:
            listener()


@cache
def live_tracking() -> LiveTracking:
    return LiveTracking()
