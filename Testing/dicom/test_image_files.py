import os
import struct
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import ortho_group

from dicom.writers import IJK_TO_RAS, VOXELS
from needlekit.errors import InputError
from needlekit.localization.cases import mask_on_grid
from needlekit.volume import Volume, read_volume, write_volume

SCAN = Volume(VOXELS, IJK_TO_RAS)
MASK = Volume((VOXELS % 5 == 0).astype(np.uint8), IJK_TO_RAS)
QFORM_CODE_AT, SFORM_AT = 252, 280


@pytest.mark.parametrize("name", ["scan.nrrd", "scan.mha", "scan.nii.gz"])
def test_a_4d_image_of_one_frame_is_a_volume(tmp_path, name):
    sitk.WriteImage(sitk.JoinSeries([SCAN.to_sitk()]), tmp_path / name)
    volume = read_volume(tmp_path / name)
    np.testing.assert_array_equal(volume.voxels, VOXELS)
    np.testing.assert_allclose(volume.ijk_to_ras, IJK_TO_RAS, atol=1e-4)


def test_a_slicer_sequence_of_one_frame_is_a_volume(tmp_path):
    header = (
        "NRRD0004\ntype: ushort\ndimension: 4\nspace: right-anterior-superior\nsizes: 1 8 6 4\n"
        "space directions: none (1,0,0) (0,2,0) (0,0,3)\nkinds: list domain domain domain\nendian: little\n"
        "encoding: raw\nspace origin: (4,5,6)\n\n"
    )
    (tmp_path / "scan.seq.nrrd").write_bytes(header.encode() + VOXELS.tobytes())
    volume = read_volume(tmp_path / "scan.seq.nrrd")
    np.testing.assert_array_equal(volume.voxels, VOXELS)
    assert volume.to_ras([1, 1, 1]) == pytest.approx([5, 7, 9])


@pytest.mark.parametrize("shear_mm", [3e-4, 0.02, 1.5])
@pytest.mark.parametrize("qform_code", [0, 1])
def test_a_sheared_nifti_lies_where_its_matrix_says(tmp_path, capfd, shear_mm, qform_code):
    sheared, path = IJK_TO_RAS.copy(), tmp_path / "scan.nii"
    sheared[0, 2] = shear_mm
    write_volume(path, SCAN)
    content = bytearray(path.read_bytes())
    struct.pack_into("<2h", content, QFORM_CODE_AT, qform_code, 2)
    struct.pack_into("<12f", content, SFORM_AT, *sheared[:3].ravel())
    path.write_bytes(content)
    np.testing.assert_allclose(read_volume(path).ijk_to_ras, sheared, atol=1e-5)
    assert not capfd.readouterr().err
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_mask_in_any_axis_order_is_put_on_its_scan(order):
    turned = Volume.from_sitk(sitk.Flip(sitk.PermuteAxes(MASK.to_sitk(), order), [True, False, True]))
    np.testing.assert_array_equal(mask_on_grid(turned, SCAN).voxels, MASK.voxels)


def test_a_cropped_mask_is_put_in_its_place():
    voxels = mask_on_grid(MASK.on_grid(MASK.voxels[1:, :, 2:], [2, 0, 1]), SCAN).voxels
    assert np.array_equal(voxels[1:, :, 2:], MASK.voxels[1:, :, 2:])
    assert voxels.sum() == MASK.voxels[1:, :, 2:].sum()


@pytest.mark.parametrize(
    "mask",
    [
        MASK.on_grid(MASK.voxels, [0.4, 0, 0]),
        MASK.on_grid(MASK.voxels, [0, 0, 3]),
        Volume(MASK.voxels[::2], IJK_TO_RAS @ np.diag([1, 1, 2, 1])),
    ],
)
def test_a_mask_of_another_grid_is_refused(mask):
    with pytest.raises(InputError, match="same voxel grid"):
        mask_on_grid(mask, SCAN)


@pytest.mark.parametrize("sform_code", [1, 2])
@pytest.mark.parametrize("change", [np.eye(4) + 15 * np.eye(4, k=3), np.diag([1, 1, -1, 1])])
def test_a_nifti_that_states_two_positions_is_refused(tmp_path, sform_code, change):
    write_volume(path := tmp_path / "scan.nii", SCAN)
    content = bytearray(path.read_bytes())
    struct.pack_into("<2h", content, QFORM_CODE_AT, 1, sform_code)
    struct.pack_into("<12f", content, SFORM_AT, *(IJK_TO_RAS @ change)[:3].ravel())
    path.write_bytes(content)
    with pytest.raises(InputError, match="its qform and its sform are up to"):
        read_volume(path)


@pytest.mark.parametrize("name", ["scan.nii.gz", "scan.img"])
def test_a_nifti_whose_forms_agree_is_read_in_any_orientation(tmp_path, name):
    for seed in range(20):
        ijk_to_ras = np.eye(4)
        ijk_to_ras[:3, :3] = ortho_group.rvs(3, random_state=seed) * [40, 50, 60]
        sitk.WriteImage(Volume(VOXELS, ijk_to_ras).to_sitk(), tmp_path / name)
        np.testing.assert_allclose(read_volume(tmp_path / name).ijk_to_ras, ijk_to_ras, atol=0.01)
