"""Each feature from Python, for speed.py. A function imports, reads the files, and returns the call that computes."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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


def holes(facts: Facts, is_angled: bool = False) -> Call:
    import numpy as np

    from needlekit.planning.segmentation_files import read_anatomy
    from needlekit.procedure.case import Case, SeenNeedle
    from needlekit.procedure.guidance import guide
    from needlekit.procedure.state import Equipment
    from needlekit.procedure.targets import Target, segment_targets
    from needlekit.registration.pose import read_pose

    anatomy = read_anatomy([facts["segmentation"]])
    needles = tuple(SeenNeedle(hole, 0.0, np.array(path)) for hole, path in facts.get("needles", ()))
    placed = Equipment(guide_kind="angled" if is_angled else "template").placed(read_pose(facts["pose"]), 0.0)
    case = Case(placed, anatomy, needles=needles)
    points = [Target(str(point), np.array(point)) for point in facts["points"]]
    points += [Target(str(point), np.array(point), is_systematic=True) for point in facts.get("cores", ())]
    return partial(guide, case, segment_targets(anatomy, "Lesion") + points, aimed_at=0)


learn = many_cores = holes
angled = partial(holes, is_angled=True)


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
    from needlekit.procedure.needle_finding import SEARCH_RADIUS_MM, find_needles
    from needlekit.procedure.template import PlacedTemplate, load_template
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


def segment(facts: Facts) -> Call:
    from needlekit import outline, read_volume

    return partial(outline, read_volume(facts["scan"]))


def register(facts: Facts) -> Call:
    from needlekit import read_volume, register

    return partial(register, read_volume(facts["earlier"]), read_volume(facts["planning"]))


def freehand(facts: Facts) -> Call:
    from needlekit import Case, guide, read_anatomy, read_volume, segment_targets
    from needlekit.anatomy.body_surface import surface_in_scan
    from needlekit.procedure.freehand import Freehand

    scan, anatomy = read_volume(facts["scan"]), read_anatomy([facts["segmentation"]])
    return lambda: guide(Case(Freehand(surface_in_scan(scan), "supine"), anatomy), segment_targets(anatomy, "Lesion"))


def receive(facts: Facts) -> Call:
    from needlekit.intake.addresses import Listening
    from needlekit.intake.receiver import Receiver

    receiver = Receiver(Path(facts["out"]), Listening(port=facts["port"]))

    def call() -> None:
        subprocess.run(facts["send"], check=True)
        while not any(news.folder for news in receiver.poll()):
            time.sleep(0.005)

    return call


def track(facts: Facts) -> Call:
    from needlekit import Tracker, read_volume

    frames = list(map(read_volume, facts["frames"]))

    def call() -> None:
        tracker = Tracker()
        assert [tracker.update([frame]) for frame in frames][-1], tracker.problem

    return call


def replay(facts: Facts) -> Call:
    import numpy as np

    from needlekit import Procedure
    from needlekit.dicom import find_series
    from needlekit.procedure.replay import Replay, patient_of

    def call() -> None:
        stacks, procedure = find_series(Path(facts["folder"])), Procedure.new()
        Replay(procedure, [np.array(facts["target"])]).run(stacks, patient_of(stacks))
        assert procedure.state.insertions

    return call


def case(facts: Facts) -> Call:
    from needlekit import Procedure

    return partial(Procedure.open, Path(facts["case"]))


def case_report(facts: Facts) -> Call:
    from needlekit.procedure.printing.report import write_case_report

    return partial(write_case_report, Path(facts["case"]), Path(facts["out"]))


def site_learn(facts: Facts) -> Call:
    from needlekit.site.folder import Site
    from needlekit.site.updating import learn_from

    tracks = Path(facts["tracks"])
    return lambda: learn_from(Site(Path(tempfile.mkdtemp(dir=tracks.parent))), [tracks])


def accept_needles(procedure: Any, seen: list[tuple[str, Any]]) -> None:
    """Each hole's needle is marked by hand, in a copy of the planning scan. It sets up other features."""
    import numpy as np

    from needlekit.dicom import Series
    from needlekit.procedure import needles
    from needlekit.procedure.actions import LinkByHand
    from needlekit.procedure.state import Link

    planning, target = procedure.state.scans[0], procedure.state.targets[0]
    for hole, path in seen:
        scan = procedure.receive(Series(description="needle"), procedure.volume(planning.id))
        procedure.do(
            LinkByHand(Link(planning.id, scan.id, np.eye(4), "")),
            needles.mark_by_hand(procedure.state, scan.id, np.array(path)),
        )
        procedure.do(needles.accept(procedure.state, scan.id, needles.Placement(target.id, hole, 0.0)))
