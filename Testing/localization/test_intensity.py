import numpy as np
import pytest
import SimpleITK as sitk

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.intensity import scale_intensity
from needlekit.localization.pipeline import localize
from needlekit.volume import Volume


@pytest.fixture(scope="module")
def scan():
    """With a pocket of air, whose edge makes a resampler overshoot."""
    scan = tube_scan([ENTRY, TIP])
    scan.voxels[:, 75:, :20] = 0
    return scan


@pytest.mark.parametrize("kernel", [sitk.sitkBSpline, sitk.sitkLanczosWindowedSinc])
def test_a_resampler_s_overshoot_is_black_and_the_needle_is_found(scan, kernel):
    shifted = sitk.Resample(scan.to_sitk(), sitk.TranslationTransform(3, (0.5, 0.5, 0)), kernel)
    resampled = Volume.from_sitk(shifted)
    assert resampled.voxels.min() < -40
    clipped = Volume(resampled.voxels.clip(0), scan.ijk_to_ras)
    np.testing.assert_allclose(scale_intensity(resampled).voxels, scale_intensity(clipped).voxels)
    assert distance(localize(resampled)[0].tip_ras, TIP) < 3


@pytest.mark.parametrize(
    ("where", "value"), [(np.s_[0, 80, 0], -90), (np.s_[0, 80, :2], [-9e4, -70]), (np.s_[:, 75:, :20], -1024)]
)
def test_stray_voxels_and_padding_do_not_move_the_scale(scan, where, value):
    voxels = scan.voxels.copy()
    voxels[where] = value
    np.testing.assert_allclose(scale_intensity(Volume(voxels, scan.ijk_to_ras)).voxels, scale_intensity(scan).voxels)


def test_a_standardised_scan_keeps_its_dark_half(scan):
    standardised = Volume((scan.voxels - scan.voxels.mean()) / scan.voxels.std(), scan.ijk_to_ras)
    np.testing.assert_allclose(scale_intensity(standardised).voxels, scale_intensity(scan).voxels, atol=1e-5)
