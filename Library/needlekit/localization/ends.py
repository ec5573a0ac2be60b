"""Which end of a needle is its tip, as far as the scan's geometry can tell."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.curves import Curve
from needlekit.localization.grids import inside, log_intensity
from needlekit.localization.planes import Planes
from needlekit.volume import Volume

AIR_LEVEL = float(log_intensity(np.array([0.075]))[0])
# Wide enough to lie outside most voids.
RING_MM = 7.0


def in_air(volume: Volume, curve: Curve, stations_mm: Array) -> Array:
    """At each station, whether nearly all that was scanned of a ring around the curve is as dark as air."""
    angles = np.arange(12) * np.pi / 6
    ring = RING_MM * np.column_stack([np.cos(angles), np.sin(angles)]) @ Planes.at_end(volume, curve).axes[:2]
    points = curve.at(stations_mm)[:, None] + ring
    dark = volume.sample(points) < AIR_LEVEL
    scanned = inside(volume, points)
    return (dark & scanned).sum(1) > 0.7 * scanned.sum(1)


def meets_air(volume: Volume, curve: Curve) -> bool:
    return bool(in_air(volume, curve, curve.end_mm + np.arange(3.0, 14)).mean() > 0.5)


def leaves_scan(volume: Volume, curve: Curve) -> bool:
    return not inside(volume, curve.at(curve.end_mm + 6), margin_mm=0.75)


def from_skin(volume: Volume, curve: Curve) -> Curve:
    """The curve without its part in the air before the skin, where a needle cannot be seen."""
    stations = curve.stations_mm()
    in_tissue = ndimage.uniform_filter1d(in_air(volume, curve, stations).astype(float), 7) < 0.5
    start_mm = float(stations[in_tissue.argmax()])
    return replace(curve, start_mm=start_mm) if curve.end_mm - start_mm > 15 else curve


def points_inward(volume: Volume, curve: Curve) -> bool:
    """For a needle whose tip is not in the scan: it comes from the air if it meets any, or else from the feet."""
    ahead, behind = meets_air(volume, curve), meets_air(volume, curve.reversed())
    if ahead != behind:
        return behind
    if abs(curve.axis[2]) > 0.7:
        return bool(curve.axis[2] > 0)
    return bool(curve.axis @ (volume.to_ras(np.array(volume.voxels.shape[::-1]) / 2) - curve.centre) > 0)
