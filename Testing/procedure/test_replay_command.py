import numpy as np
import pytest

from dicom.multiframe import send_multiframe
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.owner import Procedure
from needlekit.volume import Volume, read_volume
from procedure.patients import as_sent, generated, needle_scan, shifted

BRIGHAM = ("COVER TEMPLATE", "COVER PROSTATE", "GUIDANCE")
BLANK = Volume(np.ones((3, 8, 8)), np.eye(4))


def archive(folder, scans, names, send=send_series, **tags):
    """The series' numbers run against their times."""
    for index, (scan, name) in enumerate(zip(scans, names, strict=True)):
        send(folder, scan, 9 - index, SeriesDescription=name, SeriesDate="20190305", SeriesTime=f"09{index}000", **tags)
    return folder


def lesion_ras():
    return generated()[0].anatomy().voxel_centres_ras("Lesion").mean(axis=0)


@pytest.mark.parametrize(("names", "send"), [(BRIGHAM, send_series), (("a", "b", "c"), send_multiframe)])
def test_the_real_case_is_replayed_with_or_without_its_names(command, real_data, tmp_path, names, send):
    scans = map(read_volume, sorted((real_data / "transperineal-case").glob("*.nrrd")))
    answer = command.json("replay", archive(tmp_path, scans, names, send), "--target", 12, 2, 38)
    assert [each["role"] for each in answer["series"]] == ["frame", "planning", "needle"]
    (needle,) = answer["needles"]
    assert (needle["series"], needle["hole"][:2], needle["depth_mm"]) == (7, "J,", pytest.approx(123, abs=4))


def test_the_target_moves_with_the_gland_and_a_stranger_is_refused(command, tmp_path):
    pelvis, frame_scan = generated()
    scans = frame_scan, pelvis.scan, shifted(as_sent(needle_scan()), [5, 0, 0]), BLANK
    folder = archive(tmp_path / "dicom", scans, (*BRIGHAM, "localizer"))
    send_series(folder, BLANK, 1, PatientID="OTHER", PatientName="Stranger", SeriesDescription="COVER PROSTATE")
    arguments = "replay", folder, "--target", *lesion_ras(), "--out", tmp_path / "case"
    answer = command.json(*arguments)
    assert [(each["number"], each["role"], each["refused"]) for each in answer["series"]] == [
        (1, "other", True),
        (9, "frame", False),
        (8, "planning", False),
        (7, "needle", False),
        (6, "other", False),
    ]
    assert "Series 1 is of another patient, and was refused." in answer["warnings"]
    (needle,) = answer["needles"]
    assert needle["target_ras"] == pytest.approx(np.add(lesion_ras(), [5, 0, 0]), abs=1)
    assert needle["miss_mm"] < 2
    case = Procedure.open(tmp_path / "case")
    assert "Stranger" not in case.text
    assert all(case.has_voxels(scan.id) for scan in case.state.scans)
    # No one has looked at the frame's fit, and a replay does not say that anyone has.
    assert command.json("case", tmp_path / "case")["step"] == "guide"
    assert "holds a case already" in command.refusal(*arguments)


@pytest.mark.parametrize("names", [BRIGHAM[1:2] * 2, ("t2_tse_tra", "t2_tse_tra_repeat")])
def test_the_targets_lie_on_the_last_planning_scan_before_a_needle(command, tmp_path, names):
    pelvis, frame_scan = generated()
    scans = frame_scan, shifted(pelvis.scan, [0, 8, 0]), pelvis.scan, as_sent(needle_scan())
    archive(tmp_path, scans, (BRIGHAM[0], *names, BRIGHAM[2]))
    (needle,) = command.json("replay", tmp_path, "--target", *lesion_ras())["needles"]
    assert needle["miss_mm"] < 2


def test_a_series_that_may_be_the_planning_scan_is_named(command, tmp_path):
    pelvis, frame_scan = generated()
    archive(tmp_path, (frame_scan, shifted(pelvis.scan, [0, 8, 0]), pelvis.scan, as_sent(needle_scan())), "abcd")
    warning = "The targets were taken to lie on 8: b. If they lie on 7: c, give --role 7=planning."
    assert warning in command.json("replay", tmp_path, "--target", *lesion_ras())["warnings"]


def test_bad_input_is_refused_by_its_cause_and_leaves_no_case(command, tmp_path):
    folder, target = archive(tmp_path / "dicom", [BLANK], ["t2"]), ("--target", 0, 0, 0)
    for arguments, cause in (
        ((folder, *target), "No series shows the"),
        ((folder,), "--target"),
        ((folder, *target, 1), "three finite"),
        ((folder, *target, "--role", "9=liver"), "--role"),
        ((folder, *target, "--patient", "nobody"), "No series has"),
        ((tmp_path / "nowhere", *target), "no folder"),
    ):
        assert cause in command.refusal("replay", *arguments, "--out", tmp_path / "case")
    send_series(folder, BLANK, 1, PatientID="OTHER")
    assert "several patients" in command.refusal("replay", folder, *target)
    assert not (tmp_path / "case").exists()


def study(folder, day, visit, scans, names):
    for number, (scan, name) in enumerate(zip(scans, names, strict=True), start=1):
        uids = {"StudyInstanceUID": f"2.25.{visit}1", "FrameOfReferenceUID": f"2.25.{visit}2"}
        tags = {"SeriesDescription": name, "SeriesDate": day, "SeriesTime": f"{8 + visit:02}{number}000.5"}
        send_series(folder / str(visit), scan, number, **uids, **tags)


@pytest.mark.parametrize(("names", "second_day"), [(BRIGHAM, "20260701"), (("a", "b", "c"), "20260101")])
def test_two_procedures_of_one_man_are_never_merged(command, tmp_path, names, second_day):
    for visit, day in ((1, "20260101"), (2, second_day)):
        study(tmp_path, day, visit, (generated()[1], BLANK, BLANK), names)
    arguments = "replay", tmp_path, "--target", 0, 0, 0
    assert "several procedures of this patient: 1 (2026-01-01), 2 (" in command.refusal(*arguments)
    assert "does not name one procedure" in command.refusal(*arguments, "--study", 3)


def test_the_chosen_study_keeps_its_times_and_its_diagnostic_scan(command, tmp_path):
    pelvis, frame_scan = generated()
    study(folder := tmp_path / "dicom", "20251201", 1, [BLANK], ["t2_tse_tra"])
    study(folder, "20260101", 2, [BLANK] * 3, BRIGHAM)
    study(folder, "20260701", 3, (frame_scan, pelvis.scan, as_sent(needle_scan())), BRIGHAM)
    study(folder, "20261201", 4, [BLANK], ["t2_tse_tra"])
    answer = command.json("replay", folder, "--target", *lesion_ras(), "--study", "2026-07-01", "--out", tmp_path / "c")
    assert "Another study of this patient (2026-01-01) was left out." in answer["warnings"]
    assert answer["needles"][0]["miss_mm"] < 2
    assert [(scan.acquired[:8], scan.role) for scan in Procedure.open(tmp_path / "c").state.scans] == [
        ("20251201", "earlier"),
        *(("20260701", role) for role in ("frame", "planning", "needle")),
    ]
    assert [each["time"] for each in command.json("case", tmp_path / "c")["needles"]] == ["2026-07-01T11:30:00.500"]
