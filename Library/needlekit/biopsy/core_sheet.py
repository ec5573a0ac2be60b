"""Tables with a row for each core, such as the sheet of TCIA's Prostate-MRI-US-Biopsy collection."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array
from needlekit.biopsy.inputs import grade_group
from needlekit.biopsy.men import PATIENT
from needlekit.table_text import key
from needlekit.tables import Column, Table

BIOPSY = Column("biopsy", ("Series Instance UID (US)", "biopsy order", "biopsy id", "biopsy number"), required=False)
ENDS = [f"{end}_{axis}" for end in ("tip", "base") for axis in "xyz"]
CORE_COLUMNS = [
    PATIENT,
    replace(BIOPSY, required=True),
    Column("label", ("core label",)),
    Column("primary", ("primary gleason", "gleason 1")),
    Column("secondary", ("secondary gleason", "gleason 2")),
    *(Column(name, (f"Bx {name} (US Coord)", f"{name} mm"), required=False) for name in ENDS),
]
NO_POSITION_MM = 999
"""A coordinate this large is a placeholder."""
SYSTEMATIC_LABEL = re.compile(r"(non?|not|un|off)target|systematic|random")
TARGETED_LABEL = re.compile(r"target|lesion|(?<![a-z])(roi|tb)(?![a-z])", re.IGNORECASE)
RING_LABEL = re.compile(r"peri(lesion|target)|penumbra")
NOT_GRADED = ("?", "unknown")
"""Unlike an empty cell, these do not mean benign."""


@dataclass(frozen=True)
class BiopsyCores:
    indices: list[int]
    """The rows of the table that hold this biopsy's cores."""
    targeted: Array
    grades: Array
    """NaN for a cancer in a core with no label, or a Gleason pattern that is not known."""
    distances_mm: Array
    """From each core's midpoint to the nearest targeted core's track. NaN without positions."""

    def highest_grade(self, targeted: bool) -> float:
        grades = self.grades[self.targeted == targeted]
        return float(grades.max()) if grades.size else math.nan

    def nearest_significant_mm(self) -> float:
        """The least distance from a targeted core to a systematic one with grade group 2 or more."""
        distances = self.distances_mm[~self.targeted & (self.grades >= 2)]
        return float(np.fmin.reduce(distances)) if distances.size else math.nan


def biopsy_keys(table: Table) -> list[tuple[str, str]]:
    patients, biopsies = table.text("patient"), table.text("biopsy", blank_ok=True)
    return [(patient.casefold(), biopsy.removesuffix(".0")) for patient, biopsy in zip(patients, biopsies, strict=True)]


def _distances_mm(ends: Array, targeted: Array) -> Array:
    if not targeted.any():
        return np.full(len(ends), np.nan)
    tips, along = ends[targeted, 0], ends[targeted, 1] - ends[targeted, 0]
    offsets = ends.mean(axis=1)[:, None] - tips
    shares = np.clip((offsets * along).sum(axis=-1) / np.maximum((along**2).sum(axis=-1), 1e-9), 0, 1)
    return np.fmin.reduce(np.linalg.norm(offsets - shares[..., None] * along, axis=-1), axis=1)


def _is_targeted(label: str) -> bool:
    if RING_LABEL.search(key(label)):
        raise ValueError("is a perilesional core: label it as targeted or systematic, or remove it")
    return not SYSTEMATIC_LABEL.search(key(label)) and bool(TARGETED_LABEL.search(label))


def _patterns(table: Table, name: str) -> Array:
    patterns = table.numbers(name, 0, 5, blank_ok=True)
    if (odd := np.flatnonzero((patterns > 0) & ~np.isin(patterns, (2, 3, 4, 5)))).size:
        raise table.error(odd[0], name, "is not a Gleason pattern")
    return patterns


def _grade(primary: float, secondary: float) -> float:
    if primary > 0 and secondary > 0:
        return grade_group(primary, secondary)
    return math.nan if primary > 0 or secondary > 0 else 0


def cores_by_biopsy(table: Table) -> dict[tuple[str, str], BiopsyCores]:
    grades = np.array(list(map(_grade, _patterns(table, "primary"), _patterns(table, "secondary"))), dtype=float)
    targeted = np.array(table.parsed("label", _is_targeted, False))
    # A cancer in a core with no label could have been found by either kind.
    grades[(grades > 0) & (np.array(table.text("label", blank_ok=True)) == "")] = np.nan
    for name in ("primary", "secondary"):
        grades[[cell.lower() in NOT_GRADED for cell in table.cells[name]]] = np.nan
    ends = np.column_stack([table.numbers(name, blank_ok=True) for name in ENDS]).reshape(-1, 2, 3)
    ends[np.abs(ends) >= NO_POSITION_MM] = np.nan
    members = defaultdict(list)
    for index, biopsy in enumerate(biopsy_keys(table)):
        members[biopsy].append(index)
    return {
        biopsy: BiopsyCores(rows, targeted[rows], grades[rows], _distances_mm(ends[rows], targeted[rows]))
        for biopsy, rows in members.items()
    }
