"""A quick look at a saved case. Opening it would unpack all its outlines."""

import json
from dataclasses import dataclass
from pathlib import Path

from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError
from needlekit.procedure.actions import (
    AddTarget,
    CloseCase,
    CorrectPatient,
    Describe,
    ReopenCase,
    ScanArrived,
    SetSegmentation,
)
from needlekit.procedure.journal import parse_entries
from needlekit.procedure.state import State

READ = (ScanArrived, CorrectPatient, Describe, CloseCase, ReopenCase)
"""None of these can be undone, so they need no other entry."""


@dataclass(frozen=True)
class Glance:
    state: State
    """It has only the patient, the scans, and the times of opening and closing."""
    is_blank: bool


def glance_at(path: Path) -> Glance:
    lines = (path / JOURNAL).read_bytes().split(b"\n")[1:-1]
    try:
        state = State(opened=json.loads(lines[0])["time"])
    except (LookupError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a NeedleKit case.") from error
    for entry in parse_entries(b"".join(line + b"\n" for line in lines if _holds(line, *READ)), path.name):
        for action in (each for each in entry.actions if isinstance(each, READ)):
            state = action.apply(state, entry.time)
    has_drawings = any(_holds(line, AddTarget, SetSegmentation) for line in lines)
    return Glance(state, not (state.scans or state.patient.is_known or has_drawings))


def _holds(line: bytes, *kinds: type) -> bool:
    return any(f'"{kind.__name__}"'.encode() in line for kind in kinds)
