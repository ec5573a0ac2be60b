"""Where a prediction starts from, a measured track or a plan, and what is known there of the bending so far."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.features import GEOMETRY, Feature, Values
from needlekit.bending.kriging import FLAT_PRIOR, MeasuredShape
from needlekit.bending.rod import STEP_MM, Rod, resample

FIRST_POINTS = 6
GUIDED_MM = (FIRST_POINTS - 1) * STEP_MM
BENDING_FADES_MM = 8.0


def smoothed(shape: MeasuredShape) -> Array:
    """The track without its noise, as points 1 mm apart that end at its tip. No trained model is used."""
    stations_mm = np.linspace(shape.tip_mm, shape.entry_mm, max(round(shape.tip_mm - shape.entry_mm), 2) + 1)
    return resample(shape.fit(FLAT_PRIOR).points(stations_mm))[::-1]


@dataclass(frozen=True, eq=False)
class Start:
    path_mm: Array
    """The path up to the tip, in steps of 1 mm."""
    shape: MeasuredShape | None
    """The measured points. A plan has none."""
    history: Array
    """The local and global bends at the last measured point, as rows, and a row that holds the measured length."""

    @classmethod
    def measured(cls, points_mm: Array) -> "Start":
        shape = MeasuredShape(points_mm)
        rod = Rod.through(smoothed(shape))
        length_mm = (len(rod.points_mm) - 1) * STEP_MM
        history = [rod.bends(rod.local_darboux)[-1], rod.bends(rod.global_darboux)[-1], [length_mm, 0, 0]]
        return cls(rod.points_mm, shape, np.array(history))

    @classmethod
    def planned(cls, entry_mm: Array, toward_mm: Array) -> "Start":
        """The first six points of a plan, along which the bolt or guide holds the instrument."""
        path_mm = entry_mm + STEP_MM * np.arange(FIRST_POINTS)[:, None] * unit(toward_mm - entry_mm)
        return cls(path_mm, None, NO_HISTORY)


NO_HISTORY = np.zeros((3, 3))


def history_features(histories: Array, depths_mm: Array) -> Values:
    """Features from measured points alone. A model that read its own predictions would drift."""
    local, overall, measured_mm = histories[..., 0, :], histories[..., 1, :], histories[..., 2, 0]
    beyond_measured_mm = np.maximum(depths_mm - measured_mm, 0)
    fading = np.exp(-beyond_measured_mm / BENDING_FADES_MM)[..., None]
    everywhere = np.ones_like(fading)
    return {
        Feature(GEOMETRY, "local bending, fading", "", True): local * fading,
        Feature(GEOMETRY, "local bending", "", True): local * everywhere,
        Feature(GEOMETRY, "global bending", "", True): overall * everywhere,
        Feature(GEOMETRY, "depth"): depths_mm,
        Feature(GEOMETRY, "measured length"): measured_mm * everywhere[..., 0],
        Feature(GEOMETRY, "distance beyond the last measured point"): beyond_measured_mm,
    }
