"""Measured instrument tracks, and their table: `case, track, x_mm, y_mm, z_mm`, each track from entry to tip."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.tables import LENGTH_MM, Column, Table, read_table, write_csv

MIN_LENGTH_MM = 5.0
MAX_LENGTH_MM = 500.0
MAX_COORDINATE_MM = 1e5
# Closely spaced points step backward now and then from noise alone.
MAX_STEP_BACK_MM = 0.9

TRACK_COLUMNS = (
    Column("case", ("case id", "patient", "patient id", "subject"), required=False),
    Column("track", ("track id", "needle", "electrode", "insertion")),
    *(Column(f"{axis}_mm", units=LENGTH_MM) for axis in "xyz"),
)


@dataclass(frozen=True, eq=False)
class Track:
    """Points from entry to tip. A track that is too short, is out of order or repeats a point is refused."""

    case: str
    name: str
    points_mm: Array

    def __post_init__(self) -> None:
        if problem := _problem(self.points_mm):
            raise InputError(f"{self.title} {problem}.")

    @property
    def title(self) -> str:
        return f'Track "{self.name}" of case "{self.case}"' if self.case else f'Track "{self.name}"'


def main_axis(points_mm: Array) -> Array:
    """The direction of the least-squares line, from the first point toward the last."""
    axis = np.linalg.svd(points_mm - points_mm.mean(axis=0), full_matrices=False)[2][0]
    return axis if axis @ (points_mm[-1] - points_mm[0]) >= 0 else -axis


def _problem(points_mm: Array) -> str | None:
    if points_mm.ndim != 2 or points_mm.shape[1] != 3 or not np.isfinite(points_mm).all():
        return "must be rows of three finite numbers"
    if len(points_mm) < 2:
        return f"is too short: it needs at least 2 points, and has {len(points_mm)}"
    _, first_seen, which = np.unique(points_mm.round(6), axis=0, return_index=True, return_inverse=True)
    if (repeats := np.flatnonzero(first_seen[which] != np.arange(len(points_mm)))).size:
        return f"has repeated points: its points {first_seen[which[repeats[0]]] + 1} and {repeats[0] + 1} are the same"
    along_mm = points_mm @ main_axis(points_mm)
    length_mm = np.ptp(along_mm)
    if length_mm < MIN_LENGTH_MM - 1e-6:
        hint = " (its coordinates may be in metres)" if length_mm < 0.5 else ""
        return f"is too short: it is {length_mm:.3g} mm long, and at least {MIN_LENGTH_MM:g} mm is needed{hint}"
    if length_mm > MAX_LENGTH_MM:
        return f"is {length_mm:.0f} mm long, and the limit is {MAX_LENGTH_MM:g} mm"
    behind_mm = np.maximum.accumulate(along_mm) - along_mm
    if (late := np.flatnonzero(behind_mm > MAX_STEP_BACK_MM)).size:
        return (
            f"is out of order: its point {late[0] + 1} lies {behind_mm[late[0]]:.1f} mm behind an earlier one. "
            "List the points from entry to tip"
        )
    return None


def points_from_table(table: Table, default_case: str) -> list[tuple[str, str, Array]]:
    """Each track's case, name and points, unchecked. Names that differ only in letter case are the same."""
    cases = table.text("case") if "case" in table else [default_case] * len(table)
    points_mm = np.column_stack([table.numbers(f"{axis}_mm", -MAX_COORDINATE_MM, MAX_COORDINATE_MM) for axis in "xyz"])
    spellings: dict[tuple[str, ...], str] = {}
    rows: dict[tuple[str, str], list[int]] = {}
    for row, (case, name) in enumerate(zip(cases, table.text("track"), strict=True)):
        own_case = spellings.setdefault((case.casefold(),), case)
        rows.setdefault((own_case, spellings.setdefault((own_case, name.casefold()), name)), []).append(row)
    return [(case, name, points_mm[own]) for (case, name), own in rows.items()]


def tracks_from_table(table: Table, default_case: str) -> list[Track]:
    return [Track(*each) for each in points_from_table(table, default_case)]


def read_tracks(path: str | Path) -> list[Track]:
    """Read a table of tracks. With no `case` column, the file is one case and gives it its name."""
    path = Path(path)
    return tracks_from_table(read_table(path, TRACK_COLUMNS), path.stem)


def write_tracks(path: Path, tracks: Iterable[Track]) -> None:
    rows = ([track.case, track.name, *point] for track in tracks for point in track.points_mm.round(4).tolist())
    write_csv(path, [column.name for column in TRACK_COLUMNS], rows)


def by_case(tracks: Sequence[Track]) -> dict[str, list[Track]]:
    """Names that differ only in letter case are one case, which goes by its first spelling."""
    cases: dict[str, list[Track]] = {}
    for track in tracks:
        cases.setdefault(track.case.casefold(), []).append(track)
    return {own[0].case: own for own in cases.values()}
