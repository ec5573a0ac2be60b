"""Following one candidate from end to end with the refiner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from needlekit.arrays import Array
from needlekit.localization import ends
from needlekit.localization.alignment import align
from needlekit.localization.confidence import EVIDENCE
from needlekit.localization.curves import Curve
from needlekit.localization.grids import inside
from needlekit.localization.model import Network
from needlekit.localization.planes import Planes
from needlekit.localization.readings import Reading, read, read_steadily
from needlekit.localization.results import FoundNeedle
from needlekit.localization.tips import weigh_tips
from needlekit.volume import Volume

STRIDE_MM = 60.0
GAP_MM = 15.0
SHORTEST_MM = 10.0
MOST_PASSES = 4
PLAIN_LOGIT = 4.0
STRAY_MM = 0.8
"""A smaller gap between the curve and the points near its tip moves the whole curve, and a larger one bends it."""


@dataclass(frozen=True, eq=False)
class Trace:
    curve: Curve
    path_ras: Array
    radius_mm: Array
    tip_outside: bool
    evidence: Array
    """In the order of EVIDENCE."""
    other_tip_ras: Array | None
    other_share: float

    def says(self, name: str) -> float:
        return float(self.evidence[EVIDENCE.index(name)])

    def as_needle(self, either_confidence: float) -> FoundNeedle:
        path, other = self.path_ras, either_confidence * self.other_share
        return FoundNeedle(
            path[-1],
            path[0],
            either_confidence - other,
            self.tip_outside,
            path,
            self.radius_mm,
            self.other_tip_ras,
            other,
        )


@dataclass(frozen=True, eq=False)
class Pass:
    curve: Curve
    readings: list[Reading]
    points: Array
    weights: Array
    radii_mm: Array


def climb(refiner: Network, volume: Volume, start: Reading) -> Curve:
    """Move each end of a line for as long as the refiner grows surer: a faint needle shows only when well aligned."""
    tip = start.tip()
    places, best = np.array([tip - 30 * start.planes.axes[2], tip]), -np.inf
    sideways = np.vstack([start.planes.axes[:2], -start.planes.axes[:2]])
    moves = [np.outer(reach_mm, side) for reach_mm in ((2.5, 0), (0, 1.8), (1.8, 1.8)) for side in sideways]
    for _ in range(5):
        options = [places + move for move in moves]
        readings = read(refiner, volume, [Planes.along(volume, end, end - back) for back, end in options])
        logits = [reading.needle_logit for reading in readings]
        if max(logits) <= best:
            break
        places, best = options[int(np.argmax(logits))], max(logits)
    return Curve.line(*places)


def trace_either_way(
    refiner: Network, volume: Volume, heat: Volume, curve: Curve, earlier_paths_ras: Sequence[Array]
) -> list[Trace]:
    """A fragment may have pointed the wrong way, which shows only once the whole needle has been followed."""
    if (first := trace(refiner, volume, heat, curve, earlier_paths_ras)) is None:
        return []
    if first.says("tip_at_other_end") < 0 and not first.says("tip_meets_air"):
        return [first]
    second = trace(refiner, volume, heat, first.curve.reversed(), earlier_paths_ras)
    # Skin can pass for a tip, but a needle cannot begin inside the body and end in the air.
    return [way for way in (first, second) if way and (way.says("entry_is_open") or not way.says("tip_meets_air"))]


def trace(
    refiner: Network, volume: Volume, heat: Volume, curve: Curve, earlier_paths_ras: Sequence[Array]
) -> Trace | None:
    """`curve` points towards the tip. None if the refiner loses the needle."""
    if (last := settle(refiner, volume, curve)) is None:
        return None
    void_mm, at_tip, curve = float(np.median(last.radii_mm)), last.readings[0], last.curve
    tips = weigh_tips(refiner, volume, at_tip, earlier_paths_ras)
    if at_tip.tip_logit > 0:
        curve = replace(curve, end_mm=curve.end_mm + float(curve.along(tips.tip_ras) - curve.along(at_tip.tip())))
    if curve.length_mm < SHORTEST_MM:
        return None
    curve = align(volume, ends.from_skin(volume, curve), void_mm)
    stations = curve.stations_mm()
    path = curve.at(stations)
    # A real needle need not be a parabola, so near the tip the measured points override the curve.
    along = curve.along(last.points)
    residuals = last.points - curve.at(along)
    nearby = last.weights * np.exp(-np.abs(along - curve.end_mm) / 12)
    stray = nearby @ residuals / nearby.sum()
    bent_share = stray @ stray / (stray @ stray + STRAY_MM**2)
    path += np.outer(1 + bent_share * np.expm1((stations - curve.end_mm) / 25), stray)

    tip_outside = bool(at_tip.tip_logit < 0 and ends.leaves_scan(volume, curve))
    (at_entry,) = read(refiner, volume, [Planes.at_end(volume, curve.reversed())])
    evidence = [
        at_tip.needle_logit,
        np.mean([reading.needle_logit for reading in (*last.readings[1:], at_entry)]),
        -at_tip.tip_logit if tip_outside else at_tip.tip_logit,
        0 if tip_outside else special.logit(np.clip(tips.sharpness, 0.05, 0.998)),
        max(at_entry.tip_logit, -3),
        special.logit(heat.sample(path).mean().clip(0.01, 0.9)),
        np.log(min(curve.length_mm, 80) / 30),
        np.log(max(2000 * float(np.linalg.norm(curve.coefficients[2])), 1)),  # Zero for a radius over a metre.
        tip_outside,
        ends.meets_air(volume, curve),
        ends.meets_air(volume, curve.reversed()) or ends.leaves_scan(volume, curve.reversed()),
    ]
    # With no tip to judge, a shaft that both networks see plainly has to count for more.
    evidence += [tip_outside and min(evidence[:2]) > 5 and evidence[5] > 0, np.log(max(void_mm, 0.6) / 2)]
    order = np.argsort(along)
    radius_mm = ndimage.uniform_filter1d(np.interp(stations, along[order], last.radii_mm[order]), 3).clip(0.6)
    other_ras = None
    if tips.other_ras is not None:
        other_ras = path[-1] + curve.at(curve.along(tips.other_ras)) - curve.at(curve.end_mm)
    clipped = np.clip(np.array(evidence, float), -8, 8)
    return Trace(curve, path, radius_mm, tip_outside, clipped, other_ras, tips.other_share)


def settle(refiner: Network, volume: Volume, curve: Curve) -> Pass | None:
    """Follow the needle until its ends stop moving."""
    plainest, plainest_logit = None, PLAIN_LOGIT
    for passes in range(MOST_PASSES):
        latest = follow(refiner, volume, curve, final=False)
        if latest is None or (passes and max(reading.needle_logit for reading in latest.readings) < -1):
            # A faint needle can be lost by a small move. Go back to where it was last seen clearly, if anywhere.
            return follow(refiner, volume, plainest, final=True) if plainest else None
        if latest.readings[0].needle_logit > plainest_logit:
            plainest, plainest_logit = curve, latest.readings[0].needle_logit
        places = [line.at(np.array([line.start_mm, line.end_mm])) for line in (curve, latest.curve)]
        curve = latest.curve
        if (np.linalg.norm(places[0] - places[1], axis=1) < [8, 3]).all():
            break
    last = follow(refiner, volume, curve, final=True)
    return follow(refiner, volume, plainest, final=True) if plainest and not last else last


def follow(refiner: Network, volume: Volume, curve: Curve, final: bool) -> Pass | None:
    """Read the centre line in overlapping planes along the curve, and fit a new curve to it."""
    ends_mm = np.arange(curve.end_mm, curve.start_mm - 1e-6, -STRIDE_MM)
    views = [Planes.at_end(volume, curve, end_mm) for end_mm in ends_mm]
    readings = (read_steadily if final else read)(refiner, volume, views)
    points, weights, radii_mm = map(np.concatenate, zip(*(reading.centre_line() for reading in readings), strict=True))
    tip = readings[0].tip() if readings[0].tip_logit > 0 else None
    kept = inside(volume, points, margin_mm=-0.5)
    if tip is not None:
        kept &= curve.along(points) < curve.along(tip) + 1
    kept[kept] = longest_run(curve.along(points[kept]))
    if kept.sum() < SHORTEST_MM:
        return None
    points, weights, radii_mm = points[kept], weights[kept], radii_mm[kept]
    fitted = Curve.fit(points, weights, curve.axis)
    for _ in range(2):
        trust = weights / (1 + (fitted.distance_mm(points) / 0.8) ** 2)
        fitted = Curve.fit(points, trust, curve.axis)
    if tip is not None:
        normal, end_mm = views[0].axes[2], float(fitted.along(tip))
        fitted = replace(fitted, end_mm=end_mm + float((tip - fitted.at(end_mm)) @ normal))
    return Pass(fitted, readings, points, trust, radii_mm) if fitted.length_mm >= SHORTEST_MM else None


def longest_run(along_mm: Array) -> Array:
    if not along_mm.size:
        return np.zeros(0, bool)
    ordered = np.sort(along_mm)
    runs = np.searchsorted(ordered[1:][np.diff(ordered) > GAP_MM], along_mm, side="right")
    return runs == np.bincount(runs).argmax()
