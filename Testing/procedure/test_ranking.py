from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics
from needlekit.planning.gun import Gun
from needlekit.planning.planner import plan_path
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.procedure import wording
from needlekit.procedure.case import moved_anatomy
from needlekit.procedure.guidance import guide
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.template import PlacedTemplate
from needlekit.registration.pose import rigid
from procedure.cases import EXACT, PATIENT, PLACED, TARGET, anatomy, ball, rank, uniform


def test_with_only_an_entry_offset_the_chance_is_rayleighs():
    ranking = rank(uniform(0, EntryError(4, 0)))
    assert ranking.chosen.hole == ranking.straight.hole == "E,-2"
    assert ranking.chosen.chance == pytest.approx(1 - np.exp(-(5**2) / (2 * 4**2)), abs=0.02)


@pytest.mark.parametrize("gun", [Gun(), Gun(25, 3, 18), Gun(0, 4, 10)])
def test_the_depth_centres_the_fired_notch_on_the_target(gun):
    depth_mm = rank(uniform(0), gun=gun, accuracy=replace(EXACT, depth_mm=3)).chosen.depth_mm
    assert depth_mm + gun.throw_mm - gun.dead_tip_mm - gun.notch_mm / 2 == pytest.approx(120, abs=1)


@pytest.mark.parametrize(("bevel_deg", "hole"), [(0, "G,-2"), (90, "E,-4"), (180, "C,-2"), (270, "E,0")])
def test_the_hole_is_on_the_side_from_which_the_bevel_pushes(bevel_deg, hole):
    case = uniform(60)
    assert exact.insert(np.full((95, 1), 60.0), 95, Mechanics()).shape_mm[0, -1, 0] == pytest.approx(10, abs=1.5)
    ranking = rank(case, choose_bevel=False, settings=replace(case.settings, bevel_direction_deg=bevel_deg))
    assert (ranking.chosen.hole, ranking.chosen.bevel_deg) == (hole, bevel_deg)
    assert ranking.chosen.chance > 0.95 > 0.05 > ranking.straight.chance


def test_before_any_needle_the_spread_is_the_freehand_planners():
    far_away = anatomy(marker=ball((-25, -30, 160), 3))
    settings = PlanSettings()
    plan = plan_path(far_away, [10, 5, 35], TARGET.centre_ras, settings)
    ranking = rank(PATIENT, settings=settings, accuracy=EXACT, choose_bevel=False)
    assert ranking.spread95_mm == pytest.approx(plan.miss95_mm, rel=0.08)
    assert ranking.straight.chance == pytest.approx(plan.hit_probability, abs=0.06)


def test_a_segment_ranks_like_the_ball_that_it_is():
    lesion = anatomy(sphere=ball(TARGET.centre_ras, 5))
    by_segment = rank(PATIENT, *segment_targets(lesion, "sphere"), anatomy=lesion)
    assert by_segment.chosen.chance == pytest.approx(rank(PATIENT).chosen.chance, abs=0.03)


def test_risk_counts_the_fired_length_and_what_is_not_segmented_is_not_assessed():
    case = replace(uniform(0), anatomy=anatomy(bladder=lambda x, y, z: z >= 141))
    aim = rank(case).likeliest
    assert aim.depth_mm + 10 < 141 < aim.depth_mm + 10 + case.gun.throw_mm
    assert aim.risks == {"Urethra": None, "Rectum": None, "Bladder": 1.0, "Bone": None}
    assert rank(case, anatomy=anatomy(bladder=lambda x, y, z: z >= 147)).chosen.risks["Bladder"] == 0


def test_a_needle_that_goes_too_deep_by_mistake_is_followed_to_its_end():
    case = replace(uniform(0), anatomy=anatomy(bladder=lambda x, y, z: z >= 154), accuracy=replace(EXACT, depth_mm=10))
    aim = rank(case).straight
    to_spare_mm = 153.5 - 10 - aim.depth_mm - case.gun.throw_mm
    assert aim.risks["Bladder"] == pytest.approx(norm.sf(to_spare_mm / 10), abs=0.03)


def test_a_shallower_aim_that_spares_the_bladder_and_loses_nothing_is_the_default():
    ranking = rank(uniform(0), anatomy=anatomy(bladder=lambda x, y, z: z >= 141))
    assert (ranking.likeliest.risks["Bladder"], ranking.chosen.risks["Bladder"], ranking.chosen.chance) == (1, 0, 1)
    assert ranking.chosen.depth_mm + 10 + 22 < 141
    assert "(safer aim)" in wording.headline(ranking)
    assert "Likeliest: hole E,-2" in wording.alternative(ranking)


def test_a_safer_hole_that_costs_chance_is_offered_and_taken_on_request():
    case = replace(uniform(0, EntryError(2, 0)), anatomy=anatomy(urethra=lambda x, y, z: x <= 7))
    ranking = rank(case)
    assert (ranking.chosen.hole, ranking.safer.hole) == ("E,-2", "E,-3")
    assert ranking.safer.risks["Urethra"] < 0.01 < 0.05 < ranking.chosen.risks["Urethra"]
    assert wording.alternative(ranking).startswith("Safer: hole E,-3")
    assert rank(case, prefer_safer=True).chosen == ranking.safer
    assert rank(case, replace(TARGET, hole="E,-2"), prefer_safer=True).chosen == ranking.chosen


def test_a_risk_that_cannot_be_avoided_is_said_to_be_so():
    ranking = rank(uniform(0), anatomy=anatomy(rectum=lambda x, y, z: z < 80))
    assert ranking.safer is None
    assert "No aim was found" in wording.alternative(ranking)
    assert wording.alternative(rank(uniform(0))) == ""


def test_a_needle_that_meets_bone_takes_no_core():
    arch = anatomy(pubis=lambda x, y, z: (y >= 5) & (z > 80) & (z < 90))
    free, blocked = (rank(uniform(0, EntryError(3, 0)), anatomy=each).straight for each in (None, arch))
    assert 0.5 < blocked.risks["Bone"] < 0.7
    assert blocked.chance == pytest.approx(free.chance * (1 - blocked.risks["Bone"]), abs=0.04)


@pytest.mark.parametrize(
    ("centre", "problem"),
    [
        ([0, 0, 25], "inside the template's plate"),
        ([0, 0, 5], "behind the template"),
        ([0, 0, 33], "and the skin"),
        ([0, 0, 230], "deep"),
        ([70, 0, 130], "beside"),
    ],
)
def test_a_target_that_cannot_be_sampled_is_named_as_such(centre, problem):
    ranking = rank(PATIENT, Target("T", np.array(centre, float)))
    assert problem in ranking.problem
    assert not ranking.aims


def test_a_template_that_lies_in_the_prostate_gives_no_hole():
    misplaced = PlacedTemplate(PLACED.template, rigid(np.zeros(3), np.array([0, 0, 65.0])))
    ranking = rank(PATIENT, guide=misplaced, anatomy=anatomy(Prostate=ball([10, 5, 125], 20)))
    assert "would lie in or against the prostate" in ranking.problem and not ranking.aims


def test_bending_past_linear_theory_is_flagged():
    assert guide(PATIENT, [TARGET]).warnings == []
    assert "linear beam" in guide(uniform(400), [TARGET]).warnings[0]


def test_no_depth_passes_what_the_needle_allows():
    ranking = rank(PATIENT, Target("T", np.array([0, 0, 177.0])))
    assert max(aim.depth_mm for aim in ranking.aims) == 175 - 22


def test_the_users_own_hole_is_kept_even_with_no_chance():
    ranking = rank(uniform(0), replace(TARGET, hole="N,7"))
    assert (ranking.chosen.hole, ranking.chosen.chance, ranking.aims[0].hole) == ("N,7", 0, "E,-2")


def test_shared_error_makes_repeats_worth_less():
    alone, together = (rank(PATIENT, sharing=replace(PATIENT.sharing, share=share)) for share in (0, 0.95))
    assert len({aim.hole for aim in together.cores.aims}) > len({aim.hole for aim in alone.cores.aims})
    repeated = 1 - (1 - together.aims[0].chance) ** len(together.cores.aims)
    assert together.cores.chance < repeated


@pytest.mark.parametrize("turn", [(0, 0, 3), (0.3, 0.2, 2), (0.1, -0.4, -1.3)])
def test_moving_the_whole_case_changes_no_chance(turn):
    lesion = anatomy(lesion=ball((12, 3, 128), 6), urethra=lambda x, y, z: np.hypot(x - 2, y - 3) < 3)
    motion = rigid(np.array(turn), np.array([40.0, -7, 19]))
    case = replace(PATIENT, anatomy=lesion, choose_bevel=False)
    moved = replace(
        case,
        guide=PlacedTemplate(PLACED.template, motion @ PLACED.frame_to_ras),
        anatomy=moved_anatomy(lesion, motion),
    )
    here, there = (rank(each, *segment_targets(each.anatomy, "lesion")) for each in (case, moved))
    assert there.straight.hole == here.straight.hole
    # The draws are laid along the patient's axes, so a turn about the needle gives other draws.
    assert there.straight.chance == pytest.approx(here.straight.chance, abs=0.02)
    assert there.straight.risks == pytest.approx(here.straight.risks, abs=0.02)


def test_a_systematic_core_gets_a_lesions_aim_also_where_the_nearest_holes_have_a_risk():
    wall = anatomy(urethra=lambda x, y, z: (np.hypot(x - 10, y - 5) < 6) & (z < 100))
    for case in (PATIENT, replace(PATIENT, anatomy=wall)):
        lesion, core = (rank(case, replace(TARGET, is_systematic=kind)) for kind in (False, True))
        assert core.chosen.chance == pytest.approx(lesion.chosen.chance, abs=0.02)
        assert core.chosen.worst_risk == pytest.approx(lesion.chosen.worst_risk, abs=0.05)
        assert (core.cores, bool(lesion.cores)) == (None, True)
