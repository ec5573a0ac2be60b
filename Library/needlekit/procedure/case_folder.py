"""A case on disk: its journal and its scans, in a folder that only its owner can read."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.files import write_text

JOURNAL = "journal.jsonl"
OPEN_CASE = "open-case.txt"
CASES_VARIABLE = "NEEDLEKIT_CASES"


def cases_folder() -> Path:
    return Path(os.environ.get(CASES_VARIABLE) or Path.home() / "NeedleKit cases")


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


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class CaseFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = 0
        """Of the journal's whole lines, as this object last saw it."""

    def read_journal(self) -> bytes:
        if not (self.path / JOURNAL).is_file():
            raise InputError(f"{self.path} is not a NeedleKit case: it has no {JOURNAL}.")
        text = (self.path / JOURNAL).read_bytes()
        self._size = text.rfind(b"\n") + 1
        return text

    def append(self, text: str, is_record: bool) -> None:
        """Any write survives a crash of the program. One that `is_record` survives a power cut too."""
        self._make()
        with open(self.path / JOURNAL, "ab+", buffering=0, opener=_private) as file:
            file.seek(self._size)
            if b"\n" in file.read() or os.fstat(file.fileno()).st_size < self._size:
                raise InputError(f"The case in {self.path} has been changed by another program.")
            file.truncate(self._size)  # Drops a line that was cut off.
            content = text.encode()
            try:
                while content:
                    content = content[file.write(content) :]
                if is_record:
                    os.fsync(file.fileno())
            except OSError:
                file.truncate(self._size)
                raise
        self._size += len(text.encode())

    def write_voxels(self, key: str, voxels: Array) -> None:
        self._make()
        partial = self.path / "scan.partial"
        try:
            with open(partial, "wb", opener=_private) as file:
                np.save(file, voxels, allow_pickle=False)
            partial.replace(self._voxels_path(key))
        finally:
            partial.unlink(missing_ok=True)

    def voxels(self, key: str) -> Array | None:
        """None if they could not be saved, or were cut off by a power cut."""
        with suppress(OSError, ValueError, EOFError):
            return np.load(self._voxels_path(key), mmap_mode="r")
        return None

    def _voxels_path(self, key: str) -> Path:
        return self.path / f"scan-{Path(key).name}.npy"

    def _make(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        if not self._size:
            self.path.chmod(0o700)
