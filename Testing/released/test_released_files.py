"""What users stored with 68797d0 opens whole. See files/README.md."""

import json
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from needlekit.biopsy.model import read_model
from needlekit.localization.cases import read_cases
from needlekit.localization.model import load_model
from needlekit.planning.tissues import read_priors
from needlekit.procedure.frame import load_frame
from needlekit.procedure.template import load_template
from needlekit.registration.pose import read_pose

FILES = Path(__file__).parent / "files"


def stored(name):
    return json.loads((FILES / name).read_text(encoding="utf-8"))


EXPECTED = stored("expected-files.json")


def test_priors_keep_each_segments_tissue():
    tissues = read_priors(FILES / "priors.json")
    assert (tissues.scenario, tissues.correlation) == ("patient", 0.3)
    for name, expected in EXPECTED["priors.json"].items():
        tissue = tissues[name]
        assert {"preset": tissue.preset, "prior": asdict(tissue.prior), "avoid": tissue.avoid} == expected


@pytest.mark.parametrize("name", ["brigham-frame.json", "site-frame.json"])
def test_a_frame_keeps_its_rods(name):
    frame, written = load_frame(FILES / name), stored(name)
    assert (frame.name, frame.rod_diameter_mm) == (written["name"], written["rod_diameter_mm"])
    assert_allclose(frame.rods_mm, written["rods_mm"])


@pytest.mark.parametrize(
    ("file", "name", "holes", "label", "face_mm", "direction", "max_depth_mm"),
    [
        ("brigham-template.json", "Brigham template", 210, "E,-2", [10, 5, 30], [0, 0, 1], 170),
        ("site-template.json", "Site's 4 mm grid", 99, "F,3", [12, -8, 25], [0, 0, 1], 160),
        ("slicetracker.csv", "Site's plate", 4, "A,-1", [5, 0, 30], [0, 0, 1], 150),
        ("slicetracker.csv", "Site's plate", 4, "B,0", [0, -5, 30], [0, 0.6, 0.8], 140),
    ],
)
def test_a_templates_depths_count_from_the_same_points(file, name, holes, label, face_mm, direction, max_depth_mm):
    template = load_template(FILES / file)
    hole = template.index(label)
    assert (template.name, len(template.labels), template.max_depths_mm[hole]) == (name, holes, max_depth_mm)
    assert_allclose(template.faces_mm[hole], face_mm, atol=1e-9)
    assert_allclose(template.directions[hole], direction, atol=1e-9)


def test_a_copy_of_the_brigham_template_gets_the_shipped_ones_plate():
    copy, shipped = load_template(FILES / "brigham-template.json"), load_template("brigham")
    assert copy.labels == shipped.labels
    assert_allclose(copy.exits_mm, shipped.exits_mm)


def test_a_pose_puts_the_frame_in_the_same_place():
    assert_allclose(read_pose(FILES / "pose.tfm"), EXPECTED["pose.tfm"], atol=1e-9)


def test_a_sites_biopsy_model_gives_the_same_scores(command):
    path = FILES / "biopsy-model.json"
    model = read_model(path)
    assert (model.name, model.validation.men) == ("Invented men", 1200)
    for score, expected in zip(
        command.json("score", FILES / "men.csv", "--model", path), EXPECTED[path.name], strict=True
    ):
        assert score["recommendation"] == expected["recommendation"]
        for key in ("p_sb_dominant", "p_missed", "p_missed_interval"):
            assert score[key] == pytest.approx(expected[key])


@pytest.mark.parametrize("method", EXPECTED["bending-model.npz"])
def test_a_bending_model_gives_the_same_tip(command, method):
    path = FILES / "bending-model.npz"
    (found,) = command.json("bend", FILES / "track.csv", "--extend", 20, "--model", path, "--method", method)
    for key, expected in EXPECTED[path.name][method].items():
        assert found[key] == pytest.approx(expected, abs=1e-3)


def test_a_training_case_keeps_its_scan_mask_and_needle():
    (case,) = read_cases(FILES / "training-case")
    (needle,) = case.needles
    assert (case.subject, needle.tip_outside, case.volume.voxels.shape) == ("s1", False, (20, 56, 56))
    assert_allclose(needle.path_ras[[0, -1]], [[0, 18, 10], [42, 36, 20]], atol=1e-3)
    assert_allclose(case.volume.ijk_to_ras, np.diag([1.1, 1.1, 1.5, 1]))
    assert case.mask.sum() == EXPECTED["training-case"]["mask_voxels"]
    assert np.median(case.volume.voxels[case.mask]) < 0.7 * np.median(case.volume.voxels)


@pytest.fixture
def tuned_model(tmp_path):
    if not shutil.which("git"):
        pytest.skip("the networks of 68797d0 are in the git history, and there is no git")
    for name in ("finder.onnx", "refiner.onnx"):
        arguments = ["git", "show", f"68797d0:Library/needlekit/localization/weights/{name}"]
        shown = subprocess.run(arguments, cwd=FILES, capture_output=True)
        if shown.returncode:
            pytest.skip("the networks of 68797d0 are in the git history, which is absent")
        (tmp_path / name).write_bytes(shown.stdout)
    shutil.copy(FILES / "localization-model" / "model.json", tmp_path)
    return tmp_path


def test_a_fine_tuned_finder_keeps_its_calibration_and_finds_the_same_needle(command, tuned_model):
    calibration = load_model(tuned_model, "onnx").calibration.to_json()
    calibration["unhinted"] = calibration["narrow"]
    for kind, weights in stored("localization-model/model.json")["calibration"].items():
        assert {name: calibration[kind][name] for name in weights} == pytest.approx(weights)
    (scan,) = command.json("localize", FILES / "training-case" / "scan.nrrd", "--model", tuned_model)
    (found,), (expected,) = scan["needles"], EXPECTED["localization-model"]
    # The search round the networks may improve, so the tip is held only to a slice's thickness.
    assert np.linalg.norm(np.subtract(found["tip_ras"], expected["tip_ras"])) < 1.5
    assert found["confidence"] == pytest.approx(expected["confidence"], abs=0.05)
