"""How long each step of a procedure takes to compute.

python benchmarks/procedure_speed.py [DATA_FOLDER]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from needlekit.cli.output import columns
from needlekit.planning.pelvis import demo_case
from needlekit.procedure.calibration import calibrate
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.procedure.gland import GlandRegion, register_gland
from needlekit.procedure.guidance import guide
from needlekit.procedure.gun import Gun
from needlekit.procedure.pose import rigid
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.procedure.zframe import register_frame
from needlekit.tracks import read_tracks
from needlekit.volume import Volume, read_volume

POSE = rigid(np.radians([1.5, -1, 2]), np.array([2.0, 1.0, -135.0]))


def finer(volume: Volume, factors: tuple[int, int, int]) -> Volume:
    voxels = volume.voxels
    for axis, factor in enumerate(factors):
        voxels = np.repeat(voxels, factor, axis=2 - axis)
    return Volume(voxels, volume.ijk_to_ras @ np.diag([*(1 / np.array(factors)), 1]))


def jobs(data: Path | None) -> dict[str, Callable[[], object]]:
    pelvis, placed, rng = demo_case(), PlacedTemplate(load_template(), POSE), np.random.default_rng(0)
    anatomy, large = pelvis.anatomy(), replace(pelvis, labels=finer(pelvis.labels, (4, 4, 2))).anatomy()
    case, lesion = Case(placed, anatomy, gun=Gun(confirmed=True)), segment_targets(anatomy, "Lesion")[0]

    def needles(count: int) -> Case:
        seen = []
        for hole in placed.template.index("F,-3") + rng.integers(0, 4, count):
            depths_mm = np.arange(40.0, 100)
            local = np.column_stack([np.outer(depths_mm, rng.normal([0.04, 0], 0.02)), depths_mm])
            seen.append(
                SeenNeedle(placed.template.labels[hole], 0.0, placed.exits_ras[hole] + local @ placed.axes_ras[hole])
            )
        return replace(case, needles=tuple(seen))

    frame = load_frame()
    timed: dict[str, Callable[[], object]] = {
        "Rank for a point, no segmentation": partial(guide, Case(placed), [Target("T", pelvis.target_ras)]),
        "Rank for a lesion, 10 segments": partial(guide, case, [lesion]),
        "The same at 604 x 540 x 236": partial(guide, replace(case, anatomy=large), [lesion]),
        "Rank for the whole peripheral zone": partial(guide, case, segment_targets(anatomy, "Peripheral zone")),
        "Rank by the bladder, with a safer aim": partial(guide, case, [Target("T", np.array([0, 5, 15.0]))]),
        "Learn from 1 needle, rank and advise": partial(guide, needles(1), [lesion], aimed_at=0),
        "Learn from 12 needles, rank and advise": partial(guide, needles(12), [lesion], aimed_at=0),
        "Learn from 40 needles, rank and advise": partial(guide, needles(40), [lesion], aimed_at=0),
        "Z-frame, generated, 640 x 448 x 70": partial(
            register_frame, finer(generate_frame_scan(frame, POSE), (4, 4, 5)), frame
        ),
    }
    if data:
        scans = [read_volume(path) for path in sorted((data / "transperineal-case").glob("*.nrrd"))]
        region = GlandRegion(np.array([-3.0, 25, 52]), np.array([25.0, 20, 22]))
        timed |= {
            "Z-frame, real, 256 x 256 x 20": partial(register_frame, scans[0], frame),
            "Gland, real": partial(register_gland, scans[1], scans[2], region),
            "Calibrate, 5 real tracks": partial(calibrate, read_tracks(data / "insertions/tracks.csv")[:5], 98),
        }
    return timed


if __name__ == "__main__":
    rows = []
    for name, job in jobs(Path(sys.argv[1]) if sys.argv[1:] else None).items():
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - started)
        rows.append([name, f"{np.median(seconds):.2f}"])
    print(columns(["Step", "Seconds (median of 3)"], rows))
