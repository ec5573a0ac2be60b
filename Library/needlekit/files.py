"""Files that are written whole or not at all, and NeedleKit's own versioned JSON formats."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from needlekit.errors import InputError

MAX_BYTES = 50_000_000


def check_file_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name} has {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB.")


@contextmanager
def _scratch_folder(parent: Path, path: Path) -> Iterator[Path]:
    # `tempfile` is not used: on Windows it retries for hours in a read-only folder, and colleagues cannot read its
    # files.
    folder = parent / f".needlekit-{os.urandom(4).hex()}"
    try:
        folder.mkdir(parents=True)
        yield folder
    except OSError as error:
        is_locked = sys.platform == "win32" and isinstance(error, PermissionError) and path.is_file()
        hint = " Close it in any other program." if is_locked else ""
        raise InputError(f"Cannot write {path}: {error.strerror or 'the disk may be full'}.{hint}") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Check that a file or folder can be written, before starting long work whose result goes there."""
    folders = (path, *path.absolute().parents) if path.is_dir() else path.absolute().parents
    with _scratch_folder(next(filter(Path.exists, folders), path), path):
        pass


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` only if the block succeeds."""
    with _scratch_folder(path.parent, path) as folder:
        _check_replaceable(path)
        yield (scratch := folder / path.name)
        if not scratch.stat().st_size:
            raise OSError  # ITK reports no failure to write a small file.
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        _move_into_place(scratch, path)


@contextmanager
def replacing_files(folder: Path, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files go into `folder` only once all are written.

    Then the files of an earlier run that match the `outdated` patterns, and have no successor, are removed.
    """
    with _scratch_folder(folder, folder) as scratch:
        try:
            yield scratch
        except InputError as error:
            raise InputError(str(error).replace(str(scratch), str(folder))) from error
        moves = {path: folder / path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()}
        for path in moves.values():
            _check_replaceable(path)
            path.parent.mkdir(parents=True, exist_ok=True)
        for written, path in moves.items():
            _move_into_place(written, path)
        for path in {path for pattern in outdated for path in folder.glob(pattern)} - {*moves.values()}:
            path.unlink()


def _check_replaceable(path: Path) -> None:
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only, or not a file.")


def _move_into_place(written: Path, path: Path) -> None:
    if path.exists():
        shutil.copymode(path, written)
    written.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def plain(value: Any) -> Any:
    """The `default` of `json.dumps` for arrays, NumPy numbers and paths."""
    return str(value) if isinstance(value, Path) else value.tolist()


def dump_versioned(kind: str, version: int, content: dict[str, Any]) -> str:
    document = {"format": f"needlekit.{kind}", "version": version, **content}
    return json.dumps(document, indent=1, default=plain, ensure_ascii=False) + "\n"


def load_versioned(text: str | bytes, kind: str, newest: int, source: str) -> dict[str, Any]:
    """Parse what `dump_versioned` made. The result keeps its `version`, for migrations."""
    try:
        document = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != f"needlekit.{kind}":
        raise InputError(f'{source} is not a NeedleKit {kind} file: it lacks "format": "needlekit.{kind}".')
    if document.get("version") not in range(1, newest + 1):
        raise InputError(
            f"{source} has format version {document.get('version')!r}, and this NeedleKit reads up to {newest}."
        )
    return document


def write_versioned(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    write_text(path, dump_versioned(kind, version, content))


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    try:
        check_file_size(path.stat().st_size, path.name, MAX_BYTES)
        return load_versioned(path.read_bytes(), kind, newest, path.name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
