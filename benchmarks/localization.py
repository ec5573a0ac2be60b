"""Accuracy of needle localization: python benchmarks/localization.py DATA [--unet MODEL] [--released CHECKOUT]"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import numpy as np
from localization_baselines import line_filter, without_refiner
from localization_cases import as_scanned_earlier, plain_void, real_cases, with_old_track
from localization_released import OtherCheckout
from scipy import stats

from needlekit.arrays import unit
from needlekit.cli.output import columns
from needlekit.intensity import scale_intensity
from needlekit.localization.cases import Label, LabelledScan
from needlekit.localization.model import load_model
from needlekit.localization.outputs import describe, segment
from needlekit.localization.pipeline import is_reported, localize
from needlekit.localization.results import REPORTED, SURE, FoundNeedle, Hint
from needlekit.localization.scoring import Miss, dice, is_right, miss
from needlekit.localization.simulate import random_case
from needlekit.localization.simulation.backgrounds import change_contrast
from needlekit.localization.simulation.patients import files_of
from needlekit.volume import Volume, read_volume

Method = Callable[[Volume], list[FoundNeedle]]
Finder = Callable[..., list[FoundNeedle]]
"""From a volume, and perhaps a hint, to every candidate at any confidence."""
NOT_FOUND = Miss(np.inf, np.inf, False)
# Hole (J, -4) of the template, from the frame's origin at (-5.4, 23.8, -117.4), to a depth of 123 mm.
HOLE = Hint(np.array([[14.6, 3.8, -87.4], [14.6, 3.8, 35.6]]))


def finder_with(model: Path | None) -> Finder:
    return cache(partial(localize, model=model, min_confidence=0))


def reported(find: Finder, volume: Volume, *hint: Hint | None) -> list[FoundNeedle]:
    return [needle for needle in find(volume, *hint) if is_reported(needle)]


def first_miss(name: str, needles: list[FoundNeedle], label: Label) -> Miss:
    """A pipeline is judged on its surest needle, and a baseline on the better end of its one object."""
    judged = needles[:1] if name.endswith("pipeline") else needles
    return min((miss(needle, label) for needle in judged), key=lambda result: result.tip_mm, default=NOT_FOUND)


def summary(name: str, misses: list[Miss]) -> list[str]:
    """A needle that was not found counts in the medians, as an infinite error."""
    tip_mm, degrees = np.median([[result.tip_mm, result.axis_degrees] for result in misses], 0)
    return [name, f"{sum(result.right for result in misses)} of {len(misses)}", f"{tip_mm:.2f}", f"{degrees:.2f}"]


def show(title: str, rows: list[list[str]]) -> None:
    print(f"\n{title}\n" + columns(["", "Within 5 mm", "Median tip (mm)", "Median axis (°)"], rows), flush=True)


def real_scans(data: Path, methods: dict[str, Method], find: Finder) -> None:
    cases = real_cases(data)
    labels = {file: case.needles[0] for file, (case, _) in cases.items()}
    volumes = {file: case.volume for file, (case, _) in cases.items()}
    clear = [file for file, (_, is_clear) in cases.items() if is_clear]
    table = [
        summary(name, [first_miss(name, run(volumes[file]), labels[file]) for file in clear])
        for name, run in methods.items()
    ]
    show("Real scans marked clear, no hint (development set, model-labelled)", table)

    groups = {
        "clear, with a guide": [file for file in clear if file.startswith("p")],
        "clear, no guide": [file for file in clear if not file.startswith("p")],
        "less clear, with a guide": [file for file in labels if file.startswith("p") and file not in clear],
    }
    found = {file: reported(find, volumes[file]) for group in groups.values() for file in group}
    show(
        "By kind",
        [summary(kind, [first_miss("pipeline", found[f], labels[f]) for f in group]) for kind, group in groups.items()],
    )
    print(
        "Tip errors in the clear scans (mm):",
        *(f"{first_miss('pipeline', found[f], labels[f]).tip_mm:.1f}" for f in clear),
    )
    wrong = [needle for file, needles in found.items() for needle in needles if not is_right(needle, [labels[file]])]
    print(f"Wrong needles in these {len(found)} scans: {len(wrong)}, of which {sum(n.sure for n in wrong)} were sure")

    print("\nTransperineal case (real)")
    label = labels["../transperineal-case/3_needle_t2.nrrd"]
    planning = Hint(planning=read_volume(data / "transperineal-case" / "2_planning_t2.nrrd"))
    for file, more in (("3_needle_t2.nrrd", [("the planning scan", planning)]), ("2_planning_t2.nrrd", [])):
        for name, hint in (("hole (J, -4)", HOLE), ("no hint", None), *more):
            needles = reported(find, read_volume(data / "transperineal-case" / file), hint)
            texts = [f"{describe(needle)} {miss(needle, label).tip_mm:.1f} mm from the label." for needle in needles]
            print(f"{file}, {name}: {' '.join(texts) or 'none'}")


def tally(
    title: str, cases: Iterable[LabelledScan], find: Finder, hint_for: Callable[[LabelledScan], Hint] | None = None
) -> None:
    counts, errors_mm = Counter[str](), []
    for case in cases:
        label = case.needles[0]
        needles = reported(find, case.volume, hint_for(case)) if hint_for else reported(find, case.volume)
        errors_mm.append(first_miss("pipeline", needles, label).tip_mm)
        counts["scans"] += 1
        for needle in needles[:1]:
            counts["right"] += (right := is_right(needle, [label]))
            counts["right and sure"] += right and needle.sure
            counts["two tips shown"] += needle.other_tip_ras is not None
            counts["a tip shown is right"] += right or is_right(needle.with_other_tip(), [label])
        counts["sure and wrong"] += sum(needle.sure and not is_right(needle, [label]) for needle in needles)
    print(f"{title}: {dict(counts)}; median {np.median(errors_mm):.2f} mm", flush=True)


def earlier_path(case: LabelledScan) -> Hint:
    """An earlier needle went the same way, to the end of the track or, if there is none, just as deep."""
    label = case.needles[0]
    back, tip = label.path_ras[[0, -1]]
    return Hint(earlier_paths_ras=[np.array([back, tip + label.track_mm * unit(tip - back)])])


def tracks_and_voids(data: Path, unseen: list[Volume], find: Finder, takes_hints: bool) -> None:
    rng = np.random.default_rng(11)
    clear = [case for case, is_clear in real_cases(data).values() if is_clear]
    print()
    tally("Real clear scans with an old track", (with_old_track(case, rng) for case in clear * 3), find)
    axial = [volume for volume in unseen if abs(unit(volume.ijk_to_ras[:3, 2])[2]) > 0.8]
    plain = [plain_void(volume, rng) for volume in axial * 2]
    tally("Plain voids across axial slices", plain, find)
    tracked = [with_old_track(plain_void(volume, rng), rng) for volume in axial]
    tally("Plain voids with an old track", tracked, find)
    if takes_hints:
        tally("Plain voids with an old track, told the earlier path", tracked, find, earlier_path)
        tally("Plain voids that follow an earlier path to its end, told of it", plain, find, earlier_path)


def with_planning_scans(unseen: list[Volume], cases: list[LabelledScan], find: Finder) -> None:
    """Each case was made from the volumes in turn."""
    rng = np.random.default_rng(5)
    hints = [Hint(planning=as_scanned_earlier(volume, rng)) for volume in unseen]
    hint_for = dict(zip(cases, cycle(hints))).__getitem__
    print("\nThe planning scan is the same scan moved a little, in another contrast and with noise of its own")
    tally("Simulated needles, without it", cases, find)
    tally("Simulated needles, with it", cases, find, hint_for)
    for name, found in (("without", map(find, unseen)), ("with", map(find, unseen, hints))):
        surest = [max((needle.either_confidence for needle in needles), default=0) for needles in found]
        print(
            f"Needle-free volumes, {name} it: a false needle in {sum(one >= REPORTED for one in surest)} of "
            f"{len(surest)}; the surest candidate's confidence has a mean of {np.mean(surest):.3f}"
        )


def simulated(cases: list[LabelledScan], methods: dict[str, Method], find: Finder) -> list[tuple[float, bool]]:
    results = {name: [run(case.volume) for case in cases] for name, run in methods.items()}
    misses = {
        name: [first_miss(name, needles, case.needles[0]) for needles, case in zip(found, cases, strict=True)]
        for name, found in results.items()
    }
    show("Simulated needles in unseen patients, no guide, any direction", [summary(*pair) for pair in misses.items()])
    traced = sum(any(is_right(n, case.needles) for n in find(case.volume)) for case in cases)
    print(f"Swin pipeline: the right needle was a candidate, at any confidence, in {traced}")
    errors = np.median([[m.tip_mm, m.axis_degrees] for m in misses["Swin pipeline"] if m.right], 0)
    print("Swin pipeline: among those found, median tip {:.2f} mm and axis {:.2f}°".format(*errors))
    ours = np.minimum([result.tip_mm for result in misses["Swin pipeline"]], 100)
    for name in list(methods)[1:]:
        theirs = np.minimum([result.tip_mm for result in misses[name]], 100)
        print(f"Tip error against {name}: Wilcoxon p = {stats.wilcoxon(ours, theirs).pvalue:.2g}")
    for name in (name for name in methods if name.endswith("pipeline")):
        pairs = list(zip(results[name], cases, strict=True))
        overlap = np.median([dice(segment(case.volume, needles).voxels, case.mask) for needles, case in pairs])
        wrong = [needle for needles, case in pairs for needle in needles if not is_right(needle, case.needles)]
        print(
            f"{name}: median Dice {overlap:.2f}; {len(wrong)} wrong needles, {sum(n.sure for n in wrong)} of them sure"
        )
    return [(needle.confidence, is_right(needle, case.needles)) for case in cases for needle in find(case.volume)]


def needle_free(volumes: list[Volume], methods: dict[str, Method], find: Finder) -> list[tuple[float, bool]]:
    rng = np.random.default_rng(1)
    scaled = [scale_intensity(volume) for volume in volumes]
    sets = {
        "as scanned": volumes,
        "with changed contrast": [Volume(change_contrast(v.voxels, rng), v.ijk_to_ras) for v in scaled],
        "cut to a 5-slice slab": [
            Volume(v.voxels[k : k + 5], v.ijk_to_ras) for v in scaled for k in [len(v.voxels) // 2 - 2]
        ],
    }
    print("\nNeedle-free volumes of unseen patients: no needle reported in")
    rows = [
        [name, *(f"{sum(not run(volume) for volume in group)} of {len(group)}" for group in sets.values())]
        for name, run in methods.items()
    ]
    print(columns(["", *sets], rows))
    everything = [volume for group in sets.values() for volume in group]
    return [(n.confidence, False) for volume in everything for n in find(volume)]


def reliability(outcomes: list[tuple[float, bool]]) -> None:
    confidence, right = np.array(outcomes).T
    edges = [0, 0.2, REPORTED, 0.8, SURE, 1]
    bins = np.digitize(confidence, edges) - 1
    rows = [
        [
            f"{edges[n]} to {edges[n + 1]}",
            f"{confidence[bins == n].mean():.2f}",
            f"{right[bins == n].sum():.0f} of {(bins == n).sum()}",
        ]
        for n in np.unique(bins)
    ]
    print("\nEvery candidate in the unseen patients\n" + columns(["Confidence", "Mean", "Right"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--unet", type=Path, help="a model from needlekit train --simulated --unet")
    parser.add_argument("--released", type=Path, help="score the finder of this checkout of 68797d0 instead")
    parser.add_argument("--patients", choices=["test", "calibration"], default="test")
    parser.add_argument("--needles", type=int, default=84)
    parser.add_argument("--no-baselines", action="store_true")
    args = parser.parse_args()
    find = cache(OtherCheckout(args.released).candidates) if args.released else finder_with(args.model)
    methods: dict[str, Method] = {"Swin pipeline": partial(reported, find)}
    if args.unet:
        methods["UNet pipeline"] = partial(reported, finder_with(args.unet))
    if not (args.no_baselines or args.released):
        methods |= {
            "Swin without the 2D stage": partial(without_refiner, model=load_model(args.model)),
            "Line filter": line_filter,
        }

    real_scans(args.data, methods, find)
    folders = [args.data / "backgrounds", args.data / "prostates"]
    unseen = [read_volume(path) for path in files_of(folders, args.patients)]
    tracks_and_voids(args.data, unseen, find, takes_hints=not args.released)
    cases = [random_case(unseen[seed % len(unseen)], np.random.default_rng([7, seed])) for seed in range(args.needles)]
    reliability(simulated(cases, methods, find) + needle_free(unseen, methods, find))
    if not args.released:
        with_planning_scans(unseen, cases, find)


if __name__ == "__main__":
    main()
