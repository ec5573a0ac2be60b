"""Rigid matching of a patch of one scan to another scan, by the correlation of their detail."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from needlekit.arrays import Array, transform_points
from needlekit.registration.pose import rigid, turn_about
from needlekit.volume import Volume

FINE_MM, COARSE_MM = 1.5, 3.0
SHADING_MM = 7.0
BLANK = 1e-5
"""Detail that varies by less than this share of the brightest voxel is only rounding."""
MAX_POINTS = 10_000
MAX_STEPS = 30
SETTLED_VOXELS = 0.015


@dataclass(frozen=True, eq=False)
class Match:
    matrix: Array
    correlation: float
    coverage: float
    """The share of the patch that lies in the other scan."""

    @property
    def evidence(self) -> float:
        return float(_evidence(self.correlation, self.coverage))


def _evidence(correlation: Array | float, coverage: Array | float) -> Array:
    """Fisher's z of the correlation, reduced where little of the patch is covered. Small parts match by chance."""
    return np.arctanh(np.clip(correlation, 0, 0.999)) * np.sqrt(np.maximum(coverage, 0))


def cropped(scan: Volume, centre_ras: Array, half_size_mm: Array) -> Volume:
    """The voxels in and next to a box along the world's axes."""
    return scan.cropped(centre_ras + (half_size_mm + 2 * FINE_MM) * np.array(list(product((-1, 1), repeat=3))), 0)


def detail(scan: Volume, centre_ras: Array, half_size_mm: Array, grid_mm: float) -> Volume:
    """The scan on a grid along the world's axes, without its shading. It is NaN where the scan has no data."""
    half = np.ceil(half_size_mm / grid_mm - 1e-6).astype(int)
    ijk_to_ras = np.diag([grid_mm] * 3 + [1.0])
    ijk_to_ras[:3, 3] = centre_ras - half * grid_mm
    grid = Volume(np.zeros(2 * half[::-1] + 1, np.float32), ijk_to_ras)
    scan = cropped(scan, centre_ras, half * grid_mm)
    blurred = ndimage.uniform_filter(
        np.nan_to_num(scan.voxels), np.maximum(grid_mm // scan.spacing_mm[::-1], 1) // 2 * 2 + 1, np.float32
    )
    image = sitk.Resample(Volume(blurred, scan.ijk_to_ras).to_sitk(), grid.to_sitk(), defaultPixelValue=np.nan)
    voxels = sitk.GetArrayFromImage(image)
    known = np.isfinite(voxels)
    voxels[~known] = 0
    voxels /= np.abs(voxels).max() or 1  # Each scan may have its own unit of intensity.

    def local_mean(sigma_mm: float) -> Array:
        weight = ndimage.gaussian_filter(known.astype(np.float32), sigma_mm / grid_mm, truncate=2.5)
        return ndimage.gaussian_filter(voxels, sigma_mm / grid_mm, truncate=2.5) / np.maximum(weight, 1e-3)

    return Volume(np.where(known, local_mean(grid_mm / 1.5) - local_mean(SHADING_MM), np.nan), ijk_to_ras)


def _read(volume: Volume, points_ras: Array) -> Array:
    return ndimage.map_coordinates(volume.voxels, volume.to_ijk(points_ras).T[::-1], order=1, cval=np.nan)


@dataclass(frozen=True, eq=False)
class Patch:
    """An ellipsoid of a scan's detail."""

    image: Volume
    centre_ras: Array
    radii_mm: Array

    @classmethod
    def of(cls, scan: Volume, centre_ras: Array, radii_mm: Array, grid_mm: float) -> "Patch":
        return cls(detail(scan, centre_ras, radii_mm, grid_mm), centre_ras, radii_mm)

    def _holds(self, points_ras: Array) -> Array:
        return np.linalg.norm((points_ras - self.centre_ras) / self.radii_mm, axis=-1) <= 1

    @cached_property
    def inside(self) -> Array:
        points = self.image.to_ras(np.indices(self.image.voxels.shape)[::-1].transpose(1, 2, 3, 0))
        return np.isfinite(self.image.voxels) & self._holds(points)

    @cached_property
    def _samples(self) -> tuple[Array, Array]:
        """Some points of the patch, and a row for each: its value, a 1, and its derivatives by shift and turn."""
        kji = np.argwhere(self.inside)
        kji = kji[np.sort(np.random.default_rng(0).permutation(len(kji))[:MAX_POINTS])]
        points, at = self.image.to_ras(kji[:, ::-1]), tuple(kji.T)
        slopes = np.stack([each[at] for each in np.gradient(self.image.voxels, self.image.spacing_mm[0])[::-1]], -1)
        slopes = np.nan_to_num(slopes)
        turns = np.cross(points - self.centre_ras, slopes)
        return points, np.column_stack([self.image.voxels[at], np.ones(len(kji)), slopes, turns])

    def motion(self, turn_rad: Array, shift_mm: Array) -> Array:
        """A turn about the patch's centre, and then a shift."""
        return turn_about(self.centre_ras, turn_rad, shift_mm)

    def refine(self, other: Volume, matrix: Array, may_turn: bool = True) -> Match:
        """The nearest best match in the other scan's detail, by inverse compositional Gauss-Newton."""
        points, terms = self._samples
        terms = terms if may_turn else terms[:, :5]
        match, settled_mm = Match(matrix, 0.0, 0.0), SETTLED_VOXELS * self.image.spacing_mm[0]
        for _ in range(MAX_STEPS):
            values = _read(other, transform_points(matrix, points))
            seen = np.isfinite(values)
            values, known = values[seen], terms[seen]
            if len(values) < 50 or min(values.std(), known[:, 0].std()) < BLANK:
                break
            match = Match(matrix, float(np.corrcoef(known[:, 0], values)[0, 1]), float(seen.mean()))
            gain, _, *changes = np.linalg.lstsq(known.T @ known, known.T @ values)[0]
            if gain <= 0:
                break
            shift_mm, turn_rad = np.pad(changes, (0, 6 - len(changes))).reshape(2, 3) / gain
            if np.linalg.norm(shift_mm) + np.linalg.norm(turn_rad) * self.radii_mm.max() < settled_mm:
                break
            matrix = matrix @ np.linalg.inv(self.motion(turn_rad, shift_mm))
        return match

    def slide(self, other: Volume, turns_rad: Array, least_coverage: float, count: int) -> Iterator[Match]:
        """For each turn, the best few whole-voxel shifts over all of the other scan's detail."""
        # scipy.signal.correlate does this too, but takes half a second to import.
        size = [fft.next_fast_len(length, real=True) for length in other.voxels.shape]
        grid_mm, values = other.spacing_mm[0], np.nan_to_num(other.voxels)
        spectra = fft.rfftn(np.stack([values, values**2, np.isfinite(other.voxels)]), size, axes=(1, 2, 3))
        half = int(self.radii_mm.max() / grid_mm)
        offsets_mm = grid_mm * (np.indices([2 * half + 1] * 3)[::-1].reshape(3, -1).T - half)
        whole_overlap = (slice(None), *(slice(length - 2 * half) for length in other.voxels.shape))
        for turn_rad in turns_rad:
            points = self.centre_ras + offsets_mm @ rigid(turn_rad, np.zeros(3))[:3, :3]
            pattern = np.where(self._holds(points), _read(self.image, points), np.nan).reshape([2 * half + 1] * 3)
            mask, pattern = np.isfinite(pattern), np.nan_to_num(pattern)
            own = fft.rfftn(np.stack([pattern, pattern**2, mask]), size, axes=(1, 2, 3)).conj()
            sums = fft.irfftn(spectra[[0, 1, 2, 2]] * own[[0, 2, 1, 2]], size, axes=(1, 2, 3))[whole_overlap]
            energy, coverage = sums[1] * sums[2], sums[3] / max(mask.sum(), 1)
            correlation = sums[0] / np.sqrt(np.maximum(energy, 1e-6 * energy.max() + 1e-12))
            evidence = np.where(coverage >= least_coverage, _evidence(correlation, coverage), 0)
            peaks = np.argwhere((evidence == ndimage.maximum_filter(evidence, 3)) & (evidence > 0))
            for kji in peaks[np.argsort(-evidence[tuple(peaks.T)])[:count]]:
                matrix = self.motion(turn_rad, other.to_ras(kji[::-1] + half) - self.centre_ras)
                yield Match(matrix, float(correlation[tuple(kji)]), float(coverage[tuple(kji)]))
