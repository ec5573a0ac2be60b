"""Learned bending on real tracks: the shipped model on patients that had no part in making or choosing it.

python benchmarks/bending_electrodes.py DATA          score the shipped model
python benchmarks/bending_electrodes.py DATA --ship   make it again first
"""

import argparse
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.model import SHIPPED, load_model, save_model
from needlekit.bending.rollout import STRAIGHT
from needlekit.bending.summary import SCORE_HEADER, overview, score_rows
from needlekit.bending.training import evaluate, train
from needlekit.bending.trials import LAST_20, TrainingPatient
from needlekit.bending.validation import TRACK
from needlekit.cli.output import columns
from needlekit.tracks import by_case, read_tracks


def is_set_aside(case: str) -> bool:
    return hashlib.sha256(case.encode()).digest()[0] % 3 == 0


def read(path: Path) -> list[TrainingPatient]:
    return [TrainingPatient(name, tracks) for name, tracks in by_case(read_tracks(path)).items()]


def ratio_interval(errors_mm: Array, straight_mm: Array, cases: Array) -> Array:
    """95% interval of the ratio of mean errors, by resampling patients."""
    sums = np.array([[errors_mm[cases == case].sum(), straight_mm[cases == case].sum()] for case in np.unique(cases)])
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(10_000, len(sums)))].sum(axis=1)
    return np.percentile(drawn[:, 0] / drawn[:, 1], [2.5, 97.5])


def ship(cases: list[TrainingPatient], aside: list[TrainingPatient]) -> None:
    """The method was chosen on `cases`, so its validation there flatters it. It carries the other test too."""
    model = train(cases)
    errors_mm = {score.method: score.tip_error_mm for score in evaluate(model, aside)[0] if score.test == LAST_20}
    remark = (
        f"On {len(aside)} other patients, the last 20 mm were missed by {errors_mm[model.defaults[TRACK]]:.2f} mm, "
        f"against {errors_mm[STRAIGHT]:.2f} mm for the straight line."
    )
    save_model(SHIPPED, replace(model, remark=remark))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds electrodes/ and insertions/")
    parser.add_argument("--ship", action="store_true", help="train the shipped model again")
    args = parser.parse_args()
    cases = read(args.data / "electrodes" / "tracks.csv")
    aside = [case for case in cases if is_set_aside(case.name)]
    if args.ship:
        ship([case for case in cases if case not in aside], aside)
    model = load_model()
    print(*overview(model), columns(SCORE_HEADER, score_rows(model.scores)), sep="\n")

    scores, misses = evaluate(model, aside)
    print(f"\n{len(aside)} patients set aside", columns(SCORE_HEADER, score_rows(scores)), sep="\n")
    default, straight = misses[model.defaults[TRACK]], misses[STRAIGHT]
    tips = (default.test == LAST_20) & default.is_tip
    errors_mm, straight_mm = default.error_mm[tips], straight.error_mm[tips]
    low, high = ratio_interval(errors_mm, straight_mm, default.case[tips])
    print(
        f"Last 20 mm (a mean of {default.distance_mm[tips].mean():.1f}), default against straight: "
        f"ratio {errors_mm.mean() / straight_mm.mean():.3f} (95%: {low:.2f} to {high:.2f}), "
        f"medians {np.median(errors_mm):.2f} and {np.median(straight_mm):.2f} mm, "
        f"closer on {np.mean(errors_mm < straight_mm):.0%} of tracks"
    )
    scores = [score for score in train(cases, []).scores if score.test == LAST_20]
    print(f"\nAll {len(cases)} patients in 5 folds, most of whom had a part in choosing the method")
    print(columns(SCORE_HEADER, score_rows(scores)))
    scores, _ = evaluate(model, read(args.data / "insertions" / "tracks.csv"))
    print("\nNeedles in wax, with the same model", columns(SCORE_HEADER, score_rows(scores)), sep="\n")


if __name__ == "__main__":
    main()
