"""The record as CSV files: one row for each needle, and one for each core."""

from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.planning.risks import NOTABLE_RISK, listed
from needlekit.procedure.actions import TakeCore
from needlekit.procedure.advice import heading
from needlekit.procedure.owner import Procedure
from needlekit.procedure.record import Core, Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import is_of_prostate, target_names
from needlekit.tables import write_csv

Row = dict[str, object]

NEEDLE_COLUMNS = (
    *("needle", "target", "scan", "core_taken", "same_insertion", "hole", "bevel_deg"),
    *("planned_hole", "planned_depth_mm", "planned_chance"),
    *(f"{point}_{axis}_mm" for point in ("target", "planned_tip", "achieved_tip") for axis in "ras"),
    *("achieved_depth_mm", "miss_mm", "target_ahead_mm", "tip_outside", "chance_if_fired"),
    *("miss_r_mm", "miss_a_mm", "miss_s_mm", "cores", "systematic", "pirads", "marked_by_hand", "stylet_out"),
    *("gun", "throw_mm", "advice_withheld", "why_withheld", "risks", "time", "patient_id", "patient_name"),
    *("guide", *(f"exit_{axis}_mm" for axis in "ras"), "line_is_inferred"),
    *(f"{which}_direction_{axis}" for which in ("planned", "achieved") for axis in "ras"),
)
CORE_COLUMNS = (
    *("core", "jar", "target", "needle", "systematic", "pirads", "side", "level", "zone", "sector", "outside_gland_mm"),
    *("length_mm", "cancer_mm", "gleason_primary", "gleason_secondary", "grade_group"),
    *("diagnosis", "time", "patient_id", "patient_name"),
)
IDENTIFYING = {"jar", "diagnosis", "why_withheld", "risks", "time", "patient_id", "patient_name"}
"""With `target` and `scan`, these hold a name, a date, or words that someone typed."""


def core_numbers(procedure: Procedure) -> dict[str, int]:
    """By ID, as each jar was first labelled. A core that was struck leaves a gap."""
    taken = (each for entry in procedure.journal for each in entry.actions if isinstance(each, TakeCore))
    return {each.core.id: number for number, each in enumerate(taken, start=1)}


def needle_rows(state: State) -> list[Row]:
    return [_needle_row(state, number, each) for number, each in enumerate(state.insertions, start=1)]


def core_rows(procedure: Procedure) -> list[Row]:
    numbers = core_numbers(procedure)
    return [_core_row(procedure.state, numbers[core.id], core) for core in procedure.state.cores]


def write_needles(path: Path, state: State) -> None:
    _write(path, NEEDLE_COLUMNS, needle_rows(state))


def write_tables(procedure: Procedure, folder: Path) -> None:
    """Each table also in a form that names no patient, where targets and scans are only numbered."""
    tables = {"needles": (NEEDLE_COLUMNS, needle_rows(procedure.state)), "cores": (CORE_COLUMNS, core_rows(procedure))}
    for name, (columns, rows) in tables.items():
        _write(folder / f"{name}.csv", columns, rows)
        numbered = [row | {"target": row["target_number"], "scan": row.get("scan_number")} for row in rows]
        _write(folder / f"{name}-anonymous.csv", tuple(each for each in columns if each not in IDENTIFYING), numbered)


def _write(path: Path, columns: tuple[str, ...], rows: list[Row]) -> None:
    write_csv(path, columns, ([row.get(column) for column in columns] for row in rows))


def _shared_cells(state: State, target_id: str, time: str) -> Row:
    drawn, names = state.target(target_id), target_names(state)
    return {
        "target": names[target_id],
        "target_number": list(names).index(target_id) + 1,
        "systematic": int(drawn.target.is_systematic),
        "pirads": drawn.pirads,
        "time": time,
        "patient_id": state.patient.id,
        "patient_name": state.patient.written_name,
    }


def _rounded(value: float | None, digits: int = 1) -> float | None:
    return None if value is None else round(float(value), digits) + 0.0


def _point(name: str, point_ras: Array | None) -> Row:
    values = () if point_ras is None else map(_rounded, point_ras)
    return {f"{name}_{axis}_mm": value for axis, value in zip("ras", values, strict=False)}


def _direction(name: str, direction_ras: Array | None) -> Row:
    values = () if direction_ras is None else (_rounded(each, 4) for each in direction_ras)
    return {f"{name}_direction_{axis}": value for axis, value in zip("ras", values, strict=False)}


def _needle_row(state: State, number: int, row: Insertion) -> Row:
    needle, plan, miss_ras, scan = row.needle, row.planned, row.miss_ras, state.scan(row.scan_id)
    has_lesion, mark = not state.target(row.target_id).target.is_systematic, state.marks.get(row.scan_id)
    return {
        **_shared_cells(state, row.target_id, row.time),
        "needle": number,
        "scan": scan.name,
        "scan_number": state.scans.index(scan) + 1,
        "core_taken": int(bool(state.cores_of(row))),
        "cores": len(state.cores_of(row)),
        "same_insertion": int(needle.same_insertion),
        "hole": needle.hole,
        "guide": row.line.kind,
        **_point("exit", row.used_line.exit_ras),
        **_direction("planned", plan.line.direction_ras if plan else None),
        **_direction("achieved", heading(needle.path_ras)[0]),
        "line_is_inferred": int(needle.line_is_inferred),
        "bevel_deg": needle.bevel_deg,
        "planned_hole": plan and plan.hole,
        "planned_depth_mm": plan and plan.depth_mm,
        "planned_chance": _rounded(plan.chance, 3) if plan and has_lesion else None,
        **_point("target", row.target_ras),
        **_point("planned_tip", row.planned_tip_ras),
        **_point("achieved_tip", None if needle.tip_outside else needle.path_ras[-1]),
        **_point("miss", miss_ras),
        "achieved_depth_mm": _rounded(row.depth_mm),
        "miss_mm": None if miss_ras is None else _rounded(float(np.linalg.norm(miss_ras))),
        "target_ahead_mm": _rounded(row.target_ahead_mm),
        "tip_outside": int(needle.tip_outside),
        "chance_if_fired": _rounded(row.chance_if_fired, 3) if has_lesion else None,
        "marked_by_hand": mark and int(mark.is_by_hand),
        "stylet_out": int(needle.stylet_out),
        "gun": row.gun and row.gun.kind,
        "throw_mm": row.gun and row.gun.throw_mm,
        "advice_withheld": int(bool(row.withheld)),
        "why_withheld": row.withheld,
        "risks": listed(row.risks, NOTABLE_RISK),
    }


def _core_row(state: State, number: int, core: Core) -> Row:
    place, result = core.location, core.pathology
    return {
        **_shared_cells(state, core.target_id, core.time),
        "core": number,
        "jar": core.jar,
        "needle": state.insertions.index(state.insertion(core.insertion_id)) + 1 if core.insertion_id else None,
        "side": place and place.side,
        "level": place and place.level,
        "zone": place and place.zone and place.zone.value,
        "sector": place and place.sector,
        "outside_gland_mm": place and _rounded(place.outside_mm),
        "length_mm": result and result.length_mm,
        # With only a diagnosis, 0 is that no length was given.
        "cancer_mm": result and (result.cancer_mm or (None if result.diagnosis else 0.0)),
        "gleason_primary": result and result.primary,
        "gleason_secondary": result and result.secondary,
        "grade_group": result.grade_group if result and is_of_prostate(state) else None,
        "diagnosis": result and result.diagnosis,
    }
