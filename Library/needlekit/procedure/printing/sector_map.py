"""Where each core came from, on a diagram of the gland's three levels, and what the pathologist found in it."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from needlekit.anatomy.sectors import LATERAL_FROM, LEVELS, Location
from needlekit.arrays import Array
from needlekit.procedure.record import Core

HEIGHT = 0.82
"""Of a section, as a share of its width."""
FURTHEST = 1.12
APART = 0.2
"""The least distance between two marks."""
RESULTS = {
    "No result yet": ("o", "white", "black"),
    "No cancer": ("o", "#b9d7ea", "black"),
    "Grade group 1": ("s", "#ffd84d", "black"),
    "Grade group 2 or more": ("s", "#b3121b", "white"),
    "Other diagnosis": ("D", "#d9c2f0", "black"),
}
"""Each has a shape, a fill and an ink, which can be told apart in black and white too."""


def mark_places(locations: list[Location]) -> list[Array]:
    """The patient's right is on the left. A mark that would hide another moves aside, within its own quarter."""
    steps = np.arange(-1.1, 1.11, 0.025)
    spots = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    places: list[Array] = []
    for location in locations:
        own = np.clip([-location.rightward, location.forward], -FURTHEST, FURTHEST) * [1, HEIGHT]
        quarter = np.array([-1 if location.side == "right" else 1, 1 if location.is_anterior else -1])
        cost = np.linalg.norm(spots - own, axis=1) + 100 * (spots * quarter < 0.03).any(axis=1)
        cost += 100 * (np.abs(spots[:, 1]) > FURTHEST * HEIGHT + 0.1)
        cost += 0.3 * ((np.abs(spots[:, 0]) > LATERAL_FROM) != location.is_lateral) * (not location.is_anterior)
        for other in places:
            cost += 10 * (np.abs(spots - other).max(axis=1) < APART)
        places.append(spots[np.argmin(cost)])
    return places


def sector_figure(cores: Mapping[int, Core]) -> Figure:
    """`cores` is by number."""
    figure = Figure(figsize=(7.2, 2.45))
    for index, level in enumerate(reversed(LEVELS)):
        axes = figure.add_axes((index / 3, 0.1, 1 / 3, 0.82))
        _draw_section(axes, level)
        here = {n: core.location for n, core in cores.items() if core.location and core.location.level == level}
        for number, place in zip(here, mark_places(list(here.values())), strict=True):
            result = cores[number].pathology
            kind = 0 if result is None else -1 if result.grade_group is None else 1 + min(result.grade_group, 2)
            shape, fill, ink = list(RESULTS.values())[kind]
            axes.plot(*place, shape, mfc=fill, mec="black", mew=0.6, markersize=11.5, clip_on=False)
            axes.text(*place, str(number), color=ink, fontsize=6.5, weight="bold", ha="center", va="center_baseline")
    marks = [Line2D([], [], marker=shape, mfc=fill, mec="black", ls="") for shape, fill, _ in RESULTS.values()]
    figure.legend(marks, RESULTS, loc="lower center", ncols=len(marks), frameon=False, fontsize=8, columnspacing=1)
    return figure


def _draw_section(axes: Axes, level: str) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    x, y = (np.sign(each) * np.abs(each) ** 0.75 for each in (np.cos(angles), np.sin(angles)))
    (outline,) = axes.fill(x, HEIGHT * y, facecolor="#f4f1ec", edgecolor="black", linewidth=1)
    borders = [([-1, 1], [0, 0]), ([0, 0], [-1, 1]), *(([side * LATERAL_FROM] * 2, [-1, 0]) for side in (-1, 1))]
    for border in borders:
        axes.plot(*border, color="#999", linewidth=0.6)[0].set_clip_path(outline)
    for place, words in {(-1.2, 0): "R", (1.2, 0): "L", (0, 0.95): "anterior", (0, -0.97): "posterior"}.items():
        axes.text(*place, words, fontsize=7.5, color="#444", ha="center", va="center")
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.1, 1.1), aspect="equal")
    axes.set_title(level.capitalize(), fontsize=9, weight="bold", pad=1)
    axes.axis("off")
