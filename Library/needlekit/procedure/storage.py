"""Keeps a case's journal and voxels in its folder, through full disks and beside other programs."""

from collections.abc import Iterable
from pathlib import Path

from needlekit.arrays import Array
from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError, explain
from needlekit.procedure.actions import MoveTarget
from needlekit.procedure.case_folder import CaseFolder
from needlekit.procedure.journal import Entry, header_line, parse_entries
from needlekit.procedure.state import new_id


class Storage:
    """What is not in the folder, or all of it if there is no folder, is held in memory."""

    def __init__(self, case_id: str, folder: CaseFolder | None = None, saved_entries: int = 0) -> None:
        self.case_id, self.folder, self._saved_entries = case_id, folder, saved_entries
        self.held: dict[str, Array] = {}

    def voxels(self, key: str) -> Array | None:
        return self.held[key] if key in self.held else self.folder.voxels(key) if self.folder else None

    def move_to(self, path: Path, keys: Iterable[str]) -> None:
        """The next `save` writes the whole case there."""
        self.held = {key: voxels for key in keys if (voxels := self.voxels(key)) is not None}
        self.folder, self._saved_entries = CaseFolder(path), 0

    def spare_path(self, folder: CaseFolder) -> Path:
        path = folder.path
        return path.with_name(f"{path.name} copy {new_id()[:4]}") if (path / JOURNAL).exists() else path

    def entries_of_others(self, folder: CaseFolder, journal: list[Entry]) -> list[Entry]:
        """What another program has added. An `InputError` says that it cannot follow on from `journal`."""
        lines = folder.unread()
        if lines is None or (lines and self._saved_entries < len(journal)):
            raise InputError(f"The case in {folder.path} was changed or removed by another program.")
        entries = parse_entries(lines, f"{folder.path.name}/{JOURNAL}", len(journal) + 2)
        folder.mark_read(lines)
        self._saved_entries += len(entries)
        return entries

    def save(self, journal: list[Entry]) -> str:
        """Write what is not on disk, and return the reason if that fails.

        The journal goes first, since on a full disk it may fit where no scan does.
        """
        if self.folder is None:
            return ""
        try:
            if entries := journal[self._saved_entries :]:
                header = "" if self._saved_entries else header_line(self.case_id)
                is_record = not all(isinstance(action, MoveTarget) for entry in entries for action in entry.actions)
                self.folder.append(header + "".join(entry.line for entry in entries), is_record)
                self._saved_entries = len(journal)
            for key, voxels in list(self.held.items()):
                self.folder.write_voxels(key, voxels)
                del self.held[key]
        except (OSError, InputError) as error:
            # NumPy reports a full disk with no error number.
            return "The disk is full." if isinstance(error, OSError) and not error.strerror else explain(error)[0]
        return ""
