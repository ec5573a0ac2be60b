import numpy as np
import pytest
import torch
from scipy import ndimage

from needlekit.localization.features import FEATURES, finder_input
from needlekit.localization.networks import build
from needlekit.localization.planes import interpolated


def features_of(detail):
    return finder_input(detail.reshape(len(detail), 16, 2, 16, 2).mean((2, 4)), detail)


def test_the_coarse_detail_is_scipys_top_hats():
    coarse = np.random.default_rng(0).normal(size=(40, 60, 50)).astype(np.float32)
    features = finder_input(coarse, np.zeros((40, 120, 100), np.float32))
    assert features[..., 1] == pytest.approx(4 * ndimage.black_tophat(coarse, (1, 3, 3), mode="nearest"), abs=1e-5)
    assert features[..., 2] == pytest.approx(3 * ndimage.white_tophat(coarse, (1, 3, 3), mode="nearest"), abs=1e-5)


@pytest.mark.parametrize(("channel", "step"), [(3, (0, 1)), (4, (1, 0)), (5, (1, 1)), (6, (1, -1))])
def test_a_thin_dark_line_shows_most_in_its_own_direction(channel, step):
    detail = np.zeros((2, 32, 32), np.float32)
    detail[1, *(16 + np.outer(step, range(-12, 12)))] = -1
    lines = features_of(detail)[1, 8, 8]
    assert lines[channel] == pytest.approx(4.5)
    assert np.delete(lines[3:7], channel - 3).max() < 2
    assert not features_of(detail)[0].any()


def test_a_dark_dot_shows_and_an_edge_does_not():
    detail = np.zeros((1, 32, 32), np.float32)
    detail[0, :, :10] = detail[0, 20, 20] = -1
    thin = features_of(detail)[0, ..., 3:]
    assert thin[10, 10, -1] == pytest.approx(6)
    assert not thin[:, :8].any()


@pytest.mark.parametrize("shape", [(1, 18, 22), (5, 46, 52), (8, 32, 32)])
def test_the_finder_computes_the_same_in_use_as_in_training(shape):
    torch.manual_seed(0)
    finder, image = build()["finder"], torch.randn(1, *shape, FEATURES)
    torch.testing.assert_close(finder.eval()(image), finder.train()(image))


@pytest.mark.parametrize("shape", [(1, 9, 7), (2, 1, 5), (6, 11, 8)])
def test_planes_are_interpolated_as_scipy_does_it_inside_the_scan_and_out(shape):
    rng = np.random.default_rng(0)
    voxels, indices = rng.normal(size=shape), np.c_[rng.uniform(-3, 13, (3, 500)), np.subtract(shape, 1)]
    assert interpolated(voxels, indices) == pytest.approx(
        ndimage.map_coordinates(voxels, indices, order=1, mode="nearest")
    )
