"""The guides that a user can choose among, as changes of a case's `Equipment`."""

from pathlib import Path
from typing import Any

from needlekit.procedure.angled import is_angled_guide_file, load_angled_guide
from needlekit.procedure.brigham_file import is_brigham_file
from needlekit.procedure.catalog import device_files
from needlekit.procedure.frame import load_frame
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
