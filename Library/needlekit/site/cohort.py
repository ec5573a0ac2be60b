"""A closed case with its pathology, as a row of the table that the biopsy score trains and validates on."""

import math

import numpy as np

from needlekit.biopsy.cohort import exclusions
from needlekit.biopsy.inputs import INPUTS, LEVELS, one_man
from needlekit.biopsy.score import PERILESIONAL
from needlekit.procedure.actions import SetSystematicCores
from needlekit.procedure.owner import Procedure
from needlekit.procedure.systematic import score_inputs
from needlekit.procedure.view import is_of_prostate
from needlekit.site.past_cases import Unusable

COLUMNS = ("patient", *INPUTS, "sb_gg", "tb_gg", "n_sb", "n_tb")


def _perilesional_targets(procedure: Procedure) -> set[str]:
    """The IDs of all targets that were ever planned as perilesional, even if the scheme was changed later."""
    plans = (each for entry in procedure.journal for each in entry.actions if isinstance(each, SetSystematicCores))
    return {drawn.id for plan in plans if plan.scheme == PERILESIONAL for drawn in plan.planned}


def cohort_row(procedure: Procedure) -> list[object]:
    """The values of `COLUMNS` after `patient`.

    Perilesional cores count neither as systematic nor as targeted. Typed text is parsed, and never copied.
    """
    state, ring = procedure.state, _perilesional_targets(procedure)
    if not state.cores:
        raise Unusable("it has no cores")
    if not is_of_prostate(state):
        raise Unusable("it is not a prostate's biopsy")
    grades: dict[bool, list[int]] = {True: [], False: []}
    cores = [core for core in state.cores if core.target_id not in ring]
    if waiting := sum(core.pathology is None for core in cores):
        raise Unusable(f"{waiting} of its {len(cores)} cores have no pathology yet")
    for core in cores:
        assert core.pathology
        if core.pathology.grade_group is None:
            raise Unusable("a core has a diagnosis and no Gleason patterns")
        grades[state.target(core.target_id).target.is_systematic].append(core.pathology.grade_group)
    inputs = dict(zip(INPUTS, one_man(**score_inputs(state))[0].tolist(), strict=True))
    if math.isnan(inputs["pirads"]):
        raise Unusable("it has no PI-RADS score")
    findings = [*(max(own, default=math.nan) for own in grades.values()), *map(len, grades.values())]
    if cause := exclusions(*np.c_[[inputs["pirads"], *findings, 1]])[0]:
        raise Unusable(f"the score does not apply to it: {cause}")
    cells = [
        None if math.isnan(value) else LEVELS[name][int(value)] if name in LEVELS else round(value, 3)
        for name, value in inputs.items()
    ]
    return [*cells, *findings]
