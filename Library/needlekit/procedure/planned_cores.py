"""Systematic cores are withdrawn when the gland or the targets that they were placed by change."""

import numpy as np

from needlekit.anatomy.gland import Gland
from needlekit.biopsy.systematic import PATTERNS
from needlekit.procedure.actions import Action, SetSystematicCores
from needlekit.procedure.state import State
from needlekit.procedure.view import view_of


def withdraw_outdated_cores(before: State, state: State) -> list[Action]:
    """Remove the planned systematic cores once the gland or the targets have changed.

    Cores that were taken stay. A registration removes none, as it carries them with the gland.
    """
    used = {core.target_id for core in state.cores} | {each.target_id for each in state.insertions}
    untaken = {each.id for each in before.targets if each.target.is_systematic and each.is_active} - used
    if (core := next((each for each in state.targets if each.id in untaken), None)) is None:
        return []
    is_outdated = state.cores_scheme not in PATTERNS and _lesions(before) != _lesions(state)
    if state.segmentations is not before.segmentations and not is_outdated:
        then, now = view_of(before, before.target(core.id).scan_id).gland, view_of(state, core.scan_id).gland
        is_outdated = then is not None and (now is None or not _is_same_gland(then, now))
    return [SetSystematicCores((), state.cores_scheme, is_withdrawal=True)] if is_outdated else []


def _lesions(state: State) -> set[tuple[float, ...]]:
    targets = (each.target for each in state.targets if each.is_active)
    return {tuple(target.centre_ras.round(2)) for target in targets if not target.is_systematic}


def _is_same_gland(first: Gland, second: Gland) -> bool:
    return (
        np.array_equal(first.inside, second.inside)
        and np.allclose(first.grid_ras, second.grid_ras, atol=0.01)
        and all(np.array_equal(mask, second.masks[role]) for role, mask in first.masks.items())
    )
