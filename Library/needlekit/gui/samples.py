"""Opens the cases of Sample Data. The worker makes each, and it is added in short steps, so the window stays alive."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.gui.session import session
from needlekit.gui.widgets import drawn_afterwards
from needlekit.gui.worker import Job, worker_for
from needlekit.intake.patients import PRACTICE
from needlekit.planning.pelvis import DemoCase
from needlekit.procedure.actions import Describe, SetEquipment
from needlekit.procedure.frame import load_frame
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.template import load_template
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_demo_case
from needlekit.scene.scans import add_scan, keep_tags
from needlekit.scene.segmentations import show_in_3d
from needlekit.site.past_cases import is_practice
from needlekit.volume import Volume

PAUSE_MS = 20
MESSAGE_MS = 2000

Steps = Iterator[None]


def open_sample(name: str) -> None:
    _play(_opening(*SAMPLES[name]))


def _play(steps: Steps) -> None:
    """Each `yield` lets the window draw and answer."""

    def advance() -> None:
        with suppress(StopIteration):
            next(steps)
            _play(steps)

    qt.QTimer.singleShot(PAUSE_MS, advance)


def _opening(module_name: str, key: str, maker: str, add: Callable[[Any, Any], Steps]) -> Steps:
    module = slicer.util.getModuleWidget(module_name)
    yield
    panel = module.panels[key]
    yield
    if key == "FindNeedle" and _is_guiding():
        slicer.util.selectModule("NeedleGuidance")  # It takes up each new scan by itself.
    else:
        module.show(key)
    parameters = panel.parameters

    def adding(made: Any) -> Steps:
        steps = add(panel, made)
        with panel.reporting(), suppress(StopIteration):
            while panel.parameters is parameters:  # Or the scene has been closed or replaced.
                yield next(steps)

    # Not the panel's own job, which a change of its inputs would cancel.
    with panel.reporting():
        worker_for().submit(f"needlekit.{maker}", {}, Job(lambda made: _play(adding(made)), panel.show_error))
        slicer.util.showStatusMessage(_("Making the sample case…"), MESSAGE_MS)


def _is_guiding() -> bool:
    return hasattr(slicer.modules, "NeedleGuidanceWidget") and guide_of(session().state) is not None


def _add_scan(scan: Volume, name: str) -> Any:
    """The scan is tagged with the practice patient, so that no real patient's case takes it."""
    return add_scan(slicer.mrmlScene, scan, slicer.mrmlScene.GenerateUniqueName(name), PRACTICE)


def _check_no_case_is_open() -> None:
    if session().procedure.path is not None:
        raise InputError(_("A patient's case is open, and a sample must not join it. Close the scene first."))


def _add_anatomy(case: DemoCase) -> Generator[None, None, tuple[Any, Any]]:
    _check_no_case_is_open()
    scan, segmentation, entry, target = add_demo_case(slicer.mrmlScene, case)
    binding = session().binding
    for earlier in binding.segmentations.used_nodes():
        binding.segmentations.use(earlier, False)
    yield
    slicer.util.setSliceViewerLayers(background=scan, fit=True)
    yield
    with drawn_afterwards():
        show_in_3d(segmentation)
    yield
    return entry, target


def add_pelvis(panel: Any, case: DemoCase) -> Steps:
    panel.parameters.entry, target = yield from _add_anatomy(case)
    session().binding.targets.use(target)
    panel.module.synchronize()
    yield
    panel.ui.planButton.click()


def add_procedure(_panel: Any, made: tuple[DemoCase, Volume]) -> Steps:
    case, frame_scan = made
    if session().state.closed:
        session().start_new_case()
    if session().state.scans and not is_practice(session().state):
        raise InputError(_("A patient's case is open, and a sample must not join it. Click New case first."))
    scan, segmentation, *points = add_demo_case(slicer.mrmlScene, case)
    keep_tags(scan, PRACTICE)
    # The template gives the entry, and the lesion's segment is the target.
    for node in points:
        slicer.mrmlScene.RemoveNode(node)
    yield
    _add_scan(frame_scan, "Generated Z-frame")
    yield
    session().synchronize()
    if is_practice(session().state):  # The site's own guide is not the one in these scans.
        session().do(SetEquipment({"guide_kind": "template", "template": load_template(), "frame": load_frame()}))
    with drawn_afterwards():
        show_in_3d(segmentation)


def add_practice(panel: Any, made: tuple[DemoCase, Volume]) -> Steps:
    from needlekit.gui.practice import practice_console

    _check_no_case_is_open()
    yield from add_procedure(panel, made)
    practice_console().open(PRACTICE)


def add_needle_scan(panel: Any, scan: Volume) -> Steps:
    node = panel.parameters.scan = _add_scan(scan, "Generated needle scan")
    yield
    slicer.util.setSliceViewerLayers(background=node, fit=True)


def add_biopsy(panel: Any, case: DemoCase) -> Steps:
    entry, target = yield from _add_anatomy(case)
    session().binding.targets.use(target)
    slicer.mrmlScene.RemoveNode(entry)
    session().do(Describe(clinical={"age": "66", "psa": "6.5", "pirads": "4"}))


def add_track(panel: Any, points_ras: Array) -> Steps:
    curve = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", "Generated track")
    set_points_ras(curve, points_ras)
    panel.parameters.path, panel.parameters.is_measured, panel.parameters.is_electrode = curve, True, True
    yield
    panel.ui.predictButton.click()


def add_forces(panel: Any, columns: dict[str, Array]) -> Steps:
    from needlekit.scene.probing import add_table

    panel.parameters.table = add_table(slicer.mrmlScene, "Generated forces", columns)
    panel.parameters.placement = "nowhere"
    yield
    panel.ui.findButton.click()


# Each one's module and panel, the function that makes it in the worker, and the steps that add it.
SAMPLES: dict[str, tuple[str, str, str, Callable[[Any, Any], Steps]]] = {
    "GeneratedPelvis": ("NeedlePlanning", "Plan", "planning.pelvis:demo_case", add_pelvis),
    "GeneratedZFrame": ("NeedleGuidance", "Patient", "samples:pelvis_and_frame_scan", add_procedure),
    "PracticeScanner": ("NeedleGuidance", "Patient", "samples:pelvis_and_frame_scan", add_practice),
    "GeneratedNeedleScan": ("NeedleLocalization", "FindNeedle", "localization.simulate:example_scan", add_needle_scan),
    "GeneratedBiopsy": ("NeedlePlanning", "Biopsy", "planning.pelvis:demo_case", add_biopsy),
    "GeneratedTrack": ("NeedlePlanning", "Bending", "samples:measured_track", add_track),
    "GeneratedForces": ("ProbingAnalysis", "Probing", "probing.simulate:example_columns", add_forces),
}
