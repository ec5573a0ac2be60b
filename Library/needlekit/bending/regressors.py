"""The trained models, run with numpy alone. Each gives the bend of the next millimetre from the features there.

A model predicts the bend along one axis across the track, from the directed features' parts along that axis and from
the plain ones. It is asked twice, for two axes that the features themselves define. So turning or mirroring a case
turns or mirrors the answer, and where no feature has a direction the instrument goes straight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from needlekit.arrays import Array
from needlekit.bending.features import Feature, Values
from needlekit.bending.rod import across
from needlekit.bending.starts import FIRST_POINTS

Weights = dict[str, Array]
FOREST_ROWS_AT_ONCE = 1024


def run_ols(weights: Weights, rows: Array) -> Array:
    return rows[:, -1] @ weights["slopes"]


def run_forest(weights: Weights, rows: Array) -> Array:
    """The trees are one list of nodes, in which a leaf is its own child."""
    if len(rows) > FOREST_ROWS_AT_ONCE:
        return np.concatenate([run_forest(weights, part) for part in np.array_split(rows, len(rows) // 512)])
    cells, children = rows[:, -1].ravel(), weights["children"].ravel()
    firsts = np.arange(len(rows), dtype=np.int32) * rows.shape[2]
    nodes = np.repeat(weights["roots"][:, None], len(rows), axis=1)
    for _ in range(int(weights["depth"])):
        right = cells.take(firsts + weights["columns"].take(nodes)) > weights["thresholds"].take(nodes)
        nodes = children.take(2 * nodes + right)
    return weights["values"].take(nodes).mean(axis=0)


def run_ffnn(weights: Weights, rows: Array) -> Array:
    hidden = np.maximum(rows[:, -1] @ weights["w0"] + weights["b0"], 0)
    hidden = np.maximum(hidden @ weights["w1"] + weights["b1"], 0)
    return (hidden @ weights["w2"] + weights["b2"])[:, 0]


def run_lstm(weights: Weights, rows: Array) -> Array:
    size = len(weights["recurrent"])
    hidden = cell = np.zeros((len(rows), size), dtype=np.float32)
    for driven in (rows @ weights["input"] + weights["bias"]).swapaxes(0, 1):
        gates = (driven + hidden @ weights["recurrent"]).reshape(len(rows), 4, size)
        cell = expit(gates[:, 1]) * cell + expit(gates[:, 0]) * np.tanh(gates[:, 2])
        hidden = expit(gates[:, 3]) * np.tanh(cell)
    return hidden @ weights["output"] + weights["output_bias"]


RUNNERS: dict[str, Callable[[Weights, Array], Array]] = {
    "ols": run_ols,
    "forest": run_forest,
    "ffnn": run_ffnn,
    "lstm": run_lstm,
}


def window_of(kind: str) -> int:
    """How many points, up to the present one, the model reads."""
    return FIRST_POINTS if kind == "lstm" else 1


def windows(points: Array, size: int) -> Array:
    """For each of these indices along a path, the `size` indices that end with it."""
    return np.maximum(points[:, None] + np.arange(1 - size, 1), 0)


@dataclass(frozen=True, eq=False)
class Encoding:
    """Which features a model reads, directed ones first, and how each is centred and scaled."""

    features: tuple[Feature, ...]
    centres: Array
    scales: Array

    @property
    def directed(self) -> int:
        return sum(feature.directed for feature in self.features)

    def pack(self, values: Values) -> Array:
        """A row for each point: three columns for each directed feature, then one for each of the others."""
        columns = [values[feature] if feature.directed else values[feature][..., None] for feature in self.features]
        repeats = [3 if feature.directed else 1 for feature in self.features]
        packed = (np.concatenate(columns, axis=-1) - np.repeat(self.centres, repeats)) / np.repeat(self.scales, repeats)
        return packed.astype(np.float32)

    def rows(self, packed: Array, tangents: Array) -> tuple[Array, Array]:
        """Windows [point, step, column] as rows [axis, point, step, feature], and the axes [axis, point, xyz].

        Where the directed features are near zero, so are the axes, and no bend is predicted.
        """
        count = self.directed
        vectors = packed[..., : 3 * count].reshape(*packed.shape[:2], count, 3)
        # The axes are two weighted sums of the features. Any weights will do, if features do not cancel in them.
        order = np.arange(1.0, count + 1)
        first = across(np.sqrt(order) @ vectors[:, -1], tangents)
        first /= np.maximum(np.sqrt((first * first).sum(axis=1, keepdims=True)), 0.02)
        second = across(across(np.cos(order) @ vectors[:, -1], tangents), first)
        second /= np.maximum(np.sqrt((second * second).sum(axis=1, keepdims=True)), 0.02)
        axes = np.stack([first, second])
        rows = np.empty((2, *packed.shape[:2], len(self.features)), dtype=np.float32)
        rows[..., :count] = (vectors @ axes[:, :, None, :, None].astype(np.float32))[..., 0]
        rows[..., count:] = packed[..., 3 * count :]
        return rows, axes

    @classmethod
    def of(cls, features: Sequence[Feature], values: Values) -> "Encoding":
        ordered = tuple(sorted(features, key=lambda feature: not feature.directed))
        centres = [0.0 if feature.directed else values[feature].mean() for feature in ordered]
        scales = [np.sqrt(np.mean((values[f] - centre) ** 2)) for f, centre in zip(ordered, centres, strict=True)]
        return cls(ordered, np.array(centres), np.array(scales))


@dataclass(frozen=True, eq=False)
class Regressor:
    kind: str
    encoding: Encoding
    weights: Weights
    bend_scale: float
    """Radians in one unit of the model's output."""

    def bends(self, packed: Array, tangents: Array) -> Array:
        rows, axes = self.encoding.rows(packed, tangents)
        along = RUNNERS[self.kind](self.weights, rows.reshape(-1, *rows.shape[2:])).reshape(2, -1, 1)
        return self.bend_scale * (along * axes).sum(axis=0)
