"""Finds where bright rods cross the slices of a scan, and joins those spots into lines."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array, unit
from needlekit.errors import InputError
from needlekit.volume import Volume

SLAB_MM = 2.0
SPOTS_PER_SLICE = 30
LEAST_SIGNAL_TO_NOISE = 5.0
STEEPEST_ROD_DEG = 65
LINE_TOLERANCE_MM = 1.5
LEAST_SPOTS_IN_LINE = 3
MOST_LINES = 24


@dataclass(frozen=True, eq=False)
class Spots:
    centres_ras: Array
    slice_indices: Array
    slice_normal_ras: Array


def cross_sections(scan: Volume, rod_diameter_mm: float, along: int) -> Volume:
    """The scan with its voxel axis `along` as k, and no finer than the rods need."""
    if not np.isfinite(scan.voxels).all():
        raise InputError("The scan has voxels that are not numbers.")
    order = [axis for axis in range(3) if axis != along] + [along]
    voxels = scan.voxels.T.transpose(order).T
    wanted_mm = [rod_diameter_mm / 6, rod_diameter_mm / 6, SLAB_MM]
    bins = np.clip((wanted_mm / scan.spacing_mm[order] + 1e-3).astype(int), 1, voxels.shape[::-1])
    (i, j, k), (bin_i, bin_j, bin_k) = voxels.shape[::-1] // bins, bins
    blocks = voxels[: k * bin_k, : j * bin_j, : i * bin_i].reshape(k, bin_k, j, bin_j, i, bin_i)
    binned_to_ijk = np.diag([*bins, 1.0])
    binned_to_ijk[:3, 3] = (bins - 1) / 2
    return Volume(blocks.mean(axis=(1, 3, 5), dtype=np.float32), scan.ijk_to_ras[:, [*order, 3]] @ binned_to_ijk)


def find_spots(scan: Volume, rod_diameter_mm: float, along: int) -> Spots:
    """In the slices across the scan's voxel axis `along`."""
    slices = cross_sections(scan, rod_diameter_mm, along)
    pixel_mm = slices.spacing_mm[1::-1]
    found = [_spots_in_slice(image, rod_diameter_mm / pixel_mm) for image in slices.voxels]
    indices = np.repeat(np.arange(len(found)), [len(spots) for spots in found])
    centres_ras = slices.to_ras(np.column_stack([np.vstack(found)[:, ::-1], indices]))
    return Spots(centres_ras, indices, unit(np.cross(*slices.ijk_to_ras[:3, :2].T)))


def _spots_in_slice(image: Array, diameter_px: Array) -> Array:
    """The centres (row, column) of bright spots with darkness all round. A thigh has no such spots."""
    smooth = ndimage.gaussian_filter(image, diameter_px / 5, truncate=3)
    peaks = np.argwhere(smooth == ndimage.maximum_filter(smooth, 2 * (diameter_px // 2).astype(int) + 1))
    peaks = peaks[smooth[tuple(peaks.T)] > smooth.min()]
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring_px = 1.15 * diameter_px * np.column_stack([np.cos(angles), np.sin(angles)])
    ring = _read(smooth, peaks[:, None] + ring_px)
    floor = np.median(ring, axis=1)
    height = smooth[tuple(peaks.T)] - floor
    noise = 1.4826 * np.median(np.abs(ring - floor[:, None]), axis=1)
    alone = (ring.max(axis=1) - floor < 0.5 * height) & (height > LEAST_SIGNAL_TO_NOISE * noise)
    chosen = np.flatnonzero(alone)[np.argsort(-height[alone])[:SPOTS_PER_SLICE]]

    # The centroid of what is above half height, whose brightness is capped so that shading does not pull it.
    steps = np.linspace(-1, 1, 21)
    disc = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    disc_px = disc[np.linalg.norm(disc, axis=1) <= 1] * diameter_px
    window = peaks[chosen, None] + disc_px
    values = _read(ndimage.gaussian_filter(image, diameter_px / 12), window)
    weights = np.clip((values - floor[chosen, None]) / height[chosen, None] - 0.35, 1e-9, 0.35)
    return np.einsum("sw,swc->sc", weights, window) / weights.sum(axis=1, keepdims=True)


def _read(image: Array, points_px: Array) -> Array:
    return ndimage.map_coordinates(image, np.moveaxis(points_px, -1, 0), order=1, mode="nearest")


def join_into_lines(spots: Spots) -> tuple[Array, Array]:
    """A point on each line of spots and its direction, the longest first."""
    centres, slices = spots.centres_ras, spots.slice_indices
    first, second = np.nonzero(np.isin(slices[None] - slices[:, None], (2, 4)))
    directions = unit(centres[second] - centres[first])
    upright = np.abs(directions @ spots.slice_normal_ras) > np.cos(np.radians(STEEPEST_ROD_DEG))
    first, directions = first[upright], directions[upright]
    along = directions @ centres.T - np.sum(directions * centres[first], axis=1, keepdims=True)
    squared_mm = np.sum((centres[:, None] - centres) ** 2, axis=-1)
    members = squared_mm[first] - along**2 < LINE_TOLERANCE_MM**2

    points: list[Array] = []
    axes: list[Array] = []
    while len(members) and len(points) < MOST_LINES:
        line = members[np.argmax(members.sum(axis=1))].copy()
        if line.sum() < LEAST_SPOTS_IN_LINE:
            break
        points.append(centres[line].mean(axis=0))
        axes.append(np.linalg.svd(centres[line] - points[-1], full_matrices=False)[2][0])
        members[:, line] = False
    return np.reshape(points, (-1, 3)), np.reshape(axes, (-1, 3))
