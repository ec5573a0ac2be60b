"""The one reader of users' tables (CSV, TSV, xlsx, or rows of text), and the one CSV writer."""

import csv
import io
import math
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, require
from needlekit.files import MAX_BYTES, check_file_size, replacing
from needlekit.table_text import (
    FORCE_N,
    LENGTH_MM,
    NUMBER_AND_UNIT,
    Column,
    StoredNumber,
    decimal_marks,
    is_blank,
    key,
    parse_number,
)

__all__ = [
    "FORCE_N",
    "LENGTH_MM",
    "Column",
    "MissingColumns",
    "Table",
    "extras_to_read",
    "read_table",
    "table_from_rows",
    "write_csv",
]

MAX_ROWS = 500_000
MAX_TITLE_ROWS = 50
MAX_UNUSED_COLUMNS = 200
"""How far a sheet is read past the last column that is asked for."""
WORKBOOKS = (".xlsx", ".xlsm")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# A spreadsheet can save a million empty rows under a small table.
FILLED_LINE = re.compile(r"^[^\w\n]*+\w", re.MULTILINE)
GUARDED_STARTS = tuple(f"'{start}" for start in FORMULA_STARTS)

Value = TypeVar("Value")


class MissingColumns(InputError):
    """No row of the table names every required column."""

    count = 0
    """How many are missing from the likeliest header."""


@dataclass(frozen=True)
class Table:
    """The columns that were asked for and found, under their `Column.name`. Empty rows are left out."""

    source: str
    row_numbers: list[int]
    """Each row's number, as a spreadsheet shows it."""
    cells: dict[str, list[str]]
    columns: dict[str, Column]
    headings: dict[str, str]
    units: dict[str, str | None]
    """The unit that each heading states, if it does."""
    other_headings: list[str]
    separator: str

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def error(self, index: int, name: str, problem: str) -> InputError:
        """An error about one cell. `problem` completes a sentence about its value, as "is not a date" does."""
        cell = self.cells[name][index]
        what = f'"{cell[:40]}" {problem}' if cell else "the cell is empty"
        return InputError(f'{self.source}, row {self.row_numbers[index]}, column "{self.headings[name]}": {what}.')

    def parsed(self, name: str, parse: Callable[[str], Value], blank: Value | None = None) -> list[Value]:
        """Parse each cell of a column.

        A ValueError's text becomes the message. Missing cells give `blank`, if that is set.
        """
        if name not in self and blank is not None:
            return [blank] * len(self)
        values = []
        for index, cell in enumerate(self.cells[name]):
            try:
                if not cell and blank is None:
                    raise ValueError
                values.append(blank if blank is not None and is_blank(cell) else parse(cell))
            except ValueError as error:
                raise self.error(index, name, str(error)) from error
        return values

    def text(self, name: str, blank_ok: bool = False) -> list[str]:
        def as_typed(cell: str) -> str:
            if "�" in cell:
                raise ValueError('is not UTF-8 text: save the file as "CSV UTF-8" or xlsx')
            return unicodedata.normalize("NFC", str(cell[1:] if cell.startswith(GUARDED_STARTS) else cell))

        return self.parsed(name, as_typed, "" if blank_ok else None)

    def number(self, name: str, cell: str, lowest: float = -math.inf, highest: float = math.inf) -> float:
        """One cell's text as a number in the column's own unit, for use in a `parse` function."""
        column, unit = self.columns[name], self.units[name]
        if column.units and (split := NUMBER_AND_UNIT.fullmatch(cell)) and (stated := column.unit_named(split[2])):
            cell, unit = split[1], stated
        value = parse_number(cell, self._decimal_mark) * (column.units[unit] if unit else 1.0)
        if not lowest <= value <= highest:
            own_unit = next((f" {unit}" for unit, factor in column.units.items() if factor == 1), "")
            raise ValueError(f"is outside {lowest:g} to {highest:g}{own_unit}")
        return value

    def numbers(self, name: str, lowest: float = -math.inf, highest: float = math.inf, blank_ok: bool = False) -> Array:
        """Finite numbers in the column's own unit. With `blank_ok`, a missing cell or column gives NaN."""
        blank = math.nan if blank_ok else None
        return np.array(self.parsed(name, lambda cell: self.number(name, cell, lowest, highest), blank), dtype=float)

    @cached_property
    def _decimal_mark(self) -> str | None:
        marks = decimal_marks(chain.from_iterable(self.cells.values()))
        if not marks:
            return None if self.separator == ";" else "."
        return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class _Header:
    row: int
    cells: list[str]
    found: dict[str, tuple[int, str | None]]
    """Each column's position and unit."""
    repeated: list[str]
    missing: list[str]

    def merit(self) -> tuple[int, int, int]:
        return -len(self.missing), len(self.found), sum(map(bool, self.cells))


def _header_at(row: int, cells: list[str], columns: Sequence[Column]) -> _Header:
    found: dict[str, tuple[int, str | None]] = {}
    repeated = []
    names = [(position, cell) for position, cell in enumerate(cells) if re.search(r"[^\W\d]", cell) and len(cell) < 99]
    for column in columns:
        matches = sorted((match[0], at, match[1]) for at, cell in names if (match := column.match(cell)))
        if matches:
            found[column.name] = matches[0][1:]
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            repeated.append(f'"{cells[matches[0][1]]}" and "{cells[matches[1][1]]}" could both be {column.name}')
    missing = [column.name for column in columns if column.required and column.name not in found]
    return _Header(row, cells, found, repeated, missing)


def _find_header(rows: Iterable[list[str]], columns: Sequence[Column]) -> _Header:
    best = _header_at(0, [], columns)
    for row, cells in enumerate(islice(rows, MAX_TITLE_ROWS + 1)):
        header = _header_at(row, [cell.strip() for cell in cells], columns)
        if header.found and not header.missing:
            return header
        if header.merit()[:2] > best.merit()[:2] or (not best.found and header.merit() > best.merit()):
            best = header
    return best


def _check_header(header: _Header, source: str) -> None:
    if not any(header.cells):
        raise InputError(f"{source} is empty.")
    if header.missing or not header.found:
        present = ", ".join(cell[:30] for cell in header.cells[:20] if cell)
        lacking = ", ".join(header.missing) or "that can be used"
        error = MissingColumns(f"{source} has no column {lacking}. Row {header.row + 1} has: {present}.")
        error.count = len(header.missing)
        raise error
    if header.repeated:
        raise InputError(f"{source}: the columns {header.repeated[0]}. Remove or rename one.")


def _body(rows: Iterable[list[str]], header: _Header, source: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    width = len(header.cells)
    for number, raw in enumerate(islice(rows, header.row + 1, None), start=header.row + 2):
        cells = [cell if isinstance(cell, StoredNumber) else cell.strip() for cell in raw]
        is_comment = bool(separator) and len(cells) == 1 and width > 1 and cells[0].startswith("#")
        if is_comment or cells == header.cells or not "".join(cells).strip("-=_`"):
            continue
        if separator and any(cells[width:]):
            raise InputError(
                f"{source}, row {number}: it has {len(cells)} cells and the header has {width}. "
                "Put quotes round a value that holds the separator, such as a decimal comma."
            )
        yield number, cells + [""] * (width - len(cells))


def _build(rows: Iterable[list[str]], header: _Header, columns: Sequence[Column], source: str, separator: str) -> Table:
    _check_header(header, source)
    found = {column.name: column for column in columns if column.name in header.found}
    positions = {name: position for name, (position, _) in header.found.items()}
    units = {name: unit for name, (_, unit) in header.found.items()}
    body = list(_body(rows, header, source, separator))
    if body:
        below = {name: body[0][1][positions[name]] for name in found if found[name].units}
        stated = {name: found[name].unit_named(cell) for name, cell in below.items() if key(cell)}
        if stated and all(stated.values()):
            units |= stated
            del body[0]
    if not body:
        raise InputError(f"{source} has a header but no rows.")
    headings = {name: header.cells[position] for name, position in positions.items()}
    for name, unit in units.items():
        if unit and unit not in found[name].units:
            known = ", ".join(found[name].units)
            raise InputError(f'{source}, column "{headings[name]}": "{unit}" is not one of its units ({known}).')
    cells = {name: [row[position] for _, row in body] for name, position in positions.items()}
    others = [cell for position, cell in enumerate(header.cells) if cell and position not in positions.values()]
    return Table(source, [number for number, _ in body], cells, found, headings, units, others, separator)


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        finite = math.isfinite(value)
        return StoredNumber(repr(float(value)).removesuffix(".0")) if finite else str(value)
    return "" if value is None else str(value)


def table_from_rows(rows: Iterable[Sequence[object]], columns: Sequence[Column], source: str) -> Table:
    """Read rows of text or numbers, the header among them, as from a table node."""
    text = [[_cell_text(value) for value in row] for row in rows]
    _check_rows(len(text), source)
    return _build(text, _find_header(text, columns), columns, source, "")


def _read_delimited(path: Path, columns: Sequence[Column]) -> Table:
    # Bytes that are not UTF-8 do no harm in a title or a note, and `Table.text` refuses them where they would.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f'{path.name} is not UTF-8 text: save it as "CSV UTF-8" or xlsx.')
    _check_rows(len(FILLED_LINE.findall(text)), path.name)

    def rows(separator: str, strict: bool) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)

    try:
        headers = {separator: _find_header(rows(separator, strict=False), columns) for separator in ",;\t|"}
        separator = max(headers, key=lambda separator: headers[separator].merit())
        return _build(rows(separator, strict=True), headers[separator], columns, path.name, separator)
    except csv.Error as error:
        raise InputError(f"{path.name} has a quotation mark that does not close its cell ({error}).") from error


def _sheet_rows(sheet: Any, width: int | None = None) -> Iterator[list[str]]:
    """A sheet's rows, without their trailing empty cells. Formatting alone can add 16,000 of those to a row."""
    for row in sheet.iter_rows(max_col=width, values_only=True):
        filled = next((end for end in range(len(row), 0, -1) if row[end - 1] is not None), 0)
        yield list(map(_cell_text, row[:filled]))


def _read_sheets(sheets: Sequence[Any], columns: Sequence[Column], source: str) -> Table:
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs store wrong ones, which would cut rows off.
    headers = {sheet: _find_header(_sheet_rows(sheet), columns) for sheet in sheets}
    fitting = [sheet.title for sheet, header in headers.items() if header.found and not header.missing]
    if len(fitting) > 1:
        raise InputError(f"{source}: the sheets {' and '.join(fitting)} both fit. Save the one to use by itself.")
    sheet = max(headers, key=lambda sheet: headers[sheet].merit())
    header = headers[sheet]
    last_used = max((position for position, _ in header.found.values()), default=0)
    header = replace(header, cells=header.cells[: last_used + 1 + MAX_UNUSED_COLUMNS])
    return _build(_sheet_rows(sheet, len(header.cells)), header, columns, source, "")


def _read_workbook(path: Path, columns: Sequence[Column]) -> Table:
    openpyxl = require("openpyxl", "xlsx")
    try:
        with zipfile.ZipFile(path) as archive:
            check_file_size(
                sum(part.file_size for part in archive.infolist()), f"{path.name}, unpacked,", 4 * MAX_BYTES
            )
            _check_rows(max((archive.read(part).count(b"</row>") for part in archive.infolist()), default=0), path.name)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return _read_sheets(sheets, columns, path.name)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path.name} is not an xlsx workbook, is damaged, or has a password.") from error


def _check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS + 1:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows.")


def extras_to_read(*paths: Path | str) -> list[str]:
    """The extras that must be installed to read these tables."""
    return ["xlsx"] if any(Path(path).suffix.lower() in WORKBOOKS for path in paths) else []


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Read the named columns of a CSV, TSV or xlsx file of at most 50 MB and 500,000 rows."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.name} is of a kind that cannot be read: save it as xlsx or CSV.")
    try:
        check_file_size(path.stat().st_size, path.name, MAX_BYTES)
        return (_read_workbook if suffix in WORKBOOKS else _read_delimited)(path, columns)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Pass numbers as numbers: text that a spreadsheet would run as a formula gets a leading `'`."""

    def safe(value: object) -> object:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
            return f"'{value}"
        return None if isinstance(value, float) and math.isnan(value) else value

    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(safe, row) for row in chain([header], rows))
