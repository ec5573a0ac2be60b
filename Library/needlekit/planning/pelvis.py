"""A generated pelvis for the demo. It is geometry and noise: no patient is behind it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.field_of_view import FieldOfView
from needlekit.planning.segmentation_files import Colour
from needlekit.volume import Volume

SEGMENTS: dict[int, tuple[str, Colour]] = {
    1: ("Skin", (0.80, 0.60, 0.50)),
    2: ("Fat", (0.90, 0.86, 0.55)),
    3: ("Pelvic floor", (0.75, 0.41, 0.35)),
    4: ("Bone", (0.95, 0.93, 0.85)),
    5: ("Bladder", (0.87, 0.70, 0.40)),
    6: ("Rectum", (0.65, 0.45, 0.60)),
    7: ("Peripheral zone", (0.45, 0.72, 0.50)),
    8: ("Transition zone", (0.35, 0.60, 0.55)),
    9: ("Urethra", (1.00, 0.85, 0.10)),
    10: ("Lesion", (0.90, 0.15, 0.15)),
}
T2_SIGNAL = np.array([0, 330, 640, 130, 380, 950, 170, 720, 400, 600, 210], np.float32)
T2_TEXTURE = np.array([0, 0.05, 0.07, 0.2, 0.12, 0.01, 0.3, 0.1, 0.28, 0.1, 0.08], np.float32)

LESION_RAS = (13.0, -8.0, -2.0)
GRID = FieldOfView(np.array([[1, 0, 0, -75], [0, 1, 0, -65], [0, 0, 1.5, -108], [0, 0, 0, 1]]), (151, 135, 118))

Point = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class DemoCase:
    scan: Volume
    labels: Volume
    entry_ras: Array
    target_ras: Array

    def anatomy(self) -> Anatomy:
        return Anatomy([LabelLayer.of(self.labels, {label: name for label, (name, _) in SEGMENTS.items()})])


def skin_level_mm(r: Array | float, a: Array | float) -> Array | float:
    """The perineum lies between the thighs, and curves up to the front and the back."""
    return -91 - 0.004 * r**2 + 0.004 * (a + 5) ** 2


def demo_case() -> DemoCase:
    ijk_to_ras, (columns, rows, slices) = GRID.ijk_to_ras.copy(), GRID.size
    k, j, i = (index.astype(np.float32) for index in np.ogrid[:slices, :rows, :columns])
    r, a, s = i - 75, j - 65, 1.5 * k - 108
    side = np.abs(r)

    def ellipsoid(centre: Point, radii: Point, across: Array = r) -> Array:
        terms = [((x - at) / radius) ** 2 for x, at, radius in zip((across, a, s), centre, radii, strict=True)]
        return terms[0] + terms[1] + terms[2] <= 1

    def rod(radius_mm: float, *points: Point) -> Array:
        """On both sides of the midline."""
        inside = np.zeros(labels.shape, bool)
        for start, end in pairwise(points):
            x, y, z = side - start[0], a - start[1], s - start[2]
            dx, dy, dz = (b - at for at, b in zip(start, end, strict=True))
            length2 = dx**2 + dy**2 + dz**2
            along = x * dx + y * dy + z * dz
            share = np.clip(along / length2, 0, 1)
            inside |= x**2 + y**2 + z**2 + share * (share * length2 - 2 * along) <= radius_mm**2
        return inside

    under_skin_mm = s - skin_level_mm(r, a)
    labels = np.select([under_skin_mm > 3, under_skin_mm >= 0], [2, 1], 0).astype(np.uint8)
    bowl = (np.abs(s + 31 - 0.016 * r**2 - 0.003 * a**2) < 5 + 0.08 * side) & (side < 48) & (np.abs(a + 8) < 46)
    labels[bowl | ellipsoid((50, 2, 2), (10, 32, 36), side)] = 3
    labels[rod(9, (56, -28, -60), (4, 44, -12), (66, 30, 18)) | ellipsoid((82, 5, 15), (21, 22, 22), side)] = 4
    labels[ellipsoid((0, 14, 42), (35, 28, 22))] = 5
    labels[rod(12, (0, -44, 70), (0, -33, -5)) | rod(8, (0, -33, -5), (0, -31, -40), (0, -42, -76))] = 6
    labels[ellipsoid((0, 0, 0), (24, 19, 22))] = 7
    labels[ellipsoid((0, 5, 3), (17, 13, 17))] = 8
    labels[rod(2.5, (0, 8, 20), (0, 1, 0), (0, 6, -42), (0, 24, -56), (0, 62, -50))] = 9
    labels[ellipsoid(LESION_RAS, (6, 5.5, 6.5))] = 10

    entry_ras = np.array([LESION_RAS[0], -4.0, skin_level_mm(LESION_RAS[0], -4.0)])
    scan = Volume(_t2_like(labels), ijk_to_ras)
    return DemoCase(scan, Volume(labels, ijk_to_ras), entry_ras, np.array(LESION_RAS))


def _t2_like(labels: Array) -> Array:
    grain, real, imaginary = np.random.default_rng(0).standard_normal((3, *labels.shape), np.float32)
    texture = ndimage.uniform_filter(ndimage.uniform_filter(grain, 3), 3)
    signal = ndimage.gaussian_filter(T2_SIGNAL[labels] * (1 + T2_TEXTURE[labels] * texture / texture.std()), 0.6)
    return np.hypot(signal + 18 * real, 18 * imaginary).astype(np.int16)
