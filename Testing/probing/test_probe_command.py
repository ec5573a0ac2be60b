import json

import numpy as np
import pytest

from needlekit.planning.segmentation_files import read_anatomy, write_segmentation
from needlekit.volume import Volume, read_volume


@pytest.fixture
def forces(command, tmp_path):
    command.text("probe-simulate", "--out", tmp_path / "forces.csv", "--nodule", -7, 4, 3, 12, 3)
    return tmp_path / "forces.csv"


def test_the_json_has_its_keys_and_is_the_same_twice(command, forces):
    first, second = (command.json("probe", forces) for _ in range(2))
    (nodule,) = first["nodules"]
    found = [nodule[key] for key in ("x_mm", "y_mm", "depth_mm", "diameter_mm", "probability")]
    assert found == pytest.approx([-7, 4, 3, 12, 1], abs=1)
    assert first.pop("seconds") > 0 and second.pop("seconds") > 0 and first == second
    assert first["smallest_detectable"][-1] == {"depth_mm": 30, "typical_mm": None, "everywhere_mm": None}


def test_a_guessed_probe_is_stated(command, tmp_path):
    (tmp_path / "row.csv").write_text("x;force (mN)\n" + "\n".join(f"{6 * x};{400 + x % 2}" for x in range(7)))
    text = command.text("probe", tmp_path / "row.csv")
    assert "No nodule was found" in text and "taken as 2 mm" in text and "taken as 8 mm" in text
    assert "kPa" not in text
    assert "taken as" not in command.text("probe", tmp_path / "row.csv", "--probe-diameter", 4, "--indentation", 3)


def test_the_files_lie_on_the_prostate_and_the_outline_scores_as_its_own_truth(command, forces, tmp_path):
    block = Volume(np.ones((30, 20, 30), np.uint8), np.diag([2.0, 2, 2, 1]))
    write_segmentation(tmp_path / "gland.seg.nrrd", block, {1: ("Prostate", (1, 1, 0))})
    placed = ("probe", forces, "--prostate", tmp_path / "gland.seg.nrrd", "--x-towards", "left")
    assert "which side" in command.refusal(*placed)
    placed += ("--y-towards", "base")
    (nodule,) = command.json(*placed, "--out", tmp_path / "out")["nodules"]
    assert nodule["centre_ras"] == pytest.approx([29 + 7, -1 + 9, 29 + 4], abs=1)
    (target,) = json.loads((tmp_path / "out/nodules.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert target["position"] == nodule["centre_ras"]
    assert read_anatomy([tmp_path / "out/outline.seg.nrrd"]).contains("Nodules", nodule["centre_ras"])
    assert read_volume(tmp_path / "out/smallest-detectable.nrrd").voxels.min() < 12
    assert "1 nodule found" in (tmp_path / "out/report.html").read_text("utf-8")
    scores = command.json(*placed, "--truth", tmp_path / "out/outline.seg.nrrd")["scores"]
    assert scores["dice"] > 0.85 and scores["nodule_sensitivity"] == 1


@pytest.mark.parametrize("method", ["posterior", "paper"])
def test_a_row_is_written_at_its_landmarks(command, tmp_path, method):
    row = ("--grid", 15, 1, "--spacing", 2, "--noise", 0.2, "--nodule", 4, 0, 3, 10, 3)
    command.text("probe-simulate", "--out", tmp_path / "row.csv", *row)
    ends = ("--landmark", 0, 0, 50, "--landmark", 0, 0, 78)
    nodule = command.json("probe", tmp_path / "row.csv", "--method", method, *ends, "--out", tmp_path)["nodules"][0]
    assert nodule["centre_ras"][::2] == pytest.approx([0, 68], abs=1)
    assert read_anatomy([tmp_path / "outline.seg.nrrd"]).contains("Nodules", [0, 8, 68])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--probe-diameter", 0), "diameter must be"),
        (("--probe-diameter", "nan"), "diameter must be"),
        (("--probe-diameter", 0.5), "in probe diameters"),
        (("--indentation", 3), "own indentation is 8"),
        (("--threshold", 1), "threshold must be"),
        (("--x-towards", "left"), "need --prostate"),
        (("--landmark", 0, 0, 0), "Give 3 landmarks"),
    ],
)
def test_bad_options_are_refused(command, forces, options, message):
    assert message in command.refusal("probe", forces, *options)
