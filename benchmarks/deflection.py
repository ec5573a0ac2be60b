"""The engines against each other and PyNite; memory; the paper's Table 3; and two real cases.

python benchmarks/deflection.py [DATA_FOLDER]
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from needlekit.deflection import exact, reference
from needlekit.deflection.layers import Layer, deflect
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.priors import Prior
from needlekit.planning import summary
from needlekit.planning.pelvis import demo_case
from needlekit.planning.planner import plan_path
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.template import PlacedTemplate, load_template

REAL_CASES = {
    "ProstateX-0004": ({"zones_urethra.nrrd": {1: "PZ", 2: "TZ", 3: "urethra", 4: "stroma"}}, (28, -22, 30)),
    "ProstateX-0000": ({"zones_AI.nii.gz": {1: "PZ", 2: "TZ"}, "lesion.nii.gz": {3: "lesion"}}, (-28, -33.2, -38.4)),
}


def median_seconds(work: Callable[[], object], repeats: int = 9) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def peak_memory() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plan = ["plan", f"{folder}/pelvis.seg.nrrd", "--entry", 13, -4, -170, "--target", 13, -8, -2]
        for arguments in (["demo", "--no-slicer", "--out", folder], [*plan, "--samples", 100_000]):
            subprocess.run(
                [sys.executable, "-m", "needlekit.cli", *map(str, arguments)], check=True, capture_output=True
            )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"Peak memory of the whole process, 100,000 samples of 168 mm: {peak:.0f} MB")


def against_pynite() -> None:
    moduli_kpa = np.random.default_rng(0).uniform(0, 200, (120, 10_000))
    reference.insert(moduli_kpa[:2, :1], 2, Mechanics())
    started = time.perf_counter()
    truth = reference.insert(moduli_kpa[:, :1], 120, Mechanics())
    pynite_s = time.perf_counter() - started
    print(f"PyNite, one insertion of 120 mm: {pynite_s:.1f} s")
    for precision in (np.float64, np.float32):
        insert = partial(exact.insert, moduli_kpa.astype(precision), 120, Mechanics())
        seconds, error_mm = median_seconds(insert), np.abs(insert().shape_mm[..., :1] - truth.shape_mm).max()
        print(
            f"Exact in {precision.__name__}, 10,000 insertions: {seconds:.3f} s, {10_000 * pynite_s / seconds:,.0f}"
            f" times PyNite's rate, {error_mm:.0e} mm from it"
        )


def engines() -> None:
    case = demo_case()
    plan = partial(plan_path, case.anatomy(), case.entry_ras, case.target_ras)
    for changes in ({}, {"engine": "ffnn"}, {"samples": 100_000}, {"sampler": "mcmc"}):
        settings = replace(PlanSettings(), **changes)
        result = plan(settings)
        seconds = median_seconds(partial(plan, settings), 1 if settings.sampler == "mcmc" else 9)
        print(f"Whole plan on the pelvis, {changes}: {seconds:.3f} s. {summary.headline(result)} {result.method}")


def table_3() -> None:
    print("Tip offset at 100 mm, mean (width of the 95% interval), with an uncertain layer of 10 mm from this depth:")
    for background_kpa in (5, 50):
        soft, uncertain = Prior("truncated-normal", background_kpa, 0.5), Prior("truncated-normal", 100, 50)
        cases = {"none": [(100, soft)]} | {
            f"{at} mm": [(at, soft), (10, uncertain), (90 - at, soft)] for at in (20, 45, 70)
        }
        cases["45 mm, behind a stiff layer at 20"] = [
            (20, soft),
            (10, Prior("fixed", 100)),
            (15, soft),
            (10, uncertain),
            (45, soft),
        ]
        for name, layers in cases.items():
            result = deflect([Layer(*layer) for layer in layers])
            width_mm = result.upper_mm[-1] - result.lower_mm[-1]
            print(f"  in {background_kpa} kPa, {name}: {result.mean_mm[-1]:.1f} ({width_mm:.1f}) mm")


def template_misses() -> None:
    """A straight aim through a Brigham template, with the skin's distance not known and no segmentation."""
    placed = PlacedTemplate(load_template(), np.eye(4))
    belief, line = Belief(Case(placed)), placed.line("E,0")
    misses_mm = {
        f"{depth_mm} mm": np.linalg.norm(belief.ends_ras(line, depth_mm) - line.point_ras(depth_mm), axis=1)
        for depth_mm in (120, 130, 140, 150)
    }
    for name, each in (misses_mm | {"120 to 150 mm": np.concatenate([*misses_mm.values()])}).items():
        print(f"Through the template to {name}: median {np.median(each):.1f} mm, {np.mean(each > 15):.0%} beyond 15 mm")


def real_cases(data: Path) -> None:
    for patient, (files, target_ras) in REAL_CASES.items():
        anatomy = read_anatomy([data / "segmentations" / f"{patient}_{name}" for name in files], list(files.values()))
        for depth_mm, engine in ((90, "exact"), (90, "ffnn"), (160, "exact"), (160, "ffnn")):
            settings = replace(PlanSettings(), engine=engine)  # type: ignore[arg-type]
            plan = partial(plan_path, anatomy, np.subtract(target_ras, [0, 0, depth_mm]), target_ras, settings)
            print(f"{patient}, {depth_mm} mm: {summary.headline(plan())} {plan().method}")


if __name__ == "__main__":
    peak_memory()
    against_pynite()
    engines()
    table_3()
    template_misses()
    if len(sys.argv) > 1:
        real_cases(Path(sys.argv[1]))
