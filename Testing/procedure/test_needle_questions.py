"""What is asked about the gun, and about a needle that does not fit the plan."""

from dataclasses import replace

import numpy as np
import pytest

from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.steps import aim_prompt, needle_prompt
from procedure import tiny
from procedure.prompts import with_target

SEMI = Gun(confirmed=True, kind="semi-automatic")


def test_a_gun_that_is_not_confirmed_gets_no_hole_and_no_chance():
    procedure, _, _ = with_target()
    procedure.do(actions.SetEquipment({"gun": Gun()}))
    tiny.rank_straight(rankings := Rankings(procedure))
    assert aim_prompt(rankings).sentence == "No hole is given yet. Confirm the gun in hand: its kind and its lengths."
    scan = tiny.add_needle(procedure, 3)
    assert "not confirmed" in needles.accept(procedure.state, scan).insertion.withheld


@pytest.mark.parametrize(
    ("gun", "habit", "deeper_mm", "question"),
    [
        (SEMI, False, 0, None),
        (SEMI, True, 22, None),
        (SEMI, False, 22, "Was the stylet already out?"),
        (SEMI, True, 0, "Was the stylet still in?"),
        (replace(SEMI, throw_mm=10, notch_mm=10), False, 10, "Was the stylet already out?"),
        (Gun(confirmed=True), False, 22, "Was the gun already fired, or its stylet out?"),
        (Gun(confirmed=True), False, -15, "The tip is 15 mm shallower than planned."),
    ],
)
def test_a_depth_that_the_stylet_explains_is_questioned(gun, habit, deeper_mm, question):
    procedure, _, _ = with_target(gun=gun)
    procedure.do(actions.SetEquipment({"scans_stylet_out": habit}))
    scan = tiny.add_needle(procedure, 3, (0, 0, 113.5 + deeper_mm))
    assert needles.questions(procedure.state, scan, needles.propose(procedure.state, scan))[-1:] == [question] * bool(
        question
    )


def test_a_stylet_pushed_out_between_two_scans_is_questioned_and_its_notch_lies_behind_the_tip():
    procedure, _, _ = with_target(gun=SEMI)
    first = tiny.add_needle(procedure, 3, (0, 0, 113.5))
    procedure.do(needles.accept(procedure.state, first))
    scan = tiny.add_needle(procedure, 4, (0, 0, 135.5))
    placement = needles.propose(procedure.state, scan)
    assert placement.same_insertion
    assert needles.questions(procedure.state, scan, placement)[-1] == "Was the stylet already out?"
    assert needles.accept(procedure.state, scan, placement).insertion.chance_if_fired < 0.05
    assert needles.questions(procedure.state, scan, out := replace(placement, stylet_out=True)) == []
    assert needles.accept(procedure.state, scan, out).insertion.chance_if_fired > 0.9


def test_with_no_plan_to_compare_a_semi_automatic_guns_stylet_is_always_asked_about():
    procedure, planning = tiny.ready(gun=SEMI)
    tiny.add_target(procedure, planning)
    scan = tiny.add_needle(procedure, 3)
    assert needles.questions(procedure.state, scan, needles.propose(procedure.state, scan)) == [
        "Was the stylet already out?"
    ]


@pytest.mark.parametrize("angle_deg", [15, 30])
def test_a_needle_far_off_its_holes_direction_is_questioned(angle_deg):
    procedure, _, _ = with_target()
    scan, tip_ras = tiny.add_needle(procedure, 3), np.array([0, 0, 113.5])
    shaft_ras = tip_ras - [40 * np.tan(np.radians(angle_deg)), 0, 40]
    procedure.do(needles.mark_by_hand(procedure.state, scan, np.array([shaft_ras, tip_ras])))
    asked = needles.questions(procedure.state, scan, needles.propose(procedure.state, scan))
    assert any(f"It runs {angle_deg}° off" in each for each in asked) == (angle_deg > 20)


@pytest.mark.parametrize(("shaft_x_mm", "is_planned_hole"), [(8, True), (18, False)])
def test_a_needle_far_off_its_plan_keeps_the_planned_hole_if_it_points_back_to_it(shaft_x_mm, is_planned_hole):
    """Otherwise the worst misses would drop out of what a site learns."""
    case, planning = tiny.ready()
    target = tiny.add_target(case, planning)
    tiny.rank_straight(Rankings(case))
    scan = tiny.add_needle(case, 3)
    case.do(needles.mark_by_hand(case.state, scan, np.array([[shaft_x_mm, 0, 75.0], [18, 0, 112]])))
    placement = needles.propose(case.state, scan)
    assert (placement.hole == case.state.aims[target].hole) == is_planned_hole
    assert needles.questions(case.state, scan, placement)


@pytest.mark.parametrize(
    ("tip_ijk", "is_unseen"),
    [((10, 10, 14), False), ((10, 10, 14.6), True), ((10, 10, 20), True), ((0.4, 10, 8), True), ((10, 18.6, 8), True)],
)
def test_a_tip_in_the_outermost_voxels_gets_no_advice_whichever_way_the_needle_runs(tip_ijk, is_unseen):
    procedure, planning = tiny.ready()
    tip_ras = tiny.scan().to_ras(tip_ijk)
    tiny.add_target(procedure, planning, tip_ras)
    scan_id = tiny.add_needle(procedure, 3, tip_ras)
    said = needle_prompt(Rankings(procedure), procedure.state.scan(scan_id)).sentence
    row = needles.accept(procedure.state, scan_id).insertion
    assert ("may be outside the scan" in said, "may be outside the scan" in row.withheld) == (is_unseen, is_unseen)
    assert (row.chance_if_fired is None, row.depth_mm is None) == (is_unseen, is_unseen)


@pytest.mark.parametrize(("entry_mm", "is_asked"), [(10, True), (3, False)])
def test_a_needle_that_runs_along_another_holes_line_is_questioned(entry_mm, is_asked):
    procedure, _, _ = with_target()
    scan_id = tiny.add_needle(procedure, 3, (10, 0, 113))
    path_ras = np.array([[entry_mm, 0, 50], [10, 0, 113.0]])
    procedure.do(needles.mark_by_hand(procedure.state, scan_id, path_ras))
    asked = needles.questions(procedure.state, scan_id, needles.propose(procedure.state, scan_id))
    assert ("It lies along hole F,-2, 10 mm from F,0. Which hole was it?" in asked) == is_asked
