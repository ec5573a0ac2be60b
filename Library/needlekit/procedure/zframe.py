"""Registers a fiducial frame to its scan, with no region or slice range from the user."""

import math
from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, Progress, no_progress, transform_points, unit
from needlekit.errors import InputError
from needlekit.procedure.frame import Frame
from needlekit.procedure.frame_error import error95_at_gland_mm, span_mm
from needlekit.procedure.rods import find_spots, join_into_lines
from needlekit.procedure.template import GLAND_DEPTH_MM
from needlekit.registration.pose import rigid
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

WORST_RMS_MM = 1.0
ON_ROD_MM = 2.5
LEAST_SPOTS_ON_ROD = 3
LEAST_SPAN_MM = 7.0
SHORT_SPAN_MM = 20.0
ADVISED_SPAN_MM = 30.0
WORST_ERROR95_MM = 7.0
WORST_SCALE_ERROR = 0.025
LEAST_HEADWARD = 0.5
POSES_REFINED = 12
EQUAL_SUPPORT = 0.97
RESCAN = f"Scan the frame again, with slices across its rods that cover at least {ADVISED_SPAN_MM:.0f} mm of them."


@dataclass(frozen=True, eq=False)
class FrameFit:
    frame_to_ras: Array
    rms_mm: float
    spots_ras: Array
    """The centres of the rods' cross-sections that the fit rests on."""
    spots_on_rod: Array
    error95_mm: float = math.inf
    """How far the pose may be off across the holes, at `GLAND_DEPTH_MM` from the operator's face."""

    @property
    def spots_mm(self) -> Array:
        """In the frame's coordinates."""
        return transform_points(np.linalg.inv(self.frame_to_ras), self.spots_ras)

    @property
    def error_sentence(self) -> str:
        return f"At a depth of {GLAND_DEPTH_MM:.0f} mm, the holes may be off by up to {self.error95_mm:.1f} mm (95%)."

    @property
    def support(self) -> float:
        return len(self.spots_ras) * (1 - (self.rms_mm / ON_ROD_MM) ** 2)


@one_blas_thread
def register_frame(scan: Volume, frame: Frame, progress: Progress = no_progress) -> FrameFit:
    """The frame's pose, from a scan in any plane. A poor, mirrored or uncertain fit is refused."""
    # The frame's coordinates lie roughly along the patient's, so the slices that cut its rods are tried first.
    nearness = np.abs(frame.axis @ scan.ijk_to_ras[:3, :3]) / scan.spacing_mm
    attempts = []
    for tried, along in enumerate(np.argsort(-nearness)):
        progress(tried / 3, "Finding the rods")
        spots = find_spots(scan, frame.rod_diameter_mm, int(along))
        lines = join_into_lines(spots)
        fit, mirrored = (_best_fit(each, spots.centres_ras, *lines) for each in (frame, frame.mirrored()))
        if mirrored and not _fault(mirrored, frame.mirrored()) and (not fit or mirrored.support > 1.1 * fit.support):
            raise InputError(
                f"The scan shows a mirror image of the {frame.name}. "
                "Check the scan's orientation and the choice of frame."
            )
        if fit and not _fault(fit, frame):
            _check_facing(fit, frame, *lines)
            return _with_error(fit, frame)
        attempts += [fit] if fit else []
    if not attempts:
        raise InputError(f"The {frame.name} is not in this scan, or too few slices cross its rods. {RESCAN}")
    closest = max(attempts, key=lambda fit: fit.support)
    raise InputError(f"The {frame.name} does not fit this scan: {_fault(closest, frame)}.")


def _fault(fit: FrameFit, frame: Frame) -> str:
    seen = int(np.sum(fit.spots_on_rod >= LEAST_SPOTS_ON_ROD))
    if seen < len(frame.rods_mm):
        return f"only {seen} of its {len(frame.rods_mm)} rods are seen in {LEAST_SPOTS_ON_ROD} slices or more"
    if fit.rms_mm > WORST_RMS_MM:
        return f"the residual is {fit.rms_mm:.2f} mm, and at most {WORST_RMS_MM} mm is accepted"
    outward = fit.spots_mm - fit.spots_mm.mean(axis=0)
    across_rods = np.cross(outward, frame.axis)
    scale_error = np.sum(frame.nearest_rods(fit.spots_mm)[0] * outward) / np.sum(across_rods**2)
    if abs(scale_error) > WORST_SCALE_ERROR:
        return f"its size differs by {scale_error:+.0%}"
    return ""


def _check_facing(fit: FrameFit, frame: Frame, line_points: Array, line_axes: Array) -> None:
    """Refuse a pose whose holes point toward the feet, or that fits as well when they point the opposite way."""
    holes_ras = fit.frame_to_ras[:3, 2]
    if holes_ras[2] > LEAST_HEADWARD:
        return
    if holes_ras[2] < -LEAST_HEADWARD:
        raise InputError(
            f"The {frame.name} fits this scan only with its holes pointing toward the feet. "
            "Check how it is mounted, and the patient's position as entered on the scanner."
        )
    poses = _poses_from_line_pairs(frame, line_points, line_axes)
    others = _refine_likeliest(frame, fit.spots_ras, poses[poses[:, :3, 2] @ holes_ras < LEAST_HEADWARD])
    if any(other.support >= EQUAL_SUPPORT * fit.support for other in others):
        raise InputError(
            f"The {frame.name} fits this scan in two ways, and in neither do its holes point toward the head. "
            "If it is mounted so, give its rods in a frame file whose +z runs toward the head."
        )


def _with_error(fit: FrameFit, frame: Frame) -> FrameFit:
    seen_mm = span_mm(frame, fit.spots_mm)
    error95_mm = error95_at_gland_mm(frame, fit.spots_mm) if seen_mm >= LEAST_SPAN_MM else math.inf
    if error95_mm <= WORST_ERROR95_MM:
        return replace(fit, error95_mm=error95_mm)
    if seen_mm < SHORT_SPAN_MM:
        raise InputError(
            f"This scan is too short to fix the angle of the {frame.name}: its rods are seen over {seen_mm:.0f} mm, "
            f"so the holes could be more than {WORST_ERROR95_MM:.0f} mm off at the gland. {RESCAN}"
        )
    raise InputError(
        f"The rods of the {frame.name} are too distorted in this scan: the holes could be {error95_mm:.1f} mm off at "
        f"the gland, and {WORST_ERROR95_MM:.0f} mm is accepted. Check the rods for bubbles, and scan them again nearer "
        "to the magnet's centre, with distortion correction on."
    )


def _best_fit(frame: Frame, spots_ras: Array, line_points: Array, line_axes: Array) -> FrameFit | None:
    """A symmetric frame fits in several ways: the one toward the head is taken, and of those the upright one."""
    poses = _poses_from_line_pairs(frame, line_points, line_axes)
    headward = poses[:, 2, 2] > LEAST_HEADWARD
    fits = _refine_likeliest(frame, spots_ras, poses[headward])
    if all(_fault(fit, frame) for fit in fits):
        fits += _refine_likeliest(frame, spots_ras, poses[~headward])
    if not fits:
        return None
    most = max(fit.support for fit in fits)
    equals = [fit for fit in fits if fit.support >= EQUAL_SUPPORT * most]
    return max(
        equals, key=lambda fit: (fit.frame_to_ras[2, 2] > LEAST_HEADWARD, round(fit.frame_to_ras[1, 1]), fit.support)
    )


def _refine_likeliest(frame: Frame, spots_ras: Array, poses: Array) -> list[FrameFit]:
    closeness = []
    for pose in poses:
        offsets, _ = frame.nearest_rods((spots_ras - pose[:3, 3]) @ pose[:3, :3])
        closeness.append(np.sum(np.clip(1 - np.sum(offsets**2, axis=1) / (2 * ON_ROD_MM) ** 2, 0, 1)))
    refined = (_refine(frame, spots_ras, poses[index]) for index in np.argsort(closeness)[::-1][:POSES_REFINED])
    return [fit for fit in refined if fit]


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


def _refine(frame: Frame, spots_ras: Array, frame_to_ras: Array) -> FrameFit | None:
    """Gauss-Newton on the distance from each spot to its rod, letting go of the spots that are on none."""
    ras_to_frame = np.linalg.inv(frame_to_ras)
    for reach_mm in ON_ROD_MM * np.array([2, 2, 1.5, 1, 1, 1, 1]):
        spots = transform_points(ras_to_frame, spots_ras)
        offsets, rods = frame.nearest_rods(spots)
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
