"""A smooth field of displacements, as a cubic B-spline, and its fit to two scans and to landmarks."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from needlekit.arrays import Array, transform_points
from needlekit.registration.comparison import ScanPair
from needlekit.registration.separable import along_axes, blur, bspline, centred_grid, positions_in
from needlekit.volume import Volume

NODE_MM = 6.0
STRETCH_OVER_BENDING = 0.05
LANDMARK_WEIGHT = 3000.0
LANDMARK_REACH_MM, REACH_PER_MISS = 6.0, 2.0
MIN_VOLUME_RATIO = 0.3
SOLVER_ROUNDS = 20


class Field:
    """Today's point x is the earlier scan's point pose(x + displacement(x))."""

    def __init__(self, region: Volume, pose: Array) -> None:
        self.nodes = centred_grid(region, NODE_MM, margin_steps=3)
        self.pose = pose
        shape = self.nodes.voxels.shape
        self.coefficients_mm = np.zeros((3, *shape), np.float32)
        # After a cosine transform, the penalty for bending is just one factor for each frequency.
        self._to_cosines = [fft.dct(np.eye(count, dtype=np.float32), axis=0, norm="ortho") for count in shape]
        laplacian = sum(np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(count) / count) for count in shape)))
        self._bending = np.asarray(laplacian * (laplacian + STRETCH_OVER_BENDING), np.float32)
        self.hold(np.zeros((0, 2, 3)))

    def hold(self, landmarks: Array) -> None:
        """Make later fits match these pairs of landmarks.

        A larger correction overrules the scans over a larger region.
        """
        self._landmarks_ras = landmarks[:, 1]
        self._landmark_moves_mm = transform_points(np.linalg.inv(self.pose), landmarks[:, 0]) - landmarks[:, 1]
        bases = map(bspline, self.nodes.to_ijk(self._landmarks_ras).T[::-1], self.nodes.voxels.shape)
        in_cosines = (basis @ matrix.T for basis, matrix in zip(bases, self._to_cosines, strict=True))
        self._landmark_basis = np.einsum("nk,nj,ni->nkji", *in_cosines).astype(np.float32)
        moves_mm = self._at_landmarks(along_axes(self._to_cosines, self.coefficients_mm)).T
        misses_mm = np.linalg.norm(self._landmark_moves_mm - moves_mm, axis=1)
        self._landmark_reach_mm = LANDMARK_REACH_MM + REACH_PER_MISS * misses_mm

    def _at_landmarks(self, cosines: Array) -> Array:
        """[R A S, landmark]: the displacement there, from the cosine transform of the coefficients."""
        return np.tensordot(cosines, self._landmark_basis, ((1, 2, 3), (1, 2, 3)))

    def basis(self, grid: Volume) -> list[Array]:
        return list(map(bspline, positions_in(grid, self.nodes), self.nodes.voxels.shape))

    def displacement_mm(self, grid: Volume) -> Array:
        """[R A S, k, j, i]"""
        return along_axes(self.basis(grid), self.coefficients_mm)

    def fit(self, comparison: ScanPair, stiffness: float, rounds: int) -> None:
        """Fit the field by Gauss-Newton steps.

        The scans' curvature is lumped onto each node from the voxels round it.
        """
        to_nodes = [matrix.T for matrix in self.basis(comparison.grid)]
        importance = np.full(comparison.grid.voxels.shape, np.prod(comparison.grid.spacing_mm), np.float32)
        importance *= comparison.step_mm**2 / NODE_MM**3
        for point, reach_mm in zip(self._landmarks_ras, self._landmark_reach_mm, strict=True):
            importance *= 1 - np.exp(-((((comparison.points_ras - point) ** 2).sum(axis=-1) / reach_mm**2) ** 2))
        for _ in range(rounds):
            slope, residual, weight = comparison.linearised(
                comparison.at(self.pose, self.displacement_mm(comparison.grid))
            )
            weighted = slope * (weight * importance)
            curvature = np.empty((3, *self.coefficients_mm.shape), np.float32)
            for a, b in combinations_with_replacement(range(3), 2):
                curvature[a, b] = curvature[b, a] = along_axes(to_nodes, weighted[a] * slope[b])
            self.coefficients_mm += self._step(curvature, along_axes(to_nodes, weighted * residual), stiffness)
            self._unfold()

    def _step(self, curvature: Array, pull: Array, stiffness: float) -> Array:
        """Solves for the change of the coefficients. It works on their cosine transform, where bending is simplest."""
        from_cosines, bending = [matrix.T for matrix in self._to_cosines], stiffness * self._bending
        shape, size = pull.shape, pull.size

        def landmark_force(moves_mm: Array) -> Array | float:
            return np.tensordot(LANDMARK_WEIGHT * moves_mm, self._landmark_basis, 1) if moves_mm.size else 0.0

        def resistance(cosines: Array) -> Array:
            return bending * cosines + landmark_force(self._at_landmarks(cosines))

        def system(flat: Array) -> Array:
            cosines = flat.reshape(shape)
            of_scans = np.einsum("ab...,b...->a...", curvature, along_axes(from_cosines, cosines))
            return (along_axes(self._to_cosines, of_scans) + resistance(cosines)).ravel()

        force = along_axes(self._to_cosines, pull) + landmark_force(self._landmark_moves_mm.T)
        force -= resistance(along_axes(self._to_cosines, self.coefficients_mm))
        compliance = np.tile(1 / (bending + np.trace(curvature).mean() / 3 + 1e-4).ravel(), 3)
        step, _ = cg(
            LinearOperator((size, size), system, dtype=np.float32),
            force.astype(np.float32).ravel(),
            maxiter=SOLVER_ROUNDS + 3 * len(self._landmarks_ras),
            M=LinearOperator((size, size), compliance.__mul__, dtype=np.float32),
        )
        return along_axes(from_cosines, step.reshape(shape))

    def _unfold(self) -> None:
        """Smooth the field wherever it compresses tissue implausibly, which prevents folds."""
        smoothing = blur(self.nodes, NODE_MM)
        while (squeezed := least_volume_ratio(self.coefficients_mm, self.nodes) < MIN_VOLUME_RATIO).any():
            share = np.minimum(8 * along_axes(smoothing, squeezed.astype(np.float32)), 1)
            self.coefficients_mm += share * (along_axes(smoothing, self.coefficients_mm) - self.coefficients_mm)


def least_volume_ratio(coefficients_mm: Array, nodes: Volume) -> Array:
    """At each node, the lesser Jacobian determinant from differences with the nodes before it and after it.

    The spline's own slopes are averages of these differences.
    """
    to_ijk = np.linalg.inv(nodes.ijk_to_ras)[:3, :3].astype(np.float32)
    padded = np.pad(np.tensordot(to_ijk[::-1], coefficients_mm, 1), [(0, 0)] + [(1, 1)] * 3, "edge")
    ratios = []
    for side in (slice(1, None), slice(None, -1)):
        columns = []
        for axis in range(3):
            inner = [side if each == axis else slice(1, -1) for each in range(3)]
            columns.append(np.diff(padded, axis=axis + 1)[:, *inner])
            columns[axis][axis] += 1
        ratios.append((columns[0] * np.cross(columns[1], columns[2], axis=0)).sum(axis=0))
    return np.minimum(*ratios)
