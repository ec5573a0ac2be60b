import csv

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.owner import Procedure
from needlekit.procedure.printing.report import write_report
from needlekit.registration.pose import rigid, write_pose
from needlekit.volume import Volume, write_volume
from procedure.cases import POSE, ball, labels


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    write_volume(folder / "labels.nrrd", labels(lesion=ball((10, 5, 130), 6))[0])
    write_pose(folder / "pose.tfm", POSE)
    return "plan", folder / "labels.nrrd", "--names", "1=Lesion", "--template", "brigham", "--pose", folder / "pose.tfm"


def test_plan_lists_holes_best_first_and_repeats_itself(command, plan):
    arguments = (*plan, "--target", 10, 5, 130, "--any-bevel")
    holes = command.json(*arguments)["holes"]
    assert (holes[0]["label"], holes[0]["depth_mm"]) == ("E,-2", pytest.approx(111.5, abs=1.5))
    assert [hole["hit_probability"] for hole in holes] == sorted((h["hit_probability"] for h in holes), reverse=True)
    assert holes == command.json(*arguments)["holes"]


def test_plan_learns_advises_and_writes_the_record(command, plan, tmp_path):
    seen = "--seen", "E,-2", "anterior", 5, 5, 80, 1, 5, 122
    answer = command.json(*plan, "--lesion", "lesion", *seen, "--throw", 22, "--gap", 5, "--out", tmp_path)
    assert answer["advice"]["other_hole"]["hole"] == answer["holes"][0]["label"]
    (row,) = csv.DictReader((tmp_path / "procedure.csv").read_text("utf-8-sig").splitlines())
    assert (row["hole"], float(row["achieved_depth_mm"]), float(row["target_s_mm"])) == ("E,-2", 112, 130)
    assert answer["holes"][0]["label"] in (tmp_path / "worksheet.html").read_text()
    assert "not confirmed" in command.text(*plan, "--lesion", "Lesion", *seen)


def test_the_glands_motion_moves_targets_and_segments_alike(command, plan, tmp_path):
    write_pose(tmp_path / "motion.tfm", rigid(np.zeros(3), np.array([5, 0, 6.0])))
    answer = command.json(
        *plan, "--target", 10, 5, 130, "--lesion", "Lesion", "--gland-motion", tmp_path / "motion.tfm"
    )
    for target in answer["targets"]:
        assert (target["straight"]["label"], target["straight"]["depth_mm"]) == ("E,-3", 118)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--target", 0, 0, 0), "behind the template"),
        (("--target", 0, 0, 300), "out of reach"),
        (("--target", 0, 0, "nan"), "finite"),
        ((), "--lesion"),
        (("--lesion", "liver"), "no segment"),
        (("--lesion", "lesion", "--hole", "Z,1"), "no hole"),
        (("--lesion", "lesion", "--throw", 10), "cannot uncover"),
        (("--lesion", "lesion", "--skin", 0, 0, 0), "behind the template"),
        (("--lesion", "lesion", "--engine", "ffnn"), "exact engine"),
        (("--lesion", "lesion", "--stylet", "out"), "needs --seen"),
    ],
)
def test_bad_input_is_refused_by_its_cause(command, plan, arguments, cause):
    assert cause in command.refusal(*plan, *arguments)


def test_an_unknown_template_is_refused_with_the_known_ones(command, plan):
    assert "brigham, grid" in command.refusal(*plan[:5], "boston", *plan[6:], "--lesion", "lesion")


def test_a_template_option_is_not_ignored_in_a_freehand_plan(command, plan):
    assert "needs --template" in command.refusal(*plan[:2], "--entry", 0, 0, 30, "--target", 0, 0, 99, "--safer")


def test_plan_offers_the_safer_aim_and_takes_it_when_asked(command, plan, tmp_path):
    write_volume(tmp_path / "labels.nrrd", labels(urethra=lambda x, y, z: x <= 3)[0])
    arguments = "plan", tmp_path / "labels.nrrd", "--names", "1=Urethra", *plan[4:], "--target", 10, 5, 130
    answer = command.json(*arguments, "--safer", "--out", tmp_path)
    assert answer["chosen"] == answer["safer"] != answer["holes"][0]
    assert f"Likeliest: hole {answer['holes'][0]['label']}" in (tmp_path / "worksheet.html").read_text("utf-8")


def test_gland_refuses_another_patients_scan(command, tmp_path):
    scan = Volume(np.ones((3, 8, 8)), np.eye(4))
    send_series(tmp_path / "a", scan, 1)
    send_series(tmp_path / "b", scan, 2, PatientID="SOMEONE ELSE")
    assert "another patient" in command.refusal("gland", tmp_path / "a", tmp_path / "b", "--centre", 0, 0, 0)


def test_gland_refuses_another_frame_of_reference(command, tmp_path):
    scan = Volume(np.ones((3, 8, 8)), np.eye(4))
    send_series(tmp_path / "a", scan, 1)
    send_series(tmp_path / "b", scan, 2, FrameOfReferenceUID="2.25.9")
    assert "frames of reference" in command.refusal("gland", tmp_path / "a", tmp_path / "b", "--centre", 0, 0, 0)


def test_only_what_is_asked_for_is_a_target(command, plan):
    assert [each["target"] for each in command.json(*plan, "--target", 0, 0, 130)["targets"]] == ["Target 1"]
    unnamed = *plan[:2], *plan[4:], "--lesion", "Label 1", "--target", 0, 0, 130
    assert [each["target"] for each in command.json(*unnamed)["targets"]] == ["Target 1", "Label 1"]


def test_the_record_has_the_plan_and_the_target_as_they_stood_after_the_glands_motion(command, plan, tmp_path):
    write_pose(tmp_path / "motion.tfm", rigid(np.zeros(3), np.array([5, 0, 6.0])))
    moved = *plan, "--target", 10, 5, 130, "--gland-motion", tmp_path / "motion.tfm", "--any-bevel", "--throw", 22
    first = command.json(*moved)["chosen"]
    seen = "--seen", "E,-3", "any", 18, 9, 80, 18, 9, 125
    command.json(*moved, *seen, *seen, "--out", tmp_path)
    row, _ = csv.DictReader((tmp_path / "procedure.csv").read_text("utf-8-sig").splitlines())
    assert (row["planned_hole"], float(row["planned_depth_mm"])) == (first["label"], first["depth_mm"])
    assert [float(row[name]) for name in ("target_r_mm", "target_s_mm", "miss_mm")] == [15, 136, 5]
    assert "Needles accepted: 2" in (tmp_path / "procedure.html").read_text("utf-8")


def test_a_plate_can_be_given_only_to_a_template_that_states_none(command, plan, tmp_path):
    (tmp_path / "site.csv").write_text("Site\nA,1,1,1,30,1,1,200,170\nA,2,6,1,30,6,1,200,170\n")
    site = "plan", "--template", tmp_path / "site.csv", *plan[6:], "--target", 1, 1
    assert command.json(*site, 25)["holes"]
    assert "inside the template's plate" in command.refusal(*site, 25, "--plate", 20)
    assert command.json(*site, 130, "--plate", 20)["straight"]["depth_mm"] == pytest.approx(111.5, abs=1.5)
    assert "plate of 20 mm" in command.refusal(*plan, "--lesion", "lesion", "--plate", 10)


def test_a_plans_folder_holds_one_plan_and_the_users_own_files(command, plan, tmp_path):
    def names_after(*arguments, folder="out"):
        command.text(*arguments, "--out", tmp_path / folder)
        return {path.name for path in (tmp_path / folder).iterdir()}

    template, freehand = (*plan, "--lesion", "Lesion"), (*plan[:4], "--entry", 10, 5, 60, "--target", 10, 5, 130)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/Entry.mrk.json").write_text("the user's")
    first = names_after(*template)
    assert "Entry.mrk.json" in first
    assert "procedure.html" in names_after(*template, "--seen", "E,-2", "any", 5, 5, 80, 1, 5, 122)
    assert names_after(*template) == first
    assert names_after(*freehand) == names_after(*freehand, folder="fresh")
    assert names_after(*template) == first - {"Entry.mrk.json"}
    with pytest.raises(InputError, match="holds a plan"):
        write_report(Procedure.new(), tmp_path / "out")
    write_report(Procedure.new(), tmp_path / "report")
    for arguments in (template, freehand):
        assert "holds a case or its report" in command.refusal(*arguments, "--out", tmp_path / "report")


def test_a_sketchs_lesion_is_found_as_lesion(command, plan, tmp_path):
    sketch = tmp_path / "sketch.seg.nrrd"
    command.text("sketch", "--gland", 0, 0, 130, 50, 40, 45, "--lesion", 10, 5, 130, 10, "--out", sketch)
    assert command.json("plan", sketch, *plan[4:], "--lesion", "Lesion")["target"] == "Lesion (sketch)"
    two = *plan[:2], plan[1], "--names", "1=Lesion (left)", "--names", "1=Lesion (right)", *plan[4:]
    assert "no segment" in command.refusal(*two, "--lesion", "Lesion")
