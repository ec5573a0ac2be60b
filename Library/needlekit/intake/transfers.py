"""When a series that is being sent is whole, and what to tell the user about it."""

import math
from dataclasses import dataclass, field

from needlekit.dicom import Series
from needlekit.intake.arrivals import SETTLE_SECONDS, STALLED_SECONDS
from needlekit.intake.deliveries import ARRIVING, BROKEN, Delivery, StoredImage, has_gaps

BETWEEN_IMAGES_SECONDS = 0.2
"""Even a series with all its stated images is waited for this long, since some scanners state the number per echo."""


@dataclass(frozen=True)
class News:
    message: str
    is_problem: bool = False
    folder: str = ""
    """The folder of a series whose transfer has ended, whole or not. Empty for other news."""
    series: str = ""
    images: int = 0
    awaited: str = ""
    """The folder of a series that lacks images, and is being waited for."""


@dataclass(eq=False)
class Connection:
    pending_bytes: int = 0
    """How much has arrived of the image that is being sent."""
    images: int = 0
    is_open: bool = True
    failure: str = ""
    """What went wrong, if the connection broke off or one of its images could not be kept."""


@dataclass(eq=False)
class Transfer:
    """One series, from its first image until it is reported. Images from earlier transfers of it count too."""

    delivery: Delivery
    parts: dict[str, Series]
    latest: Connection = field(default_factory=Connection)
    connections: set[Connection] = field(default_factory=set)
    changed_at: float = 0.0
    is_awaited: bool = False
    """Whether the user has been told that images are missing."""

    def add(self, image: StoredImage, connection: Connection, now_seconds: float) -> None:
        self.parts[image.name] = image.part
        self.connections.add(connection)
        self.latest, self.changed_at, self.is_awaited = connection, now_seconds, False

    def end(self) -> None:
        """Stop waiting for more images, because the receiver is closing."""
        self.changed_at = -math.inf
        if self._lack():
            self.latest = Connection(is_open=False, failure=self.latest.failure or "The link was closed.")

    @property
    def stated(self) -> int:
        return max(part.stated_images for part in self.parts.values())

    def _lack(self) -> str:
        """Words for what is missing, or ""."""
        if self.images < self.stated:
            return f"has {self.images} of its {self.stated} images"
        return "lacks slices" if has_gaps(list(self.parts.values())) else ""

    @property
    def images(self) -> int:
        return sum(len(part.frames) for part in self.parts.values())

    def news(self, now_seconds: float) -> News | None:
        """What to tell the user now, if anything. Once the transfer has ended, the news names its folder."""
        quiet_seconds, images, stated = now_seconds - self.changed_at, self.images, self.stated
        name = next(iter(self.parts.values())).name
        is_sending = any(each.is_open and each.pending_bytes for each in self.connections)
        if any(each.is_open for each in self.connections):
            is_counted = 0 < stated <= images
            if is_sending or quiet_seconds < (BETWEEN_IMAGES_SECONDS if is_counted else SETTLE_SECONDS):
                return None
        if not (self.delivery.has_mark(ARRIVING) or self.delivery.has_mark(BROKEN)):
            return self._ended(f"{name} was sent again. Nothing has changed.")
        if self.latest.failure and images != stated:
            self.delivery.mark_broken()
            kept = f"{name} is not whole. Its {images} images are kept: send it again."
            return self._ended(f"{self.latest.failure} {kept}", True)
        # Some scanners connect anew for each slice.
        if self.latest.images == 1 and len(self.parts) == images != stated and quiet_seconds < SETTLE_SECONDS:
            return None
        if self.is_awaited and quiet_seconds < STALLED_SECONDS:
            return None
        if (lack := self._lack()) and quiet_seconds < STALLED_SECONDS:
            self.is_awaited = True
            return News(f"{name} {lack}. Waiting for the rest.", awaited=str(self.delivery.folder))
        self.delivery.mark_whole()
        if lack:
            is_usable = not has_gaps(list(self.parts.values()))
            outcome = "It is used as it is: send it again if it is cut short." if is_usable else "Send it again."
            return self._ended(f"{name} {lack}, and no more have come. {outcome}", True)
        return self._ended(f"{name} has arrived, with {images} image{'s' * (images != 1)}.")

    def _ended(self, message: str, is_problem: bool = False) -> News:
        number = next(iter(self.parts.values())).number
        return News(message, is_problem, str(self.delivery.folder), number, self.images)
