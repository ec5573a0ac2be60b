"""How soon a change at a simulated site is noticed, and how long learning takes.

    python benchmarks/site_changes.py [--sites 30] [--seed 1]

Each site has 20 patients, then a change, then 5 and 10 more. Half of the error is shared. The bands are for a new
patient's first needle, and are held against where 400 simulated needles of the changed site end.
"""

import argparse
import cmath
import time
from dataclasses import replace

import numpy as np
from procedure_gain import HISTORY, history
from simulated_sites import GUN, PLACED, Errors, Patient, Site

from needlekit.cli.output import columns
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import SiteModel
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.site.learning import learn_site

CHANGES = {
    "None": (0, 1),
    "A bias of 5 mm": (5, 1),
    "A bias of 8 mm": (8, 1),
    "A bias of 10 mm": (10, 1),
    "Twice the scatter": (0, 2),
}
DISTANCE_MM = 110


def band(model: SiteModel, site: Site) -> tuple[float, float]:
    """The radius that should hold 95% of first needles, and the share that it does hold."""
    patient, line, rng = Patient([0], site), PLACED.line("E,0"), np.random.default_rng(0)
    belief = Belief(Case(PLACED, settings=PlanSettings(site=model), gun=GUN, skin_mm=patient.skin_mm))
    tips_ras = belief.ends_ras(line, line.length_mm + DISTANCE_MM, 0.0)
    tips_mm = (tips_ras - line.exit_ras)[:, :2] @ [1, 1j]
    radius_mm = np.quantile(np.abs(tips_mm - tips_mm.mean()), 0.95)
    true_mm = patient.offsets_mm(Errors(rng, 400, True), Errors(rng, 400, False), np.array([DISTANCE_MM]), 0.0)
    return float(radius_mm), float(np.mean(np.abs(true_mm - tips_mm.mean()) < radius_mm))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    usual, rows = Site(0.5), []
    earlier = [history([args.seed, number, 0], usual, HISTORY) for number in range(args.sites)]
    for name, (bias_mm, size) in CHANGES.items():
        results = []
        for number, before in enumerate(earlier):
            changed = replace(usual, bias_mm=bias_mm * cmath.exp(1j * number), size=size)
            after = history([args.seed, number, 1], changed, 10)
            five, ten = (learn_site(before + after[:count]) for count in (5, 10))
            results.append([five.learned[0].has_changed, ten.learned[0].has_changed, *band(five, changed)])
        by_five, by_ten, radius_mm, held = np.mean(results, axis=0)
        rows.append([name, f"{by_five:.0%}", f"{by_ten:.0%}", f"{radius_mm:.1f}", f"{held:.0%}"])
    print(columns(["Change", "Noticed after 5", "After 10", "Radius after 5 (mm)", "It holds"], rows))

    logged = history([args.seed, args.sites], usual, 200)
    started = time.perf_counter()
    learn_site(logged)
    needles = sum(len(patient.needles) for patient in logged)
    print(f"Learning from 200 patients and their {needles} needles takes {time.perf_counter() - started:.1f} s.")


if __name__ == "__main__":
    main()
