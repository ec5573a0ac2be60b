"""What a site's model has learned, in plain words."""

import math

import numpy as np

from needlekit.directions import in_words
from needlekit.planning.forecast.error_model import GROWTH_STEP_MM, ErrorModel, Passage, right_and_anterior
from needlekit.planning.site_model import LearnedError, SiteModel

NOTABLE_MM, NOTABLE_GROWTH = 1.0, 0.1
ASIDE_MM, FLOOR_MM, FLOOR_FROM_MM, GLAND_FROM_MM = 15.0, 10.0, 50.0, 75.0
"""A typical path, in mm past the skin, for which the effects are put in words."""


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def headline(model: SiteModel) -> str:
    if not model.learned:
        return "No needles have been learned from yet, so forecasts rest on published errors."
    which = "With the guide and needle used last, forecasts" if len(model.learned) > 1 else "Forecasts"
    last = model.learned[0]
    return f"{which} rest on {(model.for_setup(last.setup.guide_kind, last.setup.needle) or last).basis}."


def lessons(learned: LearnedError) -> list[str]:
    counts = f"{counted(learned.needles, 'needle')} of {counted(learned.patients, 'patient')}"
    if learned.is_used:
        use = "In use: it forecast patients who were left out better than the published errors did."
    elif learned.left_out_gain is None:
        use = "Not in use: it takes a second patient to check it."
    else:
        use = "Not in use: it forecast patients who were left out no better than the published errors did."
    words = learned.setup.words
    sentences = [f"{words[0].upper()}{words[1:]}: {counts}. {use}"]
    if learned.has_changed:
        earlier = counted(learned.patients_before_change, "earlier patient")
        sentences.append(f"The needles have changed, so it sets aside {earlier}. Check the guide and the needle.")
    if learned.unbelieved_needles:
        wild = counted(learned.unbelieved_needles, "needle")
        sentences.append(
            f"It leaves out {wild} whose path cannot be right, perhaps from a wrong hole or a typing error."
        )
    if not learned.is_used:
        return sentences
    return [
        *sentences,
        f"A needle that is aimed straight misses by a median of {learned.median_miss_mm:.1f} mm, 100 mm past the skin.",
        _bias(learned),
        *_not_seen(learned),
        _share(learned.shared),
        _bevel(learned.model),
        *_path_effects(learned.model),
    ]


def _bias(learned: LearnedError) -> str:
    if (size_mm := math.hypot(*learned.bias_mm)) < max(NOTABLE_MM, 2 * learned.model.doubt_mm):
        return "No steady bias has shown."
    is_freehand = learned.setup.guide_kind == "freehand"
    where = f"{size_mm:.0f} mm to one side" if is_freehand else in_words([*learned.bias_mm, 0])
    return f"At that depth needles steadily go {where}, and forecasts allow for it."


def _not_seen(learned: LearnedError) -> list[str]:
    sentences, reach_mm = [], learned.model.reach_mm
    if reach_mm is not None:
        sentences.append(
            f"Few of its needles went deeper than {reach_mm:.0f} mm, so the bands widen faster from there."
        )
    if learned.is_offset_assumed:
        sentences.append("Tracks that start at zero hide the error at the skin, so forecasts add the published one.")
    return sentences


def _share(shared: float | None) -> str:
    if shared is None:
        return "Too few patients had a second needle to show how much of the error repeats."
    return f"About {round(20 * shared) * 5}% of a patient's error repeats from one needle to the next."


def _bevel(model: ErrorModel) -> str:
    least, most = model.bevel_effects
    if least <= 0:
        return "The bevel has not been shown to steer."
    return f"The bevel steers, by {least:.0%} to {most:.0%} of what the beam model predicts."


def _path_effects(model: ErrorModel) -> list[str]:
    """Sentences on how the path changes the error, for the effects that are large enough to matter."""
    sentences, skin_mm = [], model.usual_gap_mm
    for growth, what in ((model.gap_growth, "gap to the skin"), (model.floor_growth, "pelvic floor on the path")):
        if abs(growth) >= NOTABLE_GROWTH:
            change = f"{abs(math.expm1(growth)):.0%} {'larger' if growth > 0 else 'smaller'}"
            sentences.append(f"With {GROWTH_STEP_MM:g} mm more of {what}, the error is {change}.")

    def steady_mm(anterior_mm: float, left_mm: float, floor_mm: float = FLOOR_MM) -> complex:
        path = Passage(0.0, anterior_mm, left_mm, floor_mm, skin_mm + FLOOR_FROM_MM, skin_mm + GLAND_FROM_MM)
        return complex(model.steady_mm(path, np.array([skin_mm + 100]), skin_mm)[0])

    differences_mm = {
        "toward the gland's left side than toward its right": steady_mm(0, ASIDE_MM) - steady_mm(0, -ASIDE_MM),
        "toward the gland's front than toward its back": steady_mm(ASIDE_MM, 0) - steady_mm(-ASIDE_MM, 0),
        f"through {FLOOR_MM:g} mm of pelvic floor than through none": steady_mm(0, 0) - steady_mm(0, 0, 0),
    }
    return sentences + [
        f"A needle ends further off {where}: by {in_words([*right_and_anterior(offset_mm), 0])}."
        for where, offset_mm in differences_mm.items()
        if abs(offset_mm) >= 2 * NOTABLE_MM
    ]
