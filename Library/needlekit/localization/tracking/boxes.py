"""What the tracker's network sees: a box of five layers, cut from an image along the needle."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.volume import Volume

LAYERS_MM = np.array([-5, -2.5, 0, 2.5, 5])
MIDDLE = 2
CELL_MM = 2
"""A box has pixels of 1 mm, and the network answers in cells of this size."""
STEEPEST = np.sin(np.radians(50))
"""A needle that meets a slice more steeply shows in it as a dot, which tells nothing of its depth."""


@dataclass(frozen=True, eq=False)
class Box:
    corner_ras: Array
    """The first pixel of the middle layer."""
    axes: Array
    """Rows: along the needle, across it in the slices' plane, and through the layers."""
    length_mm: int
    width_mm: int

    def points_ras(self) -> Array:
        """[layer, across, along, 3]"""
        along, across, through = self.axes
        plane = np.arange(self.width_mm)[:, None, None] * across + np.arange(self.length_mm)[:, None] * along
        return self.corner_ras + plane + LAYERS_MM[:, None, None, None] * through

    def cut(self, image: Volume) -> Array:
        """NaN where nothing was scanned. A single slice fills only the middle layer."""
        points = self.points_ras()
        layers = np.full(points.shape[:-1], np.nan, np.float32)
        seen = slice(MIDDLE, MIDDLE + 1) if is_slice(image) else slice(None)
        layers[seen] = image.sample(points[seen], outside=np.nan)
        return layers


def is_slice(image: Volume) -> bool:
    return len(image.voxels) == 1


def normal_of(image: Volume) -> Array:
    return unit(np.cross(image.ijk_to_ras[:3, 0], image.ijk_to_ras[:3, 1]))


def box_at(
    image: Volume, tip_ras: Array, direction: Array, behind_mm: int, length_mm: int, width_mm: int
) -> Box | None:
    """For an image whose slices come first. None if it is one slice that lies across the needle."""
    normal = normal_of(image)
    is_steep = abs(normal @ direction) > STEEPEST
    if is_slice(image):
        if is_steep:
            return None
        tip_ras = tip_ras - ((tip_ras - image.ijk_to_ras[:3, 3]) @ normal) * normal
        direction = unit(direction - (direction @ normal) * normal)
    through = frame_along(direction)[0] if is_steep else unit(normal - (normal @ direction) * direction)
    axes = np.stack([direction, np.cross(through, direction), through])
    return Box(tip_ras - behind_mm * axes[0] - (width_mm - 1) / 2 * axes[1], axes, length_mm, width_mm)


def network_input(layers: Array) -> Array:
    """From [box, layer, across, along] to log intensities relative to each box's own, and then what was scanned."""
    is_scanned = ~np.isnan(layers)
    signal = np.where(is_scanned, np.maximum(layers, 0), np.float32(0))
    counts = is_scanned.sum((1, 2, 3), np.float32, keepdims=True)
    mean = signal.sum((1, 2, 3), keepdims=True) / np.maximum(counts, 1)
    levels = np.log(np.minimum(signal / np.maximum(mean, 1e-20), 4) + 0.1)
    return np.concatenate([levels * is_scanned, is_scanned], axis=1, dtype=np.float32)
