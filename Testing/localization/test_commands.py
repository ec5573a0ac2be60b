import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.localization.model import model_folder
from needlekit.volume import Volume, read_volume, write_volume


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, scan = tmp_path_factory.mktemp("scans"), tube_scan([ENTRY, TIP])
    for name in ("scan.nrrd", "scan.nii.gz", "scan.mha", "plain.nii"):
        write_volume(folder / name, scan)
    write_volume(folder / "empty.nrrd", tube_scan())
    return folder


def test_each_format_gives_the_same_needle_and_its_own_folder(command, files, tmp_path):
    results = command.json("localize", *sorted(files.glob("scan.*")), files / "empty.nrrd", "--out", tmp_path)
    assert [len(result["needles"]) for result in results] == [1, 1, 1, 0]
    for result in results[:3]:
        assert {"tip_ras", "entry_ras", "confidence", "tip_outside"} <= result["needles"][0].keys()
        assert distance(result["needles"][0]["tip_ras"], TIP) < 1.5
    line = json.loads((tmp_path / "2-scan" / "needle-1.mrk.json").read_text())["markups"][0]
    assert line["controlPoints"][1]["position"] == results[1]["needles"][0]["tip_ras"]
    assert read_volume(tmp_path / "2-scan" / "needles.seg.nrrd").voxels.max() == 1


def test_a_planning_scan_and_earlier_needles_can_be_given(command, files):
    start = ("localize", files / "scan.nrrd", "--earlier", *ENTRY, *TIP, "--earlier", 0, 0, 0, 9, 9, 9, "--planning")
    (needle,) = command.json(*start, files / "empty.nrrd")[0]["needles"]
    assert distance(needle["tip_ras"], TIP) < 1.5
    assert (needle["other_tip_ras"], needle["other_confidence"]) == (None, 0)
    assert "is the scan that is being searched" in command.refusal(*start, files / "scan.mha")


def test_an_earlier_needle_does_not_outlive_a_run_that_finds_none(command, files, tmp_path):
    command.text("localize", files / "scan.nrrd", "--out", tmp_path)
    text = command.text("localize", files / "scan.nrrd", "--out", tmp_path, "--region", 80, 0, 0, 100, 20, 20)
    assert "No needle found" in text
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    ("voxels", "spacing", "cause"),
    [
        (np.full((4, 40, 40), 7.0), 1, "blank"),
        (np.where(np.eye(40), np.nan, 1.0)[None], 1, "NaN"),
        (np.eye(40)[None], 0.001, "millimetres"),
        (np.broadcast_to(np.eye(200, dtype=np.uint8), (100, 200, 200)), 4, "limit"),
    ],
)
def test_an_unusable_image_is_refused(command, tmp_path, voxels, spacing, cause):
    write_volume(tmp_path / "bad.nrrd", Volume(voxels, np.diag([spacing] * 3 + [1.0])))
    assert cause in command.refusal("localize", tmp_path / "bad.nrrd")


def test_colour_4d_and_truncated_files_are_refused(command, files, tmp_path):
    sitk.WriteImage(sitk.Image([40, 40, 4], sitk.sitkVectorUInt8, 3), tmp_path / "colour.nrrd")
    sitk.WriteImage(sitk.Image([40, 40, 4, 3], sitk.sitkUInt8), tmp_path / "4d.nii")
    for name in ("colour.nrrd", "4d.nii"):
        assert "colour or 4D" in command.refusal("localize", tmp_path / name)
    for name in ("scan.nrrd", "scan.nii.gz", "scan.mha", "plain.nii"):
        (tmp_path / name).write_bytes((files / name).read_bytes()[:500_000])
        assert "damaged" in command.refusal("localize", tmp_path / name)


def test_half_a_hint_and_a_broken_model_are_refused(command, files, tmp_path):
    assert "both" in command.refusal("localize", files / "scan.nrrd", "--entry", 0, 0, 0)
    assert "not a needle model" in command.refusal("localize", files / "scan.nrrd", "--model", tmp_path)
    shutil.copytree(model_folder(), tmp_path / "model")
    (tmp_path / "model" / "finder.onnx").write_bytes(b"junk")
    assert "damaged" in command.refusal("localize", files / "scan.nrrd", "--model", tmp_path / "model")
