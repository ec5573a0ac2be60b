"""What the localizer is compared with. Neither baseline can tell a needle's tip from its entry, or say "none"."""

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.curves import Curve
from needlekit.localization.grids import prepare
from needlekit.localization.model import FinderModel
from needlekit.localization.pipeline import find_heat
from needlekit.localization.results import FoundNeedle
from needlekit.volume import Volume


def largest_object(grid: Volume, mask: Array) -> list[FoundNeedle]:
    """The paper's rule: the largest object is the needle, and its main axis ends where it does. Both ways round."""
    labels, count = ndimage.label(mask, np.ones((3, 3, 3)))
    if not count:
        return []
    points = grid.to_ras(np.argwhere(labels == np.bincount(labels[mask]).argmax())[:, ::-1])
    line = Curve.fit(points, np.ones(len(points)), least_bow_mm=np.inf)
    path = line.at(line.stations_mm())
    ways = (path, path[::-1]) if line.length_mm > 0 else ()
    return [FoundNeedle(way[-1], way[0], 1.0, False, way, np.full(len(way), 2.0)) for way in ways]


def without_refiner(volume: Volume, model: FinderModel) -> list[FoundNeedle]:
    heat = find_heat(prepare(volume), model)
    return largest_object(heat, heat.voxels > 0.4)


def line_filter(volume: Volume) -> list[FoundNeedle]:
    """Dark lines from the Hessian's eigenvalues at two scales, after Sato and others (1998)."""
    grid = prepare(volume).coarse
    spacing_mm = grid.spacing_mm[::-1]
    axes = [axis for axis in range(3) if grid.voxels.shape[axis] > 1]
    response = np.zeros(grid.voxels.shape)
    for scale_mm in (1.5, 2.5):
        smooth = ndimage.gaussian_filter(grid.voxels, scale_mm / spacing_mm)
        slopes = np.gradient(smooth, *spacing_mm[axes], axis=axes)
        hessian = np.array([np.gradient(slope, *spacing_mm[axes], axis=axes) for slope in slopes])
        curvatures = np.linalg.eigvalsh(np.moveaxis(hessian, (0, 1), (-2, -1)))
        response = np.maximum(response, scale_mm**2 * (curvatures[..., 1] - np.abs(curvatures[..., 0])))
    return largest_object(grid, response > np.percentile(response, 99.7))
