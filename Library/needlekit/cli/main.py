"""Finds the command, runs it and prints its answer.

A command `some-name` is the module `needlekit.cli.some_name`, with `add_arguments(parser)` and `run(args) -> Output`.
Only the chosen one is imported, which keeps `--help` instant.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from needlekit import THREAD_SETTINGS, __version__
from needlekit.errors import InputError, explain
from needlekit.files import check_writable, plain

COMMANDS = {
    "demo": "plan on a generated pelvis, and write a report and files for Slicer",
    "check": "try each feature, to see that this computer has all that it needs",
    "segment": "outline the prostate and the organs around it on an axial T2",
    "segment-train": "train the outlining network again",
    "plan": "predict a needle's path through a segmentation",
    "deflect": "bend a needle through layers of tissue",
    "priors": "list the tissue presets, or write a priors file to edit",
    "sketch": "make an ellipsoid gland and a spherical lesion to plan on",
    "train-ffnn": "train the deflection network",
    "zframe": "register a Z-frame to its scan",
    "calibrate": "predict the next insertion from a patient's earlier tracks",
    "gland": "measure how far the gland has moved since the planning scan",
    "register": "carry points, segments and images from an earlier scan to today's",
    "receive": "take DICOM images from a scanner into a folder",
    "follow": "watch a DICOM folder, and find the needle in each new scan",
    "replay": "run a past procedure's DICOM folder through a new case",
    "case": "show a case, correct it, enter its pathology, and write its report",
    "site-learn": "learn how a site's needles stray, from its cases, replayed archives or tables of tracks",
    "site-report": "show how a site is doing, and what it has learned",
    "site-forget": "take a case out of what a site has learned",
    "site-export": "write closed cases as a cohort table, as tracks, or as scans for the finder",
    "site-train": "train the biopsy score, Bending or the finder on a site's closed cases",
    "site-use": "make a trained model the site's own, or stop using it",
    "localize": "find the needles in MR scans",
    "track": "follow a needle's tip through live frames",
    "save-case": "save a scan and its needles as a training case",
    "train": "fine-tune the needle finder on a site's own cases",
    "score": "say whether systematic cores can be left out, for one man or a table of men",
    "score-train": "train and validate the systematic biopsy score on a site's own cohort",
    "score-validate": "validate the systematic biopsy score on a site's own cohort",
    "probe": "locate and size nodules from probing forces",
    "probe-simulate": "write the probing forces of known nodules",
    "probe-tables": "make the finite-element tables of probing again",
    "bend": "predict where a track or a plan will go, with its cone",
    "bend-train": "learn bending from a site's past insertions",
    "bend-validate": "show how a bending model did in validation, or score it on new cases",
    "bend-features": "write the bending and features of tracks at every millimetre",
    "bend-example": "write generated cases to try the bending commands on",
}


class StoreEvery(argparse.Action):
    """argparse keeps only the last of an option that is given twice. Here lists are joined, and others are refused."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if self in parser.given:
            earlier = getattr(namespace, self.dest)
            if self.nargs in ("+", "*"):
                values = [*earlier, *values]
            elif values != earlier:
                raise InputError(f"{self.option_strings[-1]} is given twice, and only one can be used.")
        parser.given.add(self)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # argparse would take -1e-3 and -5,3 for options.
        self._negative_number_matcher = re.compile(r"-\.?\d")
        self.given: set[argparse.Action] = set()
        for name in (None, "store"):
            self.register("action", name, StoreEvery)

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        self.given.clear()
        return super().parse_known_args(*arguments, **options)

    def print_help(self, file: Any = None) -> None:
        _print(self.format_help(), end="")

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def build_parser(chosen: str | None) -> Parser:
    parser = Parser(prog="needlekit", description="Tools for MRI-guided needle procedures.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = importlib.import_module(f"needlekit.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print only JSON")
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for name, value in THREAD_SETTINGS.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run((sys.argv[1:] if argv is None else argv) or ["--help"])
    except KeyboardInterrupt:
        print("\nneedlekit: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        message, trace = explain(error)
        if trace:
            raise
        print("needlekit: " + re.sub(r"\s+", " ", message), file=sys.stderr)
        return 2
    return 0


def _run(argv: Sequence[str]) -> None:
    args = build_parser(argv[0]).parse_args(argv)
    if out := getattr(args, "out", None):
        check_writable(out)
    # Libraries print now and then, and standard output is for the answer alone.
    with contextlib.redirect_stdout(sys.stderr):
        output = args.run(args)
    _print(json.dumps(output.data, default=plain, allow_nan=False) if args.json else output.text)


def _print(text: str, end: str = "\n") -> None:
    try:
        print(text, end=end, flush=True)
    except OSError:
        # Or Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
