"""`needlekit site-learn`"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from needlekit.cli import options
from needlekit.cli.output import Output, show_progress
from needlekit.cli.site_report import model_data, model_text
from needlekit.errors import InputError
from needlekit.planning.lines import GuideKind
from needlekit.site.folder import Site
from needlekit.site.past_cases import nothing_usable
from needlekit.site.sources import is_table
from needlekit.site.stored_model import stored_model
from needlekit.site.updating import SourceOptions, learn_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SOURCE", help="a case, a folder of cases, or a table of tracks")
    add("--out", type=Path, metavar="SITE", help="the site's folder, which is added to (default: this computer's)")
    add("--earlier", action="store_true", help="these patients came before those that the site has")
    add("--again", action="store_true", help="also learn from those that site-forget took out")
    add("--guide", choices=get_args(GuideKind), help="a table's guide (default: any but freehand)")
    options.add_needle(parser.add_argument_group("a table's needle (default: its model is used for any needle)"))


def run(args: argparse.Namespace) -> Output:
    needle, site = options.stated_needle(args), Site(args.out) if args.out else Site()
    if (needle or args.guide) and not any(map(is_table, args.sources)):
        raise InputError("A case states its own guide and needle, so those options go only with a table.")
    if site.path.is_file():
        raise InputError(f"{site.path} is a file, and a site is a folder.")
    started = time.perf_counter()
    update = learn_from(site, args.sources, SourceOptions(args.earlier, args.again, args.guide, needle), show_progress)
    if not update.used:
        raise nothing_usable(update.left_out)
    model, seconds = stored_model(site), time.perf_counter() - started
    return Output(
        model_data(model) | asdict(update) | {"seconds": seconds}, "\n".join([*update.lines, "", model_text(model)])
    )
