"""What the example angled guide gains over the Brigham template: python benchmarks/angled_guide.py DATA

Real: each gland, as an expert outlined it, and its scan. Estimated in that scan by NeedleKit's own network: the bone,
urethra, rectum and bladder. Generated: the targets, and where the guide lies. Each chance is the forecast's.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.anatomy.outlining.pipeline import outline
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.planning.risks import DANGER
from needlekit.planning.skin import USUAL_BELOW_APEX_MM
from needlekit.procedure.angled import PlacedAngledGuide, load_angled_guide
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.ranking import Ranking, rank_targets
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import rigid
from needlekit.volume import read_volume

TARGETS = 6
SKIN_MM, PLACING_SD_MM = 10.0, 5.0
MIDDLE_EXIT_MM = np.array([0, -7.5, 50])
AVOIDED = (Role.BONE, Role.URETHRA, Role.RECTUM, Role.BLADDER)
HEADER = ("Targets", "Count", "Chance: template", "Angled", "Gain", "Greatest risk: template", "Angled", "Angle")


def anatomy_of(gland_file: Path) -> Anatomy:
    found = outline(read_volume(gland_file.with_name(gland_file.name.replace("gland", "t2"))))
    organs = [
        replace(LabelLayer.of(found.labels, {each.label: each.name}), error_mm=each.error_mm)
        for each in found.segments
        if each.role in AVOIDED
    ]
    return Anatomy([LabelLayer.of(read_volume(gland_file), {1: "Prostate"}), *(e for e in organs if e.names)])


def measures(ranking: Ranking) -> list[float]:
    """A target that is out of reach has no chance and no risk."""
    aim = ranking.chosen
    return [aim.chance, aim.worst_risk, np.degrees(np.arccos(aim.line.direction_ras[2]))] if aim else [0, 0, 0]


def patient_rows(gland_file: Path, rng: np.random.Generator) -> list[list[float]]:
    """For each target: the straight line's risks to bone and urethra, and then the measures of each guide."""
    anatomy = anatomy_of(gland_file)
    inside_ras = anatomy.voxel_centres_ras("Prostate")
    targets = [Target("", each) for each in rng.choice(inside_ras, TARGETS)]
    middle_ras = inside_ras.mean(axis=0)[:2] + rng.normal(0, PLACING_SD_MM, 2)
    exit_ras = np.array([*middle_ras, inside_ras[:, 2].min() - USUAL_BELOW_APEX_MM - SKIN_MM])
    pose = rigid(np.zeros(3), exit_ras - MIDDLE_EXIT_MM)
    by_template, by_angled = (
        rank_targets(Belief(Case(guide, anatomy, skin_mm=SKIN_MM)), targets, wanted_chance=0.01)
        for guide in (PlacedTemplate(load_template(), pose), PlacedAngledGuide(load_angled_guide(), pose))
    )
    rows = []
    for template, angled in zip(by_template, by_angled, strict=True):
        straight = angled.straight or template.straight
        risks = [straight.risks[name] or 0 if straight else 0 for name in ("Bone", "Urethra")]
        rows.append([*risks, *measures(template), *measures(angled)])
    return rows


def summary(name: str, table: Array, chosen: Array) -> list[object]:
    """`table` is [patient, target, measure]. The gain's interval comes from resampling patients."""
    _, _, chance, risk, _, angled_chance, angled_risk, _ = table[chosen].mean(axis=0)
    gains, counts = ((table[..., 5] - table[..., 2]) * chosen).sum(axis=1), chosen.sum(axis=1)
    drawn = np.random.default_rng(0).integers(len(table), size=(2000, len(table)))
    low, high = 100 * np.quantile(gains[drawn].sum(axis=1) / counts[drawn].sum(axis=1).clip(1), [0.025, 0.975])
    gain = f"{100 * (angled_chance - chance):+.1f} ({low:+.1f} to {high:+.1f})"
    chances, risks = (f"{chance:.1%}", f"{angled_chance:.1%}"), (f"{risk:.1%}", f"{angled_risk:.1%}")
    return [name, chosen.sum(), *chances, gain, *risks, f"{np.median(table[chosen][:, 7]):.0f}°"]


def main(data: Path) -> None:
    files = sorted((data / "prostates").glob("*_gland.nrrd"))
    table = np.array([patient_rows(each, np.random.default_rng(seed)) for seed, each in enumerate(files)])
    bone, urethra = table[..., 0] >= DANGER, table[..., 1] >= DANGER
    groups = {"All": bone | ~bone, "Behind bone": bone, "By the urethra": urethra, "Neither": ~(bone | urethra)}
    print(f"{len(files)} glands. A group is where a straight needle meets that structure one time in four or more.")
    print(columns(HEADER, [summary(name, table, chosen) for name, chosen in groups.items() if chosen.any()]))
    print(
        f"Out of reach: {np.sum(table[..., 2] == 0)} by the template, {np.sum(table[..., 5] == 0)} by the angled guide."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
