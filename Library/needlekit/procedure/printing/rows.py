"""The record's rows in words, for the report and the commands."""

import numpy as np

from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.planning.lines import GuideLine
from needlekit.planning.risks import percent
from needlekit.procedure.advice import heading
from needlekit.procedure.line_words import angles, short_name
from needlekit.procedure.owner import Procedure
from needlekit.procedure.printing.identity import written_time
from needlekit.procedure.printing.tables import core_numbers
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import is_of_prostate, target_names

NEEDLE_HEADER = ("Needle", "Time", "Target", "Plan", "Used", "Miss", "Chance if fired", "Cores")
CORE_HEADER = ("Core", "Jar", "Time", "Target", "Site", "Needle", "Pathology")


def needle_lines(state: State) -> list[list[object]]:
    rows = enumerate(state.insertions, start=1)
    return [[number, *_needle_cells(state, row), len(state.cores_of(row))] for number, row in rows]


def core_table(procedure: Procedure) -> tuple[list[str], list[list[object]]]:
    """Only a prostate has named sites."""
    kept = [index for index, title in enumerate(CORE_HEADER) if title != "Site" or is_of_prostate(procedure.state)]
    return [CORE_HEADER[index] for index in kept], [[row[index] for index in kept] for row in _core_lines(procedure)]


def _core_lines(procedure: Procedure) -> list[list[object]]:
    state, numbers = procedure.state, core_numbers(procedure)
    names, needles = target_names(state), {row.id: number for number, row in enumerate(state.insertions, start=1)}
    return [
        [
            *(numbers[core.id], core.jar, written_time(state, core.time), names[core.target_id]),
            core.location.words if core.location else "not known",
            needles.get(core.insertion_id, "no scan"),
            core.pathology.words if core.pathology else "",
        ]
        for core in state.cores
    ]


def _aimed(line: GuideLine, direction_ras: Array) -> str:
    """A hole or a setting says which way its needle goes. A freehand entry does not."""
    return f", {angles(direction_ras)}" * (line.kind == "freehand")


def _needle_cells(state: State, row: Insertion) -> list[str]:
    plan, miss_ras, miss = row.planned, row.miss_ras, "not known"
    depth = "tip not seen" if row.depth_mm is None else f"{row.depth_mm:.0f} mm"
    if miss_ras is not None:
        miss = f"{(miss_mm := np.linalg.norm(miss_ras)):.1f} mm" + f" ({in_words(miss_ras)})" * bool(miss_mm >= 1)
    chance = "withheld" if row.chance_if_fired is None else percent(row.chance_if_fired)
    return [
        written_time(state, row.time),
        target_names(state)[row.target_id],
        f"{short_name(plan.line)} at {plan.depth_mm:.0f} mm{_aimed(plan.line, plan.line.direction_ras)}"
        if plan
        else "none",
        f"{short_name(row.used_line)}{',' if row.depth_mm is None else ' at'} {depth}"
        + _aimed(row.line, heading(row.needle.path_ras)[0])
        + ", stylet out" * row.needle.stylet_out
        + ", same insertion" * row.needle.same_insertion,
        miss,
        "systematic" if state.target(row.target_id).target.is_systematic else chance,
    ]
