"""Temporary folders that may hold a patient's images. Those of a program that was killed are removed by the next."""

import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

PREFIX, LOCK = "needlekit-run-", "in-use"

if sys.platform == "win32":
    import msvcrt

    def lock(descriptor: int, wait: bool = True) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def lock(descriptor: int, wait: bool = True) -> None:
        """The lock is released when the file is closed or the program ends, even by a crash."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


@cache
def _own_folder() -> tuple[tempfile.TemporaryDirectory[str], BinaryIO]:
    sweep()
    folder = tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True)
    held = Path(folder.name, LOCK).open("wb", buffering=0)  # noqa: SIM115
    lock(held.fileno())
    held.write(b"locked")  # `sweep` skips an empty marker, which may not be locked yet.
    return folder, held


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    parent = Path(_own_folder()[0].name)
    parent.mkdir(mode=0o700, exist_ok=True)  # The system may have cleared it meanwhile.
    return tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)


def sweep() -> None:
    """Remove the temporary folders of programs that are no longer running."""
    for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{LOCK}"):
        with suppress(OSError):
            if marker.stat().st_size:
                with marker.open("rb+") as file:
                    lock(file.fileno(), wait=False)
                shutil.rmtree(marker.parent)
