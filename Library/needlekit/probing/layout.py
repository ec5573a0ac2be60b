"""Where the probed points lie, and the grid of the maps beneath them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from needlekit.arrays import Array
from needlekit.volume import Volume

MAP_DEPTH_MM = 50.0
MAP_MARGIN_MM = 12.0


@dataclass(frozen=True, eq=False)
class PointLayout:
    """Local coordinates are centred on the points and, for a single row, run along it."""

    origin_mm: Array
    axes: Array
    """Rows: the local x and y in the file's coordinates."""
    local_mm: Array
    is_row: bool
    spacing_mm: float

    @classmethod
    def of(cls, points_mm: Array) -> "PointLayout":
        spacing_mm = float(np.median(KDTree(points_mm).query(points_mm, 2)[0][:, 1]))
        along = np.linalg.svd(points_mm - points_mm.mean(0), full_matrices=False)[2][0]
        along = along * np.sign(along[np.abs(along).argmax()])
        turned = np.array([along, [-along[1], along[0]]])
        is_row = bool(np.ptp(points_mm @ turned[1]) < 1.5)
        axes = turned if is_row else np.eye(2)
        places = points_mm @ axes.T
        middle = (places.min(0) + places.max(0)) / 2
        return cls(middle @ axes, axes, places - middle, is_row, spacing_mm)

    def row_numbers(self) -> Array:
        """Each point's row, from 0. Scattered points fall into bands as wide as their spacing."""
        across_mm = self.local_mm[:, 1] * (not self.is_row)
        levels, numbers = np.unique(across_mm.round(1), return_inverse=True)
        if np.diff(levels).min(initial=np.inf) > self.spacing_mm / 2:
            return numbers
        return np.unique(np.round((across_mm - across_mm.min()) / self.spacing_mm), return_inverse=True)[1]

    def to_file(self, local_mm: Array) -> Array:
        return local_mm @ self.axes + self.origin_mm

    def map_axes(self, is_flat: bool) -> tuple[Array, Array, Array]:
        """The local x, y and depth of the voxels' centres. A flat map is one slice, under a row."""
        reach_mm = self.local_mm.max(0) + MAP_MARGIN_MM
        step_mm = 0.25 if is_flat else max(1.0, round(2 * float(np.sqrt(reach_mm.prod())) / 60) / 2)
        x_mm, y_mm = (step_mm * np.arange(-count, count + 1) for count in np.ceil(reach_mm / step_mm))
        return x_mm, np.zeros(1) if is_flat else y_mm, np.arange(step_mm / 2, MAP_DEPTH_MM, step_mm)

    def volume(self, voxels: Array, axes: tuple[Array, Array, Array]) -> Volume:
        """A map whose world is the file's x and y, and depth."""
        steps_mm = [axis[1] - axis[0] if len(axis) > 1 else 2.0 for axis in axes]
        to_file = np.eye(4)
        to_file[:2, :2], to_file[2, 2] = self.axes.T * steps_mm[:2], steps_mm[2]
        to_file[:3, 3] = [*self.to_file(np.array([axes[0][0], axes[1][0]])), axes[2][0]]
        return Volume(voxels.astype(np.float32), to_file)
