from unittest.mock import Mock

import numpy as np
import pytest

from needlekit.dicom import read_series
from needlekit.errors import InputError
from needlekit.intake import arrivals
from needlekit.intake.arrivals import FolderWatch, Identity, check_identity, reason_to_skip, reason_to_skip_series
from needlekit.intake.practice_scanner import send_series
from needlekit.volume import Volume

SCAN = Volume(np.arange(6 * 8 * 8).reshape(6, 8, 8), np.diag([-1.0, -1, 3, 1]))


def test_only_a_new_series_is_reported_and_only_once_it_is_quiet(tmp_path):
    send_series(tmp_path, SCAN, 1)
    watch = FolderWatch(tmp_path)
    send_series(tmp_path / "later", SCAN, 2, slices=range(3))
    (tmp_path / "notes.txt").write_text("not an image")
    assert watch.poll(0.0) == []
    send_series(tmp_path / "later", SCAN, 2, slices=range(3, 6))
    assert watch.poll(0.9) == watch.poll(1.5) == []
    (series,) = watch.poll(2.0)
    assert series.number == "2"
    assert np.array_equal(read_series(series).voxels, SCAN.voxels)
    assert watch.poll(9.0) == []


def test_a_series_that_states_its_size_is_waited_for(tmp_path):
    watch = FolderWatch(tmp_path)
    send_series(tmp_path, SCAN, 2, slices=range(3), ImagesInAcquisition=6)
    assert watch.poll(0.0) == watch.poll(5.0) == []
    send_series(tmp_path, SCAN, 2, slices=range(3, 6), ImagesInAcquisition=6)
    assert [len(series.files) for series in watch.poll(6.0) + watch.poll(7.0)] == [6]


def test_a_series_that_grows_after_a_pause_is_reported_again_whole(tmp_path):
    watch = FolderWatch(tmp_path)
    send_series(tmp_path, SCAN, 2, slices=range(3))
    assert [len(series.files) for series in watch.poll(0.0) + watch.poll(2.0)] == [3]
    send_series(tmp_path, SCAN, 2, slices=range(3, 6))
    assert [len(series.files) for series in watch.poll(3.0) + watch.poll(5.0)] == [6]


def test_localizers_and_derived_series_are_skipped(tmp_path):
    watch = FolderWatch(tmp_path)
    send_series(tmp_path, SCAN, 1, SeriesDescription="3-Plane_Loc")
    send_series(tmp_path, SCAN, 2, ImageType=["DERIVED", "SECONDARY"])
    send_series(tmp_path, SCAN, 3, SeriesDescription="AX TSE T2 GUIDANCE FOR NEEDLE")
    reasons = [reason_to_skip_series(series) for series in watch.poll(0.0) + watch.poll(2.0)]
    assert reasons == ["it is a localizer", "it is derived from another scan", ""]
    assert reason_to_skip("3_needle_t2 cropped")
    assert not reason_to_skip("needle location check")


def test_a_new_scan_of_the_frame_is_skipped_and_a_subjects_number_is_no_subtraction():
    assert "frame" in reason_to_skip("AX TSE T2 COVER TEMPLATE")
    assert "derived" in reason_to_skip("t1_vibe_SUB")
    assert not reason_to_skip("sub-01_needle_T2w")


def test_a_folder_that_goes_away_is_not_watched_in_silence(tmp_path):
    watch = FolderWatch(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(InputError, match="no folder"):
        watch.poll(0.0)


def test_another_patient_or_frame_of_reference_is_refused():
    case = Identity("A", "1.2")
    assert check_identity(case, case) == ""
    assert "Check" in check_identity(Identity(), case)
    with pytest.raises(InputError, match="another patient"):
        check_identity(Identity("B", "1.2"), case)
    with pytest.raises(InputError, match="frame of reference"):
        check_identity(Identity("A", "1.3"), case)


def test_a_long_series_is_read_over_several_polls_and_reported_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "FILES_A_POLL", 2)
    watch = FolderWatch(tmp_path)
    send_series(tmp_path, SCAN, 2)
    assert [len(series.files) for now in range(0, 10, 2) for series in watch.poll(now)] == [6]


def test_a_file_that_was_locked_is_read_later_though_it_does_not_change(tmp_path, monkeypatch):
    watch = FolderWatch(tmp_path)
    send_series(tmp_path, SCAN, 2)
    with monkeypatch.context() as locked:
        locked.setattr("pydicom.dcmread", Mock(side_effect=PermissionError))
        assert watch.poll(0.0) == []
    assert [len(series.files) for series in watch.poll(1.0) + watch.poll(3.0)] == [6]
