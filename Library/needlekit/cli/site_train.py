"""`needlekit site-train`"""

import argparse
from dataclasses import asdict

from needlekit.cli.options import given
from needlekit.cli.output import Output, show_progress
from needlekit.cli.site_shared import MODELS, add_cases, add_own_site
from needlekit.errors import InputError
from needlekit.site import training
from needlekit.site.folder import Site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=MODELS)
    add_cases(parser)
    add_own_site(parser)
    parser.add_argument("--validate", action="store_true", help="biopsy: only validate the shipped score on the cases")
    parser.add_argument("--steps", type=int, help="finder: the training steps of each fold, as in `needlekit train`")


def run(args: argparse.Namespace) -> Output:
    if (args.validate and args.model != "biopsy") or (args.steps is not None and args.model != "finder"):
        raise InputError("--validate goes only with biopsy, and --steps only with finder.")
    function = training.validate_biopsy if args.validate else getattr(training, f"train_{args.model}")
    trained = function(args.cases, Site.existing(args.site), progress=show_progress, **given(steps=args.steps))
    return Output(asdict(trained), "\n".join([*trained.lines, f"Wrote {trained.report}."]))
