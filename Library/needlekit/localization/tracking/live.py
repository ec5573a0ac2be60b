"""The tracker as Slicer's child. Frames come from an OpenIGTLink server, or from Slicer."""

import time
from dataclasses import dataclass, field

from needlekit.arrays import Array
from needlekit.children import Parent, pack, unpack
from needlekit.errors import InputError
from needlekit.intake.openigtlink import ImageClient
from needlekit.localization.tracking.readings import network
from needlekit.localization.tracking.tracker import ACROSS, Tip, Tracker
from needlekit.localization.tracking.transforms import offered_transforms, scan_planes
from needlekit.volume import Volume

POLL_SECONDS = 0.005


@dataclass(frozen=True, eq=False)
class TrackingRequest:
    planned: Tip | None
    sends_transforms: bool
    frame: list[Volume] = field(default_factory=list)
    frame_time: float = 0.0


@dataclass(frozen=True, eq=False)
class Tracked:
    tip: Tip | None
    problem: str
    frame_time: float
    """When the frame came, in seconds since the epoch."""
    planes: dict[str, Array]
    images: dict[str, Volume]
    """From a server, to be shown."""

    @property
    def is_telling(self) -> bool:
        """Where planes take turns, the one across the needle neither finds the tip nor loses it."""
        return self.problem != ACROSS


def track(parent: Parent, server: str, port: int) -> None:
    """Slicer sends a frame only after the last was answered, and the client keeps only the newest. So none queue."""
    network()
    tracker, request, status = Tracker(), TrackingRequest(None, False), ""
    client = ImageClient(server, port) if server else None
    parent.tell("ready", None)
    while parent.is_there:
        frame: list[Volume] = []
        frame_time, is_changed = 0.0, False
        for request in map(unpack, parent.requests()):
            frame, frame_time = (request.frame, request.frame_time) if request.frame else (frame, frame_time)
            tracker.planned, is_changed = request.planned, True
        images: dict[str, Volume] = {}
        if client:
            images, frame_time = client.take()
            frame = list(images.values())
            if client.status != status:
                parent.tell("status", status := client.status)
                is_changed = True
        # Until the needle is seen, the planes lie along the planned line, where it will come.
        planes = scan_planes(request.planned) if request.planned and not tracker.has_seen else {}
        if frame:
            try:
                tip, problem = tracker.update(frame), tracker.problem
            except InputError as error:
                tip, problem = None, str(error)
            planes = scan_planes(tip) if tip else planes
            parent.tell("tracked", pack(Tracked(tip, problem, frame_time, planes, images)))
        if client and request.sends_transforms and (frame or is_changed):
            client.send(planes | offered_transforms(None, request.planned if is_changed else None))
        if not frame:
            time.sleep(POLL_SECONDS)
