"""Finds the smallest nodule that these points, with this noise, would have shown at each place and depth."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from needlekit.arrays import Array
from needlekit.probing.forward import ForwardModel
from needlekit.probing.layout import PointLayout
from needlekit.probing.posterior import NodulePosterior
from needlekit.probing.results import Detectability

DEPTHS_MM = np.arange(2.0, 31.0, 4.0)
DIAMETERS_MM = np.geomspace(2, 25, 6)
NEEDED_GAIN, NEEDED_GAIN_IN_PATCHES = 11.0, 17.0
"""How much a nodule must raise the log likelihood to be found nearly always, in even tissue and in patchy tissue."""
NONE_MM = 99.0
MAX_CELLS = 120


def _cells(layout: PointLayout) -> tuple[Array, Array]:
    """Local x and y of the centres of cells that tile the probed area."""
    span_mm = np.ptp(layout.local_mm, axis=0) * (1, not layout.is_row)
    width_mm = max(3.0, float(np.sqrt(span_mm.prod() / MAX_CELLS)))
    counts = np.maximum(np.round(span_mm / width_mm), (2, 1))
    x_mm, y_mm = (span * ((np.arange(count) + 0.5) / count - 0.5) for span, count in zip(span_mm, counts, strict=True))
    return x_mm, y_mm


def _hardest_spots(layout: PointLayout, x_mm: Array, y_mm: Array) -> tuple[Array, Array]:
    """In each cell, the spot furthest from any probed point, and whether the cell lies among the points."""
    within = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 5)] * 2), -1).reshape(-1, 2)
    sizes_mm = (x_mm[1] - x_mm[0], y_mm[1] - y_mm[0] if len(y_mm) > 1 else 0)
    spots = np.stack(np.meshgrid(x_mm, y_mm), -1).reshape(-1, 1, 2) + within * sizes_mm
    gaps_mm = KDTree(layout.local_mm).query(spots)[0]
    among = np.full(len(spots), True)
    if not layout.is_row:
        among = (Delaunay(layout.local_mm).find_simplex(spots) >= 0).mean(1) > 0.5
    return spots[np.arange(len(spots)), gaps_mm.argmax(1)], among | ~among.any()


def _smallest_mm(posterior: NodulePosterior, forward: ForwardModel, spots: Array, contrast: float) -> Array:
    """The diameter, by depth and spot. The largest is tried first, since at most depths not even that is felt."""
    likelihood = posterior.problem.likelihood
    left = likelihood.residuals(posterior.rise[None])
    level = likelihood.log_density(left)
    needed = NEEDED_GAIN + (NEEDED_GAIN_IN_PATCHES - NEEDED_GAIN) * posterior.fit.patchy_probability
    smallest = np.full((len(DEPTHS_MM), len(spots)), np.inf)
    places = np.column_stack([np.tile(spots, (len(DEPTHS_MM), 1)), np.repeat(DEPTHS_MM, len(spots))])
    felt, before = np.arange(len(places)), np.full(len(places), np.nan)
    for diameter_mm in DIAMETERS_MM[::-1]:
        rises = forward.rise(np.column_stack([places[felt], np.tile((diameter_mm, contrast), (len(felt), 1))]))
        # On average a nodule's rise is unrelated to the noise, so their squares add.
        gain = level - likelihood.log_density(np.sqrt(left**2 + likelihood.whiten(rises) ** 2))
        margin = np.log(np.maximum(gain, 1e-6) / needed)
        way_back = np.where(margin > 0, 0, margin / (margin - before))
        smallest.flat[felt] = np.nan_to_num(diameter_mm * (DIAMETERS_MM[1] / DIAMETERS_MM[0]) ** way_back, nan=np.inf)
        felt, before = felt[margin > 0], margin[margin > 0]
    return smallest


def detectability(
    posterior: NodulePosterior, layout: PointLayout, contrast: float, others: list[ForwardModel]
) -> Detectability:
    """`others` are the models of other probes that could have been used. The worst result among them all is given."""
    x_mm, y_mm = _cells(layout)
    spots, probed = _hardest_spots(layout, x_mm, y_mm)
    smallest = np.max(
        [_smallest_mm(posterior, each, spots, contrast) for each in (posterior.problem.forward, *others)], 0
    )
    typical, everywhere = np.quantile(smallest[:, probed], (0.5, 0.9), axis=1, method="higher")
    voxels = np.minimum(smallest, NONE_MM).reshape(len(DEPTHS_MM), len(y_mm), len(x_mm))
    return Detectability(contrast, DEPTHS_MM, typical, everywhere, layout.volume(voxels, (x_mm, y_mm, DEPTHS_MM)))
