"""The skin that a freehand needle goes through: from a segment, or from a later scan in which it has moved."""

import re

import numpy as np

from needlekit.anatomy.body_surface import NO_SURFACE, BodySurface, surface_in_scan, surface_of_segment
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissues
from needlekit.reuse import reusing
from needlekit.volume import Volume

BODY = re.compile(r"body([ _]trunc)?", re.IGNORECASE)
MOVED_SKIN_MM, MOVED_SHARE = 5.0, 0.25
"""The skin has moved if this share of it, near the targets, lies this far from where it was."""
NEAR_TARGET_MM, NEAR_ENTRY_MM, SAME_SKIN_MM, FEWEST_POINTS = 120.0, 20.0, 35.0, 30


def segmented_skin(anatomy: Anatomy, tissues: Tissues) -> BodySurface | None:
    for layer in anatomy.layers:
        for label, name in layer.names.items():
            if tissues.role(name) is Role.SKIN or BODY.fullmatch(name):
                return _surface(layer, label)
    return None


_surface = reusing(2)(surface_of_segment)


def moved_skin(
    scan: Volume, known: BodySurface, targets_ras: Array, entry_ras: Array | None, progress: Progress = no_progress
) -> BodySurface:
    """The skin in a needle's scan if it has moved, as when the patient slides. It is empty if it has not.

    `entry_ras` is where the scan's needle crosses the known skin.
    """
    from scipy.spatial import KDTree  # Slow to import.

    skin = surface_in_scan(scan, progress)
    points_ras = skin.points_ras[KDTree(targets_ras).query(skin.points_ras)[0] < NEAR_TARGET_MM]
    distances_mm, nearest = KDTree(known.points_ras).query(points_ras)
    # The rest was beyond the edge of the earlier scan.
    if (is_shared := distances_mm < SAME_SKIN_MM).sum() < FEWEST_POINTS:
        raise InputError("This scan shows too little of the planning scan's skin.")
    earlier = known.only(nearest[is_shared])
    heights_mm = np.sum((points_ras[is_shared] - earlier.points_ras) * earlier.normals_ras, axis=1)
    has_moved = np.abs(heights_mm) > MOVED_SKIN_MM
    if entry_ras is not None:
        by_entry = has_moved[np.linalg.norm(earlier.points_ras - entry_ras, axis=1) < NEAR_ENTRY_MM]
        if len(by_entry) and by_entry.mean() > 0.5:
            return skin
    return skin if has_moved.mean() > MOVED_SHARE else NO_SURFACE
