"""A picture of the gun that the user has entered, to compare with the one in hand."""

from needlekit.planning.gun import Gun

PIXELS_PER_MM = 5
LABELS_MM, HEIGHT_MM = 30.0, 21.0
"""The room for the two needles' names, and the whole picture's height."""
NOTCH, TARGET = "#1769c4", "#f4b6b6"


def gun_svg(gun: Gun) -> str:
    """To scale: the needle at its planned depth, and below it with the stylet out and the notch on the target."""
    near_mm, far_mm = gun.notch_from_tip_mm
    shaft_mm, tip_mm = min(near_mm, 0) - 8, gun.throw_mm
    left_mm = shaft_mm - LABELS_MM
    width_mm = tip_mm + 22 - left_mm

    def text(x_mm: float, y_mm: float, words: str, anchor: str = "middle", colour: str = "black") -> str:
        return f'<text x="{x_mm:.1f}" y="{y_mm}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    def needle(y_mm: float, end_mm: float) -> str:
        points = f"{shaft_mm},{y_mm} {end_mm - 2},{y_mm} {end_mm},{y_mm + 2} {shaft_mm},{y_mm + 2}"
        return f'<polygon points="{points}" fill="#777"/>'

    def span(start_mm: float, end_mm: float, y_mm: float, colour: str = "black") -> str:
        path = f"M{start_mm},{y_mm - 0.7} v1.4 v-0.7 H{end_mm} v-0.7 v1.4"
        return f'<path d="{path}" stroke="{colour}" stroke-width="0.2" fill="none"/>'

    middle_mm = gun.notch_centre_mm
    parts = [
        f'<rect x="{left_mm}" width="{width_mm}" height="{HEIGHT_MM}" fill="white"/>',
        f'<circle cx="{middle_mm}" cy="12.5" r="3" fill="{TARGET}"/>',
        f'<path d="M0,3.5 V11 M{tip_mm},3.5 V16" stroke="#777" stroke-width="0.15" stroke-dasharray="0.5"/>',
        needle(5, 0),
        needle(11.5, tip_mm),
        f'<rect x="{near_mm}" y="11.4" width="{gun.notch_mm}" height="1.3" fill="{NOTCH}"/>',
        text(shaft_mm - 1.5, 6.9, "At the planned depth", "end"),
        text(shaft_mm - 1.5, 13.4, "Fired" if gun.kind == "automatic" else "Stylet pushed out", "end"),
        span(0, tip_mm, 3.8),
        text(tip_mm / 2, 2.7, f"throw {gun.throw_mm:g} mm"),
        text(middle_mm, 8.8, "target", colour="#a33"),
        span(near_mm, far_mm, 16.5, NOTCH),
        text(min(middle_mm, far_mm - 8), 19.9, f"notch {gun.notch_mm:g} mm", colour=NOTCH),
        span(far_mm, tip_mm, 16.5),
        text(far_mm + 1, 19.9, f"dead tip {gun.dead_tip_mm:g} mm", "start"),
    ]
    size = f'width="{PIXELS_PER_MM * width_mm:.0f}" height="{PIXELS_PER_MM * HEIGHT_MM:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{left_mm} 0 {width_mm} {HEIGHT_MM}"'
        f' font-family="sans-serif" font-size="2.6">{"".join(parts)}</svg>'
    )
