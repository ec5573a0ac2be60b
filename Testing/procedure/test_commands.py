import csv
import threading
from dataclasses import replace

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.printing.worksheet import template_svg, write_worksheet
from needlekit.procedure.record import Insertion, dump_insertions, load_insertions, write_report
from needlekit.registration.pose import rigid, write_pose
from needlekit.volume import Volume, write_volume
from procedure.cases import PATIENT, POSE, TARGET, ball, labels, needle, rank

TYPED = '=HYPERLINK("x")<script>alert(1)</script>'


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


def test_typed_names_stay_text_on_every_page(tmp_path):
    ranking = rank(PATIENT, replace(TARGET, name=TYPED))
    insertion = Insertion.of(PATIENT, needle("E,-2", (3, 4), 100), ranking.target, ranking.chosen, TYPED)
    (stored,) = load_insertions(dump_insertions([insertion]))
    write_worksheet(tmp_path / "sheet.html", PATIENT, [ranking])
    write_report(tmp_path / "report.html", PATIENT.gun, [stored])
    for page in ("sheet.html", "report.html"):
        assert "<script>" not in (tmp_path / page).read_text()
        assert "&lt;script&gt;" in (tmp_path / page).read_text()
    (row,) = csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines())
    assert (row["target"], float(row["miss_mm"])) == (f"'{TYPED}", 5)


def test_the_report_replaces_no_table_but_its_own(tmp_path):
    (tmp_path / "case.csv").write_text("the user's own")
    for name in ("case.html", "case.csv"):
        with pytest.raises(InputError, match=r"already there|ending in \.html"):
            write_report(tmp_path / name, PATIENT.gun, [])
    assert (tmp_path / "case.csv").read_text() == "the user's own"
    write_report(tmp_path / "new.html", PATIENT.gun, [])
    write_report(tmp_path / "new.html", PATIENT.gun, [])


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


def test_the_picture_is_as_the_operator_sees_the_template():
    picture = template_svg(PATIENT.placed.template, {"A,-7": [1]}, 100)
    assert '<circle cx="-35.00" cy="-25.00" r="2.40" fill="black"/>' in picture


def test_follow_skips_a_localizer_and_refuses_another_patient(command, tmp_path):
    scan = Volume(np.ones((3, 8, 8)), np.eye(4))
    send_series(tmp_path / "planning", scan, 1)
    send_series(tmp_path / "ready", scan, 2, SeriesDescription="localizer")
    send_series(tmp_path / "ready", scan, 3, PatientID="SOMEONE ELSE")
    (tmp_path / "in").mkdir()
    sender = threading.Timer(1.5, (tmp_path / "ready").rename, [tmp_path / "in/new"])
    sender.start()
    where = tmp_path / "in", "--planning", tmp_path / "planning"
    answer = command.json("follow", *where, "--target", 0, 0, 0, "--scans", 2, "--wait", 20)
    assert [(each["series"], each["status"]) for each in answer] == [("2", "skipped"), ("3", "refused")]
