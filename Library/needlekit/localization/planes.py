"""Two perpendicular planes reformatted along a needle: the refiner's input."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array, unit
from needlekit.localization.curves import Curve
from needlekit.volume import Volume

ROWS, COLUMNS = 96, 32
END_ROW = 72
ALONG_MM = np.arange(ROWS, dtype=np.float32) - END_ROW
ACROSS_MM = np.arange(COLUMNS, dtype=np.float32) - (COLUMNS - 1) / 2
# Neighbouring planes tell a rod from a sheet, and keep a needle in sight that the first guess missed.
LAYERS_MM = np.array([-3.5, -1.5, 0.0, 1.5, 3.5], dtype=np.float32)
CHANNELS = len(LAYERS_MM) + 3
_MIDDLE = len(LAYERS_MM) // 2

_along, _across, _layer = np.broadcast_arrays(ALONG_MM[:, None], ACROSS_MM, LAYERS_MM[:, None, None])
# [coordinate, layer, plane, row, column]
_LOCAL_MM = np.stack([np.stack([_across, _layer, _along]), np.stack([_layer, _across, _along])], axis=2)


@dataclass(frozen=True, eq=False)
class Planes:
    """`axes` has three rows: across the first plane, across the second, and along both. `end_ras` is at END_ROW."""

    end_ras: Array
    axes: Array

    @classmethod
    def along(cls, volume: Volume, end_ras: Array, direction: Array) -> "Planes":
        """The first plane lies as nearly in the slices as it can, where the scan is sharpest."""
        direction = unit(direction)
        _, rows, normal = unit(volume.ijk_to_ras[:3, :3].T)
        first = unit(np.cross(normal if abs(normal @ direction) < 0.95 else rows, direction))
        return cls(end_ras, np.stack([first, np.cross(direction, first), direction]))

    @classmethod
    def at_end(cls, volume: Volume, curve: Curve, end_mm: float | None = None) -> "Planes":
        """Along the stretch of a curve that leads up to its end, or up to another place on it."""
        end_mm = curve.end_mm if end_mm is None else end_mm
        return cls.along(volume, curve.at(end_mm), curve.tangent(max(end_mm - 27, (curve.start_mm + end_mm) / 2)))

    def mirrored(self, first: int, second: int) -> "Planes":
        return Planes(self.end_ras, self.axes * [[first], [second], [1]])

    def to_ras(self, local_mm: Array) -> Array:
        return self.end_ras + local_mm @ self.axes

    def to_local(self, ras: Array) -> Array:
        return (ras - self.end_ras) @ self.axes.T

    def indices(self, volume: Volume) -> Array:
        """[k j i, layer, plane, row, column]"""
        steps = np.linalg.solve(volume.ijk_to_ras[:3, :3], self.axes.T)[::-1].astype(np.float32)
        origin = volume.to_ijk(self.end_ras)[::-1].astype(np.float32)
        return (steps @ _LOCAL_MM.reshape(3, -1) + origin[:, None]).reshape(_LOCAL_MM.shape)

    def sample(self, volume: Volume) -> Array:
        """[plane, row, column, channel]. First come the layers, which are zero outside the scan.

        Then: how much of them is in the scan; the way to the middle of the nearest slice, since a needle's place
        across thick slices has to be read from that; and a running mean along the rows, which shows a faint shaft.
        """
        indices = self.indices(volume)
        scanned = np.ones(indices.shape[1:], bool)
        for index, size in zip(indices, volume.voxels.shape, strict=True):
            scanned &= np.abs(index - (size - 1) / 2) <= size / 2
        layers = interpolated(volume.voxels, indices) * scanned
        k = indices[0, _MIDDLE]
        off_slice = np.abs(k - np.rint(k)) * scanned[_MIDDLE] * min(float(volume.spacing_mm[2]), 5) / 1.5
        shaft = ndimage.uniform_filter1d(layers[_MIDDLE], 17, axis=1, mode="nearest")
        ridge = 3 * (ndimage.uniform_filter1d(shaft, 7, axis=2, mode="nearest") - shaft)
        return np.stack([*layers, scanned.mean(0, dtype=np.float32), off_slice, ridge], -1)


def interpolated(voxels: Array, indices: Array) -> Array:
    """Linearly, with the edge's value beyond the edge. It takes a third of the time of SciPy's `map_coordinates`."""
    corner, shares, strides = np.zeros(indices.shape[1:], np.intp), [], []
    for axis, (index, size) in enumerate(zip(indices, voxels.shape, strict=True)):
        index, stride = index.clip(0, size - 1), math.prod(voxels.shape[axis + 1 :])
        lower = np.minimum(np.floor(index), max(size - 2, 0))
        corner += lower.astype(np.intp) * stride
        shares.append(index - lower)
        strides.append((0, stride if size > 1 else 0))
    flat = voxels.ravel()
    values = [flat[sum(steps) :].take(corner) for steps in itertools.product(*strides)]
    for share in reversed(shares):
        values = [near + (far - near) * share for near, far in zip(values[::2], values[1::2], strict=True)]
    return values[0]
