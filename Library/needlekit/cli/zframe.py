"""`needlekit zframe`"""

import argparse
import time
from pathlib import Path

from needlekit.cli.output import Output
from needlekit.cli.scan_options import SCAN_HELP, add_scan_options, scan_choice
from needlekit.dicom import read_scan
from needlekit.procedure.frame import load_frame
from needlekit.procedure.zframe import register_frame
from needlekit.registration.pose import check_pose_path, turn_deg, write_pose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", type=Path, metavar="VOLUME", help=f"the frame's scan: {SCAN_HELP}")
    add_scan_options(parser)
    parser.add_argument("--frame", default="brigham", help="a known frame, or a frame file (default: brigham)")
    parser.add_argument("--out", type=Path, metavar="TRANSFORM", help="write the pose, such as pose.tfm")


def run(args: argparse.Namespace) -> Output:
    if args.out:
        check_pose_path(args.out)
    frame, scan = load_frame(args.frame), read_scan(args.volume, **scan_choice(args))
    started = time.perf_counter()
    fit = register_frame(scan, frame)
    seconds = time.perf_counter() - started
    if args.out:
        write_pose(args.out, fit.frame_to_ras, fit.error95_mm)
    origin = ", ".join(f"{mm:.1f}" for mm in fit.frame_to_ras[:3, 3])
    return Output(
        {
            "frame_to_ras": fit.frame_to_ras,
            "rms_mm": fit.rms_mm,
            "error95_mm": fit.error95_mm,
            "spots": len(fit.spots_ras),
            "seconds": seconds,
        },
        f"The {frame.name} is at RAS ({origin}), turned {turn_deg(fit.frame_to_ras):.1f}°.\n"
        f"The residual is {fit.rms_mm:.2f} mm over {len(fit.spots_ras)} cross-sections of its rods.\n"
        f"{fit.error_sentence}",
    )
