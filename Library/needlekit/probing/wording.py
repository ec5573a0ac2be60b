"""An analysis in words, the same in the panel, the command and the report."""

import numpy as np

from needlekit.probing.results import Analysis, Interval, Nodule
from needlekit.probing.scores import OutlineScores

NODULE_HEADER = ["Nodule", "Probability", "x (mm)", "y (mm)", "Depth to top (mm)", "Diameter (mm)", "Contrast"]


def _with_range(value: float | None, interval: Interval | None, digits: int = 1, is_size: bool = True) -> str:
    if value is None:
        return "not assessed"
    if interval is None:
        return f"{'roughly ' * is_size}{value:z.{digits}f}"
    # Rounded outwards, so that an interval never looks narrower than it is.
    lower, upper = np.floor(interval[0] * 10**digits) / 10**digits, np.ceil(interval[1] * 10**digits) / 10**digits
    return f"{value:z.{digits}f} ({lower:z.{digits}f} to {upper:z.{digits}f})"


def _percent(share: float | None) -> str:
    return "not assessed" if share is None else f"{share:.0%}"


def _probability(analysis: Analysis, nodule: Nodule) -> str:
    if analysis.method == "paper":
        return "not assessed"
    return "over 99%" if nodule.probability > 0.99 else _percent(nodule.probability)


def _place(nodule: Nodule) -> str:
    text = f"x {nodule.x_mm:z.0f}, y {nodule.y_mm:z.0f}"
    if nodule.x_interval_mm is None or nodule.y_interval_mm is None:
        return f"near {text}"
    reach_mm = np.abs(np.array([nodule.x_interval_mm, nodule.y_interval_mm]).T - nodule.centre_mm[:2]).max()
    return f"at {text} (within {np.ceil(reach_mm):.0f} mm)"


def _not_ruled_out(analysis: Analysis) -> str:
    """A short form of `limits`, so that "No nodule was found" is not read as "There is no nodule"."""
    if (detectable := analysis.detectability) is None:
        return "This method cannot say what would have been missed."
    if not detectable.reached.any():
        return "That does not rule out even a 25 mm one, at any depth."
    depths_mm, sizes_mm = (
        detectable.depths_mm[detectable.reached],
        np.ceil(detectable.everywhere_mm[detectable.reached]),
    )
    beside = ", or beside the row" * analysis.is_row
    return (
        f"That does not rule out one under {sizes_mm.max():.0f} mm wide, "
        f"or one of any size that is deeper than {depths_mm[-1]:.0f} mm{beside}."
    )


def answer(analysis: Analysis) -> str:
    found = analysis.found
    if analysis.nodules and not found:
        hint = analysis.nodules[0]
        text = f"No nodule is likely, but one is possible ({hint.probability:.0%}) {_place(hint)}. "
        text += _not_ruled_out(analysis)
    elif not found:
        text = f"No nodule was found. {_not_ruled_out(analysis)}"
    else:
        first = found[0]
        size = _with_range(first.diameter_mm, first.diameter_interval_mm, 0)
        depth = _with_range(first.depth_mm, first.depth_interval_mm, int(first.depth_mm < 2))
        subject = "1 nodule found" if len(found) == 1 else f"{len(found)} nodules found. The first is"
        text = f"{subject} {_place(first)}: {size} mm wide, {depth} mm deep"
        text += "." if analysis.method == "paper" else f", probability {_probability(analysis, first)}."
    for x_mm, y_mm in analysis.saturated_mm:
        if all(np.hypot(x_mm - each.x_mm, y_mm - each.y_mm) > each.diameter_mm for each in found):
            text = f"The sensor saturated at x {x_mm:z.0f}, y {y_mm:z.0f}: probe there less deeply. Elsewhere: {text}"
            break
    return f"{text} Round nodules do not explain these forces." if analysis.unexplained else text


def nodule_rows(analysis: Analysis) -> list[list[str]]:
    """Under `NODULE_HEADER`, with 90% intervals in brackets."""
    return [
        [
            str(number) if number <= len(analysis.found) else f"{number} (unlikely)",
            _probability(analysis, nodule),
            _with_range(nodule.x_mm, nodule.x_interval_mm, is_size=False),
            _with_range(nodule.y_mm, nodule.y_interval_mm, is_size=False),
            _with_range(nodule.depth_mm, nodule.depth_interval_mm),
            _with_range(nodule.diameter_mm, nodule.diameter_interval_mm),
            _with_range(nodule.contrast, nodule.contrast_interval),
        ]
        for number, nodule in enumerate(analysis.nodules, start=1)
    ]


def limits(analysis: Analysis) -> str | None:
    """A sentence on which nodules could have been missed."""
    if (detectable := analysis.detectability) is None:
        return None
    reached = detectable.reached
    subject = f"nodule {detectable.contrast:g} times as stiff as the tissue"
    if not reached.any():
        return f"Even a 25 mm {subject} could have been missed, at any depth."
    pairs = zip(detectable.depths_mm[reached], np.ceil(detectable.everywhere_mm[reached]), strict=True)
    sizes = ", ".join(f"{size:.0f} mm wide at {depth:.0f} mm deep" for depth, size in pairs)
    elsewhere = ["deeper", *["beneath one that was found"] * bool(analysis.found)]
    outside = "to the side of the row" if analysis.is_row else "outside the probed area"
    return (
        f"A {subject} could have been missed if under {sizes}, and at any size if {', '.join(elsewhere)} or {outside}."
    )


def remarks(analysis: Analysis) -> list[str]:
    lines = []
    if analysis.unexplained:
        doubt = " Sizes and depths may be wrong." * bool(analysis.nodules)
        lines.append(f"Round nodules do not explain the data: {analysis.unexplained}.{doubt}")
    if any(nodule.diameter_interval_mm is None for nodule in analysis.nodules):
        lines.append("No interval can be given for depth or diameter, and the outlines are only the nearest spheres.")
    if analysis.found and not analysis.outline.voxels.any():
        lines.append(
            f"There is no outline: no place is inside a nodule with a probability over {analysis.threshold:.0%}."
        )
    if missed := limits(analysis):
        lines.append(missed)
    used = f"{len(analysis.points_mm)} points, probe {analysis.probe_diameter_mm:g} mm"
    used += f", indentation {analysis.indentation_mm:.1f} mm"
    if analysis.noise is not None:
        used += f", noise {analysis.noise:.1%}"
    if analysis.tissue_modulus_kpa is not None:
        used += f", tissue of about {float(f'{analysis.tissue_modulus_kpa:.2g}'):g} kPa"
    return [*lines, *analysis.notes, f"{used}." + " Brackets hold 90% intervals." * bool(analysis.nodules)]


def score_text(scores: OutlineScores) -> str:
    i1 = ", ".join("not found" if value is None else f"{value:.2f}" for value in scores.i1) or "not assessed"
    return (
        f"Against the true outlines: I1 {i1}; I2 {_percent(scores.i2)}; I3 {_percent(scores.i3)}; "
        f"Dice {_percent(scores.dice)}. By probed point, sensitivity {_percent(scores.sensitivity)} and specificity "
        f"{_percent(scores.specificity)}; by row, {_percent(scores.row_sensitivity)} and "
        f"{_percent(scores.row_specificity)}; true nodules found, {_percent(scores.nodule_sensitivity)}."
    )
