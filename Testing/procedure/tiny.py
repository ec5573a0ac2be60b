"""A case of tiny scans, whose slow work is answered with stated results."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from needlekit.anatomy.segments import LabelLayer
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles
from needlekit.procedure.advice import advise
from needlekit.procedure.aiming import Aim
from needlekit.procedure.guidance import Guidance
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.state import DrawnTarget, Link, Mark, Pose, Segment, Segmentation, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.view import planning_before
from needlekit.registration.pose import rigid
from needlekit.volume import Volume
from procedure.patients import series

TARGET_RAS = np.array([0.0, 0.0, 120.0])
UNTAGGED = {"patient_id": "", "frame_of_reference_uid": "", "acquired": "", "number": "", "key": ""}


def shift(*shift_ras):
    return rigid(np.zeros(3), np.array(shift_ras, float))


def scan(value=1, slices=16):
    """It covers the targets, with the frame at the origin."""
    return Volume(np.full((slices, 20, 20), value, np.uint8), shift(-30, -30, 95) @ np.diag([3.0, 3, 3.6, 1]))


def lesions(scan_id, *spans, name="Lesion", segmentation_id="lesions"):
    """A box for each span of columns. A column is 2 mm wide, and the 15th is at the midline."""
    labels = np.zeros((4, 4, 30), np.uint8)
    for first, end in spans:
        labels[:, :, first:end] = 1
    layer = LabelLayer.of(Volume(labels, shift(-30, -3, 117) @ np.diag([2.0, 2, 2, 1])), {1: "segment"})
    return Segmentation(segmentation_id, "Outlines", scan_id, (Segment("segment", name),), (layer,))


def add_target(procedure, scan_id, centre_ras=TARGET_RAS, name="Target"):
    drawn = DrawnTarget(Target(name, np.array(centre_ras, float), id=new_id()), scan_id)
    procedure.do(actions.AddTarget(drawn))
    return drawn.id


def path_to(tip_ras):
    return np.array([np.subtract(tip_ras, [0, 0, 45.0]), tip_ras], float)


def add_frame(procedure, number=1, pose=None, **tags):
    frame = procedure.receive(dataclasses.replace(series(number, "COVER TEMPLATE"), **tags), scan())
    procedure.do(actions.FrameFitted(frame.id, Pose(np.eye(4) if pose is None else pose, 0.5, 0.2)))
    return frame


def ready(path=None, gun=None):
    """With its frame checked, its gun confirmed, and a planning scan."""
    procedure = Procedure.new()
    if path:
        procedure.keep_in(path)
    add_frame(procedure)
    planning = procedure.receive(series(2, "COVER PROSTATE"), scan())
    procedure.do(actions.CheckFrame(), actions.SetEquipment({"gun": gun or Gun(confirmed=True)}))
    procedure.do(actions.OutliningTried(planning.id, ""))
    return procedure, planning.id


def add_needle(procedure, number, tip_ras=(0, 0, 113), moved_ras=(0, 0, 0), is_approved=True):
    """`moved_ras` is None for a gland that could not be matched."""
    scan_id = procedure.receive(series(number, "needle"), scan()).id
    motion = None if moved_ras is None else shift(*moved_ras)
    link = Link(
        planning_before(procedure.state, scan_id), scan_id, motion, "Moved.", is_approved and motion is not None
    )
    procedure.do(actions.NeedleSearched(scan_id, Mark(path_to(tip_ras), 1)), actions.LinkFound(link))
    return scan_id


def fire(procedure, scan_id):
    procedure.do(needles.accept(procedure.state, scan_id))
    needles.record_core(procedure, needles.core_from_needle(procedure, scan_id))


def rank_straight(rankings):
    """Answers each request with the straight hole, in place of the slow ranking."""
    while request := rankings.request():
        guide, ranked = guide_of(rankings.procedure.state), []
        for target in request.targets:
            line = guide.line_through(target.centre_ras)
            aim = Aim(line, line.depth_mm(target.centre_ras) - 8.5, 0.0, 0.8, {"Urethra": None})
            ranked.append(Ranking(target, "", [aim], None, aim, aim, aim, likeliest=aim))
        advice = None
        if request.aimed_at is not None:
            advice = advise(request.case, request.case.needles[-1], request.targets[request.aimed_at])
        rankings.keep(request, Guidance(ranked, advice, 0, 0.0, []))


def plain(value):
    """Any part of a state, in a form that `==` can compare."""
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, value.tobytes()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value
