"""Simulated procedures: the planner against the nearest straight hole with a naive correction.

    python benchmarks/procedure_gain.py [--patients 300] [--seed 1]

The true needle is not the planner's beam. It follows an arc of constant curvature, with kinks at the skin and at the
pelvic floor, sized so that a straight aim misses by about the clinical median of 6.3 mm. An insertion's error is
sqrt(share) times the patient's own draw plus sqrt(1 - share) times a new one. Only the patient's own draw obeys the
bevel that was asked for, so with nothing shared the bevel does not steer at all. Every method meets the same draws.
"""

import argparse
import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.planning.gun import Gun
from needlekit.procedure.advice import advise
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.ranking import rank_targets
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import rigid

PLACED = PlacedTemplate(load_template(), rigid(np.zeros(3), np.array([0, 0, -20.0])))
"""Its needles leave the plate at S = 30."""
GUN = Gun(confirmed=True)
LESION_RADIUS_MM, SLICE_MM = 5.0, 3.6
MOST_INSERTIONS = 8

Choice = tuple[int, float, float, float | None]
"""The hole, depth, bevel direction and stated chance."""


def across(rng: np.random.Generator, sd: float) -> complex:
    return complex(*rng.normal(0, sd, 2))


class Error:
    def __init__(self, rng: np.random.Generator, obeys_bevel: bool) -> None:
        self.offset_mm, self.floor_slope = across(rng, 1.0), across(rng, 0.025)
        self.skin_slope = across(rng, 0.036) * rng.lognormal(0, 0.4)
        self.floor_mm = rng.uniform(30, 70)
        twist_rad = rng.normal(0, 0.45) if obeys_bevel else rng.uniform(0, 2 * math.pi)
        self.curvature_per_mm = rng.lognormal(math.log(1 / 1800), 0.6) * cmath.exp(1j * twist_rad)

    def at(self, past_skin_mm: Array, bevel_deg: float) -> Array:
        arc = 1j * cmath.exp(1j * math.radians(bevel_deg)) * self.curvature_per_mm * past_skin_mm**2 / 2
        kinks = self.skin_slope * past_skin_mm + self.floor_slope * np.maximum(past_skin_mm - self.floor_mm, 0)
        return self.offset_mm + arc + kinks


class Patient:
    def __init__(self, seed: list[int], share: float) -> None:
        rng = np.random.default_rng(seed)
        self.seed, self.share, self.own = seed, share, Error(rng, obeys_bevel=True)
        self.skin_mm = rng.uniform(3, 25)
        self.target = Target("lesion", rng.uniform([-18, -22, 120], [18, 8, 160]))
        self.lesion_ras = self.target.centre_ras + rng.normal(0, 1, 3)

    def insert(self, number: int, hole: int, depth_mm: float, bevel_deg: float) -> tuple[SeenNeedle, float, bool]:
        """The needle as a scan shows it, its miss, and whether its core holds 1 mm of lesion."""
        rng = np.random.default_rng([*self.seed, number + 1])
        new = Error(rng, obeys_bevel=False)

        def path_ras(depths_mm: Array) -> Array:
            own, fresh = (error.at(depths_mm - self.skin_mm, bevel_deg) for error in (self.own, new))
            offsets = math.sqrt(self.share) * own + math.sqrt(1 - self.share) * fresh
            return PLACED.exits_ras[hole] + np.column_stack([offsets.real, offsets.imag, depths_mm])

        depth_mm += rng.normal(0, 2) - PLACED.template.lengths_mm[hole]
        notch = path_ras(depth_mm + np.arange(*GUN.notch_from_tip_mm, 0.1))
        core_mm = 0.1 * np.sum(np.linalg.norm(notch - self.lesion_ras, axis=1) < LESION_RADIUS_MM)
        level = path_ras(self.lesion_ras[2:] - PLACED.exits_ras[hole, 2])[0]
        seen = path_ras(depth_mm + rng.uniform(0, 4) + rng.uniform(-0.5, 0.5) * SLICE_MM - np.array([36.0, 0.0]))
        seen[:, :2] += rng.normal(0, 0.8, 2) + rng.normal(0, 0.45, (2, 2))
        needle = SeenNeedle(PLACED.template.labels[hole], bevel_deg, seen)
        return needle, float(np.linalg.norm(level - self.lesion_ras)), bool(core_mm >= 1)


def straight(corrected_by: Callable[[list[Array]], Array]) -> Callable[[Case, Target], Choice]:
    def choose(case: Case, target: Target) -> Choice:
        deviations = []
        for needle in case.needles:
            shaft, tip = needle.path_ras
            level = tip + (tip - shaft) * (target.centre_ras[2] - tip[2]) / (tip[2] - shaft[2])
            deviations.append((level - PLACED.exits_ras[PLACED.template.index(needle.hole)]) * [1, 1, 0])
        line = PLACED.line_through(target.centre_ras - (corrected_by(deviations) if deviations else 0))
        return (
            PLACED.template.index(line.label),
            round(line.depth_mm(target.centre_ras) - GUN.notch_centre_mm),
            0.0,
            None,
        )

    return choose


def planned(case: Case, target: Target) -> Choice:
    aim = rank_targets(Belief(case), [target], wanted_chance=0.01)[0].chosen
    if aim is None:
        return straight(lambda _: np.zeros(3))(case, target)
    return PLACED.template.index(aim.hole), aim.depth_mm, aim.bevel_deg or 0.0, aim.chance


@dataclass
class Tally:
    insertions: list[int] = field(default_factory=list)
    misses_mm: list[list[float]] = field(default_factory=list)
    stated: list[tuple[int, float, bool]] = field(default_factory=list)
    in_place: list[tuple[float, bool]] = field(default_factory=list)

    def operate(self, patient: Patient, choose: Callable[[Case, Target], Choice]) -> None:
        """Insert until a core hits, and at least twice, so that every patient has a second miss."""
        case = Case(PLACED, gun=GUN, skin_mm=patient.skin_mm)
        hits: list[bool] = []
        misses_mm = []
        while len(hits) < 2 or not (any(hits) or len(hits) == MOST_INSERTIONS):
            hole, depth_mm, bevel_deg, chance = choose(case, patient.target)
            needle, miss_mm, hit = patient.insert(len(hits), hole, depth_mm, bevel_deg)
            if chance is not None:
                self.stated.append((len(hits), chance, hit))
                if not hits:
                    self.in_place.append((advise(case, needle, patient.target).chance or 0.0, hit))
            case = replace(case, needles=(*case.needles, needle))
            hits.append(hit)
            misses_mm.append(miss_mm)
        self.insertions.append(hits.index(True) + 1 if any(hits) else MOST_INSERTIONS + 1)
        self.misses_mm.append(misses_mm[:2])


def against(values: Array, baseline: Array) -> str:
    if np.array_equal(values, baseline):
        return f"{values.mean():.2f}"
    differences = values - baseline
    return f"{values.mean():.2f} ({differences.mean():+.2f} ± {1.96 * differences.std() / math.sqrt(len(values)):.2f})"


def came_true(stated: list[tuple[float, bool]]) -> str:
    chance, share = np.mean(stated, axis=0) if stated else (math.nan, math.nan)
    return f"{chance:.0%} stated, {share:.0%} hit (n = {len(stated)})"


METHODS = {
    "straight, corrected by the last miss": straight(lambda seen: seen[-1]),
    "straight, by the mean miss": straight(lambda seen: np.mean(seen, axis=0)),
    "straight, never corrected": straight(lambda _: np.zeros(3)),
    "planner": planned,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    in_place = []
    for share in (0.0, 0.5, 0.8):
        tallies = {name: Tally() for name in METHODS}
        for number in range(args.patients):
            for name, method in METHODS.items():
                tallies[name].operate(Patient([args.seed, number], share), method)
        naive = next(iter(tallies.values()))
        rows = [
            [
                name,
                against(np.array(tally.insertions), np.array(naive.insertions)),
                tally.insertions.count(MOST_INSERTIONS + 1),
                *map(against, np.transpose(tally.misses_mm), np.transpose(naive.misses_mm)),
            ]
            for name, tally in tallies.items()
        ]
        print(f"\n{share:.0%} shared. A straight aim's median miss: {np.median(naive.misses_mm, axis=0)[0]:.1f} mm.")
        print(columns(["Mean (against naive, 95%)", "Insertions", "No hit in 8", "First miss", "Second miss"], rows))
        for name, tally in tallies.items():
            for label, numbers in (("first", [0]), ("second", [1]), ("later", range(2, 8))) if tally.stated else ():
                print(
                    f"{name}, {label}:",
                    came_true([each[1:] for each in tally.stated if each[0] in numbers]),
                    flush=True,
                )
        in_place += tallies["planner"].in_place
    print("\nThe chance stated for a first needle in place:")
    for lowest, highest in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        print(came_true([each for each in in_place if lowest <= each[0] < highest]))


if __name__ == "__main__":
    main()
