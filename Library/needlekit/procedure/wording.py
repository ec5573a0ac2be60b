"""Guidance in words, the same for the panel, the command and the printed pages."""

import math
from collections import Counter

from needlekit.anatomy.sectors import Location
from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.planning.risks import NOTABLE_RISK, danger, dangers, lesser_risks, listed, notable_risks, percent
from needlekit.procedure import line_words
from needlekit.procedure.advice import Advice, miss_mm, miss_ras
from needlekit.procedure.aiming import Aim
from needlekit.procedure.line_words import TERMS, bevel_side, brief_name, short_name
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.tilting import Tilt


def instruction(aim: Aim) -> str:
    point = "" if aim.bevel_deg is None else f", point toward {bevel_side(aim.line, aim.bevel_deg)}"
    return f"{line_words.instruction(aim.line)}, depth {aim.depth_mm:.0f} mm{point}"


def headline(ranking: Ranking) -> str:
    if ranking.chosen is None:
        return f"{ranking.target.name} is {ranking.problem}."
    aim, name = ranking.chosen, ranking.target.name
    name += " (your choice)" if ranking.target.hole is not None else " (safer aim)" * (aim != ranking.likeliest)
    if ranking.doubt:
        question = f"Is {ranking.target.name} in the right place? It lies {ranking.doubt}."
        return f"{danger(aim.risks)}{question} If it is right: {instruction(aim)}."
    chance = "" if ranking.target.is_systematic else f" Chance of a hit: {percent(aim.chance)}."
    return f"{danger(aim.risks)}{name}: {instruction(aim)}.{chance}{lesser_risks(aim.risks)}"


def offer(label: str, aim: Aim) -> str:
    return f"{label} {instruction(aim)}: {percent(aim.chance)}.{notable_risks(aim.risks)}"


def alternative(ranking: Ranking) -> str:
    """The other side of the trade between chance and risk, where there is one."""
    chosen, likeliest, safer = ranking.chosen, ranking.likeliest, ranking.safer
    if chosen is None or likeliest is None or ranking.doubt or ranking.target.is_systematic:
        return ""
    offers = [offer("Likeliest:", likeliest)] if chosen != likeliest and chosen == ranking.default else []
    if safer and safer != chosen:
        offers.append(offer("Safer:", safer))
    elif chosen == ranking.default and chosen.worst_risk >= NOTABLE_RISK and not safer:
        offers.append("No aim was found with half that risk.")
    return " ".join(offers)


def aim_cells(aim: Aim) -> list[str]:
    return [short_name(aim.line), f"{aim.depth_mm:.0f}", bevel_side(aim.line, aim.bevel_deg), percent(aim.chance)]


def aim_table(aims: list[Aim]) -> tuple[list[str], list[list[str]]]:
    header = [TERMS[aims[0].line.kind].way.capitalize(), "Depth (mm)", "Point toward", "Chance", *aims[0].risks]
    return header, [[*aim_cells(aim), *map(percent, aim.risks.values())] for aim in aims]


def short_aim(ranking: Ranking) -> str:
    """For a table's cell."""
    if (aim := ranking.chosen) is None:
        return ranking.problem
    chance = " ?" if ranking.doubt else "" if ranking.target.is_systematic else f", {percent(aim.chance)}"
    return f"{'⚠ ' * bool(dangers(aim.risks))}{brief_name(aim.line)} at {aim.depth_mm:.0f} mm{chance}"


def plainest(ranking: Ranking) -> str:
    if (aim := ranking.straight) is None or ranking.target.is_systematic:
        return ""
    return offer("Aimed straight:" if aim.line.kind == "freehand" else "Nearest straight:", aim)


def _core_line(line: GuideLine) -> str:
    return line.label if line.kind == "template" else line_words.instruction(line)


def cores(ranking: Ranking) -> str:
    if ranking.cores is None or ranking.doubt or ranking.target.is_systematic:
        return ""
    counts = Counter(
        f"{_core_line(aim.line)} ({aim.depth_mm:.0f} mm, {bevel_side(aim.line, aim.bevel_deg)})"
        for aim in ranking.cores.aims
    )
    named = "; ".join(aim + f" × {count}" * (count > 1) for aim, count in counts.items())
    count = len(ranking.cores.aims)
    subject, chance = "1 core gives" if count == 1 else f"{count} cores give", ranking.cores.chance
    if not ranking.cores.reached:
        # Rounded down, or it could read as the very chance that was not reached.
        subject, chance = f"Even {subject} only", math.floor(100 * chance) / 100
    risks = ranking.cores.risks
    hit = f"{subject} {percent(chance)} for at least one hit: {named}."
    return danger(risks, " over a set of cores") + hit + lesser_risks(risks, "Risk over the set")


def gun(gun: Gun) -> str:
    lengths = f"throw {gun.throw_mm:g} mm, dead tip {gun.dead_tip_mm:g} mm, notch {gun.notch_mm:g} mm"
    return f"{gun.kind.capitalize()} gun, {lengths}: {'confirmed' if gun.confirmed else 'NOT confirmed'}."


def depth_note(gun: Gun, kind: GuideKind) -> str:
    before = "before firing" if gun.kind == "automatic" else "with the stylet still in"
    return f"Depth is the tip's {before}, in mm from {TERMS[kind].depth_from}."


def distance(path_ras: Array, target_ras: Array, tip_outside: bool = False) -> str:
    across_mm, ahead_mm = miss_mm(path_ras, target_ras)
    side = in_words(miss_ras(path_ras, target_ras))
    passing = f"The needle's line passes {across_mm:.1f} mm from the target's centre" + f" ({side})" * (across_mm >= 1)
    if tip_outside:
        return f"{passing}. Its tip may be outside the scan."
    if abs(ahead_mm) < 0.5:
        return f"{passing}, which is level with the tip."
    return f"{passing}, which is {abs(ahead_mm):.0f} mm {'ahead of' if ahead_mm >= 0 else 'behind'} the tip."


def _move(advance_mm: float) -> str:
    return f"{'Advance' if advance_mm > 0 else 'Withdraw'} {abs(advance_mm):.0f} mm"


def _tilt(tilt: Tilt) -> str:
    """With no chance, as it is not known how exactly a hand tilts. The next scan gives one."""
    first = f"Withdraw {tilt.withdraw_mm:.0f} mm, and tilt the tip" if tilt.withdraw_mm else "Tilt the tip"
    first = "Pull the stylet back in. " * tilt.stylet_out + first
    advance = f"advance {tilt.advance_mm:.0f} mm, and " * bool(tilt.advance_mm)
    risks = notable_risks(tilt.aim.risks, "Risk on the way to the target")
    return f" {first} {line_words.tilts(tilt.turn_deg_ras)}. Then {advance}scan again.{risks}"


def advice(advice: Advice, target: str = "", is_systematic: bool = False, site: Location | None = None) -> str:
    """A systematic core has no lesion to hit, so its risks are given, and the `site` that it would come from."""
    if advice.chance is None:
        return f"No advice on firing: {advice.withheld}."
    words = danger(advice.risks, " if fired from here")
    if passed := {name: each for name, each in dangers(advice.passed).items() if name not in dangers(advice.risks)}:
        words += f"The needle may have gone through: {listed(passed)}. "
    words += f"{target}. " if target else ""
    if is_systematic:
        words += (
            f"A core from here would come from the {site.words}." if site else "A systematic core has no lesion to hit."
        )
        words += lesser_risks(advice.risks)
        if advice.other_hole:
            return f"{words} For its planned place, insert again: {instruction(advice.other_hole)}."
        return words + f" {_move(advice.advance_mm)} first.{notable_risks(advice.risks_if_moved)}" * bool(
            advice.advance_mm
        )
    words += f"Chance if fired from here: {percent(advice.chance)}.{lesser_risks(advice.risks)}"
    if advice.advance_mm:
        words += f" {_move(advice.advance_mm)}: {percent(advice.chance_if_moved)}."
        words += notable_risks(advice.risks_if_moved) or " That removes the risk." * bool(notable_risks(advice.risks))
    if tilt := advice.tilt:
        words += _tilt(tilt)
    if other := advice.other_hole:
        words += offer(" Insert again in" if other.line.kind == "template" else " Insert again:", other)
    if safer := advice.safer_move:
        action = _move(safer.advance_mm) if safer.advance_mm else "Fire from here"
        words += f" Safer: {action.lower()}: {percent(safer.chance)}.{notable_risks(safer.risks)}"
    if not (advice.advance_mm or advice.tilt or advice.other_hole or advice.safer_move):
        words += f" No move or other {TERMS[advice.kind].way} is clearly better."
    return words
