"""Cases and tables of tracks as entries of a site's needle log."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError
from needlekit.planning.site_model import Setup
from needlekit.procedure.owner import Procedure
from needlekit.site.history import WITHDRAWN, History, Identity, LogEntry
from needlekit.site.men import is_man_code
from needlekit.site.needle_log import LoggedPatient, logged_case, logged_tracks
from needlekit.site.outcomes import NeedleOutcome, case_outcomes, track_outcomes
from needlekit.site.past_cases import LeftOut, Unusable, select_cases
from needlekit.site.replayed import with_lines_as_aimed
from needlekit.site.table_cases import table_cases
from needlekit.tracks import by_case, read_tracks

MAX_TABLE_CASES = 2000


@dataclass
class Batch:
    """Distinct procedures, in order of time."""

    entries: list[tuple[str, LogEntry]] = field(default_factory=list)
    """Each entry, with a name to show to the user."""
    left_out: list[LeftOut] = field(default_factory=list)
    empty: list[Identity] = field(default_factory=list)
    """Cases that now have no usable needle. Their earlier entries must be dropped."""


def is_table(source: Path) -> bool:
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    return source.is_file() and source.name != JOURNAL


def _text(patient: LoggedPatient) -> str:
    return json.dumps(patient.to_json(), separators=(",", ":"))


def _of_case(procedure: Procedure) -> tuple[list[str], list[NeedleOutcome]]:
    state = procedure.state
    if not (patients := logged_case(with_lines_as_aimed(state))):
        raise Unusable(
            "each of its needles, or the line that it was aimed along, is in doubt"
            if state.insertions
            else "it has no accepted needle"
        )
    return list(map(_text, patients)), case_outcomes(state)


def case_batch(sources: Sequence[Path], history: History, progress: Progress = no_progress) -> Batch:
    selection = select_cases(sources, _of_case, history, progress)
    entries = [
        (str(case.path), LogEntry(case.identity, "replay" if case.is_replayed else "case", *content))
        for case, content in selection.cases
    ]
    return Batch(entries, selection.left_out, selection.empty)


def table_batch(path: Path, history: History, stated: Setup) -> Batch:
    if len(cases := by_case(read_tracks(path))) > MAX_TABLE_CASES:
        raise InputError(f"{path.name} has {len(cases):,} cases, and the limit is {MAX_TABLE_CASES:,}.")
    if any(map(is_man_code, cases)):
        raise InputError(f"{path.name} is an export for Bending, in the scanner's coordinates. Give its cases instead.")
    batch, setup, kept = Batch(), stated, []
    for case in table_cases(cases):
        source = f'{path.name}, case "{case.name}"'
        for copy, original in case.copies.items():
            cause = f'it has the same points as track "{original.name}" of case "{original.case}"'
            batch.left_out.append(LeftOut(f'{source}, track "{copy.name}"', cause))
        if not case.tracks:
            continue
        if history.is_withdrawn(case.identity):
            batch.left_out.append(LeftOut(source, WITHDRAWN))
            continue
        # A guide or needle that was stated for this table before still holds, also for cases that were appended since.
        if (old := history.find(case.identity)) and old.patients:
            before = Setup.from_json(json.loads(old.patients[0])["setup"])
            setup = Setup(stated.guide_kind or before.guide_kind, stated.needle or before.needle)
        kept.append((source, case, setup))
    for setup, group in groupby(kept, key=lambda each: each[2]):
        own = list(group)
        patients = logged_tracks([e for _, case, _ in own for e in case.tracks], setup.guide_kind, setup.needle)
        for (source, case, _), patient in zip(own, patients, strict=True):
            entry = LogEntry(case.identity, "table", [_text(patient)], track_outcomes(case.tracks))
            batch.entries.append((source, entry))
    return batch
