"""The page to print and take to the table: the template as the operator sees it, with holes and depths."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np

from needlekit.planning.risks import NOTABLE_RISK, dangers, listed
from needlekit.procedure import wording
from needlekit.procedure.case import Case
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.template import Template
from needlekit.report import Report

PAGE_HEIGHT_MM = 165.0
"""What is left of a Letter page, the shorter of the two usual sizes, for the picture and the targets."""
ROW_HEIGHT_MM = 9.0
PICTURE_HEIGHTS_MM = (55.0, 120.0)
HEADER = ("No.", "Target", "Hole", "Depth", "Point", "Chance", "Straight", "Risks", "Done")


def write_worksheet(path: Path, case: Case, rankings: Sequence[Ranking]) -> None:
    report = Report("Worksheet")
    report.paragraph(f"Patient: {'_' * 40} Date: {'_' * 16}")
    marks: dict[str, list[int]] = defaultdict(list)
    rows = []
    for number, ranking in enumerate(rankings, start=1):
        if ranking.chosen:
            marks[ranking.chosen.hole].append(number)
            risks = listed(ranking.chosen.risks, NOTABLE_RISK)
            rows.append([number, *wording.target_row(ranking), risks, "☐"])
    lines = len(rankings) + sum(bool(wording.alternative(ranking)) for ranking in rankings)
    height_mm = float(np.clip(PAGE_HEIGHT_MM - ROW_HEIGHT_MM * lines, *PICTURE_HEIGHTS_MM))
    caption = f"{case.placed.template.name}, from the operator's side. The numbers are the targets."
    report.picture(template_svg(case.placed.template, marks, height_mm).encode(), "image/svg+xml", caption)
    report.table(HEADER, rows)
    for ranking in rankings:
        if ranking.problem or ranking.doubt or (ranking.chosen and dangers(ranking.chosen.risks)):
            report.warning(wording.headline(ranking))
        elif alternative := wording.alternative(ranking):
            report.paragraph(f"{ranking.target.name}. {alternative}")
    report.paragraph(
        f"{wording.depth_note(case.gun)} Turn the needle's point to the patient's side that"
        f" is given. Risks under 5% are left out. {wording.gun(case.gun)}"
    )
    if absent := [name for name, segments in case.obstacles.structures.items() if not segments]:
        report.warning(f"Not segmented, so not assessed: {', '.join(absent)}.")
    report.write(path)


def template_svg(template: Template, marks: dict[str, list[int]], height_mm: float) -> str:
    # The operator looks along +z with +y up, so +x is to the left.
    places = -template.exits_mm[:, :2]
    gaps = np.linalg.norm(places[:, None] - places, axis=-1)
    pitch = float(gaps[gaps > 0].min()) if gaps.any() else 5.0
    corner, size = places.min(axis=0) - 1.7 * pitch, np.ptp(places, axis=0) + 2.6 * pitch

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.2f}" y="{y + 0.18 * pitch:.2f}" {style}>{escape(words)}</text>'

    parts = []
    for label, (x, y) in zip(template.labels, places, strict=True):
        radius, fill = (0.48, "black") if label in marks else (0.15, "#999")
        parts.append(f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{radius * pitch:.2f}" fill="{fill}"/>')
        if label in marks:
            parts.append(text(x, y, ",".join(map(str, marks[label])), 'fill="white" font-weight="bold"'))
    # Each half of a label names a row or a column, whichever its holes lie along.
    lines: dict[tuple[int, str], list[int]] = defaultdict(list)
    for hole, label in enumerate(template.labels):
        for half in enumerate(label.split(",", 1)):
            lines[half].append(hole)
    for (_, name), holes in lines.items():
        (x, y), (width, height) = places[holes].mean(axis=0), np.ptp(places[holes], axis=0)
        parts.append(
            text(corner[0] + 0.7 * pitch, y, name) if width > height else text(x, corner[1] + 0.7 * pitch, name)
        )
    width_mm = height_mm * size[0] / size[1]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" height="{height_mm:.0f}mm" width="{width_mm:.0f}mm"'
        f' viewBox="{corner[0]:.2f} {corner[1]:.2f} {size[0]:.2f} {size[1]:.2f}" font-family="sans-serif"'
        f' font-size="{0.5 * pitch:.2f}" text-anchor="middle">{"".join(parts)}</svg>'
    )
