import threading

import numpy as np
import pytest

from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.needles import is_same_insertion
from needlekit.volume import Volume, write_volume
from procedure.cases import needle
from procedure.patients import as_sent, generated, needle_scan

BLANK = Volume(np.ones((3, 8, 8)), np.eye(4))


def test_a_needle_that_was_advanced_or_withdrawn_is_the_same_insertion():
    first = needle("E,-2", (6, 0), 70).path_ras
    assert is_same_insertion(first, needle("E,-2", (6, 0), 100).path_ras)
    assert is_same_insertion(first, needle("E,-2", (6, 0), 55).path_ras)
    assert not is_same_insertion(first, needle("E,-3", (6, 0), 100).path_ras)


def follow(command, folder, scans, target_ras=(0, 0, 0)):
    """What is in `ready` arrives once the watch has begun."""
    send_series(folder / "planning", BLANK, 1)
    (folder / "in").mkdir()
    threading.Timer(1.5, (folder / "ready").rename, [folder / "in/new"]).start()
    where = folder / "in", "--planning", folder / "planning"
    return command.json("follow", *where, "--target", *target_ras, "--scans", scans, "--wait", 20)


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


def test_follow_needs_a_plan_of_one_patient(command, tmp_path):
    send_series(tmp_path, BLANK, 1)
    send_series(tmp_path, BLANK, 2, PatientID="SOMEONE ELSE")
    assert "one patient" in command.refusal("follow", tmp_path, "--planning", tmp_path, "--target", 0, 0, 0)
