"""The measured forces as a map to plot: the points in bands of force, and a ring round each nodule that was found."""

from itertools import pairwise

import numpy as np

from needlekit.arrays import Array
from needlekit.probing.results import Analysis

X_HEADING, NODULE_HEADING, SATURATED_HEADING = "x (mm)", "Nodule found", "Saturated"
MAX_BANDS = 7
MIN_BAND_IN_NOISES = 2.0
"""A band is at least this many times as wide as the noise, so that noise alone does not look like a peak."""


def force_bands(analysis: Analysis) -> dict[str, Array]:
    """Each band's range in words, from the lowest, with a mask of its points. The bands are even on a log scale."""
    forces = analysis.measured_n
    span = np.log(forces.max() / forces.min())
    count = int(np.clip(span / (MIN_BAND_IN_NOISES * (analysis.noise or 1e-9)), 1, MAX_BANDS))
    edges = np.geomspace(forces.min(), forces.max(), count + 1)
    decimals = max(0, int(np.ceil(-np.log10(max(edges[1] - edges[0], 1e-6 * edges[0]) / 2))))
    bands = np.digitize(forces, edges[1:-1])
    return {
        f"{lower:.{decimals}f} to {upper:.{decimals}f} N": bands == band
        for band, (lower, upper) in enumerate(pairwise(edges))
    }


def force_map_columns(analysis: Analysis) -> dict[str, Array]:
    """A column of x, and a column of y for each band and mark. A y is NaN in the rows that belong to other columns."""
    parts = {name: analysis.points_mm[mask] for name, mask in force_bands(analysis).items()}
    if len(analysis.saturated_mm):
        parts[SATURATED_HEADING] = analysis.saturated_mm
    if analysis.found:
        angles = np.linspace(0, 2 * np.pi, 49)
        ring = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), (0, np.nan)])  # NaN ends a line.
        parts[NODULE_HEADING] = np.vstack([each.centre_mm[:2] + ring * each.diameter_mm / 2 for each in analysis.found])
    x_mm, y_mm = np.vstack(list(parts.values())).T
    owners = np.repeat(list(parts), [len(part) for part in parts.values()])
    return {X_HEADING: x_mm} | {name: np.where(owners == name, y_mm, np.nan) for name in parts}
