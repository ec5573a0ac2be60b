"""A site's folder: what lies where, and how two programs take turns to change a file in it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from needlekit.errors import InputError
from needlekit.files import MAX_BYTES, check_file_size, dump_versioned, replacing
from needlekit.procedure.catalog import site_folder
from needlekit.scratch import lock

NO_DATE = 946_684_800
"""The start of 2000, in seconds."""


@dataclass(frozen=True)
class Site:
    path: Path = field(default_factory=site_folder)
    """By default this computer's."""

    @classmethod
    def existing(cls, path: Path | None) -> "Site":
        """A mistyped folder must not pass for a site that has learned nothing."""
        if path and not path.is_dir():
            raise InputError(f"There is no site folder {path}. `needlekit site-learn` makes one.")
        return cls(path) if path else cls()

    @property
    def equipment(self) -> Path:
        return self.path / "equipment.json"

    @property
    def links(self) -> Path:
        return self.path / "links.json"

    @property
    def needle_log(self) -> Path:
        return self.path / "needle-log.json"

    @property
    def needle_model(self) -> Path:
        return self.path / "needle-model.json"

    @property
    def biopsy_model(self) -> Path:
        return self.path / "biopsy-model.json"

    @property
    def bending_model(self) -> Path:
        return self.path / "bending-model.npz"

    @property
    def finder(self) -> Path:
        return self.path.absolute() / "finder"

    def validation(self, model_name: str) -> Path:
        return self.path / f"{model_name}-validation.html"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def version_of(path: Path) -> tuple[int, ...]:
    """It changes when the file is replaced, and is empty if there is none."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return ()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Held from reading a file to replacing it. A reader needs no lock, as a file is always whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with suppress(OSError):  # Some network drives have no locks.
            lock(held.enter_context(path.with_name(f".{path.name}.lock").open("ab")).fileno())
        yield


def write_undated(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """For a file that changes when a case is closed, so that its time would be the day of a procedure."""
    text = dump_versioned(kind, version, content).encode()
    check_file_size(len(text), path.name, MAX_BYTES)  # Or it could not be read again.
    with replacing(path) as scratch:
        scratch.write_bytes(text)
        with suppress(OSError):
            os.utime(scratch, (NO_DATE, NO_DATE))
