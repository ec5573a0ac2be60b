from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from needlekit.anatomy.segments import Anatomy, Bundle, LabelLayer
from needlekit.planning import pelvis
from needlekit.planning.firing import InTarget, Obstacles, fire
from needlekit.planning.gun import Gun
from needlekit.planning.planner import plan_path
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.procedure import wording
from needlekit.procedure.advice import advise
from needlekit.procedure.aiming import Aiming
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case, SeenNeedle, skin_distance_mm
from needlekit.procedure.guidance import guide
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate
from needlekit.registration.pose import rigid, write_pose
from needlekit.volume import write_volume
from procedure.cases import EXACT, PATIENT, PLACED, POSE, TARGET, anatomy, ball, labels, needle, rank, uniform

DEPTHS_MM = np.arange(0.0, 100)
SPREAD_MM = np.random.default_rng(0).normal(0, 4, (2, 1, 400)).astype("f4")
NEEDLES = replace(Bundle.straight((10, 5, 70), (0, 0, 1), DEPTHS_MM), offsets_mm=np.repeat(SPREAD_MM, 100, axis=1))
balls = st.builds(ball, st.tuples(st.floats(0, 20), st.floats(-5, 15), st.floats(100, 150)), st.floats(2, 9))


def fired(reached_mm=-np.inf, **shapes):
    layers = [LabelLayer.of(*labels(**{name: shape})) for name, shape in shapes.items()]
    obstacles = Obstacles.of(Anatomy(layers), PlanSettings(), TARGET.centre_ras)
    target = InTarget(PATIENT.in_target(TARGET, NEEDLES), 0)
    return fire(NEEDLES, Gun(), obstacles, np.arange(30.0, 66, 5), target, reached_mm=reached_mm)


@given(balls, balls, balls, st.sampled_from([-np.inf, 50.0]))
def test_an_added_obstacle_leaves_no_hit_that_it_blocks_and_hides_no_risk(bladder, bone, urethra, reached_mm):
    free, blocked = fired(reached_mm, bladder=bladder), fired(reached_mm, bladder=bladder, bone=bone)
    assert np.array_equal(blocked.stopped, blocked.touched["Bone"])
    assert np.array_equal(blocked.hits, free.hits & ~blocked.stopped)
    # Only a needle that is stopped, and so takes no core, is spared an organ.
    spared = free.touched["Bladder"] & ~blocked.touched["Bladder"]
    assert not (spared & ~blocked.stopped).any()
    assert not (blocked.touched["Bladder"] & ~free.touched["Bladder"]).any()
    more = fired(reached_mm, bladder=bladder, bone=bone, urethra=urethra)
    assert np.array_equal(more.hits, blocked.hits)
    assert np.array_equal(more.touched["Bladder"], blocked.touched["Bladder"])


@pytest.mark.parametrize("from_mm", [100, 118, 123, 130])
def test_bone_beside_an_accepted_needle_stops_it_for_both_or_for_neither(from_mm):
    seen, bladder = needle("E,-2", (0, 0), 93.5), lambda x, y, z: z >= 140
    free, beside = (
        advise(replace(PATIENT, anatomy=anatomy(bladder=bladder, **bone)), seen, TARGET)
        for bone in ({}, {"bone": lambda x, y, z: (x >= 11) & (z >= from_mm) & (z < from_mm + 6)})
    )
    assert free.risks["Bladder"] - beside.risks["Bladder"] == pytest.approx(free.chance - beside.chance, abs=0.05)
    assert (beside.chance < 0.8) == (from_mm >= 118)


def test_a_withdrawal_that_keeps_the_chance_and_spares_the_bladder_is_the_advice():
    placed = PlacedTemplate(PLACED.template, rigid(np.zeros(3), np.array([3.0, 4, -150])))
    seen = SeenNeedle("F,-2", 0.0, np.array([[13.0, 4, -30], [13, 4, 12]]))
    case = Case(placed, pelvis.demo_case().anatomy(), gun=Gun(confirmed=True), skin_mm=10, needles=(seen,))
    advice = guide(case, [Target("T", np.array([13.0, 4, 14]))], aimed_at=0).advice
    assert advice.risks["Bladder"] > 0.95
    assert -17 <= advice.advance_mm <= -10
    assert advice.chance_if_moved > 0.8 > 0.1 > advice.risks_if_moved["Bladder"]
    assert wording.advice(advice).startswith("Danger of puncture if fired from here: Bladder")


def test_another_hole_and_a_set_of_cores_are_as_safe_as_they_can_be():
    case = replace(PATIENT, anatomy=anatomy(bladder=lambda x, y, z: z >= 141), needles=(needle("E,-2", (-11, 0)),))
    guidance = guide(case, [TARGET], aimed_at=0)
    ranking = guidance.rankings[0]
    assert ranking.likeliest.risks["Bladder"] > 0.6 > 0.1 > guidance.advice.other_hole.risks["Bladder"]
    assert max(aim.risks["Bladder"] for aim in ranking.cores.aims) < 0.1
    assert ranking.cores.risks["Bladder"] >= max(aim.risks["Bladder"] for aim in ranking.cores.aims)


def test_a_puncture_that_no_aim_avoids_or_that_has_happened_is_said_first():
    case = replace(PATIENT, anatomy=anatomy(rectum=lambda x, y, z: z < 80))
    assert wording.headline(rank(case)).startswith("Danger of puncture: Rectum")
    assert wording.advice(advise(case, needle("E,-2", (0, 0)), TARGET)).startswith("The needle may have gone through")


def test_a_stylet_that_is_out_has_its_notch_behind_the_tip():
    semi = replace(PATIENT, gun=Gun(confirmed=True, kind="semi-automatic"))
    drawn_in = advise(semi, needle("E,-2", (0, 0), 93.5), TARGET)
    pushed_out = advise(semi, needle("E,-2", (0, 0), 93.5 + 22, stylet_out=True), TARGET)
    assert min(drawn_in.chance, pushed_out.chance) > 0.97
    assert (drawn_in.advance_mm, pushed_out.advance_mm) == (0, 0)
    assert advise(semi, needle("E,-2", (0, 0), 93.5, stylet_out=True), TARGET).advance_mm == pytest.approx(20, abs=4)


def test_a_typed_skin_is_the_same_as_its_landmark():
    assert skin_distance_mm(PLACED, np.array([10, 5, 35.0])) == pytest.approx(5)
    assert skin_distance_mm(PLACED, np.array([10, 5, 25.0])) == 0
    aiming = Aiming(Belief(uniform(0, EntryError(2, 0))), TARGET)
    spread_mm = aiming.needles(aiming.nearest, None, slice(None)).offsets_mm[0].std(axis=1)
    assert spread_mm[2] == 0 < 1.8 < spread_mm[6]


def test_the_poses_error_widens_the_bands_and_is_learned_from_needles():
    case = replace(uniform(0), guide=replace(PLACED, error95_mm=6.0), choose_bevel=False)
    deep = Target("T", np.array([10.0, 5, 150]))
    sure, unsure = rank(replace(case, guide=PLACED), deep), rank(case, deep)
    assert np.sqrt(unsure.spread95_mm**2 - sure.spread95_mm**2) == pytest.approx(6, rel=0.08)
    assert rank(case, deep, needles=(needle("E,-2", (2, 0), 110),)).spread95_mm < 0.6 * unsure.spread95_mm


def test_a_known_bevel_bends_a_plan_and_a_hole_alike():
    settings = PlanSettings(bevel_direction_deg=0.0)
    plan = plan_path(anatomy(marker=ball((-25, -30, 160), 3)), [10, 5, 35], TARGET.centre_ras, settings)
    aiming = Aiming(Belief(replace(PATIENT, settings=settings)), TARGET)
    tips_ras = aiming.needles(aiming.nearest, 0.0, slice(99, 100)).points_ras()[0]
    assert plan.path_ras[-1, 1] - 5 == pytest.approx(np.median(tips_ras[:, 1]) - 5, abs=0.3)
    assert plan.path_ras[-1, 1] > 5.5


def test_an_outlines_error_counts_in_its_risk():
    wall = LabelLayer.of(*labels(urethra=lambda x, y, z: x <= 6))
    case = replace(uniform(0, EntryError(0, 0)), accuracy=EXACT, choose_bevel=False)
    sure, estimated = (rank(case, anatomy=Anatomy([replace(wall, error_mm=mm)])).straight for mm in (0, 3))
    assert sure.risks["Urethra"] < 0.03
    assert estimated.risks["Urethra"] == pytest.approx(norm.sf((10 - 6.5 - 0.63) / 3), abs=0.04)


def test_a_target_far_from_the_gland_is_questioned_and_given_no_chance():
    ranking = rank(PATIENT, Target("T", np.array([10.0, 5, 90])), anatomy=anatomy(prostate=ball((10, 5, 135), 20)))
    assert "25 mm outside the prostate" in wording.headline(ranking)
    assert "%" not in wording.headline(ranking)


def test_the_command_plans_two_targets_with_no_segmentation_and_questions_one_outside_the_scan(command, tmp_path):
    write_pose(tmp_path / "pose.tfm", POSE)
    write_volume(tmp_path / "t2.nrrd", labels()[0])
    targets = "--target", 10, 5, 130, "--target", 0, 0, 60
    answer = command.json(
        "plan", "--template", "brigham", "--pose", tmp_path / "pose.tfm", *targets, "--volume", tmp_path / "t2.nrrd"
    )
    assert [each["straight"]["label"] for each in answer["targets"]] == ["E,-2", "F,0"]
    assert [each["doubt"] for each in answer["targets"]] == ["", "outside the scan"]
    assert answer["warnings"][0] == "Target 2 lies outside the scan. Check its place."


def test_an_organ_that_runs_out_of_the_scan_is_not_assessed_beyond_it():
    organs = anatomy(
        rectum=lambda x, y, z: (y < -20) & (z < 120), bladder=lambda x, y, z: z > 160, urethra=ball((0, 0, 99), 3)
    )
    (warning,) = guide(replace(PATIENT, anatomy=organs), [TARGET]).warnings
    assert warning.endswith("Not assessed there: Urethra, Rectum.")
    assert any(each.endswith("Rectum, Bladder.") for each in plan_path(organs, (10, 5, 40), (10, 5, 162)).warnings)


def test_the_command_and_the_worksheet_say_that_bone_is_not_assessed_before_the_first_slice(command, tmp_path):
    write_pose(tmp_path / "pose.tfm", POSE)
    write_volume(tmp_path / "bone.nrrd", labels(bone=ball((10, 30, 100), 8))[0])
    options = "--template", "brigham", "--pose", tmp_path / "pose.tfm", "--target", 10, 5, 130, "--out", tmp_path / "o"
    warning = "Part of the path lies outside the scan. Not assessed there: Bone."
    assert warning in command.json("plan", tmp_path / "bone.nrrd", *options)["warnings"]
    assert warning in (tmp_path / "o" / "worksheet.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("skin_mm", "is_at_edge", "believed_mm"),
    [(10, False, 10), (40, False, 40), (60, False, 15), (95, False, 15), (40, True, 15)],
)
def test_a_skin_where_no_perineum_can_be_is_put_65_mm_below_the_gland(skin_mm, is_at_edge, believed_mm):
    # The apex is 80 mm past the plate.
    case = replace(
        PATIENT, anatomy=anatomy(prostate=ball((10, 5, 130), 20)), skin_mm=skin_mm, skin_is_at_edge=is_at_edge
    )
    found, right = guide(case, [TARGET]), guide(replace(case, skin_mm=believed_mm, skin_is_at_edge=False), [TARGET])
    assert found.rankings[0].chosen.chance == right.rankings[0].chosen.chance
    assert any(f"taken as {believed_mm} mm" in each for each in found.warnings) == (skin_mm != believed_mm)


def test_a_skin_marked_at_the_edge_of_a_bare_scan_counts_as_unknown(command, tmp_path):
    write_pose(tmp_path / "pose.tfm", POSE)
    write_volume(tmp_path / "t2.nrrd", labels()[0])
    options = (
        "--template",
        "brigham",
        "--pose",
        tmp_path / "pose.tfm",
        "--target",
        10,
        5,
        130,
        "--volume",
        tmp_path / "t2.nrrd",
    )
    marked, unknown = command.json("plan", *options, "--skin", 10, 5, 71), command.json("plan", *options)
    assert marked["chosen"] == unknown["chosen"]
    assert "where the scan ends" in marked["warnings"][-1]
