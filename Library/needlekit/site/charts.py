"""The site's charts, as SVG, which both a browser and a bare Slicer can show."""

import math
from collections.abc import Sequence

import numpy as np

from needlekit.site.performance import Chances, PatientOutcomes, effort, misses_mm

WIDTH, LEFT, RIGHT, TOP = 380, 34, 370, 26
BLUE, ORANGE, INK, RULE = "#1f6fb2", "#d9730d", "#222222", "#dddddd"
TREND_PATIENTS = 10


class _Chart:
    def __init__(self, height: int, x_range: tuple[float, float], y_range: tuple[float, float], left: int = LEFT):
        self.height, self.bottom, self.left = height, height - 34, left
        self._x_range, self._y_range, self._parts = x_range, y_range, [""]

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self._x_range, (self.left, RIGHT))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self._y_range, (self.bottom, TOP))), 1)

    def text(self, x: float, y: float, words: str, anchor: str = "middle", colour: str = INK) -> None:
        self._parts.append(f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>')

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float = 1) -> None:
        path = " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)
        self._parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>')

    def dot(self, x: float, y: float, colour: str, radius: float = 2.2) -> None:
        self._parts.append(f'<circle cx="{self.x(x)}" cy="{self.y(y)}" r="{radius}" fill="{colour}"/>')

    def legend(self, entries: dict[str, str]) -> None:
        for index, (words, colour) in enumerate(entries.items()):
            self.text(6 + index * 105, 15, words, "start", colour)

    def x_axis(self, title: str, labels: dict[float, str]) -> None:
        for value, label in labels.items():
            self.text(self.x(value), self.bottom + 15, label)
        self.text((self.left + RIGHT) / 2, self.height - 5, title)

    def svg(self) -> str:
        size = f'width="{WIDTH}" height="{self.height}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
            f'<rect {size} fill="white"/>{"".join(self._parts)}</svg>'
        )


def _ticks(highest: float) -> list[float]:
    """From 0 to at least `highest`, in about four round steps."""
    scale = 10 ** math.floor(math.log10(max(highest / 4, 1)))
    step = next(each * scale for each in (1, 2, 5, 10) if 4 * each * scale >= highest)
    return [index * step for index in range(max(math.ceil(highest / step), 1) + 1)]


def _over_patients(count: int, highest: float, height: int) -> _Chart:
    levels = _ticks(highest)
    chart = _Chart(height, (0.5, count + 0.5), (0, levels[-1]))
    for level in levels:
        chart.line([(0.5, level), (count + 0.5, level)], RULE)
        chart.text(LEFT - 5, chart.y(level) + 4, f"{level:g}", "end")
    chart.x_axis("Patient, in order of time", {each: f"{each:g}" for each in [1, *_ticks(count)] if 0 < each <= count})
    return chart


def _windows(patients: PatientOutcomes) -> list[tuple[int, PatientOutcomes]]:
    """Each run of `TREND_PATIENTS` patients, with the number of its last one."""
    return [(end, patients[end - TREND_PATIENTS : end]) for end in range(TREND_PATIENTS, len(patients) + 1)]


def misses_chart(patients: PatientOutcomes) -> str:
    chart = _over_patients(len(patients), max(misses_mm(patients)), 170)
    for number, own in enumerate(patients, start=1):
        for each in reversed(own):
            if each.miss_mm is not None:
                chart.dot(number, each.miss_mm, ORANGE if each.number == 1 else BLUE)
    trend = [(end, float(np.median(misses))) for end, last in _windows(patients) if (misses := misses_mm(last))]
    chart.line(trend, INK, 1.6)
    chart.legend({"● First needle": ORANGE, "● Later needles": BLUE} | _trend_legend("Median", trend))
    return chart.svg()


def effort_chart(patients: PatientOutcomes) -> str:
    ratios = {number: each.ratio for number, own in enumerate(patients, start=1) if (each := effort([own]))}
    chart = _over_patients(len(patients), max(ratios.values()), 130)
    for number, ratio in ratios.items():
        chart.dot(number, ratio, BLUE)
    trend = [(end, each.ratio) for end, last in _windows(patients) if (each := effort(last))]
    chart.line(trend, INK, 1.6)
    chart.legend({"● A patient": BLUE} | _trend_legend("Mean", trend))
    return chart.svg()


def _trend_legend(name: str, trend: Sequence[object]) -> dict[str, str]:
    return {f"— {name} of the last {TREND_PATIENTS}": INK} if len(trend) > 1 else {}


def chances_chart(rows: Sequence[Chances]) -> str:
    chart, levels = _Chart(62 + 22 * len(rows), (-0.02, 1.04), (0, len(rows)), left=56), (0, 0.25, 0.5, 0.75, 1)
    for level in levels:
        chart.line([(level, 0), (level, len(rows))], RULE)
    for index, row in enumerate(rows):
        height = len(rows) - index - 0.5
        chart.text(50, chart.y(height) + 4, row.needles, "end")
        chart.line([(end, height) for end in row.interval], BLUE, 2)
        chart.dot(row.sampled, height, BLUE, 4)
        chart.line([(row.stated, height - 0.35), (row.stated, height + 0.35)], ORANGE, 3)
    chart.x_axis("Chance of a hit", {level: f"{level:.0%}" for level in levels})
    chart.legend({"| Stated": ORANGE, "● Came true, with its 95% interval": BLUE})
    return chart.svg()
