"""`needlekit segment`"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

from needlekit.anatomy.outlining.pipeline import outline
from needlekit.anatomy.outlining.prediction import load_network
from needlekit.cli.output import Output, columns, show_progress
from needlekit.cli.scan_options import SCAN_HELP, add_scan_options, scan_choice
from needlekit.dicom import read_scan
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import write_segmentation

ENDINGS = (".seg.nrrd", ".nrrd", ".nii.gz", ".nii", ".mha")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("volume", type=Path, metavar="VOLUME", help=f"an axial T2: {SCAN_HELP}")
    add("--out", type=Path, metavar="FILE", help="a .seg.nrrd, or a plain label image, on the scan's grid")
    add("--model", type=Path, metavar="FILE", help="a network made by needlekit segment-train")
    add_scan_options(parser)


def run(args: argparse.Namespace) -> Output:
    if args.out and not args.out.name.endswith(ENDINGS):
        raise InputError(f"Cannot write {args.out}: its name must end in one of {', '.join(ENDINGS)}.")
    if args.out and args.out.exists() and args.volume.exists() and args.out.samefile(args.volume):
        raise InputError(f"{args.out} is the scan itself: choose another file for --out.")
    scan = read_scan(args.volume, **scan_choice(args))
    load_network(args.model)
    started = time.perf_counter()
    outlines = outline(scan, show_progress, args.model)
    seconds = time.perf_counter() - started
    segments = outlines.segments
    if args.out:
        looks = {each.label: (each.name, each.colour) for each in segments}
        write_segmentation(args.out, outlines.labels, looks, {each.label: each.error_mm for each in segments})
    rows = [
        (
            each.label,
            each.name,
            f"{each.volume_cc:.1f} cc",
            f"{each.error_mm:g} mm, {'measured' if each.error_is_measured else 'assumed'}",
            "yes" if each.runs_out_of_scan else "no",
        )
        for each in segments
    ]
    lines = [
        *(f"Warning: {warning}" for warning in outlines.warnings),
        f"The gland is {outlines.gland_cc:.0f} cc. These outlines are estimates: check them on the scan.",
        columns(("Label", "Segment", "Volume", "Boundary error (SD)", "Runs out of the scan"), rows),
    ]
    data = {"segments": list(map(asdict, segments)), "gland_cc": outlines.gland_cc, "warnings": outlines.warnings}
    return Output(data | {"seconds": seconds}, "\n".join(lines))
