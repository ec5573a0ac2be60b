"""Warns where a path leaves the scan, since an organ that runs out of the scan is not outlined beyond it."""

import numpy as np

from needlekit.anatomy.segments import LabelLayer
from needlekit.arrays import Array, filled_range_ijk, transform_points
from needlekit.field_of_view import FieldOfView
from needlekit.planning.firing import BONE, Obstacles
from needlekit.reuse import reusing


def coverage_warnings(obstacles: Obstacles, start_ras: Array, end_ras: Array) -> list[str]:
    """Names the organs that reach a face of their scan which the path also crosses.

    Bone and the urethra are named whenever the path starts outside the scan, since they go on below its first slice.
    """
    unseen: dict[str, None] = {}
    for layer in obstacles.anatomy.layers:
        if layer.grid is None:
            continue
        crossed = _faces_passed(layer.grid, np.array([start_ras, end_ras]), -0.5)
        for structure, segments in obstacles.structures.items():
            labels = [label for label, name in layer.names.items() if name in segments]
            goes_on = structure in (BONE, "Urethra") and layer.grid.outside_mm(start_ras) > 0
            if crossed.any() and any(goes_on or (crossed & _faces_reached(layer, each)).any() for each in labels):
                unseen[structure] = None
    return [f"Part of the path lies outside the scan. Not assessed there: {', '.join(unseen)}."] if unseen else []


def _faces_passed(grid: FieldOfView, points_ras: Array, margin_voxels: float) -> Array:
    """[low or high, axis]"""
    ijk = transform_points(np.linalg.inv(grid.ijk_to_ras), points_ras)
    return np.array([ijk.min(axis=0) < margin_voxels, ijk.max(axis=0) > np.array(grid.size) - 1 - margin_voxels])


def _faces_reached(layer: LabelLayer, label: int) -> Array:
    assert layer.grid is not None
    return _faces_passed(layer.grid, layer.labels.to_ras(_corners_ijk(layer.labels.voxels, label)), 0.5)


@reusing(32)
def _corners_ijk(voxels: Array, label: int) -> Array:
    return filled_range_ijk(voxels == label)
