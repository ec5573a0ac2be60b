"""Positions that a scanner's or a robot's own software can take, as matrices to RAS. None of them is a command."""

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.localization.tracking.tracker import Tip

PLANES, PLANNED_LINE = ("PLANE_0", "PLANE_1", "PLANE_2"), "PLANNED_LINE"


def _pose(axes: Array, origin_ras: Array) -> Array:
    return np.vstack([np.column_stack([*axes, origin_ras]), [0, 0, 0, 1]])


def scan_planes(tip: Tip) -> dict[str, Array]:
    """Three planes with the tip as origin and z as normal. Two hold the needle along y, and the last crosses it."""
    x, y, z = frame_along(tip.direction)
    if abs(z[2]) < 0.5:
        # The breath moves a needle toward the head and feet, and must not take it out of a single slice.
        x = unit(np.array([0, 0, 1]) - z[2] * z)
        y = np.cross(z, x)
    axes = np.array([[x, z, -y], [y, z, x], [x, y, z]])
    return {name: _pose(each, tip.ras) for name, each in zip(PLANES, axes, strict=True)}


def offered_transforms(tip: Tip | None, planned: Tip | None) -> dict[str, Array]:
    """The planned line has its origin where the tip is to stop, and z along the insertion."""
    line = {PLANNED_LINE: _pose(frame_along(planned.direction), planned.ras)} if planned else {}
    return (scan_planes(tip) if tip else {}) | line
