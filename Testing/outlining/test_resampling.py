from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from needlekit.resampling import reordered, resample_onto
from needlekit.volume import Volume

SLOPE = np.array([1.0, -2.0, 0.5])


def ramp(shape, spacing_mm, degrees):
    """An oblique volume about the origin, whose value is linear in the world, so that interpolation is exact."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * spacing_mm
    matrix[:3, 3] = -matrix[:3, :3] @ shape[::-1] / 2
    return Volume(values_at(Volume(np.empty(shape), matrix)), matrix)


def values_at(grid):
    return grid.to_ras(np.moveaxis(np.indices(grid.voxels.shape)[::-1], 0, -1)) @ SLOPE


def test_resampling_onto_another_grid_keeps_each_value_in_its_place():
    grid = ramp((4, 5, 6), [1, -1.5, 2], [-30, 5, 70])
    np.testing.assert_allclose(
        resample_onto(ramp((20, 30, 40), [1, 1, 2], [10, 20, 0]), grid).voxels, grid.voxels, atol=1e-4
    )


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_reordering_keeps_each_value_in_its_place(order):
    volume = reordered(ramp((4, 5, 6), [-1, 1.5, -2], [10, 20, 0]), order)
    np.testing.assert_allclose(volume.voxels, values_at(volume), atol=1e-9)


def test_sampling_interpolates_inside_and_fills_outside():
    volume, points = ramp((20, 30, 40), [1, 1, 2], [10, 20, 0]), np.array([[1.3, -2.1, 4.4], [0, 0, 500]])
    np.testing.assert_allclose(volume.sample(points, outside=-7), [points[0] @ SLOPE, -7])
    assert volume.sample(volume.to_ras([[-3, 0, 0]]))[0] == pytest.approx(volume.voxels[0, 0, 0])
    assert volume.sample(volume.to_ras([[-0.4, 0, 0]]), outside=-7)[0] == pytest.approx(volume.voxels[0, 0, 0])
    assert volume.sample(volume.to_ras([2.4, 3.6, 1]), nearest=True) == volume.voxels[1, 4, 2]
