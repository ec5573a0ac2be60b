"""Candidates for needles too thin for the finder: small dark spots that lie exactly in line.

Across thick slices a thin needle is one speck a slice, among thousands. The finder's grid is too coarse to see that the
specks line up to a fraction of a millimetre, and that is what sets them apart.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from needlekit.arrays import Array, unit
from needlekit.localization.candidates import Gains
from needlekit.localization.curves import Curve
from needlekit.localization.features import spread
from needlekit.threads import in_threads
from needlekit.volume import Volume

# How many go through each stage, for each line that is asked for.
SPOTS, PAIRS, EXTENDED = 125, 125, 25
PAIR_MM = (10.0, 26.0)
STEPS_MM = np.arange(-45.0, 46, dtype=np.float32)
BESIDE_MM = 2.5
STEP_COST = 0.3


class Darkness:
    """A map of thin dark detail. Places on it are in millimetres along i, j and k."""

    def __init__(self, detail: Array, heat: Volume) -> None:
        prior = 0.6 * np.log((heat.voxels + 0.002) / 0.02).clip(None, 1)
        halved = np.array([[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 1, 0], [0, 0, 0, 1]])
        self.grid = Volume(detail, heat.ijk_to_ras @ halved)
        self.gains, self.spacing_mm = Gains(detail, -1.0), self.grid.spacing_mm.astype(np.float32)

        def fill(k: int) -> Array:
            gain, peaks = darkness_of_slice(detail[k], prior[k].repeat(2, 0).repeat(2, 1))
            self.gains.values[k + 1, 1:-1, 1:-1] = gain - STEP_COST
            j, i = np.nonzero(peaks)
            return np.column_stack([i, j, np.full(len(i), k), peaks[j, i]])

        self.peaks = np.concatenate(in_threads(fill, range(len(detail))))
        """Rows of i, j, k and strength."""

    def spots_mm(self, count: int) -> Array:
        return self.peaks[best(self.peaks[:, 3], count), :3] * self.spacing_mm

    def cells(self, starts_mm: Array, ways: Array, steps: Array = STEPS_MM) -> Array:
        """[line, step]"""
        starts, moves = (part.astype(np.float32) / self.spacing_mm for part in (starts_mm, ways))
        return self.gains.cells([starts[:, axis, None] + moves[:, axis, None] * steps for axis in range(3)])

    def along(self, starts_mm: Array, ways: Array, steps: Array = STEPS_MM) -> Array:
        return self.gains.values.take(self.cells(starts_mm, ways, steps))


def find_thin_lines(detail: Array, heat: Volume, most: int) -> list[Curve]:
    """`detail` is the log image on the grid of `heat`, with twice its rows and columns."""
    darkness = Darkness(detail, heat)
    middles_mm, ways = pair_up(darkness, darkness.spots_mm(most * SPOTS), most * PAIRS)
    gains = darkness.along(middles_mm, ways)
    ahead, behind = gains[:, STEPS_MM >= 0].cumsum(1), gains[:, STEPS_MM < 0][:, ::-1].cumsum(1)
    scores = ahead.max(1) + behind.max(1)
    chosen = best(scores, most * EXTENDED)
    middles_mm, ways = middles_mm[chosen], ways[chosen]
    on_line = (ahead[chosen].argmax(1)[:, None] >= STEPS_MM) & (-1 - behind[chosen].argmax(1)[:, None] <= STEPS_MM)
    # Fascia is as thin as a needle, but it is a sheet: a line beside it is dark too.
    beside = [((darkness.along(middles_mm + offset, ways) + STEP_COST) * on_line).sum(1) for offset in ring_mm(ways)]
    order = np.argsort(0.5 * np.max(beside, 0).clip(0) - scores[chosen], kind="stable")
    return distinct_lines(darkness, middles_mm[order], ways[order], on_line[order], most)


def pair_up(darkness: Darkness, spots_mm: Array, count: int) -> tuple[Array, Array]:
    """The middles and directions of the pairs of spots that have most darkness between them."""
    first, second = spots_mm[KDTree(spots_mm, balanced_tree=False).query_pairs(PAIR_MM[1], output_type="ndarray").T]
    lengths_mm = np.linalg.norm(second - first, axis=1)
    between = darkness.along(first, second - first, np.linspace(0.12, 0.88, 8, dtype=np.float32)).mean(1)
    apart = np.flatnonzero(lengths_mm > PAIR_MM[0])
    chosen = apart[best((between * np.sqrt(lengths_mm))[apart], count)]
    return (first[chosen] + second[chosen]) / 2, unit(second[chosen] - first[chosen])


def distinct_lines(darkness: Darkness, middles_mm: Array, ways: Array, on_line: Array, most: int) -> list[Curve]:
    """The lines in order, without those that lie mostly on an earlier one."""
    lines: list[Curve] = []
    taken = np.zeros(darkness.gains.values.shape, bool)
    around = (np.arange(-2, 3)[:, None] * darkness.gains.values.shape[2] + np.arange(-2, 3)).ravel()
    for middle_mm, way, cells, own in zip(middles_mm, ways, darkness.cells(middles_mm, ways), on_line, strict=True):
        if len(lines) < most and own.sum() > PAIR_MM[0] and taken.take(cells[own]).mean() <= 0.5:
            taken.put(cells[own][:, None] + around, True, mode="clip")
            ends_mm = middle_mm + STEPS_MM[own][[0, -1], None] * way
            lines.append(Curve.line(*darkness.grid.to_ras(ends_mm / darkness.spacing_mm)))
    return lines


def darkness_of_slice(image: Array, prior: Array) -> tuple[Array, Array]:
    """How dark each pixel of a slice is against the texture around it, and the same at its peaks alone."""
    depth = ndimage.gaussian_filter(image, 1.5, truncate=2.5) - image
    depth /= np.sqrt(ndimage.uniform_filter(depth * depth, 13).clip(0) + 0.015**2)
    strength = (depth + prior)[None]
    is_peak = (strength == spread(spread(strength, np.maximum), np.maximum)) & (strength > 1)
    return depth.clip(-1, 1.8) + prior, (strength * is_peak)[0]


def best(scores: Array, count: int) -> Array:
    return np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))


def ring_mm(ways: Array) -> list[Array]:
    """Offsets around each line, a little wider across the slices."""
    flat = unit(np.cross(ways, [0.01, 0.02, 1]))
    steep = np.cross(ways, flat)
    steep *= 1 + 0.3 * np.abs(steep[:, 2:])
    return [BESIDE_MM * (np.cos(angle) * flat + np.sin(angle) * steep) for angle in np.arange(8) * np.pi / 4]
