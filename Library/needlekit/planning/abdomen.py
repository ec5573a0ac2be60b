"""A generated upper abdomen, for a freehand case. It is geometry and noise: no patient is behind it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.field_of_view import FieldOfView
from needlekit.volume import Volume

SEGMENTS = {1: "Liver", 2: "Lung", 3: "Ribs", 4: "Bowel", 5: "Portal vein", 6: "Lesion"}
T1_SIGNAL = np.array([380, 620, 40, 150, 260, 850, 400], np.float32)
BODY_RADII_MM = (140.0, 100.0)
LESION_RAS = (72.0, 20.0, 4.0)
GRID = FieldOfView(np.array([[1.5, 0, 0, -156], [0, 1.5, 0, -114], [0, 0, 2.5, -55], [0, 0, 0, 1]]), (209, 153, 45))


@dataclass(frozen=True, eq=False)
class Abdomen:
    scan: Volume
    labels: Volume

    def anatomy(self) -> Anatomy:
        return Anatomy([LabelLayer.of(self.labels, SEGMENTS)])


def demo_abdomen(breath_mm: float = 0.0) -> Abdomen:
    """A breath moves the organs that far toward the feet, and leaves the wall where it is."""
    ijk_to_ras, (columns, rows, slices) = GRID.ijk_to_ras.copy(), GRID.size
    k, j, i = (index.astype(np.float32) for index in np.ogrid[:slices, :rows, :columns])
    r, a, wall_s = 1.5 * i - 156, 1.5 * j - 114, 2.5 * k - 55
    s = wall_s + breath_mm
    under_skin_mm = (1 - np.hypot(r / BODY_RADII_MM[0], a / BODY_RADII_MM[1])) * 115 + 0 * s
    cavity = under_skin_mm > 24

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> Array:
        squares = [((x - at) / radius) ** 2 for x, at, radius in zip((r, a, s), centre, radii, strict=True)]
        return cavity & (squares[0] + squares[1] + squares[2] <= 1)

    labels = np.zeros(cavity.shape, np.uint8)
    labels[cavity & (s > 14 + 0.1 * a)] = 2
    labels[ellipsoid((45, 5, -10), (85, 85, 50))] = 1
    labels[(np.hypot(under_skin_mm - 17, 0.7 * ((wall_s + 0.25 * a + 5) % 32 - 16)) < 4) & (np.abs(r) > 45)] = 3
    labels[ellipsoid((55, 50, -48), (45, 22, 16))] = 4
    labels[ellipsoid((35, 5, -8), (32, 5, 5))] = 5
    labels[ellipsoid(LESION_RAS, (10, 10, 10))] = 6

    texture, real, imaginary = np.random.default_rng(0).standard_normal((3, *labels.shape), np.float32)
    texture = ndimage.gaussian_filter(texture, (1, 1.7, 1.7))
    texture = np.where(cavity, ndimage.shift(texture, (-breath_mm / 2.5, 0, 0), order=1), texture) / texture.std()
    signal = ndimage.gaussian_filter(T1_SIGNAL[labels] * (1 + 0.07 * texture) * (under_skin_mm > 0), 0.5)
    scan = np.hypot(signal + 10 * real, 10 * imaginary).astype(np.int16)
    return Abdomen(Volume(scan, ijk_to_ras), Volume(labels, ijk_to_ras))
