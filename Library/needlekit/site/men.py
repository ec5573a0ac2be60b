"""Finds the cases that belong to one man, so that a validation never both trains and tests on him."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from needlekit.intake.patients import Patient


def may_be_one_man(first: Patient, second: Patient) -> bool:
    """True when in doubt. A name may be misspelt or an ID reissued, and joining two men only wastes a little data."""
    both_have_ids = bool(first.id.strip() and second.id.strip())
    same_id = both_have_ids and not Patient(first.id).differs_from(Patient(second.id))
    same_name = bool(first.name and second.name) and not Patient("", first.name).differs_from(Patient("", second.name))
    if first.birth_date and second.birth_date:
        return (same_id and same_name) or (first.birth_date == second.birth_date and (same_id or same_name))
    return same_id or (same_name and not both_have_ids)


def man_codes(patients: Sequence[Patient], keys: Sequence[str]) -> list[str]:
    """A code for the man of each case, given in order of time. It comes from his first case, so later ones keep it."""
    links = np.zeros((len(patients), len(patients)), bool)
    for row, patient in enumerate(patients):
        links[row, :row] = [may_be_one_man(patient, other) for other in patients[:row]]
    men = connected_components(links, directed=False)[1].tolist()
    return [f"man-{keys[men.index(man)]}" for man in men]


def is_man_code(name: str) -> bool:
    return re.fullmatch("man-[0-9a-f]{12}", name) is not None
