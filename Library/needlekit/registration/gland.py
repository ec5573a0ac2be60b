"""How far the gland has moved since the planning scan: a rigid registration of its region alone."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.errors import InputError, check_range
from needlekit.registration.pose import matrix_in_ras, turn_deg
from needlekit.volume import LPS_TO_RAS, Volume

USUAL_RADII_MM = np.array([25.0, 20.0, 22.0])
GRID_MM = 1.5
MARGIN_MM = 3.0
SEARCH_MM = 21.0
GREATEST_TURN_DEG = 15.0
LEAST_COVERED_MM = 12.0
LEAST_MATCH = 0.6
LEAST_GAIN_FROM_TURN = 0.01


@dataclass(frozen=True, eq=False)
class GlandRegion:
    """An ellipsoid along the world's axes, in the planning scan."""

    centre_ras: Array
    radii_mm: Array

    def __post_init__(self) -> None:
        check_range("The gland's distance from the origin", float(np.linalg.norm(self.centre_ras)), 0, 1e4, "mm")
        for radius_mm in self.radii_mm:
            check_range("The gland's radius", radius_mm, 8, 70, "mm")

    @classmethod
    def around(cls, points_ras: Array) -> "GlandRegion":
        return cls(
            (points_ras.min(axis=0) + points_ras.max(axis=0)) / 2, np.clip(np.ptp(points_ras, axis=0) / 2, 12, 60)
        )

    def part_of(self, planning: Volume) -> Volume:
        """All of the planning scan that a registration reads."""
        return _cropped(planning, self.centre_ras, self.radii_mm + MARGIN_MM + GRID_MM)


@dataclass(frozen=True, eq=False)
class GlandMotion:
    planning_to_scan: Array
    """Carries targets and segments from the planning scan to where they are now."""
    shift_ras: Array
    match: float
    """The correlation of the two scans' detail in the region, once aligned."""

    @property
    def sentence(self) -> str:
        words = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
        parts = [f"{abs(mm):.1f} {pair[int(mm > 0)]}" for mm, pair in zip(self.shift_ras, words, strict=True)]
        turn = turn_deg(self.planning_to_scan)
        turned = f" and turned {turn:.0f}°" if turn >= 0.5 else ""
        return f"The gland has moved {np.linalg.norm(self.shift_ras):.1f} mm ({', '.join(parts)}){turned}."


def register_gland(
    planning: Volume, scan: Volume, region: GlandRegion, progress: Progress = no_progress
) -> GlandMotion:
    progress(0.0, "Registering the gland")
    radii_mm = region.radii_mm + MARGIN_MM
    fixed, known = _detail(planning, region.centre_ras, radii_mm)
    moving, seen = _detail(scan, region.centre_ras, radii_mm + SEARCH_MM)
    points = fixed.to_ras(np.indices(known.shape)[::-1].transpose(1, 2, 3, 0))
    inside = known & (np.linalg.norm((points - region.centre_ras) / radii_mm, axis=-1) <= 1)
    if inside.sum() < 500:
        raise InputError("The gland's region is not in the planning scan.")

    def match(matrix: Array) -> float:
        ijk = moving.to_ijk(transform_points(matrix, points[inside])).T[::-1]
        valid = ndimage.map_coordinates(seen, ijk, order=0)
        return float(
            np.corrcoef(fixed.voxels[inside][valid], ndimage.map_coordinates(moving.voxels, ijk, order=1)[valid])[0, 1]
        )

    shift = sitk.TranslationTransform(3, (LPS_TO_RAS[:3, :3] @ _coarse_shift(fixed, inside, moving, seen)).tolist())
    images = [volume.to_sitk() for volume in (fixed, moving, _mask(inside, fixed), _mask(seen, moving))]
    _optimise(shift, *images)
    turn = sitk.Euler3DTransform((LPS_TO_RAS[:3, :3] @ region.centre_ras).tolist(), 0, 0, 0, shift.GetOffset())
    _optimise(turn, *images)
    shifted, turned = matrix_in_ras(shift), matrix_in_ras(turn)
    # A gland is nearly round, so a turn is believed only where it clearly fits better.
    believed = match(turned) > match(shifted) + LEAST_GAIN_FROM_TURN and turn_deg(turned) < GREATEST_TURN_DEG
    matrix = turned if believed else shifted
    motion = GlandMotion(matrix, transform_points(matrix, region.centre_ras) - region.centre_ras, match(matrix))
    if not motion.match >= LEAST_MATCH or np.abs(motion.shift_ras).max() > SEARCH_MM - GRID_MM:
        raise InputError(
            f"The gland could not be matched to the planning scan within {SEARCH_MM - GRID_MM:.0f} mm "
            f"(correlation {motion.match:.2f}, and {LEAST_MATCH} is needed)."
        )
    return motion


def _cropped(scan: Volume, centre_ras: Array, half_size_mm: Array) -> Volume:
    """The voxels in and next to a box along the world's axes."""
    return scan.cropped(centre_ras + (half_size_mm + 2 * GRID_MM) * np.array(list(product((-1, 1), repeat=3))), 0)


def _mask(voxels: Array, like: Volume) -> Volume:
    return Volume(voxels.astype(np.uint8), like.ijk_to_ras)


def _detail(scan: Volume, centre_ras: Array, half_size_mm: Array) -> tuple[Volume, Array]:
    """The scan on a grid along the world's axes, without its shading, and where on that grid it has data."""
    half = np.ceil(half_size_mm / GRID_MM - 1e-6).astype(int)
    ijk_to_ras = np.diag([GRID_MM] * 3 + [1.0])
    ijk_to_ras[:3, 3] = centre_ras - half * GRID_MM
    grid = Volume(np.zeros(2 * half[::-1] + 1, np.float32), ijk_to_ras)
    scan = _cropped(scan, centre_ras, half * GRID_MM)
    blurred = ndimage.uniform_filter(
        scan.voxels, np.maximum(GRID_MM // scan.spacing_mm[::-1], 1) // 2 * 2 + 1, np.float32
    )
    image = sitk.Resample(Volume(blurred, scan.ijk_to_ras).to_sitk(), grid.to_sitk(), defaultPixelValue=np.nan)
    voxels = sitk.GetArrayFromImage(image)
    known = np.isfinite(voxels)
    voxels[~known] = 0
    voxels /= np.abs(voxels).max() or 1  # Each scan may have its own unit of intensity.

    def local_mean(sigma_mm: float) -> Array:
        weight = ndimage.gaussian_filter(known.astype(np.float32), sigma_mm / GRID_MM, truncate=2.5)
        return ndimage.gaussian_filter(voxels, sigma_mm / GRID_MM, truncate=2.5) / np.maximum(weight, 1e-3)

    return Volume((local_mean(1.0) - local_mean(7.0)) * known, ijk_to_ras), known


def _coarse_shift(fixed: Volume, inside: Array, moving: Volume, seen: Array) -> Array:
    """The whole-voxel shift of best correlation, among all in reach: the optimiser alone stops at the nearest."""

    def sliding(image: Array, pattern: Array) -> Array:
        # scipy.signal.correlate does this too, but takes half a second to import.
        size = [fft.next_fast_len(length, real=True) for length in image.shape]
        spectra = [fft.rfftn(each.astype(np.float32), size) for each in (image, pattern)]
        whole_overlap = tuple(map(slice, np.subtract(image.shape, pattern.shape) + 1))
        return fft.irfftn(spectra[0] * spectra[1].conj(), size)[whole_overlap]

    pattern = fixed.voxels * inside
    overlap = sliding(seen, inside)
    widest_section = max(inside.sum(axis=axes).max() for axes in ((0, 1), (0, 2), (1, 2)))
    if overlap.max() < min(widest_section * LEAST_COVERED_MM / GRID_MM, inside.sum()) * 0.8:
        raise InputError(
            f"The scan covers too little of the gland to register it: {LEAST_COVERED_MM:.0f} mm are needed."
        )
    energy = sliding(moving.voxels**2, inside) * sliding(seen, pattern**2)
    if not energy.max() > 1e-6:
        raise InputError("The gland's region is blank in one of the scans.")
    correlation = sliding(moving.voxels, pattern) / np.sqrt(np.maximum(energy, 1e-6 * energy.max()))
    best = np.unravel_index(np.argmax(np.where(overlap > 0.6 * overlap.max(), correlation, -1)), overlap.shape)
    return moving.to_ras(best[::-1]) - fixed.to_ras([0, 0, 0])


def _optimise(
    transform: sitk.Transform, fixed: sitk.Image, moving: sitk.Image, inside: sitk.Image, seen: sitk.Image
) -> None:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(inside)
    method.SetMetricMovingMask(seen)
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(min(1.0, 16_000 / fixed.GetNumberOfPixels()), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(0.7, 0.03, 30, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform)
    method.SetNumberOfWorkUnits(1)  # The order of summing would otherwise change the last digits.
    method.Execute(fixed, moving)
