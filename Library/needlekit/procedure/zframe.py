"""Registers a fiducial frame to its scan, with no region or slice range from the user."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, Progress, no_progress, transform_points, unit
from needlekit.errors import InputError
from needlekit.procedure.frame import Frame
from needlekit.procedure.rods import find_spots, join_into_lines
from needlekit.registration.pose import rigid
from needlekit.volume import Volume

WORST_RMS_MM = 1.0
ON_ROD_MM = 2.5
LEAST_SPOTS_ON_ROD = 3
LEAST_SPAN_MM = 7.0
WORST_SCALE_ERROR = 0.025
LEAST_HEADWARD = 0.5
POSES_REFINED = 12


@dataclass(frozen=True, eq=False)
class FrameFit:
    frame_to_ras: Array
    rms_mm: float
    spots_ras: Array
    """The centres of the rods' cross-sections that the fit rests on."""
    spots_on_rod: Array

    @property
    def support(self) -> float:
        return len(self.spots_ras) * (1 - (self.rms_mm / ON_ROD_MM) ** 2)


def register_frame(scan: Volume, frame: Frame, progress: Progress = no_progress) -> FrameFit:
    """The frame's pose, with its +z toward the head. A poor or mirrored fit is refused."""
    progress(0.0, "Finding the rods")
    spots = find_spots(scan, frame.rod_diameter_mm)
    lines = join_into_lines(spots)
    progress(0.7, "Fitting the frame")
    fit = _best_fit(frame, spots.centres_ras, *lines)
    mirrored = _best_fit(frame.mirrored(), spots.centres_ras, *lines)
    if mirrored and not _fault(mirrored, frame.mirrored()) and (not fit or mirrored.support > 1.1 * fit.support):
        raise InputError(
            f"The scan shows a mirror image of the {frame.name}. Check the scan's orientation and the choice of frame."
        )
    if fit is None:
        raise InputError(f"The {frame.name} is not in this scan, or too few slices cross its rods.")
    if fault := _fault(fit, frame):
        raise InputError(f"The {frame.name} does not fit this scan: {fault}.")
    return fit


def _fault(fit: FrameFit, frame: Frame) -> str:
    seen = int(np.sum(fit.spots_on_rod >= LEAST_SPOTS_ON_ROD))
    if seen < len(frame.rods_mm):
        return f"only {seen} of its {len(frame.rods_mm)} rods are seen in {LEAST_SPOTS_ON_ROD} slices or more"
    if fit.rms_mm > WORST_RMS_MM:
        return f"the residual is {fit.rms_mm:.2f} mm, and at most {WORST_RMS_MM} mm is accepted"
    spots = transform_points(np.linalg.inv(fit.frame_to_ras), fit.spots_ras)
    if np.ptp(spots[:, 2]) < LEAST_SPAN_MM:
        return f"its rods are seen over {np.ptp(spots[:, 2]):.0f} mm, and {LEAST_SPAN_MM:.0f} mm are needed"
    outward = spots - spots.mean(axis=0)
    scale_error = np.sum(_nearest(frame, spots)[0] * outward) / np.sum(outward[:, :2] ** 2)
    if abs(scale_error) > WORST_SCALE_ERROR:
        return f"its size differs by {scale_error:+.0%}"
    return ""


def _best_fit(frame: Frame, spots_ras: Array, line_points: Array, line_axes: Array) -> FrameFit | None:
    poses = _poses_from_line_pairs(frame, line_points, line_axes)
    poses = poses[poses[:, 2, 2] > LEAST_HEADWARD]
    closeness = []
    for pose in poses:
        offsets, _ = _nearest(frame, (spots_ras - pose[:3, 3]) @ pose[:3, :3])
        closeness.append(np.sum(np.clip(1 - np.sum(offsets**2, axis=1) / (2 * ON_ROD_MM) ** 2, 0, 1)))
    refined = (_refine(frame, spots_ras, poses[index]) for index in np.argsort(closeness)[::-1][:POSES_REFINED])
    fits = [fit for fit in refined if fit]
    if not fits:
        return None
    # A frame that is symmetric about its z axis fits in several ways: take the upright one.
    most = max(fit.support for fit in fits)
    equals = [fit for fit in fits if fit.support >= 0.97 * most]
    return max(equals, key=lambda fit: (round(fit.frame_to_ras[1, 1]), fit.support))


def _poses_from_line_pairs(frame: Frame, line_points: Array, line_axes: Array) -> Array:
    """Two lines that are not parallel fix a pose, once they are matched to two rods at the same angle and distance."""
    both_ways = np.vstack([frame.directions, -frame.directions])
    rod_poses, rod_shapes = _pair_frames(np.tile(frame.rods_mm[:, 0], (2, 1)), both_ways, ordered=True)
    line_poses, line_shapes = _pair_frames(line_points, line_axes, ordered=False)
    tolerance = np.array([np.radians(8), 6.0])
    lines, rods = np.nonzero((np.abs(line_shapes[:, None] - rod_shapes) < tolerance).all(axis=-1))
    return line_poses[lines] @ np.linalg.inv(rod_poses)[rods]


def _pair_frames(points: Array, axes: Array, ordered: bool) -> tuple[Array, Array]:
    """For each pair of crossing lines, a frame at their closest approach, and their angle and signed distance."""
    crossing = np.abs(axes @ axes.T) < np.cos(np.radians(15))
    a, b = np.nonzero(crossing if ordered else np.triu(crossing))
    normal = unit(np.cross(axes[a], axes[b]))
    basis = np.stack([axes[a], -axes[b], normal], axis=-1)
    along_a, _, distance = np.linalg.solve(basis, (points[b] - points[a])[..., None])[..., 0].T
    bisector = unit(axes[a] + axes[b])
    poses = np.tile(np.eye(4), (len(a), 1, 1))
    poses[:, :3, :3] = np.stack([bisector, np.cross(normal, bisector), normal], axis=-1)
    poses[:, :3, 3] = points[a] + along_a[:, None] * axes[a] + distance[:, None] / 2 * normal
    return poses, np.column_stack([np.arccos(np.sum(axes[a] * axes[b], axis=1)), distance])


def _nearest(frame: Frame, spots_mm: Array) -> tuple[Array, Array]:
    offsets = frame.offsets_from_rods(spots_mm)
    rods = np.argmin(np.einsum("src,src->sr", offsets, offsets), axis=1)
    return offsets[np.arange(len(rods)), rods], rods


def _refine(frame: Frame, spots_ras: Array, frame_to_ras: Array) -> FrameFit | None:
    """Gauss-Newton on the distance from each spot to its rod, letting go of the spots that are on none."""
    ras_to_frame = np.linalg.inv(frame_to_ras)
    for reach_mm in ON_ROD_MM * np.array([2, 2, 1.5, 1, 1, 1, 1]):
        spots = transform_points(ras_to_frame, spots_ras)
        offsets, rods = _nearest(frame, spots)
        # Where two rods meet, their spots merge into one that is on neither.
        second_mm = np.partition(np.linalg.norm(frame.offsets_from_rods(spots), axis=-1), 1, axis=1)[:, 1]
        used = (np.linalg.norm(offsets, axis=1) < reach_mm) & (second_mm > frame.rod_diameter_mm)
        if used.sum() < 6:
            return None
        axes = frame.directions[rods[used]]
        across = np.eye(3) - axes[:, :, None] * axes[:, None]
        jacobian = np.concatenate([np.cross(spots[used, None], across), across], axis=-1)
        # Bubbles in the rods move some spots a long way.
        trust = 1 / np.sqrt(1 + np.sum(offsets[used] ** 2, axis=1, keepdims=True))
        step = np.linalg.lstsq((trust[..., None] * jacobian).reshape(-1, 6), -(trust * offsets[used]).ravel())[0]
        ras_to_frame = rigid(step[:3], step[3:]) @ ras_to_frame
    rms_mm = float(np.sqrt(np.mean(np.sum(offsets[used] ** 2, axis=1))))
    counts = np.bincount(rods[used], minlength=len(frame.rods_mm))
    return FrameFit(np.linalg.inv(ras_to_frame), rms_mm, spots_ras[used], counts)
