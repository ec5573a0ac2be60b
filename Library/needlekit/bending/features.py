"""What an instrument meets at a point of its track.

A plain feature is a number. A directed feature is a vector across the track, such as the way that a surface slopes.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.images import CaseImages, FibreGrid, Grid, RegionGrid
from needlekit.bending.rod import across
from needlekit.errors import InputError

GEOMETRY, PROBABILITY, REGIONS, FIBRES = "geometry", "probability", "segmentation", "fibres"
IMAGE_SOURCES = (PROBABILITY, REGIONS, FIBRES)
REACH_MM = 20
RAY_MM = np.arange(-REACH_MM, REACH_MM + 1.0)
BOUNDARY_FADES_MM = 4.0
TINY = 1e-6


class Feature(NamedTuple):
    source: str
    quantity: str
    subject: str = ""
    """The tissue or region that the quantity is of."""
    directed: bool = False

    @property
    def label(self) -> str:
        return f"{self.quantity} {self.subject}".strip()


Values = dict[Feature, Array]
CROSSED = Feature(REGIONS, "regions crossed")


def needs(features: Iterable[Feature]) -> list[str]:
    """The images that these features come from, in words."""
    sources = {(feature.source, feature.subject) for feature in features}
    words = [f'the probability volume of "{name}"' for source, name in sorted(sources) if source == PROBABILITY]
    if any(source == REGIONS for source, _ in sources):
        names = ", ".join(f'"{name}"' for source, name in sorted(sources) if source == REGIONS and name)
        words.append(f"a segmentation with {names}" if names else "a segmentation")
    return words + ["fibre directions"] * ((FIBRES, "") in sources)


def _slope(gradients: Array, tangents: Array) -> tuple[Array, Array, Array]:
    """The angle in degrees from a surface's normal (0 where there is none), and two scalings of the gradient across.

    Over one crossing, the first adds up to the step in value times the sine of that angle, and the second to that times
    the cosine too. Between them, a linear model can tell a glancing crossing from a steep one.
    """
    size = np.sqrt((gradients * gradients).sum(axis=-1))
    along = (gradients * tangents).sum(axis=-1)
    cosine = np.minimum(np.abs(along) / np.maximum(size, TINY), 1)
    sideways = (gradients - along[..., None] * tangents) * cosine[..., None]
    return np.where(size > 1e-3, np.degrees(np.arccos(cosine)), 0), sideways, sideways * cosine[..., None]


class FeatureReader:
    """Reads the features of one case: those that are `wanted`, or else all that its images give."""

    def __init__(self, images: CaseImages, wanted: Sequence[Feature] | None = None) -> None:
        def asked(source: str, subject: str | None = None) -> bool:
            return wanted is None or any(f.source == source and subject in (None, f.subject) for f in wanted)

        regions, fibres = images.segmentation, images.fibres
        self._tissues = {
            name: Grid(volume.voxels, volume.ijk_to_ras)
            for name, volume in images.probabilities.items()
            if asked(PROBABILITY, name)
        }
        self._labels = RegionGrid(regions) if regions and asked(REGIONS) else None
        listed = enumerate(regions.tissue_names if regions else ())
        self._names = {index: name for index, name in listed if index and asked(REGIONS, name)}
        self._fibres = FibreGrid(fibres) if fibres and asked(FIBRES) else None
        self._boundaries = asked(REGIONS, "")
        present = {
            GEOMETRY: {""},
            PROBABILITY: set(self._tissues),
            REGIONS: {"", *self._names.values()} if regions else set(),
            FIBRES: {""} if fibres else set(),
        }
        if lacking := needs(feature for feature in wanted or () if feature.subject not in present[feature.source]):
            raise InputError(f"The model needs {' and '.join(lacking)}. Give that, or use the method kriging.")

    def misses_an_image(self, points_mm: Array) -> bool:
        """Whether all of these points lie outside one of the images."""
        grids: list[Grid | RegionGrid | None] = [*self._tissues.values(), self._labels, self._fibres]
        return any(not grid.reaches(points_mm) for grid in grids if grid)

    def outside_images(self, points_mm: Array) -> Array:
        """Marks the points outside a probability or fibre volume. Segmentations are often cropped, so do not count."""
        outside = np.zeros(len(points_mm), bool)
        for grid in filter(None, [*self._tissues.values(), self._fibres]):
            outside |= ~grid.at(points_mm)[1]
        return outside

    def region_at(self, points_mm: Array) -> Array:
        return self._labels.read(lambda grid: grid.at(points_mm)) if self._labels else np.zeros(len(points_mm), int)

    def along_path(self, points_mm: Array) -> Values:
        """The features at each point of a path of 1 mm steps. A point's direction is that of the step before it."""
        steps = np.diff(points_mm, axis=0)
        tangents = unit(np.concatenate([steps[:1], steps]))
        regions = self.region_at(points_mm)
        return self.at(points_mm, tangents, np.concatenate([[0], np.cumsum(regions[1:] != regions[:-1])]))

    def at(self, points_mm: Array, tangents: Array, crossed: Array) -> Values:
        values: Values = {}
        for name, grid in self._tissues.items():
            around, inside = grid.around(points_mm)
            middle = around.shape[1] // 2
            angle, slope, steep = _slope(around @ grid.gradient_weights * inside[:, middle, None], tangents)
            values[Feature(PROBABILITY, "probability of", name)] = around[:, middle] * inside[:, middle]
            values[Feature(PROBABILITY, "angle to the edge of", name)] = angle
            values[Feature(PROBABILITY, "rise in probability of", name, True)] = slope
            values[Feature(PROBABILITY, "head-on rise in probability of", name, True)] = steep
        if self._labels:
            values |= self._surfaces(self._labels, points_mm, tangents) | {CROSSED: crossed}
            if self._boundaries:
                values |= self._nearest_boundaries(self._labels, points_mm, tangents)
        if self._fibres:
            values |= self._fibre_features(self._fibres, points_mm, tangents)
        return values

    def _surfaces(self, grid: RegionGrid, points_mm: Array, tangents: Array) -> Values:
        around = grid.read(lambda layer: layer.around(points_mm))
        masks = around == np.array(list(self._names), dtype=around.dtype)[:, None, None]
        surfaces = _slope(masks @ grid.gradient_weights, tangents)
        values: Values = {}
        for name, mask, angle, slope, steep in zip(self._names.values(), masks, *surfaces, strict=True):
            values[Feature(REGIONS, "inside", name)] = mask[:, around.shape[1] // 2].astype(float)
            values[Feature(REGIONS, "angle to the surface of", name)] = angle
            values[Feature(REGIONS, "slope of the surface of", name, True)] = slope
            values[Feature(REGIONS, "head-on slope of the surface of", name, True)] = steep
        return values

    @staticmethod
    def _nearest_boundaries(grid: RegionGrid, points_mm: Array, tangents: Array) -> Values:
        ray = grid.read(lambda layer: layer.along(points_mm, tangents, RAY_MM))
        here = ray[:, REACH_MM, None]
        other = np.stack([ray[:, REACH_MM - 1 :: -1], ray[:, REACH_MM + 1 :]]) != here
        found = other.any(axis=-1)
        distances_mm = np.where(found, other.argmax(axis=-1) + 0.5, REACH_MM)
        crossings_mm = points_mm + (distances_mm * [[-1], [1]])[..., None] * tangents
        around = grid.read(lambda layer: layer.around(crossings_mm.reshape(-1, 3))).reshape(2, len(points_mm), -1)
        angles, slopes, _ = _slope((around == here) @ grid.gradient_weights * found[..., None], tangents)
        values = {Feature(REGIONS, "length in the region"): distances_mm.sum(axis=0)}
        for side, distance_mm, angle, slope in zip(("last", "next"), distances_mm, angles, slopes, strict=True):
            values[Feature(REGIONS, f"distance to the {side} boundary")] = distance_mm
            values[Feature(REGIONS, f"angle to the {side} boundary")] = angle
            nearness = np.exp(-distance_mm / BOUNDARY_FADES_MM)[:, None]
            values[Feature(REGIONS, f"slope of the {side} boundary", "", True)] = slope * nearness
        return values

    @staticmethod
    def _fibre_features(grid: Grid, points_mm: Array, tangents: Array) -> Values:
        peaks, inside = grid.at(points_mm)
        peaks = peaks * inside[:, None, None]
        densities = np.linalg.norm(peaks, axis=-1)
        cosines = (peaks * tangents[:, None]).sum(axis=-1) / np.maximum(densities, TINY)
        strongest = np.abs(cosines[np.arange(len(peaks)), densities.argmax(axis=1)])
        return {
            Feature(FIBRES, "number of fibres"): (densities > TINY).sum(axis=1),
            Feature(FIBRES, "fibre density"): densities.sum(axis=1),
            Feature(FIBRES, "angle to the fibres"): np.degrees(np.arccos(np.minimum(strongest, 1))),
            # A fibre has no head or tail, and the cosine takes away the sign of its stored direction.
            Feature(FIBRES, "direction of the fibres", "", True): across((cosines[..., None] * peaks).sum(1), tangents),
        }
