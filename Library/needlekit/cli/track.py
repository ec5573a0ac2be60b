"""`needlekit track`"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.cli.localize import POINT, read_planes
from needlekit.cli.output import Output, columns
from needlekit.cli.scan_options import SCAN_HELP, add_scan_options
from needlekit.errors import InputError
from needlekit.localization.tracking.readings import network
from needlekit.localization.tracking.tracker import Tracker, tip_on
from needlekit.localization.tracking.transforms import offered_transforms
from needlekit.procedure.live import tip_in_words


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("frames", nargs="+", type=Path, metavar="FRAME", help=f"in order of time: {SCAN_HELP}")
    add_scan_options(parser)
    add("--entry", nargs=3, type=float, metavar=POINT, help="a point on the shaft or the planned line")
    add("--tip", nargs=3, type=float, metavar=POINT, help="where the tip last was, with --entry")
    add("--target", nargs=3, type=float, metavar=POINT, help="to measure to; with --entry, the planned line's end")


def run(args: argparse.Namespace) -> Output:
    if (args.tip and not args.entry) or (args.entry and not (args.tip or args.target)):
        raise InputError("--entry goes with --tip or --target, and --tip needs --entry.")
    if args.target and not np.isfinite(args.target).all():
        raise InputError("The target must be three finite numbers.")
    planned, last = (
        tip_on(np.array(args.entry), np.array(end)) if args.entry and end else None for end in (args.target, args.tip)
    )
    network()
    tracker, target_ras = Tracker(planned, last), np.array(args.target) if args.target else None
    rows: list[dict[str, Any]] = []
    for path in args.frames:
        frame, started = list(read_planes(path, args).values()), time.perf_counter()
        try:
            tip = tracker.update(frame)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from error
        rows.append(
            {
                "file": path,
                "tip_ras": tip.ras if tip else None,
                "seconds": time.perf_counter() - started,
                "direction": tip.direction if tip else None,
                "to_target_ras": target_ras - tip.ras if tip and target_ras is not None else None,
                "message": tip_in_words(tip, target_ras) if tip else tracker.problem,
                "transforms": offered_transforms(tip, planned),
            }
        )
    return Output(rows, columns(["Frame", "Tip"], [(row["file"].name, row["message"]) for row in rows]))
