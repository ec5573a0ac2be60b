"""Two scans side by side at one level of detail: how well they agree, and which way each voxel should move."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.registration.detail import LocalMean, detail, regridded
from needlekit.registration.extent import points_ras
from needlekit.registration.pose import turn_about
from needlekit.volume import Volume

VOXEL_BLUR = 0.35
"""A voxel's own blur, as a standard deviation in voxels."""
MIN_MISMATCH = 0.1
"""Added to the local squared residual, so that no voxel's weight is unbounded."""
WINDOW_STEPS = 3.5
"""The width of the window in which detail is normalised, in steps of the grid."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """Both scans' detail on one grid, and where both have data."""

    today: Array
    earlier: Array
    known: Array
    mean: LocalMean

    def correlation(self, weight: Array) -> float:
        energy = np.vdot(weight * self.today, self.today) * np.vdot(weight * self.earlier, self.earlier)
        return float(np.vdot(weight * self.today, self.earlier) / np.sqrt(energy + 1e-12))


class ScanPair:
    """Two scans, compared on a grid along today's voxel axes. A pose takes today's points to the earlier scan."""

    def __init__(self, earlier: Volume, today: Volume, pose: Array, step_mm: float) -> None:
        self.step_mm = step_mm
        today_blur = _blur_to_match(today, pose[:3, :3].T @ earlier.ijk_to_ras[:3, :3], step_mm)
        earlier_blur = _blur_to_match(earlier, pose[:3, :3] @ today.ijk_to_ras[:3, :3], step_mm)
        self.grid = regridded(today, np.maximum(today.spacing_mm[::-1], step_mm), today_blur)
        self._earlier = regridded(earlier, max(0.6 * step_mm, earlier.spacing_mm.min()), earlier_blur)
        self.points_ras = points_ras(self.grid)
        self._planar_ras = np.ascontiguousarray(np.moveaxis(self.points_ras, -1, 0), np.float32)

    def at(self, pose: Array, displacement_mm: Array | None = None, window_steps: float = WINDOW_STEPS) -> Agreement:
        """`displacement_mm` is [R A S, k, j, i], and is applied before the pose."""
        moved = self._planar_ras if displacement_mm is None else self._planar_ras + displacement_mm
        to_kji = (np.linalg.inv(self._earlier.ijk_to_ras) @ pose)[2::-1].astype(np.float32)
        kji = to_kji[:, :3] @ moved.reshape(3, -1) + to_kji[:, 3:]
        earlier = self._earlier.at_indices(kji, outside=np.nan).reshape(moved.shape[1:])
        known = np.isfinite(earlier) & np.isfinite(self.grid.voxels)
        mean = LocalMean(self.grid, known, window_steps * self.step_mm)
        return Agreement(detail(self.grid.voxels, known, mean), detail(earlier, known, mean), known, mean)

    def linearised(self, agreement: Agreement) -> tuple[Array, Array, Array]:
        """The least-squares problem for a further move: the gradient along R, A and S, the residual, and the weight."""
        residual = agreement.today - agreement.earlier
        slope_ijk = np.stack(np.gradient((agreement.today + agreement.earlier) / 2)[::-1])
        slope = np.tensordot(np.linalg.inv(self.grid.ijk_to_ras)[:3, :3].T.astype(np.float32), slope_ijk, 1)
        # Places where the scans differ, such as the rectum and the bladder, get less weight.
        squares = residual**2
        weight = 1 / (MIN_MISMATCH + agreement.mean(squares) + 0.25 * squares)
        return slope, residual, weight * _with_known_neighbours(agreement.known)

    def refined(self, pose: Array, importance: Array, rounds: int) -> Array:
        """Improve a rigid pose by Gauss-Newton steps. `importance` weights the voxels."""
        middle = self.points_ras.mean(axis=(0, 1, 2))
        arms = (self.points_ras - middle).reshape(-1, 3)
        for _ in range(rounds):
            slope, residual, weight = self.linearised(self.at(pose))
            slope = slope.reshape(3, -1).T
            rows = np.hstack([np.cross(arms, slope), slope])
            weighted = rows.T * (weight * importance).ravel()
            turn, shift = np.split(np.linalg.solve(weighted @ rows + 1e-3 * np.eye(6), weighted @ residual.ravel()), 2)
            pose = pose @ turn_about(middle, turn, shift)
        return pose


def _with_known_neighbours(known: Array) -> Array:
    """The voxels whose slope can be trusted. This is a binary erosion, and ten times faster than SciPy's."""
    inner = known.copy()
    for axis in range(3):
        source, result = np.moveaxis(known, axis, 0), np.moveaxis(inner, axis, 0)
        result[1:] &= source[:-1]
        result[:-1] &= source[1:]
    return inner


def _blur_to_match(scan: Volume, other_voxel_mm: Array, step_mm: float) -> Array:
    """The blur along each axis that makes this scan as smooth as the other, and smooth enough for the grid's step."""
    axes = scan.ijk_to_ras[:3, :3] / scan.spacing_mm
    wanted_mm = np.maximum(VOXEL_BLUR * np.linalg.norm(axes.T @ other_voxel_mm, axis=1), step_mm / 2)
    return np.sqrt(np.maximum(wanted_mm**2 - (VOXEL_BLUR * scan.spacing_mm) ** 2, 0))[::-1]
