"""Training boxes, each put together at random from a needle, anatomy and noise, with a background of its own."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.simulation.rods import log_uniform
from needlekit.localization.tracking.background import EarlierBox, blend
from needlekit.localization.tracking.boxes import ALL_LAYERS, LAYERS_MM, LENGTH_MM, ONLY_MIDDLE, WIDTH_MM, network_input
from needlekit.localization.tracking.examples import SPARE_ACROSS_MM, SPARE_ALONG_MM, DrawnNeedle

LEAST_CONTRAST = 6.0
"""The least contrast to noise of a visible tip. A fainter one is labelled lost, so the network does not guess."""


@dataclass(frozen=True, eq=False)
class TrackingExamples:
    needles: list[DrawnNeedle]
    anatomy: list[Array]
    noise: Array


def noise_boxes(count: int, rng: Generator) -> Array:
    """Of unit spread, and smoothed as by interpolation."""
    white = rng.standard_normal((count, len(LAYERS_MM), WIDTH_MM, LENGTH_MM), np.float32)
    noise = np.array([ndimage.gaussian_filter(each, [0.4, *[rng.uniform(0.3, 0.9)] * 2]) for each in white])
    return noise / noise.std((1, 2, 3), keepdims=True)


def _part(layers: Array, row: int, column: int) -> Array:
    """A box of the tracker's size. Beyond the larger box, its edge goes on."""
    return layers.take(range(row, row + WIDTH_MM), 1, mode="clip").take(
        np.arange(column, column + LENGTH_MM), 2, mode="clip"
    )


def _earlier_boxes(needle: DrawnNeedle, row: int, column: int, rng: Generator) -> list[EarlierBox]:
    """The needle as it lay in a few earlier frames. In some its tip was not seen, or was put in a wrong place."""
    count = rng.choice(5, p=[0.14, 0.12, 0.14, 0.3, 0.3])
    furthest_mm = 4 if rng.random() < 0.6 else 25
    steps_mm = np.rint([rng.uniform(-5, 4), *rng.uniform(-log_uniform(rng, 4, 40), furthest_mm, 3)])[:count]
    if rng.random() < 0.1:
        steps_mm *= 0
    unseen_share = (0.05, 0.05, 0.05, 0.5, 1)[rng.integers(5)]
    stray_mm = rng.normal(0, 0.4 if rng.random() < 0.75 else 2.5)
    error_mm = rng.normal(0, [10, 3] if rng.random() < 0.1 else [0.6, 0.4])
    boxes = []
    for step_mm in steps_mm.astype(int):
        moved = np.array([column - step_mm, row - round(step_mm * needle.place[3] + stray_mm)])
        place = np.array([*needle.place[:2] - moved + error_mm, *needle.place[2:]])
        layers, is_unseen = _part(needle.earlier, moved[1], moved[0]), rng.random() < unseen_share
        if is_unseen and rng.random() < 0.2:
            layers = 1 + 0 * layers
        boxes.append(EarlierBox(layers, None if is_unseen else place, log_uniform(rng, 1, 6)))
    return boxes


def _contrast(lost_signal: Array, place: Array) -> float:
    column, row = np.rint(place[:2]).astype(int)
    return float(np.sqrt(np.nansum(lost_signal[:, max(row - 5, 0) : row + 6, column - 7 : column + 5] ** 2)))


def random_example(examples: TrackingExamples, rng: Generator) -> tuple[Array, list[float]]:
    """The network's input, and its label: the tip's place, the void's width, and whether the tip is to be seen."""
    needle = examples.needles[rng.integers(len(examples.needles))]
    row, column = int(rng.integers(2 * SPARE_ACROSS_MM + 1)), int(rng.integers(2 * SPARE_ALONG_MM + 1))
    part = np.s_[..., row : row + WIDTH_MM, column : column + LENGTH_MM]
    layers = ONLY_MIDDLE if len(needle.now) == 1 else ALL_LAYERS
    flips = rng.integers(2, size=5) * 2 - 1
    tissue = examples.anatomy[rng.integers(len(examples.anatomy))][:, :: flips[0], :: flips[1], :: flips[2]]
    tissue = tissue[:, layers][part]
    now, place, void_mm = needle.now[part], needle.place - [column, row, 0, 0, 0], needle.void_mm
    boxes, spread = _earlier_boxes(needle, row, column, rng), log_uniform(rng, 0.015, 0.25)
    is_seen = needle.is_seen and _contrast((1 - now) * tissue[0], place) > LEAST_CONTRAST * spread
    if rng.random() < 0.2:
        # The needle has gone, or has left no more than a faint trace.
        trace = max(0, rng.uniform(-0.4, 0.25)) * (void_mm > 2.5)
        now, void_mm, is_seen = 1 + (now - 1) * trace, void_mm * trace, False
        if trace == 0 and rng.random() < 0.6:
            # It never was there, and anatomy was taken for it.
            boxes = [replace(each, layers=now) for each in boxes]
    earlier, trust = blend(boxes, now.shape)
    if rng.random() < 0.35:
        now = now * needle.track[part]
        earlier = earlier * needle.track[part] if rng.random() < 0.3 else earlier

    # The background is a mean of several frames, and each frame has its own noise.
    noise = examples.noise[rng.integers(len(examples.noise), size=3), layers]
    now = np.sqrt((now * tissue[0] + spread * noise[0]) ** 2 + (spread * noise[1]) ** 2)
    earlier = np.sqrt((earlier * tissue[1] + spread * rng.uniform(0.35, 1) * noise[2]) ** 2 + 1.2 * spread**2)
    earlier *= rng.normal(1, 0.03)
    if rng.random() < 0.12:
        # The image ends behind the tip, or near it.
        edge = max(int(place[0] + rng.uniform(-30, 14)), 0)
        now[np.s_[..., :edge] if edge < place[0] - 8 else np.s_[..., edge:]] = np.nan
        is_seen = is_seen and not place[0] - 8 <= edge <= place[0] + 2
    if flips[3] < 0:
        now, earlier, trust = now[:, ::-1], earlier[:, ::-1], trust[::-1]
        place = place * [1, -1, 1, -1, 1] + [0, WIDTH_MM - 1, 0, 0, 0]
    if flips[4] < 0:
        now, earlier, place = now[::-1], earlier[::-1], place * [1, 1, -1, 1, -1]
    if len(now) == 1:
        # One slice does not show to which side of it the tip lies.
        place = place * [1, 1, 0, 1, 0]
    return network_input(now, earlier, trust), [*place, np.log(void_mm + 0.5), is_seen and 0 <= place[1] < WIDTH_MM]
