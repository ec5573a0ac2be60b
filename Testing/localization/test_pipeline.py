import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.arrays import transform_points, unit
from needlekit.errors import InputError
from needlekit.localization.model import SHIPPED, fastest_file, read_manifest
from needlekit.localization.outputs import describe, segment
from needlekit.localization.pipeline import localize
from needlekit.localization.results import Hint
from needlekit.localization.scoring import dice
from needlekit.volume import Volume, read_volume

OTHER = np.array([[100.0, 95, 35], [55, 85, 20]])


@pytest.fixture(scope="module")
def scan():
    return tube_scan([ENTRY, TIP])


@pytest.fixture(scope="module")
def needle(scan):
    (only,) = localize(scan)
    return only


def test_the_tip_the_axis_and_the_void_are_found(scan, needle):
    assert needle.sure
    assert not needle.tip_outside
    assert distance(needle.tip_ras, TIP) < 1.5
    assert distance(needle.entry_ras, ENTRY) < 4
    assert np.degrees(np.arccos(needle.direction @ unit(TIP - ENTRY))) < 1
    assert dice(segment(scan, [needle]).voxels, scan.voxels < 220) > 0.7


def test_a_scan_with_no_needle_has_none_even_with_a_hint():
    assert localize(tube_scan()) == []
    assert localize(tube_scan(), Hint([ENTRY, TIP])) == []


def test_two_needles_are_both_found_and_a_hint_picks_one():
    both = tube_scan([ENTRY, TIP], OTHER)
    tips = sorted(needle.tip_ras.tolist() for needle in localize(both))
    assert np.array(tips) == pytest.approx(np.array([OTHER[1], TIP]), abs=2)
    for hint in (Hint(OTHER + 3), Hint(region_ras=[OTHER[1] + 8, OTHER[1] - 8])):
        (chosen,) = localize(both, hint)
        assert distance(chosen.tip_ras, OTHER[1]) < 2


def test_a_bent_needle_is_followed():
    x = np.linspace(0, 88, 12)
    path = np.column_stack([x, 40 + 0.0016 * x**2, 20 + 0.05 * x])
    (bent,) = localize(tube_scan(path))
    assert distance(bent.tip_ras, path[-1]) < 1.5
    assert bent.bow_mm == pytest.approx(0.0016 * 88**2 / 4, abs=0.6)


def test_a_tip_beyond_the_scan_is_said_to_be_outside():
    (through,) = localize(tube_scan([[40, 40, 0], [52, 48, 90]]))
    assert through.tip_outside
    assert through.tip_ras[2] > 42
    assert "outside the scan" in describe(through)


@pytest.mark.parametrize("slices", [1, 3, 5, 12])
def test_a_needle_that_lies_in_one_slice_is_found_however_many_there_are(slices):
    tip = [62, 58, 3 * (slices // 2)]
    (found,) = localize(tube_scan([[0, 25, tip[2]], tip], shape=(slices, 96, 96), spacing=(1.1, 1.1, 3)))
    assert distance(found.tip_ras, tip) < 2


def test_a_needle_across_thick_slices_is_found():
    (found,) = localize(tube_scan([[40, 36, 0], [44, 40, 43]], shape=(18, 110, 110), spacing=(0.7, 0.7, 3.6)))
    assert distance(found.tip_ras, [44, 40, 43]) < 2.5


@settings(max_examples=6)
@given(order=st.permutations([0, 1, 2]), flipped=st.integers(0, 2), gain=st.floats(1e-4, 1e4))
def test_axis_order_and_intensity_scale_change_nothing(scan, needle, order, flipped, gain):
    voxels = np.flip(scan.voxels.transpose([2 - axis for axis in order[::-1]]), 2 - flipped)
    matrix = scan.ijk_to_ras[:, [*order, 3]]
    matrix[:, 3] += matrix[:, flipped] * (voxels.shape[2 - flipped] - 1)
    matrix[:, flipped] *= -1
    (found,) = localize(Volume(gain * (voxels.astype(float) - 100), matrix))
    assert distance(found.tip_ras, needle.tip_ras) < 0.01


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_the_needle_moves_with_the_scan(scan, needle, seed):
    move = np.eye(4)
    move[:3] = np.column_stack([Rotation.random(rng=seed).as_matrix(), [30, -200, seed]])
    (found,) = localize(Volume(scan.voxels, move @ scan.ijk_to_ras))
    assert distance(found.tip_ras, transform_points(move, needle.tip_ras)) < 0.4


def test_torch_and_onnx_runtime_agree_and_the_8_bit_networks_nearly_do(scan, needle, tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "exact", ignore=shutil.ignore_patterns("*-8bit.onnx"))
    (found,), (exact,) = localize(scan, engine="torch"), localize(scan, model=tmp_path / "exact", engine="onnx")
    assert found.path_ras == pytest.approx(exact.path_ras, abs=0.01)
    assert found.confidence == pytest.approx(exact.confidence, abs=1e-3)
    assert 0 < distance(needle.tip_ras, exact.tip_ras) < 0.15


def test_the_default_engine_does_not_start_torch_even_where_there_is_a_gpu_driver(tmp_path):
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    script = "import sys; from needlekit.localization.model import *; load_model(); sys.exit('torch' in sys.modules)"
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | {"PATH": path}).returncode == 0


def test_an_8_bit_copy_is_used_only_with_the_network_that_it_was_made_from(tmp_path):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    manifest, finder, refiner = read_manifest(tmp_path), tmp_path / "finder.onnx", tmp_path / "refiner.onnx"
    assert [fastest_file(path, manifest).stem for path in (finder, refiner)] == ["finder-8bit", "refiner-8bit"]
    finder.write_bytes(b"another network")
    assert fastest_file(finder, manifest) == finder


@pytest.mark.parametrize("pixel_mm", [1.4, 2.0])
def test_a_needle_is_found_in_large_pixels(pixel_mm):
    side = round(105 / pixel_mm)
    (found,) = localize(tube_scan([ENTRY, TIP], shape=(32, side, side), spacing=(pixel_mm, pixel_mm, 1.5)))
    assert distance(found.tip_ras, TIP) < 2


@pytest.mark.parametrize("hint", [Hint([[500, 500, 0], [500, 500, 50]]), Hint(region_ras=[[500, 0, 0], [510, 9, 9]])])
def test_a_hint_that_misses_the_scan_is_refused(scan, hint):
    with pytest.raises(InputError, match="this scan"):
        localize(scan, hint)


def test_real_needles_are_found(real_data):
    with (real_data / "needle-scans" / "tips.csv").open() as file:
        clear = [row for row in csv.DictReader(file) if row["clarity"] == "clear"]
    for row in clear:
        needles = localize(read_volume(real_data / "needle-scans" / row["file"]))
        assert distance(needles[0].tip_ras, [float(row[f"tip_{axis}"]) for axis in "ras"]) < 5, row["file"]
