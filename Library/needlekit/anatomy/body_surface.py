"""The patient's skin, from a scan or from a segment. Where the scan cuts the body off there is none."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.anatomy.segments import LabelLayer
from needlekit.arrays import Array, Progress, no_progress, unit
from needlekit.errors import InputError
from needlekit.resampling import resample, resample_onto
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

GRID_MM = 3.0
TISSUE_SHARE = 0.12
"""Tissue is brighter than this share of the scan's 99th percentile. Suppressed fat is too, and air is not."""
AIR_SHARE = 0.17
"""Air is darker than this share of what lies just under the skin. Muscle beside fat is not."""
AIR_MM = np.array([3.0, 4.5, 6.0])
"""A point is skin only if the scan shows air at these distances outside it."""
SMALLEST_BODY_SHARE = 0.02
"""A piece that is smaller than this share of the largest is noise, a marker or a cable."""
SMALLEST_PATCH_MM2 = 900.0
MAX_HEADWARD = 0.5
"""The limit on the superior component of a patch's mean normal.

A patch that faces the head more than this is the diaphragm, in a scan that ends within the lung.
"""
MASKED_SHARE, MEASURED_SHARE = 0.25, 0.2
"""Whether zeros are air or padding.

They are air if at least the first share of the scan is zero, and less than the second share of the air next to the skin
has any noise. Otherwise they are padding, where nothing was measured.
"""
SHARP_MM, SHARP_SHARE = 2.0, 0.22
"""At this distance outside the skin, or one voxel if that is more, the signal must be below this share.

The edge of a saturation band fades more slowly.
"""
CLEAR_SHARE = 0.5
"""At least this share of a piece of the body's border must look like skin.

Next to a saturation band or far from the coil, only a few bright places do.
"""
PROFILE_MM = np.arange(7.0, -8, -1)
"""Along the normal, from outside to inside."""
NO_SKIN = (
    "No skin is in view: the body fills the scan, or its edge is dark. Scan a wider field with no saturation band,"
    " or choose the entry yourself."
)


@dataclass(frozen=True, eq=False)
class BodySurface:
    points_ras: Array
    """About `GRID_MM` apart."""
    normals_ras: Array
    """Outward."""

    @property
    def outside_ras(self) -> Array:
        """[point, distance, 3]"""
        return self.points_ras[:, None] + AIR_MM[:, None] * self.normals_ras[:, None]

    def height_mm(self, point_ras: Array) -> float:
        """A point's height above the nearest skin, which is negative inside the body. It is 0 if there is no skin."""
        if not len(offsets_ras := point_ras - self.points_ras):
            return 0.0
        nearest = np.argmin(np.sum(offsets_ras**2, axis=1))
        return float(offsets_ras[nearest] @ self.normals_ras[nearest])

    def only(self, kept: Array) -> "BodySurface":
        return BodySurface(self.points_ras[kept], self.normals_ras[kept])


NO_SURFACE = BodySurface(np.zeros((0, 3)), np.zeros((0, 3)))


@one_blas_thread
def surface_in_scan(scan: Volume, progress: Progress = no_progress) -> BodySurface:
    progress(0.0, "Finding the skin")
    image = Volume(np.nan_to_num(scan.voxels.astype(np.float32)), scan.ijk_to_ras)
    coarse = resample(image, np.maximum(image.spacing_mm, GRID_MM))
    grid = _grid_round(coarse)
    values, bright = resample_onto(coarse, grid, None).voxels, np.percentile(coarse.voxels, 99)
    body = _large_pieces(ndimage.binary_opening(values > TISSUE_SHARE * bright, np.ones((1, 2, 2))))
    # Lung and bowel gas are as dark as air, and may reach the scan's edge. They have tissue on two sides.
    body |= _flanked(body, 1) | _flanked(body, 2)
    border = _border(grid, body)
    surface = _at_edge(image, border, TISSUE_SHARE * bright)
    outside = image.sample(surface.outside_ras, np.inf, nearest=True)
    under = image.sample(2 * surface.points_ras[:, None] - surface.outside_ras + 2 * surface.normals_ras[:, None])
    is_air = outside.mean(axis=1) < np.minimum(AIR_SHARE * under.mean(axis=1), TISSUE_SHARE * bright)
    is_air &= _is_sharp(image, surface, under.max(axis=1), grid)
    is_measured = is_air & outside[:, 1:].all(axis=1)
    is_masked = np.mean(coarse.voxels == 0) >= MASKED_SHARE and is_measured.sum() < MEASURED_SHARE * is_air.sum()
    beyond = image.sample(border.outside_ras[:, -1] + GRID_MM * border.normals_ras, np.inf, nearest=True)
    in_view = border.only(np.isfinite(beyond) & ((beyond != 0) | is_masked))
    surface = _plausible_patches(surface.only(is_air if is_masked else is_measured), in_view, grid)
    if not len(surface.points_ras):
        raise InputError(NO_SKIN)
    return surface


def surface_of_segment(layer: LabelLayer, label: int) -> BodySurface:
    """The skin, from a segment that is either the whole body or the skin as a shell."""
    mask = layer.labels.on_grid(np.pad(layer.labels.voxels == label, 2).astype(np.float32), [-2] * 3)
    coarse = resample(mask, np.maximum(mask.spacing_mm, GRID_MM))
    grid = _grid_round(coarse)
    body = ndimage.binary_fill_holes(resample_onto(coarse, grid).voxels > 0.05, _IN_SLICE)
    surface = _at_edge(mask, _border(grid, body), 0.5)
    return surface.only(layer.grid.holds(surface.outside_ras[:, 0])) if layer.grid else surface


_IN_SLICE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def _grid_round(volume: Volume) -> Volume:
    """A grid that covers the volume along R, A and S, so that its slices are axial however the scan lies."""
    corners_ras = volume.corners_ras
    ijk_to_ras = np.diag([GRID_MM] * 3 + [1])
    ijk_to_ras[:3, 3] = corners_ras.min(axis=0)
    sizes = np.rint(np.ptp(corners_ras, axis=0) / GRID_MM).astype(int) + 1
    return Volume(np.zeros(sizes[::-1], np.uint8), ijk_to_ras)


def _voxels_of(surface: BodySurface, grid: Volume) -> tuple[Array, ...]:
    last = np.subtract(grid.voxels.shape, 1)
    return tuple(np.clip(grid.to_ijk(surface.points_ras)[:, ::-1].round(), 0, last).astype(int).T)


def _is_sharp(image: Volume, surface: BodySurface, signals: Array, grid: Volume) -> Array:
    """Each point is judged with its neighbours, as noise makes some points of a soft edge look sharp."""
    out_mm = np.abs(surface.normals_ras @ image.ijk_to_ras[:3, :3]).max(axis=1, initial=SHARP_MM, keepdims=True)
    is_soft = image.sample(surface.points_ras + out_mm * surface.normals_ras) >= SHARP_SHARE * signals
    votes, where = np.zeros(grid.voxels.shape, np.float32), _voxels_of(surface, grid)
    votes[where] = np.where(is_soft, -2, 1)
    return ~is_soft & (ndimage.uniform_filter(votes, 5)[where] > 0)


def _pieces(grid: Volume, *surfaces: BodySurface) -> list[Array]:
    """For each surface, the number of the connected piece that each of its points lies in."""
    marked, places = np.zeros(grid.voxels.shape, bool), [_voxels_of(each, grid) for each in surfaces]
    for where in places:
        marked[where] = True
    pieces = ndimage.label(marked, np.ones((3, 3, 3)))[0]
    return [pieces[where] for where in places]


def _plausible_patches(surface: BodySurface, border: BodySurface, grid: Volume) -> BodySurface:
    """Drop patches that are small, face the head, or are little of their piece of `border`, the body's outline."""
    clear, possible = _pieces(grid, surface, border)
    shares = np.bincount(clear)[clear] / np.bincount(possible, minlength=clear.max(initial=0) + 1)[clear].clip(1)
    (patches,) = _pieces(grid, surface)
    sizes, headward = np.bincount(patches), np.bincount(patches, surface.normals_ras[:, 2])
    is_plausible = (sizes * GRID_MM**2 >= SMALLEST_PATCH_MM2) & (headward < MAX_HEADWARD * sizes)
    return surface.only(is_plausible[patches] & (shares >= CLEAR_SHARE))


def _large_pieces(mask: Array) -> Array:
    pieces = ndimage.label(mask)[0]
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    return (sizes > SMALLEST_BODY_SHARE * sizes.max())[pieces]


def _flanked(mask: Array, axis: int) -> Array:
    """The voxels that have the mask on both sides along an axis."""
    before, after = (np.logical_or.accumulate(each, axis) for each in (mask, np.flip(mask, axis)))
    return before & np.flip(after, axis)


def _border(grid: Volume, body: Array) -> BodySurface:
    """The body's voxels that touch air."""
    where = np.nonzero(body & ndimage.binary_dilation(~body))
    smooth = ndimage.gaussian_filter(body.astype(np.float32), 1.5, mode="nearest", truncate=3)
    slopes = np.column_stack([ndimage.correlate1d(smooth, [1, 0, -1], axis)[where] for axis in (2, 1, 0)])
    is_sloped = np.linalg.norm(slopes, axis=1) > 0.02
    return BodySurface(grid.to_ras(np.column_stack(where[::-1]))[is_sloped], unit(slopes[is_sloped]))


def _at_edge(image: Volume, border: BodySurface, level: float) -> BodySurface:
    """Each point, moved along its normal to the edge in the image."""
    points_ras, normals_ras = border.points_ras, border.normals_ras
    profiles = image.sample(points_ras[:, None] + PROFILE_MM[:, None] * normals_ras[:, None])
    halves = profiles.max(axis=1, initial=0) / 2
    steps, rows = np.argmax(profiles > halves[:, None], axis=1), np.arange(len(profiles))
    # What was only filled in, as across a fold, has no edge of its own.
    has_edge = (steps > 0) & (2 * halves > level)
    outer, inner = profiles[rows, steps - 1][has_edge], profiles[rows, steps][has_edge]
    out_mm = PROFILE_MM[steps[has_edge]] + (inner - halves[has_edge]) / (inner - outer)
    points_ras, normals_ras = points_ras[has_edge], normals_ras[has_edge]
    return BodySurface((points_ras + out_mm[:, None] * normals_ras).astype(np.float32), normals_ras.astype(np.float32))
