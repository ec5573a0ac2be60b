"""The folder of a case's report. Writing it again loses nothing that was typed, and nothing of another case."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from needlekit.case_folders import JOURNAL, REPORT_RECORD
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_versioned
from needlekit.planning.plan_folder import plan_files
from needlekit.procedure.actions import EnterPathology
from needlekit.procedure.owner import Procedure
from needlekit.procedure.pathology_table import NoResults, read_pathology
from needlekit.procedure.printing.private import private_files

TABLES = ("cores.csv", "needles.csv", "cores-anonymous.csv", "needles-anonymous.csv")
RECORD_KIND, RECORD_VERSION = "report", 1


@contextmanager
def replacing_report(procedure: Procedure, folder: Path) -> Iterator[Path]:
    """Like `private_files`. A table that someone has edited is kept under another name."""
    check_report_folder(procedure, folder)
    with private_files(folder) as scratch:
        yield scratch
        for path in _edited_tables(folder):
            names = (f"{path.stem}-edited-{number}.csv" for number in count(1))
            shutil.copyfile(path, scratch / next(name for name in names if not (folder / name).exists()))
        record = {"case": procedure.id, "sha256": {name: _digest(scratch / name) for name in TABLES}}
        write_versioned(scratch / REPORT_RECORD, RECORD_KIND, RECORD_VERSION, record)


def check_report_folder(procedure: Procedure, folder: Path) -> None:
    if (folder / JOURNAL).exists() and Procedure.open(folder).id != procedure.id:
        raise InputError(f"{folder} holds another case. Choose another folder.")
    if _record(folder).get("case", procedure.id) != procedure.id:
        raise InputError(f"{folder} holds the report of another case. Choose another folder.")
    if plan_files(folder):
        raise InputError(f"{folder} holds a plan. Choose another folder for the report.")
    if (cores := folder / "cores.csv") in _edited_tables(folder):
        _check_results_are_entered(procedure, cores)


def _check_results_are_entered(procedure: Procedure, path: Path) -> None:
    try:
        typed = read_pathology(path, procedure.state)
    except NoResults:
        return
    except InputError as error:
        raise InputError(
            f"{path} has been edited, and a new report would replace it. Correct it or move it. {error}"
        ) from error
    # A result that was entered and then corrected is in the journal, and must not be asked for again.
    actions = (each for entry in procedure.journal for each in entry.actions)
    entered = [(each.core_id, each.pathology) for each in actions if isinstance(each, EnterPathology)]
    if any((each.core_id, each.pathology) not in entered for each in typed):
        raise InputError(
            f"{path} holds pathology that the case lacks. Enter it in the Report step or with --pathology,"
            " or move that file."
        )


def _record(folder: Path) -> dict[str, Any]:
    path = folder / REPORT_RECORD
    return read_versioned(path, RECORD_KIND, RECORD_VERSION) if path.exists() else {}


def _edited_tables(folder: Path) -> list[Path]:
    written = _record(folder).get("sha256", {})
    return [path for name in TABLES if (path := folder / name).is_file() and _digest(path) != written.get(name)]


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
