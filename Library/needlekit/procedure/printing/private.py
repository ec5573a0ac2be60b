"""Files that name a patient."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from needlekit.files import replacing_files


@contextmanager
def private_files(folder: Path) -> Iterator[Path]:
    """Like `replacing_files`, but only their owner can read the files."""
    with replacing_files(folder) as scratch:
        scratch.chmod(0o700)
        yield scratch
        for written in scratch.iterdir():
            written.chmod(0o600)
            # A file takes the mode of the one that it replaces.
            if (old := folder / written.name).is_file() and (mode := old.stat().st_mode) & 0o077:
                old.chmod(mode & 0o700)
