"""The urethra, as a tube of a usual width around its likeliest course."""

import numpy as np
from scipy import ndimage, special

from needlekit.anatomy.outlining.prediction import OrganProbabilities
from needlekit.arrays import Array

RADIUS_MM = 2.5
BELOW_APEX_MM = 12.0
"""The membranous urethra is included, and the bulbar urethra below it is not."""
SEARCH_MM = 6.0
"""How far the urethra's centre may lie outside the gland's outline, projected through the slices."""
SMOOTHING_MM = 3.0


def urethra_margin(prediction: OrganProbabilities, gland: Array) -> Array:
    """Positive inside the tube, and as smooth as `OrganProbabilities.margin`."""
    spacing_mm = prediction.scanned.spacing_mm
    gland_slices = np.flatnonzero(gland.any((1, 2)))
    slices = np.arange(max(gland_slices[0] - round(BELOW_APEX_MM / spacing_mm[2]), 0), gland_slices[-1] + 1)
    is_near = ndimage.distance_transform_edt(~gland.any(0), spacing_mm[1::-1]) <= SEARCH_MM
    chances = special.softmax(prediction.urethra_scores[slices][:, is_near], 1)
    pixels_mm = np.argwhere(is_near) * spacing_mm[1::-1]
    centres_mm = chances @ pixels_mm
    variance_mm2 = chances @ (pixels_mm**2).sum(1) - (centres_mm**2).sum(1)

    # A slice in which the urethra is plain to see guides its neighbours.
    nearness = np.exp(-0.5 * ((slices[:, None] - slices) * spacing_mm[2] / SMOOTHING_MM) ** 2)
    weights = nearness * prediction.scanned.voxels[slices].any((1, 2)) / variance_mm2.clip(1) + 1e-12
    centres_mm = weights @ centres_mm / weights.sum(1, keepdims=True)

    j, i = np.ogrid[: gland.shape[1], : gland.shape[2]]
    margin = np.full(gland.shape, -1.0, np.float32)
    for index, (along_j, along_i) in zip(slices, centres_mm, strict=True):
        distance_mm = np.hypot(j * spacing_mm[1] - along_j, i * spacing_mm[0] - along_i)
        if index > gland_slices.mean() and not gland[index][distance_mm <= RADIUS_MM].any():
            break  # It has reached the bladder, in front of a gland that goes on higher.
        # Interpolating this margin later narrows the tube by about 0.15 mm, so that much is added.
        margin[index] = np.maximum(1 - distance_mm / (RADIUS_MM + 0.15), -1)
    return margin
