"""The anatomy without the needle, put together from earlier frames. Against it, even a faint needle shows."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array

UNSEEN_TRUST = 0.3
"""How far a frame is trusted as background if its tip was not seen, so that the needle may be anywhere in it."""
LEAST_WEIGHT = 0.03


@dataclass(frozen=True, eq=False)
class EarlierBox:
    layers: Array
    """Moved onto the present frame's anatomy."""
    place: Array | None
    """The tip's place in the box, as `Box.place_of` gives it. None if the tip was not seen."""
    weight: float


def clear_of_needle(place: Array, shape: tuple[int, ...]) -> Array:
    """For each pixel [across, along]: from 0 on the shaft and in the ball at its tip, to 1 well away from both."""
    along_mm, across_mm, _, slope, _ = place.tolist()
    ahead_mm = np.arange(shape[1], dtype=np.float32) - along_mm
    aside_mm = np.arange(shape[0], dtype=np.float32)[:, None] - (across_mm + slope * ahead_mm)
    from_tip_mm = np.sqrt(aside_mm * aside_mm + ahead_mm * ahead_mm)
    distance_mm = np.where(ahead_mm < 0, np.minimum(from_tip_mm, np.abs(aside_mm) + 1.5), from_tip_mm)
    return (distance_mm / 3 - 0.8).clip(0, 1)


def blend(earlier: list[EarlierBox], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The background, which is NaN where no box reaches, and how far each of its pixels is free of the needle.

    Each pixel comes mostly from the boxes in which the needle was elsewhere.
    """
    total, weights = np.zeros((2, *shape), np.float32)
    trusted = np.zeros(shape[1:], np.float32)
    for each in earlier:
        trust = np.float32(UNSEEN_TRUST) if each.place is None else clear_of_needle(each.place, shape[1:])
        is_scanned = np.isfinite(each.layers)
        weight = is_scanned * (np.float32(each.weight) * (LEAST_WEIGHT + trust))
        total += weight * np.where(is_scanned, each.layers, 0)
        weights += weight
        trusted += weight[shape[0] // 2] * trust
    with np.errstate(invalid="ignore"):
        return total / weights, trusted / np.maximum(weights[shape[0] // 2], 1e-20)
