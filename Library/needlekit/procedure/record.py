"""What was planned and what was achieved, for each needle, and the report of it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned
from needlekit.planning.gun import Gun
from needlekit.planning.risks import percent
from needlekit.procedure import wording
from needlekit.procedure.advice import advise, miss_mm
from needlekit.procedure.aiming import Aim
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.ranking import rank_targets
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate
from needlekit.report import Report
from needlekit.tables import write_csv

CSV_HEADER = (
    *("needle", "target", "scan", "core_taken", "same_insertion", "hole", "bevel_deg"),
    *("planned_hole", "planned_depth_mm", "planned_chance"),
    *(f"{point}_{axis}_mm" for point in ("target", "planned_tip", "achieved_tip") for axis in "ras"),
    *("achieved_depth_mm", "miss_mm", "target_ahead_mm", "tip_outside", "chance_if_fired"),
)
PAGE_HEADER = (
    *("Needle", "Target", "Scan", "Plan", "Planned tip (RAS)", "Hole used", "Achieved tip (RAS)"),
    *("Miss (mm)", "Chance if fired", "Core"),
)


@dataclass(frozen=True, eq=False)
class Insertion:
    """One accepted needle, with the target and the plan as they stood at that moment."""

    needle: SeenNeedle
    template: str
    frame_to_ras: Array
    depth_mm: float
    target: str
    target_ras: Array
    planned: Aim | None
    planned_tip_ras: Array
    """On the line through the target, at the planned depth."""
    scan: str = ""
    chance_if_fired: float | None = None
    core_taken: bool = False

    @classmethod
    def of(cls, case: Case, needle: SeenNeedle, target: Target, planned: Aim | None, scan: str = "") -> "Insertion":
        placed, planned_tip_ras = case.placed, np.full(3, np.nan)
        if planned:
            hole = placed.template.index(planned.hole)
            ahead_mm = placed.depth_mm(hole, target.centre_ras) - planned.depth_mm
            planned_tip_ras = target.centre_ras - ahead_mm * placed.axes_ras[hole, 2]
        depth_mm = placed.depth_mm(placed.template.index(needle.hole), needle.path_ras[-1])
        where = placed.template.name, placed.frame_to_ras, depth_mm
        return cls(needle, *where, target.name, target.centre_ras, planned, planned_tip_ras, scan)

    def went_through(self, placed: PlacedTemplate) -> bool:
        """Whether the template still lies as it did. If not, this needle's deviation is no longer known."""
        return self.template == placed.template.name and np.allclose(self.frame_to_ras, placed.frame_to_ras, atol=1e-3)


def dump_insertions(insertions: Sequence[Insertion]) -> str:
    return dump_versioned("insertions", 1, {"insertions": list(map(asdict, insertions))})


@lru_cache(maxsize=2)
def load_insertions(text: str) -> tuple[Insertion, ...]:
    def with_arrays(content: dict[str, Any]) -> dict[str, Any]:
        return {key: np.array(value) if key.endswith("_ras") else value for key, value in content.items()}

    def build(content: dict[str, Any]) -> Insertion:
        fields = with_arrays(content)
        fields["needle"] = SeenNeedle(**with_arrays(content["needle"]))
        fields["planned"] = content["planned"] and Aim(**content["planned"])
        return Insertion(**fields)

    return (
        tuple(map(build, load_versioned(text, "insertions", 1, "The record of needles")["insertions"])) if text else ()
    )


def replay(case: Case, target: Target) -> list[Insertion]:
    """The record of needles that were all aimed at one target, each beside the plan that stood before it."""
    insertions = []
    for count, needle in enumerate(case.needles):
        (ranking,) = rank_targets(Belief(replace(case, needles=case.needles[:count])), [target])
        chance = advise(case, needle, target).chance
        insertions.append(replace(Insertion.of(case, needle, target, ranking.chosen), chance_if_fired=chance))
    return insertions


def write_report(path: Path, gun: Gun, insertions: Sequence[Insertion]) -> None:
    """The page at `path`, and the same rows beside it as CSV."""
    if path.suffix.lower() == ".csv":
        raise InputError("Name the page, ending in .html. The CSV is written beside it.")
    table_path = path.with_suffix(".csv")
    # The file dialog asks only about the page.
    if table_path.is_file() and not path.exists():
        raise InputError(f"{table_path.name} is already there, and would be replaced. Choose another name.")
    numbered = list(enumerate(insertions, start=1))
    write_csv(table_path, CSV_HEADER, [_csv_row(*each) for each in numbered])
    report = Report("Procedure report")
    cores = sum(insertion.core_taken for insertion in insertions)
    report.answer(f"Needles accepted: {len(insertions)}. Cores taken: {cores}.")
    report.table(PAGE_HEADER, [_page_row(*each) for each in numbered])
    report.paragraph(
        "Positions are in millimetres, before firing. An achieved tip is the artefact's. The miss is from the"
        " target's centre to the needle's line."
    )
    report.paragraph(wording.gun(gun))
    report.write(path)


def _csv_row(number: int, insertion: Insertion) -> list[object]:
    needle, planned = insertion.needle, insertion.planned
    tip_ras = np.full(3, np.nan) if needle.tip_outside else needle.path_ras[-1]
    across_mm, ahead_mm = miss_mm(needle.path_ras, insertion.target_ras)
    depth_mm = math.nan if needle.tip_outside else insertion.depth_mm
    lengths_mm = [*insertion.target_ras, *insertion.planned_tip_ras, *tip_ras, depth_mm, across_mm]
    return [
        *(number, insertion.target, insertion.scan, int(insertion.core_taken), int(needle.same_insertion)),
        *(needle.hole, needle.bevel_deg),
        *((planned.hole, planned.depth_mm, round(planned.chance, 3)) if planned else (None, None, None)),
        *np.round([*lengths_mm, math.nan if needle.tip_outside else ahead_mm], 1),
        int(needle.tip_outside),
        None if insertion.chance_if_fired is None else round(insertion.chance_if_fired, 3),
    ]


def _page_row(number: int, insertion: Insertion) -> list[object]:
    def point(ras: Array) -> str:
        return ", ".join(f"{mm:.1f}" for mm in ras)

    needle, planned = insertion.needle, insertion.planned
    return [
        *(number, insertion.target, insertion.scan),
        f"{wording.instruction(planned)} ({percent(planned.chance)})" if planned else "none",
        point(insertion.planned_tip_ras) if planned else "",
        needle.hole + " (same insertion)" * needle.same_insertion,
        "outside the scan" if needle.tip_outside else point(needle.path_ras[-1]),
        f"{miss_mm(needle.path_ras, insertion.target_ras)[0]:.1f}",
        percent(insertion.chance_if_fired),
        "taken" if insertion.core_taken else "no",
    ]
