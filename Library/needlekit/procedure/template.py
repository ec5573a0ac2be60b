"""A needle template: labelled holes in the frame's coordinates, from NeedleKit's, SliceTracker's or Brigham's files."""

import csv
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from needlekit.arrays import Array, transform_points, unit
from needlekit.errors import InputError, check_range
from needlekit.files import load_versioned, read_versioned
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.procedure.brigham_file import BrighamFile, is_brigham_file
from needlekit.procedure.catalog import device_file
from needlekit.registration.pose import check_rigid
from needlekit.table_text import decimal_marks, parse_number

MAX_HOLES = 2500
MAX_BYTES = 1_000_000
THICKEST_PLATE_MM = 75.0
"""In a SliceTracker file, a hole's second point that is farther away than this gives only its direction."""
BRIGHAM_MAX_DEPTH_MM = 170.0
GLAND_DEPTH_MM = 140.0
"""A usual depth of the gland, from the operator's face."""
FARTHEST_HOLE_MM = 50.0
"""No hole that passes farther from a target is tried for it."""
VERSION = 2
"""The version of template files. Version 1 gave the plate no thickness."""


@dataclass(frozen=True, eq=False)
class Template:
    name: str
    labels: list[str]
    """The holes' labels as they are read out, such as `E,-2`."""
    exits_mm: Array
    """Where each hole leaves the plate, on the patient's side. The needle is held, and the skin measured, here."""
    directions: Array
    max_depths_mm: Array
    """From the operator's face, as is every depth that the user reads."""
    lengths_mm: Array
    """Each hole's length from the operator's face to its exit, which is the plate's thickness."""
    has_frame: bool = True
    """Whether its holes are given in a frame's coordinates. If not, only a transform can place it."""

    def __post_init__(self) -> None:
        check_range(f"The number of holes in {self.name}", len(self.labels), 1, MAX_HOLES)
        if self.exits_mm.shape != (len(self.labels), 3) or not np.isfinite(self.exits_mm).all():
            raise InputError(f"Each hole of {self.name} needs a position of three numbers.")
        if len(self._indices) < len(self.labels):
            raise InputError(f"Two holes of {self.name} have the same label.")
        if len(np.unique(np.hstack([self.exits_mm, self.directions]).round(3), axis=0)) < len(self.labels):
            raise InputError(f"Two holes of {self.name} are in the same place.")
        if not (self.directions[:, 2] > 0.5).all():
            raise InputError(f"The holes of {self.name} must point along +z, within 60°.")
        for depth_mm in (self.max_depths_mm.min(), self.max_depths_mm.max()):
            check_range("A hole's greatest depth", depth_mm, 10, 400, "mm")
        for length_mm in (self.lengths_mm.min(), self.lengths_mm.max()):
            check_range("The plate's thickness", length_mm, 0, 150, "mm")

    @property
    def faces_mm(self) -> Array:
        """Where each hole opens on the operator's side."""
        return self.exits_mm - self.lengths_mm[:, None] * self.directions

    def with_plate(self, thickness_mm: float) -> "Template":
        """With a plate of this thickness. The operator's face stays where it is, and the exits move."""
        check_range("The plate's thickness", thickness_mm, 0, THICKEST_PLATE_MM, "mm")
        lengths_mm = thickness_mm / self.directions[:, 2]
        return replace(self, exits_mm=self.faces_mm + lengths_mm[:, None] * self.directions, lengths_mm=lengths_mm)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {_key(label): index for index, label in enumerate(self.labels)}

    def index(self, label: str) -> int:
        if _key(label) not in self._indices:
            raise InputError(f'The {self.name} has no hole "{label}". Its holes read like {self.labels[0]}.')
        return self._indices[_key(label)]


def _key(label: str) -> str:
    return label.casefold().replace("−", "-").replace(" ", "").strip("()")


def check_pose(frame_to_ras: Array, error95_mm: float) -> None:
    check_rigid(frame_to_ras)
    check_range("The pose's error", error95_mm, 0, 30, "mm")


@dataclass(frozen=True, eq=False)
class PlacedTemplate:
    """A `Guide` with a line for each hole."""

    kind: ClassVar[GuideKind] = "template"
    template: Template
    frame_to_ras: Array
    error95_mm: float = 0.0
    """How far the pose may be off across the holes, at `GLAND_DEPTH_MM`. A frame's fit gives it."""

    def __post_init__(self) -> None:
        check_pose(self.frame_to_ras, self.error95_mm)

    @cached_property
    def exits_ras(self) -> Array:
        return transform_points(self.frame_to_ras, self.template.exits_mm)

    @cached_property
    def directions_ras(self) -> Array:
        return self.template.directions @ self.frame_to_ras[:3, :3].T

    @cached_property
    def lines(self) -> list[GuideLine]:
        template = self.template
        lengths_mm, depths_mm = template.lengths_mm.tolist(), template.max_depths_mm.tolist()
        return list(map(GuideLine, template.labels, self.exits_ras, self.directions_ras, lengths_mm, depths_mm))

    @property
    def name(self) -> str:
        return self.template.name

    @property
    def labels(self) -> list[str]:
        return self.template.labels

    @property
    def error_distance_mm(self) -> float:
        return GLAND_DEPTH_MM - float(self.template.lengths_mm.mean())

    @property
    def ahead_ras(self) -> Array:
        return self.exits_ras.mean(axis=0) + GLAND_DEPTH_MM * self.frame_to_ras[:3, 2]

    def line(self, label: str) -> GuideLine:
        return self.lines[self.template.index(label)]

    def line_through(self, point_ras: Array) -> GuideLine:
        return self.lines[int(np.argmin(self._squared_misses(point_ras)))]

    def line_between(self, exit_ras: Array, point_ras: Array) -> GuideLine:
        return self.line_through(exit_ras)

    def line_along(self, path_ras: Array) -> GuideLine:
        return self.line_through(path_ras[0])

    def exits_toward(self, point_ras: Array) -> Array:
        return np.zeros((0, 3))

    def lines_toward(self, point_ras: Array) -> list[GuideLine]:
        squares = self._squared_misses(point_ras)
        return [self.lines[hole] for hole in np.flatnonzero(squares <= squares.min() + FARTHEST_HOLE_MM**2)]

    def offers(self, line: GuideLine) -> bool:
        return line.label in self.labels and self.line(line.label).is_same(line)

    def _squared_misses(self, point_ras: Array) -> Array:
        to_point = point_ras - self.exits_ras
        return np.sum(to_point**2, axis=1) - np.sum(to_point * self.directions_ras, axis=1) ** 2


def load_template(name_or_path: str | Path = "brigham") -> Template:
    path = device_file("templates", name_or_path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is too large for a template: the limit is {MAX_BYTES // 1000} kB.")
    if is_brigham_file(path):
        return _read_brigham(path)
    if path.suffix.lower() != ".json":
        return _read_slicetracker(path)
    content = read_versioned(path, "template", VERSION)
    try:
        return _grid(content, path.stem) if content["version"] > 1 else _with_known_plate(_grid(content, path.stem))
    except KeyError as error:
        raise InputError(f"{path.name} lacks {error}.") from error
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{path.name}: rows and columns must be lists, and each position three numbers.") from error


@lru_cache(maxsize=2)
def template_in_scene(text: str) -> Template:
    """Read the template that a scene of 0.1.0 holds, hole by hole."""
    content = load_versioned(text, "holes", 1, "The case's template")
    exits_mm, directions, depths_mm = (
        np.array(content[key], float) for key in ("exits_mm", "directions", "max_depths_mm")
    )
    no_plate_mm = np.zeros(len(content["labels"]))
    return _with_known_plate(Template(content["name"], content["labels"], exits_mm, directions, depths_mm, no_plate_mm))


def _with_known_plate(template: Template) -> Template:
    """Give the Brigham template its plate's thickness, where a file states only the operator's face."""
    brigham = load_template()
    gaps_mm = np.linalg.norm(template.faces_mm[:, None] - brigham.faces_mm, axis=-1).min(axis=1)
    if template.lengths_mm.any() or gaps_mm.max() > 0.01:
        return template
    return template.with_plate(float(brigham.lengths_mm[0]))


def _grid(content: dict[str, Any], name: str) -> Template:
    rows, columns = list(content["rows"]), list(content["columns"])
    check_range(f"The number of holes in {name}", len(rows) * len(columns), 1, MAX_HOLES)
    first, down, across = np.array([content[f"{key}_mm"] for key in ("first_hole", "row_step", "column_step")], float)
    places = list(np.ndindex(len(rows), len(columns)))
    pattern = "{1},{0}" if content.get("column_first") else "{0},{1}"
    thickness_mm = float(content["thickness_mm"] if content["version"] > 1 else content.get("thickness_mm", 0))
    return Template(
        str(content.get("name", name)),
        [pattern.format(rows[row], columns[column]) for row, column in places],
        first + np.array(places) @ [down, across] + [0, 0, thickness_mm],
        np.tile([0.0, 0.0, 1.0], (len(places), 1)),
        np.full(len(places), float(content["max_depth_mm"])),
        np.full(len(places), thickness_mm),
        bool(content.get("has_frame", True)),
    )


def _read_brigham(path: Path) -> Template:
    file = BrighamFile.read(path)
    labels, faces_mm = file.grid(MAX_HOLES)
    directions = np.tile([0.0, 0.0, 1.0], (len(labels), 1))
    depths_mm = np.full(len(labels), file.number("maximum depth", BRIGHAM_MAX_DEPTH_MM))
    lengths_mm = np.full(len(labels), file.number("template thickness", 0))
    exits_mm = faces_mm + lengths_mm[:, None] * directions
    return _with_known_plate(Template(f"{path.stem} template", labels, exits_mm, directions, depths_mm, lengths_mm))


def _label_part(cell: str, decimal_mark: str) -> str:
    """A spreadsheet may have turned column -1 into -1.0."""
    try:
        return f"{parse_number(cell, decimal_mark):g}"
    except ValueError:
        return cell


def _read_slicetracker(path: Path) -> Template:
    """A title, then `row, column, x1, y1, z1, x2, y2, z2, max depth`. It has no header, unlike other tables."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "").splitlines()
    separator = max("\t;,", key=lambda mark: sum(line.count(mark) >= 8 for line in lines))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    filled = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    rows = [[row[column] for column in filled if column < len(row)] for row in rows]
    mark = "," if decimal_marks(cell for row in rows for cell in row[2:9]) == {","} else "."
    titles: list[str] = []
    labels, numbers = [], []
    for number, row in enumerate(rows, start=1):
        if not any(row):
            continue
        try:
            if not all(row[:2]) or len(row) < 9 or any(row[9:]):
                raise ValueError
            numbers.append([parse_number(cell, mark) for cell in row[2:9]])
            labels.append(",".join(_label_part(cell, mark) for cell in row[:2]))
        except ValueError as error:
            if labels or sum(cell.lstrip("-−")[:1].isdigit() for cell in row) > 3:
                raise InputError(
                    f"{path.name}, row {number}: a hole needs its row, its column and seven numbers."
                ) from error
            titles.append(row[0])
    if not labels:
        raise InputError(f"{path.name} has no rows of: row, column, x1, y1, z1, x2, y2, z2, max depth.")
    table = np.array(numbers)
    axes = table[:, 3:6] - table[:, :3]
    if not axes.any(axis=1).all():
        raise InputError(f"{path.name}: hole {labels[int(np.argmin(axes.any(axis=1)))]} has the same point twice.")
    name = titles[0] if titles and titles[0] else path.stem
    lengths_mm = np.linalg.norm(axes, axis=1)
    lengths_mm[lengths_mm > THICKEST_PLATE_MM] = 0
    exits_mm = table[:, :3] + lengths_mm[:, None] * unit(axes)
    return _with_known_plate(Template(name, labels, exits_mm, unit(axes), table[:, 6], lengths_mm))
