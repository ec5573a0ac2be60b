"""The folder of a plan's files, which holds one plan at a time."""

from contextlib import AbstractContextManager
from pathlib import Path

from needlekit.case_folders import JOURNAL, REPORT_RECORD
from needlekit.errors import InputError
from needlekit.files import replacing_files

FILES_OF_PLANS = {
    "plan.mrml": (
        *("report.html", "offsets.csv", "Entry.mrk.json", "Target.mrk.json"),
        *("path.vtp", "tips.vtp", "band50.vtp", "band95.vtp"),
    ),
    "holes.vtp": ("worksheet.html", "procedure.html", "procedure.csv", "targets.mrk.json", "target-*-band-*.vtp"),
}
"""The files of each kind of plan, keyed by the one file that marks that kind.

Where the marking file is absent, files with these names are taken to be the user's, and are not removed.
"""


def plan_files(folder: Path) -> list[str]:
    """Patterns for the files of the plans that the folder holds."""
    return [name for mark, names in FILES_OF_PLANS.items() if (folder / mark).is_file() for name in (mark, *names)]


def replacing_plan(folder: Path) -> AbstractContextManager[Path]:
    """Like `replacing_files`, and it also removes all the files of an earlier plan."""
    if (folder / JOURNAL).exists() or (folder / REPORT_RECORD).exists():
        raise InputError(f"{folder} holds a case or its report. Choose another folder for the plan.")
    return replacing_files(folder, outdated=plan_files(folder))
