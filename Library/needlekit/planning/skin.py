"""Finds where a path enters the skin. A needle strays from there on, so any part outside the scan counts too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.anatomy.gland import prostate_segments
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, Bundle
from needlekit.arrays import Array, unit
from needlekit.field_of_view import FieldOfView
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Tissues
from needlekit.reuse import reusing

TOLERANCE_MM = 5.0
USUAL_BELOW_APEX_MM = 65.0
"""How far the perineum is taken to lie below the gland."""
MIN_BELOW_APEX_MM = 35.0
MIN_HEADWARD = np.cos(np.radians(40))
"""A path comes through the perineum if the superior component of its direction is above this."""


@dataclass(frozen=True)
class Skin:
    depth_mm: float = 0.0
    """Along the path from the entry. Negative is before it."""
    remark: str = ""


def find_skin(
    anatomy: Anatomy, entry_ras: Array, target_ras: Array, settings: PlanSettings, scans: Sequence[FieldOfView] = ()
) -> Skin:
    if settings.entry_is_on_skin or settings.tissues.scenario != "patient":
        return Skin()
    direction, length_mm = unit(target_ras - entry_ras), float(np.linalg.norm(target_ras - entry_ras))
    spare_mm = settings.mechanics.needle.length_mm - settings.mechanics.gap_mm - length_mm
    depths_mm = np.arange(-np.floor(spare_mm), length_mm - 1)
    tissues = anatomy.tissue_along(Bundle.straight(entry_ras, direction, depths_mm))[:, 0]
    roles = [settings.tissues.role(name) for name in anatomy.tissue_names]

    if (skin_mm := depths_mm[np.array([role is Role.SKIN for role in roles])[tissues]]).size:
        # A path may graze a thigh before it enters: the skin that counts is the last.
        last = np.split(skin_mm, np.flatnonzero(np.diff(skin_mm) > 1) + 1)[-1]
        if abs(depth_mm := float(last[0])) <= TOLERANCE_MM:
            return Skin()
        where = "under" if depth_mm < 0 else "outside"
        return Skin(
            depth_mm, f"The entry is {abs(depth_mm):.0f} mm {where} the skin, so the needles start at the skin."
        )

    outside = np.flatnonzero((tissues == 0) & (depths_mm <= 0))
    before_mm = -float(depths_mm[outside[-1] if outside.size else 0]) if depths_mm.size else 0.0
    at_edge = is_at_edge(entry_ras, direction, scans)
    before_mm = max(
        before_mm, min(past_perineum_mm(anatomy, settings.tissues, entry_ras, direction, at_edge), spare_mm)
    )
    if before_mm <= TOLERANCE_MM:
        return Skin()
    return Skin(
        -before_mm,
        f"The entry lies short of the skin, which is taken as {before_mm:.0f} mm further back. That path counts too.",
    )


def past_perineum_mm(anatomy: Anatomy, tissues: Tissues, point_ras: Array, direction: Array, at_edge: bool) -> float:
    """How far behind a point the skin probably is, if the point is too near the gland or at the scan's edge. Else 0."""
    gland = tuple(prostate_segments(anatomy, tissues.role))
    if not gland or direction[2] <= MIN_HEADWARD:
        return 0.0
    below_mm = _apex_mm(anatomy, gland) - point_ras[2]
    is_believed = below_mm >= MIN_BELOW_APEX_MM and not at_edge
    return 0.0 if is_believed else max(float((USUAL_BELOW_APEX_MM - below_mm) / direction[2]), 0.0)


@reusing(1)
def _apex_mm(anatomy: Anatomy, gland: tuple[str, ...]) -> float:
    masks = [part.labels for name in gland for part in anatomy.parts(name)]
    # Only the first and last voxel of each row can be the lowest.
    heights_mm = []
    for mask in masks:
        k, j = np.nonzero(mask.voxels.any(axis=2))
        rows = mask.voxels[k, j]
        for i in (rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)):
            heights_mm.append(mask.to_ras(np.column_stack([i, j, k]))[:, 2].min())
    return float(min(heights_mm))


def is_at_edge(entry_ras: Array, direction: Array, scans: Sequence[FieldOfView]) -> bool:
    """Whether the scans show the path from the entry on, and nothing before it."""
    before, after = (entry_ras + sign * TOLERANCE_MM * direction for sign in (-1, 1))
    return any(not scan.outside_mm(after) for scan in scans) and all(scan.outside_mm(before) for scan in scans)
