from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from needlekit import codec
from needlekit.arrays import transform_points, unit
from needlekit.errors import InputError
from needlekit.registration import warp_files
from needlekit.registration.deformable import register
from needlekit.registration.detail import padding
from needlekit.registration.pose import nearest_rigid, rigid, turn_deg
from needlekit.registration.warp_files import read_warp, write_warp
from needlekit.volume import Volume, read_volume
from registration import visits
from registration.visits import EARLIER_MIDDLE, POINTS, truly_carried


@pytest.fixture(scope="module")
def earlier():
    return visits.earlier_scan()


@pytest.fixture(scope="module")
def today():
    return visits.today_scan()


@pytest.fixture(scope="module")
def warp(earlier, today):
    return register(earlier, today)


def misses_mm(carried, points=POINTS):
    return np.linalg.norm(carried - truly_carried(points), axis=-1)


def test_points_follow_a_dent_from_far_away(warp):
    assert misses_mm(warp.carry(POINTS)).max() < 0.6
    assert 1 < misses_mm(transform_points(warp.rigid, POINTS)).max() < 5


def test_carrying_back_undoes_carrying_everywhere(warp):
    points = EARLIER_MIDDLE + np.random.default_rng(0).uniform(-150, 150, (4, 50, 3))
    assert warp.carry_back(warp.carry(points)) == pytest.approx(points, abs=1e-3)
    assert warp.carry(np.zeros((0, 3))).shape == (0, 3)
    assert warp.error95_mm(EARLIER_MIDDLE).shape == ()


def test_the_order_of_voxel_axes_does_not_matter(warp, earlier, today):
    def reordered(scan):
        flip = np.diag([-1.0, 1, 1, 1])
        flip[0, 3] = scan.voxels.shape[2] - 1
        return Volume(scan.voxels[:, :, ::-1].transpose(2, 0, 1), (scan.ijk_to_ras @ flip)[:, [1, 2, 0, 3]])

    assert register(reordered(earlier), reordered(today)).carry(POINTS) == pytest.approx(warp.carry(POINTS), abs=0.1)


def test_the_error_is_never_under_3_mm_and_grows_beyond_the_scans(warp):
    assert warp.error95_mm(POINTS) == pytest.approx(3)
    assert (np.diff(warp.error95_mm(EARLIER_MIDDLE + np.outer([0, 45, 70, 200], [0, 0, 1]))) > 2).all()


def test_the_error_is_larger_where_the_scans_differ_and_nothing_folds_there(earlier, today):
    changed = np.linalg.norm(visits.centres(today), axis=-1) < 18
    warp = register(earlier, replace(today, voxels=np.where(changed, visits.today_scan(man=1).voxels, today.voxels)))
    assert warp.error95_mm(EARLIER_MIDDLE) > 6
    assert (misses_mm(warp.carry(POINTS)) < warp.error95_mm(POINTS)).mean() >= 0.95
    assert least_volume_ratio(warp) > 0.1


def least_volume_ratio(warp):
    points = np.random.default_rng(0).uniform(-30, 30, (20_000, 3))
    slopes = [(warp.carry_back(points + step) - warp.carry_back(points)) * 100 for step in np.eye(3) / 100]
    return np.linalg.det(np.stack(slopes, axis=1)).min()


def test_another_man_is_refused_even_with_landmarks(earlier):
    other = visits.today_scan(man=1)
    for landmarks in (None, np.stack([POINTS[:4], truly_carried(POINTS[:4])], axis=1)):
        with pytest.raises(InputError, match="do not match"):
            register(earlier, other, landmarks)


def test_the_mirror_image_of_a_nearly_symmetric_man_is_refused():
    scan = visits.today_scan(symmetry=0.3)
    with pytest.raises(InputError, match="left and right"):
        register(replace(scan, voxels=scan.voxels[:, :, ::-1]), scan)


def test_a_landmark_overrules_the_scans_near_it_without_folding(earlier, today):
    wanted = truly_carried(EARLIER_MIDDLE) + np.array([6, 0, 0])
    warp = register(earlier, today, np.array([[EARLIER_MIDDLE, wanted]]))
    assert warp.carry(EARLIER_MIDDLE) == pytest.approx(wanted, abs=0.3)
    far = EARLIER_MIDDLE + np.array([0, 28, 0])
    assert misses_mm(warp.carry(far), far) < 1
    assert least_volume_ratio(warp) > 0.1


def test_landmarks_find_a_turn_beyond_the_search(earlier, today):
    turn = visits.rigid(np.radians([0, 0, 120]), np.zeros(3))
    points = transform_points(turn, POINTS)
    landmarks = np.stack([points[:3], truly_carried(POINTS[:3])], axis=1)
    warp = register(replace(earlier, ijk_to_ras=turn @ earlier.ijk_to_ras), today, landmarks)
    assert misses_mm(warp.carry(points)).max() < 1


def test_landmarks_that_cross_are_refused(earlier, today):
    points = EARLIER_MIDDLE + np.array([[5, 0, 0], [-5, 0, 0]])
    with pytest.raises(InputError, match="without folding"):
        register(earlier, today, np.stack([points, truly_carried(points)[::-1]], axis=1))


@pytest.mark.parametrize(
    ("landmarks", "cause"),
    [
        (np.zeros((2, 3)), "three numbers"),
        (np.full((1, 2, 3), np.nan), "three numbers"),
        (np.zeros((51, 2, 3)), "limit is 50"),
        (np.array([[np.zeros(3), EARLIER_MIDDLE]]), "outside the earlier scan"),
    ],
)
def test_bad_landmarks_are_refused(earlier, today, landmarks, cause):
    with pytest.raises(InputError, match=cause):
        register(earlier, today, landmarks)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda voxels: voxels[:3], "too thin"),
        (lambda voxels: voxels[:1], "too thin"),
        (np.zeros_like, "blank"),
        (np.ones_like, "blank"),
        (lambda voxels: voxels * np.nan, "blank"),
        (lambda voxels: voxels[5:13, 20:42, 20:42], "too little"),
        (lambda voxels: voxels * (voxels == voxels.max()), "blank|too little"),
        (lambda voxels: np.random.default_rng(0).random(voxels.shape), "do not match"),
    ],
)
def test_a_useless_scan_is_refused(earlier, today, spoil, cause):
    with pytest.raises(InputError, match=cause):
        register(earlier, replace(today, voxels=spoil(today.voxels)))


def test_an_image_lands_on_todays_grid(warp, earlier, today):
    ramp = replace(earlier, voxels=visits.centres(earlier)[..., 1])
    carried = warp.resample(ramp)
    assert carried.ijk_to_ras == pytest.approx(today.ijk_to_ras)
    middle = np.s_[7:12, 20:44, 20:44]
    assert carried.voxels[middle] == pytest.approx(warp.carry_back(visits.centres(today)[middle])[..., 1], abs=0.05)


@pytest.mark.parametrize("height_mm", [0, 1, 2])
def test_a_mask_keeps_its_label_place_and_size(warp, earlier, height_mm):
    mask = visits.lesion(earlier, EARLIER_MIDDLE + np.array([4, -12, height_mm]))
    carried = warp.resample(replace(mask, voxels=mask.voxels * 7), labels=True)
    assert set(np.unique(carried.voxels)) == {0, 7}
    assert misses_mm(visits.centroid(carried), visits.centroid(mask)) < 0.5
    volumes = [np.count_nonzero(each.voxels) * np.prod(each.spacing_mm) for each in (carried, mask)]
    assert volumes[0] == pytest.approx(volumes[1], rel=0.1)
    assert (carried.spacing_mm * carried.voxels.shape[::-1]).max() < 40


def test_an_empty_mask_stays_empty(warp, earlier):
    assert not warp.resample(replace(earlier, voxels=np.zeros((2, 2, 2), bool)), labels=True).voxels.any()


def test_a_warp_is_stored_whole(warp, tmp_path):
    write_warp(tmp_path / "warp.npz", warp)
    codec.save(tmp_path / "worker", warp)
    for stored in (read_warp(tmp_path / "warp.npz"), codec.load(tmp_path / "worker")):
        assert np.array_equal(stored.carry(POINTS), warp.carry(POINTS))
        assert np.array_equal(stored.error95_mm(POINTS + 40), warp.error95_mm(POINTS + 40))
        assert stored.sentence == warp.sentence


def test_a_damaged_missing_or_newer_file_is_refused(warp, tmp_path, monkeypatch):
    path = tmp_path / "warp.npz"
    with pytest.raises(InputError, match="Cannot read"):
        read_warp(path)
    with monkeypatch.context() as patch:
        patch.setattr(warp_files, "VERSION", 2)
        write_warp(path, warp)
    with pytest.raises(InputError, match="version 2"):
        read_warp(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        read_warp(path)


def test_real_scans_of_one_man_match_and_of_two_do_not(real_data):
    coronal, axial, other = (
        read_volume(real_data / "backgrounds" / f"ProstateX-{name}.nrrd")
        for name in ("0217_t2_cor", "0217_t2_tra", "0218_t2_tra")
    )
    middle = visits.centres(coronal).mean(axis=(0, 1, 2))
    warp = register(replace(coronal, ijk_to_ras=visits.TO_TODAY @ coronal.ijk_to_ras), axial)
    assert np.linalg.norm(warp.carry(transform_points(visits.TO_TODAY, middle)) - middle) < 2
    with pytest.raises(InputError, match="do not match"):
        register(other, axial)


@pytest.mark.parametrize("angle_deg", [0, 1e-6, 0.3, 25, 120, 179.9])
def test_rigid_motions_agree_with_scipy_s(angle_deg):
    rng = np.random.default_rng(1)
    turn_rad, points = unit(rng.normal(size=3)) * np.radians(angle_deg), rng.normal(0, 30, (6, 3))
    matrix = rigid(turn_rad, np.array([4.0, -5, 6]))
    np.testing.assert_allclose(matrix[:3, :3], Rotation.from_rotvec(turn_rad).as_matrix(), atol=1e-12)
    assert turn_deg(matrix) == pytest.approx(angle_deg, abs=1e-9)
    np.testing.assert_allclose(nearest_rigid(points, transform_points(matrix, points)), matrix, atol=0.02)
    assert np.linalg.det(nearest_rigid(points, -points)) == pytest.approx(1)


@pytest.mark.parametrize("spacing_mm", [(3, 0.5, 0.5), (1, 0.25, 0.7)])
def test_padding_is_found_as_scipy_s_filters_find_it(spacing_mm):
    is_zero = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 90, 70)), (4, 12, 12)) > 0
    width = (2 // np.array(spacing_mm) * 2 + 1).astype(int)
    expected = ndimage.maximum_filter(ndimage.minimum_filter(is_zero, width), width + 2 * (width > 1))
    assert 0.05 < expected.mean() < 0.95
    np.testing.assert_array_equal(padding(is_zero, np.array(spacing_mm)), expected)
