"""The page to print and take to the table: the dangers, each target's aim, the template and the gun."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from needlekit.biopsy.score import TARGETED_CORES
from needlekit.planning.gun_diagram import gun_svg
from needlekit.planning.risks import NOTABLE_RISK, dangers, listed, not_assessed, percent
from needlekit.procedure import wording
from needlekit.procedure.current_case import UNKNOWN_GUN, case_of
from needlekit.procedure.doubts import doubt_on_aims
from needlekit.procedure.entries import entry_notes
from needlekit.procedure.guidance import coverage_of
from needlekit.procedure.placed_guide import unchecked_guide
from needlekit.procedure.printing.identity import day_of, footer, patient_line, written_day
from needlekit.procedure.printing.private import private_files
from needlekit.procedure.printing.template_picture import template_svg
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.state import State
from needlekit.procedure.steps import estimates
from needlekit.procedure.view import target_names, terms_of, today
from needlekit.report import Report

HEADER = ("No.", "Target", "{way}", "Depth (mm)", "Point toward", "Chance", "Risks", "Cores")
STYLE = """
@page { margin: 10mm 12mm 14mm; }
h1 { font-size: 1.3em; margin: 0; }
p, figure { margin: .4em 0; }
.warning { font-weight: 600; }
table { width: 100%; }
td:is(:nth-child(1), :nth-child(3), :nth-child(4), :last-child) { font-size: 16pt; white-space: nowrap; }
td:is(:nth-child(1), :nth-child(3), :nth-child(4)) { font-weight: bold; }
td { padding-block: 0; }
"""
LONG_LABELS = "td:nth-child(3) { font-size: 12pt; white-space: normal; }"


def write_worksheet(path: Path, state: State, rankings: Sequence[Ranking]) -> None:
    template, gun = state.equipment.template, state.equipment.gun or UNKNOWN_GUN
    rankings = [] if doubt_on_aims(state) else rankings
    report = Report(
        f"Worksheet, {written_day(day_of(state))}",
        footer(state),
        STYLE + LONG_LABELS * (state.equipment.guide_kind != "template"),
    )
    report.answer(patient_line(state) or f"Patient: {'_' * 40}")
    for warning in _warnings(state, rankings):
        report.warning(warning)
    report.table(
        [title.format(way=terms_of(state).way.capitalize()) for title in HEADER],
        [[number, *_row(state, ranking)] for number, ranking in enumerate(rankings, start=1)],
    )
    report.paragraph(
        wording.depth_note(gun, state.equipment.guide_kind)
        + " Turn the needle's point to the patient's side that is given."
        f" Risks under {NOTABLE_RISK:.0%} are left out."
    )
    marks: dict[str, list[int]] = defaultdict(list)
    for number, ranking in enumerate(rankings, start=1):
        if aim := ranking.chosen:
            marks[aim.hole].append(number)
            if notes := entry_notes(state, aim):
                report.answer(f"{number}. {ranking.target.name}: {wording.instruction(aim)}.")
                report.paragraph(" ".join(notes))
        if alternative := wording.alternative(ranking):
            report.paragraph(f"{ranking.target.name}. {alternative}")
    if state.equipment.guide_kind == "template":
        caption = f"{template.name}, from the operator's side. The numbers in the holes are the targets."
        report.picture(template_svg(template, marks).encode(), "image/svg+xml", caption)
    elif state.equipment.guide_kind == "angled":
        report.paragraph(f"The settings are those of the {state.equipment.guide_name}.")
    report.picture(gun_svg(gun).encode(), "image/svg+xml", wording.gun(gun))
    with private_files(path.parent) as scratch:
        report.write(scratch / path.name)


def _warnings(state: State, rankings: Sequence[Ranking]) -> Iterator[str]:
    """The dangers come first."""
    if doubt := doubt_on_aims(state):
        yield f"No {terms_of(state).ways} are given: {doubt}."
        return
    dangerous = [each for each in rankings if each.chosen and dangers(each.chosen.risks)]
    doubtful = [each for each in rankings if (each.problem or each.doubt) and each not in dangerous]
    yield from map(wording.headline, [*dangerous, *doubtful])
    ranked, names = {each.target.id for each in rankings}, target_names(state)
    if left_out := [names[each.id] for each in state.targets if each.is_active and each.id not in ranked]:
        yield f"Not aimed at, since their place today is not known: {', '.join(left_out)}."
    if not (state.equipment.gun and state.equipment.gun.confirmed):
        yield "The depths depend on the gun, which is not confirmed."
    if unchecked := unchecked_guide(state):
        yield f"The {terms_of(state).ways} depend on {unchecked}, which is not checked."
    if estimates(state):
        yield "The risks rest on automatic outlines that are not approved."
    if absent := next((not_assessed(each.chosen.risks) for each in rankings if each.chosen), ""):
        yield absent
    yield from coverage_of(case_of(today(state)), rankings)


def _row(state: State, ranking: Ranking) -> list[str]:
    target, aim = ranking.target, ranking.chosen
    if aim is None:
        return [target.name, "none", "", "", "", "", ""]
    chance = "check its place" if ranking.doubt else "" if target.is_systematic else percent(aim.chance)
    taken, wanted = len(state.cores_from(target.id)), 1 if target.is_systematic else TARGETED_CORES
    boxes = "☑" * taken + "☐" * (wanted - taken)
    return [target.name, *wording.aim_cells(aim)[:3], chance, listed(aim.risks, NOTABLE_RISK), boxes]
