"""Tubes that hold a given share of the needles at each depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array
from needlekit.deflection.engines import quantiles

THINNEST_MM = 0.05


@dataclass(frozen=True, eq=False)
class Band:
    """An ellipse across the needle at each station."""

    share: float
    centres_ras: Array
    semi_axes_mm: Array
    """[station, 2]"""
    axes_ras: Array
    """[2, 3]"""

    @property
    def direction_ras(self) -> Array:
        return np.cross(*self.axes_ras)

    def rings_ras(self, sides: int = 32) -> Array:
        """[station, side, 3]"""
        angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
        circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return self.centres_ras[:, None] + (self.semi_axes_mm[:, None] * circle) @ self.axes_ras


def fit_bands(needles: Bundle, shares: Sequence[float]) -> list[Band]:
    """A band for each share of the needles.

    Each ellipse is centred between that share's quantiles, so that it follows a skewed spread. It is then scaled to
    hold the share.
    """
    tips_mm = needles.offsets_mm[:, -1].astype(float)
    spread = tips_mm - tips_mm.mean(axis=1, keepdims=True)
    (xx, xy), (_, yy) = spread @ spread.T
    angle = np.arctan2(2 * xy, xx - yy) / 2
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    levels = [level for share in shares for level in ((1 - share) / 2, (1 + share) / 2)]

    centres_mm, semi_axes_mm = np.empty((2, len(shares), len(needles.depths_mm), 2))
    for station in range(len(needles.depths_mm)):
        offsets_mm = rotation.astype(np.float32) @ needles.offsets_mm[:, station]
        limits_mm = quantiles(offsets_mm.copy(), levels).reshape(len(shares), 2, 2)
        for index, (share, (lower_mm, upper_mm)) in enumerate(zip(shares, limits_mm, strict=True)):
            centre_mm, half_mm = (lower_mm + upper_mm) / 2, np.maximum((upper_mm - lower_mm) / 2, 1e-3)
            x, y = (offsets_mm - centre_mm.astype(np.float32)[:, None]) / half_mm.astype(np.float32)[:, None]
            scale = np.sqrt(quantiles(x * x + y * y, [share])[0])
            centres_mm[index, station], semi_axes_mm[index, station] = centre_mm, half_mm * scale

    axes_ras = rotation @ needles.frame[:2]
    on_axis_ras = needles.origin_ras + needles.depths_mm[:, None] * needles.frame[2]
    return [
        Band(share, on_axis_ras + centres @ axes_ras, np.maximum(semi_axes, THINNEST_MM), axes_ras)
        for share, centres, semi_axes in zip(shares, centres_mm, semi_axes_mm, strict=True)
    ]
