"""The box that a scan covers, without its voxels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array, transform_points
from needlekit.volume import Volume


@dataclass(frozen=True, eq=False)
class FieldOfView:
    ijk_to_ras: Array
    size: tuple[int, ...]
    """In voxels, along i, j and k."""

    @classmethod
    def of(cls, scan: Volume) -> "FieldOfView":
        return cls(scan.ijk_to_ras, scan.voxels.shape[::-1])

    @property
    def centre_ras(self) -> Array:
        return transform_points(self.ijk_to_ras, (np.array(self.size) - 1) / 2)

    def nearest_slice_ras(self, point_ras: ArrayLike) -> Array:
        """The nearest voxel of the box's middle half, so that a view there shows the scan."""
        ijk, size = transform_points(np.linalg.inv(self.ijk_to_ras), point_ras), np.array(self.size) - 1
        return transform_points(self.ijk_to_ras, np.clip(ijk, size / 4, 3 * size / 4).round())

    def moved(self, motion: Array) -> "FieldOfView":
        return FieldOfView(motion @ self.ijk_to_ras, self.size)

    def holds(self, points_ras: Array) -> Array:
        ijk = transform_points(np.linalg.inv(self.ijk_to_ras), points_ras)
        return np.all((ijk >= -0.5) & (ijk <= np.array(self.size) - 0.5), axis=-1)

    def surrounds(self, point_ras: ArrayLike) -> bool:
        """Whether the point's voxel has a neighbour on every side. A needle that ends in any other may go on unseen."""
        ijk = transform_points(np.linalg.inv(self.ijk_to_ras), point_ras)
        return bool(np.all((ijk >= 0.5) & (ijk <= np.array(self.size) - 1.5)))

    def outside_mm(self, point_ras: ArrayLike) -> float:
        """How far a point lies outside the box, or 0."""
        ijk = transform_points(np.linalg.inv(self.ijk_to_ras), point_ras)
        return float(np.linalg.norm(self.ijk_to_ras[:3, :3] @ (ijk - np.clip(ijk, -0.5, np.array(self.size) - 0.5))))
