"""Two visits of a generated man. His texture is a formula, so no scan is resampled from another."""

import numpy as np

from needlekit.arrays import transform_points
from needlekit.registration.pose import rigid
from needlekit.volume import Volume

TO_TODAY = rigid(np.radians([14, -4, 6]), np.array([40.0, -55.0, 120.0]))
EARLIER_MIDDLE = transform_points(np.linalg.inv(TO_TODAY), [0, 0, 0])
POINTS = EARLIER_MIDDLE + np.random.default_rng(0).uniform(-14, 14, (60, 3))


def truly_carried(points):
    moved = transform_points(TO_TODAY, points)
    return moved + np.exp(-((moved - [0, -15, 0]) ** 2).sum(axis=-1, keepdims=True) / 600) * [0, 5, 0]


def texture(points, man=0, symmetry=0.0):
    rng = np.random.default_rng(man)
    directions = rng.normal(size=(120, 3))
    waves = directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.uniform(0.1, 1.0, (120, 1))
    phases = rng.uniform(0, 7, 120)
    own, opposite = (
        np.sin((points @ each.T + phases).astype("f")).sum(axis=-1) for each in (waves, waves * [-1, 1, 1])
    )
    return np.exp((own + symmetry * opposite) / 25)


def centres(volume):
    return volume.to_ras(np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1))


def scan(values_at, middle, spacing_mm, shape):
    matrix = np.diag([-spacing_mm[0], -spacing_mm[1], spacing_mm[2], 1.0])
    matrix[:3, 3] = middle - matrix[:3, :3] @ (np.array(shape[::-1]) - 1) / 2
    return Volume(values_at(centres(Volume(np.zeros(shape), matrix))).astype(np.float32), matrix)


def today_scan(man=0, symmetry=0.0):
    return scan(lambda points: 300 * texture(points, man, symmetry), np.zeros(3), (1.2, 1.2, 3), (19, 64, 64))


def earlier_scan():
    """With another gamma, shading, noise, grid and middle."""

    def values_at(points):
        shading = np.exp((points - EARLIER_MIDDLE)[..., 1] / 50)
        noise = np.random.default_rng(1).normal(1, 0.04, shading.shape)
        return 900 * texture(truly_carried(points)) ** 0.7 * shading * noise

    return scan(values_at, EARLIER_MIDDLE + np.array([6, -4, 3]), (1.1, 1.1, 3.5), (17, 70, 70))


def lesion(like, middle, radius_mm=6.0):
    return Volume((np.linalg.norm(centres(like) - middle, axis=-1) < radius_mm).astype(np.uint8), like.ijk_to_ras)


def centroid(mask):
    return centres(mask)[mask.voxels > 0].mean(axis=0)
