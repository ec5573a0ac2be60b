"""The files in a site's folder, and the lock that lets several programs change them safely."""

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
"""1 January 2000, in seconds since the epoch."""


@dataclass(frozen=True)
class Site:
    path: Path = field(default_factory=site_folder)
    """By default, this computer's own site."""

    @classmethod
    def existing(cls, path: Path | None) -> "Site":
        """The site in this folder, or this computer's.

        A missing folder is refused, so a typo cannot pass for an empty site.
        """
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
    """A value that changes whenever the file is replaced. It is empty if the file does not exist."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return ()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold this from reading a file until it is replaced. Just reading needs no lock, as files are replaced whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with suppress(OSError):  # Some network drives have no locks.
            lock(held.enter_context(path.with_name(f".{path.name}.lock").open("ab")).fileno())
        yield


def write_undated(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write a file with a fixed date, because its real date would reveal the day of a procedure."""
    text = dump_versioned(kind, version, content).encode()
    check_file_size(len(text), path.name, MAX_BYTES)  # A larger file could not be read back.
    with replacing(path) as scratch:
        scratch.write_bytes(text)
        with suppress(OSError):
            os.utime(scratch, (NO_DATE, NO_DATE))
