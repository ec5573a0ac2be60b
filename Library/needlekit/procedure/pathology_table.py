"""The pathologist's results, from a table with a row for each core."""

import re
from pathlib import Path

from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure.actions import EnterPathology
from needlekit.procedure.journal import undone_entries
from needlekit.procedure.owner import Procedure
from needlekit.procedure.record import GLEASON_PATTERNS, Core, Pathology
from needlekit.procedure.state import State
from needlekit.procedure.view import is_of_prostate, target_names
from needlekit.table_text import is_blank, key
from needlekit.tables import LENGTH_MM, Column, Table, read_table

COLUMNS = (
    Column("jar", ("jar label", "jar number", "jar no", "specimen", "container", "pot", "label", "core")),
    Column("length_mm", ("core length", "length of core"), LENGTH_MM),
    Column("cancer_mm", ("cancer length", "length of cancer", "tumour length", "tumor length"), LENGTH_MM),
    Column("gleason", ("gleason score", "gleason patterns"), required=False),
    Column("gleason_primary", ("primary gleason", "primary pattern", "primary"), required=False),
    Column("gleason_secondary", ("secondary gleason", "secondary pattern", "secondary"), required=False),
    Column("grade_group", ("isup", "isup grade", "isup grade group"), required=False),
    Column("diagnosis", ("histology", "finding"), required=False),
    Column("patient_id", ("mrn", "hospital number", "hospital no", "medical record number"), required=False),
    Column("patient_name", ("patient", "surname", "last name"), required=False),
    Column("side", ("laterality",), required=False),
    Column("target", ("site",), required=False),
    Column("time", required=False),
)
NOT_RESULTS = ("jar", "grade_group", "patient_id", "patient_name", "side", "target", "time")
SIDE = re.compile(r"(?:(r|rt|right)|l|lt|left)\b", re.IGNORECASE)
REPORTS_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}[+-]")
BENIGN = ("benign", "negative", "nocancer")
PLAINLY_BENIGN = re.compile(
    r"\b((no|negative for|without) (evidence of )?((adeno)?carcinoma|cancer|malignancy|tumou?r)"
    r"|benign|normal|prostate|prostatic|tissue|glands|stroma|fibromuscular|prostatitis|inflammation|atrophy|hyperplasia"
    r"|bph|acute|chronic|mild|focal|and|with|seen|identified)\b",
    re.IGNORECASE,
)
"""A diagnosis in these words alone says no more than "no cancer"."""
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
    _check_patient(table, state.patient)
    if not any(typed_results := _results(table, is_of_prostate(state))):
        raise NoResults(f"{table.source} holds no result.")
    rows: dict[str, list[Pathology | None]] = {}
    for index, (typed, result) in enumerate(zip(table.text("jar"), typed_results, strict=True)):
        try:
            cores = cores_in_jar(state, typed)
            for name in ("side", "target") if result else ():
                _check_side(state, cores, table.text(name, blank_ok=True)[index])
            if result:
                _check_target(state, cores, table.text("target", blank_ok=True)[index])
                _check_grade(result, table.text("grade_group", blank_ok=True)[index])
            _check_time(cores, table.text("time", blank_ok=True)[index])
            rows.setdefault(cores[0].jar, []).append(result)
        except InputError as error:
            raise InputError(f"{table.source}, row {table.row_numbers[index]}: {error}") from error
    actions = []
    for jar, results in rows.items():
        cores = [core for core in state.cores if core.jar == jar]
        if len(cores) != len(results):
            raise InputError(
                f"{table.source}: jar {jar} needs a row for each core. Cores: {len(cores)}. Rows: {len(results)}."
            )
        pairs = list(zip(cores, results, strict=True))
        for core, result in pairs:
            if core.pathology and core.pathology.primary and result and result.grade_group is None:
                raise InputError(
                    f"{table.source}: jar {jar} has a Gleason grade, and its row has none. Give the patterns again, "
                    "or clear that core's result first."
                )
        actions += [EnterPathology(core.id, result) for core, result in pairs if result and result != core.pathology]
    return actions


def results_to_enter(path: Path, procedure: Procedure) -> tuple[list[EnterPathology], str]:
    """A table's new results, and what they change in words. An old table never takes back a correction."""
    state, undone = procedure.state, undone_entries(procedure.journal)
    done = (
        action for number, entry in enumerate(procedure.journal) if number not in undone for action in entry.actions
    )
    entered = [(each.core_id, each.pathology) for each in done if isinstance(each, EnterPathology)]
    results, changed, outdated = [], [], []
    for result in read_pathology(path, state):
        core = state.core(result.core_id)
        if core.pathology and (core.id, result.pathology) in entered:
            outdated.append(core.jar)
        else:
            results.append(result)
            changed += [core.jar] * bool(core.pathology)
    words = f"New results: {len(results) - len(changed)}." + f" Changed: {', '.join(changed)}." * bool(changed)
    return results, words + f" Not entered, as corrected since: {', '.join(outdated)}." * bool(outdated)


def _check_patient(table: Table, patient: Patient) -> None:
    """A column that is headed "patient" may hold the name or the ID."""
    names, ids = table.text("patient_name", blank_ok=True), table.text("patient_id", blank_ok=True)
    for index, (name, patient_id) in enumerate(zip(names, ids, strict=True)):
        if Patient(patient_id).differs_from(patient):
            raise table.error(index, "patient_id", "is not this case's patient")
        if Patient(name=name).differs_from(patient) and key(name) != key(patient.id):
            raise table.error(index, "patient_name", "is not this case's patient")


def _check_side(state: State, cores: list[Core], typed: str) -> None:
    """The side may be that of the core, or that of its target, as on the jar."""
    name = target_names(state)[cores[0].target_id]
    sides = {core.location.side for core in cores if core.location}
    if sides and (stated := _side_in(typed)) and stated not in {*sides, _side_in(name)}:
        raise InputError(
            f"It says {stated}, but jar {cores[0].jar} is from the {sides.pop()}. Is this the right table?"
        )


def _check_target(state: State, cores: list[Core], typed: str) -> None:
    names = target_names(state)
    own = {key(names[core.target_id]) for core in cores}
    if key(typed) in set(map(key, names.values())) - own:
        raise InputError(f"It says {typed}, but jar {cores[0].jar} is from {names[cores[0].target_id]}.")


def _check_grade(result: Pathology, typed: str) -> None:
    """The patterns must agree with the grade group that was typed, and with any that the diagnosis names."""
    named = {(int(found[2]), int(found[3])) for found in GLEASON.finditer(result.diagnosis)}
    if result.primary and named and (result.primary, result.secondary) not in named:
        raise InputError(f"Its diagnosis names other patterns than {result.primary}+{result.secondary}.")
    if result.grade_group and re.fullmatch("[1-5]", typed) and int(typed) != result.grade_group:
        raise InputError(
            f"Gleason {result.primary}+{result.secondary} is not grade group {typed}. Correct one of them."
        )


def _check_time(cores: list[Core], typed: str) -> None:
    """A report's own table tells a man's two biopsies apart. Any other kind of time may be the laboratory's."""
    if REPORTS_TIME.match(typed) and all(core.time and typed[:19] != core.time[:19] for core in cores):
        raise InputError(f"Its time is not that of jar {cores[0].jar}. Is this the table of another biopsy?")


def _side_in(words: str) -> str:
    found = SIDE.match(words.strip())
    return "" if found is None else "right" if found[1] else "left"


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
        cells = [table.cells[name][index] for name in table.cells if name not in NOT_RESULTS]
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
        # Other words are kept whatever the length: an intraductal carcinoma has none, nor has a result that is pending.
        is_clear = (cancers_mm[index] == 0 or is_benign) and not key(PLAINLY_BENIGN.sub("", diagnoses[index]))
        diagnosis = "" if is_prostate and is_clear else diagnoses[index]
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
