"""Rough poses of one scan on another, from any offset: every shift is tried at each of a set of turns."""

from itertools import product

import numpy as np
from scipy import fft

from needlekit.arrays import Array, transform_points
from needlekit.registration.detail import LocalMean, centre_ras, detail, regridded
from needlekit.registration.extent import points_ras
from needlekit.registration.pose import rigid, turn_about
from needlekit.resampling import resample_onto
from needlekit.threads import in_threads
from needlekit.volume import Volume

STEP_MM = 6.0
# A pelvis mostly tilts about the left-right axis, as the legs are raised.
TURNS_DEG = [*product(range(-36, 37, 12), [0], [0]), *product(range(-30, 31, 12), (-11, 11), (-11, 11))]
TURNS_DEG += [(tilt, *other) for tilt in (-12, 0, 12) for other in ((-18, 0), (18, 0), (0, -18), (0, 18))]
MIDDLE_MM = 70.0
DISTINCT_MM = 15.0


def rough_poses(earlier: Volume, today: Volume, count: int) -> list[Array]:
    """The likeliest distinct poses, best first. Each takes today's points to the earlier scan."""
    fixed, fixed_weight = _weighted_detail(today)
    moving, moving_weight = _weighted_detail(earlier, STEP_MM / 2)
    middle = centre_ras(earlier)
    reach = np.abs(fixed.to_ijk(earlier.corners_ras) - fixed.to_ijk(middle)).max(axis=0)
    half = np.minimum(reach + 2, 100 / STEP_MM).astype(int)
    pattern = fixed.on_grid(np.zeros(2 * half[::-1] + 1), fixed.to_ijk(middle) - half)
    size = [fft.next_fast_len(int(length), True) for length in np.add(fixed.voxels.shape, pattern.voxels.shape)]
    spectra = fft.rfftn(np.stack([fixed.voxels, fixed_weight.voxels]), size)

    def best_shift(turn: tuple[int, ...]) -> tuple[float, Array]:
        pose = turn_about(middle, np.radians(turn))
        turned = Volume(pattern.voxels, pose @ pattern.ijk_to_ras)
        patterns = np.stack([resample_onto(each, turned).voxels for each in (moving, moving_weight)])
        agreement, overlap = fft.irfftn(spectra * fft.rfftn(patterns, size).conj(), size)
        # Agreement that is only due to chance grows as the square root of the overlap.
        score = agreement / np.sqrt(np.maximum(overlap, 0.1 * overlap.max() + 1e-6))
        best = np.array(np.unravel_index(score.argmax(), size))
        first_ijk = np.where(best < fixed.voxels.shape, best, best - size)[::-1]
        return score.max(), pose @ rigid(np.zeros(3), pattern.to_ras([0, 0, 0]) - fixed.to_ras(first_ijk))

    probes = centre_ras(today) + 50 * np.vstack([np.eye(3), -np.eye(3)])
    poses: list[Array] = []
    for _, pose in sorted(in_threads(best_shift, TURNS_DEG), key=lambda each: -each[0]):
        if all(np.linalg.norm(transform_points(pose - other, probes), axis=1).max() > DISTINCT_MM for other in poses):
            poses.append(pose)
    return poses[:count]


def centrality(grid: Volume, middle_ras: Array, radius_mm: float = MIDDLE_MM) -> Array:
    """A weight that falls from 1 at the middle to a half at the radius.

    A prostate scan is centred on the gland. The hips and skin move differently from it, so they should count less.
    """
    return (1 / (1 + (((points_ras(grid) - middle_ras) ** 2).sum(axis=-1) / radius_mm**2) ** 2)).astype(np.float32)


def _weighted_detail(scan: Volume, step_mm: float = STEP_MM) -> tuple[Volume, Volume]:
    coarse = regridded(scan, step_mm, STEP_MM / 2)
    known = np.isfinite(coarse.voxels)
    weight = known * centrality(coarse, centre_ras(scan))
    weighted = detail(coarse.voxels, known, LocalMean(coarse, known, 2 * STEP_MM)) * weight
    return Volume(weighted, coarse.ijk_to_ras), Volume(weight, coarse.ijk_to_ras)
