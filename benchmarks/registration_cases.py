"""Pairs of scans with a known answer, made from real scans by known warps."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, transform_points, unit
from needlekit.held_out import TEST_PATIENTS
from needlekit.registration.extent import contains, points_ras
from needlekit.registration.pose import rigid
from needlekit.registration.separable import centred_grid
from needlekit.volume import Volume, read_volume

POINTS = 300
CASE_GLAND_RAS = np.array([-3.0, 25.0, 52.0])
GLAND_RADII_MM = np.array([22.0, 17.0, 18.0])


@dataclass(frozen=True)
class Pair:
    name: str
    earlier: Volume
    today: Volume
    earlier_ras: Array
    today_ras: Array

    def swapped(self) -> "Pair":
        return Pair(f"{self.name}, swapped", self.today, self.earlier, self.today_ras, self.earlier_ras)


class Visit:
    """Another position of the same man: moved, turned, dented from behind and warped."""

    def __init__(self, gland_ras: Array, rng: np.random.Generator, dent_mm: float) -> None:
        self.middle = gland_ras.mean(axis=0)
        self.behind = np.array([self.middle[0], gland_ras[:, 1].min() - 3, self.middle[2]])
        self.dent_mm = dent_mm
        self.table_mm = unit(rng.normal(size=3)) * rng.uniform(20, 60)
        turn = unit(rng.normal(size=3) * [2, 1, 1]) * np.radians(rng.uniform(5, 17))
        self.pose = rigid(turn, self.middle + unit(rng.normal(size=3)) * rng.uniform(0, 10))
        self.pose = self.pose @ rigid(np.zeros(3), -self.middle - self.table_mm)
        self.waves = unit(rng.normal(size=(8, 3))) * 2 * np.pi / rng.uniform(50, 120, (8, 1))
        self.phases, self.heights_mm = rng.uniform(0, 7, 8), rng.normal(size=(8, 3)) * 0.6

    def to_source(self, points: Array) -> Array:
        points = transform_points(self.pose, points)
        dent = np.exp(-(((points - self.behind) / [16, 18, 25]) ** 2).sum(axis=-1, keepdims=True) / 2)
        return points + np.sin(points @ self.waves.T + self.phases) @ self.heights_mm - dent * [0, self.dent_mm, 0]

    def from_source(self, points: Array) -> Array:
        found = transform_points(np.linalg.inv(self.pose), points)
        for _ in range(80):
            found += 0.7 * (points - self.to_source(found)) @ self.pose[:3, :3]
        return found

    def scan(self, source: Volume, rng: np.random.Generator, slice_mm: float, coil: bool = False) -> Volume:
        """With thick slices, a bias field, another gamma and noise."""
        grid = centred_grid(source, np.array([slice_mm, 0.8, 0.8]))
        grid = Volume(grid.voxels, rigid(np.zeros(3), self.table_mm) @ grid.ijk_to_ras)
        points, across = points_ras(grid), grid.ijk_to_ras[:3, 2]
        layers = [source.sample(self.to_source(points + part * across), 0) for part in (-0.25, 0.25)]
        voxels = (np.mean(layers, axis=0) / np.percentile(source.voxels, 99)).clip(0) ** rng.uniform(0.7, 1.4)
        voxels *= np.exp(0.4 * np.sin(points @ rng.normal(size=3) / 60 + rng.uniform(0, 7)))
        if coil:  # A dark balloon 36 mm wide behind the gland, and a signal that falls steeply away from it.
            from_axis_mm = np.linalg.norm(
                (transform_points(self.pose, points) - self.behind)[..., :2] + [0, 12], axis=-1
            )
            voxels *= (from_axis_mm > 18) * (0.25 + 4 / (1 + (from_axis_mm / 22) ** 3))
        noise = rng.normal(size=(2, *voxels.shape)) * 0.03
        return Volume(np.hypot(voxels + noise[0], noise[1]).astype(np.float32) * 500, grid.ijk_to_ras)


class NeedlePush(Visit):
    """The pelvis lies still. The gland slides 3 to 8 mm and tilts up to 4°, and a needle dents its apex."""

    def __init__(self, gland_ras: Array, rng: np.random.Generator, dent_mm: float) -> None:
        self.middle, self.radii_mm = gland_ras.mean(axis=0), np.ptp(gland_ras, axis=0) / 2 + 3
        self.apex = self.middle + self.radii_mm * [*rng.uniform(-0.4, 0.4, 2), -0.7]
        self.dent_mm, self.table_mm, self.pose = dent_mm, np.zeros(3), np.eye(4)
        slide_mm = unit(rng.normal([0, 0, -1.5])) * rng.uniform(3, 8)
        self.slide = rigid(unit(rng.normal(size=3)) * np.radians(rng.uniform(0, 4)), slide_mm)

    def to_source(self, points: Array) -> Array:
        slid = self.middle + transform_points(self.slide, points - self.middle)
        outside = np.linalg.norm((slid - self.middle) / self.radii_mm, axis=-1, keepdims=True) - 1
        dent = np.exp(-((slid - self.apex) ** 2).sum(axis=-1, keepdims=True) / (2 * 14**2))
        return points + (slid - points) * np.exp(-2 * outside.clip(0) ** 2) - dent * [0, 0, self.dent_mm]


def patients(data: Path, held_out: bool, coil: bool = True) -> list[str]:
    with (data / "prostates" / "patients.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if coil or row["endorectal_coil"] == "no"]
    outlined = [row["patient"] for row in rows if "gland" in row["masks"]]
    return [name for name in outlined if (name in TEST_PATIENTS) == held_out]


def scan_of(data: Path, patient: str) -> Volume:
    return read_volume(data / "prostates" / f"{patient}_t2.nrrd")


def gland_points(data: Path, patient: str, rng: np.random.Generator) -> Array:
    gland = read_volume(data / "prostates" / f"{patient}_gland.nrrd")
    return gland.to_ras(rng.choice(np.argwhere(gland.voxels), POINTS)[:, ::-1])


def ellipsoid_points(middle_ras: Array, rng: np.random.Generator) -> Array:
    return middle_ras + unit(rng.normal(size=(POINTS, 3))) * rng.random((POINTS, 1)) ** (1 / 3) * GLAND_RADII_MM


def _pair(name: str, moved: Volume, still: Volume, visit: Visit, points: Array) -> Pair:
    """Of the points, those that both scans show."""
    moved_ras = visit.from_source(points)
    shown = contains(moved, moved_ras) & contains(still, points)
    return Pair(name, moved, still, moved_ras[shown], points[shown])


def one_acquisition(data: Path, names: list[str], coil: bool = False) -> Iterator[Pair]:
    """Each scan against a changed copy of itself, which is the earlier scan and today's by turns."""
    for number, name in enumerate(names):
        rng = np.random.default_rng(list(name.encode()))
        scan, points = scan_of(data, name), gland_points(data, name, rng)
        visit = Visit(points, rng, rng.uniform(8, 11) if coil else rng.uniform(4, 7))
        pair = _pair(name, visit.scan(scan, rng, rng.uniform(3.5, 4.5), coil), scan, visit, points)
        yield pair.swapped() if number % 2 and not coil else pair


def three_planes(data: Path, patient: str) -> tuple[dict[str, Volume], Array]:
    """The scans, and the gland's place, which is where their middle slices cross."""
    scans = {plane: read_volume(data / "backgrounds" / f"{patient}_t2_{plane}.nrrd") for plane in ("tra", "cor", "sag")}
    normals = np.array([unit(scan.ijk_to_ras[:3, 2]) for scan in scans.values()])
    middles = np.array([scan.corners_ras.mean(axis=0) for scan in scans.values()])
    return scans, np.linalg.solve(normals, (normals * middles).sum(axis=1))


def separate_acquisitions(
    data: Path, patient: str, seeds: range, needle_dent_mm: float | None = None
) -> Iterator[Pair]:
    """A warped coronal or sagittal scan against the axial one. Any motion between the two counts as error."""
    scans, middle = three_planes(data, patient)
    for plane in ("cor", "sag"):
        for seed in seeds:
            rng, source = np.random.default_rng([seed, *f"{patient}{plane}".encode()]), scans[plane]
            points = ellipsoid_points(middle, rng)
            visit = (
                Visit(points, rng, rng.uniform(4, 7))
                if needle_dent_mm is None
                else NeedlePush(points, rng, needle_dent_mm)
            )
            moved = visit.scan(source, rng, source.spacing_mm[2])
            pair = _pair(f"{patient} {plane}", moved, scans["tra"], visit, points[contains(source, points)])
            yield pair.swapped() if seed % 2 else pair


def needle_scans(data: Path, names: list[str], dent_mm: float) -> Iterator[Pair]:
    for name in names:
        rng = np.random.default_rng(list(name.encode()))
        scan, points = scan_of(data, name), gland_points(data, name, rng)
        push = NeedlePush(points, rng, dent_mm)
        yield _pair(name, push.scan(scan, rng, 3.6), scan, push, points).swapped()


def real_case(data: Path) -> tuple[Volume, Volume]:
    folder = data / "transperineal-case"
    return read_volume(folder / "2_planning_t2.nrrd"), read_volume(folder / "3_needle_t2.nrrd")
