"""The tip in each new frame, given where it last was."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.localization.grids import check_field, slices_first
from needlekit.localization.pipeline import localize
from needlekit.localization.tracking.boxes import box_at
from needlekit.localization.tracking.memory import EarlierImage, Memory
from needlekit.localization.tracking.readings import TipReading, agree, joined, joint_confidence, read_along, read_near
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

KEEPS, FINDS, FINDS_ANYWHERE = 0.75, 0.88, 0.97
"""The confidence needed to keep following a tip, to accept a new one where it is expected, and anywhere else."""
PLAIN_VOID_MM, FINDS_ALONE = 2.0, 0.99
"""A tip with a void this wide and a confidence this high is accepted from one frame, without earlier ones."""
FAINTEST_SHARE, VOID_ERROR_MM = 0.7, 0.3
"""A void narrower than this share of the usual one is an old track, or the edge of a needle beside the slice."""
MOST_CANDIDATES, NEAR_MM = 2, 6.0
FRAMES_REMEMBERED, FRAMES_BETWEEN_FULL_SEARCHES = 3, 10
TURNING_SHARE = 0.4
"""Only this share of each frame's change of direction is applied, because the change is mostly noise."""

LOST = "The tip is lost, or has left the plane."
NOT_FOUND = "No needle is seen yet."
ACROSS = "This slice lies across the needle, and cannot show its tip. Scan along the needle."

FrameImages = dict[Volume, list[EarlierImage]]
"""Each image, with the earlier ones that have been moved onto it."""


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
        """With no planned line and no last tip, the needle finder searches the whole first frame, which is slower."""
        self.planned, self.problem = planned, NOT_FOUND
        """`problem` is why the latest frame gave no tip."""
        self._last = last
        self._readings: list[TipReading] = []
        self._hunches: list[TipReading] = []
        """While the tip is lost: what looked most like it in the frame before."""
        self._memory = Memory()
        self._frames_lost = 0

    @property
    def has_seen(self) -> bool:
        return self._last is not None

    @one_blas_thread
    def update(self, frame: Sequence[Volume]) -> Tip | None:
        """A frame is one slice, a slab, or crossing planes. What is returned was seen in this frame."""
        images: dict[Volume, list[EarlierImage]] = {_prepared(image): [] for image in frame}
        if known := self._last or self.planned:
            boxes = {image: box_at(image, known.ras, known.direction) for image in images}
            images = {image: self._memory.moved_onto(image, box) for image, box in boxes.items() if box}
            if not images:
                self.problem = ACROSS
                return None
        least = FINDS if self._frames_lost else KEEPS
        is_recent = self._frames_lost <= FRAMES_REMEMBERED
        readings = self._at(images, self._last, least, True) if self._last and is_recent else []
        earlier = self._readings if readings else []
        self._readings = readings or self._search(images)
        if self._readings:
            self._last, self._hunches, self._frames_lost, self.problem = self._joined(earlier), [], 0, ""
        else:
            self.problem = LOST if self._last else NOT_FOUND
            self._frames_lost += 1
        self._remember(images)
        return self._last if self._readings else None

    def _joined(self, earlier: list[TipReading]) -> Tip:
        tip_ras, direction = joined(self._readings, earlier)
        if earlier and self._last:
            direction = unit(self._last.direction + TURNING_SHARE * (direction - self._last.direction))
        is_flat = np.linalg.eigvalsh(sum(each.measured for each in [*self._readings, *earlier]))[0] < 0.1
        return Tip(tip_ras, direction, max(each.confidence for each in self._readings), bool(is_flat))

    def _remember(self, images: FrameImages) -> None:
        voids_mm = {each.image: each.void_mm for each in self._readings}
        if tip := self._last or self.planned:
            for image in images:
                self._memory.remember(
                    EarlierImage(image, tip.ras, tip.direction, bool(self._readings), voids_mm.get(image))
                )

    def _search(self, images: FrameImages) -> list[TipReading]:
        """Searches the last line and the planned line in turn. With no plan, it sometimes searches the whole frame."""
        if lines := [each for each in (self._last, self.planned) if each]:
            line = lines[self._frames_lost % len(lines)]
            seen = [each for pair in images.items() for each in read_along(*pair, line.ras, line.direction)]
            candidates = _likeliest(seen)
            readings, self._hunches = self._confirmed(images, candidates), candidates
            if readings:
                return readings
        is_due = self._frames_lost % FRAMES_BETWEEN_FULL_SEARCHES == FRAMES_BETWEEN_FULL_SEARCHES - 1
        if self.planned is None and (self._last is None or is_due):
            needles = [each for image in images if np.ptp(image.voxels) > 0 for each in localize(image)]
            for needle in sorted(needles, key=lambda each: -each.confidence):
                if readings := self._at(images, Tip(needle.tip_ras, needle.direction), KEEPS, True):
                    return readings
        return []

    def _at(self, images: FrameImages, guess: Tip, least: float, is_following: bool) -> list[TipReading]:
        """There are no readings if two images are sure of different tips."""
        seen = [
            each
            for image, earlier in images.items()
            for each in read_near(image, earlier, guess.ras, guess.direction, is_following)
            if each.confidence > 0.3 and not self._is_too_faint(each)
        ]
        seen.sort(key=lambda each: -each.confidence)
        agreeing = [each for each in seen if agree(seen[0], each)]
        is_disputed = any(each.confidence >= KEEPS for each in seen if each not in agreeing)
        return agreeing if seen and joint_confidence(agreeing, len(images)) >= least and not is_disputed else []

    def _is_too_faint(self, reading: TipReading) -> bool:
        return reading.void_mm + VOID_ERROR_MM < FAINTEST_SHARE * self._memory.usual_void_mm(reading.image)

    def _confirmed(self, images: FrameImages, candidates: list[TipReading]) -> list[TipReading]:
        """Reads each candidate again, centred in a box. If two different tips are confirmed, neither is accepted."""
        found = [readings for each in candidates if (readings := self._looked_again(images, each))]
        return found[0] if found and all(agree(found[0][0], readings[0]) for readings in found) else []

    def _looked_again(self, images: FrameImages, candidate: TipReading) -> list[TipReading]:
        guess = Tip(candidate.tip_ras, candidate.direction)
        is_expected = any(np.linalg.norm(guess.ras - each.tip_ras) < NEAR_MM for each in self._hunches)
        readings = self._at(images, guess, FINDS if is_expected else FINDS_ANYWHERE, False)
        if readings or candidate.void_mm < PLAIN_VOID_MM:
            return readings
        # A needle that was drawn far back lies where earlier frames hold its shaft, and so shows no change.
        return self._at({image: [] for image in images}, guess, FINDS_ALONE, False)


def _likeliest(readings: list[TipReading]) -> list[TipReading]:
    """The few most confident readings that show different tips."""
    distinct: list[TipReading] = []
    for reading in sorted(readings, key=lambda each: -each.confidence):
        if reading.confidence > 0.5 and not any(agree(reading, each) for each in distinct):
            distinct.append(reading)
    return distinct[:MOST_CANDIDATES]


def _prepared(image: Volume) -> Volume:
    image.check_is_mr()
    if np.iscomplexobj(image.voxels):
        raise InputError("The image is complex, and a magnitude image is needed.")
    check_field(image := slices_first(image))
    return image
