"""Registers an earlier scan onto today's, deformably. It needs no starting position and no mask."""

import numpy as np

from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.errors import InputError
from needlekit.registration.assessment import assessed
from needlekit.registration.comparison import ScanPair
from needlekit.registration.detail import box_around, centre_ras, without_shading
from needlekit.registration.extent import contains
from needlekit.registration.field import Field
from needlekit.registration.pose import nearest_rigid
from needlekit.registration.search import centrality, rough_poses
from needlekit.registration.warp import Warp
from needlekit.threads import in_threads, one_blas_thread
from needlekit.volume import Volume

POSES_TRIED = 3
RIGID_STEP_MM = 5.0
LEVELS = ((4.0, 0.07, 10), (2.5, 0.07, 8), (1.5, 0.15, 6))
"""The grid's step in mm, the field's stiffness, and the number of steps."""
REGION_MM = 170.0
BEYOND_MIRROR_MATCH = 0.65
"""A mirrored scan does not correlate this well, so a better match is not checked against its mirror image."""
MAX_LANDMARKS = 50
MAX_LANDMARK_MISS_MM = 2.5


@one_blas_thread
def register(earlier: Volume, today: Volume, landmarks: Array | None = None, progress: Progress = no_progress) -> Warp:
    """`landmarks` is [n, 2, 3]: pairs of the same place in the earlier scan and in today's, in RAS."""
    pairs = _checked(landmarks, earlier, today)
    progress(0.0, "Finding the earlier scan's place")
    named = (earlier, "The earlier scan"), (today, "Today's scan")
    moving, fixed = in_threads(lambda each: without_shading(*each), named, least_each=1)
    score, pose = _best_pose(moving, fixed, pairs)
    earlier_middle = transform_points(np.linalg.inv(pose), centre_ras(moving))
    region = box_around(fixed, (earlier_middle + centre_ras(fixed)) / 2, REGION_MM)
    region = region.cropped(transform_points(np.linalg.inv(pose), moving.corners_ras), 10)

    field = Field(region, pose)
    comparisons = in_threads(lambda level: ScanPair(moving, region, pose, level[0]), LEVELS, least_each=1)
    for level, (comparison, (_, stiffness, rounds)) in enumerate(zip(comparisons, LEVELS, strict=True)):
        progress((level + 1) / (len(LEVELS) + 2), "Following the deformation")
        field.fit(comparison, stiffness, rounds)
        if level == 0 and len(pairs):
            field.hold(pairs)
            field.fit(comparison, stiffness, rounds)
    warp = assessed(field, comparison, earlier, today)
    # A pelvis is so nearly symmetric that its mirror image can pass, and would put a lesion on the wrong side.
    if warp.match < BEYOND_MIRROR_MATCH:
        mirrored = Volume(moving.voxels, np.diag([-1.0, 1, 1, 1]) @ moving.ijk_to_ras)
        if _best_pose(mirrored, fixed, pairs[:0])[0] > score:
            raise InputError("The scans match better with left and right exchanged. Check the orientation of each.")
    misses_mm = np.linalg.norm(warp.carry(pairs[:, 0]) - pairs[:, 1], axis=1)
    if misses_mm.max(initial=0) > MAX_LANDMARK_MISS_MM:
        raise InputError(
            f"Landmark pair {misses_mm.argmax() + 1} cannot be met without folding the tissue. "
            "Check that both of its points mark the same place."
        )
    progress(1.0, "Registered")
    return warp


def _checked(landmarks: Array | None, earlier: Volume, today: Volume) -> Array:
    pairs = np.zeros((0, 2, 3)) if landmarks is None or not np.size(landmarks) else np.asarray(landmarks, dtype=float)
    if pairs.shape[1:] != (2, 3) or not np.isfinite(pairs).all():
        raise InputError("Each landmark needs a point in the earlier scan and a point in today's, of three numbers.")
    if len(pairs) > MAX_LANDMARKS:
        raise InputError(f"There are {len(pairs)} pairs of landmarks, and the limit is {MAX_LANDMARKS}.")
    for side, (scan, name) in enumerate([(earlier, "the earlier scan"), (today, "today's scan")]):
        if not (inside := contains(scan, pairs[:, side])).all():
            raise InputError(f"Landmark pair {inside.argmin() + 1} has a point outside {name}.")
    return pairs


def _best_pose(earlier: Volume, today: Volume, pairs: Array) -> tuple[float, Array]:
    """The best rigid fit's score, and its matrix from today's scan to the earlier one."""
    poses = rough_poses(earlier, today, POSES_TRIED)
    if len(pairs):
        poses.append(nearest_rigid(pairs[:, 1], pairs[:, 0]))
    comparison = ScanPair(earlier, today, poses[0], RIGID_STEP_MM)
    central_today, earlier_middle = centrality(comparison.grid, centre_ras(today)), centre_ras(earlier)

    def refined(pose: Array) -> tuple[float, Array]:
        importance = central_today * centrality(comparison.grid, transform_points(np.linalg.inv(pose), earlier_middle))
        pose = comparison.refined(pose, importance, rounds=7)
        agreement = comparison.at(pose)
        return agreement.correlation(importance) * np.sqrt((importance * agreement.known).sum()), pose

    return max(in_threads(refined, poses, least_each=1), key=lambda scored: scored[0])
