"""The fewest cores that reach a chosen chance of at least one hit, when their errors are partly shared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.planning.firing import Risks
from needlekit.procedure.aiming import Aim, Trial
from needlekit.procedure.belief import INSERTIONS

SETS_KEPT = 100


@dataclass(frozen=True)
class CoreSet:
    aims: list[Aim]
    """An aim may be listed twice, since part of the error is new at each insertion."""
    chance: float
    reached: bool
    risks: Risks
    """That any of the cores touches each structure."""


def core_set(candidates: Sequence[tuple[Trial, int]], wanted_chance: float) -> CoreSet:
    """The fewest cores that reach the wanted chance.

    Each candidate is a trial with all the draws, and the row of its depth in that trial.
    """
    hits = np.array([trial.firing.hits[row] for trial, row in candidates])
    choices, chance = smallest_core_set(hits.reshape(len(candidates), INSERTIONS, -1), wanted_chance)
    chosen = [candidates[index] for index in choices]
    touches: dict[str, list[Array]] = {name: [] for name in chosen[0][0].firing.touched}
    for order, (trial, row) in enumerate(chosen):
        for name, touched in trial.firing.touched.items():
            if touched is not None:
                touches[name].append(np.roll(touched[row].reshape(INSERTIONS, -1), order, axis=0))
    risks = {name: float(np.any(each, axis=0).mean()) if each else None for name, each in touches.items()}
    return CoreSet([trial.aim(row) for trial, row in chosen], chance, chance >= wanted_chance, risks)


def smallest_core_set(hits: Array, wanted_chance: float) -> tuple[list[int], float]:
    """`hits` is indexed [choice, insertion, patient]: a patient's insertions differ only in what is new each time.

    A beam search over sets of one, two, ... cores, up to the number of insertions drawn for each patient.
    """
    choices, insertions, patients = hits.shape
    counts, all_missed = np.zeros((1, choices), np.int8), np.ones((1, insertions * patients), np.float32)
    for size in range(insertions):
        # Each core of a set is another insertion in the same patient.
        missed = np.roll(~hits, size, axis=1).reshape(choices, -1).astype(np.float32)
        misses = all_missed @ missed.T
        parents, added = np.unravel_index(np.argsort(misses, axis=None, kind="stable")[: 3 * SETS_KEPT], misses.shape)
        grown = counts[parents] + np.eye(choices, dtype=np.int8)[added]
        distinct = np.sort(np.unique(grown.view(f"V{choices}"), return_index=True)[1])[:SETS_KEPT]
        counts, all_missed = grown[distinct], all_missed[parents[distinct]] * missed[added[distinct]]
        chance = 1 - float(all_missed[0].mean())
        if chance >= wanted_chance:
            break
    return np.repeat(np.arange(choices), counts[0]).tolist(), chance
