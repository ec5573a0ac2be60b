"""`needlekit gland`"""

import argparse
import time
from pathlib import Path

import numpy as np

from needlekit.cli.output import Output
from needlekit.dicom import choose_series, holds_dicom, read_scan, read_series
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.registration.gland import USUAL_RADII_MM, GlandRegion, register_gland
from needlekit.registration.pose import check_pose_path, turn_deg, write_pose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("planning", type=Path, metavar="PLANNING", help="the planning scan")
    parser.add_argument("scan", type=Path, metavar="SCAN", help="a later scan")
    parser.add_argument(
        "--centre",
        type=float,
        nargs=3,
        required=True,
        metavar=("R", "A", "S"),
        help="the gland's centre in the planning scan",
    )
    parser.add_argument(
        "--radii",
        type=float,
        nargs=3,
        default=USUAL_RADII_MM,
        metavar=("R", "A", "S"),
        help="the gland's radii in mm (default: 25 20 22)",
    )
    parser.add_argument("--out", type=Path, metavar="TRANSFORM", help="write the motion, for plan --gland-motion")


def run(args: argparse.Namespace) -> Output:
    if args.out:
        check_pose_path(args.out)
    region = GlandRegion(np.array(args.centre), np.array(args.radii, dtype=float))
    if holds_dicom(args.planning) and holds_dicom(args.scan):
        earlier, later = choose_series(args.planning), choose_series(args.scan)
        if Patient.of(later).differs_from(Patient.of(earlier)):
            raise InputError("This scan is of another patient than the plan.")
        if len({earlier.frame_of_reference_uid, later.frame_of_reference_uid} - {""}) > 1:
            raise InputError("The scans have different frames of reference, so their positions cannot be compared.")
        planning, scan = read_series(earlier), read_series(later)
    else:
        planning, scan = read_scan(args.planning), read_scan(args.scan)
    started = time.perf_counter()
    motion = register_gland(planning, scan, region)
    data = {
        "planning_to_scan": motion.planning_to_scan,
        "shift_ras": motion.shift_ras,
        "turn_deg": turn_deg(motion.planning_to_scan),
        "correlation": motion.match,
        "seconds": time.perf_counter() - started,
    }
    if args.out:
        write_pose(args.out, motion.planning_to_scan)
    return Output(data, f"{motion.sentence} The scans correlate at {motion.match:.2f} there.")
