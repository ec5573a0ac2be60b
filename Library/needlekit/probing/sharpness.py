"""The paper's method: each peak's height over width picks a group of simulated nodules, whose spread is the answer."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline, LinearNDInterpolator
from scipy.signal import find_peaks, peak_widths

from needlekit.arrays import Array
from needlekit.probing.forward import Sheet, SheetTable, load_table
from needlekit.probing.layout import PointLayout
from needlekit.probing.results import Nodule, interval

GROUP_EDGES = np.array([5.0, 10.0, 20.0, 30.0, 40.0, 50.0])
PAPER_GROUP_SIZES = np.array([1175, 465, 325, 177, 128, 126, 104])
"""The first group holds the cases with a sharpness below 5, which count as having no peak."""
PAPER_CONTRAST = 42.5 / 17
PAPER_PROBES_MM = np.arange(-18.0, 18.1, 2.0)
FINE_MM = 0.1
LEVELS = np.arange(0.01, 1, 0.02)


def random_nodules(count: int, random: np.random.Generator) -> Array:
    """As the paper draws them: 2 to 30 mm deep and 2 to 24 mm wide. All lie within the square's sides."""
    return random.uniform((-13, 0, 2, 2, PAPER_CONTRAST), (13, 0, 30, 24, PAPER_CONTRAST), (count, 5))


def peaks(x_mm: Array, forces: Array) -> tuple[Array, Array]:
    """Each peak's position, and its height (as a share of the force at its foot) over its width in mm at half height.

    The foot is the lower of the valleys on its two sides, and the width ends at a valley.
    """
    fine_mm = np.arange(x_mm[0], x_mm[-1] + FINE_MM / 2, FINE_MM)
    curve = CubicSpline(x_mm, forces, bc_type="natural")(fine_mm)
    tops, found = find_peaks(curve, prominence=0)
    left, right = found["left_bases"], found["right_bases"]
    # A ripple on the flank of a higher peak rises only from the valley between them.
    heights = np.minimum(curve[tops] - np.minimum(curve[left], curve[right]), 3 * found["prominences"])
    widths_mm = FINE_MM * peak_widths(curve, tops, 0.5, (heights, left, right))[0]
    return fine_mm[tops], heights / np.maximum(curve[tops] - heights, forces.min()) / np.maximum(widths_mm, FINE_MM)


def make_training_set(table: SheetTable, seed: int = 0) -> dict[str, Array]:
    """The paper's 2,500 cases, and the unit of sharpness that best gives its group sizes."""
    nodules = random_nodules(PAPER_GROUP_SIZES.sum(), np.random.default_rng(seed))
    rises = Sheet(np.column_stack([PAPER_PROBES_MM, 0 * PAPER_PROBES_MM]), table).rise(nodules)
    ratios = np.array([peaks(PAPER_PROBES_MM, np.exp(rise))[1].max(initial=0) for rise in rises])
    scales = np.geomspace(100, 1e5, 1400)
    below = np.searchsorted(np.sort(ratios), GROUP_EDGES / scales[:, None])
    scale = scales[((below - np.cumsum(PAPER_GROUP_SIZES)[:-1]) ** 2).sum(1).argmin()]
    return {"depth_mm": nodules[:, 2], "diameter_mm": nodules[:, 3], "sharpness": scale * ratios, "scale_mm": scale}


@dataclass(frozen=True, eq=False)
class SharpnessGroup:
    depths_mm: Array
    diameters_mm: Array
    along_mm: Array
    along_depth: Array
    """Appendix B.1: the probability that each depth in `along_mm` is inside the nodule."""

    @property
    def centre_depth_mm(self) -> float:
        return float(np.interp(0.5, np.cumsum(self.along_depth) / self.along_depth.sum(), self.along_mm))

    def section(self, offsets_mm: Array, depths_mm: Array) -> Array:
        """Appendix A: each probability's outline is the ellipse through the four places where the two axes reach it."""
        probability = np.zeros((len(depths_mm), len(offsets_mm)))
        for level in LEVELS[self.along_depth.max() > LEVELS]:
            top_mm, bottom_mm = self.along_mm[self.along_depth >= level][[0, -1]]
            half_width_mm = np.quantile(self.diameters_mm, 1 - level) / 2
            down = (depths_mm - (top_mm + bottom_mm) / 2) / ((bottom_mm - top_mm + FINE_MM) / 2)
            probability[down[:, None] ** 2 + (offsets_mm / half_width_mm) ** 2 <= 1] = level
        return probability


@cache
def group(number: int) -> SharpnessGroup:
    """Groups are numbered from 1."""
    cases = load_table("groups")
    members = np.digitize(cases["sharpness"], GROUP_EDGES) == number
    depths_mm, diameters_mm = cases["depth_mm"][members], cases["diameter_mm"][members]
    along_mm = np.arange(0, 55, FINE_MM)
    # The paper takes depth and diameter to be independent, so the far side's distribution is their convolution.
    started, ended = (
        np.searchsorted(np.sort(values, None), along_mm) / values.size
        for values in (depths_mm, depths_mm[:, None] + diameters_mm)
    )
    return SharpnessGroup(depths_mm, diameters_mm, along_mm, started - ended)


def _rows(layout: PointLayout, forces: Array) -> list[tuple[float, Array, Array]]:
    """Each row's y, with its x and forces. Scattered points are resampled into rows."""
    x_mm, y_mm = layout.local_mm.T
    order = np.argsort(y_mm)
    bands = (
        [order]
        if layout.is_row
        else np.split(order, np.flatnonzero(np.diff(y_mm[order]) > 0.4 * layout.spacing_mm) + 1)
    )
    if layout.is_row or max(np.ptp(y_mm[band]) for band in bands) < 0.5 * layout.spacing_mm:
        rows = [(float(y_mm[band].mean()), x_mm[band], forces[band]) for band in bands]
    else:
        surface = LinearNDInterpolator(layout.local_mm, forces)
        across, down = (np.arange(axis.min(), axis.max(), layout.spacing_mm) for axis in (x_mm, y_mm))
        rows = [(float(y), across, surface(across, y)) for y in down]
    tidy = []
    for y, x, values in rows:
        distinct, first = np.unique(x[np.isfinite(values)], return_index=True)
        if len(distinct) >= 3:
            tidy.append((y, distinct, values[np.isfinite(values)][first]))
    return tidy


def apply(layout: PointLayout, forces: Array, axes: tuple[Array, Array, Array]) -> tuple[list[Nodule], Array, Array]:
    """The nodules, the probability map on `axes`, and the fitted forces. Each row is a section of its own."""
    x_mm, y_mm, depths_mm = axes
    rows = _rows(layout, forces)
    probability = np.zeros((len(depths_mm), len(y_mm), len(x_mm)))
    fitted, found = forces.copy(), []
    if not rows:
        return [], probability, fitted
    row_y_mm = np.array([row[0] for row in rows])
    apart_mm = np.abs(y_mm[:, None] - row_y_mm)
    half_mm = np.median(np.diff(row_y_mm)) / 2 if len(rows) > 1 else 1.0
    for index, (y, across_mm, values) in enumerate(rows):
        slab = (apart_mm.argmin(1) == index) & (apart_mm[:, index] <= half_mm + 1e-6)
        own = np.abs(layout.local_mm[:, 1:] - row_y_mm).argmin(1) == index
        fitted[own] = CubicSpline(across_mm, values, bc_type="natural")(
            np.clip(layout.local_mm[own, 0], *across_mm[[0, -1]])
        )
        for x, ratio in zip(*peaks(across_mm, values), strict=True):
            sharpness = float(ratio * load_table("groups")["scale_mm"])
            if number := int(np.digitize(sharpness, GROUP_EDGES)):
                section = group(number).section(x_mm - x, depths_mm)
                probability[:, slab] = np.maximum(probability[:, slab], section[:, None])
                found.append((sharpness, index, np.array([x, y]), group(number)))
    return _one_each(found, layout), probability, fitted


def _one_each(found: list[tuple[float, int, Array, SharpnessGroup]], layout: PointLayout) -> list[Nodule]:
    """The sharpest first. A peak that continues a sharper one in the next row is the same nodule."""
    nodules: list[Nodule] = []
    seen: list[tuple[int, float]] = []
    for sharpness, row, place_mm, members in sorted(found, key=lambda peak: -peak[0]):
        is_new = all(abs(row - other) != 1 or abs(place_mm[0] - x) > max(layout.spacing_mm, 4) for other, x in seen)
        seen.append((row, place_mm[0]))
        if is_new:
            x_mm, y_mm = layout.to_file(place_mm)
            nodules.append(
                Nodule(
                    x_mm=float(x_mm),
                    y_mm=float(y_mm),
                    depth_mm=float(np.median(members.depths_mm)),
                    diameter_mm=float(np.median(members.diameters_mm)),
                    probability=float(members.along_depth.max()),
                    centre_depth_mm=members.centre_depth_mm,
                    depth_interval_mm=interval(members.depths_mm),
                    diameter_interval_mm=interval(members.diameters_mm),
                    sharpness=sharpness,
                )
            )
    return nodules
