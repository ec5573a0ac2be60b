"""An earlier scan onto today's, deformably, from any offset and with no mask."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.errors import InputError
from needlekit.registration.comparison import Agreement, Comparison
from needlekit.registration.detail import box_around, centre_ras, corners_ras, without_shading
from needlekit.registration.field import Field
from needlekit.registration.sampling import contains
from needlekit.registration.search import centrality, rough_poses
from needlekit.registration.separable import along_axes, blur
from needlekit.registration.warp import ERROR_PER_MM_UNSEEN, Warp
from needlekit.volume import Volume

POSES_TRIED = 3
RIGID_STEP_MM = 5.0
LEVELS = ((4.0, 0.07, 10), (2.5, 0.07, 8), (1.5, 0.15, 6))
"""The grid's step in mm, the field's stiffness, and the number of steps."""
REGION_MM = 170.0
GLAND_RADIUS_MM = 35.0
LEAST_OVERLAP_CC = 60.0
MATCH_RADIUS_MM = 45.0
LEAST_MATCH = 0.38
LEAST_ERROR_MM = 3.0
GOOD_MATCH = 0.5
ERROR_PER_MISMATCH_MM = 25.0
MAX_LANDMARKS = 50
GREATEST_LANDMARK_MISS_MM = 2.5


def register(earlier: Volume, today: Volume, landmarks: Array | None = None, progress: Progress = no_progress) -> Warp:
    """`landmarks` is [n, 2, 3]: pairs of the same place in the earlier scan and in today's, in RAS."""
    pairs = _checked(landmarks, earlier, today)
    progress(0.0, "Finding the earlier scan's place")
    moving, fixed = without_shading(earlier, "The earlier scan"), without_shading(today, "Today's scan")
    pose = _best_pose(moving, fixed, pairs)
    earlier_middle = transform_points(np.linalg.inv(pose), centre_ras(moving))
    region = box_around(fixed, (earlier_middle + centre_ras(fixed)) / 2, REGION_MM)
    region = region.cropped(transform_points(np.linalg.inv(pose), corners_ras(moving)), 10)

    field = Field(region, pose, pairs)
    for level, (step_mm, stiffness, rounds) in enumerate(LEVELS):
        progress((level + 1) / (len(LEVELS) + 2), "Following the deformation")
        comparison = Comparison(moving, region, pose, step_mm)
        field.fit(comparison, stiffness, rounds)
    warp = _assessed(field, comparison, today)
    misses_mm = np.linalg.norm(warp.carry(pairs[:, 0]) - pairs[:, 1], axis=1)
    if misses_mm.max(initial=0) > GREATEST_LANDMARK_MISS_MM:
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


def _best_pose(earlier: Volume, today: Volume, pairs: Array) -> Array:
    poses = rough_poses(earlier, today, POSES_TRIED)
    if len(pairs):
        poses.append(_nearest_rigid(pairs[:, 1], pairs[:, 0]))
    comparison = Comparison(earlier, today, poses[0], RIGID_STEP_MM)
    central_today, earlier_middle = centrality(comparison.grid, centre_ras(today)), centre_ras(earlier)

    def refined(pose: Array) -> tuple[float, Array]:
        importance = central_today * centrality(comparison.grid, transform_points(np.linalg.inv(pose), earlier_middle))
        pose = comparison.refined(pose, importance, rounds=7)
        agreement = comparison.at(pose)
        return agreement.correlation(importance) * np.sqrt((importance * agreement.known).sum()), pose

    return max(map(refined, poses), key=lambda scored: scored[0])[1]


def _nearest_rigid(points: Array, moved: Array) -> Array:
    """By least squares. Points in a line say nothing of a turn about it, so a faint pull holds the axes as they are."""
    middle, moved_middle = points.mean(axis=0), moved.mean(axis=0)
    turn = Rotation.align_vectors(np.vstack([moved - moved_middle, np.eye(3)]), np.vstack([points - middle, np.eye(3)]))
    matrix = np.eye(4)
    matrix[:3, :3] = turn[0].as_matrix()
    matrix[:3, 3] = moved_middle - matrix[:3, :3] @ middle
    return matrix


def _assessed(field: Field, comparison: Comparison, today: Volume) -> Warp:
    """The warp with its errors, unless the scans do not agree well enough to trust it."""
    grid, displacement_mm = comparison.grid, field.displacement_mm(comparison.grid)
    # Any two men's organs can be bent into line, but not their fine texture, which the fit hardly uses.
    agreement = comparison.at(field.pose, displacement_mm, window_steps=1.0)
    if agreement.known.sum() * np.prod(grid.spacing_mm) < LEAST_OVERLAP_CC * 1000:
        raise InputError("The two scans have too little in common to register them. Check that both show the gland.")
    middle = comparison.points_ras[agreement.known].mean(axis=0)
    match = agreement.correlation(centrality(grid, middle, MATCH_RADIUS_MM))
    if not match >= LEAST_MATCH:
        raise InputError(
            f"The scans do not match (correlation {np.floor(100 * match) / 100:.2f}, and {LEAST_MATCH} is needed). "
            "Check that both are T2 scans of the same man's prostate. If they are, add landmarks."
        )
    near = np.linalg.norm(comparison.points_ras - middle, axis=-1) < GLAND_RADIUS_MM
    today_ras = comparison.points_ras[near]
    earlier_ras = transform_points(field.pose, today_ras + displacement_mm[near])
    rigid = _nearest_rigid(earlier_ras, today_ras)
    return Warp(
        rigid=rigid,
        centre_ras=middle,
        pose=field.pose,
        coefficients_mm=field.coefficients_mm,
        errors=_errors(field, grid, agreement),
        today_shape=np.array(today.voxels.shape),
        today_ijk_to_ras=today.ijk_to_ras,
        deformation_mm=float(np.linalg.norm(transform_points(rigid, earlier_ras) - today_ras, axis=1).max()),
        match=match,
    )


def _errors(field: Field, grid: Volume, agreement: Agreement) -> Volume:
    """What separate acquisitions support, and more where the scans disagree or one of them ends."""
    to_nodes = [matrix.T for matrix in field.basis(grid)]
    today, earlier = agreement.today, agreement.earlier
    sums = along_axes(to_nodes, np.stack([today * earlier, today**2, earlier**2, agreement.known], dtype=np.float32))
    seen = sums[3] * np.prod(grid.spacing_mm / field.nodes.spacing_mm) > 0.4
    both, today_energy, earlier_energy = along_axes(blur(field.nodes, 4.0), sums[:3])
    match = both / np.sqrt(today_energy * earlier_energy + 1e-9)
    unseen_mm, nearest = ndimage.distance_transform_edt(~seen, field.nodes.spacing_mm[::-1], return_indices=True)
    errors_mm = LEAST_ERROR_MM + ERROR_PER_MISMATCH_MM * np.maximum(GOOD_MATCH - match[tuple(nearest)], 0)
    return Volume((errors_mm + ERROR_PER_MM_UNSEEN * unseen_mm).astype(np.float32), field.nodes.ijk_to_ras)
