"""What one image says about the tip, and what several say together."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.localization.tracking.background import blend
from needlekit.localization.tracking.boxes import (
    BEHIND_MM,
    CELL_MM,
    LENGTH_MM,
    WIDTH_MM,
    Box,
    box_at,
    is_slice,
    network_input,
)
from needlekit.localization.tracking.memory import EarlierImage
from needlekit.onnx_models import Network, onnx_network
from needlekit.volume import Volume

MIRRORED = np.array([1, 1, -1, 1, -1, 1, 1])
"""The signs of the network's answers for a box's mirror image."""
SAME_TIP_MM = 3.0
SEARCHED_BEHIND_MM, SEARCHED_AHEAD_MM, SEARCH_STEP_MM = 100, 40, 20
STEP_MM, JUMP_SHARE = 5.0, 0.15
"""How far the tip usually moves between frames, and how likely a place beyond that is in comparison."""


@dataclass(frozen=True, eq=False)
class TipReading:
    image: Volume
    tip_ras: Array
    direction: Array
    confidence: float
    """The network's probability that the tip is there."""
    measured: Array
    """Projects onto the directions in which the image places the tip. One slice says nothing along its normal."""
    void_mm: float
    """The width of a black line that would take as much signal as the needle's end does."""


@cache
def network() -> Network:
    return onnx_network(Path(__file__).with_name("tracker.onnx"))


def read_near(
    image: Volume, earlier: list[EarlierImage], guess_ras: Array, direction: Array, is_following: bool
) -> list[TipReading]:
    """One reading near the guess, or none for a slice across the needle. While following, small steps are favoured."""
    if (box := box_at(image, guess_ras, direction)) is None:
        return []
    seen = network_input(*_with_background(image, earlier, box))
    answer, mirrored = network()(np.array([seen, seen[:, ::-1]]))[0]
    return [_reading(image, box, (answer + mirrored[:, ::-1] * MIRRORED[:, None, None]) / 2, is_following)]


def read_along(image: Volume, earlier: list[EarlierImage], guess_ras: Array, direction: Array) -> list[TipReading]:
    """A reading for each of a row of overlapping boxes, from well behind the guess to beyond it."""
    if (box := box_at(image, guess_ras, direction)) is None:
        return []
    strip = replace(box.moved(-SEARCHED_BEHIND_MM), length_mm=SEARCHED_BEHIND_MM + SEARCHED_AHEAD_MM + LENGTH_MM)
    parts = _with_background(image, earlier, strip)
    starts_mm = range(0, SEARCHED_BEHIND_MM + SEARCHED_AHEAD_MM + 1, SEARCH_STEP_MM)
    inputs = [network_input(*(part[..., start : start + LENGTH_MM] for part in parts)) for start in starts_mm]
    answers = zip(starts_mm, network()(np.array(inputs))[0], strict=True)
    return [_reading(image, box.moved(start - SEARCHED_BEHIND_MM), answer, False) for start, answer in answers]


def _with_background(image: Volume, earlier: list[EarlierImage], box: Box) -> tuple[Array, Array, Array]:
    layers = box.cut(image)
    return layers, *blend([each.in_box(box) for each in earlier], layers.shape)


def _reading(image: Volume, box: Box, answer: Array, is_following: bool) -> TipReading:
    is_flat = is_slice(image)
    rows, columns = CELL_MM * np.indices(answer.shape[1:]) + 0.5
    places = (answer[1:] + np.array([columns, rows, *np.zeros((4, *rows.shape))])).reshape(6, -1).T
    odds = np.exp(np.minimum(answer[0].ravel(), 50))
    if is_following:
        steps_mm = np.linalg.norm(places[:, :2] - [BEHIND_MM, (WIDTH_MM - 1) / 2], axis=1)
        odds *= JUMP_SHARE + np.exp(-0.5 * (steps_mm / STEP_MM) ** 2)
    shares = odds * (np.linalg.norm(places[:, :2] - places[odds.argmax(), :2], axis=1) < SAME_TIP_MM) + 1e-30
    place = shares @ places / shares.sum() * [1, 1, not is_flat, 1, not is_flat, 1]
    seen = box.axes[: 3 - is_flat]
    direction = unit(np.array([1, *place[3:5]]) @ box.axes)
    tip_ras, confidence = box.corner_ras + place[:3] @ box.axes, shares.sum() / (odds.sum() + 1)
    return TipReading(image, tip_ras, direction, confidence, seen.T @ seen, float(np.exp(place[5]) - 0.5))


def agree(first: TipReading, second: TipReading) -> bool:
    return bool(abs((first.tip_ras - second.tip_ras) @ first.direction) < 1.5 * SAME_TIP_MM)


def joint_confidence(agreeing: list[TipReading], images: int) -> float:
    """The first and surest reading's confidence. Each image that agrees raises it, and each other halves its odds."""
    first, *others = (each.confidence / max(1 - each.confidence, 1e-6) for each in agreeing)
    odds = first * np.prod(0.5 + np.array(others)) * 0.5 ** (images - len(agreeing))
    return float(odds / (1 + odds))


def joined(readings: list[TipReading], earlier: list[TipReading]) -> tuple[Array, Array]:
    """The tip and the direction. `earlier` readings only fill in what these cannot see, as when planes take turns."""
    weighted = [(each, each.confidence**4) for each in readings]
    faint = 0.02 * max(weight for _, weight in weighted)
    # With nothing else to go by, the tip is in the middle of the slice.
    weights = [weight * (each.measured + 0.001 * np.eye(3)) for each, weight in weighted]
    weights += [faint * each.measured for each in earlier]
    values = np.array([[each.tip_ras, each.direction] for each in [*readings, *earlier]])
    tip_ras, direction = np.linalg.solve(np.sum(weights, axis=0), np.einsum("nij,nkj->ik", weights, values)).T
    return tip_ras, unit(direction)
