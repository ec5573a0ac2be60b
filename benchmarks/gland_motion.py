"""Known motions of real glands: how many are found, refused, or answered wrongly.

python benchmarks/gland_motion.py DATA_FOLDER [SEED]
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from needlekit.arrays import Array, transform_points, unit
from needlekit.cli.output import columns
from needlekit.errors import InputError
from needlekit.registration.gland import GlandRegion, register_gland
from needlekit.registration.pose import rigid
from needlekit.volume import Volume, read_volume

GLAND = GlandRegion(np.array([-3.0, 25.0, 52.0]), np.array([25.0, 20.0, 22.0]))
WRONG_MM = 3.0
Trial = tuple[str, Volume, Volume, GlandRegion, Array | None]
"""A kind, the two scans, the region, and the true motion if the gland is in the second scan."""


def about(centre_ras: Array, turn_deg: Array, shift_mm: Array) -> Array:
    return rigid(np.radians(turn_deg), centre_ras + shift_mm) @ rigid(np.zeros(3), -centre_ras)


def random_motion(rng: np.random.Generator, centre_ras: Array, turn_deg: float, shift_mm: float) -> Array:
    turn, shift = unit(rng.normal(size=(2, 3))) * np.sqrt(rng.uniform(size=(2, 1)))
    return about(centre_ras, turn_deg * turn, shift_mm * shift)


def moved(scan: Volume, motion: Array) -> Volume:
    return Volume(scan.voxels, motion @ scan.ijk_to_ras)


def slab(scan: Volume, centre_ras: Array, thickness_mm: float) -> Volume:
    count = round(thickness_mm / scan.spacing_mm[2])
    first = int(np.clip(round(scan.to_ijk(centre_ras)[2] - (count - 1) / 2), 0, len(scan.voxels) - count))
    return scan.on_grid(scan.voxels[first : first + count], [0, 0, first])


def real_pair(data: Path, rng: np.random.Generator) -> Iterator[Trial]:
    """The truth is the motion found between the two scans as they are, with a known one added."""
    planning, scan = (read_volume(data / f"transperineal-case/{name}_t2.nrrd") for name in ("2_planning", "3_needle"))
    own, centre = register_gland(planning, scan, GLAND), GLAND.centre_ras
    print(f"{own.sentence} Correlation {own.match:.2f}.")
    limits = [about(centre, 25 * a, 50 * np.roll(a, 1)) for a in np.vstack([np.eye(3), -np.eye(3)])]
    motions = {
        "to 10 mm, 5°": [random_motion(rng, centre, 5, 10) for _ in range(10)],
        "to 50 mm, 25°": limits + [random_motion(rng, centre, 25, 50) for _ in range(24)],
        "to 100 mm, 70°": [random_motion(rng, centre, 70, 100) for _ in range(15)],
    }
    for name, each in motions.items():
        for motion in each:
            yield f"Needle scan, {name}", planning, moved(scan, motion), GLAND, motion @ own.planning_to_scan
    for motion in motions["to 50 mm, 25°"]:
        part = slab(scan, centre + np.array([0, 0, rng.uniform(-8, 14)]), rng.uniform(14, 22))
        yield "The same, 4 to 6 slices", planning, moved(part, motion), GLAND, motion @ own.planning_to_scan
    for height_mm in (-40, -32, -25, -18, 22, 28):
        part = slab(planning, centre + np.array([0, 0, 1.3 * height_mm]), 18)
        yield "A slab beside the gland", planning, part, GLAND, np.eye(4)


def rescanned(scan: Volume, motion: Array, rng: np.random.Generator) -> Volume:
    """The moved patient on fixed axial slices of 3.6 mm, with another contrast, a warp of about 0.7 mm, and noise."""
    ijk_to_ras = np.diag([1.0, 1.0, 3.6, 1.0])
    ijk_to_ras[:3, 3] = scan.to_ras(np.array(scan.voxels.shape[::-1]) / 2) - [90, 90, 45]
    points = transform_points(np.linalg.inv(motion) @ ijk_to_ras, np.indices((26, 180, 180))[::-1].T).T
    points += np.stack([ndimage.zoom(rng.normal(0, 0.5, (6, 6, 4)).T, (6.5, 30, 30), order=1) for _ in range(3)])
    voxels = ndimage.map_coordinates(scan.voxels.clip(0).astype(float), scan.to_ijk(points.T).T[::-1], order=1) ** 0.7
    return Volume(voxels + rng.normal(0, 0.3 * voxels[voxels > 0].std(), voxels.shape), ijk_to_ras)


def other_patients(data: Path, rng: np.random.Generator) -> Iterator[Trial]:
    last = None
    paths = sorted((data / "prostates").glob("*_gland.nrrd"))
    for path in (paths[each] for each in rng.permutation(len(paths))[:25]):
        mask, scan = read_volume(path), read_volume(path.with_name(path.name.replace("_gland", "_t2")))
        region = GlandRegion.around(mask.to_ras(np.argwhere(mask.voxels)[:, ::-1]))
        centre = region.centre_ras
        motion = random_motion(rng, centre, 25, 50)
        later = rescanned(scan, motion, rng)
        yield "Simulated rescan, to 50 mm, 25°", scan, later, region, motion
        yield "The same, 5 slices left in place", scan, slab(later, centre, 18), region, motion
        if last:
            other = moved(last[0], rigid(np.zeros(3), centre - last[1]))
            yield "Another patient", scan, other, region, None
            yield "Another patient, 15 mm slab", scan, slab(other, centre, 15), region, None
        last = scan, centre


def worst_error_mm(region: GlandRegion, found: Array, true: Array | None) -> float:
    """Over six points 15 mm from the gland's centre."""
    points = region.centre_ras + 15 * np.vstack([np.eye(3), -np.eye(3)])
    return np.inf if true is None else float(np.linalg.norm(transform_points(found - true, points), axis=1).max())


def main(data: Path, seed: int) -> None:
    rng, errors_mm, seconds = np.random.default_rng(seed), defaultdict(list), defaultdict(list)
    for trials in (real_pair, other_patients):
        for kind, planning, scan, region, true in trials(data, rng):
            started = time.process_time()
            try:
                found = register_gland(planning, scan, region).planning_to_scan
                errors_mm[kind].append(worst_error_mm(region, found, true))
            except InputError:
                pass
            seconds[kind].append(time.process_time() - started)
    rows = []
    for kind, times in seconds.items():
        errors = np.array(errors_mm[kind])
        counts = np.sum(errors <= WRONG_MM), len(times) - len(errors), np.sum(errors > WRONG_MM)
        sizes = f"{np.median(errors):.2f}, {errors.max():.2f}" if len(errors) else ""
        rows.append([kind, *map(str, counts), sizes, f"{np.median(times):.2f}"])
    print(columns(["Trial", "Found", "Refused", "Over 3 mm off", "Error: median, most (mm)", "CPU (s)"], rows))


if __name__ == "__main__":
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
