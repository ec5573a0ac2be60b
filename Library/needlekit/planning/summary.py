"""A plan in words, the same for the panel, the command and the report."""

from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.planning.planner import Plan
from needlekit.planning.risks import danger, dangers, lesser_risks, percent
from needlekit.planning.tissues import Tissues

LAYER_HEADER = ("Tissue", "Length (mm)", "Stiffness drawn")
RISK_HEADER = ("Structure", "Touched on the way", "With a biopsy gun fired")


def headline(plan: Plan) -> str:
    """The answer in a few sentences. Its risks are those with the gun fired, which are never the lower ones."""
    risks = plan.fired_touch_probability
    is_by_gun = dangers(risks).keys() != dangers(plan.touch_probability).keys()
    first = danger(risks, " once the gun is fired" * is_by_gun)
    if plan.bone_depth_mm is not None:
        return f"{first}This path meets bone {plan.bone_depth_mm:.0f} mm from the entry. Choose another entry."
    return (
        f"{first}Expect to miss by {plan.median_miss_mm:.1f} mm (95%: within {plan.miss95_mm:.1f} mm)."
        f" Chance of coming within {plan.hit_radius_mm:g} mm: {percent(plan.hit_probability)}." + lesser_risks(risks)
    )


def coverage_note(plan: Plan) -> str:
    unsegmented_mm = sum(layer.length_mm for layer in plan.layers if layer.segment == UNSEGMENTED)
    note = f"A fired gun takes the needle {plan.fired_beyond_mm:.0f} mm past the target."
    if unsegmented_mm >= 1:
        note += f" {unsegmented_mm:.0f} of the path's {plan.depth_mm:.0f} mm is unsegmented or outside the scan."
    return note


def layer_rows(plan: Plan, tissues: Tissues) -> list[tuple[str, str, str]]:
    return [(layer.segment, f"{layer.length_mm:.1f}", stiffness(tissues, layer.segment)) for layer in plan.layers]


def stiffness(tissues: Tissues, name: str) -> str:
    return "stops the needle" if tissues[name].is_bone else tissues[name].prior.describe_draws()


def risk_rows(plan: Plan) -> list[tuple[str, str, str]]:
    fired = plan.fired_touch_probability
    return [(name, percent(chance), percent(fired[name])) for name, chance in plan.touch_probability.items()]
