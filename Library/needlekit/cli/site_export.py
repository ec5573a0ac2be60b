"""`needlekit site-export`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from needlekit.cli.output import Output, show_progress
from needlekit.cli.site_shared import add_cases, add_own_site
from needlekit.site.exports import EXPORTS
from needlekit.site.folder import Site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", choices=EXPORTS, help="cohort for score-train, tracks for bend-train, scans for train")
    add_cases(parser)
    parser.add_argument("--out", type=Path, required=True, help="a .csv file for the cohort, or else a folder")
    add_own_site(parser)


def run(args: argparse.Namespace) -> Output:
    export = EXPORTS[args.what](args.cases, Site.existing(args.site), args.out, show_progress)
    return Output(asdict(export), "\n".join([*export.lines, f"Wrote {args.out}."]))
