"""The guides that a user can choose among, as changes of a case's `Equipment`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from needlekit.errors import InputError
from needlekit.procedure.angled import is_angled_guide_file, load_angled_guide
from needlekit.procedure.brigham_file import is_brigham_file
from needlekit.procedure.catalog import device_files
from needlekit.procedure.frame import load_frame
from needlekit.procedure.journal import dump_value
from needlekit.procedure.state import Equipment
from needlekit.procedure.template import load_template

FREEHAND = {"guide_kind": "freehand"}


def guide_files() -> dict[str, Path]:
    """By the name to list."""
    return device_files("templates") | {
        f"{name} (angled)": path for name, path in device_files("angled-guides").items()
    }


def guide_in_file(path: Path) -> dict[str, Any]:
    """A Brigham file's grid is placed in its own frame, and is wrong in any other."""
    if is_angled_guide_file(path):
        return {"guide_kind": "angled", "angled": load_angled_guide(path)}
    frame = {"frame": load_frame(path)} if is_brigham_file(path) else {}
    return {"guide_kind": "template", "template": load_template(path), **frame}


def frame_in_file(path: Path) -> dict[str, Any]:
    return guide_in_file(path) if is_brigham_file(path) else {"frame": load_frame(path)}


def other_choices(equipment: Equipment, files: Mapping[str, Path], read: Callable[[Path], dict[str, Any]]) -> list[str]:
    """The names of the files that would change something."""

    def is_in_use(path: Path) -> bool:
        with suppress(InputError, OSError):  # A file that cannot be read is listed, and says why when it is chosen.
            return all(dump_value(getattr(equipment, name)) == dump_value(new) for name, new in read(path).items())
        return False

    return [name for name, path in files.items() if not is_in_use(path)]
