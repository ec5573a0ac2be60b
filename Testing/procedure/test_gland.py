import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from needlekit.arrays import transform_points
from needlekit.errors import InputError
from needlekit.registration.gland import GlandMotion, GlandRegion, register_gland
from needlekit.registration.pose import read_pose, rigid, turn_deg
from needlekit.volume import Volume, read_volume, write_volume

REGION = GlandRegion(np.zeros(3), np.array([20.0, 17.0, 18.0]))
IJK_TO_RAS = np.array([[1.2, 0, 0, -48], [0, 1.2, 0, -48], [0, 0, 3, -45], [0, 0, 0, 1.0]])


def pelvis(gland_motion=None, seed=0):
    """A textured gland that moves within textured surroundings that do not."""
    gland, around = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 60, 60, 60)), (0, 1.2, 1.2, 1.2)
    )
    points = transform_points(IJK_TO_RAS, np.indices((30, 80, 80))[::-1].transpose(1, 2, 3, 0))
    before = points if gland_motion is None else transform_points(np.linalg.inv(gland_motion), points)
    inside = np.linalg.norm(before / (REGION.radii_mm + 3), axis=-1) < 1
    textures = [
        ndimage.map_coordinates(t, np.moveaxis(p / 2 + 30, -1, 0), order=1)
        for t, p in ((gland, before), (around, points))
    ]
    return Volume(300 + 900 * np.where(inside, *textures), IJK_TO_RAS)


@pytest.mark.parametrize(
    ("degrees", "shift_mm"),
    [([0, 0, 0], [2, -3, 11]), ([7, 0, 0], [0, 2, 4]), ([0, 0, 17], [0, 0, 0]), ([-14, 14, 14], [20, 0, -22])],
)
def test_the_gland_is_followed_and_not_its_surroundings(degrees, shift_mm):
    motion = rigid(np.radians(degrees), shift_mm)
    found = register_gland(pelvis(), pelvis(motion), REGION)
    lesion = np.array([10.0, -9.0, 5.0])
    assert transform_points(found.planning_to_scan, lesion) == pytest.approx(transform_points(motion, lesion), abs=0.5)


def test_another_gland_is_not_matched():
    with pytest.raises(InputError, match="could not be matched"):
        register_gland(pelvis(), pelvis(seed=1), REGION)


def test_a_scan_that_misses_the_gland_or_is_blank_is_refused():
    scan = pelvis()
    with pytest.raises(InputError, match="covers too little"):
        register_gland(scan, Volume(scan.voxels[:2], IJK_TO_RAS), REGION)
    with pytest.raises(InputError, match="blank"):
        register_gland(scan, Volume(np.zeros_like(scan.voxels), IJK_TO_RAS), REGION)


def test_the_command_writes_the_motion(tmp_path, command):
    write_volume(tmp_path / "a.nrrd", pelvis())
    write_volume(tmp_path / "b.nrrd", pelvis(rigid(np.zeros(3), [3, 0, 5.0])))
    files = tmp_path / "a.nrrd", tmp_path / "b.nrrd", "--out", tmp_path / "motion.tfm"
    assert "superior" in command.text("gland", *files, "--centre", 0, 0, 0, "--radii", 20, 17, 18)
    assert read_pose(tmp_path / "motion.tfm")[:3, 3] == pytest.approx([3, 0, 5], abs=0.4)


def test_the_real_gland_sits_higher_in_the_needle_scan(real_data, command):
    case = real_data / "transperineal-case"
    answer = command.json("gland", case / "2_planning_t2.nrrd", case / "3_needle_t2.nrrd", "--centre", -3, 25, 52)
    assert answer["shift_ras"] == pytest.approx([0, 0, 4], abs=2)


@settings(max_examples=4)
@given(st.permutations(range(3)), st.sampled_from([1e-4, 1e4]), st.tuples(*[st.floats(-300, 300)] * 3))
def test_the_voxel_axes_the_unit_of_intensity_and_the_origin_change_no_shift(order, gain, origin):
    def stored(scan, gain):
        ijk_to_ras = rigid(np.zeros(3), origin) @ scan.ijk_to_ras[:, [*order, 3]]
        return Volume(gain * scan.voxels.T.transpose(order).T, ijk_to_ras)

    planning, scan = pelvis(), pelvis(rigid(np.zeros(3), [2, -3, 5.0]))
    region = GlandRegion(np.array(origin), REGION.radii_mm)
    found = register_gland(region.part_of(stored(planning, 1 / gain)), stored(scan, gain), region)
    assert found.shift_ras == pytest.approx(register_gland(planning, scan, REGION).shift_ras, abs=0.05)


@pytest.mark.parametrize("axis", [*np.eye(3), -np.ones(3) / np.sqrt(3)])
@pytest.mark.parametrize("slices", [slice(0, 30), slice(13, 18)])
def test_shifts_of_50_mm_with_turns_of_25_degrees_are_found(axis, slices):
    motion, scan = rigid(np.radians(25 * axis), 50 * np.roll(axis, 1)), pelvis()
    part = scan.on_grid(scan.voxels[slices], [0, 0, slices.start])
    found = register_gland(scan, Volume(part.voxels, motion @ part.ijk_to_ras), REGION)
    assert found.shift_ras == pytest.approx(motion[:3, 3], abs=0.5)
    assert turn_deg(np.linalg.inv(motion) @ found.planning_to_scan) < 1.5


def test_the_real_needle_scan_is_found_after_a_large_motion(real_data):
    planning, scan = (read_volume(real_data / f"transperineal-case/{n}_t2.nrrd") for n in ("2_planning", "3_needle"))
    region = GlandRegion(np.array([-3.0, 25, 52]), np.array([25.0, 20, 22]))
    added = rigid(np.radians([12, -10, 18]), np.array([17, 10, 87])) @ rigid(np.zeros(3), -region.centre_ras)
    expected = added @ register_gland(planning, scan, region).planning_to_scan
    found = register_gland(planning, Volume(scan.voxels, added @ scan.ijk_to_ras), region).planning_to_scan
    assert transform_points(found, [10, 15, 52]) == pytest.approx(transform_points(expected, [10, 15, 52]), abs=0.5)


def test_a_gland_beyond_reach_is_refused_with_a_true_cause():
    scan = pelvis()
    with pytest.raises(InputError, match=r"best correlation is 0\.[0-5].*more than 50 mm"):
        register_gland(scan, Volume(scan.voxels, rigid(np.zeros(3), [0, 0, 75]) @ IJK_TO_RAS), REGION)


def test_anatomy_that_is_the_same_in_every_slice_gives_no_motion():
    noise = np.random.default_rng(1).normal(0, 10, (2, 30, 80, 80))
    planning, scan = (Volume(pelvis().voxels[15] + each, IJK_TO_RAS) for each in noise)
    with pytest.raises(InputError, match="more than one position"):
        register_gland(planning, scan, REGION)


def test_the_motion_is_said_in_the_clinics_words():
    motion = GlandMotion(rigid(np.radians([0, 0, 17]), np.zeros(3)), np.array([-4.2, 1.8, 0.3]), 0.9)
    assert motion.sentence == "The gland has moved 4 mm left and 2 mm anterior, and turned 17°."
