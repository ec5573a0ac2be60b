"""Tracks from every kind of file: tables, markups, the localizer's results and BIDS electrodes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.bids import in_template_space, read_electrodes
from needlekit.errors import InputError
from needlekit.tables import MAX_BYTES, MissingColumns, read_table
from needlekit.tracks import TRACK_COLUMNS, Track, points_from_table

Points = list[tuple[str, str, Array]]
"""The case, name and points of tracks that have not been checked."""
TO_RAS = {"RAS": np.array([1, 1, 1]), "LPS": np.array([-1, -1, 1])}
TO_MM = {"mm": 1.0, "um": 1e-3}


def stem(path: Path) -> str:
    """The name without its suffixes, such as `.mrk.json` or `.nii.gz`."""
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    return name[:-4] if name.lower().endswith((".mrk", ".seg")) else name


def is_bids(path: Path) -> bool:
    return path.name.lower().endswith("electrodes.tsv")


def _markups(document: dict[str, Any], name: str) -> Points:
    found = []
    for number, markup in enumerate(document["markups"], start=1):
        if markup["type"] not in ("Fiducial", "Line", "Curve"):
            continue
        placed = [point for point in markup["controlPoints"] if point.get("positionStatus", "defined") == "defined"]
        units = markup.get("coordinateUnits", "mm")
        scale = TO_RAS[markup.get("coordinateSystem", "LPS")] * TO_MM[units if isinstance(units, str) else units[0]]
        points_mm = np.array([point["position"] for point in placed], dtype=float).reshape(len(placed), 3) * scale
        found.append((name, name if len(document["markups"]) == 1 else f"{name} {number}", points_mm))
    return found


def _needles(document: list[dict[str, Any]], notes: list[str]) -> Points:
    found = []
    for scan in document:
        name = stem(Path(scan["file"]))
        for number, needle in enumerate(scan["needles"], start=1):
            points = needle.get("curve_ras") or [needle["entry_ras"], needle["tip_ras"]]
            if needle.get("tip_outside"):
                notes.append(f"Left out: the tip of {name} needle {number} is outside its scan.")
            else:
                found.append((name, f"{name} needle {number}", np.array(points, dtype=float)))
    return found


def _json_points(path: Path, notes: list[str]) -> Points:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        document = json.loads(path.read_bytes())
        return _needles(document, notes) if isinstance(document, list) else _markups(document, stem(path))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path.name} is neither a markups file nor the output of needlekit localize.") from error


@dataclass
class TrackReader:
    first_contact: str | None = None
    """Which end of a BIDS electrode has contact 1: "tip" or "entry". If not given, the tip, with a check."""
    skip_bad: bool = False
    """Leave out a track that would be refused, and note it."""
    notes: list[str] = field(default_factory=list)

    def read(self, path: Path, case: str | None = None) -> list[Track]:
        """The tracks of one file. If `case` is given, all of them belong to that patient."""
        if in_template_space(path):
            raise InputError(
                f"{path.name} is in a template space, where straight tracks look bent. Use the patient's own space."
            )
        found = self._points(path)
        if case and len({own for own, *_ in found}) > 1 and path.suffix.lower() != ".json":
            raise InputError(f'{path.name} holds several cases, but is in the folder of case "{case}".')
        tracks = []
        for own_case, name, points_mm in found:
            try:
                tracks.append(Track(case or own_case, name, points_mm))
            except InputError as error:
                if not self.skip_bad:
                    raise
                self.notes.append(f"Left out: {error}")
        return tracks

    def _points(self, path: Path) -> Points:
        if path.suffix.lower() == ".json":
            return _json_points(path, self.notes)
        if path.suffix.lower() == ".fcsv":
            raise InputError(f"{path.name} is in the old markups format: save it from Slicer as .mrk.json.")
        if is_bids(path):
            try:
                return read_electrodes(path, self.first_contact, self.notes)
            except MissingColumns:
                pass  # A table of tracks may well be named electrodes.tsv.
        return points_from_table(read_table(path, TRACK_COLUMNS), path.stem)
