"""A cohort: past biopsies with both targeted and systematic cores, and what each kind found."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.core_sheet import BIOPSY, CORE_COLUMNS, biopsy_keys, cores_by_biopsy
from needlekit.biopsy.inputs import INPUTS, LABELS, PIRADS, POSSIBLE, parse_grade
from needlekit.biopsy.men import man_columns, men_of, read_input
from needlekit.errors import InputError
from needlekit.table_text import key
from needlekit.tables import Column, MissingColumns, Table, read_table

MIN_SYSTEMATIC_CORES = 6
NO_IDENTIFIER = (
    'Rows with nothing in a column "patient" count as different men. If any man repeats, the figures are too good.'
)
GRADE_WORDS = ("gg", "grade group", "isup", "isup grade", "grade", "gleason group", "gleason", "gleason score", "gs")


def _grade_column(short: str, long: str) -> Column:
    kinds = (short, long, f"{long} biopsy")
    forms = ("{kind} {word}", "{word} {kind}", "{word} in {kind}")
    names = [form.format(kind=kind, word=word) for word in GRADE_WORDS for kind in kinds for form in forms]
    return Column(f"{short}_gg", (*names[1:], *kinds))


BIOPSY_COLUMNS = [
    *man_columns(("psa", "volume")),
    BIOPSY,
    _grade_column("sb", "systematic"),
    _grade_column("tb", "targeted"),
    Column("n_sb", ("systematic cores", "sb cores"), required=False),
    Column("n_tb", ("targeted cores", "tb cores"), required=False),
    Column("eligible", ("include",), required=False),
]
SHEET_COLUMNS = [*CORE_COLUMNS, *(column for column in man_columns(("psa", "volume")) if column.name in INPUTS)]


@dataclass(frozen=True)
class Cohort:
    source: str
    inputs: Array
    patients: Array
    """A number for each man, from 0."""
    sb_grades: Array
    tb_grades: Array
    systematic_cores: Array
    nearest_significant_mm: Array
    """How near to a targeted core's track a systematic core found grade group 2 or more. NaN if none, or unknown."""
    left_out: list[tuple[int, str]]
    """Each row that is not used, and why."""
    notes: list[str]

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def men(self) -> int:
        return len(np.unique(self.patients))

    @property
    def sb_dominant(self) -> Array:
        return self.sb_grades > self.tb_grades

    @property
    def missed(self) -> Array:
        """Grade group 2 or more that only the systematic cores found."""
        return (self.sb_grades >= 2) & (self.tb_grades < 2)


def _grades(table: Table, name: str) -> Array:
    heading = key(table.headings[name])
    gleason_column = ("gleason" in heading or "gs" in (heading[:2], heading[-2:])) and "group" not in heading
    grades = np.array(table.parsed(name, partial(parse_grade, gleason_column=gleason_column), math.nan), dtype=float)
    # If a blank means benign, dropping those rows would drop exactly the cancers that targeted cores missed.
    if np.isnan(grades).any() and not (grades == 0).any():
        raise InputError(
            f'{table.source}, row {table.row_numbers[np.isnan(grades).argmax()]}, column "{table.headings[name]}": '
            "no grade is given, and no row says benign, so it could mean no cancer or no result. Write 0 for no cancer."
        )
    return grades


def _parse_eligible(text: str) -> bool:
    if text.lower() not in ("1", "1.0", "1,0", "yes", "y", "true", "0", "0.0", "0,0", "no", "n", "false"):
        raise ValueError("is not yes or no")
    return text.lower()[0] in "1yt"


def exclusions(pirads: Array, sb_grades: Array, tb_grades: Array, n_sb: Array, n_tb: Array, eligible: Array) -> Array:
    """For each biopsy, why it cannot be used. The text is empty for one that can."""
    causes = {
        "PI-RADS is below 3": pirads < 3,
        "no targeted cores": n_tb < 1,
        f"fewer than {MIN_SYSTEMATIC_CORES} systematic cores": n_sb < MIN_SYSTEMATIC_CORES,
        "no grade for the targeted cores": np.isnan(tb_grades),
        "no grade for the systematic cores": np.isnan(sb_grades),
        "no MRI score, so it is not known that there was a lesion": np.isnan(pirads) & ~np.isnan(pirads).all(),
        "marked as not eligible": eligible == 0,
    }
    return np.select(list(causes.values()), list(causes), "")


def _assemble(source: str, rows: list[int], ids: list[str], inputs: Array, findings: Array, notes: list[str]) -> Cohort:
    """`findings` has the two grades, the two counts of cores, the nearest significant core, and eligibility."""
    sb_grades, tb_grades, n_sb, n_tb, nearest_mm, eligible = findings.T
    cause = exclusions(inputs[:, PIRADS], sb_grades, tb_grades, n_sb, n_tb, eligible)
    kept = cause == ""
    if not kept.any():
        raise InputError(f"No biopsy in {source} can be used. In row {rows[0]}: {cause[0]}.")
    names = np.array([name.casefold() or f"\n{index:09}" for index, name in enumerate(ids)])
    if not all(ids):
        notes = [*notes, NO_IDENTIFIER]
    patients = np.unique(names[kept], return_inverse=True)[1]
    left_out = [(row, str(why)) for row, why in zip(rows, cause, strict=True) if why]
    return Cohort(
        source, inputs[kept], patients, sb_grades[kept], tb_grades[kept], n_sb[kept], nearest_mm[kept], left_out, notes
    )


def _from_biopsies(table: Table, cores: Path | None) -> Cohort:
    men = men_of(table)
    nearest_mm = np.full(len(table), np.nan)
    notes = [f"Row {row}: {limit}" for row, limit in zip(men.rows, men.limits, strict=True) if limit]
    if cores:
        if "patient" not in table or "biopsy" not in table:
            raise InputError(f"To be joined to {cores.name}, {table.source} needs the columns patient and biopsy.")
        by_biopsy = cores_by_biopsy(read_table(cores, CORE_COLUMNS))
        found = [by_biopsy.get(biopsy) for biopsy in biopsy_keys(table)]
        if not any(found):
            raise InputError(f"No patient and biopsy of {cores.name} is in {table.source}.")
        if unmatched := found.count(None):
            notes.append(
                f"Biopsies with no cores in {cores.name}, so left out of the perilesional risk: {unmatched:,}."
            )
        nearest_mm = np.array([biopsy.nearest_significant_mm() if biopsy else np.nan for biopsy in found])
    counts = [table.numbers(name, 0, 200, blank_ok=True) for name in ("n_sb", "n_tb")]
    eligible = table.parsed("eligible", _parse_eligible, True)
    findings = np.column_stack([_grades(table, "sb_gg"), _grades(table, "tb_gg"), *counts, nearest_mm, eligible])
    if table.other_headings:
        notes.append(f"Columns that were not used: {', '.join(table.other_headings)}.")
    return _assemble(table.source, men.rows, men.patients, men.inputs, findings, notes)


def _from_cores(table: Table) -> Cohort:
    notes = []
    for name in set(POSSIBLE) & set(table.cells):
        cells = table.cells[name]
        placeholders = [index for index, cell in enumerate(cells) if cell in ("0", "0.0", "-1000", "-1000.0")]
        for index in placeholders:
            cells[index] = ""
        if placeholders:
            notes.append(f"{LABELS[name]} is 0 or -1000 in {len(placeholders)} rows, and is taken as not known there.")
    values = np.array([read_input(table, name) for name in INPUTS]).T
    by_biopsy = cores_by_biopsy(table)
    biopsies = list(by_biopsy.values())
    psa = values[:, INPUTS.index("psa")]
    for (_, name), biopsy in by_biopsy.items():
        if not name and (others := np.flatnonzero(psa[biopsy.indices] > np.fmin.reduce(psa[biopsy.indices]))).size:
            raise InputError(
                f'{table.source}, row {table.row_numbers[biopsy.indices[others[0]]]}: "{table.headings["biopsy"]}" is '
                "empty in cores of this man that differ in PSA, so they are of several biopsies. Fill it in."
            )
    # The highest, since the MRI score may be that of each core's own lesion.
    inputs = np.array([np.fmax.reduce(values[biopsy.indices]) for biopsy in biopsies])
    findings = [
        (
            *(biopsy.highest_grade(targeted) for targeted in (False, True)),
            (~biopsy.targeted).sum(),
            biopsy.targeted.sum(),
            biopsy.nearest_significant_mm(),
            True,
        )
        for biopsy in biopsies
    ]
    rows = [table.row_numbers[biopsy.indices[0]] for biopsy in biopsies]
    notes = [f"{len(table):,} cores make {len(biopsies):,} biopsies, each named by its first row.", *sorted(notes)]
    return _assemble(table.source, rows, [patient for patient, _ in by_biopsy], inputs, np.array(findings), notes)


def read_cohort(path: Path, cores: Path | None = None) -> Cohort:
    """Read a table with a row for each biopsy, or for each core. `cores` adds positions to the first kind."""
    try:
        table = read_table(path, BIOPSY_COLUMNS)
    except MissingColumns as by_biopsy:
        try:
            table = read_table(path, SHEET_COLUMNS)
        except MissingColumns as by_core:
            raise min(by_biopsy, by_core, key=lambda error: error.count) from None
        if cores:
            raise InputError(f"{path.name} already has a row for each core, so {cores.name} is not needed.") from None
        return _from_cores(table)
    return _from_biopsies(table, cores)
