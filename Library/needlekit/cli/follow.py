"""`needlekit follow`"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.cli.output import Output
from needlekit.dicom import Series, find_series, read_series
from needlekit.dicom.series import series_identity
from needlekit.errors import InputError, check_range
from needlekit.intake.arrivals import FolderWatch, Identity, check_identity, reason_to_skip_series
from needlekit.procedure import wording
from needlekit.procedure.advice import miss_mm
from needlekit.procedure.follow import examine_scan
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import read_pose

POLL_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="where the scanner's images arrive")
    add(
        "--planning",
        type=Path,
        required=True,
        metavar="DICOM",
        help="the planning scan's DICOM folder or file: whose case it is",
    )
    add("--target", type=float, nargs=3, required=True, metavar=("R", "A", "S"))
    add("--pose", type=Path, metavar="TRANSFORM", help="search only near the path from the template to the target")
    add("--template", default="brigham", metavar="NAME", help="(default: brigham)")
    add("--model", type=Path, metavar="DIR", help="a needle finder of your own")
    add("--scans", type=int, metavar="N", help="stop after this many series (default: at Ctrl-C)")
    add("--wait", type=float, default=7200, metavar="S", help="stop when none has come for this long (default: 7200)")


def run(args: argparse.Namespace) -> Output:
    check_range("The wait", args.wait, 0, unit="s")
    identities = {Identity.of(series) for series in find_series(args.planning)}
    if len(identities) != 1:
        raise InputError(f"{args.planning} must hold DICOM images of one patient and one frame of reference.")
    (identity,), target_ras, path_ras = identities, np.array(args.target), None
    if args.pose:
        placed = PlacedTemplate(load_template(args.template), read_pose(args.pose))
        path_ras = np.array([placed.exits_ras[placed.nearest_hole(target_ras)], target_ras])

    def examine(series: Series) -> dict[str, Any]:
        if reason := reason_to_skip_series(series):
            return {"status": "skipped", "message": f"Skipped: {reason}."}
        try:
            unchecked = check_identity(Identity.of(series), identity)
            findings = examine_scan(read_series(series), path_ras, model=args.model)
        except InputError as error:
            return {"status": "refused", "message": str(error)}
        if findings.search_problem:
            return {"status": "refused", "message": findings.search_problem}
        needles = [
            {name: getattr(needle, name) for name in ("tip_ras", "entry_ras", "confidence", "tip_outside")}
            | {"miss_mm": miss_mm(needle.path_ras, target_ras)[0]}
            for needle in findings.needles
        ]
        distances = [wording.distance(each.path_ras, target_ras, each.tip_outside) for each in findings.needles]
        message = " ".join([f"Needles found: {len(needles)}.", *distances, unchecked]).strip()
        return {"status": "searched", "message": message, "needles": needles}

    watch, last_arrival = FolderWatch(args.folder), time.monotonic()
    results: list[dict[str, Any]] = []
    arrived = 0
    try:
        while (args.scans is None or arrived < args.scans) and time.monotonic() - last_arrival < args.wait:
            time.sleep(POLL_SECONDS)
            stacks = watch.poll(time.monotonic())
            arrived += len({series_identity(series) for series in stacks})
            for series in stacks:
                results.append({"series": series.number, "echo": series.echo, "plane": series.plane, **examine(series)})
                print(f"Series {series.number}: {results[-1]['message']}", file=sys.stderr, flush=True)
                last_arrival = time.monotonic()
    except KeyboardInterrupt:
        pass
    return Output(results, f"Series seen: {arrived}.")
