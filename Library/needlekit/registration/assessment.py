"""Whether a fitted field can be trusted, and how far off it may be at each place."""

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array, transform_points, unit
from needlekit.errors import InputError
from needlekit.registration.comparison import Agreement, ScanPair
from needlekit.registration.field import Field
from needlekit.registration.pose import nearest_rigid
from needlekit.registration.search import centrality
from needlekit.registration.separable import along_axes, blur
from needlekit.registration.warp import ERROR_PER_MM_UNSEEN, Warp
from needlekit.volume import Volume

GLAND_RADIUS_MM = 35.0
MIN_OVERLAP_CC = 60.0
MATCH_RADIUS_MM = 45.0
MIN_MATCH, MIN_MATCH_ACROSS = 0.38, 0.30
"""The correlation that is needed, for parallel slices and for slices that cross, which share less detail."""
MIN_ERROR_MM = 3.0
"""No smaller error is stated, since tests on separate scans of one man support none: see benchmarks/registration.py."""
GOOD_MATCH = 0.5
ERROR_PER_MISMATCH_MM = 25.0


def assessed(field: Field, comparison: ScanPair, earlier: Volume, today: Volume) -> Warp:
    """The warp with its errors. It is refused if the scans do not agree well enough to trust it."""
    grid, displacement_mm = comparison.grid, field.displacement_mm(comparison.grid)
    # Any two men's organs can be bent into line, but not their fine texture, which the fit hardly uses.
    agreement = comparison.at(field.pose, displacement_mm, window_steps=1.0)
    if agreement.known.sum() * np.prod(grid.spacing_mm) < MIN_OVERLAP_CC * 1000:
        raise InputError("The two scans have too little in common to register them. Check that both show the gland.")
    middle = comparison.points_ras[agreement.known].mean(axis=0)
    match = agreement.correlation(centrality(grid, middle, MATCH_RADIUS_MM))
    needed = _least_match(earlier, today, field.pose)
    if not match >= needed:
        raise InputError(
            f"The scans do not match (correlation {np.floor(100 * match) / 100:.2f}, and {needed:.2f} is needed). "
            "Check that both are T2 scans of the same man's prostate. If they are, add landmarks."
        )
    near = np.linalg.norm(comparison.points_ras - middle, axis=-1) < GLAND_RADIUS_MM
    today_ras = comparison.points_ras[near]
    earlier_ras = transform_points(field.pose, today_ras + displacement_mm[:, near].T)
    rigid = nearest_rigid(earlier_ras, today_ras)
    return Warp(
        rigid=rigid,
        centre_ras=middle,
        pose=field.pose,
        coefficients_mm=field.coefficients_mm,
        errors=_errors(field, grid, agreement),
        today_shape=np.array(today.voxels.shape),
        today_ijk_to_ras=today.ijk_to_ras,
        deformation_mm=float(np.linalg.norm(transform_points(rigid, earlier_ras) - today_ras, axis=1).max()),
        match=match,
    )


def _errors(field: Field, grid: Volume, agreement: Agreement) -> Volume:
    """The 95% error at each node. It is larger where the scans disagree, and beyond what both of them show."""
    to_nodes = [matrix.T for matrix in field.basis(grid)]
    today, earlier = agreement.today, agreement.earlier
    sums = along_axes(to_nodes, np.stack([today * earlier, today**2, earlier**2, agreement.known], dtype=np.float32))
    seen = sums[3] * np.prod(grid.spacing_mm / field.nodes.spacing_mm) > 0.4
    both, today_energy, earlier_energy = along_axes(blur(field.nodes, 4.0), sums[:3])
    match = both / np.sqrt(today_energy * earlier_energy + 1e-9)
    unseen_mm, nearest = ndimage.distance_transform_edt(~seen, field.nodes.spacing_mm[::-1], return_indices=True)
    errors_mm = MIN_ERROR_MM + ERROR_PER_MISMATCH_MM * np.maximum(GOOD_MATCH - match[tuple(nearest)], 0)
    return Volume((errors_mm + ERROR_PER_MM_UNSEEN * unseen_mm).astype(np.float32), field.nodes.ijk_to_ras)


def _least_match(earlier: Volume, today: Volume, pose: Array) -> float:
    if any(scan.spacing_mm.max() < 2 * scan.spacing_mm.min() for scan in (earlier, today)):
        return MIN_MATCH
    earlier_normal, today_normal = (unit(scan.ijk_to_ras[:3, scan.spacing_mm.argmax()]) for scan in (earlier, today))
    parallel = float(earlier_normal @ pose[:3, :3] @ today_normal) ** 2
    return MIN_MATCH_ACROSS + parallel * (MIN_MATCH - MIN_MATCH_ACROSS)
