"""A plan in words, the same for the panel, the command and the report."""

from collections.abc import Mapping

from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.planning.planner import Plan
from needlekit.planning.tissues import Tissues

LAYER_HEADER = ("Tissue", "Length (mm)", "Stiffness drawn")
RISK_HEADER = ("Structure", "Chance of touching")
NOTABLE_RISK = 0.05
MOST_RISKS_LISTED = 6

Risks = Mapping[str, float | None]
"""The chance of touching each structure. None is not assessed."""


def percent(probability: float | None) -> str:
    """Sampling can show neither that something never happens, nor that it always does."""
    if probability is None:
        return "not assessed"
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def headline(plan: Plan) -> str:
    if plan.bone_depth_mm is not None:
        return f"This path meets bone {plan.bone_depth_mm:.0f} mm from the entry. Choose another entry."
    return (
        f"Expect to miss by {plan.median_miss_mm:.1f} mm (95%: within {plan.miss95_mm:.1f} mm)."
        f" Chance of coming within {plan.hit_radius_mm:g} mm: {percent(plan.hit_probability)}."
        + notable_risks(plan.touch_probability)
    )


def listed(chances: Risks, least: float = 0.0) -> str:
    return ", ".join(f"{name} {percent(each)}" for name, each in chances.items() if each is not None and each >= least)


def notable_risks(chances: Risks, title: str = "Risk") -> str:
    notable = listed(chances, NOTABLE_RISK)
    return f" {title}: {notable}." if notable else ""


def risks(chances: Risks) -> str:
    assessed = [chance for chance in chances.values() if chance is not None]
    words, slight = listed(chances), sum(chance < 0.01 for chance in assessed)
    if len(assessed) > MOST_RISKS_LISTED and slight > 1:
        words = ", ".join(filter(None, [listed(chances, 0.01), f"{slight} structures under 1% each"]))
    touching = f"Chance of touching, where segmented: {words}." if assessed else ""
    return f"{touching} {not_assessed(chances)}".strip()


def not_assessed(chances: Risks) -> str:
    absent = [name for name, chance in chances.items() if chance is None]
    return f"Not assessed: {', '.join(absent)}." if absent else ""


def coverage_note(plan: Plan) -> str:
    unsegmented_mm = sum(layer.length_mm for layer in plan.layers if layer.segment == UNSEGMENTED)
    note = "Risks end at the target, without a gun's throw."
    if unsegmented_mm >= 1:
        note += f" {unsegmented_mm:.0f} of the path's {plan.depth_mm:.0f} mm is unsegmented or outside the scan."
    return note


def layer_rows(plan: Plan, tissues: Tissues) -> list[tuple[str, str, str]]:
    return [(layer.segment, f"{layer.length_mm:.1f}", stiffness(tissues, layer.segment)) for layer in plan.layers]


def stiffness(tissues: Tissues, name: str) -> str:
    return "stops the needle" if tissues[name].is_bone else tissues[name].prior.describe_draws()


def risk_rows(plan: Plan) -> list[tuple[str, str]]:
    return [(structure, percent(probability)) for structure, probability in plan.touch_probability.items()]
