"""Each feature from Python, for speed.py. A function imports, reads the files, and returns the call that computes."""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

LATER_RUNS = 3

Facts = dict[str, Any]
Call = Callable[[], object]


def deflect(facts: Facts) -> Call:
    from needlekit.deflection.layers import Layer, deflect
    from needlekit.deflection.priors import Prior

    layers = [Layer(mm, Prior("truncated-normal", kpa, sd_kpa)) for mm, kpa, sd_kpa in facts["layers"]]
    return partial(deflect, layers, samples=facts["insertions"])


def plan(facts: Facts) -> Call:
    from needlekit.planning.planner import plan_path
    from needlekit.planning.segmentation_files import read_anatomy

    return partial(plan_path, read_anatomy([facts["segmentation"]]), facts["entry"], facts["target"])


def zframe(facts: Facts) -> Call:
    from needlekit.procedure.frame import load_frame
    from needlekit.procedure.zframe import register_frame
    from needlekit.volume import read_volume

    return partial(register_frame, read_volume(Path(facts["scan"])), load_frame())


def holes(facts: Facts) -> Call:
    import numpy as np

    from needlekit.planning.segmentation_files import read_anatomy
    from needlekit.procedure.case import Case, SeenNeedle
    from needlekit.procedure.guidance import guide
    from needlekit.procedure.targets import Target, segment_targets
    from needlekit.procedure.template import PlacedTemplate, load_template
    from needlekit.registration.pose import read_pose

    anatomy = read_anatomy([facts["segmentation"]])
    needles = tuple(SeenNeedle(hole, 0.0, np.array(path)) for hole, path in facts.get("needles", ()))
    case = Case(PlacedTemplate(load_template(), read_pose(Path(facts["pose"]))), anatomy, needles=needles)
    points = [Target(str(point), np.array(point)) for point in facts["points"]]
    points += [Target(str(point), np.array(point), is_systematic=True) for point in facts.get("cores", ())]
    return partial(guide, case, segment_targets(anatomy, "Lesion") + points, aimed_at=0)


learn = many_cores = holes


def calibrate(facts: Facts) -> Call:
    from needlekit.procedure.calibration import calibrate
    from needlekit.tracks import read_tracks

    return partial(calibrate, read_tracks(Path(facts["tracks"])), 98)


def _gland_inputs(facts: Facts) -> dict[str, Any]:
    import numpy as np

    from needlekit.registration.gland import USUAL_RADII_MM, GlandRegion
    from needlekit.volume import read_volume

    scans = {name: read_volume(Path(facts[name])) for name in ("planning", "scan")}
    return scans | {"region": GlandRegion(np.array(facts["centre"]), USUAL_RADII_MM)}


def gland(facts: Facts) -> Call:
    from needlekit.registration.gland import register_gland

    return partial(register_gland, **_gland_inputs(facts))


def follow(facts: Facts) -> Call:
    import numpy as np

    from needlekit.localization.results import Hint
    from needlekit.procedure.template import PlacedTemplate, load_template
    from needlekit.procedure.work import SEARCH_RADIUS_MM, find_needles
    from needlekit.registration.gland import register_gland
    from needlekit.registration.pose import read_pose

    placed, target_ras = PlacedTemplate(load_template(), read_pose(Path(facts["pose"]))), np.array(facts["target"])
    hint = Hint(np.array([placed.line_through(target_ras).exit_ras, target_ras]), SEARCH_RADIUS_MM)
    inputs = _gland_inputs(facts)
    return lambda: (find_needles(inputs["scan"], hint, None), register_gland(**inputs))


def localize(facts: Facts) -> Call:
    from needlekit.localization.pipeline import localize
    from needlekit.volume import read_volume

    return partial(localize, read_volume(Path(facts["scan"])))


def cores(facts: Facts) -> Call:
    from needlekit.biopsy.cores import place_cores
    from needlekit.biopsy.gland import find_gland
    from needlekit.biopsy.score import score_man
    from needlekit.planning.segmentation_files import read_anatomy

    anatomy = read_anatomy([facts["segmentation"]])

    def call() -> object:
        found = find_gland(anatomy)
        return place_cores(score_man(66, 6.5, found.volume_cc, 4).recommendation, found)

    return call


def score(facts: Facts) -> Call:
    from needlekit.biopsy.model import shipped_model
    from needlekit.biopsy.score_table import score_table

    return partial(score_table, Path(facts["table"]), shipped_model(), 2.0, Path(facts["out"]))


def probe(facts: Facts) -> Call:
    from needlekit.probing.measurements import read_measurements
    from needlekit.probing.study import run_study

    return partial(run_study, read_measurements(Path(facts["forces"])))


def bend(facts: Facts) -> Call:
    from needlekit.bending.model import load_model
    from needlekit.bending.prediction import extend
    from needlekit.tracks import read_tracks

    return partial(extend, load_model(), read_tracks(Path(facts["track"]))[0], 20)


def bend_images(facts: Facts) -> Call:
    from needlekit.bending.image_files import ImageFiles
    from needlekit.bending.model import load_model
    from needlekit.bending.prediction import follow_plan
    from needlekit.tracks import read_tracks

    images = ImageFiles.among(Path(facts["images"]).iterdir()).load()
    return partial(
        follow_plan, load_model(Path(facts["model"])), read_tracks(Path(facts["track"]))[0], images, "forest"
    )


def report(feature: str, folder: str) -> None:
    facts, marks = json.loads(Path(folder, "facts.json").read_bytes()), [time.perf_counter()]
    call = globals()[feature.replace("-", "_")](facts)
    for _ in range(1 + LATER_RUNS):
        call()
        marks.append(time.perf_counter())
    print("Timed", json.dumps({"seconds": [end - start for start, end in pairwise(marks)]}))
