"""Puts the probed grid on the patient: from x, y and depth to RAS."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.distance import cdist

from needlekit.arrays import Array, transform_points, unit
from needlekit.errors import InputError, check_range
from needlekit.probing.layout import MAP_MARGIN_MM, PointLayout
from needlekit.probing.regions import Region
from needlekit.volume import Volume

ANTERIOR = np.array([0.0, 1.0, 0.0])
DIRECTIONS = {"right": (1.0, 0, 0), "left": (-1.0, 0, 0), "base": (0, 0, 1.0), "apex": (0, 0, -1.0)}


@dataclass(frozen=True, eq=False)
class GridPlacement:
    frame: Array = field(default_factory=lambda: np.eye(4))
    """Takes x, y and depth to RAS where the surface is flat."""
    surface: Array = field(default_factory=lambda: np.zeros((2, 2)))
    """How far the surface lies below the frame's plane, at every millimetre of x and y from `corner_mm`."""
    corner_mm: Array = field(default_factory=lambda: np.zeros(2))
    description: str = "Not placed on the patient: R, A and S hold the table's x, y and depth."
    anchors_mm: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """The x and y of nodules. The map near each is moved rigidly, or a curved surface would distort the nodule."""

    def to_ras(self, places_mm: ArrayLike) -> Array:
        """Depth runs along the surface's normal, as the strain under a frictionless probe does."""
        places = np.asarray(places_mm, dtype=float).reshape(-1, 3)
        feet, nearest = places[:, :2], np.arange(len(places))
        if len(self.anchors_mm):
            feet, nearest = self.anchors_mm, cdist(places[:, :2], self.anchors_mm).argmin(1)
        slopes = np.gradient(ndimage.gaussian_filter(self.surface, 4, mode="nearest"))
        height, along_x, along_y = (
            ndimage.map_coordinates(part, (feet - self.corner_mm).T, order=1, mode="nearest")
            for part in (self.surface, *slopes)
        )
        ones = np.ones(len(feet))
        normal, x_axis = (
            unit(np.column_stack([-along_x, -along_y, ones])),
            unit(np.column_stack([ones, 0 * ones, along_x])),
        )
        axes = np.stack([x_axis, np.cross(normal, x_axis), normal], 1)
        arms = places - np.pad(feet, ((0, 0), (0, 1)))[nearest]
        local = np.column_stack([feet, height])[nearest] + np.einsum("pa,pai->pi", arms, axes[nearest])
        return transform_points(self.frame, local).reshape(np.shape(places_mm))

    def carry(self, volume: Volume, outside: float = 0.0) -> Volume:
        """A map in RAS. On a curved surface it is resampled, and `outside` fills what the map does not reach."""
        if not self.surface.any():
            return Volume(volume.voxels, self.frame @ volume.ijk_to_ras)
        step_mm = float(np.clip(volume.spacing_mm.min(), 1, 2))
        wanted = np.argwhere(ndimage.binary_dilation(np.abs(volume.voxels - outside) > 0.03, iterations=2))
        if not len(wanted):
            wanted = np.zeros((1, 3), dtype=int)
        # Each voxel is cut into parts small enough to leave no hole where the surface spreads them.
        cuts = [(np.arange(count) + 0.5) / count - 0.5 for count in np.ceil(1.5 * volume.spacing_mm / step_mm)]
        parts = np.stack(np.meshgrid(*cuts), -1).reshape(-1, 3)
        ras = self.to_ras(volume.to_ras(wanted[:, None, ::-1] + parts)).reshape(-1, 3)
        to_ras = np.diag([step_mm, step_mm, step_mm, 1.0])
        to_ras[:3, 3] = ras.min(0) - step_mm
        index = np.round((ras - to_ras[:3, 3]) / step_mm).astype(int)[:, ::-1]
        shape = tuple(index.max(0) + 2)
        flat = np.ravel_multi_index(tuple(index.T), shape)
        counts = np.bincount(flat, minlength=np.prod(shape))
        sums = np.bincount(flat, np.repeat(volume.voxels[tuple(wanted.T)], len(parts)), len(counts))
        return Volume(np.where(counts, sums / np.maximum(counts, 1), outside).reshape(shape).astype(np.float32), to_ras)


def on_gland(
    points_mm: Array, gland: Region, x_towards: str, y_towards: str, shift_mm: ArrayLike = (0, 0)
) -> GridPlacement:
    """Centre the grid on the gland as seen from behind, shift it along its own x and y, and lay it on the surface."""
    if not {x_towards, y_towards} <= set(DIRECTIONS) or np.dot(DIRECTIONS[x_towards], DIRECTIONS[y_towards]):
        raise InputError(
            "Say which way the table's x and y run: one to the right or left, and the other to the base or apex."
        )
    for shift in np.asarray(shift_mm):
        check_range("The shift", shift, -100, 100, "mm")
    voxels_ras = gland.voxel_centres_ras()
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([DIRECTIONS[x_towards], DIRECTIONS[y_towards], ANTERIOR])
    middle_mm = (points_mm.min(0) + points_mm.max(0)) / 2
    frame[:3, 3] = gland.centre_ras() - frame[:3, :2] @ (middle_mm - np.asarray(shift_mm))
    reach_mm = np.ceil(np.ptp(points_mm, axis=0) / 2 + MAP_MARGIN_MM)
    depths_mm = np.arange(voxels_ras[:, 1].min() - 5, voxels_ras[:, 1].max() + 1, 0.5) - frame[1, 3]
    axes = [middle + np.arange(-reach, reach + 1) for middle, reach in zip(middle_mm, reach_mm, strict=True)]
    filled = gland.contains(transform_points(frame, np.stack(np.meshgrid(*axes, depths_mm, indexing="ij"), -1)))
    hit, corner_mm = filled.max(-1), middle_mm - reach_mm
    missing = ~hit[tuple(np.round(points_mm - corner_mm).astype(int).T)]
    if missing.mean() > 0.5:
        raise InputError(
            f"{missing.sum()} of the {len(missing)} points miss the prostate. Check the segment and shift."
        )
    nearest = ndimage.distance_transform_edt(~hit, return_distances=False, return_indices=True)
    surface = ndimage.gaussian_filter((depths_mm[filled.argmax(-1)] - 0.25)[tuple(nearest)], 1.0, mode="nearest")
    description = f"On the posterior surface, with x towards the {x_towards} and y towards the {y_towards}."
    if missing.any():
        description += f" {missing.sum()} of the {len(missing)} points lie beyond its edge."
    return GridPlacement(frame, surface, corner_mm, description)


def corners_mm(points_mm: Array) -> Array:
    """The places that landmarks mark: a row's two ends, or three corners of the rectangle around a grid."""
    layout = PointLayout.of(points_mm)
    signs = [(-1, 0), (1, 0)] if layout.is_row else [(-1, -1), (1, -1), (-1, 1)]
    return layout.to_file(layout.local_mm.max(0) * np.array(signs))


def by_landmarks(points_mm: Array, landmarks_ras: ArrayLike) -> GridPlacement:
    """Fit the grid rigidly by its `corners_mm`. Depth runs anteriorly, or towards one further landmark."""
    corners, landmarks = corners_mm(points_mm), np.asarray(landmarks_ras, dtype=float).reshape(-1, 3)
    count, names = len(corners), "; ".join(f"x {x:.4g}, y {y:.4g}" for x, y in corners + 0.0)
    if len(landmarks) not in (count, count + 1) or not np.isfinite(landmarks).all():
        raise InputError(f"Give {count} landmarks, in this order: {names}. One more may mark the inside of the tissue.")
    flat, marked = corners - corners.mean(0), landmarks[:count] - landmarks[:count].mean(0)
    left, _, right = np.linalg.svd(marked.T @ flat, full_matrices=False)
    in_plane = left @ right
    miss_mm = np.linalg.norm(flat @ in_plane.T - marked, axis=1).max()
    if miss_mm > max(2.0, 0.1 * np.ptp(corners, axis=0).max()):
        raise InputError(
            f"The landmarks are up to {miss_mm:.0f} mm from the grid's shape. They must mark, in order: {names}."
        )
    inward = ANTERIOR if len(landmarks) == count else landmarks[-1] - landmarks[:count].mean(0)
    spanned = left[:, : count - 1]
    normal = inward - spanned @ (spanned.T @ inward)
    if np.linalg.norm(normal) < (0.3 if len(landmarks) == count else 1.0):
        raise InputError(
            f"The landmarks do not show which side the tissue is on. Put landmark {count + 1} well inside it."
        )
    if count == 2:
        along = unit(flat[1])
        in_plane = np.outer(unit(marked[1]), along) + np.outer(
            np.cross(unit(normal), unit(marked[1])), (-along[1], along[0])
        )
    frame = np.eye(4)
    frame[:3] = np.column_stack([in_plane, unit(normal), landmarks[:count].mean(0) - in_plane @ corners.mean(0)])
    return GridPlacement(frame, description=f"Placed by landmarks, which fit within {miss_mm:.1f} mm.")
