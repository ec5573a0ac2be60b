"""What an analysis gives. Positions are the file's x and y, and depth below the probed surface."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.probing.layout import PointLayout
from needlekit.volume import Volume

Interval = tuple[float, float]
"""The bounds of the central 90% of the posterior."""
FOUND = 0.5
"""The probability above which a nodule counts as found."""


@dataclass(frozen=True)
class Nodule:
    x_mm: float
    y_mm: float
    depth_mm: float
    """From the probed surface to the nodule's top."""
    diameter_mm: float
    probability: float
    """The chance that it exists. The paper's method has no such figure, and gives the highest value of its map."""
    centre_depth_mm: float
    depth_interval_mm: Interval | None
    diameter_interval_mm: Interval | None
    """None where no sphere fits, so that the depth and diameter are only rough."""
    x_interval_mm: Interval | None = None
    y_interval_mm: Interval | None = None
    contrast: float | None = None
    contrast_interval: Interval | None = None
    sharpness: float | None = None
    """Height over width, in the paper's method."""

    @property
    def centre_mm(self) -> Array:
        return np.array([self.x_mm, self.y_mm, self.centre_depth_mm])


@dataclass(frozen=True, eq=False)
class Detectability:
    """The smallest nodule of a given contrast that would have been found. Infinite where none would."""

    contrast: float
    depths_mm: Array
    typical_mm: Array
    """At each depth of the top: the diameter that would be found under half of the probed area."""
    everywhere_mm: Array
    """The same, under nine tenths of it."""
    map_mm: Volume
    """The diameter by place and depth, with 99 for none."""

    @property
    def reached(self) -> Array:
        """Marks the depths, from the surface down, at which some size would be found under nine tenths of the area."""
        return np.isfinite(self.everywhere_mm).cumprod().astype(bool)


@dataclass(frozen=True, eq=False)
class Analysis:
    method: str
    model: str
    nodules: list[Nodule]
    """The most probable first. Those at or below `FOUND` are only hints."""
    points_mm: Array
    is_row: bool
    measured_n: Array
    fitted_n: Array
    probability: Volume
    """The chance that each place lies inside a nodule."""
    threshold: float
    """The probability at which the outlines are drawn."""
    probe_diameter_mm: float
    indentation_mm: float
    saturated_mm: Array
    """The x and y of presses that were left out for being at the sensor's limit."""
    noise: float | None = None
    """The noise's standard deviation, as a share of the force."""
    tissue_modulus_kpa: float | None = None
    detectability: Detectability | None = None
    unexplained: str | None = None
    """Why round nodules do not explain the data, if they do not."""
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def found(self) -> list[Nodule]:
        """Every peak that the paper's method accepts, or the default's nodules that are more likely than not."""
        return [nodule for nodule in self.nodules if self.method == "paper" or nodule.probability > FOUND]

    @property
    def along_mm(self) -> Array:
        """Each point's position along a row, or its x in a grid."""
        return self.points_mm @ PointLayout.of(self.points_mm).axes[0]

    @property
    def outline(self) -> Volume:
        return Volume((self.probability.voxels > self.threshold).astype(np.uint8), self.probability.ijk_to_ras)


def interval(values: Array) -> Interval:
    lower, upper = np.percentile(values, (5, 95))
    return float(lower), float(upper)
