"""A scan as the network sees it: axial, upright, at one voxel size, and with its shading evened out."""

import itertools

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.intensity import scale_intensity
from needlekit.resampling import reordered, resample, resample_onto, resize
from needlekit.volume import Volume

SPACING_MM = np.array([1.0, 1.0, 3.0])
SIZE_STEPS = np.array([16, 16, 4])
"""The network halves its grid several times, so sizes along i, j and k are multiples of these."""
MAX_SIZES = np.array([208, 208, 64])
"""Of a larger scan, the middle is searched, which keeps the memory under 1 GB."""
MAX_PIXEL_MM, MAX_SLICE_MM = 2.0, 6.5
MIN_FIELD_MM = np.array([60.0, 60.0, 20.0])
MAX_FIELD_MM = 700.0
SHADING_MM = 16.0


def axial(volume: Volume) -> Volume:
    """The same voxels with i, j and k as near as can be to right, anterior and superior."""
    nearness = np.abs(volume.ijk_to_ras[:3, :3] / volume.spacing_mm)
    return reordered(volume, max(itertools.permutations(range(3)), key=lambda order: nearness[range(3), order].sum()))


def check_geometry(scan: Volume) -> None:
    """For a scan in axial order. One with fine voxels passes, in whichever plane it was taken."""
    spacing_mm, field_mm = scan.spacing_mm, scan.spacing_mm * scan.voxels.shape[::-1]
    thickest = int(spacing_mm.argmax())
    if thickest < 2 and spacing_mm[thickest] > max(MAX_PIXEL_MM, 1.5 * spacing_mm[2]):
        raise InputError(f"This scan is {('sagittal', 'coronal')[thickest]}, and outlining needs an axial T2.")
    if spacing_mm[:2].max() > MAX_PIXEL_MM or spacing_mm[2] > MAX_SLICE_MM:
        raise InputError(
            f"This scan's voxels are {_by(spacing_mm)} mm, and outlining needs an axial T2 with pixels of at most "
            f"{MAX_PIXEL_MM:g} mm and slices of at most {MAX_SLICE_MM:g} mm."
        )
    if (field_mm < MIN_FIELD_MM).any() or field_mm.max() > MAX_FIELD_MM:
        raise InputError(
            f"This scan covers {_by(field_mm)} mm, and outlining needs at least {_by(MIN_FIELD_MM)} mm, and at most "
            f"{MAX_FIELD_MM:g} mm each way."
        )


def _by(lengths_mm: Array) -> str:
    return " by ".join(f"{length:.3g}" for length in lengths_mm)


def evened(scan: Volume, spacing_mm: Array = SPACING_MM) -> Volume:
    """Each voxel as a multiple of the mean around it, which takes out the glare of a coil."""
    scan = resample(scale_intensity(scan), spacing_mm)
    coarse = resample(scan, np.full(3, SHADING_MM / 3))
    shading = ndimage.gaussian_filter(coarse.voxels, SHADING_MM / coarse.spacing_mm[::-1])
    shading = resize(Volume(shading, coarse.ijk_to_ras), np.array(scan.voxels.shape[::-1])).voxels
    return Volume(scan.voxels / (shading + 0.01), scan.ijk_to_ras)


def network_levels(evened_voxels: Array) -> Array:
    return np.log(evened_voxels + np.float32(0.25))


def upright(scan: Volume) -> Volume:
    """The scan's own slices on a grid that the network takes, turned in their plane until i is level."""
    normal = unit(np.cross(*scan.ijk_to_ras[:3, :2].T))
    right = unit(np.cross([0.0, 1.0, 0.0], normal))
    matrix = scan.ijk_to_ras.copy()
    matrix[:3, :2] = np.transpose([right, np.cross(normal, right)]) * scan.spacing_mm[:2]
    own_sizes = np.array(scan.voxels.shape[::-1])
    sizes = np.minimum(-(-own_sizes // SIZE_STEPS) * SIZE_STEPS, MAX_SIZES)
    # A whole voxel stays in the middle, so a scan that needs no turn is not blurred.
    matrix[:3, 3] = scan.to_ras(own_sizes // 2) - matrix[:3, :3] @ (sizes // 2)
    return resample_onto(scan, Volume(np.empty(sizes[::-1], np.uint8), matrix))
