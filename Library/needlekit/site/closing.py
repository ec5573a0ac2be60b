"""Closed cases that the site has yet to learn from.

Each is noted in a file, because Slicer may be shut right after a case is closed.
"""

from collections.abc import Sequence
from pathlib import Path

from needlekit.case_folders import JOURNAL, cases_folder
from needlekit.files import write_text
from needlekit.procedure.state import State, new_id
from needlekit.site.folder import Site
from needlekit.site.past_cases import LeftOut, is_practice


def is_to_be_learned(before: State, state: State) -> bool:
    """Whether the case has just been closed, or a core of a closed case has just been removed."""
    same_cores = [core.id for core in before.cores] == [core.id for core in state.cores]
    return bool(state.closed) and not (before.closed and same_cores) and not is_practice(state)


def note_case(path: Path) -> None:
    """The note goes in the folder of cases, not the site's, because a case's path shows its date."""
    write_text(cases_folder() / f".to-learn-{new_id()}", str(path.absolute()))


def waiting_notes() -> list[Path]:
    return sorted(cases_folder().glob(".to-learn-*"))


def learn_noted(site: Site, notes: Sequence[Path]) -> list[LeftOut]:
    """Learn from the noted cases. The notes are deleted only once that has succeeded."""
    from needlekit.site.updating import learn_from  # Slicer's own process needs none of the statistics.

    paths = [Path(note.read_text(encoding="utf-8")) for note in notes if note.exists()]
    update = learn_from(site, [path for path in paths if (path / JOURNAL).is_file()])
    for note in notes:
        note.unlink(missing_ok=True)
    return update.left_out
