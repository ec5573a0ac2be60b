"""Whether a target can be reached, and whether it lies where a target is expected."""

import math

from needlekit.procedure.case import Case
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.line_words import TERMS
from needlekit.procedure.targets import Target

BEYOND_EDGE_MM = 5.0
FAR_FROM_GLAND_MM = 10.0


def reach_problem(case: Case, target: Target) -> str:
    line, terms = case.plainest_line(target), TERMS[case.guide.kind]
    if isinstance(case.guide, Freehand) and (problem := _freehand_problem(case.guide, target)):
        return problem
    if line.kind != "freehand" and case.gland and case.gland.distance_mm(line.exit_ras) < FAR_FROM_GLAND_MM:
        return f"not aimed at, as the {terms.guide} would lie in or against the prostate. Check its position"
    x_mm, y_mm, distance_mm = line.to_local(target.centre_ras)
    depth_mm = line.depth_mm(target.centre_ras)
    across_mm, _ = case.extent_mm(target, line.direction_ras)
    reach_mm = case.deepest_mm(line) + case.gun.notch_from_tip_mm[1]
    if depth_mm <= 0:
        return f"behind the {terms.guide}, by {-depth_mm:.0f} mm"
    if distance_mm < max(case.believed_skin_mm or 0, 2):
        if line.kind == "freehand":
            return "at the skin"
        part = "template's plate" if line.kind == "template" else terms.guide
        return f"between the {terms.guide} and the skin" if distance_mm > 0 else f"inside the {part}"
    if depth_mm > reach_mm or case.deepest_mm(line) < 1:
        return f"out of reach: it is {depth_mm:.0f} mm deep, and the notch reaches {reach_mm:.0f} mm"
    if math.hypot(x_mm, y_mm) > across_mm + BEYOND_EDGE_MM:
        return f"out of reach: it is {math.hypot(x_mm, y_mm):.0f} mm beside the nearest {terms.way}'s line"
    return ""


def _freehand_problem(guide: Freehand, target: Target) -> str:
    if guide.skin.height_mm(target.centre_ras) > 0:
        return "outside the skin. If you have outlined the skin, it must go all round the body"
    if target.hole or len(guide.exits_toward(target.centre_ras)):
        return ""
    return "not reached from any skin in the scan. Choose its entry yourself, or scan a wider field"


def target_doubt(case: Case, target: Target) -> str:
    """Why a target may be misplaced, such as "25 mm outside the prostate". Empty if there is no doubt."""
    outside_mm = case.gland.distance_mm(target.centre_ras) if case.gland else 0
    return f"{outside_mm:.0f} mm outside the prostate" if outside_mm > FAR_FROM_GLAND_MM else ""
