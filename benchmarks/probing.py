"""Both probing methods on the same cases: accuracy, intervals, false alarms and real data.

python benchmarks/probing.py DATA [--checkpoints DIR] [--parts PART...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import probing_cases as cases

from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.probing import wording
from needlekit.probing.analysis import METHODS, Settings, analyse
from needlekit.probing.fem.checkpoints import remembered
from needlekit.probing.forward import Sheet, load_table
from needlekit.probing.measurements import Measurements, read_measurements
from needlekit.probing.results import Analysis, Interval
from needlekit.probing.scores import OutlineScores, score, voxel_places
from needlekit.probing.sharpness import GROUP_EDGES, PAPER_GROUP_SIZES, PAPER_PROBES_MM
from needlekit.probing.simulate import disturbance, grid_points, simulate

ROW_MM = np.column_stack([PAPER_PROBES_MM, 0 * PAPER_PROBES_MM])
# The step between points, the noise, and the trend.
CONDITIONS = {
    "2 mm, no noise": (1, 0.0, 0.0),
    "2 mm, 1% noise, trend": (1, 0.01, 0.05),
    "6 mm, 1% noise": (3, 0.01, 0.0),
    "6 mm, 3% noise": (3, 0.03, 0.0),
}


def on_row(forces: Array, condition: tuple[int, float, float], seed: int, settings: Settings) -> Analysis:
    step, noise, trend = condition
    disturbed = forces * disturbance(ROW_MM, noise, trend, np.random.default_rng(seed))
    return analyse(Measurements(ROW_MM[::step], disturbed[::step], 8.0, 2.0), settings)


def scored(analysis: Analysis, nodules: Array) -> OutlineScores:
    x, _, depth = np.moveaxis(voxel_places(analysis.probability), -1, 0)
    discs = [np.hypot(x - at, depth - top - size / 2) < size / 2 for at, _, top, size, _ in nodules]
    return score(analysis, np.any(discs, axis=0))


def holds(interval: Interval | None, truth: float) -> float:
    """An interval that was withheld counts as a miss."""
    return float(interval is not None and interval[0] <= truth <= interval[1])


def outcomes(nodules: Array, forces: Array, condition: tuple[int, float, float], settings: Settings) -> Array:
    """For each case: Dice, I1, I2, I3, the number found, and whether the intervals hold the depth and the diameter."""
    rows = []
    for seed, (nodule, profile) in enumerate(zip(nodules, forces, strict=True)):
        analysis = on_row(profile, condition, seed, settings)
        scores, held = scored(analysis, nodule[None]), [np.nan, np.nan]
        if analysis.found:
            nearest = min(
                analysis.found, key=lambda found: np.hypot(found.x_mm - nodule[0], found.depth_mm - nodule[2])
            )
            intervals = (nearest.depth_interval_mm, nearest.diameter_interval_mm)
            held = list(map(holds, intervals, nodule[2:4]))
        rows.append([scores.dice, scores.i1[0], scores.i2, scores.i3, len(analysis.found), *held])
    return np.array(rows, dtype=float)


def accuracy(args: argparse.Namespace) -> None:
    chosen = (cases.PAPER[:, 3] >= 6) & (cases.PAPER[:, 2] <= 14)
    sets = [
        ("paper", cases.PAPER, chosen, list(CONDITIONS)),
        ("any-contrast", cases.ANY_CONTRAST, np.full(len(cases.ANY_CONTRAST), True), list(CONDITIONS)[:2]),
    ]
    rows = []
    for name, nodules, among, conditions in sets:
        forces = cases.solved(name, args.checkpoints)[among]
        for condition in conditions:
            for method in METHODS:
                work = partial(outcomes, nodules[among], forces, CONDITIONS[condition], Settings(method, "2d"))
                dice, *_, found, depth, diameter = remembered(
                    args.checkpoints, f"outcomes-{name}-{condition}-{method}", work
                ).T
                shares = (f"{share:.0%}" for share in map(np.nanmean, (found > 0, found > 1, depth, diameter)))
                rows.append([name, condition, method, len(dice), f"{dice.mean():.3f}", *shares])
    print(columns(["Cases", "Condition", "Method", "n", "Dice", "Found", "Extra", "Depth held", "Diameter held"], rows))


def paper(args: argparse.Namespace) -> None:
    groups = load_table("groups")
    sizes = np.bincount(np.digitize(groups["sharpness"], GROUP_EDGES))
    print(f"Sharpness is relative height over width, times {groups['scale_mm']:.0f} mm.")
    print(f"Group sizes {sizes.tolist()}; the paper's {PAPER_GROUP_SIZES.tolist()}")
    forces, clean, rows = cases.solved("paper", args.checkpoints), CONDITIONS["2 mm, no noise"], []
    for method, threshold in (("paper", 0.25), ("paper", 0.5), ("paper", 0.75), ("posterior", 0.5)):
        work = partial(outcomes, cases.PAPER, forces, clean, Settings(method, "2d", threshold=threshold))
        results = remembered(args.checkpoints, f"outcomes-all-{method}-{threshold}", work)
        found = results[results[:, 4] > 0]
        spreads = (
            "{1:.2f} ({0:.2f} to {2:.2f})".format(*np.nanpercentile(found[:, index], (25, 50, 75)))
            for index in (1, 2, 3)
        )
        rows.append([method, threshold, len(found), *spreads, *(f"{share:.0%}" for share in found[:, 5:].mean(0))])
    print(
        columns(
            ["Method", "Threshold", "Found of 400", "I1 (quartiles)", "I2", "I3", "Depth held", "Diameter held"], rows
        )
    )
    for (name, nodules), profile in zip(cases.SEVERAL.items(), cases.solved("several", args.checkpoints), strict=True):
        for method in METHODS:
            analysis = on_row(profile, clean, 0, Settings(method, "2d"))
            print(
                f"Two nodules, {name}, {method}: found {len(analysis.found)}, Dice {scored(analysis, nodules).dice:.2f}"
            )


def solid(args: argparse.Namespace) -> None:
    """The default model, on forces from full 3D solves, each sphere at six places."""
    random, rows = np.random.default_rng(5), []
    for name, points_mm in (
        ("42 points, 6 mm", grid_points(7, 6, 6.0)),
        ("143 points, 3 mm", grid_points(13, 11, 3.0)),
    ):
        results, total = [], 0
        for (probe_mm, indentation_mm), (top, size, _), log_rise in cases.spheres(args.checkpoints):
            for place in random.uniform(-9, 9, (6, 2)):
                forces = np.exp(np.exp(log_rise(np.linalg.norm(points_mm - place, axis=1))))
                forces *= disturbance(points_mm, 0.01, 0.05, random)
                found, total = analyse(Measurements(points_mm, forces, indentation_mm, probe_mm)).found, total + 1
                for nodule in found[:1]:
                    pairs = ((nodule.depth_interval_mm, top), (nodule.diameter_interval_mm, size))
                    misses = (
                        np.linalg.norm(nodule.centre_mm[:2] - place),
                        nodule.depth_mm - top,
                        nodule.diameter_mm - size,
                    )
                    results.append([len(found) > 1, *(holds(*pair) for pair in pairs), *np.abs(misses)])
        shares = (f"{share:.0%}" for share in np.mean(results, axis=0)[:3])
        rows.append([name, f"{len(results)} of {total}", *shares, *np.median(results, axis=0)[3:].round(1)])
    print(
        columns(
            ["Grid", "Found", "Extra", "Depth held", "Diameter held", "Median mm off: x, y", "depth", "diameter"], rows
        )
    )


def beside(_args: argparse.Namespace) -> None:
    """Nodules from the 3D table that are not under the points: up to 9 mm from a row, or from a grid's edge."""
    for name, points_mm, lowest_y_mm in (
        ("a row", grid_points(19, 1, 2.0), -9),
        ("a grid", grid_points(13, 7, 3.0), 9),
    ):
        random, held = np.random.default_rng(0), []
        for seed in range(50):
            nodule = random.uniform((-10, lowest_y_mm, 0.5, 8, 2), (10, points_mm[:, 1].max() + 9, 7, 20, 5))
            for found in analyse(simulate(points_mm, [nodule], noise=0.005, seed=seed)).found[:1]:
                intervals = (found.y_interval_mm, found.depth_interval_mm, found.diameter_interval_mm)
                held.append(list(map(holds, intervals, nodule[1:4])))
        shares = ", ".join(f"{share:.0%}" for share in np.mean(held, axis=0))
        print(f"Beside {name}: {len(held)} of 50 found. The intervals hold y, depth and diameter in {shares}")


def table_error(args: argparse.Namespace) -> None:
    for name, nodules in (("paper", cases.PAPER), ("any-contrast", cases.ANY_CONTRAST)):
        fresh = np.expm1(np.log(cases.solved(name, args.checkpoints) / cases.solved("none", args.checkpoints)))
        errors = np.expm1(Sheet(ROW_MM).rise(nodules)) - fresh
        worst = (np.abs(errors).max(1) / fresh.max(1))[fresh.max(1) > 0.01]
        print(
            f"2D table, {errors.size} fresh solves ({name}): {np.sqrt(np.mean(errors**2)):.2%} of the force, rms. "
            f"Worst point, in peaks above 1%: median {np.median(worst):.1%} of the peak's height, "
            f"95th percentile {np.percentile(worst, 95):.1%}"
        )


def false_alarms(args: argparse.Namespace) -> None:
    plain, grid_mm = cases.solved("none", args.checkpoints)[0], grid_points(7, 6, 6.0)
    layouts: dict[str, Callable[[int, str], Analysis]] = {
        "row, 2 mm, 2D": lambda seed, method: on_row(plain, (1, 0.03, 0.1), seed, Settings(method, "2d")),
        "row, 6 mm, 2D": lambda seed, method: on_row(plain, (3, 0.03, 0.1), seed, Settings(method, "2d")),
        "42 points, 3D": lambda seed, method: analyse(
            simulate(grid_mm, [], noise=0.03, trend=0.1, seed=seed), Settings(method)
        ),
    }
    for name, run in layouts.items():
        alarms = {method: sum(bool(run(seed, method).found) for seed in range(2000, 2200)) for method in METHODS}
        print(f"False alarms in 200, {name}: {alarms}", flush=True)


def limits(_args: argparse.Namespace) -> None:
    """Nodules from the 3D table, of just the size that a nodule-free run of the same grid says would be found."""
    patchy = partial(simulate, probe_diameter_mm=6.3, indentation_mm=2.0, noise=0.02, patches=0.06)
    for name, points_mm, forces in (
        ("even tissue, 42 points", grid_points(7, 6, 6.0), simulate),
        ("patches of 6%, 143 points", grid_points(13, 11, 3.0), patchy),
    ):
        random, found = np.random.default_rng(3), []
        for seed in range(60):
            stated = analyse(forces(points_mm, [], seed=seed)).detectability
            assert stated is not None
            if len(levels := np.flatnonzero(np.isfinite(stated.everywhere_mm))):
                level, place = random.choice(levels), random.uniform((-18, -15), (18, 15))
                nodule = [*place, stated.depths_mm[level], stated.everywhere_mm[level], stated.contrast]
                analysis = analyse(forces(points_mm, [nodule], seed=seed + 100))
                found.append([bool(analysis.found), bool(analysis.nodules)])
        sure, named = np.sum(found, axis=0)
        print(f"Of {len(found)} nodules of the smallest detectable size, {name}: {sure} found, {named - sure} possible")


def real(args: argparse.Namespace) -> None:
    for path in sorted((args.data / "palpation").glob("*.csv")):
        measurements = read_measurements(path)
        analysis, peaks = (
            analyse(measurements, Settings(method, probe_diameter_mm=8 if "liver" in path.name else 6.3))
            for method in METHODS
        )
        print(f"\n{path.stem} (the paper's method finds {len(peaks.found)}): {wording.answer(analysis)}")
        print(columns(wording.NODULE_HEADER, wording.nodule_rows(analysis)), *wording.remarks(analysis), sep="\n")


PARTS = {part.__name__: part for part in (table_error, accuracy, paper, solid, beside, false_alarms, limits, real)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds palpation/")
    parser.add_argument("--checkpoints", type=Path, help="keeps solves, and outcomes-* until you delete them")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(f"\n== {part}", flush=True)
        PARTS[part](arguments)
