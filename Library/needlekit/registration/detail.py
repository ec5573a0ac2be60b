"""What two scans of one man have in common: their detail, without shading, contrast or unit of intensity.

A voxel with no data is NaN.
"""

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.registration.separable import along_axes, blur, centred_grid, cubic, positions_in
from needlekit.volume import Volume

FINEST_MM = 1.0
MAX_VOXELS = 2_500_000
SHADING_MM = 10.0
PADDING_MM = 4.0
"""A block of zeros that is this wide is padding."""
MAX_EXTENT_MM = 280.0
MIN_EXTENT_MM = 20.0


def centre_ras(scan: Volume) -> Array:
    """The middle of the voxels that have data."""
    known = np.isfinite(scan.voxels)
    counts = (np.count_nonzero(known, axis=others) for others in ((0, 1), (0, 2), (1, 2)))
    return scan.to_ras([np.average(np.arange(len(each)), weights=each) for each in counts])


def box_around(scan: Volume, middle_ras: Array, extent_mm: float) -> Volume:
    return scan.cropped(middle_ras[None], extent_mm / 2)


def regridded(scan: Volume, step_mm: float | Array, blur_mm: float | Array) -> Volume:
    """The scan, blurred, on a grid with the same axes and another spacing."""
    grid, known = centred_grid(scan, step_mm), np.isfinite(scan.voxels)
    interpolation = map(cubic, positions_in(grid, scan), known.shape)
    matrices = list(map(np.matmul, interpolation, blur(scan, blur_mm)))
    if known.all():
        return Volume(along_axes(matrices, scan.voxels), grid.ijk_to_ras)
    share = along_axes(matrices, known.astype(np.float32))
    total = along_axes(matrices, np.where(known, scan.voxels, 0))
    return Volume(total / np.where(share > 0.6, share, np.nan), grid.ijk_to_ras)


def without_shading(scan: Volume, name: str) -> Volume:
    """The log of each voxel's brightness over that of its surroundings."""
    if (scan.spacing_mm * (np.array(scan.voxels.shape[::-1]) - 1)).min() < MIN_EXTENT_MM:
        raise InputError(f"{name} is too thin to register: {MIN_EXTENT_MM:.0f} mm are needed in each direction.")
    scan = box_around(scan, scan.corners_ras.mean(axis=0), MAX_EXTENT_MM)
    voxels = np.maximum(scan.voxels, 0, dtype=np.float32)
    if not np.isfinite(brightest := voxels.max()):
        brightest = np.nan_to_num(voxels, copy=False, posinf=0).max()
    if brightest == voxels.min():
        raise InputError(f"{name} is blank.")
    voxels /= brightest
    spacing_mm = scan.spacing_mm[::-1]
    voxels[padding(voxels == 0, spacing_mm)] = np.nan
    step_mm = np.maximum(spacing_mm, FINEST_MM)
    while np.prod(voxels.shape * spacing_mm / step_mm) > MAX_VOXELS:
        step_mm = np.maximum(step_mm, 1.1 * step_mm.min())
    blur_mm = np.sqrt(step_mm**2 - spacing_mm**2) / 2
    fine = regridded(Volume(voxels, scan.ijk_to_ras), step_mm, blur_mm)
    if not np.isfinite(fine.voxels).any():
        raise InputError(f"{name} is blank.")
    surroundings = LocalMean(fine, np.isfinite(fine.voxels), SHADING_MM)(np.nan_to_num(fine.voxels))
    return Volume(np.log(0.25 + fine.voxels.clip(0) / np.maximum(surroundings, 1e-6)), fine.ijk_to_ras)


def padding(is_zero: Array, spacing_mm: Array) -> Array:
    """The blocks of zeros with which a resampled scan is padded, and their rim. Their edge is not anatomy."""
    reach = (PADDING_MM / 2 // spacing_mm).astype(int)
    cores = ~_grown(~is_zero, reach)
    return _grown(cores, reach + (reach > 0)) if cores.any() else cores


def _grown(mask: Array, reach: Array) -> Array:
    """Dilated in place, by this many voxels along each axis. On a large scan SciPy's filters take seconds."""
    for axis, wanted in enumerate(reach):
        view, done = np.moveaxis(mask, axis, 0), 0
        while (step := min(done + 1, wanted - done)) and not mask.all():
            view[step:] |= view[:-step]
            view[:-step] |= view[step:]
            done += step
    return mask


class LocalMean:
    """A Gaussian mean over the known voxels, of values that are zero elsewhere."""

    def __init__(self, grid: Volume, known: Array, sigma_mm: float) -> None:
        self._matrices = blur(grid, sigma_mm)
        self.share_known = along_axes(self._matrices, known.astype(np.float32))
        self._scale = 1 / np.maximum(self.share_known, 1e-3)

    def __call__(self, values: Array) -> Array:
        return along_axes(self._matrices, values) * self._scale


def detail(voxels: Array, known: Array, mean: LocalMean) -> Array:
    """The voxels, normalised to a local mean of 0 and a local variance near 1. Unknown voxels are 0."""
    voxels = np.where(known, voxels, 0)
    voxels = (voxels - mean(voxels)) * known
    squares = voxels**2
    return voxels / np.sqrt(mean(squares) + 0.1 * squares.sum() / max(int(known.sum()), 1) + 1e-8)
