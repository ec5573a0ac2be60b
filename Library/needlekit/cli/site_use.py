"""`needlekit site-use`"""

import argparse
from pathlib import Path

from needlekit.cli.output import Output
from needlekit.cli.site_shared import MODELS, add_own_site
from needlekit.site.folder import Site
from needlekit.site.models import model_states, use_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=MODELS)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("file", type=Path, nargs="?", metavar="FILE", help="from score-train, bend-train or train")
    choice.add_argument("--none", action="store_true", help="stop using the site's own model")
    add_own_site(parser)


def run(args: argparse.Namespace) -> Output:
    use_model(site := Site.existing(args.site), args.model, args.file)
    state = model_states(site)[args.model]
    return Output({"is_own": state.is_own, "sentence": state.sentence}, state.sentence)
