"""The pathologist's results, from a table with a row for each core."""

import re
from pathlib import Path

from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure.actions import EnterPathology
from needlekit.procedure.record import GLEASON_PATTERNS, Core, Pathology
from needlekit.procedure.state import State
from needlekit.procedure.view import is_of_prostate
from needlekit.table_text import is_blank, key
from needlekit.tables import LENGTH_MM, Column, Table, read_table

COLUMNS = (
    Column("jar", ("jar label", "jar number", "jar no", "specimen", "container", "pot", "label", "core")),
    Column("length_mm", ("core length", "length of core"), LENGTH_MM),
    Column("cancer_mm", ("cancer length", "length of cancer", "tumour length", "tumor length"), LENGTH_MM),
    Column("gleason", ("gleason score", "gleason patterns"), required=False),
    Column("gleason_primary", ("primary gleason", "primary pattern", "primary"), required=False),
    Column("gleason_secondary", ("secondary gleason", "secondary pattern", "secondary"), required=False),
    Column("diagnosis", ("histology", "finding"), required=False),
    Column("patient_id", ("mrn",), required=False),
)
BENIGN = ("benign", "negative", "nocancer")
GLEASON = re.compile(r"(?:gleason\s*)?(?:(\d+)\s*\(\s*)?([345])\s*\+\s*([345])\s*\)?(?:\s*=\s*(\d+))?", re.IGNORECASE)


class NoResults(InputError):
    """No row of the table has a result."""


def cores_in_jar(state: State, typed: str) -> list[Core]:
    """A jar is named by its label, or by the number that its label starts with."""
    typed = " ".join(typed.casefold().split())
    labels = {core.jar: " ".join(core.jar.casefold().split()) for core in state.cores}
    jars = [jar for jar, label in labels.items() if label == typed]
    if not jars and (number := re.fullmatch(r"0*(\d+)([.,]0+)?", typed)):
        jars = [jar for jar, label in labels.items() if label.partition(" ")[0] == number[1]]
    if len(jars) != 1:
        raise InputError(f'This case has {"several jars" if jars else "no jar"} "{typed[:40]}".')
    return [core for core in state.cores if core.jar == jars[0]]


def read_pathology(path: Path, state: State) -> list[EnterPathology]:
    """The results that are new. A row with no result yet is passed over."""
    table = read_table(Path(path), COLUMNS)
    for index, patient_id in enumerate(table.text("patient_id", blank_ok=True)):
        if Patient(patient_id).differs_from(state.patient):
            raise table.error(index, "patient_id", "is not this case's patient")
    if not any(typed_results := _results(table, is_of_prostate(state))):
        raise NoResults(f"{table.source} holds no result.")
    rows: dict[str, list[Pathology | None]] = {}
    for index, (typed, result) in enumerate(zip(table.text("jar"), typed_results, strict=True)):
        try:
            rows.setdefault(cores_in_jar(state, typed)[0].jar, []).append(result)
        except InputError as error:
            raise InputError(f"{table.source}, row {table.row_numbers[index]}: {error}") from error
    actions = []
    for jar, results in rows.items():
        cores = [core for core in state.cores if core.jar == jar]
        if len(cores) != len(results):
            raise InputError(
                f"{table.source}: jar {jar} needs a row for each core. Cores: {len(cores)}. Rows: {len(results)}."
            )
        pairs = zip(cores, results, strict=True)
        actions += [EnterPathology(core.id, result) for core, result in pairs if result and result != core.pathology]
    return actions


def _results(table: Table, is_prostate: bool) -> list[Pathology | None]:
    def length(name: str, cell: str) -> float:
        return 0.0 if key(cell) in BENIGN else round(table.number(name, cell, 0, 50), 3)

    def pattern(name: str, cell: str) -> int:
        if (value := 0 if key(cell) in BENIGN else table.number(name, cell)) not in (0, *GLEASON_PATTERNS):
            raise ValueError("is not a Gleason pattern: 3, 4 or 5")
        return int(value)

    lengths_mm = table.parsed("length_mm", lambda cell: round(table.number("length_mm", cell, 0, 50), 3), -1.0)
    cancers_mm = table.parsed("cancer_mm", lambda cell: length("cancer_mm", cell), -1.0)
    primaries = table.parsed("gleason_primary", lambda cell: pattern("gleason_primary", cell), 0)
    secondaries = table.parsed("gleason_secondary", lambda cell: pattern("gleason_secondary", cell), 0)
    diagnoses = ["" if key(cell) in BENIGN else " ".join(cell.split()) for cell in table.text("diagnosis", True)]
    results: list[Pathology | None] = []
    for index, both in enumerate(table.parsed("gleason", _patterns, (0, 0))):
        apart = primaries[index], secondaries[index]
        if any(both) and any(apart) and both != apart:
            raise table.error(index, "gleason", "differs from the row's primary and secondary patterns")
        primary, secondary = both if any(both) else apart
        cells = [table.cells[name][index] for name in table.cells if name not in ("jar", "patient_id")]
        if all(map(is_blank, cells)):
            results.append(None)
            continue
        is_benign = any(key(cell) in BENIGN for cell in cells)
        if lengths_mm[index] < 0:
            raise table.error(index, "length_mm", "is not a length")
        # An empty cell may be a result that is still to come, and must not read as "no cancer".
        if cancers_mm[index] < 0 and not (is_benign or diagnoses[index]):
            place = f"{table.source}, row {table.row_numbers[index]}"
            raise InputError(f"{place}: the length of cancer is missing. Write 0 for a benign core.")
        # A prostate's core that is stated to have no cancer is graded as benign, whatever else was seen in it.
        diagnosis = "" if is_prostate and (cancers_mm[index] == 0 or is_benign) else diagnoses[index]
        cancer_mm = max(cancers_mm[index], 0.0)
        try:
            results.append(Pathology(lengths_mm[index], cancer_mm, primary or None, secondary or None, diagnosis))
        except InputError as error:
            raise InputError(f"{table.source}, row {table.row_numbers[index]}: {error}") from error
    return results


def _patterns(cell: str) -> tuple[int, int]:
    """From "3+4", "3+4=7" or "7 (3+4)"."""
    if key(cell) in (*BENIGN, "0"):
        return 0, 0
    found = GLEASON.fullmatch(cell)
    if not found or any(int(total) != int(found[2]) + int(found[3]) for total in (found[1], found[4]) if total):
        raise ValueError("is not two Gleason patterns, such as 3+4")
    return int(found[2]), int(found[3])
