"""`needlekit bend-train`"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from needlekit.bending.features import IMAGE_SOURCES
from needlekit.bending.model import check_model_path, save_model
from needlekit.bending.regressors import RUNNERS
from needlekit.bending.summary import model_data, write_report
from needlekit.bending.training import train
from needlekit.cli.bend_shared import add_tracks, cases_of
from needlekit.cli.bend_validate import model_text
from needlekit.cli.output import Output, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracks(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="where to write it, such as site.npz")
    parser.add_argument(
        "--models",
        nargs="*",
        choices=RUNNERS,
        help="to compare with the straight line and kriging (default: all, the lstm only if torch is installed)",
    )
    parser.add_argument(
        "--without", nargs="+", choices=IMAGE_SOURCES, default=[], help="kinds of image that the model must not use"
    )
    parser.add_argument("--folds", type=int, default=5, help="groups of cases that are left out in turn (default: 5)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--report", type=Path, metavar="HTML", help="also write the validation as a page")


def run(args: argparse.Namespace) -> Output:
    check_model_path(args.out)
    cases, notes = cases_of(args)
    started = time.perf_counter()
    model = train(cases, args.models, args.folds, args.seed, args.without, show_progress)
    seconds = time.perf_counter() - started
    save_model(args.out, model)
    model = replace(model, notes=notes + model.notes)
    if args.report:
        write_report(args.report, model)
    return Output(model_data(model) | {"seconds": seconds}, f"{model_text(model)}\n\nWrote {args.out}.")
