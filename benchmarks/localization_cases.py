"""Needles and old tracks for the localization benchmark, drawn with none of the simulator's code."""

import csv
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from needlekit.arrays import Array, unit
from needlekit.intensity import scale_intensity
from needlekit.localization.cases import Label, LabelledScan
from needlekit.localization.curves import evenly_spaced
from needlekit.localization.grids import inside, slices_first
from needlekit.resampling import resample_onto
from needlekit.volume import Volume, read_volume


def real_cases(data: Path) -> dict[str, tuple[LabelledScan, bool]]:
    """By file: the scan with its label, and whether its tip is marked clear."""
    with (data / "needle-scans" / "tips.csv").open() as table:
        rows = list(csv.DictReader(table))
    cases = {}
    for row in rows:
        label = Label(np.array([[row[f"{end}_{x}"] for x in "ras"] for end in ("shaft", "tip")], float))
        volume = read_volume(data / "needle-scans" / row["file"])
        cases[row["file"]] = LabelledScan(volume, [label], np.zeros(0, bool)), row["clarity"] == "clear"
    return cases


def along_and_across_mm(volume: Volume, tip_ras: Array, direction: Array) -> tuple[Array, Array]:
    offsets = volume.to_ras(np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1)) - tip_ras
    along = offsets @ direction
    return along, np.sqrt(((offsets**2).sum(-1) - along**2).clip(0))


def with_old_track(case: LabelledScan, rng: Generator) -> LabelledScan:
    """A line 10 to 25 mm long and 2 to 3 mm wide ahead of the tip, which takes 50 to 80% of the signal."""
    path = case.needles[0].path_ras
    along, across = along_and_across_mm(case.volume, path[-1], unit(path[-1] - path[max(len(path) - 15, 0)]))
    length_mm, radius_mm, depth = rng.uniform([10, 1.2, 0.5], [25, 1.8, 0.8]).tolist()
    track = np.exp(-(np.minimum(across / radius_mm, 5) ** 2)) * (along > -2) * (along < length_mm)
    darkened = Volume(case.volume.voxels * (1 - depth * track), case.volume.ijk_to_ras)
    return LabelledScan(darkened, [Label(path, track_mm=length_mm)], case.mask)


def plain_void(volume: Volume, rng: Generator) -> LabelledScan:
    """A tube 3 to 5 mm wide that comes from the feet, across the slices, and ends near the middle of the scan."""
    volume = slices_first(volume)
    sizes = np.array(volume.voxels.shape[::-1])
    while True:
        tip = volume.to_ras(sizes * [0.5, 0.5, rng.uniform(0.45, 0.75)]) + np.r_[rng.uniform(-22, 22, 2), 0]
        # Not in the air of the rectum.
        if np.percentile(volume.cropped([tip], 2).voxels, 20) > 0.5 * np.median(volume.voxels):
            break
    direction, radius_mm = unit([*rng.normal(0, 0.08, 2), 1]), rng.uniform(1.5, 2.5)
    along, across = along_and_across_mm(volume, tip, direction)
    share = (radius_mm + 0.5 - across).clip(0, 1) * (0.5 - along / float(volume.spacing_mm[2])).clip(0, 1)
    path = evenly_spaced([tip - 150 * direction, tip])
    darkened = Volume(volume.voxels * (1 - float(rng.uniform(0.75, 0.95)) * share), volume.ijk_to_ras)
    return LabelledScan(darkened, [Label(path[inside(volume, path)])], share > 0.5)


def as_scanned_earlier(volume: Volume, rng: Generator) -> Volume:
    """The same anatomy, off by about 1.2 mm and 1 degree on each axis, in another contrast and with more noise."""
    volume = scale_intensity(volume)
    centre, move = volume.to_ras(np.array(volume.voxels.shape[::-1]) / 2), np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(rng.normal(0, 1, 3), degrees=True).as_matrix()
    move[:3, 3] = centre - move[:3, :3] @ centre + rng.normal(0, 1.2, 3)
    moved = resample_onto(Volume(volume.voxels, move @ volume.ijk_to_ras), volume, outside=None).voxels
    real, imaginary = 0.025 * rng.standard_normal((2, *moved.shape), dtype=np.float32)
    return Volume(np.hypot(moved ** float(rng.uniform(0.7, 1.4)) + real, imaginary), volume.ijk_to_ras)
