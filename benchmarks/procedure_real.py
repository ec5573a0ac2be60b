"""The prediction of insertions, on real data.

python benchmarks/procedure_real.py DATA_FOLDER
"""

import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from needlekit.cli.output import columns
from needlekit.procedure.calibration import TrackModel, calibrate
from needlekit.site.learning import learn_site
from needlekit.site.needle_log import logged_tracks
from needlekit.tracks import Track, by_case, read_tracks

CUT_MM = 60


def insertions(data: Path) -> None:
    results = defaultdict(list)
    table = read_tracks(data / "insertions/tracks.csv")
    for phantom, tracks in by_case(table).items():
        site = learn_site(logged_tracks([track for track in table if track.case != phantom]))
        models = {"": TrackModel(), ", after the other phantoms": TrackModel(site=site)}
        for left_out in tracks:
            *tip_mm, depth_mm = left_out.points_mm[-1]
            whole = [track for track in tracks if track is not left_out]
            cut = [Track(track.case, track.name, track.points_mm[track.points_mm[:, 2] <= CUT_MM]) for track in whole]
            pooled = np.vstack([track.points_mm for track in cut])
            trials = [("one other; copy its tip", [track], track.points_mm[-1, :2]) for track in whole] + [
                ("four; average their tips", whole, np.mean([track.points_mm[-1, :2] for track in whole], axis=0)),
                ("four cut at 60 mm; fit a line", cut, [depth_mm, 1] @ np.polyfit(pooled[:, 2], pooled[:, :2], 1)),
            ]
            for (learning, model), (name, known, naive_mm) in product(models.items(), trials):
                result = calibrate(known, depth_mm, model)
                misses_mm = np.linalg.norm(np.array([result.tip_mm, naive_mm, [0, 0]]) - tip_mm, axis=1)
                results[name.replace(";", f"{learning};")].append([*misses_mm, result.tip95_mm])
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
    insertions(Path(sys.argv[1]))
