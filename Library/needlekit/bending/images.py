"""The images of one case, each optional, and how they are read at points in the world."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.volume import Volume

BLUR_MM = 1.8
_CUBE = 1.25 * np.array(list(itertools.product(range(-3, 4), repeat=3)))
STENCIL_MM = _CUBE[np.linalg.norm(_CUBE, axis=1) < 4.2]


@dataclass(frozen=True, eq=False)
class Fibres:
    """`peaks[k, j, i, n]` is the direction of a voxel's nth fibre. The image is large, so it is kept as given."""

    peaks: Array
    ijk_to_ras: Array
    densities: Array | None = None
    """One value for each voxel, or for each fibre. If there are none, a direction's length is the density."""
    turn: Array = field(default_factory=lambda: np.eye(3))
    """Takes a stored direction to RAS."""

    @classmethod
    def from_images(cls, vectors: tuple[Array, Array], weights: tuple[Array, Array] | None, source: str) -> "Fibres":
        """Each image is given as a pair: its voxels, and its `ijk_to_ras`."""
        directions, ijk_to_ras = vectors
        if directions.ndim != 4 or directions.shape[3] % 3:
            raise InputError(
                f"{source} must have 3 values a voxel for each fibre, but its shape is {directions.shape}."
            )
        peaks = np.ascontiguousarray(directions).reshape(*directions.shape[:3], -1, 3)
        if weights is None:
            return cls(peaks, ijk_to_ras)
        densities = np.ascontiguousarray(weights[0]).reshape(*weights[0].shape[:3], -1)
        same_grid = densities.shape[:3] == peaks.shape[:3] and np.allclose(weights[1], ijk_to_ras, atol=0.01)
        if not same_grid or densities.shape[3] not in (1, peaks.shape[3]):
            raise InputError(f"The fibre densities must be on the grid of {source}, one a voxel or one a fibre.")
        return cls(peaks, ijk_to_ras, densities)


@dataclass(frozen=True, eq=False)
class CaseImages:
    probabilities: dict[str, Volume] = field(default_factory=dict)
    segmentation: Anatomy | None = None
    fibres: Fibres | None = None

    def __post_init__(self) -> None:
        for tissue, volume in self.probabilities.items():
            lowest, highest = volume.voxels.min(), volume.voxels.max()
            if not (lowest >= -0.05 and highest <= 1.05):
                raise InputError(f'The probability of "{tissue}" must be from 0 to 1, not {lowest:g} to {highest:g}.')


class Grid:
    """Nearest-voxel look-ups, which cost the same in an image of any size."""

    def __init__(self, voxels: Array, ijk_to_ras: Array, stencil_like: Array | None = None) -> None:
        self._values = voxels.reshape(-1, *voxels.shape[3:])
        self._sizes = voxels.shape[2::-1]
        ras_to_ijk = np.linalg.inv(ijk_to_ras)
        self._linear, self._shift = ras_to_ijk[:3, :3], ras_to_ijk[:3, 3:] + 0.5
        # The stencil lies along the voxel axes, so that it moves with the case.
        around_mm = STENCIL_MM @ unit((ijk_to_ras if stencil_like is None else stencil_like)[:3, :3].T)
        self._stencil = (self._linear @ around_mm.T)[:, None].astype(np.float32)
        weighted = np.exp(-(around_mm**2).sum(axis=1, keepdims=True) / (2 * BLUR_MM**2)) * around_mm
        self.gradient_weights = (weighted @ np.linalg.inv(around_mm.T @ weighted)).astype(np.float32)

    def _look_up(self, ijk: Array) -> tuple[Array, Array]:
        whole = np.floor(ijk).astype(np.int32)
        kept = [np.minimum(np.maximum(axis, 0), size - 1) for axis, size in zip(whole, self._sizes, strict=True)]
        inside = (kept[0] == whole[0]) & (kept[1] == whole[1]) & (kept[2] == whole[2])
        return self._values.take((kept[2] * self._sizes[1] + kept[1]) * self._sizes[0] + kept[0], axis=0), inside

    def _to_ijk(self, points_mm: Array) -> Array:
        return (self._linear @ points_mm.T + self._shift).astype(np.float32)

    def at(self, points_mm: Array) -> tuple[Array, Array]:
        """The value of the nearest voxel, and whether the point is inside the image."""
        return self._look_up(self._to_ijk(points_mm))

    def reaches(self, points_mm: Array) -> bool:
        return bool(self.at(points_mm)[1].any())

    def around(self, points_mm: Array) -> tuple[Array, Array]:
        """As `at`, for a ball round each point. The values times `gradient_weights` give a gradient per mm."""
        return self._look_up(self._to_ijk(points_mm)[..., None] + self._stencil)

    def along(self, points_mm: Array, directions: Array, distances_mm: Array) -> tuple[Array, Array]:
        steps = (self._linear @ directions.T)[..., None] * distances_mm
        return self._look_up(self._to_ijk(points_mm)[..., None] + steps)


class FibreGrid(Grid):
    """`at` gives each fibre's direction in RAS, times its density."""

    def __init__(self, fibres: Fibres) -> None:
        super().__init__(fibres.peaks, fibres.ijk_to_ras)
        self._turn = fibres.turn
        self._densities = None if fibres.densities is None else Grid(fibres.densities, fibres.ijk_to_ras)

    def at(self, points_mm: Array) -> tuple[Array, Array]:
        stored, inside = super().at(points_mm)
        peaks = _finite(stored) @ self._turn.T
        if self._densities:
            peaks *= (_finite(self._densities.at(points_mm)[0]) / np.linalg.norm(peaks, axis=-1).clip(1e-12))[..., None]
        return peaks, inside


def _finite(values: Array) -> Array:
    """Tractography tools write NaN where a voxel has fewer fibres."""
    return np.where(np.isfinite(values), values, 0)


class RegionGrid:
    """A `Grid`'s look-ups in a segmentation. Values are indices into its `tissue_names`, and 0 is no region."""

    def __init__(self, segmentation: Anatomy) -> None:
        index_of = {name: index for index, name in enumerate(segmentation.tissue_names)}
        axes = segmentation.layers[0].labels.ijk_to_ras
        self._grids = [Grid(layer.labels.voxels, layer.labels.ijk_to_ras, axes) for layer in segmentation.layers]
        self._tables = [layer.table(index_of, np.dtype(np.int32)) for layer in segmentation.layers]
        self.gradient_weights = self._grids[0].gradient_weights

    def read(self, look_up: Callable[[Grid], tuple[Array, Array]]) -> Array:
        """Where segments overlap, the smallest counts, as it does in planning."""
        layers = (table.take(look_up(grid)[0]) for grid, table in zip(self._grids, self._tables, strict=True))
        return functools.reduce(np.maximum, layers)

    def reaches(self, points_mm: Array) -> bool:
        return any(grid.reaches(points_mm) for grid in self._grids)
