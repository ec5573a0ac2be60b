"""How far a frame's fit may be off where it matters: at the gland, far beyond the rods."""

import numpy as np

from needlekit.arrays import Array, frame_along
from needlekit.procedure.frame import Frame
from needlekit.procedure.template import GLAND_DEPTH_MM

# How the error of a cross-section's centre divides, as relative variances. The fit's residual sets the scale.
OWN_NOISE = 1.0
WHOLE_ROD = 4.0
ALONG_ROD, ALONG_ROD_MM = 4.0, 10.0
WHOLE_SLICE, WHOLE_SLICE_MM = 1.0, 6.0
REVEALING_SPAN_MM = 15.0
"""If less of the rods is scanned, a drift from slice to slice looks like a turn, and the residual hides it."""
GRID_CORNERS_MM = 35.0 * np.array([[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]])


def span_mm(frame: Frame, spots_mm: Array) -> float:
    """The length over which a typical rod is seen."""
    rods, heights_mm = frame.nearest_rods(spots_mm)[1], spots_mm @ frame.axis
    return float(np.median([np.ptp(heights_mm[rods == rod]) for rod in np.unique(rods)]))


def error95_at_gland_mm(frame: Frame, spots_mm: Array) -> float:
    """The 95% radius across the holes, at the worst corner of the grid. The spots are in the frame's coordinates."""
    covariance = _pose_covariance(frame, spots_mm)
    across = np.eye(3)[:2]
    radii_mm = []
    for point_mm in frame.face_centre_mm + GRID_CORNERS_MM + [0, 0, GLAND_DEPTH_MM]:
        moves = np.hstack([np.cross(point_mm, across), across])
        narrow, wide = np.linalg.eigvalsh(moves @ covariance @ moves.T)
        # Between the 95% points of chi-squared with one degree of freedom (a flat ellipse) and with two (a circle).
        radii_mm.append(np.sqrt(3.84 * wide + 2.15 * narrow**2 / max(wide, 1e-12)))
    return float(max(radii_mm) * max(1, REVEALING_SPAN_MM / span_mm(frame, spots_mm)))


def _pose_covariance(frame: Frame, spots_mm: Array) -> Array:
    """The covariance of the fitted turn and shift. Neighbouring cross-sections share most of their error."""
    offsets, rods = frame.nearest_rods(spots_mm)
    across = np.array([frame_along(direction)[:2] for direction in frame.directions])[rods]
    jacobian = np.concatenate([np.cross(spots_mm[:, None], across), across], axis=-1).reshape(-1, 6)
    heights_mm = spots_mm @ frame.axis
    apart_mm = np.abs(heights_mm[:, None] - heights_mm)
    shared = (
        OWN_NOISE * np.eye(len(rods))
        + (rods[:, None] == rods) * (WHOLE_ROD + ALONG_ROD * np.exp(-apart_mm / ALONG_ROD_MM))
        + WHOLE_SLICE * np.exp(-0.5 * (apart_mm / WHOLE_SLICE_MM) ** 2)
    )
    errors = np.kron(shared, np.ones((2, 2))) * (across.reshape(-1, 3) @ across.reshape(-1, 3).T)
    solution = np.linalg.solve(jacobian.T @ jacobian, jacobian.T)
    carried = solution @ errors
    # The fit absorbs part of the error, and the more so the shorter the scan: only the rest shows as its residual.
    unabsorbed = np.trace(errors) - np.sum(carried * jacobian.T)
    return carried @ solution.T * np.sum(offsets**2) / unabsorbed
