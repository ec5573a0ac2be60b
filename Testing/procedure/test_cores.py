from itertools import combinations

import numpy as np
import pytest

from needlekit.procedure.cores import smallest_core_set


def test_independent_errors_follow_the_closed_form():
    hits = np.random.default_rng(0).random((1, 8, 20_000)) < 0.4
    choices, chance = smallest_core_set(hits, 0.9)
    assert choices == [0] * 5
    assert chance == pytest.approx(1 - 0.6**5, abs=0.005)


def test_a_wholly_shared_error_gains_nothing_from_a_repeat():
    hits = np.repeat(np.arange(1000)[None, None] < 400, 8, axis=1)
    choices, chance = smallest_core_set(hits, 0.9)
    assert (len(choices), chance) == (8, pytest.approx(0.4))


def test_the_best_pair_need_not_hold_the_best_hole():
    patients = np.arange(100)
    hits = np.array([(patients >= 20) & (patients < 80), patients < 50, patients >= 50])
    assert smallest_core_set(np.repeat(hits[:, None], 8, axis=1), 0.95)[0] == [1, 2]


def test_the_set_is_as_good_as_trying_every_set():
    rng = np.random.default_rng(1)
    hits = np.linalg.norm(rng.normal(0, 4, (14, 1, 2)) - rng.normal(0, 4, (1, 500, 2)), axis=-1) < 5
    choices, chance = smallest_core_set(np.repeat(hits[:, None], 8, axis=1), 0.85)

    def best(size):
        return max(hits[list(chosen)].any(axis=0).mean() for chosen in combinations(range(14), size))

    assert best(len(choices) - 1) < 0.85 <= chance == pytest.approx(best(len(choices)))
