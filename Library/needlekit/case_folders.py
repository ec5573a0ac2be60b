"""Where cases are kept. Slicer looks here at start-up, so this imports nothing heavy."""

import os
from datetime import datetime
from pathlib import Path

from needlekit.files import write_text

JOURNAL = "journal.jsonl"
REPORT_RECORD = ".report.json"
"""In a report's folder: which case it is of, and the checksums of its tables as they were written."""
OPEN_CASE = "open-case.txt"
CASES_VARIABLE = "NEEDLEKIT_CASES"


def cases_folder() -> Path:
    return Path(os.environ.get(CASES_VARIABLE) or Path.home() / "NeedleKit cases")


def incoming_folder() -> Path:
    """Where images from the scanner wait."""
    return cases_folder() / "incoming"


def new_case_path(case_id: str) -> Path:
    """It does not name the patient."""
    return cases_folder() / f"{datetime.now():%Y-%m-%d %H%M%S} {case_id}"


def stored_cases() -> list[Path]:
    """The one last worked on comes first."""
    journals = sorted(cases_folder().glob(f"*/{JOURNAL}"), key=lambda path: -path.stat().st_mtime_ns)
    return [path.parent for path in journals]


def note_open_case(path: Path | None) -> None:
    """The note outlives a crash, after which the case is offered again."""
    if path:
        write_text(cases_folder() / OPEN_CASE, str(path))
    else:
        (cases_folder() / OPEN_CASE).unlink(missing_ok=True)


def interrupted_case() -> Path | None:
    note = cases_folder() / OPEN_CASE
    path = Path(note.read_text(encoding="utf-8")) if note.is_file() else None
    return path if path and (path / JOURNAL).is_file() else None
