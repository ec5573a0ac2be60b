"""The options that choose one scan among DICOM files."""

import argparse
from typing import Any

SCAN_HELP = "NRRD, NIfTI, MetaImage, or a DICOM file or folder"


def add_scan_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("choosing among DICOM images").add_argument
    add("--series", metavar="NUMBER", help="which series to read, by its number or UID, if there are several")
    add("--echo", type=int, metavar="N", help="which echo, counted from 1 (default: the first)")
    add("--plane", metavar="NAME", help="axial, coronal or sagittal, if the series has several planes")
    add("--image-type", metavar="WORD", help="a word of the DICOM image type, such as IN_PHASE (default: water)")


def scan_choice(args: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `read_scan`, `choose_series` and `choose_planes`."""
    return {"series_number": args.series, "echo": args.echo, "plane": args.plane, "image_type": args.image_type}
