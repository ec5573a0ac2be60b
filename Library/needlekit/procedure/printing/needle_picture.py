"""A needle at its target: two slices, each through both the needle's line and the target's centre."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import ndimage

from needlekit.anatomy.gland import prostate_segments
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, unit
from needlekit.directions import LETTERS
from needlekit.procedure.advice import heading, miss_mm
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import view_of
from needlekit.volume import Volume

HALF_WIDTH_MM = 35.0
PIXELS = 200
NEEDLE, NOTCH, TARGET, GLAND = "#3ddc5a", "#38b6ff", "#ff5050", "#ffd84d"


@dataclass(frozen=True, eq=False)
class Slice:
    centre_ras: Array
    right_ras: Array
    up_ras: Array
    half_width_mm: float

    def place_mm(self, points_ras: Array) -> Array:
        return (points_ras - self.centre_ras) @ np.array([self.right_ras, self.up_ras]).T

    @property
    def steps_mm(self) -> Array:
        return np.linspace(-self.half_width_mm, self.half_width_mm, PIXELS)

    @property
    def grid_ras(self) -> Array:
        """[row from the bottom, column, 3]"""
        return self.centre_ras + self.steps_mm[:, None, None] * self.up_ras + self.steps_mm[:, None] * self.right_ras


def side_letters(direction_ras: Array) -> str:
    """Such as "R", or "RA" for an oblique direction."""
    axes = [axis for axis in np.argsort(-np.abs(direction_ras)) if abs(direction_ras[axis]) > 0.38]
    return "".join(LETTERS[axis][int(direction_ras[axis] > 0)] for axis in axes)


def slices_through(path_ras: Array, target_ras: Array) -> tuple[Slice, Slice]:
    """Along the needle, and across it. As radiologists show them, the patient's right or front is on the left."""
    forward, (across_mm, ahead_mm) = heading(path_ras)[0], miss_mm(path_ras, target_ras)
    crossing_ras = path_ras[-1] + ahead_mm * forward
    anterior = unit([0, 1, 0] - forward[1] * forward)
    sideways = unit(target_ras - crossing_ras) if across_mm > 0.2 else anterior
    sideways = -sideways * np.sign(sideways[np.argmax(np.abs(sideways))])
    middle_ras = (crossing_ras + target_ras) / 2
    half_width_mm = max(HALF_WIDTH_MM, across_mm / 2 + 10, abs(ahead_mm) / 2 + 25)
    along = Slice(middle_ras - ahead_mm / 2 * forward, sideways, forward, half_width_mm)
    return along, Slice(middle_ras, np.cross(forward, anterior), anterior, half_width_mm)


def needle_figure(state: State, row: Insertion, scan: Volume | None) -> Figure:
    """With no scan it shows the outlines alone."""
    path_ras, view = row.needle.path_ras, view_of(state, row.scan_id)
    notch_ras = row.notch_ras(state.aiming.accuracy.artefact_overshoot_mm)
    centre_ras = path_ras[-1] if notch_ras is None else notch_ras.mean(axis=0)
    centre_ras = centre_ras if row.target_ras is None else row.target_ras
    outlines: list[tuple[str, str, Anatomy, list[str]]] = []
    # The row is what was known then. Outlines that have moved since would contradict it.
    if (target := view.target(row.target_id)) and np.allclose(target.centre_ras, centre_ras, atol=0.5):
        outlines.append(("Prostate", GLAND, view.anatomy, prostate_segments(view.anatomy, view.tissues.role)))
        outlines += [("Lesion", TARGET, target.shape, target.shape.names)] if target.shape else []
    figure = Figure(figsize=(7.2, 2.75))
    legend: dict[str, Line2D] = {}
    for index, plane in enumerate(slices_through(path_ras, centre_ras)):
        axes = figure.add_axes((0.36 * index, 0.01, 0.35, 0.916))
        _draw_scan(axes, plane, scan)
        axes.set_title(("Along the needle", "Across the needle")[index], fontsize=8, pad=3)
        for name, colour, anatomy, segments in outlines:
            if segments and (inside := anatomy.contains_any(segments, plane.grid_ras)).any():
                smooth = ndimage.gaussian_filter(ndimage.binary_fill_holes(inside).astype(float), 2)
                axes.contour(plane.steps_mm, plane.steps_mm, smooth, [0.5], colors=colour, linewidths=0.8)
                legend[name] = Line2D([], [], color=colour, linewidth=1)
        if index == 0:
            # Dotted, so that the artefact shows through.
            legend["Needle, as scanned"] = axes.plot(*plane.place_mm(path_ras).T, color=NEEDLE, ls=(0, (1, 3)))[0]
            if notch_ras is not None:
                style = {"color": NOTCH, "linewidth": 4, "alpha": 0.65, "solid_capstyle": "butt"}
                legend["Notch, once fired"] = axes.plot(*plane.place_mm(notch_ras).T, **style)[0]
        else:
            legend["The needle's line"] = axes.plot(*plane.place_mm(path_ras[-1]), "o", mec=NEEDLE, mfc="none")[0]
        if row.target_ras is not None:
            legend["Target's centre"] = axes.plot(*plane.place_mm(centre_ras), "+", color=TARGET, markersize=9)[0]
    figure.legend(legend.values(), legend, loc="center left", bbox_to_anchor=(0.72, 0.5), frameon=False, fontsize=8)
    return figure


def _draw_scan(axes: Axes, plane: Slice, scan: Volume | None) -> None:
    half_mm = plane.half_width_mm
    axes.set(xlim=(-half_mm, half_mm), ylim=(-half_mm, half_mm), xticks=[], yticks=[], facecolor="#333", aspect="equal")
    if scan is not None:
        part = scan.cropped(plane.grid_ras[:: PIXELS - 1, :: PIXELS - 1].reshape(-1, 3), 0)
        kji = np.moveaxis(part.to_ijk(plane.grid_ras)[..., ::-1], -1, 0)
        values = ndimage.map_coordinates(part.voxels.astype(np.float32), kji, order=1, mode="nearest")
        ijk = scan.to_ijk(plane.grid_ras)
        seen = ((ijk >= -0.5) & (ijk <= np.array(scan.voxels.shape[::-1]) - 0.5)).all(axis=-1) & np.isfinite(values)
        if seen.any():
            darkest, brightest = np.percentile(values[seen], [0.5, 99.5])
            picture = np.ma.masked_array(values, ~seen)
            axes.imshow(picture, "gray", vmin=darkest, vmax=brightest, origin="lower", extent=(-half_mm, half_mm) * 2)
    words = {"color": "white", "ha": "center", "va": "center", "bbox": {"fc": "black", "ec": "none", "pad": 1}}
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        letters = side_letters(x * plane.right_ras + y * plane.up_ras)
        axes.text(0.91 * half_mm * x, 0.93 * half_mm * y, letters, fontsize=8, weight="bold", **words)
    axes.plot([3 - half_mm, 13 - half_mm], [-0.93 * half_mm] * 2, color="white", linewidth=2, solid_capstyle="butt")
    axes.text(8 - half_mm, -0.84 * half_mm, "10 mm", fontsize=6, **words)
