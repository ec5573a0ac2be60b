"""The Z-frame, the gland and the prediction of insertions, on real data.

python benchmarks/procedure_real.py DATA_FOLDER
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from needlekit.arrays import transform_points
from needlekit.cli.output import columns
from needlekit.errors import InputError
from needlekit.procedure.calibration import calibrate
from needlekit.procedure.frame import load_frame
from needlekit.procedure.zframe import register_frame
from needlekit.registration.gland import GlandRegion, register_gland
from needlekit.registration.pose import rigid, turn_deg
from needlekit.tracks import Track, by_case, read_tracks
from needlekit.volume import Volume, read_volume

BASELINE = rigid(np.radians([-0.94, 0.25, 0.55]), np.array([-6.81, 17.54, -102.26]))
"""SlicerZFrameRegistration's pose for masked.nrrd."""
GLAND = GlandRegion(np.array([-3.0, 25.0, 52.0]), np.array([25.0, 20.0, 22.0]))
CUT_MM = 60


def frames(data: Path) -> None:
    for name in ("zframe/masked.nrrd", "transperineal-case/1_zframe.nrrd"):
        fit = register_frame(read_volume(data / name), load_frame())
        print(f"{name}: origin {fit.frame_to_ras[:3, 3].round(2)}, residual {fit.rms_mm:.2f} mm")
        if "masked" in name:
            error = np.linalg.inv(BASELINE) @ fit.frame_to_ras
            print(f"  from the baseline: {np.linalg.norm(error[:3, 3]):.2f} mm, {turn_deg(error):.2f}°")
    others = [data / "zframe/axial_tse.nrrd", *sorted((data / "backgrounds").glob("*.nrrd"))]
    refused = 0
    for path in others:
        try:
            register_frame(read_volume(path), load_frame())
        except InputError:
            refused += 1
    print(f"Scans without this frame that are refused: {refused} of {len(others)}")


def gland(data: Path) -> None:
    planning, scan = (read_volume(data / f"transperineal-case/{name}_t2.nrrd") for name in ("2_planning", "3_needle"))
    motion = register_gland(planning, scan, GLAND)
    print(f"\n{motion.sentence} Correlation {motion.match:.2f}.")
    rng, errors_mm = np.random.default_rng(0), []
    lesion_ras, centring = GLAND.centre_ras + np.array([12, -10, 0]), rigid(np.zeros(3), GLAND.centre_ras)
    for _ in range(20):
        added = centring @ rigid(np.radians(rng.uniform(-5, 5, 3)), rng.uniform(-10, 10, 3)) @ np.linalg.inv(centring)
        found = register_gland(planning, Volume(scan.voxels, added @ scan.ijk_to_ras), GLAND).planning_to_scan
        expected = added @ motion.planning_to_scan
        errors_mm.append(np.linalg.norm(transform_points(found, lesion_ras) - transform_points(expected, lesion_ras)))
    print(
        f"With 20 known motions added, a lesion is off by {np.median(errors_mm):.2f} mm, at most {max(errors_mm):.2f}."
    )
    matched, others = 0, sorted((data / "backgrounds").glob("*.nrrd"))
    for path in others:
        other = read_volume(path)
        onto_gland = rigid(np.zeros(3), GLAND.centre_ras - other.to_ras(np.array(other.voxels.shape[::-1]) / 2))
        try:
            register_gland(planning, Volume(other.voxels, onto_gland @ other.ijk_to_ras), GLAND)
            matched += 1
        except InputError:
            pass
    print(f"Other patients' scans that are wrongly matched: {matched} of {len(others)}\n")


def insertions(data: Path) -> None:
    results = defaultdict(list)
    for tracks in by_case(read_tracks(data / "insertions/tracks.csv")).values():
        for left_out in tracks:
            *tip_mm, depth_mm = left_out.points_mm[-1]
            whole = [track for track in tracks if track is not left_out]
            cut = [Track(track.case, track.name, track.points_mm[track.points_mm[:, 2] <= CUT_MM]) for track in whole]
            pooled = np.vstack([track.points_mm for track in cut])
            trials = [("one other; copy its tip", [track], track.points_mm[-1, :2]) for track in whole] + [
                ("four; average their tips", whole, np.mean([track.points_mm[-1, :2] for track in whole], axis=0)),
                ("four cut at 60 mm; fit a line", cut, [depth_mm, 1] @ np.polyfit(pooled[:, 2], pooled[:, :2], 1)),
            ]
            for name, known, naive_mm in trials:
                result = calibrate(known, depth_mm)
                misses_mm = np.linalg.norm(np.array([result.tip_mm, naive_mm, [0, 0]]) - tip_mm, axis=1)
                results[name].append([*misses_mm, result.tip95_mm])
    rows = []
    for name, each in results.items():
        ours, naive, straight, radii = np.transpose(each)
        means = [f"{values.mean():.3f}" for values in (ours, naive, straight)]
        error = f"{np.std(ours - naive) / np.sqrt(len(ours)):.3f}"
        rows.append(
            [name, *means, error, f"{np.sum(ours <= radii)} of {len(ours)}", f"{radii.mean():.1f}, {radii.max():.1f}"]
        )
    header = ["From; naive answer", "Miss (mm)", "Naive", "Straight", "SE of the gap", "In 95%", "Radius: mean, most"]
    print(columns(header, rows))


if __name__ == "__main__":
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    for part in (frames, gland, insertions):
        part(Path(sys.argv[1]))
