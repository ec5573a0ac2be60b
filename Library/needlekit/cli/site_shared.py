"""What the `site-` commands share."""

import argparse
from pathlib import Path

from needlekit.case_folders import cases_folder

MODELS = ("biopsy", "bending", "finder")


def add_own_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, metavar="SITE", help="a site's folder (default: this computer's)")


def add_cases(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases",
        type=Path,
        nargs="*",
        default=[cases_folder()],
        metavar="CASES",
        help="cases, or folders of them (default: this computer's)",
    )
