"""Each feature in its panel, for speed.py. Runs in real Slicer.

A function sets the scene up, and then yields each action that is timed until its answer is drawn.
"""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import slicer
from speed_calls import accept_needles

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


def _prepare_case(guide_kind: str = "template") -> Any:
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
    case.do(SetEquipment({"gun": Gun(confirmed=True), "guide_kind": guide_kind}))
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
    (scan,) = _load(facts)
    panel = _open("Guide", "NeedleGuidance")
    for run in range(RUNS):
        # The clock starts once the scan is in the scene, as that of 0.1.0 does.
        slicer.modules.volumes.logic().CloneVolumeGeneric(slicer.mrmlScene, scan, f"Z-frame {run}")
        yield panel.session.synchronize
        assert len(panel.state.fits) == run + 2, panel.error


def _rankings_again(case: Any, count: int) -> Actions:
    assert len(case.rankings.all()) == count, case.notice
    panel = _open("Targets", "NeedleGuidance")
    for step in range(1, RUNS):
        yield partial(panel.ui.depthErrorBox.setValue, 2 + step / 10)
        assert len(case.rankings.all()) == count, panel.error


def holes(facts: Facts, guide_kind: str = "template") -> Actions:
    _load(facts, Targets=facts["points"])
    case = _prepare_case(guide_kind)
    _do(case.synchronize)
    yield partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])), case.rankings.all
    yield from _rankings_again(case, 1 + len(facts["points"]))


angled = partial(holes, guide_kind="angled")


def freehand(facts: Facts) -> Actions:
    from needlekit.procedure.actions import SetEquipment

    _load(facts)
    case = _prepare_case()
    yield partial(case.do, SetEquipment({"guide_kind": "freehand"})), case.rankings.all
    yield from _rankings_again(case, 1)


def many_cores(facts: Facts) -> Actions:
    """Every target and core is ranked again, as after a needle."""
    import numpy as np

    from needlekit.procedure.actions import SetSystematicCores
    from needlekit.procedure.state import DrawnTarget, new_id
    from needlekit.procedure.targets import Target

    _load(facts, Targets=facts["points"])
    case = _prepare_case()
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
    _load(facts)
    case = _prepare_case()
    _do(partial(case.binding.use_pose, slicer.util.loadTransform(facts["pose"])))
    accept_needles(case.procedure, facts["needles"])
    case.synchronize()  # In use they come one at a time, so this wait does not count.
    panel = _open("Needles", "NeedleGuidance")
    for _ in range(RUNS - 1):
        _do(case.procedure.undo)
        yield panel.ui.acceptButton.click
        assert len(case.state.insertions) == len(facts["needles"]) and case.rankings.advice(), panel.error


def follow(facts: Facts) -> Actions:
    _planning, scan = _load(facts, Target=[facts["target"]])
    case = _prepare_case()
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


def segment(facts: Facts) -> Actions:
    _load(facts)
    panel = _open("Tissues")
    yield from _presses(panel, panel.ui.outlineButton, lambda: panel.session.today.anatomy.names)


def register(facts: Facts) -> Actions:
    from needlekit.dicom import Series
    from needlekit.intake.roles import ScanRole
    from needlekit.procedure.actions import SetRole
    from needlekit.volume import read_volume

    _load(facts)
    case, earlier = _prepare_case(), read_volume(facts["earlier"])
    _open("Anatomy", "NeedleGuidance")
    for run in range(RUNS):
        yield lambda: case.do(SetRole(case.procedure.receive(Series(), earlier).id, ScanRole.EARLIER))
        assert sum(link.is_warp for link in case.state.links) == run + 1, case.state.links


def receive(facts: Facts) -> Actions:
    from needlekit.intake.addresses import LOOPBACK

    case = _prepare_case()
    link = case.inbox.link
    _do(partial(link.switch_on, LOOPBACK, facts["port"]), lambda: link.listening)
    send = partial(subprocess.Popen, facts["send"], env=slicer.util.startupEnvironment())
    try:
        yield send, lambda: case.state.scans
    finally:
        link.switch_off()


def track(facts: Facts) -> Actions:
    from needlekit.gui.live import live_tracking
    from needlekit.scene.live import update_volume
    from needlekit.volume import read_volume

    _open("Needles", "NeedleGuidance")
    live, node = live_tracking(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    frames, waiting = list(map(read_volume, facts["frames"])), list[Any]()

    def is_played() -> bool:
        """Each frame comes as soon as the last is answered."""
        if live.is_busy or not waiting:
            return not live.is_busy
        update_volume(node, waiting.pop(0))
        return False

    _do(partial(live.follow_volumes, [node]), is_played)
    try:
        for _ in range(RUNS):
            yield partial(waiting.extend, frames), is_played
            assert live.tip, live.problem
    finally:
        live.stop()


def case(facts: Facts) -> Actions:
    session = _open("Report", "NeedleGuidance").session
    yield partial(session.resume, Path(facts["case"]))
    assert session.state.cores, session.notice


def case_report(facts: Facts) -> Actions:
    panel, written = _open("Report", "NeedleGuidance"), list[Path]()
    _do(partial(panel.session.resume, Path(facts["case"])))
    job = {"journal": panel.session.procedure.text, "case": Path(facts["case"]), "out": Path(facts["out"])}
    for run in range(RUNS):
        # As the button does, but no browser opens.
        yield partial(panel.run, "needlekit.procedure.printing.report:write_case_report", job, written.append)
        assert len(written) == run + 1, panel.error


def site_learn(facts: Facts) -> Actions:
    panel = _open("Site")
    yield partial(panel._learn, Path(facts["tracks"]))  # As the button does, after its file dialog.
    assert panel.ui.pageBox.visible and not panel.error, panel.error
