"""Live tracking on simulated insertions with breathing motion: python benchmarks/tracking.py DATA [--tuning]

The anatomy is that of the test patients, or with --tuning of 12 others whom the network has not seen. A needle goes
in about 45 mm, from 10 mm inside the scanned tissue or 35 mm short of the target. It comes back about 25 mm along its
own track, and is then taken out of the plane, and out of the patient. The planes follow the tracker's tip. Each frame
has noise of its own, of 3 to 8% of the gland's signal.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from localization_cases import real_cases

from needlekit.arrays import Array, unit
from needlekit.held_out import TEST_PATIENTS
from needlekit.intensity import scale_intensity
from needlekit.localization.grids import inside, slices_first
from needlekit.localization.simulation.needles import random_acquisition, random_metal, visible
from needlekit.localization.simulation.patients import CALIBRATION_PATIENTS
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.tracking.simulate import LiveSequence, breath
from needlekit.localization.tracking.tracker import Tip, Tracker, tip_on
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.volume import Volume, read_volume

LAYOUTS = {"one slice": (1, 1, 5.0), "slab": (1, 5, 3.0), "two planes": (2, 1, 5.0)}
"""The number of planes, and each one's number of slices and their thickness."""
FRAME_SECONDS, SUPERIOR = 0.5, np.array([0.0, 0, 1])
BREATH_RAS = np.array([0.5, 2.0, 5.0])
NEEDLES = {"along B0": (True, False), "across B0": (False, False), "along B0, deforming": (True, True)}
"""Whether it lies along B0, and whether the tissue deforms."""
DRAG_MM, DRAG_REACH_MM, WARP_MM, WARP_WAVE_MM = 3.0, 10.0, 2.0, 60.0


@dataclass(frozen=True, eq=False)
class Deformed:
    """A body that the needle drags along, and that the breath warps as well as moves."""

    body: Volume
    needle: Tip
    drag_mm: float
    warp_mm: float

    def sample(self, points_ras: Array, outside: float) -> Array:
        aside_mm = np.linalg.norm(np.cross(points_ras - self.needle.ras, self.needle.direction), axis=-1, keepdims=True)
        drag_ras = self.drag_mm * np.exp(-((aside_mm / DRAG_REACH_MM) ** 2)) * self.needle.direction
        warp_ras = self.warp_mm * np.sin(2 * np.pi / WARP_WAVE_MM * np.roll(points_ras, 1, -1))
        return self.body.sample(points_ras - drag_ras - warp_ras, outside)


def insertion(body: Volume, target_ras: Array, kind: str, layout: str, seed: int) -> dict[str, list[float]]:
    is_along_b0, is_deforming = NEEDLES[kind]
    rng = np.random.default_rng(seed + is_along_b0)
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
    planned = Tip(target_ras, direction)
    tissue: Any = body
    tracker = Tracker(planned, aim)
    results: dict[str, list[float]] = {"error": [], "seconds": [], "no needle": [], "out of plane": [], "search": []}

    def look(
        needle: SimulatedRod | None, shift_ras: Array, track_mm: float = 0
    ) -> tuple[Tip | None, Array | None, float]:
        poses = list(scan_planes(aim).values())[:planes]
        images, tips = zip(
            *(sequence.scan(tissue, pose, needle, shift_ras, rng, track_mm) for pose in poses), strict=True
        )
        started = time.process_time()
        tip, seconds = tracker.update(images), time.process_time() - started
        return tip, tips[0], seconds

    for index, depth_mm in enumerate(depths_mm):
        shift_ras = breath(index * FRAME_SECONDS) * BREATH_RAS
        if is_deforming:
            drag_mm = np.clip(depth_mm - depths_mm[max(index - 2, 0)], -DRAG_MM, DRAG_MM)
            tissue = Deformed(body, planned, drag_mm, breath(index * FRAME_SECONDS) * WARP_MM)
        needle = SimulatedRod(target_ras + depth_mm * direction + shift_ras, direction, 150)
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


def patients(data: Path, is_tuning: bool) -> Iterator[tuple[Volume, Array]]:
    """Each one's scan, in which the gland's signal is 1, and a target in the gland."""
    glands = sorted((data / "prostates").glob("*_gland.nrrd"))
    chosen = CALIBRATION_PATIENTS if is_tuning else TEST_PATIENTS
    for number, path in enumerate(each for each in glands if each.name.startswith(chosen)):
        body = scale_intensity(slices_first(read_volume(path.with_name(path.name.replace("gland", "t2")))))
        gland = read_volume(path)
        gland_ras = gland.to_ras(np.argwhere(gland.voxels)[::20, ::-1])
        body = Volume(body.voxels / np.median(body.sample(gland_ras)), body.ijk_to_ras)
        yield body, gland_ras.mean(0) + np.array([8 * (-1) ** number, 0, 5])


def real_stills(data: Path) -> list[float]:
    """The error in each real scan of a needle, taken as one frame whose tip was last seen 3 mm further back."""
    errors_mm = []
    for case, _is_clear in real_cases(data).values():
        true = tip_on(*case.needles[0].path_ras)
        tip = Tracker(last=replace(true, ras=true.ras - 3 * true.direction)).update([case.volume])
        errors_mm.append(float(np.linalg.norm(tip.ras - true.ras)) if tip else np.inf)
    return errors_mm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    runs: dict[tuple[str, str], list[dict[str, list[float]]]] = {}
    for number, (body, target_ras) in enumerate(patients(args.data, args.tuning)):
        for layout in LAYOUTS:
            for kind in NEEDLES:
                run = insertion(body, target_ras, kind, layout, 2 * number + 100 * args.tuning)
                runs.setdefault((layout, kind), []).append(run)
    print("| Frames | Needle | Within 2 mm | Lost | Over 5 mm off | Median, mm |", end="")
    print(" Tips out of plane | Tips with no needle | Median ms | Most ms |")
    for (layout, kind), each in runs.items():
        every = {name: np.concatenate([run[name] for run in each]) for name in each[0]}
        errors, found = every["error"], np.isfinite(every["error"])
        cells = [layout, kind, *(f"{share.mean():.1%}" for share in (errors <= 2, ~found, found & (errors > 5)))]
        cells += [f"{np.median(errors[found]):.2f}", every["out of plane"].sum(), every["no needle"].sum()]
        cells += [
            f"{1e3 * np.median(every['seconds']):.0f}",
            f"{1e3 * max(*every['seconds'][1:], *every['search']):.0f}",
        ]
        print("|", " | ".join(map(str, cells)), "|")
    print(f"A row has {len(errors)} frames, and {len(every['no needle'])} each out of plane and with no needle.")
    for (layout, kind), each in runs.items():
        print(f"{layout}, {kind}, frames missed by needle:", *(sum(np.array(run["error"]) > 2) for run in each))
    stills_mm = real_stills(args.data)
    print(f"Real scans: a tip in {np.isfinite(stills_mm).sum()} of {len(stills_mm)},", end=" ")
    print(f"off by a median of {np.median(stills_mm):.1f} mm and at most {max(stills_mm):.1f} mm.")


if __name__ == "__main__":
    main()
