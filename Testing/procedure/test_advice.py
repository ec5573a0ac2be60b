from dataclasses import replace

import numpy as np
import pytest

from needlekit.anatomy.roles import Role
from needlekit.anatomy.sectors import Location
from needlekit.planning.gun import Gun
from needlekit.procedure import wording
from needlekit.procedure.advice import advise, miss_mm
from needlekit.procedure.guidance import guide
from procedure.cases import PATIENT, TARGET, anatomy, needle


def advice(seen, case=PATIENT):
    return guide(replace(case, needles=(seen,)), [TARGET], aimed_at=0).advice


def test_a_needle_on_the_line_at_the_right_depth_needs_nothing():
    result = advice(needle("E,-2", (0, 0), 93.5))
    assert result.chance > 0.97
    assert (result.advance_mm, result.other_hole) == (0, None)


@pytest.mark.parametrize(("depth_mm", "word"), [(68, "Advance"), (118, "Withdraw")])
def test_a_needle_at_the_wrong_depth_is_moved_until_its_notch_is_centred(depth_mm, word):
    result = advice(needle("E,-2", (0, 0), depth_mm))
    assert result.chance < 0.1 < 0.85 < result.chance_if_moved
    assert depth_mm - 2 + result.advance_mm + 8.5 == pytest.approx(100, abs=4)
    assert word in wording.advice(result)


def test_a_needle_that_passes_beside_the_lesion_is_sent_to_another_hole():
    result = advice(needle("E,-2", (-11, 0)))
    assert result.chance < 0.02
    assert int(result.other_hole.hole.split(",")[1]) < -2


def test_thick_slices_and_the_artefacts_overshoot_count():
    short = needle("E,-2", (0, 0), 83)
    thin, thick = (advise(PATIENT, replace(short, voxel_ras=np.diag([0.7, 0.7, mm])), TARGET).chance for mm in (1, 12))
    assert thin > thick + 0.05
    longer = replace(PATIENT, accuracy=replace(PATIENT.accuracy, artefact_overshoot_mm=7))
    assert advise(longer, short, TARGET).chance < thin - 0.4


def test_a_line_through_the_lesions_edge_is_an_even_chance_at_best():
    beside = replace(needle("E,-2", (0, 0), 93.5), path_ras=np.array([[15.0, 5, 80], [15, 5, 123.5]]))
    assert 0.35 < advise(PATIENT, beside, TARGET).chance < 0.5


def test_a_short_stretch_that_points_at_the_lesion_from_aside_is_not_trusted():
    slanted = replace(needle("E,-2", (0, 0)), path_ras=np.array([[21.0, 5, 100], [17, 5, 111]]))
    assert miss_mm(slanted.path_ras, TARGET.centre_ras)[0] < 0.2
    assert advise(PATIENT, slanted, TARGET).chance_if_moved < 0.6


def test_the_risk_of_firing_is_stated():
    case = replace(PATIENT, anatomy=anatomy(bladder=lambda x, y, z: z >= 138))
    assert "Bladder 9" in wording.advice(advice(needle("E,-2", (0, 0), 93.5), case)).replace("over ", "")


@pytest.mark.parametrize(
    ("details", "gun", "cause"),
    [
        ({"tip_outside": True}, Gun(confirmed=True), "outside the scan"),
        ({"one_of_several": True}, Gun(confirmed=True), "several needles"),
        ({}, Gun(), "not confirmed"),
    ],
)
def test_no_advice_is_given_on_a_doubtful_needle_or_gun(details, gun, cause):
    result = advice(needle("E,-2", (9, 0), 70, **details), replace(PATIENT, gun=gun))
    assert cause in result.withheld
    assert (result.chance, result.advance_mm, result.other_hole) == (None, 0, None)


def test_a_hopeless_needle_is_inserted_again_even_where_the_best_hole_has_a_small_chance():
    small_lesion = replace(PATIENT, settings=replace(PATIENT.settings, hit_radius_mm=3))
    result = advice(needle("E,-2", (29, 0), 93.5), small_lesion)
    assert result.chance < 0.01 < result.other_hole.chance < 0.1


def test_a_systematic_needle_that_is_far_from_its_place_says_where_its_core_would_come_from():
    site = Location("mid", Role.TRANSITION_ZONE, 0.3, 0.8, 0.0)
    said = wording.advice(advice(needle("E,-2", (29, 0), 93.5)), "R lateral mid", True, site)
    assert "would come from the right mid, anterior transition zone. For its planned place, insert again: hole" in said
