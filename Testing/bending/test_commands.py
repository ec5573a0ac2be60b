import csv
import hashlib
import subprocess
import sys

import numpy as np
import pytest

from needlekit.bending.model import SHIPPED
from needlekit.bending.sources import TrackReader
from needlekit.tracks import Track, read_tracks, write_tracks
from needlekit.volume import Volume, write_volume


def arc(radius, lengths):
    angles = np.asarray(lengths) / radius
    return radius * np.column_stack([1 - np.cos(angles), 0 * angles, np.sin(angles)])


@pytest.fixture
def table(tmp_path):
    lengths = np.arange(0, 43, 3.5)
    tracks = [Track("p1", "straight", np.outer(lengths, [0, 0.6, 0.8])), Track("p1", "../bent", arc(200, lengths))]
    write_tracks(tmp_path / "tracks.csv", tracks)
    return tmp_path / "tracks.csv"


def test_a_straight_track_goes_on_straight_and_a_bent_one_goes_on_bending(command, table, tmp_path):
    straight, bent = command.json("bend", table, "--extend", 20, "--out", tmp_path / "out")
    assert (straight["case"], straight["track"]) == ("p1", "straight")
    assert straight["tip_mm"] == pytest.approx([0, 37.2, 49.6], abs=1e-3)
    error, straight_error = (np.linalg.norm(bent[key] - arc(200, [62])) for key in ("tip_mm", "straight_tip_mm"))
    assert error < min(straight_error / 3, bent["tip95_mm"])
    assert straight["tip95_mm"] < bent["tip95_mm"]
    assert read_tracks(tmp_path / "out" / "predicted.csv")[1].points_mm[-1] == pytest.approx(bent["tip_mm"], abs=1e-3)
    curve = TrackReader().read(tmp_path / "out" / "2_p1__bent_predicted.mrk.json")[0]
    assert curve.points_mm[-1] == pytest.approx(bent["tip_mm"])
    assert len(list((tmp_path / "out").glob("*_cone.vtp"))) == 2


def test_the_model_of_electrodes_follows_no_plan_unasked_and_nothing_in_a_prostate(command, table, tmp_path):
    assert "--model electrodes" in command.refusal("bend", table, "--plan")
    assert "does not hold for needles" in command.text("bend", table, "--plan", "--model", "electrodes")
    write_volume(tmp_path / "labels.nrrd", Volume(np.ones((4, 4, 4), np.uint8), np.eye(4)))
    arguments = "bend", table, tmp_path / "labels.nrrd", "--extend", 5, "--names"
    assert "has a prostate" in command.refusal(*arguments, "1=peripheral zone")
    assert len(command.json(*arguments, "1=white matter")) == 2


def test_a_cone_beyond_its_calibration_says_so(command, table):
    assert "extrapolated" in command.text("bend", table, "--extend", 90)
    assert "extrapolated" not in command.text("bend", table, "--extend", 20)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--extend"),
        (["--extend", -5], "from 0.1 to 300"),
        (["--extend", "nan"], "not nan"),
        (["--extend", 5, "--aim-sd", 1], "only with --plan"),
        (["--extend", 5, "--model", "absent.npz"], "Cannot read"),
        (["--extend", 5, "--model", __file__], "not a NeedleKit bending model"),
    ],
)
def test_bad_arguments_are_refused(command, table, arguments, cause):
    assert cause in command.refusal("bend", table, *arguments)


def test_a_damaged_pickled_or_newer_model_is_refused(command, table, tmp_path):
    path, stored = tmp_path / "model.npz", dict(np.load(SHIPPED))
    newer = np.frombuffer(stored["header"].tobytes().replace(b'"version": 1', b'"version": 9'), np.uint8)
    for change, cause in (
        ({"header": newer}, "version 9"),
        ({"kriging.prior": np.array([{}])}, "damaged"),
        ({"forest.weights.children": stored["forest.weights.children"][:5]}, "damaged"),
    ):
        np.savez(path, **stored | change)
        assert cause in command.refusal("bend", table, "--extend", 5, "--model", path)


def test_no_output_overwrites_the_tracks(command, table):
    assert ".npz" in command.refusal("bend-train", table, "--out", table)
    assert "overwrite" in command.refusal("bend-features", table, "--out", table)


def test_the_features_of_an_arc_hold_its_curvature(command, table, tmp_path):
    command.text("bend-features", table, "--out", tmp_path / "features.csv")
    with (tmp_path / "features.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["track"] == "../bent"]
    curvatures = [np.hypot(float(row["local_darboux_x"]), float(row["local_darboux_y"])) for row in rows]
    assert np.median(curvatures) == pytest.approx(1 / 200, rel=0.03)


def test_a_folder_of_cases_trains_a_model_that_follows_plans(command, tmp_path):
    cases, model, report = tmp_path / "cases", tmp_path / "site.npz", tmp_path / "site.html"
    command.text("bend-example", "--out", cases, "--cases", 4, "--tracks", 8)
    assert "not empty" in command.refusal("bend-example", "--out", cases)
    case = (cases / "case04").rename(tmp_path / "case04")
    trained = command.json("bend-train", cases, "--out", model, "--models", "ols", "--report", report)
    assert (trained["tracks"], trained["needs"]["straight"]) == (24, [])
    assert "fibre directions" in trained["needs"]["ols"]
    assert "direction of the fibres" in report.read_text()
    assert command.json("bend-validate", "--model", model)["scores"] == trained["scores"]
    scores = command.json("bend-validate", case, "--model", model)["scores"]
    (scored,) = (score for score in scores if (score["test"], score["method"]) == ("plan", "ols"))
    assert scored["of_straight"] < 0.7

    options = ("--plan", "--model", model, "--method", "ols")
    assert "The model needs" in command.refusal("bend", case / "plans.csv", *options)
    tips = [each["tip_mm"] for each in command.json("bend", case, *options)]
    true_tips = [track.points_mm[-1] for track in read_tracks(case / "tracks.csv")]
    assert np.linalg.norm(np.subtract(tips, true_tips), axis=1).mean() == pytest.approx(scored["tip_error_mm"], abs=0.1)
    by_name = command.json("bend", case / "plans.csv", case / "tissues.seg.nrrd", "--images", case, *options)
    assert [each["tip_mm"] for each in by_name] == tips


def test_prediction_imports_no_learning_library(table):
    script = f"""
import sys
from needlekit.bending.model import load_model
from needlekit.cli.main import main
for method in load_model().methods:
    assert main(["bend", {str(table)!r}, "--extend", "20", "--method", method]) == 0
assert not set(sys.modules) & set(["sklearn", "torch", "matplotlib", "pandas"])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.count(b"Method") == 6


def test_the_shipped_model_on_real_patients_that_it_never_saw(command, real_data, tmp_path):
    tracks = read_tracks(real_data / "electrodes" / "tracks.csv")
    aside = [track for track in tracks if hashlib.sha256(track.case.encode()).digest()[0] % 3 == 0]
    write_tracks(tmp_path / "aside.csv", aside)
    assert command.json("bend-validate")["tracks"] == len(tracks) - len(aside)
    result = command.json("bend-validate", tmp_path / "aside.csv")
    (score,) = (s for s in result["scores"] if (s["test"], s["method"]) == ("last_20_mm", result["defaults"]["track"]))
    assert score["of_straight"] <= 1
    assert 0.92 <= score["coverage"] <= 0.98
    assert score["radius_mm"] <= 3
