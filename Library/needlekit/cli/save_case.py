import argparse
from pathlib import Path

import numpy as np

from needlekit.cli.output import Output
from needlekit.cli.scan_options import SCAN_HELP, add_scan_options, scan_choice
from needlekit.dicom import read_scan
from needlekit.errors import InputError
from needlekit.localization.cases import Label, save_case


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("volume", type=Path, metavar="VOLUME", help=SCAN_HELP)
    add_scan_options(parser)
    add("--subject", required=True, help="a code, the same for every scan of one patient")
    add("--mask", type=Path, help="a label image of the needles' voids (default: a tube as wide as the dark line)")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder of training cases")
    truth = parser.add_mutually_exclusive_group(required=True).add_argument
    truth(
        "--needle",
        action="append",
        nargs="+",
        type=float,
        metavar="R A S",
        help="points from entry to tip; repeat for each needle",
    )
    truth("--no-needle", action="store_true", help="the scan has no needle in it")


def run(args: argparse.Namespace) -> Output:
    if any(len(numbers) % 3 for numbers in args.needle or []):
        raise InputError("--needle takes three numbers for each point.")
    labels = [Label(np.reshape(numbers, (-1, 3))) for numbers in args.needle or []]
    mask = read_scan(args.mask) if args.mask else None
    place = save_case(args.out, read_scan(args.volume, **scan_choice(args)), labels, args.subject, mask)
    return Output({"case": place}, f"Saved {place}.")
