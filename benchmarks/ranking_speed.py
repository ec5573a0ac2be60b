"""How long the rankings take in Python, on the generated cases: python benchmarks/ranking_speed.py

Each figure is the first run, and then the median of five more. The case is made anew each time, as after an edit.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np

from needlekit.anatomy.body_surface import surface_in_scan
from needlekit.biopsy.cores import place_cores
from needlekit.biopsy.gland import find_gland
from needlekit.biopsy.score import SYSTEMATIC, TRANSPERINEAL
from needlekit.cli.output import columns
from needlekit.planning.abdomen import demo_abdomen
from needlekit.planning.pelvis import demo_case
from needlekit.procedure.angled import PlacedAngledGuide, load_angled_guide
from needlekit.procedure.case import Case
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.guidance import guide
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import rigid

POSE = rigid(np.zeros(3), np.array([3.0, 4, -150]))


def calls() -> dict[str, Callable[[], object]]:
    pelvis, abdomen = demo_case().anatomy(), demo_abdomen()
    template, angled = PlacedTemplate(load_template(), POSE), PlacedAngledGuide(load_angled_guide(), POSE)
    freehand, organs = Freehand(surface_in_scan(abdomen.scan)), abdomen.anatomy()
    lesion, in_liver = segment_targets(pelvis, "Lesion"), segment_targets(organs, "Lesion")
    points = [Target("Left", np.array([-12.0, -10, -2])), Target("Anterior", np.array([-5.0, 12, 4]))]
    gland = find_gland(pelvis)
    cores_ras = [*place_cores(TRANSPERINEAL, gland).points_ras[-12:], *place_cores(SYSTEMATIC, gland).points_ras[-4:]]
    cores = [Target(f"Core {n}", each, is_systematic=True) for n, each in enumerate(cores_ras)]
    return {
        "Template, a lesion": lambda: guide(Case(template, pelvis), lesion),
        f"Template, 3 targets and {len(cores)} cores": lambda: guide(Case(template, pelvis), lesion + points + cores),
        "Template, a point with no outlines": lambda: guide(Case(template, skin_mm=10), points[:1]),
        "Angled, a lesion": lambda: guide(Case(angled, pelvis), lesion),
        "Angled, a point by the urethra": lambda: guide(Case(angled, pelvis), points[1:]),
        f"Angled, 3 targets and {len(cores)} cores": lambda: guide(Case(angled, pelvis), lesion + points + cores),
        "Freehand, a lesion": lambda: guide(Case(freehand, organs), in_liver),
    }


def timed(call: Callable[[], object]) -> tuple[float, float]:
    started, used = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - started, time.process_time() - used


if __name__ == "__main__":
    rows = []
    for name, call in calls().items():
        first, *later = (timed(call) for _ in range(6))
        rows.append([name, *(f"{first[n]:.2f}; {statistics.median(each[n] for each in later):.2f}" for n in (0, 1))])
    print(columns(("Ranking", "Seconds", "CPU seconds"), rows))
