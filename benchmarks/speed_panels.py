"""Each feature in its panel, for speed.py. Runs in real Slicer.

A function sets the scene up, and then yields each action that is timed until its answer is drawn.
"""

import json
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import slicer

from needlekit.gui.heartbeat import Wait, watch

RUNS = 3

Facts = dict[str, Any]
Action = Callable[[], object]
Actions = Iterator[Action | tuple[Action, Action]]
"""The second of a pair tells when the answer is on screen."""

WAITS: list[Wait] = []


def _do(action: Action, is_ready: Action | None = None) -> Wait:
    """Its freeze counts, whether or not its time does."""
    WAITS.append(watch(action, is_ready))
    return WAITS[-1]


def _open(key: str, module_name: str = "NeedlePlanning") -> Any:
    _do(partial(slicer.util.selectModule, module_name))
    module = slicer.util.getModuleWidget(module_name)
    _do(partial(module.show, key))
    return module.panels[key]


def _load(facts: Facts, **points: Any) -> list[Any]:
    """By Slicer's own readers, whose time is not NeedleKit's. Returns the scans."""
    scans = [slicer.util.loadVolume(facts[name]) for name in ("planning", "scan") if name in facts]
    if "segmentation" in facts:
        slicer.util.loadSegmentation(facts["segmentation"])
    for name, points_ras in points.items():
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
        for point_ras in points_ras:
            node.AddControlPoint(point_ras)
    watch(lambda: None)
    return scans


def _place_template(facts: Facts) -> Any:
    """Returns the session, with the guide confirmed and all that is loaded taken as today's."""
    from needlekit.gui.session import session
    from needlekit.intake.roles import ScanRole
    from needlekit.planning.gun import Gun
    from needlekit.procedure.actions import AssignToScan, ConfirmScan, OutliningTried, SetEquipment, SetRole

    _open("Patient", "NeedleGuidance")
    case = session()
    for scan in case.state.scans[:1]:
        drawn = (*(each.id for each in case.state.targets), *(each.id for each in case.state.segmentations))
        case.do(SetRole(scan.id, ScanRole.PLANNING), OutliningTried(scan.id, ""), AssignToScan(drawn, scan.id))
        case.do(ConfirmScan(scan.id))
    case.do(SetEquipment({"gun": Gun(confirmed=True)}))
    return case


def _presses(panel: Any, button: Any, is_answered: Callable[[], object]) -> Actions:
    for _ in range(RUNS):
        assert button.enabled, button.text
        yield button.click
        assert is_answered() and not panel.error, panel.error


def plan(facts: Facts) -> Actions:
    _load(facts, Entry=[facts["entry"]], Target=[facts["target"]])
    target = slicer.util.getNode("Target")
    panel, (r, a, s) = _open("Plan"), facts["target"]
    yield panel.ui.planButton.click
    for step in range(1, 4):
        yield partial(target.SetNthControlPointPositionWorld, 0, [r - 3 * step, a + 2 * step, s])
        assert panel.parameters.answer, panel.error


def zframe(facts: Facts) -> Actions:
    from needlekit.gui.session import session

    (scan,) = _load(facts)
    panel = _open("Guide", "NeedleGuidance")
    for run in range(RUNS):
        copy = slicer.modules.volumes.logic().CloneVolumeGeneric
        yield partial(copy, slicer.mrmlScene, scan, f"Z-frame {run}")
        assert len(session().state.fits) == run + 2, panel.error


def holes(facts: Facts) -> Actions:
    _load(facts, Targets=facts["points"])
    case = _place_template(facts)
    _do(case.synchronize)
    yield partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])), case.rankings.all
    panel = _open("Targets", "NeedleGuidance")
    for step in range(1, RUNS):
        yield partial(panel.ui.depthErrorBox.setValue, 2 + step / 10)
        assert len(case.rankings.all()) == 1 + len(facts["points"]), panel.error


def many_cores(facts: Facts) -> Actions:
    """Every target and core is ranked again, as after a needle."""
    import numpy as np

    from needlekit.procedure.actions import SetSystematicCores
    from needlekit.procedure.state import DrawnTarget, new_id
    from needlekit.procedure.targets import Target

    _load(facts, Targets=facts["points"])
    case = _place_template(facts)
    _do(partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])))
    panel = _open("Targets", "NeedleGuidance")
    cores = (
        Target(f"Core {n}", np.array(each), id=new_id(), is_systematic=True) for n, each in enumerate(facts["cores"])
    )
    _do(partial(case.do, SetSystematicCores(tuple(DrawnTarget(each, case.today.scan_id) for each in cores))))
    for step in range(1, RUNS + 1):
        yield partial(panel.ui.depthErrorBox.setValue, 2 + step / 10)
        assert len(case.rankings.all()) == 1 + len(facts["points"]) + len(facts["cores"]), panel.error


def learn(facts: Facts) -> Actions:
    import numpy as np

    from needlekit.dicom import Series
    from needlekit.procedure import needles
    from needlekit.procedure.actions import LinkByHand
    from needlekit.procedure.state import Link

    _load(facts)
    case = _place_template(facts)
    _do(partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])))
    planning, target = case.state.scans[0], case.today.targets[0]
    for hole, path in facts["needles"]:
        scan = case.procedure.receive(Series(description="needle"), case.procedure.volume(planning.id))
        case.do(
            LinkByHand(Link(planning.id, scan.id, np.eye(4), "")),
            needles.mark_by_hand(case.state, scan.id, np.array(path)),
        )
        case.do(needles.accept(case.state, scan.id, needles.Placement(target.id, hole, 0.0)))
    panel = _open("Needles", "NeedleGuidance")
    for _ in range(RUNS - 1):
        _do(case.procedure.undo)
        yield panel.ui.acceptButton.click
        assert len(case.state.insertions) == len(facts["needles"]) and case.rankings.advice(), panel.error


def follow(facts: Facts) -> Actions:
    _planning, scan = _load(facts, Target=[facts["target"]])
    case = _place_template(facts)
    _do(partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])))
    for run in range(RUNS):
        yield partial(slicer.modules.volumes.logic().CloneVolumeGeneric, slicer.mrmlScene, scan, f"needle {run}")
        assert case.state.marks[case.state.scans[-1].id].path_ras is not None and case.state.links, case.notice


def localize(facts: Facts) -> Actions:
    _load(facts)
    panel = _open("FindNeedle", "NeedleLocalization")
    yield from _presses(panel, panel.ui.findButton, lambda: panel.ui.answerLabel.text)


def cores(facts: Facts) -> Actions:
    _load(facts)
    panel = _open("Biopsy")
    ui = panel.ui

    def enter_and_place(psa: str) -> None:
        ui.ageEdit.text, ui.psaEdit.text, ui.piradsBox.currentText = "66", psa, "4"
        panel.module.synchronize()
        ui.placeButton.click()

    for run in range(RUNS):
        yield partial(enter_and_place, f"6.{5 + run}")
        assert any(each.is_systematic for each in panel.session.today.targets), ui.placeButton.text


def score(facts: Facts) -> Actions:
    panel = _open("Biopsy")
    job = {"table": Path(facts["table"]), "model": panel.cohort.model(), "budget_percent": 2, "out": Path(facts["out"])}
    for _ in range(RUNS):
        # As the button does, after its file dialog.
        yield partial(panel.run, "needlekit.biopsy.score_table:write_scores", job, panel.cohort.show_findings)
        assert not panel.error, panel.error


def probe(facts: Facts) -> Actions:
    slicer.util.loadTable(facts["forces"])
    panel = _open("Probing", "ProbingAnalysis")
    yield from _presses(panel, panel.ui.findButton, lambda: panel.parameters.answer)


def _add_path(facts: Facts, kind: str) -> None:
    from needlekit.scene.geometry import set_points_ras
    from needlekit.tracks import read_tracks

    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node")
    watch(partial(set_points_ras, node, read_tracks(Path(facts["track"]))[0].points_mm))


def bend(facts: Facts) -> Actions:
    panel = _open("Bending")
    panel.parameters.is_electrode = True
    _add_path(facts, "Curve")
    yield from _presses(panel, panel.ui.predictButton, lambda: panel.parameters.answer)


def bend_images(facts: Facts) -> Actions:
    panel = _open("Bending")

    from needlekit.bending import jobs
    from needlekit.bending.image_files import ImageFiles
    from needlekit.bending.model import load_model
    from needlekit.scene.bending import add_fibres

    files = ImageFiles.among(Path(facts["images"]).iterdir())
    panel.parameters.model, panel.parameters.method = jobs.model_to_text(load_model(Path(facts["model"]))), "forest"
    for path in files.probabilities.values():
        slicer.util.loadVolume(str(path))
    for path in files.segmentations:
        slicer.util.loadSegmentation(str(path))
    fibres = files.load().fibres
    assert fibres
    add_fibres(slicer.mrmlScene, "fibre directions", fibres)
    _add_path(facts, "Line")
    yield from _presses(panel, panel.ui.predictButton, lambda: panel.parameters.answer)


def report(feature: str, folder: str) -> None:
    try:
        slicer.util.mainWindow().resize(1366, 768)
        watch(lambda: None)
        actions = globals()[feature.replace("-", "_")](json.loads(Path(folder, "facts.json").read_bytes()))
        seconds = [_do(*each if isinstance(each, tuple) else [each]).ready_s for each in actions]
        freeze = max(wait.freeze_s for wait in WAITS), max(wait.freeze_with_drawing_s for wait in WAITS)
        print("Timed", json.dumps({"seconds": seconds, "freeze": freeze}), flush=True)
    except Exception:
        traceback.print_exc()
    slicer.util.exit(0)
