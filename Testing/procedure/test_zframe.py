import json
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from needlekit.arrays import transform_points
from needlekit.errors import InputError
from needlekit.procedure.frame import Frame, load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.procedure.zframe import register_frame
from needlekit.registration.pose import read_pose, read_pose_error_mm, rigid, turn_deg, write_pose
from needlekit.volume import Volume, read_volume, write_volume

FRAME = load_frame()
POSE = rigid(np.radians([4, -3, 7]), np.array([-6.0, 22.0, -111.0]))


@pytest.fixture(scope="module")
def scan():
    return generate_frame_scan(FRAME, POSE)


def assert_near(found, true, mm, degrees):
    assert np.linalg.norm(found[:3, 3] - true[:3, 3]) <= mm
    assert turn_deg(np.linalg.inv(true) @ found) <= degrees


def test_the_masked_scan_agrees_with_the_published_baseline(real_data):
    fit = register_frame(read_volume(real_data / "zframe/masked.nrrd"), FRAME)
    assert_near(fit.frame_to_ras, rigid(np.radians([-0.94, 0.25, 0.55]), [-6.81, 17.54, -102.26]), 1, 1.5)


def test_the_faint_scan_with_thighs_in_view_is_registered(real_data):
    fit = register_frame(read_volume(real_data / "transperineal-case/1_zframe.nrrd"), FRAME)
    assert_near(fit.frame_to_ras, rigid(np.zeros(3), [-5.4, 23.8, -117.4]), 0.5, 3)


@pytest.mark.parametrize("name", ["zframe/axial_tse.nrrd", "transperineal-case/3_needle_t2.nrrd"])
def test_another_frame_or_a_pelvis_is_refused(real_data, name):
    with pytest.raises(InputError, match="Brigham Z-frame"):
        register_frame(read_volume(real_data / name), FRAME)


@settings(max_examples=6)
@given(
    st.tuples(*[st.floats(-20, 20)] * 2, st.floats(-90, 90)),
    st.sampled_from(list(permutations(range(3)))),
)
def test_moving_the_scan_and_reordering_its_axes_moves_the_pose_alike(scan, degrees, order):
    motion = rigid(np.radians(degrees), np.array([30.0, -12.0, 8.0]))
    voxels = scan.voxels.T.transpose(order).T
    fit = register_frame(Volume(voxels, motion @ scan.ijk_to_ras[:, [*order, 3]]), FRAME)
    assert_near(fit.frame_to_ras, motion @ POSE, 0.15, 0.3)


def test_of_the_two_poses_the_one_toward_the_head_is_taken(scan):
    half_turn = rigid(np.array([0, np.pi, 0]), np.zeros(3))
    fit = register_frame(Volume(scan.voxels, half_turn @ scan.ijk_to_ras), FRAME)
    assert_near(fit.frame_to_ras, half_turn @ POSE @ half_turn, 0.15, 0.3)


@pytest.mark.parametrize(
    ("scales", "cause"), [([-1, 1, 1], "mirror"), ([1, 1, -1], "mirror"), ([1.04, 1.04, 1], "does not fit")]
)
def test_a_mirrored_or_stretched_scan_is_refused(scan, scales, cause):
    with pytest.raises(InputError, match=cause):
        register_frame(Volume(scan.voxels, np.diag([*scales, 1]) @ scan.ijk_to_ras), FRAME)


def test_a_frame_with_a_dry_rod_is_refused():
    scan = generate_frame_scan(Frame("dry", np.delete(FRAME.rods_mm, 3, axis=0), 6), POSE)
    with pytest.raises(InputError, match="6 of its 7 rods"):
        register_frame(scan, FRAME)


@pytest.mark.parametrize("voxels", [np.zeros((9, 40, 40)), np.ones((1, 40, 40)), np.full((9, 40, 40), np.nan)])
def test_an_empty_scan_is_refused(voxels):
    with pytest.raises(InputError):
        register_frame(Volume(voxels, np.eye(4)), FRAME)


def test_a_site_adds_its_own_frame(tmp_path, monkeypatch, command):
    rods = FRAME.rods_mm * [1.3, 0.8, 1]
    (tmp_path / "frames").mkdir()
    content = {"format": "needlekit.frame", "version": 1, "rod_diameter_mm": 5, "rods_mm": rods.tolist()}
    (tmp_path / "frames/Wide.json").write_text(json.dumps(content))
    monkeypatch.setenv("NEEDLEKIT_DEVICES", str(tmp_path))
    write_volume(tmp_path / "scan.nrrd", generate_frame_scan(Frame("wide", rods, 5), POSE))
    answer = command.json("zframe", tmp_path / "scan.nrrd", "--frame", "wide", "--out", tmp_path / "pose.tfm")
    assert_near(np.array(answer["frame_to_ras"]), POSE, 0.2, 0.4)
    assert read_pose(tmp_path / "pose.tfm") == pytest.approx(np.array(answer["frame_to_ras"]))
    assert read_pose_error_mm(tmp_path / "pose.tfm") == pytest.approx(answer["error95_mm"])
    assert "Brigham" in command.refusal("zframe", tmp_path / "scan.nrrd")


def test_a_pose_file_holds_the_inverse_in_lps_as_slicer_expects(tmp_path):
    write_pose(tmp_path / "pose.h5", POSE)
    assert sitk.ReadTransform(str(tmp_path / "pose.h5")).TransformPoint((6, -22, -111)) == pytest.approx((0, 0, 0))


def test_a_mirroring_pose_is_refused(tmp_path):
    write_pose(tmp_path / "pose.tfm", np.diag([-1.0, 1, 1, 1]))
    with pytest.raises(InputError, match="mirrored"):
        read_pose(tmp_path / "pose.tfm")


@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_the_unit_of_intensity_changes_no_pose(scan, gain):
    poses = [register_frame(Volume(each * scan.voxels, scan.ijk_to_ras), load_frame()) for each in (1.0, gain)]
    np.testing.assert_allclose(poses[0].frame_to_ras, poses[1].frame_to_ras, atol=0.01)


def off_at_gland_mm(found, true):
    return np.linalg.norm(transform_points(np.linalg.inv(true) @ found, [0, 0, 170])[:2])


def slices(scan, first, count):
    return scan.on_grid(scan.voxels[first : first + count], [0, 0, first])


@pytest.mark.parametrize(("first", "count"), [(6, 5), (2, 5), (2, 7), (3, 10), (8, 9), (0, 14)])
def test_part_of_a_real_scan_is_refused_or_within_its_stated_error(real_data, first, count):
    scan = read_volume(real_data / "transperineal-case/1_zframe.nrrd")
    try:
        part = register_frame(slices(scan, first, count), FRAME)
    except InputError as error:
        assert count < 12
        assert "too short" in str(error)
    else:
        assert off_at_gland_mm(part.frame_to_ras, register_frame(scan, FRAME).frame_to_ras) <= part.error95_mm


def test_the_stated_error_holds_and_grows_with_noise_and_with_fewer_slices(scan):
    scans = [generate_frame_scan(FRAME, POSE, 40), scan, slices(scan, 4, 5)]
    fits = [register_frame(each, FRAME) for each in scans]
    assert all(off_at_gland_mm(fit.frame_to_ras, POSE) <= fit.error95_mm for fit in fits)
    assert fits[0].error95_mm < fits[1].error95_mm < min(1, fits[2].error95_mm)


def test_a_scan_too_short_to_fix_the_angle_says_what_to_do(scan):
    with pytest.raises(InputError, match=r"too short.*at least 30 mm"):
        register_frame(slices(scan, 5, 3), FRAME)


@pytest.mark.parametrize("degrees", [[90, 0, 0], [-90, 0, 0], [0, 90, 0]])
def test_a_frame_whose_rods_run_another_way_is_fitted_in_its_own_plane(degrees):
    frame = Frame("turned", transform_points(rigid(np.radians(degrees), np.zeros(3)), FRAME.rods_mm), 6)
    scan = generate_frame_scan(frame, POSE)
    assert scan.ijk_to_ras[2, 2] == 0
    assert_near(register_frame(scan, frame).frame_to_ras, POSE, 0.2, 0.4)


def test_holes_that_do_not_point_at_the_head_are_believed_only_if_the_frame_fits_one_way():
    lopsided = Frame("lopsided", FRAME.rods_mm[:6], 6)
    forward, footward = (POSE @ rigid(np.radians([degrees, 0, 0]), np.zeros(3)) for degrees in (-90, 180))
    assert_near(register_frame(generate_frame_scan(lopsided, forward), lopsided).frame_to_ras, forward, 0.2, 0.4)
    with pytest.raises(InputError, match="two ways"):
        register_frame(generate_frame_scan(FRAME, forward), FRAME)
    with pytest.raises(InputError, match="toward the feet"):
        register_frame(generate_frame_scan(lopsided, footward), lopsided)


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".h5", ".mat"])
def test_a_pose_file_carries_its_error_and_is_the_same_transform(tmp_path, suffix):
    ours, plain, other = (tmp_path / f"{name}{suffix}" for name in ("ours", "plain", "other"))
    write_pose(ours, POSE, 3.25)
    write_pose(plain, POSE)
    sitk.WriteTransform(sitk.Euler3DTransform((95.014, 1, 4), 0.1, 0, 0), str(other))
    assert [read_pose_error_mm(path) for path in (ours, plain, other)] == [3.25, 0, 0]
    assert read_pose(ours) == pytest.approx(POSE, abs=1e-9)
