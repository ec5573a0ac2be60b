"""Where frames, templates and angled guides are found: those that ship, and those in a site's own folder."""

import os
from pathlib import Path
from typing import Literal

from needlekit.errors import InputError
from needlekit.procedure.brigham_file import is_brigham_file

Kind = Literal["frames", "templates", "angled-guides"]
SITE_FOLDER_VARIABLE = "NEEDLEKIT_DEVICES"


def site_folder() -> Path:
    return Path(os.environ.get(SITE_FOLDER_VARIABLE, Path.home() / ".needlekit"))


def device_files(kind: Kind) -> dict[str, Path]:
    """By name. A site's file never hides one that ships."""
    site = site_folder()
    files: dict[str, Path] = {}
    for folder in (Path(__file__).parent / kind, site / kind):
        for path in sorted(folder.glob("[!.]*")):  # macOS leaves a hidden twin of each file on shared drives.
            if path.suffix.lower() in (".json", ".csv"):
                files.setdefault(path.stem.lower(), path)
    # A Brigham file holds both a frame and a template, so it counts for both in either folder.
    folders = () if kind == "angled-guides" else ("frames", "templates")
    for path in sorted(path for each in folders for path in (site / each).glob("[!.]*")):
        if path.suffix.lower() == ".txt" and path.is_file() and os.access(path, os.R_OK) and is_brigham_file(path):
            files.setdefault(path.stem.lower(), path)
    return files


def device_file(kind: Kind, name_or_path: str | Path) -> Path:
    files = device_files(kind)
    path = files.get(str(name_or_path).lower(), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"{name_or_path} is neither a file nor one of the known {kind}: {', '.join(files)}.")
    return path
