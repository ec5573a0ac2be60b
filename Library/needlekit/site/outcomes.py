"""What became of each insertion: its miss, the chance that was stated for it, and whether that came true."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.tracks import Track

FAR_SHORT_MM = 10.0


@dataclass(frozen=True)
class NeedleOutcome:
    number: int
    """Among the patient's insertions, from 1."""
    miss_mm: float | None = None
    stated: float | None = None
    """The plan's chance of a hit. None unless the needle followed a plan."""
    sampled: float | None = None
    """The chance that firing it where it was scanned sampled the target. As a rule it is near 0 or 1."""
    is_fired: bool = False


def is_trusted(state: State, row: Insertion) -> bool:
    """Whether the needle was alone in its scan, and either a user accepted it or, in a replay, the finder was sure."""
    mark = state.marks.get(row.scan_id)
    is_clear = mark is not None and mark.is_sure and mark.other_path_ras is None
    return not row.needle.one_of_several and (is_clear or not row.needle.is_replayed)


def scans_of_each_insertion(state: State) -> list[list[Insertion]]:
    """The record's rows, grouped by insertion. A needle that was advanced or withdrawn has a row for each scan."""
    insertions: list[list[Insertion]] = []
    for row in state.insertions:
        if row.needle.same_insertion and insertions:
            insertions[-1].append(row)
        else:
            insertions.append([row])
    return insertions


def case_outcomes(state: State) -> list[NeedleOutcome]:
    """The outcomes of the insertions that were aimed at a lesion, not at a systematic site."""
    return [
        _outcome(state, number, rows)
        for number, rows in enumerate(scans_of_each_insertion(state), start=1)
        if not state.target(rows[0].target_id).target.is_systematic
    ]


def _outcome(state: State, number: int, rows: Sequence[Insertion]) -> NeedleOutcome:
    plan, own = rows[0].planned, [row for row in rows if row.target_id == rows[0].target_id]
    misses_ras = [row.miss_ras for row in own if row.miss_ras is not None and is_trusted(state, row)]
    miss_mm = round(float(np.linalg.norm(misses_ras[-1])), 1) if misses_ras else None
    is_fired, judged = any(map(state.cores_of, rows)), [row for row in own if row.chance_if_fired is not None]
    if plan is None or plan.hole != rows[0].line.label or not judged:
        return NeedleOutcome(number, miss_mm, is_fired=is_fired)
    # Judge the plan by the scan nearest to its planned depth. A needle that was abandoned short of it has missed.
    row = min(judged, key=lambda each: math.inf if each.depth_mm is None else abs(each.depth_mm - plan.depth_mm))
    if row.line.kind == "freehand" and (row.depth_mm or 0) < plan.depth_mm - FAR_SHORT_MM:
        # A hand stops halfway to scan, and tilts. What the plan alone would have given is never seen.
        return NeedleOutcome(number, miss_mm, is_fired=is_fired)
    return NeedleOutcome(number, miss_mm, round(plan.chance, 3), round(row.chance_if_fired or 0.0, 3), is_fired)


def track_outcomes(tracks: Sequence[Track]) -> list[NeedleOutcome]:
    """A track has no target, so its miss is its tip's distance from the guide's line."""
    return [NeedleOutcome(n, round(math.hypot(*track.points_mm[-1, :2]), 1)) for n, track in enumerate(tracks, start=1)]
