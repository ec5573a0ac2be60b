"""Learned bending on generated anatomies, where the images carry signal. It shows the method, not clinical accuracy.

python benchmarks/bending_generated.py           accuracy on new anatomies, at two strengths of their pull
python benchmarks/bending_generated.py --speed   the time to train on 300 tracks with the forest
"""

import argparse
import functools
import time
from dataclasses import replace

import numpy as np

from needlekit.bending.generated import generate_cases
from needlekit.bending.images import CaseImages
from needlekit.bending.rollout import STRAIGHT
from needlekit.bending.summary import EFFECT_HEADER, SCORE_HEADER, effect_rows, overview, score_rows
from needlekit.bending.training import evaluate, train
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import Misses
from needlekit.cli.output import columns

DISTANCES_MM = (25, 50, 75, 100)
SITE_CASES, SITES = 30, 100


def cones_of_other_sites(misses: Misses) -> None:
    """A site calibrates its cone once, so the luck of its cases matters as well as the mean."""
    rng, cases, coverages = np.random.default_rng(0), np.unique(misses.case), []
    for _ in range(SITES):
        own = np.isin(misses.case, rng.permutation(cases)[:SITE_CASES])
        tips = (misses.test == PLAN) & misses.is_tip & ~own
        radii_mm = misses.cone(PLAN, own).radius_mm(misses.spreads[tips], misses.distance_mm[tips])
        coverages.append(np.mean(misses.error_mm[tips] <= radii_mm))
    low, high = np.quantile(coverages, [0.05, 0.95])
    print(f"The default's cone of a plan, calibrated {SITES} times on {SITE_CASES} of these and scored on the rest:")
    print(f"mean {np.mean(coverages):.1%}, 5th to 95th percentile {low:.1%} to {high:.1%}")


def accuracy(strength: float, kinds: list[str] | None, anatomies: int) -> None:
    print(f"\nStrength {strength:g}")
    model = train(generate_cases(SITE_CASES, seed=11, anatomy_bends=strength), kinds)
    print(*overview(model), columns(EFFECT_HEADER, effect_rows(model)), sep="\n")
    scores, misses = evaluate(model, generate_cases(anatomies, seed=12, anatomy_bends=strength))
    print(f"\n{anatomies} new anatomies", columns(SCORE_HEADER, score_rows(scores)), sep="\n")
    if anatomies >= 2 * SITE_CASES:
        cones_of_other_sites(misses[model.defaults[PLAN]])

    # The same insertions with the anatomy's pull switched off: what is left is what no image could predict.
    inert = replace(model, methods={STRAIGHT: model.methods[STRAIGHT]})
    unbent = [replace(case, load_images=CaseImages) for case in generate_cases(anatomies, seed=12, anatomy_bends=0)]
    floors, unexplained = evaluate(inert, unbent)
    print("Unpredictable part:", ", ".join(f"{floor.test} {floor.tip_error_mm:.2f} mm" for floor in floors))
    rows = []
    for name, own in (misses | {"unpredictable part": unexplained[STRAIGHT]}).items():
        near = [(own.test == PLAN) & (np.abs(own.distance_mm - distance_mm) <= 1.75) for distance_mm in DISTANCES_MM]
        rows.append([name, *(f"{own.error_mm[rows].mean():.2f}" for rows in near)])
    print("\nMean error (mm) along the rollout from the plan")
    print(columns(["Method", *(f"{distance_mm} mm" for distance_mm in DISTANCES_MM)], rows))


def speed() -> None:
    cases = [replace(case, load_images=functools.cache(case.load_images)) for case in generate_cases(30, seed=3)]
    for case in cases:
        case.load_images()
    started, cpu = time.perf_counter(), time.process_time()
    train(cases, ["forest"])
    print(f"300 tracks of 105 mm, forest, 5 folds and the final fit: {time.perf_counter() - started:.1f} s", end="")
    print(f" ({time.process_time() - cpu:.1f} core-seconds)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--strength", type=float, nargs="+", default=[0.5, 1.0], help="scales the anatomy's pull")
    parser.add_argument("--anatomies", type=int, default=120, help="to score on, with 10 tracks each")
    parser.add_argument("--models", nargs="+")
    args = parser.parse_args()
    if args.speed:
        speed()
    else:
        for strength in args.strength:
            accuracy(strength, args.models, args.anatomies)


if __name__ == "__main__":
    main()
