"""Cases and tables of tracks as entries of a site's needle log."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.case_folders import JOURNAL
from needlekit.deflection.needle import Needle
from needlekit.errors import InputError
from needlekit.planning.lines import GuideKind
from needlekit.procedure.owner import Procedure
from needlekit.site.folder import digest
from needlekit.site.history import WITHDRAWN, History, Identity, LogEntry
from needlekit.site.needle_log import LoggedPatient, logged_case, logged_tracks
from needlekit.site.outcomes import NeedleOutcome, case_outcomes, track_outcomes
from needlekit.site.past_cases import LeftOut, Unusable, select_cases
from needlekit.site.replayed import with_lines_as_aimed
from needlekit.tracks import Track, by_case, read_tracks

MAX_TABLE_CASES = 2000


@dataclass
class Batch:
    """Procedures that are known to be different ones, in order of time."""

    entries: list[tuple[str, LogEntry]] = field(default_factory=list)
    """Each with its name, for the user's eyes."""
    left_out: list[LeftOut] = field(default_factory=list)
    empty: list[Identity] = field(default_factory=list)
    """What was learned from these before no longer holds."""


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


def tracks_identity(tracks: Sequence[Track]) -> Identity:
    """From the points alone, since a table's name for a case may be the patient's."""
    fingerprints = sorted({digest(((track.points_mm + 1e-6).round(2) + 0.0).tobytes()) for track in tracks})
    return Identity(digest("".join(fingerprints).encode()), fingerprints)


def table_batch(path: Path, history: History, guide_kind: GuideKind | None, needle: Needle | None) -> Batch:
    batch, kept = Batch(), []
    if len(cases := by_case(read_tracks(path))) > MAX_TABLE_CASES:
        raise InputError(f"{path.name} has {len(cases):,} cases, and the limit is {MAX_TABLE_CASES:,}.")
    for name, tracks in cases.items():
        source, identity = f'{path.name}, case "{name}"', tracks_identity(tracks)
        if history.is_withdrawn(identity):
            batch.left_out.append(LeftOut(source, WITHDRAWN))
        else:
            kept.append((source, identity, tracks))
    patients = logged_tracks([track for *_, tracks in kept for track in tracks], guide_kind, needle)
    for (source, identity, tracks), patient in zip(kept, patients, strict=True):
        batch.entries.append((source, LogEntry(identity, "table", [_text(patient)], track_outcomes(tracks))))
    return batch
