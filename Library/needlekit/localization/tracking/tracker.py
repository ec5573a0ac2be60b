"""The tip in each new frame, given where it last was."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.localization.grids import check_field, slices_first
from needlekit.localization.pipeline import localize
from needlekit.localization.tracking.boxes import STEEPEST, is_slice, normal_of
from needlekit.localization.tracking.readings import Reading, agree, joined, looks_like_tip, read_near
from needlekit.volume import Volume

KEEPS, FINDS = 0.75, 0.9
"""The confidence that it takes to go on following a tip, and to take one up."""
FAINTEST_SHARE = 0.35
"""Of the needle's usual void. What is fainter is its old track, or the edge of a needle beside the slice."""
ELSEWHERE_MM = 8.0
SEARCHED_MM = np.arange(-100, 41, 20.0)
"""Along the line, from the last tip or the planned one."""
FRAMES_REMEMBERED, FRAMES_BETWEEN_FULL_SEARCHES = 3, 10
TURNING_SHARE = 0.4
"""Of each frame's change of direction, which is mostly noise."""

LOST = "The tip is lost, or has left the plane."
NOT_FOUND = "No needle is seen yet."
ACROSS = "This slice lies across the needle, and cannot show its tip. Scan along the needle."


@dataclass(frozen=True, eq=False)
class Tip:
    ras: Array
    direction: Array
    confidence: float = 1.0
    is_in_one_slice: bool = False
    """Where it lies within the slice's thickness is not known."""

    @property
    def path_ras(self) -> Array:
        return np.array([self.ras - 20 * self.direction, self.ras])


def tip_on(entry_ras: Array, tip_ras: Array) -> Tip:
    if not (np.isfinite([entry_ras, tip_ras]).all() and np.linalg.norm(tip_ras - entry_ras) >= 1):
        raise InputError("The entry must be at least 1 mm from the needle's other end.")
    return Tip(tip_ras, unit(tip_ras - entry_ras))


class Tracker:
    def __init__(self, planned: Tip | None = None, last: Tip | None = None) -> None:
        """With neither, the needle finder searches the whole of the first frame, which takes longer."""
        self.planned, self.problem = planned, NOT_FOUND
        """`problem` is why the latest frame gave no tip."""
        self._last = last
        self._readings: list[Reading] = []
        self._last_frame: list[Volume] = []
        """The one in which the last tip was seen."""
        self._voids_mm: deque[float] = deque(maxlen=8)
        self._frames_lost = 0

    @property
    def has_seen(self) -> bool:
        return self._last is not None

    def update(self, frame: Sequence[Volume]) -> Tip | None:
        """A frame is one slice, a slab, or crossing planes. What is returned was seen in this frame."""
        images = [_prepared(image) for image in frame]
        known = self._last or self.planned
        if known and all(is_slice(each) and abs(normal_of(each) @ known.direction) > STEEPEST for each in images):
            self.problem = ACROSS
            return None
        least = FINDS if self._frames_lost else KEEPS
        is_recent = self._frames_lost <= FRAMES_REMEMBERED
        readings = self._at(images, self._last, least, True) if self._last and is_recent else []
        earlier = self._readings if readings else []
        self._readings = readings = readings or self._search(images)
        if not readings:
            self.problem = LOST if self._last else NOT_FOUND
            self._frames_lost += 1
            return None
        self._voids_mm.append(max(each.void_mm for each in readings))
        tip_ras, direction = joined(readings, earlier)
        self._last_frame = images
        if earlier and self._last:
            direction = unit(self._last.direction + TURNING_SHARE * (direction - self._last.direction))
        is_flat = np.linalg.eigvalsh(sum(each.measured for each in [*readings, *earlier]))[0] < 0.1
        self._last = Tip(tip_ras, direction, max(each.confidence for each in readings), bool(is_flat))
        self._frames_lost, self.problem = 0, ""
        return self._last

    def _search(self, images: list[Volume]) -> list[Reading]:
        """Along the last line and the planned one. With no plan, now and then everywhere."""
        for line in filter(None, (self._last, self.planned)):
            guesses_ras = line.ras + SEARCHED_MM[:, None] * line.direction
            seen = [each for image in images for each in read_near(image, guesses_ras, line.direction)]
            if readings := self._confirmed(images, [each for each in seen if each.confidence > 0.5]):
                return readings
        is_due = self._frames_lost % FRAMES_BETWEEN_FULL_SEARCHES == FRAMES_BETWEEN_FULL_SEARCHES - 1
        if self.planned is None and (self._last is None or is_due):
            needles = [each for image in images if np.ptp(image.voxels) > 0 for each in localize(image)]
            for needle in sorted(needles, key=lambda each: -each.confidence):
                if readings := self._at(images, Tip(needle.tip_ras, needle.direction), KEEPS, True):
                    return readings
        return []

    def _at(self, images: list[Volume], guess: Tip, least: float, is_following: bool) -> list[Reading]:
        """There are no readings if two images are sure of different tips."""
        seen = [each for image in images for each in read_near(image, guess.ras[None], guess.direction, is_following)]
        faintest_mm = FAINTEST_SHARE * np.median(self._voids_mm) if self._voids_mm else 0
        seen = [each for each in seen if each.void_mm >= faintest_mm]
        seen = sorted((each for each in seen if each.confidence > 0.3), key=lambda each: -each.confidence)
        agreeing = [each for each in seen if agree(seen[0], each)]
        is_disputed = any(each.confidence >= KEEPS for each in seen if each not in agreeing)
        is_sure = seen and seen[0].confidence >= least and not is_disputed
        return agreeing if is_sure and not self._was_there_before(seen[0]) else []

    def _was_there_before(self, reading: Reading) -> bool:
        """What looked like a tip while the true tip was elsewhere is anatomy."""
        if self._last is None or np.linalg.norm(reading.measured @ (reading.tip_ras - self._last.ras)) < ELSEWHERE_MM:
            return False
        return any(looks_like_tip(image, reading) for image in self._last_frame)

    def _confirmed(self, images: list[Volume], candidates: list[Reading]) -> list[Reading]:
        """Each is looked at again in the middle of a box. If two different tips hold, neither is taken."""
        found = [self._at(images, Tip(each.tip_ras, each.direction), FINDS, False) for each in candidates]
        found = [readings for readings in found if readings]
        return found[0] if found and all(agree(found[0][0], readings[0]) for readings in found) else []


def _prepared(image: Volume) -> Volume:
    image.check_is_mr()
    if np.iscomplexobj(image.voxels):
        raise InputError("The image is complex, and a magnitude image is needed.")
    check_field(image := slices_first(image))
    return image
