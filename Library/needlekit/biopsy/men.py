"""A table of men to be scored."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.inputs import INPUTS, LABELS, PARSERS, PIRADS, POSSIBLE, count_scored_lesions
from needlekit.errors import InputError
from needlekit.table_text import key
from needlekit.tables import Column, Table, read_table

PATIENT = Column(
    "patient", ("patient id", "patient number", "patient no", "mrn", "study id", "subject", "subject id", "id", "case")
)
INPUT_COLUMNS = (
    Column("age", ("age at biopsy", "patient age"), dict.fromkeys(("years", "year", "yrs", "yr", "y", "at biopsy"), 1)),
    Column(
        "psa", ("total psa", "tpsa", "psa level", "psa value"), dict.fromkeys(("ng/mL", "µg/L", "ug/L", "mcg/L"), 1)
    ),
    Column(
        "volume",
        ("prostate volume", "prostate vol", "gland volume", "volume", "mri volume", "prostate size", "vol", "pv"),
        {"cc": 1, "mL": 1, "cm3": 1, "ccm": 1, "mm3": 1e-3},
    ),
    Column(
        "pirads",
        (
            *("max pirads", "highest pirads", "max pirads in roi", "pirads", "pirads score", "pirads category"),
            *("pirads v2", "pirads v2.1", "mri score", "ucla score"),
            *("lesion pirads", "lesion pirads score", "pirads lesion", "lesions pirads", "pirads scores"),
        ),
    ),
    Column("t_stage", ("clinical t stage", "ct stage", "clinical stage", "ct")),
    Column("dre", ("rectal exam", "digital rectal exam", "digital rectal examination", "dre result")),
    Column("zone", ("lesion zone", "index lesion zone")),
)
LESIONS = Column("lesions", ("lesion count 3plus", "lesion count", "number of lesions", "no of mri lesions"))
FURTHER_LESION = re.compile(r"pirads(lesion)?[2-9]|lesion[2-9]pirads(score)?")
MAX_LESIONS = 20
MAX_BIOPSIES_PER_MAN = 20
"""A row is compared with at most this many of a man's biopsies, so a table with a single ID is still read quickly."""


@dataclass(frozen=True)
class Men:
    inputs: Array
    patients: list[str]
    rows: list[int]
    lesions: Array
    """NaN where not stated."""
    limits: list[str]
    """For each man, the input that was given only as a limit, such as `<0.1`, or nothing."""


def man_columns(required: Collection[str]) -> list[Column]:
    return [replace(column, required=column.name in required) for column in (PATIENT, *INPUT_COLUMNS, LESIONS)]


def _measurement(table: Table, name: str, cell: str) -> float:
    """A value that is given as a limit counts as that limit, except that a PSA below a limit counts as half of it."""
    value = table.number(name, cell.lstrip("<>≤≥= ") if cell[0] in "<>≤≥" else cell, *POSSIBLE[name])
    return value / 2 if name == "psa" and cell[0] in "<≤" else value


def read_input(table: Table, name: str) -> list[float]:
    if name not in PARSERS:
        return table.parsed(name, cache(lambda cell: _measurement(table, name, cell)), math.nan)
    # On scales other than PI-RADS, 0 is an MRI with no lesion.
    zero_allowed = name == "pirads" and "rads" not in key(table.headings.get(name, ""))
    parse = cache(lambda cell: 0.0 if zero_allowed and cell in ("0", "0.0", "0,0") else PARSERS[name](cell))
    return table.parsed(name, parse, math.nan)


def men_of(table: Table) -> Men:
    inputs = np.array([read_input(table, name) for name in INPUTS]).T
    limits = [""] * len(table)
    for name in POSSIBLE:
        for index, cell in enumerate(table.cells.get(name, ())):
            if cell.startswith(("<", ">", "≤", "≥")):
                limits[index] = f"{LABELS[name]} is given only as a limit ({cell})."
    lesions = table.numbers("lesions", 0, MAX_LESIONS, blank_ok=True)
    if (broken := np.flatnonzero(lesions % 1 > 0)).size:
        raise table.error(broken[0], "lesions", "is not a whole number")
    scored = np.array(list(map(cache(count_scored_lesions), table.cells.get("pirads", [""] * len(table)))))
    lesions = np.where(np.isnan(lesions) & (scored > 1), np.minimum(scored, MAX_LESIONS), lesions)
    return Men(inputs, table.text("patient", blank_ok=True), table.row_numbers, lesions, limits)


def _rows_of_each_biopsy(men: Men) -> Iterator[list[int]]:
    """Group a man's rows by age, PSA and volume. A row with empty cells joins his latest biopsy that it agrees with."""
    biopsies_of: dict[str, list[tuple[list[float], list[int]]]] = {}
    counts = Counter(patients := [patient.casefold() for patient in men.patients])
    for index, patient in enumerate(patients):
        if not patient or counts[patient] == 1:
            continue
        biopsies, values = biopsies_of.setdefault(patient, []), men.inputs[index, :PIRADS].tolist()
        for known, rows in reversed(biopsies[-MAX_BIOPSIES_PER_MAN:]):
            if not any(abs(first - second) > 0 for first, second in zip(known, values, strict=True)):
                known[:] = np.fmax(known, values).tolist()
                rows.append(index)
                break
        else:
            biopsies.append((values, [index]))
    return (rows for biopsies in biopsies_of.values() for _, rows in biopsies)


def _with_lesions_together(men: Men, scores: list[str]) -> Men:
    """If a man has a row for each lesion, give every row his highest score and his number of lesions."""
    inputs, lesions, limits, count_in = (
        men.inputs.copy(),
        men.lesions.copy(),
        men.limits[:],
        cache(count_scored_lesions),
    )
    for rows in _rows_of_each_biopsy(men):
        if len(rows) > 1:
            whole_man = inputs[rows[np.argmax(inputs[rows, PIRADS])]].copy()
            whole_man[:PIRADS] = np.fmax.reduce(inputs[rows, :PIRADS])
            count = min(sum(count_in(scores[row]) for row in rows), MAX_LESIONS)
            inputs[rows], lesions[rows] = whole_man, np.fmax.reduce(lesions[rows], initial=count)
            limit = max(limits[row] for row in rows)
            for row in rows:
                limits[row] = limit
    return replace(men, inputs=inputs, lesions=lesions, limits=limits)


def _with_merged_cells_filled(men: Men) -> Men:
    """A spreadsheet saves a cell that spans a man's lesions in his first row alone."""
    patients = men.patients[:]
    has_only_a_score = np.isnan(men.inputs[:, :PIRADS]).all(axis=1) & ~np.isnan(men.inputs[:, PIRADS])
    for index in np.flatnonzero(has_only_a_score[1:]) + 1:
        patients[index] = patients[index] or patients[index - 1]
    return replace(men, patients=patients)


def read_men(path: Path, required: Collection[str] = INPUTS[:4]) -> Men:
    table = read_table(path, man_columns(required))
    further = [heading for heading in table.other_headings if FURTHER_LESION.fullmatch(key(heading))]
    if further and "lesions" not in table:
        raise InputError(
            f'{table.source}: "{further[0]}" looks like the score of another lesion. '
            'Write all of a man\'s scores in one cell, such as "5,4", or give each lesion a row.'
        )
    men = _with_merged_cells_filled(men_of(table))
    return _with_lesions_together(men, table.cells.get("pirads", [""] * len(table)))
