"""The model-labelled organs: a few shapes on key slices, and what they say about every voxel.

A row of `drawings.csv` is one shape on one slice of a scan's file. Its points are pairs of millimetres from the middle
of the slice, along i and j. An ellipse is given by two corners of its box, and a line has a width. A key slice shows
every organ within `WINDOW_MM`, except under shapes of the organ `unknown`.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.volume import Volume

DRAWINGS = Path(__file__).with_name("drawings.csv")
WINDOW_MM = np.array([[-60.0, -70.0], [60.0, 65.0]])
FAR_MM = 99.0
DOUBT_PER_MM = 0.2
"""How fast the doubt about a boundary grows with the distance from a key slice."""


@dataclass(frozen=True, eq=False)
class OrganDrawing:
    organ: str
    form: str
    width_mm: float
    points_mm: Array


def read_drawings(path: Path = DRAWINGS) -> dict[str, dict[int, list[OrganDrawing]]]:
    """By scan and key slice."""
    scans: dict[str, dict[int, list[OrganDrawing]]] = defaultdict(lambda: defaultdict(list))
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            points_mm = np.array(row["points_mm"].split(), float).reshape(-1, 2)
            shape = OrganDrawing(row["organ"], row["shape"], float(row["width_mm"] or 0), points_mm)
            scans[row["scan"]][int(row["slice"])].append(shape)
    return dict(scans)


@dataclass(frozen=True, eq=False)
class Drawing:
    scan: Volume
    slices: dict[int, list[OrganDrawing]]

    @property
    def pixels_mm(self) -> tuple[Array, Array]:
        """Each pixel's place along i and along j, to be broadcast."""
        _, rows, columns = self.scan.voxels.shape
        j, i = np.ogrid[:rows, :columns]
        return (i - (columns - 1) / 2) * self.scan.spacing_mm[0], (j - (rows - 1) / 2) * self.scan.spacing_mm[1]

    def beyond_window_mm(self) -> Array:
        x, y = self.pixels_mm
        (left, front), (right, back) = WINDOW_MM
        return np.maximum(np.maximum(left - x, x - right), np.maximum(front - y, y - back))

    def mask(self, organ: str, index: int) -> Array:
        size = self.scan.voxels.shape[:0:-1]
        picture = Image.new("1", size)
        pen, pixel_mm = ImageDraw.Draw(picture), self.scan.spacing_mm[:2]
        for shape in (shape for shape in self.slices[index] if shape.organ == organ):
            points = np.rint(shape.points_mm / pixel_mm + (np.array(size) - 1) / 2)
            flat = points.ravel().tolist()
            if shape.form == "line":
                width = shape.width_mm / pixel_mm[0]
                pen.line(flat, 1, round(width))
                for point in points:
                    pen.ellipse([*(point - (width - 1) / 2), *(point + (width - 1) / 2)], 1)
            else:
                {"ellipse": pen.ellipse, "polygon": pen.polygon}[shape.form](flat, 1)
        return np.array(picture)

    def distance_mm(self, mask: Array) -> Array:
        """Each pixel's distance from the mask's boundary, negative inside."""
        if not mask.any():
            return np.full(mask.shape, FAR_MM)
        pixel_mm = self.scan.spacing_mm[1::-1]
        return ndimage.distance_transform_edt(~mask, pixel_mm) - ndimage.distance_transform_edt(mask, pixel_mm)

    def closed(self, mask: Array, radius_mm: float) -> Array:
        return mask | (self.distance_mm(self.distance_mm(mask) <= radius_mm) < -radius_mm)

    def extent(self, organ: str, doubt_mm: float, closing_mm: float = 0.0) -> tuple[Array, Array]:
        """The voxels that surely are the organ, and those that may be. `doubt_mm` holds on a key slice."""
        keys = np.array(sorted(self.slices))
        masks = {key: self.mask(organ, key) for key in keys}
        distances = {
            key: self.distance_mm(self.closed(mask, closing_mm) if closing_mm else mask) for key, mask in masks.items()
        }
        sure, possible = np.zeros((2, *self.scan.voxels.shape), bool)
        for index in range(len(sure)):
            below, above = keys[keys <= index].max(initial=keys[0]), keys[keys >= index].min(initial=keys[-1])
            share = (index - below) / (above - below) if above > below else 0.0
            between = (1 - share) * distances[below] + share * distances[above]
            margin_mm = doubt_mm + DOUBT_PER_MM * np.abs(keys - index).min() * self.scan.spacing_mm[2]
            sure[index] = between < -margin_mm / 2
            # A shape that moves far from one key slice to the next passes through the gap between its two places.
            possible[index] = (np.minimum(distances[below], distances[above]) < margin_mm) | (
                distances[below] + distances[above] < 6 * margin_mm * (above > below)
            )
        return sure, possible

    def urethra_mm(self) -> Array:
        """The urethra's centre in each slice, or NaN above and below where it was marked."""
        marks = {
            index: shape.points_mm[0]
            for index in sorted(self.slices)
            for shape in self.slices[index]
            if shape.organ == "urethra"
        }
        indices = np.arange(len(self.scan.voxels))
        if not marks:
            return np.full((len(indices), 2), np.nan)
        places = np.transpose(list(marks.values()))
        return np.transpose([np.interp(indices, list(marks), along, np.nan, np.nan) for along in places])
