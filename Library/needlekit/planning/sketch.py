"""A rough gland and lesion, for planning on a scan that has no segmentation."""

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.planning.segmentation_files import Colour
from needlekit.volume import Volume

GLAND: tuple[str, Colour] = ("Prostate (sketch)", (0.45, 0.72, 0.50))
LESION: tuple[str, Colour] = ("Lesion (sketch)", (0.90, 0.15, 0.15))
SPACING_MM = 0.5
URETHRA_RADIUS_MM, RECTUM_RADIUS_MM = 3.0, 13.0
BEYOND_CLICKS_MM = 12.0
"""An organ that is drawn through some points goes on past the first and the last."""


def ellipsoid(centre_ras: ArrayLike, diameters_mm: ArrayLike, axes_ras: Array | None = None) -> Volume:
    """A mask on a grid along R, A and S whose points are multiples of `SPACING_MM`. `axes_ras` has an axis a column."""
    centre_ras, radii_mm = np.asarray(centre_ras, float), np.broadcast_to(diameters_mm, 3) / 2
    if not np.isfinite(centre_ras).all():
        raise InputError(f"A sketch's centre must be finite, not {centre_ras.tolist()}.")
    for radius_mm in radii_mm:
        check_range("A sketch's width", round(2 * radius_mm, 1), 2, 120, "mm")
    semi_axes = (np.eye(3) if axes_ras is None else axes_ras) * radii_mm
    reach_mm = np.linalg.norm(semi_axes, axis=1)
    first, last = np.floor((centre_ras - reach_mm) / SPACING_MM), np.ceil((centre_ras + reach_mm) / SPACING_MM)
    ijk_to_ras = np.diag([SPACING_MM] * 3 + [1.0])
    ijk_to_ras[:3, 3] = first * SPACING_MM
    r, a, s = (
        (np.arange(start, end + 1) * SPACING_MM - at).astype(np.float32)
        for start, end, at in zip(first, last, centre_ras, strict=True)
    )
    rows = np.linalg.inv(semi_axes).tolist()
    squared = sum((x * r + y * a[:, None] + z * s[:, None, None]) ** 2 for x, y, z in rows)
    return Volume(np.less_equal(squared, 1), ijk_to_ras)


def tube(points_ras: Array, radius_mm: float) -> Volume:
    """Through the points, in order from the feet up."""
    points_ras = points_ras[np.argsort(points_ras[:, 2])]
    check_range("The height between the clicks", float(np.ptp(points_ras[:, 2])), 5, 120, "mm")
    heights_mm = np.arange(points_ras[0, 2] - BEYOND_CLICKS_MM, points_ras[-1, 2] + BEYOND_CLICKS_MM, 2 * SPACING_MM)
    centres_mm = np.column_stack([np.interp(heights_mm, points_ras[:, 2], points_ras[:, axis]) for axis in (0, 1)])
    first_mm, last_mm = centres_mm.min(axis=0) - radius_mm, centres_mm.max(axis=0) + radius_mm
    check_range("The width between the clicks", float((last_mm - first_mm).max()), 0, 120, "mm")
    r, a = (np.arange(first, last + SPACING_MM, SPACING_MM) for first, last in zip(first_mm, last_mm, strict=True))
    squared = (r - centres_mm[:, :1, None]) ** 2 + (a[:, None] - centres_mm[:, 1:, None]) ** 2
    ijk_to_ras = np.diag([SPACING_MM, SPACING_MM, 2 * SPACING_MM, 1.0])
    ijk_to_ras[:3, 3] = *first_mm, heights_mm[0]
    return Volume(squared <= radius_mm**2, ijk_to_ras)


def lesion_between(edges_ras: Array) -> tuple[str, Colour, Volume]:
    return "Lesion", LESION[1], ellipsoid(edges_ras.mean(axis=0), np.linalg.norm(edges_ras[1] - edges_ras[0]))


def urethra_through(centres_ras: Array) -> tuple[str, Colour, Volume]:
    return "Urethra", (1.0, 0.85, 0.1), tube(centres_ras, URETHRA_RADIUS_MM)


def rectum_behind(front_wall_ras: Array) -> tuple[str, Colour, Volume]:
    return "Rectum", (0.65, 0.45, 0.6), tube(front_wall_ras - [0, RECTUM_RADIUS_MM, 0], RECTUM_RADIUS_MM)


def overlay(masks: list[Volume]) -> Volume:
    """One label image of masks from `ellipsoid`, numbered from 1, with later ones on top."""
    firsts = np.array([np.rint(mask.ijk_to_ras[2::-1, 3] / SPACING_MM) for mask in masks], int)
    ends = firsts + [mask.voxels.shape for mask in masks]
    corner = firsts.min(axis=0)
    check_range("The distance across the sketches", (ends.max(axis=0) - corner).max() * SPACING_MM, 0, 200, "mm")
    labels = np.zeros(ends.max(axis=0) - corner, np.uint8)
    for label, (mask, first, end) in enumerate(zip(masks, firsts - corner, ends - corner, strict=True), 1):
        labels[tuple(map(slice, first, end))][mask.voxels] = label
    ijk_to_ras = masks[0].ijk_to_ras.copy()
    ijk_to_ras[:3, 3] = corner[::-1] * SPACING_MM
    return Volume(labels, ijk_to_ras)
