"""The shipped network was trained on the generated pelvis, so tests on that check the code around it, not accuracy."""

from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from needlekit import codec
from needlekit.anatomy.names import suggested_role
from needlekit.anatomy.outlining.pipeline import outline
from needlekit.anatomy.outlining.prediction import SHIPPED
from needlekit.anatomy.outlining.results import LABELS, ORGANS
from needlekit.anatomy.roles import Role
from needlekit.errors import InputError
from needlekit.localization.model import model_folder
from needlekit.planning.pelvis import demo_case
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.resampling import resample, resample_onto
from needlekit.volume import Volume, read_volume, write_volume


@pytest.fixture(scope="module")
def scan():
    return resample(demo_case().scan.cropped([[0, 0, 5]], 52), np.array([0.9, 0.9, 3.0]))


@pytest.fixture(scope="module")
def outlines(scan):
    return outline(scan)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def gland(labels):
    return np.isin(labels.voxels, [1, 2, 3])


def by_role(outlines):
    return {segment.role: segment for segment in outlines.segments}


def turned(volume, degrees):
    """The same patient on a grid that is turned about its middle."""
    turn, middle = np.eye(4), volume.to_ras((np.array(volume.voxels.shape[::-1]) - 1) / 2)
    turn[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    turn[:3, 3] = middle - turn[:3, :3] @ middle
    return resample_onto(volume, Volume(volume.voxels, turn @ volume.ijk_to_ras))


def test_each_organ_lies_where_it_was_generated(scan, outlines):
    truth = resample_onto(demo_case().labels, scan, nearest=True).voxels
    generated = {Role.PERIPHERAL_ZONE: 7, Role.TRANSITION_ZONE: 8, Role.RECTUM: 6, Role.BLADDER: 5}
    for role, label in generated.items():
        assert dice(outlines.labels.voxels == LABELS[role], truth == label) > 0.8, role
    for role, label in {Role.BONE: 4, Role.PELVIC_FLOOR: 3, Role.URETHRA: 9}.items():
        assert ndimage.binary_dilation(truth == label)[outlines.labels.voxels == LABELS[role]].mean() > 0.8, role
    assert outlines.warnings == ()


def test_the_gland_has_its_ellipsoids_volume_but_for_the_bias_that_enlarges_it(scan, outlines, monkeypatch):
    monkeypatch.setattr("needlekit.anatomy.outlining.prediction.GLAND_BIAS", 0.0)
    unbiased_cc = outline(scan).gland_cc
    assert unbiased_cc == pytest.approx(4 / 3 * np.pi * 24 * 19 * 22 / 1000, rel=0.08)
    assert unbiased_cc < outlines.gland_cc < 1.1 * unbiased_cc


def test_it_says_which_organs_run_out_of_the_scan(outlines):
    segments = by_role(outlines)
    assert segments[Role.RECTUM].runs_out_of_scan
    assert segments[Role.BLADDER].runs_out_of_scan
    assert not segments[Role.TRANSITION_ZONE].runs_out_of_scan
    assert not segments[Role.URETHRA].runs_out_of_scan


@pytest.mark.parametrize("order", list(permutations(range(3)))[1::2])
def test_any_voxel_order_gives_the_same_labels(scan, outlines, order):
    def shuffled(volume):
        matrix = volume.ijk_to_ras[:, [*order, 3]]
        voxels = volume.voxels.transpose([2 - axis for axis in reversed(order)])[::-1]
        matrix[:, 3] += matrix[:, 2] * (len(voxels) - 1)
        matrix[:, 2] *= -1
        return Volume(voxels, matrix)

    found, expected = outline(shuffled(scan)).labels, shuffled(outlines.labels)
    np.testing.assert_allclose(found.ijk_to_ras, expected.ijk_to_ras)
    assert (found.voxels != expected.voxels).mean() < 1e-5


@pytest.mark.parametrize("degrees", [(20, 0, 0), (5, -8, 40)])
def test_an_oblique_scan_gives_the_same_gland(scan, outlines, degrees):
    found = resample_onto(outline(turned(scan, degrees)).labels, scan, nearest=True)
    assert dice(gland(found), gland(outlines.labels)) > 0.92


def test_the_intensity_scale_does_not_matter(scan, outlines):
    found = outline(Volume(scan.voxels.astype(float) / 7000, scan.ijk_to_ras))
    assert found.gland_cc == pytest.approx(outlines.gland_cc, rel=1e-3)


@pytest.mark.parametrize("padded", [False, True])
def test_a_gland_that_is_cut_off_is_said_to_be(scan, padded):
    first = round(scan.to_ijk([0, 0, -10])[2])
    voxels = scan.voxels.copy()
    voxels[:first] = 0
    found = outline(Volume(voxels, scan.ijk_to_ras) if padded else scan.on_grid(voxels[first:], [0, 0, first]))
    assert "cuts off the gland (inferior)" in found.warnings[0]
    assert by_role(found)[Role.PERIPHERAL_ZONE].runs_out_of_scan


@pytest.mark.parametrize(
    ("spacing_mm", "shape", "cause"),
    [
        ((0.6, 3, 0.6), (128, 24, 128), "coronal"),
        ((4, 0.6, 0.6), (128, 128, 24), "sagittal"),
        ((1, 1, 10), (12, 96, 96), "slices of at most"),
        ((1, 1, 3), (3, 96, 96), "at least"),
        ((1, 1, 3), (16, 96, 96), "axial T2"),
    ],
)
def test_an_unsuitable_scan_is_refused_with_the_cause(spacing_mm, shape, cause):
    with pytest.raises(InputError, match=cause):
        outline(Volume(np.random.default_rng(0).rayleigh(100, shape), np.diag([*spacing_mm, 1])))


def test_a_ball_in_a_phantom_is_no_prostate():
    k, j, i = np.ogrid[-10:10, -48:48, -48:48]
    voxels = np.where(9 * k**2 + j**2 + i**2 < 22**2, 500, 200) + np.random.default_rng(0).normal(0, 25, (20, 96, 96))
    with pytest.raises(InputError, match="axial T2"):
        outline(Volume(voxels, np.diag([1, 1, 3, 1])))


def test_outlines_reach_the_worker_and_back(outlines, tmp_path):
    codec.save(tmp_path / "result", outlines)
    carried = codec.load(tmp_path / "result")
    assert carried.segments == outlines.segments
    assert carried.segments[0].role is Role.PERIPHERAL_ZONE
    np.testing.assert_array_equal(carried.labels.voxels, outlines.labels.voxels)


def test_names_suggest_their_roles_and_the_urethra_is_least_certain():
    assert [suggested_role(organ.name) for organ in ORGANS] == [organ.role for organ in ORGANS]
    assert max(ORGANS, key=lambda organ: organ.error_mm).role is Role.URETHRA


def test_the_weights_are_small_and_hold_no_path():
    assert SHIPPED.stat().st_size < 10e6
    assert b"site-packages" not in SHIPPED.read_bytes()


@pytest.mark.parametrize("name", ["organs.seg.nrrd", "organs.nii.gz"])
def test_the_command_writes_what_it_reports(command, scan, tmp_path, name):
    write_volume(tmp_path / "t2.nrrd", scan)
    answer = command.json("segment", tmp_path / "t2.nrrd", "--out", tmp_path / name)
    written = read_volume(tmp_path / name)
    np.testing.assert_allclose(written.ijk_to_ras, scan.ijk_to_ras, atol=1e-4)
    roles = ["peripheral-zone", "transition-zone", "urethra", "rectum", "bladder", "bone", "pelvic-floor"]
    assert [segment["role"] for segment in answer["segments"]] == roles
    for segment in answer["segments"]:
        counted_cc = (written.voxels == segment["label"]).sum() * scan.spacing_mm.prod() / 1000
        assert segment["volume_cc"] == pytest.approx(counted_cc)
    if name.endswith(".seg.nrrd"):
        layers = read_anatomy([tmp_path / name]).layers
        read = {label: (name, layer.error_mm) for layer in layers for label, name in layer.names.items()}
        assert read == {each["label"]: (each["name"], each["error_mm"]) for each in answer["segments"]}


def test_the_command_refuses_bad_files_and_spares_the_scan(command, scan, tmp_path):
    write_volume(path := tmp_path / "t2.nrrd", scan)
    assert "the scan itself" in command.refusal("segment", path, "--out", path)
    assert "must end in" in command.refusal("segment", path, "--out", tmp_path / "organs.png")
    assert "damaged" in command.refusal("segment", path, "--model", path)
    assert "not one for outlining" in command.refusal("segment", path, "--model", model_folder() / "finder.onnx")
    np.testing.assert_array_equal(read_volume(path).voxels, scan.voxels)


def test_the_two_scans_of_the_real_case_agree(real_data):
    found = [outline(read_volume(path)) for path in sorted(real_data.glob("transperineal-case/*_t2.nrrd"))]
    assert [len(each.segments) for each in found] == [7, 7]
    assert found[0].gland_cc == pytest.approx(found[1].gland_cc, rel=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "backgrounds/ProstateX-0001_gre3d_pd",
        "backgrounds/ProstateX-0217_t2_cor",
        "backgrounds/ProstateX-0227_t2_sag",
        "transperineal-case/1_zframe",
        "zframe/axial_tse",
    ],
)
def test_real_scans_of_other_kinds_are_refused(real_data, name):
    with pytest.raises(InputError, match="axial T2"):
        outline(read_volume(real_data / f"{name}.nrrd"))
