"""The tracker as Slicer's child. Frames come from an OpenIGTLink server, or from Slicer."""

import time
from collections import deque
from dataclasses import dataclass, field

from needlekit.arrays import Array
from needlekit.children import Parent, pack, unpack
from needlekit.errors import InputError
from needlekit.intake.openigtlink import MAX_PLANES, ImageClient
from needlekit.localization.tracking.readings import network
from needlekit.localization.tracking.tracker import ACROSS, LOST, Tip, Tracker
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
    images: list[Volume]
    """The frame's images, if they came from a server and Slicer has yet to show them."""

    @property
    def is_telling(self) -> bool:
        """Where planes take turns, the one across the needle neither finds the tip nor loses it."""
        return self.problem != ACROSS

    @property
    def is_lost(self) -> bool:
        return self.problem == LOST


class RecentImages:
    """A server may repeat its last image after the scanner has stopped. No two real images have the same noise."""

    def __init__(self) -> None:
        self._hashes: deque[int] = deque(maxlen=2 * MAX_PLANES)

    def is_new(self, image: Volume) -> bool:
        """Whether the image differs from the recent ones. It is then added to them."""
        is_new = (own := hash(image.voxels.tobytes())) not in self._hashes
        self._hashes.append(own)
        return is_new


def track(parent: Parent, server: str, port: int) -> None:
    """Slicer sends a frame only after the last was answered, and the client keeps only the newest. So none queue."""
    network()
    tracker, request, status = Tracker(), TrackingRequest(None, False), ""
    client, recent = ImageClient(server, port) if server else None, RecentImages()
    parent.tell("ready", None)
    while parent.is_there:
        frame: list[Volume] = []
        frame_time, is_changed = 0.0, False
        for request in map(unpack, parent.requests()):
            frame, frame_time = (request.frame, request.frame_time) if request.frame else (frame, frame_time)
            tracker.planned, is_changed = request.planned, True
        if client:
            images, frame_time = client.take()
            frame = list(images.values())
            if client.status != status:
                parent.tell("status", status := client.status)
                is_changed = True
        if frame and not (frame := list(filter(recent.is_new, frame))):
            parent.tell("repeated", None)
        # Until the needle is seen, the planes lie along the planned line, where it will come.
        planes = scan_planes(request.planned) if request.planned and not tracker.has_seen else {}
        if frame:
            try:
                tip, problem = tracker.update(frame), tracker.problem
            except InputError as error:
                tip, problem = None, str(error)
            planes = scan_planes(tip) if tip else planes
            parent.tell("tracked", pack(Tracked(tip, problem, frame_time, planes, frame if client else [])))
        if client and request.sends_transforms and (frame or is_changed):
            client.send(planes | offered_transforms(None, request.planned if is_changed else None))
        if not frame:
            time.sleep(POLL_SECONDS)
