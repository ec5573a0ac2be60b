"""An angled guide: its file, its settings, and the lines that a template lacks."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from needlekit.errors import InputError
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.settings import EntryError
from needlekit.procedure import actions
from needlekit.procedure.angled import PlacedAngledGuide, load_angled_guide
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.catalog import device_file
from needlekit.procedure.current_case import case_of
from needlekit.procedure.guide_choices import guide_files, guide_in_file
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.targets import Target
from needlekit.procedure.view import today
from needlekit.registration.pose import rigid, write_pose
from procedure import tiny
from procedure.cases import PATIENT, POSE, TARGET, anatomy, rank, uniform

ANGLED = PlacedAngledGuide(load_angled_guide(), POSE)


def guide_file(folder, **changes):
    content = json.loads(device_file("angled-guides", "example").read_text()) | changes
    (folder / "robot.json").write_text(json.dumps({key: each for key, each in content.items() if each is not None}))
    return folder / "robot.json"


def test_settings_give_the_line_that_two_rotations_do(tmp_path):
    left = {"name": "Left", "range": [-10, 30], "step": 1, "reversed": True}
    placed = PlacedAngledGuide(load_angled_guide(guide_file(tmp_path, x=left, pivot_to_exit_mm=15)), np.eye(4))
    line = placed.line("20, −5, 12°, -7")
    direction = Rotation.from_euler("YX", [12, 7], degrees=True).apply([0, 0, 1])
    assert line.label == "Left 20, Y -5, Yaw 12°, Pitch -7°"
    assert line.direction_ras == pytest.approx(direction)
    assert line.exit_ras == pytest.approx([-20, -12.5, 50] + 15 * direction)
    assert placed.line_along(np.array([line.point_ras(80), line.point_ras(130)])) == line
    with pytest.raises(InputError, match="Left"):
        placed.line("-20 0 0 0")


@given(st.tuples(st.floats(-55, 55), st.floats(-60, 45), st.floats(140, 190)))
def test_a_point_in_reach_is_passed_to_within_the_dials_steps(point_mm):
    pose = rigid(np.array([0.1, -0.2, 0.3]), np.array([4.0, 20, -110]))
    placed, point_ras = replace(ANGLED, frame_to_ras=pose), pose[:3] @ [*point_mm, 1]
    exits_ras = placed.exits_toward(point_ras)
    for line in (placed.line_through(point_ras), *(placed.line_between(each, point_ras) for each in exits_ras[::97])):
        assert np.linalg.norm(line.offset_ras(point_ras)) < 0.9
        assert placed.line(line.label) == line


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"yaw": None}, "lacks 'yaw'"),
        ({"x": {"range": [0, 5], "step": 1, "reverse": True}}, 'no "reverse"'),
        ({"version": 2}, "reads up to 1"),
        ({"pivot_mm": [0, 0]}, "three numbers"),
        ({"x": {"range": [5, -5], "step": 1}}, "lowest setting of X"),
        ({"x": {"range": "wide", "step": 1}}, "a range of two"),
        ({"x": {"range": [0, 5], "step": 0}}, "step of X"),
        ({"x": {"name": "Axis 1", "range": [0, 5], "step": 1}}, "no digit"),
        ({"pitch": {"range": [0, 80], "step": 1}}, "reach of Pitch"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        load_angled_guide(guide_file(tmp_path, **changes))


def test_a_sites_guide_is_known_by_its_files_name(tmp_path, monkeypatch):
    (tmp_path / "angled-guides").mkdir()
    guide_file(tmp_path / "angled-guides", name="Our robot")
    monkeypatch.setattr("needlekit.procedure.catalog.site_folder", lambda: tmp_path)
    assert (
        load_angled_guide("Robot").name == guide_in_file(guide_files()["robot (angled)"])["angled"].name == "Our robot"
    )


def test_between_holes_it_stays_straight_and_beats_the_grid():
    case, between = uniform(0, EntryError(1.5, 0)), Target("T", np.array([12.5, 2.5, 130]))
    aim = rank(case, between, guide=ANGLED).chosen
    assert aim.hole == "X 12.5, Y 10, Yaw 0°, Pitch 0°"
    assert aim.chance > rank(case, between).chosen.chance + 0.1


def test_it_passes_behind_a_bone_that_blocks_every_hole():
    arch = anatomy(bone=lambda x, y, z: (y > -2) & (np.abs(z - 80) < 6))
    case = replace(uniform(0, EntryError(1, 0.5)), anatomy=arch)
    assert rank(case).chosen is None or rank(case).chosen.chance < 0.2
    aim = rank(case, guide=ANGLED).chosen
    assert aim.chance > 0.8
    assert aim.line.direction_ras[1] > np.sin(np.radians(9))


def test_it_passes_beside_the_urethra():
    urethra = anatomy(urethra=lambda x, y, z: (np.hypot(x - 10, y - 5) < 3) & (z < 100))
    case = replace(uniform(0, EntryError(1, 0.5)), anatomy=urethra)
    ranking = rank(case, guide=ANGLED)
    assert ranking.straight.risks["Urethra"] > 0.9
    assert ranking.chosen.risks["Urethra"] < 0.05 < 0.9 < ranking.chosen.chance


def test_it_aims_off_by_what_the_patients_needles_have_shown():
    line = ANGLED.line_through(TARGET.centre_ras)
    seen = SeenNeedle(
        line.label, 0.0, np.array([np.add(line.point_ras(depth), [0.07 * (depth - 25), 0, 0]) for depth in (80, 120)])
    )
    aim = rank(PATIENT, guide=ANGLED, needles=(seen,) * 3, sharing=Sharing(0.9)).chosen
    assert aim.line.offset_ras(TARGET.centre_ras)[0] == pytest.approx(6.6, abs=1.5)


def test_a_needle_that_fits_no_plan_teaches_nothing_and_another_guide_forgets_the_aims():
    procedure, planning = tiny.ready()
    target = tiny.add_target(procedure, planning)
    procedure.do(actions.ChooseHole(target, "E,-2"), actions.SetEquipment({"guide_kind": "angled"}))
    assert procedure.state.target(target).target.hole is None
    tiny.fire(procedure, tiny.add_needle(procedure, 3, (9, 0, 113)))
    tiny.rank_straight(Rankings(procedure))
    tiny.fire(procedure, tiny.add_needle(procedure, 4, (3, 0, 113)))
    assert [each.hole for each in case_of(today(procedure.state)).learned_from] == ["X 0, Y 7.5, Yaw 0°, Pitch 0°"]


def test_the_command_gives_the_settings(command, tmp_path):
    write_pose(tmp_path / "pose.tfm", POSE)
    plan = ("plan", "--guide", "example", "--pose", tmp_path / "pose.tfm", "--gap", 5, "--target")
    beyond = command.json(*plan, 50, 5, 130)["chosen"]
    assert beyond["instruction"].startswith("set X 35, Y")
    assert beyond["direction_ras"][0] == pytest.approx(0.15, abs=0.02)
    assert command.json(*plan, 10, 5, 130, "--hole", "5 12 3 0")["chosen"]["label"] == "X 5, Y 12, Yaw 3°, Pitch 0°"
    assert "beside the nearest setting" in command.refusal(*plan, 90, 5, 130)
