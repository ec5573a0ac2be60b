"""Insertions to a hit in simulated sites, before and after a site has learned, against other ways to aim.

    python benchmarks/procedure_gain.py [--sites 20] [--patients 20] [--seed 1] [--jobs 1]

Each site learns from 20 patients, and then every method meets the same new ones. See simulated_sites.py for the truth.
A count of insertions is corrected for luck: each insertion adds 2 × (hit − its true chance), which is 0 on average.
"""

import argparse
import cmath
import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from simulated_sites import GUN, PLACED, Outcome, Patient, Site, ToldTheTruth

from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.errors import InputError
from needlekit.planning.lines import GuideLine
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import SiteModel
from needlekit.procedure.advice import advise
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.ranking import rank_targets
from needlekit.site.learning import learn_site
from needlekit.site.needle_log import LoggedPatient, logged_needles

MOST_INSERTIONS, HISTORY, LUCK = 8, 20, 2.0
SHARES, BIASES_MM = (0.0, 0.5, 0.8), (0.0, 4.0)
NAIVE, NEVER, TRUTH, NEW, LEARNED = "Naive", "Never correcting", "Told the truth", "No history", "After 20 patients"


@dataclass(frozen=True)
class Choice:
    line: GuideLine
    depth_mm: float
    bevel_deg: float = 0.0
    stated: float = math.nan


Method = Callable[[Case, Patient], Choice]


def centred(line: GuideLine, patient: Patient, bevel_deg: float = 0.0) -> Choice:
    return Choice(line, round(line.depth_mm(patient.target.centre_ras) - GUN.notch_centre_mm), bevel_deg)


def never(_: Case, patient: Patient) -> Choice:
    return centred(PLACED.line_through(patient.target.centre_ras), patient)


def naive(case: Case, patient: Patient) -> Choice:
    """The nearest straight hole, corrected by the last miss."""
    if not case.needles:
        return never(case, patient)
    (shaft, tip), target_ras = case.needles[-1].path_ras, patient.target.centre_ras
    level_ras = tip + (tip - shaft) * (target_ras[2] - tip[2]) / (tip[2] - shaft[2])
    return centred(PLACED.line_through(target_ras - case.line_of(case.needles[-1]).offset_ras(level_ras)), patient)


def planned(case: Case, patient: Patient) -> Choice:
    aim = rank_targets(Belief(case), [patient.target], wanted_chance=0.01)[0].chosen
    return Choice(aim.line, aim.depth_mm, aim.bevel_deg or 0.0, aim.chance) if aim else never(case, patient)


def operate(
    patient: Patient, choose: Method, site: SiteModel | None = None
) -> tuple[Case, list[tuple[Choice, Outcome]]]:
    """Insert until a core hits."""
    case = Case(PLACED, settings=PlanSettings(site=site or SiteModel()), gun=GUN, skin_mm=patient.skin_mm)
    made: list[tuple[Choice, Outcome]] = []
    while not made or not (made[-1][1].is_hit or len(made) == MOST_INSERTIONS):
        choice = choose(case, patient)
        made.append((choice, patient.insert(len(made), choice.line, choice.depth_mm, choice.bevel_deg)))
        with suppress(InputError):  # A case refuses the rare needle that runs very steeply.
            case = replace(case, needles=(*case.needles, made[-1][1].needle))
    return case, made


def history(seed: list[int], site: Site, count: int) -> list[LoggedPatient]:
    """Patients from before the site had NeedleKit, aimed with the naive correction."""
    cases = (operate(Patient([*seed, number], site), naive)[0] for number in range(count))
    return [logged_needles(case, case.needles) for case in cases]


def run_site(seed: list[int], share: float, bias_mm: float, patients: int) -> dict[str, list[list[float]]]:
    """For each method the counts, and for the two that state chances: [needle's number, stated, true]."""
    site, truth = Site(share, bias_mm * cmath.exp(2j * math.pi * np.random.default_rng(seed).random())), ToldTheTruth()
    learned = learn_site(history([*seed, 0], site, HISTORY))

    def told(case: Case, patient: Patient) -> Choice:
        line, bevel_deg = truth.choose(patient, case.needles)
        return centred(line, patient, bevel_deg)

    methods = {NAIVE: naive, NEVER: never, TRUTH: told, NEW: planned, LEARNED: planned}
    results: dict[str, list[list[float]]] = defaultdict(list, used=[[learned.learned[0].is_used]])
    for number, (name, method) in product(range(patients), methods.items()):
        patient = Patient([*seed, 1, number], site)
        case, made = operate(patient, method, learned if name == LEARNED else None)
        luck = sum(outcome.is_hit - outcome.true_chance for _, outcome in made)
        results[name].append([len(made) + (not made[-1][1].is_hit) + LUCK * luck])
        results[f"{name} stated"] += [[min(n, 2), c.stated, o.true_chance] for n, (c, o) in enumerate(made)]
        if name == LEARNED and number % 4 == 0:
            first = made[0][1]
            results["in place"].append([advise(case, first.needle, patient.target).chance or 0.0, first.is_hit])
    return results


def against(counts: Array, baseline: Array) -> str:
    """Both are [site, patient]. Patients of one site share its model, so the interval is over sites."""
    gaps = (counts - baseline).mean(axis=1) / baseline.mean()
    return f"{gaps.mean():+.1%} ± {1.96 * gaps.std(ddof=1) / math.sqrt(len(gaps)):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"sites": 20, "patients": 20, "seed": 1, "jobs": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    means, gaps, chances, in_place = [], [], [], []
    pairs = [(NEW, NAIVE), (LEARNED, NAIVE), (LEARNED, NEVER), (LEARNED, TRUTH)]
    for bias_mm in BIASES_MM:
        pooled = defaultdict(list)
        for share in SHARES:
            with ProcessPoolExecutor(args.jobs) as pool:
                jobs = [pool.submit(run_site, [args.seed, n], share, bias_mm, args.patients) for n in range(args.sites)]
                sites = [job.result() for job in jobs]
            counts = {
                name: np.array([each[name] for each in sites])[..., 0] for name in (NAIVE, NEVER, TRUTH, NEW, LEARNED)
            }
            label = [f"{share:.0%}", f"{bias_mm:g} mm"]
            used = sum(each["used"][0][0] for each in sites)
            means.append([*label, *(f"{each.mean():.2f}" for each in counts.values()), f"{used} of {len(sites)}"])
            gaps.append([*label, *(against(counts[first], counts[second]) for first, second in pairs)])
            for name in (NEW, LEARNED):
                stated = np.concatenate([each[f"{name} stated"] for each in sites])
                by_number = [np.nanmean(stated[stated[:, 0] == number, 1:], axis=0) for number in range(3)]
                chances.append([name, *label, *(f"{said:.0%}, {true:.0%}" for said, true in by_number)])
            for name, each in counts.items():
                pooled[name].append(each)
            in_place += [row for each in sites for row in each["in place"]]
        together = {name: np.hstack(each) for name, each in pooled.items()}
        gaps.append(["All", f"{bias_mm:g} mm", *(against(together[one], together[other]) for one, other in pairs)])
    print(columns(["Shared", "Bias", *counts, "Model used"], means), end="\n\n")
    print(columns(["Shared", "Bias", *(f"{one} against {other.lower()}" for one, other in pairs)], gaps), end="\n\n")
    print(columns(["Stated, true", "Shared", "Bias", "First", "Second", "Later"], sorted(chances)), end="\n\n")
    stated, hits = np.transpose(in_place)
    for lowest, highest in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        own = (stated >= lowest) & (stated < highest)
        print(f"Needles in place: {stated[own].mean():.0%} stated, {hits[own].mean():.0%} hit (n = {own.sum()})")


if __name__ == "__main__":
    main()
