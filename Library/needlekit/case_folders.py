"""Where cases are kept. Slicer looks here at start-up, so this imports nothing heavy."""

import os
from datetime import datetime
from pathlib import Path

from needlekit.files import write_text

JOURNAL = "journal.jsonl"
REPORT_RECORD = ".report.json"
"""A file in a report's folder. It names the report's case, and has the checksums of its tables as written."""
OPEN_CASE = "open-case.txt"
CASES_VARIABLE = "NEEDLEKIT_CASES"


def cases_folder() -> Path:
    return Path(os.environ.get(CASES_VARIABLE) or Path.home() / "NeedleKit cases")


def incoming_folder() -> Path:
    """Where images from the scanner wait."""
    return cases_folder() / "incoming"


def new_case_path(case_id: str) -> Path:
    """The folder for a new case. Its name does not identify the patient."""
    return cases_folder() / f"{datetime.now():%Y-%m-%d %H%M%S} {case_id}"


def stored_cases() -> list[Path]:
    """The folders of this computer's cases, the most recently changed first."""
    journals = sorted(cases_folder().glob(f"*/{JOURNAL}"), key=lambda path: -path.stat().st_mtime_ns)
    return [path.parent for path in journals]


def note_open_case(path: Path | None) -> None:
    """Record which case is open, so that it can be offered again after a crash. None removes the record."""
    if path:
        write_text(cases_folder() / OPEN_CASE, str(path))
    else:
        (cases_folder() / OPEN_CASE).unlink(missing_ok=True)


def interrupted_case() -> Path | None:
    note = cases_folder() / OPEN_CASE
    path = Path(note.read_text(encoding="utf-8")) if note.is_file() else None
    return path if path and (path / JOURNAL).is_file() else None
