import os
import shutil
from unittest.mock import Mock

import numpy as np
import pytest

from needlekit.dicom import Series, read_series
from needlekit.errors import InputError
from needlekit.intake import arrivals
from needlekit.intake.arrivals import FolderWatch, read_arrival
from needlekit.intake.practice_scanner import send_series
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.volume import Volume, write_volume

SCAN = Volume(np.arange(6 * 8 * 8).reshape(6, 8, 8), np.diag([-1.0, -1, 3, 1]))


def hint(description):
    return hinted_scan_role(Series(description=description))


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
    reasons = [hinted_scan_role(series).reason for series in watch.poll(0.0) + watch.poll(2.0)]
    assert reasons == ["it is a localizer", "it is derived from another scan", ""]
    assert hint("3_needle_t2 cropped").reason
    assert not hint("needle location check").reason


def test_a_new_scan_of_the_frame_is_known_by_its_name_and_a_subjects_number_is_no_subtraction():
    assert hint("AX TSE T2 COVER TEMPLATE").role is ScanRole.FRAME
    assert "derived" in hint("t1_vibe_SUB").reason
    assert not hint("sub-01_needle_T2w").reason


def test_a_folder_that_goes_away_is_not_watched_in_silence(tmp_path):
    watch = FolderWatch(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(InputError, match="no folder"):
        watch.poll(0.0)


def test_a_long_series_is_read_over_several_polls_and_reported_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "FILES_PER_POLL", 2)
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


def test_what_came_since_a_moment_is_new_even_if_a_copy_kept_its_old_time(tmp_path):
    send_series(tmp_path / "in", SCAN, 1)
    send_series(tmp_path / "elsewhere", SCAN, 2)
    since = max(path.stat().st_ctime for path in tmp_path.rglob("*")) + 0.001
    for path in (tmp_path / "elsewhere").iterdir():
        os.utime(path, (1e9, 1e9))
        copy = tmp_path / "in" / path.name
        while shutil.copy2(path, copy).stat().st_ctime <= since + 0.001:
            pass
    watch = FolderWatch(tmp_path / "in", since)
    assert [series.number for series in watch.poll(0.0) + watch.poll(2.0)] == ["2"]


@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz", ".mha", ".NII"])
def test_an_image_file_arrives_once_it_is_quiet_and_keeps_its_key(tmp_path, ending):
    write_volume(tmp_path / f"old{ending.lower()}", SCAN)
    watch = FolderWatch(tmp_path)
    write_volume(tmp_path / "outlines.seg.nrrd", SCAN)
    path = shutil.copy(tmp_path / f"old{ending.lower()}", tmp_path / f"3 needle{ending}")
    assert watch.poll(0.0) == watch.poll(0.5) == []
    (series,) = watch.poll(2.0)
    assert (series.description, series.files) == ("3 needle", (path,))
    assert np.array_equal(read_arrival(series).voxels, SCAN.voxels)
    assert watch.poll(9.0) == []
    os.utime(path, (1e9, 1e9))
    assert [again.key for again in watch.poll(10.0) + watch.poll(12.0)] == [series.key]


def test_a_header_waits_for_its_voxels(tmp_path):
    watch = FolderWatch(tmp_path)
    (tmp_path / "a.mhd").write_text("NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = a.raw\n")
    assert watch.poll(0.0) == []
    (tmp_path / "a.raw").write_bytes(bytes(range(8)))
    assert watch.poll(0.9) == watch.poll(1.5) == []
    (series,) = watch.poll(2.0)
    assert read_arrival(series).voxels.sum() == 28
