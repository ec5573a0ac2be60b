"""A picture of the gun that the user has entered, to compare with the one in hand."""

from needlekit.planning.gun import Gun

BEHIND_MM = 26.0
"""Room for the labels, and the cannula's end."""


def gun_svg(gun: Gun) -> str:
    """To scale: the needle at its planned depth, and below it with the stylet out and the notch on the target."""
    near_mm, far_mm = gun.notch_from_tip_mm
    left_mm, tip_mm = min(near_mm, 0) - BEHIND_MM, gun.throw_mm
    width_mm = max(tip_mm - left_mm + 3, 60)

    def text(x_mm: float, y_mm: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x_mm:.1f}" y="{y_mm}" text-anchor="{anchor}" font-size="2.6">{words}</text>'

    def needle(y_mm: float, end_mm: float) -> str:
        points = f"{left_mm + 1},{y_mm} {end_mm - 2},{y_mm} {end_mm},{y_mm + 2} {left_mm + 1},{y_mm + 2}"
        return f'<polygon points="{points}" fill="#777"/>'

    out = "Fired" if gun.kind == "automatic" else "Stylet pushed out"
    parts = [
        f'<rect x="{left_mm}" width="{width_mm}" height="17" fill="white"/>',
        f'<circle cx="{gun.notch_centre_mm}" cy="11" r="3" fill="#f4b6b6"/>',
        needle(4, 0),
        needle(10, tip_mm),
        f'<rect x="{near_mm}" y="9.9" width="{gun.notch_mm}" height="1.3" fill="#1769c4"/>',
        f'<path d="M0,5 H{tip_mm} M{tip_mm},4 V12" stroke="black" stroke-width="0.2" fill="none"/>',
        text(left_mm + 1, 3, "At the planned depth", "start"),
        text(left_mm + 1, 9, out, "start"),
        text(max(tip_mm / 2, 9), 3.8, f"throw {gun.throw_mm:g} mm"),
        text(far_mm - 6, 16.2, f"notch {gun.notch_mm:g} mm", "end"),
        text(tip_mm + 2, 16.2, f"tip {gun.dead_tip_mm:g} mm", "end"),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{5 * width_mm:.0f}" height="85"'
        f' viewBox="{left_mm} 0 {width_mm} 17" font-family="sans-serif">{"".join(parts)}</svg>'
    )
