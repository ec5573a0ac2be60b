import threading

import numpy as np
import pytest

from needlekit.intake.practice_scanner import send_series
from needlekit.localization.simulate import insert_needle
from needlekit.planning.abdomen import LESION_RAS, demo_abdomen
from needlekit.procedure.needles import is_same_insertion
from needlekit.registration.pose import write_pose
from needlekit.volume import Volume, write_volume
from procedure.cases import needle
from procedure.patients import as_sent, generated, needle_scan, shifted

BLANK = Volume(np.ones((3, 8, 8)), np.eye(4))


def test_a_needle_that_was_advanced_or_withdrawn_is_the_same_insertion():
    first = needle("E,-2", (6, 0), 70).path_ras
    assert is_same_insertion(first, needle("E,-2", (6, 0), 100).path_ras)
    assert is_same_insertion(first, needle("E,-2", (6, 0), 55).path_ras)
    assert not is_same_insertion(first, needle("E,-3", (6, 0), 100).path_ras)


def follow(command, folder, scans, target_ras=(0, 0, 0), *options, planning=None):
    """What is in `ready` arrives once the watch has begun."""
    send_series(folder / "planning", planning or generated()[0].scan, 1)
    (folder / "in").mkdir()
    threading.Timer(1.5, (folder / "ready").rename, [folder / "in/new"]).start()
    where = folder / "in", "--planning", folder / "planning"
    return command.json("follow", *where, "--target", *target_ras, "--scans", scans, "--wait", 20, *options)


def test_follow_skips_and_refuses_and_then_goes_on_searching(command, tmp_path):
    anatomy = generated()[0].anatomy()
    target_ras = anatomy.voxel_centres_ras("Lesion").mean(axis=0)
    send_series(tmp_path / "ready", BLANK, 2, SeriesDescription="localizer")
    send_series(tmp_path / "ready", BLANK, 3, PatientID="SOMEONE ELSE")
    send_series(tmp_path / "ready", BLANK, 4, FrameOfReferenceUID="2.25.9")
    send_series(tmp_path / "ready", BLANK, 5, SeriesDescription="COVER TEMPLATE")
    send_series(tmp_path / "ready", as_sent(needle_scan()), 6)
    write_volume(tmp_path / "ready/untagged.nrrd", needle_scan())
    answer = sorted(follow(command, tmp_path, 6, target_ras), key=lambda each: each["series"])
    assert [each["status"] for each in answer] == ["skipped", "refused", "refused", "skipped", "searched", "searched"]
    assert "another patient" in answer[1]["message"]
    assert "frame of reference" in answer[2]["message"]
    assert ["Check that the scan" in each["message"] for each in answer[4:]] == [False, True]
    assert [each["needles"][0]["miss_mm"] for each in answer[4:]] == pytest.approx([0, 0], abs=2)


@pytest.mark.parametrize("is_matched", [True, False])
def test_follow_measures_the_miss_from_where_the_gland_is_now_or_gives_none(command, tmp_path, is_matched):
    pelvis = generated()[0]
    target_ras = pelvis.anatomy().voxel_centres_ras("Lesion").mean(axis=0)
    send_series(tmp_path / "ready", shifted(as_sent(needle_scan()), [0, 10, 0]), 2)
    (answer,) = follow(command, tmp_path, 1, target_ras, planning=pelvis.scan if is_matched else BLANK)
    (found,) = answer["needles"]
    assert found["planned_miss_mm"] == pytest.approx(10, abs=2)
    assert found["miss_mm"] == (pytest.approx(0, abs=2) if is_matched else None)
    assert ("moved 10 mm anterior" if is_matched else "position is not known") in answer["message"]


@pytest.mark.parametrize("entry_ras", [(40, 96, 4), (128, 40, 4)])
def test_follow_reports_the_freehand_needle_from_the_given_entry_and_not_another(command, tmp_path, entry_ras):
    scan = demo_abdomen().scan
    tips_ras = {each: each + 0.75 * np.subtract(LESION_RAS, each) for each in [(40, 96, 4), (128, 40, 4)]}
    for each, tip_ras in tips_ras.items():
        scan = insert_needle(scan, np.array(each, float), tip_ras)
    send_series(tmp_path / "ready", as_sent(scan), 2)
    options = "--guide", "freehand", "--entry", *entry_ras
    (answer,) = follow(command, tmp_path, 1, LESION_RAS, *options, planning=BLANK)
    assert np.linalg.norm(answer["needles"][0]["tip_ras"] - tips_ras[entry_ras]) < 4
    assert answer["needles"][0]["planned_miss_mm"] < 2


def test_follow_searches_along_an_angled_guides_path(command, tmp_path):
    target_ras = generated()[0].anatomy().voxel_centres_ras("Lesion").mean(axis=0)
    pose = np.eye(4)
    pose[:3, 3] = target_ras - [0, -7.5, 150]
    write_pose(tmp_path / "pose.tfm", pose)
    send_series(tmp_path / "ready", as_sent(needle_scan()), 2)
    (answer,) = follow(command, tmp_path, 1, target_ras, "--guide", "example", "--pose", tmp_path / "pose.tfm")
    assert [each["miss_mm"] for each in answer["needles"]] == pytest.approx([0], abs=2)


def test_follow_takes_an_entry_only_freehand(command, tmp_path):
    send_series(tmp_path, BLANK, 1)
    given = ("follow", tmp_path, "--planning", tmp_path, "--target", 0, 0, 0, "--entry")
    assert "--entry needs --guide freehand" in command.refusal(*given, 0, 90, 0)
    assert "at least 10 mm" in command.refusal(*given, 0, 5, 0, "--guide", "freehand")


def test_follow_needs_a_plan_of_one_patient(command, tmp_path):
    send_series(tmp_path, BLANK, 1)
    send_series(tmp_path, BLANK, 2, PatientID="SOMEONE ELSE")
    assert "one patient" in command.refusal("follow", tmp_path, "--planning", tmp_path, "--target", 0, 0, 0)
