"""What could not have been felt: the smallest nodule that these points, with this noise, would have shown."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from needlekit.arrays import Array
from needlekit.probing.forward import Forward
from needlekit.probing.layout import Layout
from needlekit.probing.posterior import Posterior
from needlekit.probing.results import Detectability

DEPTHS_MM = np.arange(2.0, 31.0, 4.0)
DIAMETERS_MM = np.geomspace(2, 25, 6)
NEEDED_LOG_ODDS = 11.0
"""The gain in log likelihood at which a nodule is nearly always found. About 6 pays for not knowing where it is."""
NONE_MM = 99.0
MOST_CELLS = 120


def _cells(layout: Layout) -> tuple[Array, Array]:
    """Local x and y of the centres of cells that tile the probed area."""
    span_mm = np.ptp(layout.local_mm, axis=0) * (1, not layout.is_row)
    width_mm = max(3.0, float(np.sqrt(span_mm.prod() / MOST_CELLS)))
    counts = np.maximum(np.round(span_mm / width_mm), (2, 1))
    x_mm, y_mm = (span * ((np.arange(count) + 0.5) / count - 0.5) for span, count in zip(span_mm, counts, strict=True))
    return x_mm, y_mm


def _hardest_spots(layout: Layout, x_mm: Array, y_mm: Array) -> tuple[Array, Array]:
    """In each cell, the spot furthest from any probed point, and whether the cell lies among the points."""
    within = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 5)] * 2), -1).reshape(-1, 2)
    sizes_mm = (x_mm[1] - x_mm[0], y_mm[1] - y_mm[0] if len(y_mm) > 1 else 0)
    spots = np.stack(np.meshgrid(x_mm, y_mm), -1).reshape(-1, 1, 2) + within * sizes_mm
    gaps_mm = KDTree(layout.local_mm).query(spots)[0]
    among = np.full(len(spots), True)
    if not layout.is_row:
        among = (Delaunay(layout.local_mm).find_simplex(spots) >= 0).mean(1) > 0.5
    return spots[np.arange(len(spots)), gaps_mm.argmax(1)], among | ~among.any()


def _smallest_mm(posterior: Posterior, forward: Forward, spots: Array, contrast: float) -> Array:
    """By depth and spot."""
    background = posterior.problem.background
    left = background.white_data - background.whiten(posterior.rise[None])
    level = background.log_likelihood(left)
    smallest = np.full((len(DEPTHS_MM), len(spots)), np.inf)
    places = np.column_stack([np.tile(spots, (len(DEPTHS_MM), 1)), np.repeat(DEPTHS_MM, len(spots))])
    unfelt, before = np.arange(len(places)), np.full(len(places), np.nan)
    for diameter_mm in DIAMETERS_MM:
        rises = forward.rise(np.column_stack([places[unfelt], np.tile((diameter_mm, contrast), (len(unfelt), 1))]))
        # On average a nodule's rise is unrelated to the noise, so their squares add.
        gain = level - background.log_likelihood(np.hypot(left.astype(np.float32), background.whiten(rises)))
        margin = np.log(np.maximum(gain, 1e-6) / NEEDED_LOG_ODDS)
        felt = margin > 0
        overshoot = np.nan_to_num(margin[felt] / (margin[felt] - before[felt]))
        smallest.flat[unfelt[felt]] = diameter_mm * (DIAMETERS_MM[0] / DIAMETERS_MM[1]) ** overshoot
        unfelt, before = unfelt[~felt], margin[~felt]
        if not len(unfelt):
            break
    return smallest


def detectability(posterior: Posterior, layout: Layout, contrast: float, others: list[Forward]) -> Detectability:
    """If the probe is not known, the worst among it and the `others` that it could have been."""
    x_mm, y_mm = _cells(layout)
    spots, probed = _hardest_spots(layout, x_mm, y_mm)
    smallest = np.max(
        [_smallest_mm(posterior, each, spots, contrast) for each in (posterior.problem.forward, *others)], 0
    )
    typical, everywhere = np.quantile(smallest[:, probed], (0.5, 0.9), axis=1, method="higher")
    voxels = np.minimum(smallest, NONE_MM).reshape(len(DEPTHS_MM), len(y_mm), len(x_mm))
    return Detectability(contrast, DEPTHS_MM, typical, everywhere, layout.volume(voxels, (x_mm, y_mm, DEPTHS_MM)))
