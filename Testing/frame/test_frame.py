import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from needlekit import codec
from needlekit.cli.main import COMMANDS, main
from needlekit.errors import InputError
from needlekit.extras import EXTRAS
from needlekit.files import MAX_BYTES, read_versioned, replacing
from needlekit.planning.settings import PlanSettings
from needlekit.report import Report
from needlekit.volume import Volume, read_volume, write_volume

ROOT = Path(__file__).parents[2]


def test_slicer_and_pip_install_the_same_extras():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name: declared[name] for name in declared.keys() - {"all", "test"}} == EXTRAS


def test_help_imports_nothing_heavy():
    code = "import sys, needlekit.cli.main as main; main.build_parser(None); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_values_cross_to_the_worker_unchanged(tmp_path):
    value = {"path": Path("a"), 3: (PlanSettings().in_scenario("paper"), [None, "ë", np.float32(0.5)])}
    codec.save(tmp_path / "job", [value, np.eye(2, dtype=np.uint8)])
    same, array = codec.load(tmp_path / "job")
    assert same == value
    np.testing.assert_array_equal(array, np.eye(2, dtype=np.uint8), strict=True)


def test_a_scan_on_disk_is_not_copied_for_the_worker_but_a_part_of_it_is(tmp_path):
    voxels = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    np.save(tmp_path / "scan.npy", voxels)
    stored = np.load(tmp_path / "scan.npy", mmap_mode="r")
    codec.save(tmp_path / "job", [stored, stored[1:], stored[:, ::-1], stored.T, stored + 1])
    assert len(list((tmp_path / "job").glob("*.npy"))) == 4
    sent = [voxels, voxels[1:], voxels[:, ::-1], voxels.T, voxels + 1]
    for arrived, expected in zip(codec.load(tmp_path / "job"), sent, strict=True):
        np.testing.assert_array_equal(arrived, expected, strict=True)


def test_a_large_scan_outlives_its_job_and_can_be_changed_without_changing_its_file(tmp_path):
    voxels = np.arange(codec.MAPPED_BYTES // 4 + 1, dtype=np.int32)
    np.save(tmp_path / "scan.npy", voxels)
    codec.save(tmp_path / "job", [np.load(tmp_path / "scan.npy", mmap_mode="r"), voxels])
    of_case, of_job = codec.load(tmp_path / "job")
    shutil.rmtree(tmp_path / "job", ignore_errors=True)
    of_case[:] = 0
    np.testing.assert_array_equal(of_job, voxels, strict=True)
    np.testing.assert_array_equal(np.load(tmp_path / "scan.npy"), voxels)


def test_the_worker_runs_only_needlekit_s_own_code():
    with pytest.raises(TypeError, match="not part of NeedleKit"):
        codec.own("math:sqrt")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(InputError, match="Cannot write"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n"
    (tmp_path / "huge.nrrd").write_text(header)
    with pytest.raises(InputError, match="the limit is"):
        read_volume(tmp_path / "huge.nrrd")


def test_a_huge_settings_file_is_refused_unread(tmp_path):
    with (tmp_path / "priors.json").open("wb") as file:
        file.truncate(2 * MAX_BYTES)
    with pytest.raises(InputError, match="the limit is 50 MB"):
        read_versioned(tmp_path / "priors.json", "priors", 1)


@given(order=st.permutations(range(3)), seed=st.integers(0, 999), suffix=st.sampled_from([".nrrd", ".nii.gz", ".mha"]))
def test_a_voxel_keeps_its_place_through_a_file_at_any_angle_and_order_of_axes(tmp_path_factory, order, seed, suffix):
    rng, ijk_to_ras, voxels = np.random.default_rng(seed), np.eye(4), np.zeros((4, 5, 6), np.uint8)
    ijk_to_ras[:3, :3] = (Rotation.random(rng=rng).as_matrix() * [0.5, 0.8, 3])[:, order]
    ijk_to_ras[:3, 3], voxels[1, 2, 5] = rng.normal(0, 100, 3), 1
    path = tmp_path_factory.mktemp("image") / f"a{suffix}"
    write_volume(path, Volume(voxels, ijk_to_ras))
    read = read_volume(path)
    np.testing.assert_allclose(read.to_ras(np.argwhere(read.voxels)[0, ::-1]), ijk_to_ras[:3] @ [5, 2, 1, 1], atol=1e-3)


def test_text_in_a_report_stays_text(tmp_path):
    report = Report("<script>")
    report.table(["<script>"], [["<script>"]])
    report.picture(b"", "image/png", '"><script>')
    report.write(tmp_path / "report.html")
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_the_check_names_each_feature_that_cannot_run_and_goes_on(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc", None)
    result = command.json("check")
    assert not result["ready"]
    assert [feature for feature, problem in result["problems"].items() if problem] == ["Markov chains"]
    assert '".[mcmc]"' in result["problems"]["Markov chains"]


@pytest.mark.parametrize("name", ["image.nii", "image.nii.gz", "image.nrrd", "image.mha"])
def test_a_truncated_image_is_refused(tmp_path, name):
    path, voxels = tmp_path / name, np.random.default_rng(0).integers(0, 99, (20, 20, 20), np.int16)
    write_volume(path, Volume(voxels, np.eye(4)))
    np.testing.assert_array_equal(read_volume(path).voxels, voxels)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_explains_itself(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert "--json" in capsys.readouterr().out
