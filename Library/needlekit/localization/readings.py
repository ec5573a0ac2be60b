"""What the refiner sees in a pair of planes, in millimetres."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from needlekit.arrays import Array
from needlekit.localization.model import Network
from needlekit.localization.planes import ACROSS_MM, ALONG_MM, COLUMNS, ROWS, Planes
from needlekit.threads import in_threads
from needlekit.volume import Volume

PEAK_MM = 4.0
# The sense of each plane, then the shift in pixels: across the first, across the second, and along both.
_VIEWS = (((1, 1), (1, 0, 1)), ((1, -1), (-1, 0, -2)), ((-1, 1), (0, 1, 3)), ((-1, -1), (0, -1, 0)))


@dataclass(frozen=True, eq=False)
class Reading:
    planes: Planes
    maps: Array
    """Logits of the centre line, the tip and the void: [map, plane, row, column]."""
    needle_logit: float
    tip_logit: float

    def centre_line(self) -> tuple[Array, Array, Array]:
        """For each row that the needle reaches: its centre in RAS, that point's weight, and the void's radius."""
        reach = special.expit(special.logsumexp(self.maps[0], axis=-1).mean(0))
        across_mm, _ = peak(self.maps[0], ACROSS_MM)
        variance = (special.softmax(self.maps[0], axis=-1) * (ACROSS_MM - across_mm[..., None]) ** 2).sum((0, 2))
        void = special.expit(self.maps[2]) * (np.abs(ACROSS_MM - across_mm[..., None]) < 9)
        reached = reach > 0.5
        points = self.planes.to_ras(np.column_stack([*across_mm, ALONG_MM]))
        return points[reached], (reach / variance.clip(0.3) ** 2)[reached], void.sum(-1).mean(0)[reached] / 2

    def tip_logits(self) -> Array:
        """For each row, the logit that the tip is in it, given that the tip is in view."""
        return special.logsumexp(self.maps[1], axis=-1).sum(0)

    def tip(self) -> Array:
        """The point on the planes' axis that is level with the tip."""
        return self.planes.to_ras(np.array([0, 0, peak(self.tip_logits(), ALONG_MM)[0]]))


def peak(logits: Array, places_mm: Array) -> tuple[Array, Array]:
    """The mean of a distribution near its mode, so that a rival peak does not drag it, and the share that is near."""
    near = special.softmax(logits, axis=-1) * (np.abs(places_mm - places_mm[logits.argmax(-1)][..., None]) <= PEAK_MM)
    return near @ places_mm / near.sum(-1), near.sum(-1)


def read(refiner: Network, volume: Volume, views: list[Planes]) -> list[Reading]:
    if not views:
        return []
    maps, verdicts = refiner(np.stack(in_threads(lambda planes: planes.sample(volume), views)))
    return [Reading(planes, own, *logits) for planes, own, logits in zip(views, maps, verdicts.tolist(), strict=True)]


def read_steadily(refiner: Network, volume: Volume, views: list[Planes]) -> list[Reading]:
    """The mean over four mirror images, each moved by a pixel or so, which is steadier than any one."""
    moved = [Planes(v.to_ras(np.array(shift)), v.axes).mirrored(*signs) for v in views for signs, shift in _VIEWS]
    readings = read(refiner, volume, moved)
    return [mean_of(planes, readings[len(_VIEWS) * n : len(_VIEWS) * (n + 1)]) for n, planes in enumerate(views)]


def mean_of(planes: Planes, readings: list[Reading]) -> Reading:
    maps = np.zeros_like(readings[0].maps)
    for reading, (signs, shift) in zip(readings, _VIEWS, strict=True):
        for plane, sign in enumerate(signs):
            moved = reading.maps[:, plane, :, ::sign].take(np.arange(ROWS) - shift[2], 1, mode="clip")
            maps[:, plane] += moved.take(np.arange(COLUMNS) - shift[plane], 2, mode="clip") / len(_VIEWS)
    logits = np.mean([[reading.needle_logit, reading.tip_logit] for reading in readings], 0)
    return Reading(planes, maps, *logits.tolist())
