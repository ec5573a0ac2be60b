"""What a hint changes: where to look harder, and which needles to report."""

from dataclasses import replace

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.errors import InputError
from needlekit.localization.curves import Curve
from needlekit.localization.grids import inside
from needlekit.localization.results import FoundNeedle, Hint
from needlekit.volume import Volume

MOST_DEGREES = 25.0
PROBE_SPACING_MM = 4.5
PROBE_REACH_MM = 9.5
SAME_END_MM, MOST_AT_EARLIER_END = 4.0, 0.8


def check_hint(hint: Hint, volume: Volume) -> None:
    """A hint that misses the scan is a mistake in the input, and must not read as a scan with no needle."""
    if hint.path_ras is not None and not len(stations_in(volume, Curve.line(*hint.path_ras), hint.radius_mm)):
        raise InputError("The planned path does not pass through this scan.")
    if hint.region_ras is not None:
        corners = volume.to_ras((np.indices((2, 2, 2)).reshape(3, -1).T) * volume.voxels.shape[::-1] - 0.5)
        if (hint.region_ras.min(0) > corners.max(0)).any() or (hint.region_ras.max(0) < corners.min(0)).any():
            raise InputError("The region does not overlap this scan.")


def stations_in(volume: Volume, line: Curve, slack_mm: float) -> Array:
    stations = line.along(volume.to_ras(np.array(volume.voxels.shape[::-1]) / 2)) + np.arange(-450.0, 450)
    return stations[inside(volume, line.at(stations), -slack_mm)]


def near(hint: Hint, points_ras: Array, slack_mm: float = 0.0) -> Array:
    close = np.ones(points_ras.shape[:-1], bool)
    if hint.path_ras is not None:
        close &= Curve.line(*hint.path_ras).distance_mm(points_ras) <= hint.radius_mm + slack_mm
    if hint.region_ras is not None:
        lowest, highest = hint.region_ras.min(0) - slack_mm, hint.region_ras.max(0) + slack_mm
        close &= ((points_ras >= lowest) & (points_ras <= highest)).all(-1)
    return close


def agrees(hint: Hint, path_ras: Array) -> bool:
    if hint.path_ras is not None:
        cosine = unit(path_ras[-1] - path_ras[0]) @ unit(hint.path_ras[1] - hint.path_ras[0])
        if cosine < np.cos(np.radians(MOST_DEGREES)):
            return False
    return bool(near(hint, path_ras[-1]))


def doubted_at_earlier_end(hint: Hint, needle: FoundNeedle) -> FoundNeedle:
    """A void that ends where an earlier needle did may be that needle's track, with the metal drawn back inside it."""
    is_there = any(np.linalg.norm(path_ras[-1] - needle.tip_ras) < SAME_END_MM for path_ras in hint.earlier_paths_ras)
    return replace(needle, confidence=min(needle.confidence, MOST_AT_EARLIER_END)) if is_there else needle


def probes(hint: Hint, volume: Volume) -> list[Curve]:
    """Lines on and beside the planned path, for a needle too faint for the finder."""
    if hint.path_ras is None:
        return []
    line = Curve.line(*hint.path_ras)
    stations = stations_in(volume, line, 2.0)
    if len(stations) < 15:
        return []
    cells = np.array([[a + b / 2, b * 0.75**0.5] for a in range(-2, 3) for b in range(-2, 3)]) * PROBE_SPACING_MM
    shifts = cells[np.hypot(*cells.T) <= min(hint.radius_mm, PROBE_REACH_MM)] @ frame_along(line.axis)[:2]
    ends_mm = np.arange(stations[0] + 20, min(stations[-1], max(line.end_mm + 40, stations[0] + 21)) + 10, 28)[-5:]
    lines = [
        replace(line, centre=line.centre + shift, start_mm=max(stations[0], end_mm - 60), end_mm=end_mm)
        for shift in shifts
        for end_mm in ends_mm
    ]
    return [probe for probe in lines if inside(volume, probe.at(probe.end_mm - 15))]
