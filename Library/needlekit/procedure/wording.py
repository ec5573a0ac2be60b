"""Guidance in words, the same for the panel, the command and the printed pages."""

import math
from collections import Counter

from needlekit.arrays import Array
from needlekit.planning.summary import NOTABLE_RISK, notable_risks, percent
from needlekit.procedure.advice import Advice, miss_mm
from needlekit.procedure.gun import Gun
from needlekit.procedure.ranking import Aim, Ranking

BEVEL_NAMES = {0.0: "anterior", 90.0: "left", 180.0: "posterior", 270.0: "right"}
AIM_HEADER = ("Hole", "Depth (mm)", "Point toward", "Chance")
TARGET_HEADER = ("Target", *AIM_HEADER, "Straight hole")


def bevel(bevel_deg: float | None) -> str:
    """The way that the bevel pushes the tip, in the patient. The needle's point is on that side."""
    return "any side" if bevel_deg is None else BEVEL_NAMES.get(bevel_deg % 360, f"{bevel_deg % 360:g}°")


def instruction(aim: Aim) -> str:
    point = "" if aim.bevel_deg is None else f", point toward {bevel(aim.bevel_deg)}"
    return f"hole {aim.hole}, depth {aim.depth_mm:.0f} mm{point}"


def headline(ranking: Ranking) -> str:
    if ranking.chosen is None:
        return f"{ranking.target.name} is {ranking.problem}."
    aim, name = ranking.chosen, ranking.target.name
    name += " (your choice)" if ranking.target.hole is not None else " (safer aim)" * (aim == ranking.safer)
    return f"{name}: {instruction(aim)}. Chance of a hit: {percent(aim.chance)}.{notable_risks(aim.risks)}"


def offer(label: str, aim: Aim) -> str:
    return f"{label} {instruction(aim)}: {percent(aim.chance)}.{notable_risks(aim.risks)}"


def alternative(ranking: Ranking) -> str:
    """The other side of the trade between chance and risk, where there is one."""
    if ranking.chosen is None:
        return ""
    if ranking.safer:
        is_taken = ranking.chosen == ranking.safer
        return offer("Likeliest:", ranking.aims[0]) if is_taken else offer("Safer:", ranking.safer)
    is_risky = ranking.chosen == ranking.aims[0] and ranking.chosen.worst_risk >= NOTABLE_RISK
    return "No aim was found with half that risk." if is_risky else ""


def aim_cells(aim: Aim) -> list[str]:
    return [aim.hole, f"{aim.depth_mm:.0f}", bevel(aim.bevel_deg), percent(aim.chance)]


def aim_table(aims: list[Aim]) -> tuple[list[str], list[list[str]]]:
    return [*AIM_HEADER, *aims[0].risks], [[*aim_cells(aim), *map(percent, aim.risks.values())] for aim in aims]


def target_row(ranking: Ranking) -> list[str]:
    if ranking.chosen is None or ranking.straight is None:
        return [ranking.target.name, ranking.problem, "", "", "", ""]
    return [
        ranking.target.name,
        *aim_cells(ranking.chosen),
        f"{ranking.straight.hole} ({percent(ranking.straight.chance)})",
    ]


def cores(ranking: Ranking) -> str:
    if ranking.cores is None:
        return ""
    counts = Counter(ranking.cores.choices)
    listed = "; ".join(
        f"{aim.hole} ({aim.depth_mm:.0f} mm, {bevel(aim.bevel_deg)})" + f" × {count}" * (count > 1)
        for aim, count in ((ranking.aims[index], count) for index, count in counts.items())
    )
    count = len(ranking.cores.choices)
    subject, chance = "1 core gives" if count == 1 else f"{count} cores give", ranking.cores.chance
    if not ranking.cores.reached:
        # Rounded down, or it could read as the very chance that was not reached.
        subject, chance = f"Even {subject} only", math.floor(100 * chance) / 100
    worst = {name: max(ranking.aims[index].risks[name] or 0 for index in counts) for name in ranking.aims[0].risks}
    risk = notable_risks(worst, "Greatest risk of a core")
    return f"{subject} {percent(chance)} for at least one hit: {listed}.{risk}"


def gun(gun: Gun) -> str:
    state = "confirmed" if gun.confirmed else "NOT confirmed"
    return f"Throw {gun.throw_mm:g} mm, dead tip {gun.dead_tip_mm:g} mm, notch {gun.notch_mm:g} mm: {state}."


def distance(path_ras: Array, target_ras: Array, tip_outside: bool = False) -> str:
    across_mm, ahead_mm = miss_mm(path_ras, target_ras)
    passing = f"The needle's line passes {across_mm:.1f} mm from the target's centre"
    if tip_outside:
        return f"{passing}. Its tip is outside the scan."
    return f"{passing}, which is {abs(ahead_mm):.0f} mm {'ahead of' if ahead_mm >= 0 else 'behind'} the tip."


def advice(advice: Advice) -> str:
    if advice.chance is None:
        return f"No advice on firing: {advice.withheld}."
    words = f"Chance if fired from here: {percent(advice.chance)}.{notable_risks(advice.risks)}"
    if advice.advance_mm:
        move = f"{'Advance' if advice.advance_mm > 0 else 'Withdraw'} {abs(advice.advance_mm):.0f} mm"
        words += f" {move}: {percent(advice.chance_if_moved)}.{notable_risks(advice.risks_if_moved)}"
    if other := advice.other_hole:
        words += offer(" Insert again in", other)
    return words if advice.advance_mm or advice.other_hole else f"{words} No move or other hole is clearly better."
