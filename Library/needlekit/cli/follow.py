"""`needlekit follow`"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.anatomy.body_surface import NO_SURFACE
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
from needlekit.procedure.actions import AddTarget, GivePose, SetRole, SkinFound
from needlekit.procedure.advice import miss_mm
from needlekit.procedure.entries import choose_entry
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import DrawnTarget, Equipment, Pose, Scan, ScannedSkin, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.work import needle_search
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
        help="the planning scan's DICOM folder or file, which says who the patient is",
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
    """A case with the target and the guide, and its planning scan. Only that scan's tags are read."""
    site = site_of(args)
    equipment = Equipment(finder=str(args.model or site.finder), **plan_template.guide_fields(args))
    procedure = Procedure.new(equipment, site.settings)
    received = [procedure.receive(series, None) for series in find_series(args.planning)]
    scans = [scan for scan in received if scan]
    if not scans or not all(received) or len({scan.frame_of_reference for scan in scans}) > 1:
        raise InputError(f"{args.planning} must hold DICOM images of one patient and one frame of reference.")
    target = DrawnTarget(Target("Target", np.array(args.target), id=new_id()), scans[-1].id)
    procedure.do(SetRole(scans[-1].id, ScanRole.PLANNING), AddTarget(target))
    if args.pose:
        procedure.do(GivePose(Pose(read_pose(args.pose))))
    if args.entry:
        if not procedure.state.is_freehand:
            raise InputError("--entry needs --guide freehand.")
        procedure.do(SkinFound(scans[-1].id, ScannedSkin(NO_SURFACE)))
        procedure.do(choose_entry(procedure.state, target.id, np.array(args.entry)))
    return procedure, scans[-1]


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
    found = needle_search(procedure, procedure.state.scan(scan.id)).result()
    target_ras = procedure.state.targets[0].target.centre_ras
    needles = [
        {name: getattr(needle, name) for name in ("tip_ras", "entry_ras", "confidence", "tip_outside")}
        | {"miss_mm": miss_mm(needle.path_ras, target_ras)[0]}
        for needle in found
    ]
    distances = [wording.distance(each.path_ras, target_ras, each.tip_outside) for each in found]
    unchecked = "" if is_named and scan.shares_frame_with(planning) else UNCHECKED
    message = " ".join([f"Needles found: {len(needles)}.", *distances, unchecked]).strip()
    return {"status": "searched", "message": message, "needles": needles}
