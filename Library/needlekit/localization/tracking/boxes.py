"""What the tracker's network sees: a box of five layers, cut from an image along the needle."""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.volume import Volume

LAYERS_MM = np.array([-5, -2.5, 0, 2.5, 5])
ALL_LAYERS, ONLY_MIDDLE = slice(None), slice(2, 3)
BEHIND_MM, LENGTH_MM, WIDTH_MM = 36, 56, 24
CELL_MM = 2
"""A box has pixels of 1 mm, and the network answers in cells of this size."""
STEEPEST = np.sin(np.radians(50))
"""A needle that meets a slice more steeply shows in it as a dot, which tells nothing of its depth."""
CHANNELS = 3 * len(LAYERS_MM) + 2


@dataclass(frozen=True, eq=False)
class Box:
    corner_ras: Array
    """The first pixel of the middle layer."""
    axes: Array
    """Rows: along the needle, across it in the slices' plane, and through the layers."""
    length_mm: int = LENGTH_MM
    width_mm: int = WIDTH_MM

    def moved(self, along_mm: float) -> "Box":
        return replace(self, corner_ras=self.corner_ras + along_mm * self.axes[0])

    def grown(self, along_mm: int, across_mm: int) -> "Box":
        """The box made longer by `along_mm` at each end, and wider by `across_mm` on each side."""
        corner_ras = self.corner_ras - along_mm * self.axes[0] - across_mm * self.axes[1]
        return Box(corner_ras, self.axes, self.length_mm + 2 * along_mm, self.width_mm + 2 * across_mm)

    def points_ras(self, layers: slice = ALL_LAYERS) -> Array:
        """[layer, across, along, 3]"""
        along, across, through = self.axes
        plane = np.arange(self.width_mm)[:, None, None] * across + np.arange(self.length_mm)[:, None] * along
        return self.corner_ras + plane + LAYERS_MM[layers, None, None, None] * through

    def cut(self, image: Volume, layers: slice = ALL_LAYERS) -> Array:
        """NaN where nothing was scanned. A single slice gives only the middle layer."""
        return image.sample(self.points_ras(ONLY_MIDDLE if is_slice(image) else layers), outside=np.nan)

    def place_of(self, tip_ras: Array, direction: Array) -> Array:
        """The tip along, across and through the box, and the needle's slopes across and through."""
        heading = self.axes @ direction
        return np.array([*self.axes @ (tip_ras - self.corner_ras), *heading[1:] / max(heading[0], 0.1)])


def is_slice(image: Volume) -> bool:
    return len(image.voxels) == 1


def normal_of(image: Volume) -> Array:
    return unit(np.cross(image.ijk_to_ras[:3, 0], image.ijk_to_ras[:3, 1]))


def box_at(image: Volume, tip_ras: Array, direction: Array) -> Box | None:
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
    return Box(tip_ras - BEHIND_MM * axes[0] - (WIDTH_MM - 1) / 2 * axes[1], axes)


def network_input(layers: Array, background: Array, trust: Array) -> Array:
    """From a box and its background, each [layer, across, along], and how far that is free of the needle.

    The channels are the log intensities against the box's mean, what was scanned, the change from the background,
    where there is a background, and its trust.
    """
    is_scanned = np.isfinite(layers)
    signals = np.maximum(np.stack([layers, background]), 0)
    scale = max(signals[0].sum(where=is_scanned) / max(is_scanned.sum(), 1), 1e-20)
    level, earlier_level = np.log(np.minimum(signals / np.float32(scale), 5) + np.float32(0.15))
    change = level - earlier_level
    is_compared = np.isfinite(change)
    channels = np.zeros((CHANNELS, *trust.shape), np.float32)
    first = (len(LAYERS_MM) - len(layers)) // 2
    groups = channels[:-2].reshape(3, -1, *trust.shape)[:, first : first + len(layers)]
    np.copyto(groups[0], level, where=is_scanned)
    groups[1] = is_scanned
    np.multiply(change, 2, out=groups[2], where=is_compared)
    channels[-2] = is_compared[len(layers) // 2]
    channels[-1] = channels[-2] * trust
    return channels
