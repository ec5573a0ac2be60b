"""The pictures in a plan's report."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import map_coordinates

from needlekit.anatomy.segments import Anatomy, Bundle
from needlekit.arrays import Array
from needlekit.directions import SIDES
from needlekit.planning import display
from needlekit.planning.planner import Plan
from needlekit.volume import Volume

HALF_WIDTH_MM = 45
PIXEL_MM = 0.4


def path_figure(plan: Plan, anatomy: Anatomy, scan: Volume | None) -> Figure:
    """The two planes that hold the straight line, and the plane across it at the target."""
    depths_mm = np.arange(min(plan.depths_mm[0], 0) - 8, plan.depth_mm + 25, PIXEL_MM)
    across_mm = np.arange(-HALF_WIDTH_MM, HALF_WIDTH_MM, PIXEL_MM)
    line = Bundle.straight(plan.entry_ras, plan.target_ras - plan.entry_ras, depths_mm)

    def in_frame(points_ras: Array) -> Array:
        return np.moveaxis((points_ras - plan.entry_ras) @ line.frame.T, -1, 0)

    figure = Figure((10.5, 5.2), layout="constrained")
    *lengthwise, crosswise = figure.subplots(1, 3)
    shown: set[int] = set()
    for component, axes in enumerate(lengthwise):
        offsets_mm = np.zeros((2, len(depths_mm), len(across_mm)))
        offsets_mm[component] = across_mm
        shown |= _backdrop(axes, replace(line, offsets_mm=offsets_mm), across_mm, depths_mm, anatomy, scan)
        for band in plan.bands:
            rings = in_frame(band.rings_ras())[component]
            colour, label = display.BAND_COLOURS[band.share], f"{band.share:.0%} band"
            axes.fill_betweenx(plan.depths_mm, rings.min(1), rings.max(1), fc=(*colour, 0.25), ec=colour, label=label)
        axes.plot(in_frame(plan.path_ras)[component], plan.depths_mm, color=display.PATH_COLOUR, label="Predicted path")
        axes.plot(0, plan.depth_mm, "r+", markersize=11, label="Target")
        axes.set(xlabel=_towards(line.frame[component]), ylabel=display.DEPTH)

    disc = np.stack(np.meshgrid(across_mm, across_mm, indexing="ij"))
    at_target = replace(line, depths_mm=np.full(len(across_mm), plan.depth_mm), offsets_mm=disc)
    shown |= _backdrop(crosswise, at_target, across_mm, across_mm, anatomy, scan)
    crosswise.plot(*in_frame(plan.tips_ras)[1::-1], ".", color="white", markersize=1.5)
    for band in plan.bands:
        crosswise.fill(*in_frame(band.rings_ras()[-1])[1::-1], fc="none", ec=display.BAND_COLOURS[band.share], lw=1.5)
    crosswise.plot(0, 0, "r+", markersize=11)
    crosswise.set(xlabel=_towards(line.frame[1]), ylabel=_towards(line.frame[0]), title="At the target")

    handles, labels = lengthwise[0].get_legend_handles_labels()
    handles += [Line2D([], [], color=_colour(index)) for index in sorted(shown)]
    labels += [anatomy.tissue_names[index] for index in sorted(shown)]
    for text in figure.legend(handles, labels, loc="outside lower center", ncols=7, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def offset_figure(plan: Plan) -> Figure:
    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    columns = display.offset_columns(plan)
    for name, colour in display.OFFSET_COLOURS.items():
        axes.plot(columns[display.DEPTH], columns[name], color=colour, label=name)
    axes.set(xlabel=display.DEPTH, ylabel=display.OFFSET, ylim=(0, None))
    axes.legend()
    return figure


def _backdrop(axes: Axes, plane: Bundle, x_mm: Array, y_mm: Array, anatomy: Anatomy, scan: Volume | None) -> set[int]:
    """Draw the scan and the segments' outlines, and return which segments show."""
    tissue = anatomy.tissue_along(plane)
    grey = np.where(tissue > 0, 0.3, 0.0)
    if scan:
        kji = np.moveaxis(scan.to_ijk(plane.points_ras()), -1, 0)[::-1]
        grey = map_coordinates(scan.voxels, kji, float, order=1)
        grey /= np.quantile(grey, 0.995) or 1
    extent = x_mm[0], x_mm[-1], y_mm[0], y_mm[-1]
    axes.imshow(grey, "gray", vmin=0, vmax=1.25, origin="lower", extent=extent)
    shown = set(np.unique(tissue).tolist()) - {0}
    for index in shown:
        axes.contour(x_mm, y_mm, tissue == index, [0.5], colors=[_colour(index)], linewidths=1)
    axes.autoscale(False)
    return shown


def _colour(index: int) -> tuple[float, ...]:
    return colormaps["tab10"](index % 10)


def _towards(direction_ras: Array) -> str:
    axis = np.argmax(np.abs(direction_ras))
    return f"mm toward {SIDES[axis][int(direction_ras[axis] > 0)]}"
