"""Writes a generated case that uses every action: `PYTHONPATH=Testing python -m procedure.write_stored_case FOLDER`.

Run it for a new version of the format, into a new folder of `stored_cases`. Those of earlier versions stay as they are.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.anatomy.body_surface import BodySurface
from needlekit.anatomy.roles import Role
from needlekit.planning.gun import Gun
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Tissues
from needlekit.procedure import actions, needles
from needlekit.procedure.case_folder import LOCK
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.record import Pathology
from needlekit.procedure.state import NO_SCAN, AimSettings, DrawnTarget, Link, Pose, ScannedSkin, Watch
from needlekit.procedure.targets import Target
from needlekit.registration.warp import Warp
from needlekit.volume import Volume
from procedure import tiny
from procedure.patients import series


def write(path):
    case, planning = tiny.ready(path, Gun(19, confirmed=True))
    tags = {"patient_name": "Generated^Patient", "acquired": "20261204", "frame_of_reference_uid": "2.25.1"}
    earlier = case.receive(series(9, "t2", **tags), tiny.scan()).id
    case.receive(series(8, "t2", patient_id="B"), tiny.scan())
    errors = Volume(np.full((4, 4, 4), 2.0), tiny.scan().ijk_to_ras)
    field = np.zeros((3, 4, 4, 4))
    warp = Warp(np.eye(4), tiny.TARGET_RAS, np.eye(4), field, errors, np.array([4, 4, 4]), errors.ijk_to_ras, 0.0, 0.9)
    gland = tiny.lesions(planning, (5, 25), name="Gland", segmentation_id="gland")
    gland = replace(gland, segments=(replace(gland.segments[0], hint=Role.PROSTATE),), is_estimate=True)
    systematic = DrawnTarget(Target("Right base", np.array([10.0, 0, 122]), id="base", is_systematic=True), planning)
    point = tiny.add_target(case, planning, [5, 0, 120])
    for action in (
        actions.KeepPatient(),
        actions.Describe(operator="Operator", clinical={"age": "65"}),
        actions.Configure(PlanSettings(hit_radius_mm=4), AimSettings(skin_mm=5)),
        actions.WatchFolder(Watch("incoming", 1.0)),
        actions.GivePose(Pose(np.eye(4))),
        actions.GivePose(None),
        actions.ConfirmScan(planning),
        actions.SkinFound(planning, ScannedSkin(BodySurface(np.ones((1, 3)), np.eye(3)[:1]))),
        actions.CheckSkin(),
        actions.SetLandmarks(np.zeros((3, 2, 3))),
        actions.LinkFound(Link(earlier, planning, warp, "Registered.")),
        actions.ApproveLink(earlier, planning),
        actions.SetSegmentation(gland),
        actions.ApproveOutlines("gland"),
        actions.SetSegmentation(tiny.lesions(planning, (3, 6))),
        actions.AssignToScan(("lesions",), earlier),
        actions.SetSegmentation(tiny.lesions(planning, (0, 2), name="Mask", segmentation_id="mask")),
        actions.ChooseTissue("mask", "segment", Tissues()["Bone"]),
        actions.UseSegmentation("mask", False),
        actions.RemoveSegmentation("mask"),
        actions.MoveTarget(point, planning, tiny.TARGET_RAS),
        actions.RenameTarget(point, "Apex"),
        actions.GradeTarget(point, 4),
        actions.ChooseHole(point, "E,-2"),
        actions.SelectTarget(point),
        actions.SetSystematicCores((systematic,)),
        actions.RemoveTarget(point),
    ):
        case.do(action)
    case.undo()
    tiny.rank_straight(Rankings(case))
    scan = tiny.add_needle(case, 3, moved_ras=(0, 2, 0))
    case.receive(series(3, "needle"), tiny.scan(slices=18))
    case.do(actions.ScanRestored(scan), actions.SearchAgain(scan))
    case.do(needles.mark_by_hand(case.state, scan, tiny.path_to([1, 0, 113])))
    tiny.fire(case, scan)
    case.do(needles.core_from_needle(case, scan))
    case.do(actions.StrikeCore(case.state.cores[1].id), needles.core_without_scan(case, point))
    unmatched = tiny.add_needle(case, 4, moved_ras=None)
    case.do(needles.place_by_hand(case.state, unmatched, point))
    first = case.state.cores[0].id
    for action in (actions.CloseCase(), actions.ReopenCase(), actions.CloseCase(), actions.LabelJar(first, "Jar A")):
        case.do(action)
    case.do(actions.EnterPathology(first, Pathology(14, 4, 3, 4)))
    (path / LOCK).unlink()


def write_renamed(path):
    """A patient whose ID is corrected at the scanner, and whose target comes from a file."""
    case, corrected = Procedure.new(), series(2, "t2", patient_id="A9", patient_name="Generated")
    case.keep_in(path)
    case.receive(series(1, "t2", patient_name="Generated"), None, "Not read.")
    case.receive(corrected, None, "Not read.")
    case.do(actions.KeepPatient(is_renamed=True))
    scan = case.receive(corrected, None, "Not read.")
    case.do(actions.ChooseDrawnOn((tiny.add_target(case, NO_SCAN),), scan.id))
    (path / LOCK).unlink()


if __name__ == "__main__":
    (write_renamed if sys.argv[1].endswith("renamed") else write)(Path(sys.argv[1]))
