"""The finder's input: the coarse image, and the thin detail in it, which a small network is slow to learn to see."""

import numpy as np

from needlekit.arrays import Array
from needlekit.threads import in_threads

FEATURES = 8
# Steps in (row, column): along a line, and to the tissue on either side of it, which is 1.5 to 2 mm away.
_LINES = (((0, 1), (2, 0)), ((1, 0), (0, 2)), ((1, 1), (2, -1)), ((1, -1), (1, 2)))
_MARGIN = 4
_CACHED_PIXELS = 100_000


def finder_input(coarse: Array, detail: Array) -> Array:
    """[k, j, i, feature], from log intensities. `detail` has twice the rows and columns of `coarse`."""
    features = np.empty((*coarse.shape, FEATURES), np.float32)
    step = max(_CACHED_PIXELS // detail[0].size, 1)

    def fill(first: int) -> None:
        part = slice(first, first + step)
        image = coarse[part]
        closed = spread(spread(image, np.maximum), np.minimum)
        opened = spread(spread(image, np.minimum), np.maximum)
        layers = np.stack([image, 4 * (closed - image), 3 * (image - opened), *thin_voids(detail[part])])
        features[part] = np.moveaxis(layers, 0, -1)

    in_threads(fill, range(0, len(coarse), step))
    return features


def spread(voxels: Array, extreme: np.ufunc) -> Array:
    """Over 3 by 3 pixels in each slice. Several times faster than SciPy's filters."""
    padded = np.pad(voxels, ((0, 0), (1, 1), (1, 1)), "edge")
    rows = extreme(extreme(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return extreme(extreme(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])


def thin_voids(detail: Array) -> list[Array]:
    """The depth of dark lines in four directions, then of dark dots: the greatest in each 2 by 2 pixels."""
    padded = np.pad(detail, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)), "edge")
    image, row = padded.ravel(), padded.shape[2]

    def either_side(values: Array, step: tuple[int, int], join: np.ufunc) -> Array:
        # Shifts of the flat array run at the speed of memory. What wraps around lands in the margin.
        shift, joined = step[0] * row + step[1], np.zeros_like(values)
        join(values[: -2 * shift], values[2 * shift :], out=joined[shift:-shift])
        return joined

    def pooled(depth: Array) -> Array:
        inner = depth.reshape(padded.shape)[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        rows = np.maximum(inner[:, ::2], inner[:, 1::2])
        return np.maximum(rows[..., ::2], rows[..., 1::2]).clip(0)

    depths, ring = [], np.full_like(image, np.inf)
    for along, across in _LINES:
        summed = either_side(image, along, np.add) + image
        depths.append(1.5 * pooled(either_side(summed, across, np.minimum) - summed))
        np.minimum(ring, either_side(image, across, np.minimum), out=ring)
    return [*depths, 6 * pooled(ring - image)]
