"""Live tracking on simulated insertions with breathing motion: python benchmarks/tracking.py DATA [--tuning]

The anatomy is that of the held-out patients, or with --tuning of as many others. A needle goes in about 45 mm, from
10 mm inside the scanned tissue or 35 mm short of the target. It comes back about 25 mm along its own track, and is then
taken out of the plane, and out of the patient. The planes follow the tracker's tip.
Noise is 3 to 8% of the gland's signal.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.held_out import TEST_PATIENTS
from needlekit.intensity import scale_intensity
from needlekit.localization.grids import inside, slices_first
from needlekit.localization.simulation.needles import random_acquisition, random_metal, visible
from needlekit.localization.simulation.rods import Rod
from needlekit.localization.tracking.simulate import LiveSequence, breath
from needlekit.localization.tracking.tracker import Tip, Tracker
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.volume import Volume, read_volume

LAYOUTS = {"one slice": (1, 1, 5.0), "slab": (1, 5, 3.0), "two planes": (2, 1, 5.0)}
"""The number of planes, and each one's number of slices and their thickness."""
FRAME_SECONDS, SUPERIOR = 0.5, np.array([0.0, 0, 1])
BREATH_RAS = np.array([0.5, 2.0, 5.0])


def insertion(body: Volume, target_ras: Array, is_along_b0: bool, layout: str, seed: int) -> dict[str, list[float]]:
    rng = np.random.default_rng(seed)
    direction = unit(SUPERIOR + rng.normal(0, 0.08, 3) if is_along_b0 else [rng.normal(), -1, rng.uniform(0, 0.5)])
    acquisition = random_acquisition(rng, SUPERIOR, "gradient echo" if rng.random() < 0.5 else "balanced SSFP")
    planes, slices, slice_mm = LAYOUTS[layout]
    sequence = LiveSequence(random_metal(rng), acquisition, rng.uniform(1, 1.6), slice_mm, slices, pixels=112)
    sequence = replace(sequence, metal=visible(sequence.metal, acquisition), noise=rng.uniform(0.03, 0.08))
    line_mm = np.arange(-45.0, 45)
    scanned_mm = line_mm[inside(body, target_ras + line_mm[:, None] * direction)]
    depths_mm = np.cumsum([0, *rng.uniform(0, 5, 18), *-rng.uniform(0, 5, 10)])
    depths_mm = np.minimum(scanned_mm[0] + 10 + np.maximum(depths_mm, 0), scanned_mm[-1] - 8)
    aim = Tip(target_ras + depths_mm[0] * direction, direction)
    tracker = Tracker(Tip(target_ras, direction), aim)
    results: dict[str, list[float]] = {"error": [], "seconds": [], "no needle": [], "out of plane": [], "search": []}

    def look(needle: Rod | None, shift_ras: Array, track_mm: float = 0) -> tuple[Tip | None, Array | None, float]:
        poses = list(scan_planes(aim).values())[:planes]
        images, tips = zip(
            *(sequence.scan(body, pose, needle, shift_ras, rng, track_mm) for pose in poses), strict=True
        )
        started = time.process_time()
        tip, seconds = tracker.update(images), time.process_time() - started
        return tip, tips[0], seconds

    for index, depth_mm in enumerate(depths_mm):
        shift_ras = breath(index * FRAME_SECONDS) * BREATH_RAS
        needle = Rod(target_ras + depth_mm * direction + shift_ras, direction, 150)
        tip, true_ras, seconds = look(needle, shift_ras, depths_mm[: index + 1].max() - depth_mm)
        results["error"].append(float(np.linalg.norm(tip.ras - true_ras)) if tip else np.inf)
        results["seconds"].append(seconds)
        aim = tip or aim
    y, x, _ = (pose[:3, 2] for pose in scan_planes(aim).values())
    away = replace(needle, tip_mm=needle.tip_mm + (slices * slice_mm / 2 + 5) * (x * (planes > 1) + y))
    for name, rod in (("out of plane", away), ("no needle", None)):
        for _ in range(3):
            tip, _true_ras, seconds = look(rod, shift_ras)
            results[name].append(tip is not None)
            results["search"].append(seconds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    glands = sorted((args.data / "prostates").glob("*_gland.nrrd"))
    glands = [path for path in glands if path.name.startswith(TEST_PATIENTS) != args.tuning]
    runs: dict[tuple[str, bool], list[dict[str, list[float]]]] = {}
    for number, path in enumerate(glands[:: len(glands) // len(TEST_PATIENTS)][: len(TEST_PATIENTS)]):
        body = scale_intensity(slices_first(read_volume(path.with_name(path.name.replace("gland", "t2")))))
        gland = read_volume(path)
        gland_ras = gland.to_ras(np.argwhere(gland.voxels)[::20, ::-1])
        body = Volume(body.voxels / np.median(body.sample(gland_ras)), body.ijk_to_ras)
        target_ras = gland_ras.mean(0) + np.array([8 * (-1) ** number, 0, 5])
        for layout in LAYOUTS:
            for is_along_b0 in (True, False):
                run = insertion(body, target_ras, is_along_b0, layout, 2 * number + is_along_b0 + 100 * args.tuning)
                runs.setdefault((layout, is_along_b0), []).append(run)
    print("| Frames | Needle | Count | Within 2 mm | Lost | Over 5 mm off | Median, mm |", end="")
    print(" Tip given out of plane | With no needle | CPU ms, median and most |")
    for (layout, is_along_b0), each in runs.items():
        every = {name: np.concatenate([run[name] for run in each]) for name in each[0]}
        errors, found = every["error"], np.isfinite(every["error"])
        shares = (errors <= 2, ~found, found & (errors > 5))
        cells = [layout, "along B0" if is_along_b0 else "across B0", len(errors), *(f"{s.mean():.1%}" for s in shares)]
        cells += [f"{np.median(errors[found]):.2f}"]
        cells += [f"{every[name].sum()} of {len(every[name])}" for name in ("out of plane", "no needle")]
        cells += [f"{1e3 * np.median(every['seconds']):.0f}, {1e3 * max(*every['seconds'][1:], *every['search']):.0f}"]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
