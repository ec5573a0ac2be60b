from dataclasses import replace

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.settings import EntryError
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.guidance import guide
from needlekit.procedure.targets import Target
from procedure.cases import PATIENT, PLACED, TARGET, needle, rank, uniform

KEPT_BEVEL = replace(PATIENT, choose_bevel=False, settings=replace(PATIENT.settings, bevel_direction_deg=0.0))
ALIKE = tuple(
    needle(hole, (-10 + dx, dy))
    for hole, dx, dy in [("E,-2", 0, 0), ("E,-3", 0.6, -0.5), ("F,-4", -0.4, 0.5), ("E,-4", 0.2, 0)]
)


def test_needles_that_agree_move_the_aim_and_narrow_the_band():
    rankings = [rank(KEPT_BEVEL, needles=ALIKE[:count]) for count in (0, 1, 4)]
    assert rankings[2].chosen.hole == "E,-4"
    assert rankings[0].spread95_mm > rankings[1].spread95_mm > 1.5 * rankings[2].spread95_mm
    assert rankings[2].chosen.chance > 0.75 > 0.5 > rankings[0].chosen.chance


def test_needles_that_scatter_teach_that_little_is_shared():
    scattered = tuple(needle("E,-2", offset) for offset in [(7, 0), (-6, 4), (0, -8), (-3, 9)])
    assert Belief(replace(PATIENT, needles=scattered)).posterior.mean_share < 0.4
    assert Belief(replace(PATIENT, needles=ALIKE)).posterior.mean_share > 0.9
    assert rank(KEPT_BEVEL, needles=scattered).spread95_mm > 12


def test_with_nothing_shared_a_needle_does_not_move_the_aim():
    case = replace(uniform(0, EntryError()), sharing=Sharing(0.0))
    assert rank(case, needles=ALIKE).chosen.hole == "E,-2"
    assert rank(case, needles=ALIKE, sharing=Sharing(0.9)).chosen.hole == "E,-4"


@pytest.mark.parametrize("earlier", [0, 1, 4])
@pytest.mark.parametrize("offset_mm", [25, 35, 60])
def test_a_wild_needle_widens_the_band(earlier, offset_mm):
    before = rank(KEPT_BEVEL, needles=ALIKE[:earlier])
    after = rank(KEPT_BEVEL, replace(TARGET, hole="E,-2"), needles=(*ALIKE[:earlier], needle("E,-2", (offset_mm, 0))))
    assert after.spread95_mm > before.spread95_mm


def test_a_needle_that_no_beam_could_follow_is_named_and_only_widens():
    depths = np.arange(30.0, 95)
    path = PLACED.exits_ras[PLACED.template.index("E,-2")] + np.column_stack(
        [8 * np.sin(depths / 4), 0 * depths, depths]
    )
    case = replace(KEPT_BEVEL, needles=(SeenNeedle("E,-2", 0.0, path),))
    guidance, before = guide(case, [TARGET]), rank(KEPT_BEVEL)
    assert "only widens" in guidance.warnings[0]
    assert guidance.rankings[0].spread95_mm > 1.3 * before.spread95_mm


def test_a_needle_that_was_only_advanced_counts_once():
    first, deeper = needle("E,-2", (-10, 0), 70), needle("E,-2", (-10, 0), 92, same_insertion=True)
    assert rank(PATIENT, needles=(first, deeper)).aims == rank(PATIENT, needles=(deeper,)).aims


def test_what_is_learned_fades_across_the_template():
    far = Target("far", np.array([-30.0, -30.0, 130.0]))
    assert rank(KEPT_BEVEL, far, needles=ALIKE).spread95_mm > 1.5 * rank(KEPT_BEVEL, needles=ALIKE).spread95_mm


def test_turning_the_bevel_separates_the_tissue_from_the_entry():
    def mean_effect(needles):
        belief = Belief(replace(PATIENT, needles=needles))
        return belief.posterior.weights.sum(axis=1).ravel() @ (belief.bevel_effects * belief.moduli_kpa[0])

    steering = (needle("E,-2", (0, 7), bevel_deg=0.0), needle("E,-2", (0, -7), bevel_deg=180.0)) * 2
    idle = (needle("E,-2", (0, 7), bevel_deg=0.0), needle("E,-2", (0, 7), bevel_deg=180.0)) * 2
    assert mean_effect(steering) > mean_effect(()) > 2 * mean_effect(idle)


def test_a_needle_marked_from_tip_to_shaft_is_refused():
    with pytest.raises(InputError, match="shaft first"):
        replace(PATIENT, needles=(replace(ALIKE[0], path_ras=ALIKE[0].path_ras[::-1]),))


def test_one_needle_cannot_show_the_share_so_its_chance_lies_between_those_of_none_and_much():
    seen = (needle("E,-2", (-10, 3)),)
    learned = rank(KEPT_BEVEL, needles=seen).chosen
    unshared, shared = (
        rank(KEPT_BEVEL, replace(TARGET, hole=learned.hole), needles=seen, sharing=Sharing(share)).chosen.chance
        for share in (0.0, 0.8)
    )
    assert learned.hole != "E,-2"
    assert unshared < learned.chance < shared
