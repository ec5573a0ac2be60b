"""Carries tracks forward from their starts, a millimetre at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.features import GEOMETRY, Feature, FeatureReader, Values
from needlekit.bending.kriging import MeasuredShape
from needlekit.bending.regressors import Regressor, window_of, windows
from needlekit.bending.rod import STEP_MM, arc_lengths_mm, interpolate_rows, turn
from needlekit.bending.starts import NO_HISTORY, Start, history_features

STRAIGHT, KRIGING = "straight", "kriging"


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    prior: Array
    """The kriging prior for the bending that the regressor does not explain from the images."""
    regressor: Regressor | None = None

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.regressor.encoding.features if self.regressor else ()

    @property
    def reads_images(self) -> bool:
        return any(feature.source != GEOMETRY for feature in self.features)


@dataclass(frozen=True, eq=False)
class Rollout:
    """From the tip of the start onward, in steps of 1 mm."""

    points_mm: Array
    spreads: Array
    """At each point, the terms of which the cone's squared radius is a weighted sum."""

    def at(self, distances_mm: Array) -> tuple[Array, Array]:
        stations_mm = STEP_MM * np.arange(len(self.points_mm))
        both = interpolate_rows(distances_mm, stations_mm, np.hstack([self.points_mm, self.spreads]))
        return both[:, :3], both[:, 3:]


def explained_offsets(
    regressor: Regressor, shape: MeasuredShape, path_mm: Array, readings: Values, stations_mm: Array
) -> Array:
    """How far the images alone would have bent this path from a straight line, at stations of its shape."""
    index = np.arange(len(path_mm))
    packed = regressor.encoding.pack(readings | history_features(NO_HISTORY, STEP_MM * index))
    tangents = unit(np.diff(path_mm, axis=0))
    bends = regressor.bends(packed[windows(index[1:-1], window_of(regressor.kind))], tangents[:-1])
    return shape.offsets_from(bends, path_mm, stations_mm)


def _roll(
    regressor: Regressor,
    reader: FeatureReader,
    starts: Sequence[Start],
    readings: Sequence[Values],
    heads: Array,
    steps: Array,
) -> Array:
    """Predicted points [step, start, xyz]. `heads` has each start's last two points. The most `steps` come first."""
    size, encoding = window_of(regressor.kind), regressor.encoding
    histories = np.array([start.history for start in starts])
    depths_mm = STEP_MM * np.array([len(start.path_mm) - 1 for start in starts])
    recent, crossings = [], []
    for start, values in zip(starts, readings, strict=True):
        index = np.arange(len(start.path_mm))
        packed = encoding.pack(values | history_features(start.history, STEP_MM * index))
        recent.append(packed[windows(index[-2:-1], size)[0]])
        crossings.append(np.count_nonzero(np.diff(reader.region_at(start.path_mm[:-1]))))
    window, crossed = np.array(recent), np.array(crossings)
    regions = reader.region_at(np.array([start.path_mm[-2] for start in starts]))
    tangents = unit(heads[:, 1] - heads[:, 0])
    points_mm = np.zeros((steps[0] + 1, len(starts), 3))
    points_mm[0] = heads[:, 1]
    for step in range(steps[0]):
        moving = np.count_nonzero(steps > step)
        here_mm, tangents = points_mm[step, :moving], tangents[:moving]
        before, regions = regions[:moving], reader.region_at(here_mm)
        crossed = crossed[:moving] + (regions != before)
        values = reader.at(here_mm, tangents, crossed)
        values |= history_features(histories[:moving], depths_mm[:moving] + step * STEP_MM)
        window = np.concatenate([window[:moving, 1:], encoding.pack(values)[:, None]], axis=1)
        tangents = turn(tangents, regressor.bends(window, tangents))
        points_mm[step + 1, :moving] = here_mm + STEP_MM * tangents
    return points_mm


@dataclass(frozen=True, eq=False)
class _Geometry:
    """The straight and the kriged continuation of a start, which need no regressor."""

    head_mm: Array
    line_mm: Array
    kriged_mm: Array
    variance_mm2: Array


def _geometry(method: Method, start: Start, readings: Values, steps: int) -> _Geometry:
    ahead_mm, shape = STEP_MM * np.arange(steps + 1), start.shape
    if shape is None:
        line_mm = start.path_mm[-1] + ahead_mm[:, None] * unit(start.path_mm[-1] - start.path_mm[0])
        return _Geometry(start.path_mm[-2:], line_mm, line_mm, np.zeros(steps + 1))
    stations_mm = shape.tip_mm + np.concatenate([[-STEP_MM], ahead_mm])
    if method.regressor and method.reads_images:
        # The bends that the images explain are taken out first. The rest is far straighter, and gives a surer heading.
        wanted_mm = np.concatenate([shape.stations_mm, stations_mm[:2]])
        explained_mm = explained_offsets(method.regressor, shape, start.path_mm, readings, wanted_mm)
        curve = shape.fit(method.prior, explained_mm[:-2])
        head_mm = curve.points(stations_mm[:2]) + explained_mm[-2:]
        line_mm = head_mm[1] + ahead_mm[:, None] * unit(head_mm[1] - head_mm[0])
        return _Geometry(head_mm, line_mm, line_mm, curve.variance_mm2(stations_mm[1:]))
    curve = shape.fit(method.prior)
    points_mm = curve.points(stations_mm)
    kriged_mm = interpolate_rows(ahead_mm, arc_lengths_mm(points_mm[1:]), points_mm[1:])
    return _Geometry(points_mm[:2], shape.line(stations_mm[1:]), kriged_mm, curve.variance_mm2(stations_mm[1:]))


def forecast(
    method: Method,
    reader: FeatureReader,
    starts: Sequence[Start],
    lengths_mm: Sequence[float],
    readings: Sequence[Values] | None = None,
) -> list[Rollout]:
    """Extend starts of one case, each by at least its length. `readings` are their paths' features, if already read."""
    steps = np.array([math.ceil(length_mm / STEP_MM) for length_mm in lengths_mm])
    readings = readings or [reader.along_path(start.path_mm) for start in starts]
    geometries = [_geometry(method, *each) for each in zip(starts, readings, steps, strict=True)]
    paths_mm = [geometry.line_mm if method.name == STRAIGHT else geometry.kriged_mm for geometry in geometries]
    if method.regressor:
        order = np.argsort(-steps, kind="stable")
        heads = np.array([geometries[index].head_mm for index in order])
        longest_first = [starts[index] for index in order], [readings[index] for index in order]
        rolled_mm = _roll(method.regressor, reader, *longest_first, heads, steps[order])
        for column, index in enumerate(order):
            paths_mm[index] = rolled_mm[: steps[index] + 1, column]
    return [Rollout(path, _spreads(path, geometry)) for path, geometry in zip(paths_mm, geometries, strict=True)]


def _spreads(path_mm: Array, geometry: _Geometry) -> Array:
    ahead_mm = STEP_MM * np.arange(len(path_mm))
    departures = [((path_mm - other_mm) ** 2).sum(axis=1) for other_mm in (geometry.line_mm, geometry.kriged_mm)]
    return np.column_stack([geometry.variance_mm2, *departures, np.ones_like(ahead_mm), ahead_mm**2, ahead_mm**3])
