"""The template as the operator sees it, with the holes to use."""

from collections import defaultdict
from html import escape

import numpy as np

from needlekit.procedure.template import Template

LARGEST_MM = np.array([185.0, 135.0])
"""The picture's width and height. Both usual sizes of paper have room for it."""


def template_svg(template: Template, marks: dict[str, list[int]]) -> str:
    """`marks` has the numbers to write in each hole."""
    # The operator looks along +z with +y up, so +x is to the left.
    places = -template.faces_mm[:, :2]
    gaps = np.linalg.norm(places[:, None] - places, axis=-1)
    pitch = float(gaps[gaps > 0].min()) if gaps.any() else 5.0
    places = (places - places.min(axis=0)) / pitch + 1.6
    size = places.max(axis=0) + 1.6

    def text(x: float, y: float, words: str, height: float, style: str) -> str:
        place = f'x="{x:.2f}" y="{y + 0.36 * height:.2f}" font-size="{height:.2f}"'
        return f"<text {place} {style}>{escape(words)}</text>"

    # Each half of a label names a row or a column, whichever its holes lie along.
    lines: dict[tuple[int, str], list[int]] = defaultdict(list)
    for hole, label in enumerate(template.labels):
        for half in enumerate(label.split(",", 1)):
            lines[half].append(hole)
    parts = []
    for (_, name), holes in lines.items():
        (x, y), (width, height) = places[holes].mean(axis=0), np.ptp(places[holes], axis=0)
        is_used = any(template.labels[hole] in marks for hole in holes)
        style, letters = 'font-weight="bold"' if is_used else 'fill="#555"', min(0.62, 1.5 / max(len(name), 1))
        if name == template.labels[holes[0]]:  # A label with no row and column is written under its hole.
            parts.append(text(x, y + 0.66, name, letters / 2, style))
            continue
        ends = [(0.6, y), (size[0] - 0.6, y)] if width > height else [(x, 0.6), (x, size[1] - 0.6)]
        parts += [text(end_x, end_y, name, letters, style) for end_x, end_y in ends]
        if is_used:
            (x1, y1), (x2, y2) = np.clip(ends, 1.1, size - 1.1)
            parts.insert(0, f'<path d="M{x1:.2f},{y1:.2f} L{x2:.2f},{y2:.2f}" stroke="#aaa" stroke-width="0.04"/>')
    for label, (x, y) in zip(template.labels, places, strict=True):
        radius, fill = (0.49, "black") if label in marks else (0.12, "#777")
        parts.append(f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{radius}" fill="{fill}"/>')
        numbers = list(map(str, marks.get(label, [])))
        rows = [",".join(row) for row in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]) if row]
        for index, row in enumerate(rows):
            letters = min(0.72 if len(rows) == 1 else 0.45, 1.15 / len(rows) ** 0.5 / max(map(len, rows)))
            line_y = y + (index - (len(rows) - 1) / 2) * 0.42
            parts.append(text(x, line_y, row, letters, 'fill="white" font-weight="bold"'))
    width_mm, height_mm = size * min(*(LARGEST_MM / size), 14.0)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width_mm:.0f}mm" height="{height_mm:.0f}mm"'
        f' viewBox="0 0 {size[0]:.2f} {size[1]:.2f}" font-family="sans-serif" text-anchor="middle">'
        f"{''.join(parts)}</svg>"
    )
