"""What one image says about the tip, and what several say together."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.localization.tracking.boxes import CELL_MM, Box, box_at, is_slice, network_input
from needlekit.onnx_models import Network, onnx_network
from needlekit.volume import Volume

BEHIND_MM, LENGTH_MM, WIDTH_MM = 42, 64, 32
SAME_TIP_MM = 3.0
STEP_MM, JUMP_SHARE = 5.0, 0.15
"""How far the tip usually moves between frames, and how likely a place beyond that is in comparison."""


@dataclass(frozen=True, eq=False)
class Reading:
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


def read_near(image: Volume, guesses_ras: Array, direction: Array, is_following: bool = False) -> list[Reading]:
    """One for each guess, or none for a slice across the needle. While following, a small step is likelier."""
    boxes = [box for guess in guesses_ras if (box := box_at(image, guess, direction, BEHIND_MM, LENGTH_MM, WIDTH_MM))]
    if not boxes:
        return []
    return [_reading(image, box, each, is_following) for box, each in zip(boxes, _answers(image, boxes), strict=True)]


def looks_like_tip(image: Volume, reading: Reading) -> bool:
    """Whether this image has something like a tip at that reading's place, whatever it shows elsewhere."""
    if (box := box_at(image, reading.tip_ras, reading.direction, BEHIND_MM, LENGTH_MM, WIDTH_MM)) is None:
        return False
    row, column, reach = WIDTH_MM // (2 * CELL_MM), BEHIND_MM // CELL_MM, 2
    log_odds = _answers(image, [box])[0, 0, row - reach : row + reach, column - reach : column + reach + 1]
    return bool(np.logaddexp.reduce(log_odds, axis=None) > 0)


def _answers(image: Volume, boxes: list[Box]) -> Array:
    """The mean of those for each box and for its mirror image."""
    inputs = network_input(np.nan_to_num([box.cut(image) for box in boxes], nan=np.nan, posinf=0))
    answers, mirrored = np.split(network()(np.concatenate([inputs, inputs[:, :, ::-1]]))[0], 2)
    return (answers + mirrored[:, :, ::-1] * np.array([1, 1, -1, 1, -1, 1])[:, None, None]) / 2


def _void_mm(image: Volume, tip_ras: Array, axes: Array) -> float:
    along, across = np.arange(-12.0, 0), np.arange(-9.0, 10)
    values = np.maximum(image.sample(tip_ras + across[:, None, None] * axes[1] + along[:, None] * axes[0]), 0)
    profile = np.nan_to_num(values).mean(1)
    beside = max(np.sort(profile)[-8:].mean(), 1e-20)
    return float(np.clip(1 - profile[np.abs(across) <= 4] / beside, 0, 1).sum())


def _reading(image: Volume, box: Box, answer: Array, is_following: bool) -> Reading:
    is_flat = is_slice(image)
    rows, columns = CELL_MM * np.indices(answer.shape[1:]) + 0.5
    places = (answer[1:] + np.array([columns, rows, *np.zeros((3, *rows.shape))])).reshape(5, -1).T
    odds = np.exp(np.minimum(answer[0].ravel(), 50))
    if is_following:
        steps_mm = np.linalg.norm(places[:, :2] - [BEHIND_MM, (WIDTH_MM - 1) / 2], axis=1)
        odds *= 1 + np.exp(-0.5 * (steps_mm / STEP_MM) ** 2) / JUMP_SHARE
    shares = odds * (np.linalg.norm(places[:, :2] - places[odds.argmax(), :2], axis=1) < SAME_TIP_MM) + 1e-30
    place = shares @ places / shares.sum() * [1, 1, not is_flat, 1, not is_flat]
    seen = box.axes[: 3 - is_flat]
    direction = unit(np.array([1, *place[3:]]) @ box.axes)
    tip_ras, confidence = box.corner_ras + place[:3] @ box.axes, shares.sum() / (odds.sum() + 1)
    return Reading(tip_ras, direction, confidence, seen.T @ seen, _void_mm(image, tip_ras, box.axes))


def agree(first: Reading, second: Reading) -> bool:
    return bool(abs((first.tip_ras - second.tip_ras) @ first.direction) < 1.5 * SAME_TIP_MM)


def joined(readings: list[Reading], earlier: list[Reading]) -> tuple[Array, Array]:
    """The tip and the direction. `earlier` readings only fill in what these cannot see, as when planes take turns."""
    weighted = [(each, each.confidence**4) for each in readings]
    faint = 0.02 * max(weight for _, weight in weighted)
    # With nothing else to go by, the tip is in the middle of the slice.
    weights = [weight * (each.measured + 0.001 * np.eye(3)) for each, weight in weighted]
    weights += [faint * each.measured for each in earlier]
    values = np.array([[each.tip_ras, each.direction] for each in [*readings, *earlier]])
    tip_ras, direction = np.linalg.solve(np.sum(weights, axis=0), np.einsum("nij,nkj->ik", weights, values)).T
    return tip_ras, unit(direction)
