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
"""Of a freehand plan and a template's, each under the file that marks it. Without that, such names are the user's."""


def plan_files(folder: Path) -> list[str]:
    """Patterns for the files of the plans that the folder holds."""
    return [name for mark, names in FILES_OF_PLANS.items() if (folder / mark).is_file() for name in (mark, *names)]


def replacing_plan(folder: Path) -> AbstractContextManager[Path]:
    """As `replacing_files`, and nothing of an earlier plan stays."""
    if (folder / JOURNAL).exists() or (folder / REPORT_RECORD).exists():
        raise InputError(f"{folder} holds a case or its report. Choose another folder for the plan.")
    return replacing_files(folder, outdated=plan_files(folder))
