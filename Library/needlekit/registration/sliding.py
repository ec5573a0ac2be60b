"""The motion of an organ that slides along the body's wall, as the liver does with each breath."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.registration.gland import GlandMotion, GlandRegion, register_gland
from needlekit.volume import Volume

DEEPER_MM, MAX_DISAGREEMENT_MM = 30.0, 2.5
CLEAN_MATCH = 0.95
"""A region that correlates this well has moved in one piece."""


def register_organ(
    planning: Volume, scan: Volume, region: GlandRegion, middle_ras: Array, progress: Progress = no_progress
) -> GlandMotion:
    """A region that holds both organ and wall gives a shift between theirs, so it is checked against a deeper one.

    `middle_ras` is a point deep in the body.
    """
    motion, inward, deeper = register_gland(planning, scan, region, progress), middle_ras - region.centre_ras, None
    if motion.match < CLEAN_MATCH and (depth_mm := np.linalg.norm(inward[:2])) > DEEPER_MM:
        with suppress(InputError):  # A thin scan may not show it.
            centre_ras = region.centre_ras + inward * [1, 1, 0] * DEEPER_MM / depth_mm
            deeper = register_gland(planning, scan, replace(region, centre_ras=centre_ras))
    if deeper is None:
        return motion
    # What the deeper tissue's motion would do to the target. A patient who rolls moves the two differently, too.
    carried_ras = transform_points(deeper.planning_to_scan, region.centre_ras) - region.centre_ras
    if np.linalg.norm(carried_ras - motion.shift_ras) > MAX_DISAGREEMENT_MM:
        raise InputError(
            f"The organ seems to slide along the body's wall. By the target the scans show a move of"
            f" {in_words(motion.shift_ras)}, but deeper in it is {in_words(carried_ras)}."
        )
    return motion
