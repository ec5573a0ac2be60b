"""Checks of the finite-element models: mesh convergence, Hertz's contact, a second solver, and full 3D solves.

python benchmarks/probing_models.py [--checkpoints DIR] [--parts PART...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import probing_calculix as calculix
from probing_cases import solved_in_3d

from needlekit.cli.output import columns
from needlekit.probing.fem import material, models
from needlekit.probing.fem.checkpoints import remembered
from needlekit.probing.forward import HalfSpace

# Offset, depth, diameter and contrast.
DISCS = [(0, 2, 10, 2.5), (6, 6, 12, 2.5), (0, 14, 6, 2.5)]
# Probe diameter and indentation; then depth, diameter and contrast; then offsets.
SPHERES = [
    (6.3, 2.0, 2, 10, 2.5, (0, 3, 6, 9)),
    (6.3, 2.0, 1.5, 8, 100, (0, 2.5, 5, 8)),
    (6.3, 2.0, 6, 14, 10, (0, 5, 10)),
    (2.0, 8.0, 4, 12, 2.5, (0, 3, 6, 10)),
    (2.0, 8.0, 9, 16, 2.5, (0, 6, 12)),
    (2.0, 8.0, 7, 10, 30, (0, 4, 8)),
]


def convergence(_checkpoints: Path | None) -> None:
    rows = []
    for fineness in (0.7, 1.0, 1.5, 2.2):
        model = models.sheet(25, fineness)
        rises = (
            model.log_rise(model.share((x, top + size / 2), size), [contrast])[0] for x, top, size, contrast in DISCS
        )
        force_mn = model.plain.force * material.shear_modulus_kpa(calculix.TISSUE_MODULUS_KPA)
        rows.append([fineness, len(model.uniform), f"{force_mn:.2f}", *(f"{np.expm1(rise):.2%}" for rise in rises)])
    print(columns(["2D fineness", "Elements", "mN per mm", *map(str, DISCS)], rows))
    rows = []
    for fineness in (0.8, 1.0, 1.5):
        model = models.half_space(8.0, fineness)
        rises = (model.log_rise(model.share((0, top + 6), 12), [2.5])[0] for top in (4, 10))
        rows.append(
            [fineness, len(model.uniform), f"{model.plain.force:.2f}", *(f"{np.expm1(rise):.2%}" for rise in rises)]
        )
    print(columns(["3D fineness", "Elements", "Force / shear modulus", "12 mm sphere at 4 mm", "at 10 mm"], rows))


def hertz(_checkpoints: Path | None) -> None:
    exact = 8 / 3 / (1 - material.POISSON_RATIO) * 0.01**1.5
    for fineness in (1.0, 2.0):
        force = models.half_space(0.01, fineness).plain.force
        print(f"Indentation of 0.01 radii, fineness {fineness}: {force / exact - 1:+.2%} from Hertz's force")


def second_solver(checkpoints: Path | None) -> None:
    if not calculix.is_installed():
        print("Skipped: CalculiX (ccx) is not installed.")
        return
    model, coarse = models.sheet(25), models.sheet(25, 0.6)  # CalculiX has a node more on each edge.
    for x, top, size, contrast in [(0, 0, 0, 1.0), *DISCS[:2]]:
        share = model.share((x, top + size / 2), size)
        ours = model.plain.force * np.exp(model.log_rise(share, [contrast])[0])
        stiffness = coarse.stiffness(coarse.share((x, top + size / 2), size), contrast)
        solve = partial(calculix.sheet_force, coarse.body, stiffness, 8.0)
        theirs = float(
            remembered(checkpoints, f"calculix-{x}-{top}-{size}", partial(lambda run: np.array(run()), solve))
        )
        print(
            f"{(x, top, size, contrast)}: {ours:.3f} here, {theirs:.3f} in CalculiX ({ours / theirs - 1:+.1%})",
            flush=True,
        )


def full_3d(checkpoints: Path | None) -> None:
    for probe_mm, indentation_mm, top, size, contrast, offsets in SPHERES:
        case = (probe_mm, indentation_mm, top, size, contrast)
        full = np.expm1(
            remembered(checkpoints, "full-" + "-".join(map(str, case)), partial(solved_in_3d, *case, np.array(offsets)))
        )
        table = HalfSpace(np.column_stack([offsets, np.zeros(len(offsets))]), *case[:2])
        quick = np.expm1(table.rise(np.array([[0, 0, *case[2:]]]))[0])
        pairs = ", ".join(f"{x} mm {a:.1%}/{b:.1%}" for x, a, b in zip(offsets, quick, full, strict=True))
        print(f"{case}: table/full {pairs}; worst {np.abs(quick - full).max() / full[0]:.1%} of the peak", flush=True)


PARTS = {part.__name__: part for part in (convergence, hertz, second_solver, full_3d)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=Path, help="keeps finished solves")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(f"\n== {part}", flush=True)
        PARTS[part](arguments.checkpoints)
