"""`needlekit follow`"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.anatomy.body_surface import NO_SURFACE
from needlekit.arrays import Array, transform_points
from needlekit.cli import plan_template
from needlekit.cli.output import Output
from needlekit.cli.site_option import add_site, site_of
from needlekit.dicom import Series, find_series
from needlekit.dicom.series import series_identity
from needlekit.errors import InputError, check_range
from needlekit.intake.arrivals import FolderWatch, read_arrival
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.procedure import wording
from needlekit.procedure.actions import AddTarget, ApproveLink, ChooseHole, GivePose, SetRole, SkinFound
from needlekit.procedure.advice import miss_mm
from needlekit.procedure.entries import check_entry_is_apart
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import DrawnTarget, Equipment, Pose, Scan, ScannedSkin, new_id
from needlekit.procedure.steps import gland_link
from needlekit.procedure.steps.prompt import joined
from needlekit.procedure.targets import Target
from needlekit.procedure.view import organ_of
from needlekit.procedure.work import do_work, gland_matching, needle_search
from needlekit.registration.pose import read_pose

UNCHECKED = "Check that the scan is this patient's: it or the plan has no DICOM tags to compare."
POLL_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="where the scanner's images arrive")
    add(
        "--planning",
        type=Path,
        required=True,
        metavar="DICOM",
        help="the planning scan's DICOM, which says who the patient is and where the gland lay",
    )
    add("--target", type=float, nargs=3, required=True, metavar=("R", "A", "S"))
    add("--pose", type=Path, metavar="TRANSFORM", help="search only near the path from the guide to the target")
    add("--template", metavar="NAME", help="(default: brigham)")
    plan_template.add_guide(add)
    add("--entry", type=float, nargs=3, metavar=("R", "A", "S"), help="freehand: search first near the path from here")
    add("--model", type=Path, metavar="DIR", help="a needle finder of your own")
    add_site(parser)
    add("--scans", type=int, metavar="N", help="stop after this many series (default: at Ctrl-C)")
    add("--wait", type=float, default=7200, metavar="S", help="stop when none has come for this long (default: 7200)")


def run(args: argparse.Namespace) -> Output:
    check_range("The wait", args.wait, 0, unit="s")
    procedure, planning = _planned(args)
    watch, last_arrival = FolderWatch(args.folder), time.monotonic()
    results: list[dict[str, Any]] = []
    arrived = 0
    try:
        while (args.scans is None or arrived < args.scans) and time.monotonic() - last_arrival < args.wait:
            time.sleep(POLL_SECONDS)
            stacks = watch.poll(time.monotonic())
            arrived += len({series_identity(series) for series in stacks})
            for series in stacks:
                try:
                    found = _examine(procedure, planning, series)
                except InputError as error:
                    found = {"status": "refused", "message": str(error)}
                name = series.number or series.description
                results.append({"series": name, "echo": series.echo, "plane": series.plane, **found})
                print(f"Series {name}: {found['message']}", file=sys.stderr, flush=True)
                last_arrival = time.monotonic()
    except KeyboardInterrupt:
        pass
    return Output(results, f"Series seen: {arrived}.")


def _planned(args: argparse.Namespace) -> tuple[Procedure, Scan]:
    """A case with the target and the guide, and its planning scan."""
    site = site_of(args)
    equipment = Equipment(finder=str(args.model or site.finder), **plan_template.guide_fields(args))
    procedure = Procedure.new(equipment, site.settings)
    received = [_receive_planning(procedure, series) for series in find_series(args.planning)]
    scans = [scan for scan in received if scan]
    if not scans or not all(received) or len({scan.frame_of_reference for scan in scans}) > 1:
        raise InputError(f"{args.planning} must hold DICOM images of one patient and one frame of reference.")
    planning = procedure.state.latest(ScanRole.PLANNING) or scans[-1]
    target = DrawnTarget(Target("Target", np.array(args.target), id=new_id()), planning.id)
    procedure.do(SetRole(planning.id, ScanRole.PLANNING), AddTarget(target))
    if args.pose:
        procedure.do(GivePose(Pose(read_pose(args.pose))))
    if args.entry:
        if not procedure.state.is_freehand:
            raise InputError("--entry needs --guide freehand.")
        # It only steers the search, so it need not lie on skin that the scan shows.
        check_entry_is_apart(entry_ras := np.array(args.entry), target.target.centre_ras)
        line = Freehand().line_between(entry_ras, target.target.centre_ras)
        procedure.do(SkinFound(planning.id, ScannedSkin(NO_SURFACE)), ChooseHole(target.id, line.label))
    return procedure, planning


def _receive_planning(procedure: Procedure, series: Series) -> Scan | None:
    """A scan that cannot be read still says who the patient is."""
    try:
        return procedure.receive(series, read_arrival(series))
    except InputError as error:
        return procedure.receive(series, None, str(error))


def _follow_gland(procedure: Procedure, scan: Scan, planned_ras: Array) -> tuple[Array | None, str]:
    """Where the target is in this scan, or None if the gland cannot be matched, and a sentence on that."""
    for work in list(gland_matching(procedure, scan)):
        do_work(procedure, work)
    if (link := gland_link(procedure.state, scan)) is None:
        return planned_ras, ""
    if not isinstance(link.motion, np.ndarray):
        return None, f"The {organ_of(procedure.state)}'s position is not known, so the miss is not. {link.sentence}"
    procedure.do(ApproveLink(link.source, link.destination))
    return transform_points(link.motion, planned_ras), link.sentence


def _examine(procedure: Procedure, planning: Scan, series: Series) -> dict[str, Any]:
    hint = hinted_scan_role(series)
    if hint.role in (ScanRole.OTHER, ScanRole.FRAME):
        return {"status": "skipped", "message": f"Skipped: {hint.reason or 'it is named as a scan of the frame'}."}
    is_named = procedure.state.patient.is_known and Patient.of(series).is_known
    if (scan := procedure.receive(series, read_arrival(series))) is None:
        raise InputError("This scan is of another patient than the plan.")
    if scan.is_elsewhere_than(planning):
        raise InputError(
            "This scan has another frame of reference or date than the plan, so their positions cannot be compared."
        )
    if scan.id != planning.id:
        procedure.do(SetRole(scan.id, ScanRole.NEEDLE))
    scan, planned_ras = procedure.state.scan(scan.id), procedure.state.targets[0].target.centre_ras
    target_ras, motion = _follow_gland(procedure, scan, planned_ras)
    found = needle_search(procedure, scan).result()
    needles = [
        {name: getattr(needle, name) for name in ("tip_ras", "entry_ras", "confidence", "tip_outside")}
        | {"miss_mm": None if target_ras is None else miss_mm(needle.path_ras, target_ras)[0]}
        | {"planned_miss_mm": miss_mm(needle.path_ras, planned_ras)[0]}
        for needle in found
    ]
    distances = [
        wording.distance(each.path_ras, target_ras, each.tip_outside) for each in found if target_ras is not None
    ]
    unchecked = "" if is_named and scan.shares_frame_with(planning) else UNCHECKED
    message = joined(f"Needles found: {len(needles)}.", motion, *distances, unchecked)
    return {"status": "searched", "message": message, "needles": needles}
