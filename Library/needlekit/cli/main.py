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

GROUPS = {
    "To begin": {
        "demo": "run a whole biopsy on a generated patient, and write its report",
        "check": "see whether this computer has all that each feature needs",
    },
    "Before a procedure": {
        "segment": "outline the prostate and the organs around it on an axial T2",
        "register": "carry points, outlines and images from an earlier scan to today's",
        "score": "say whether systematic cores can be left out, for one man or many",
        "plan": "predict a needle's path, or choose the best way to a target",
        "sketch": "draw a simple gland and lesion to plan on",
    },
    "During a procedure": {
        "receive": "take DICOM images from a scanner into a folder",
        "zframe": "find the Z-frame in its scan, which places the template",
        "localize": "find the needles in MR scans",
        "follow": "watch a folder, and find the needle in each new scan",
        "track": "follow a needle's tip through live frames",
        "gland": "measure how far the gland has moved since the planning scan",
    },
    "After a procedure": {
        "case": "show or correct a case, enter its pathology, and write its report",
        "replay": "make a case from a past procedure's DICOM folder",
    },
    "Learning from your own patients": {
        "site-learn": "learn how your needles stray, from cases or tables of tracks",
        "site-report": "show how your site is doing, and what it has learned",
        "site-forget": "take a case out of what your site has learned",
        "site-export": "write closed cases as a cohort table, as tracks, or as scans",
        "site-train": "train the biopsy score, bending or the finder on closed cases",
        "site-use": "start or stop using a trained model at your site",
        "score-validate": "test the biopsy score on your own cohort",
        "score-train": "train and test a biopsy score on your own cohort",
        "save-case": "save a scan and its needles, to train the finder on",
        "train": "fine-tune the needle finder on the scans that you saved",
    },
    "For physicists and researchers": {
        "probe": "locate and size nodules from the forces of a probe",
        "probe-simulate": "write the forces that known nodules would give",
        "deflect": "bend a needle through layers of tissue",
        "priors": "list each tissue's stiffness, or write a file of them to edit",
        "calibrate": "predict the next insertion from a patient's earlier tracks",
        "bend": "predict where a track or a plan will go, and how sure that is",
        "bend-train": "learn bending from past insertions",
        "bend-validate": "show how well a bending model did, or test it on new cases",
        "bend-features": "write the bending and features of tracks at every millimetre",
        "bend-example": "write generated cases to try the bending commands on",
    },
    "For maintainers": {
        "segment-train": "train the outlining network again",
        "train-ffnn": "train the deflection network again",
        "probe-tables": "make the finite-element tables of probing again",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}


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


def _listing() -> str:
    """argparse cannot put commands under headings."""
    width = max(map(len, COMMANDS))
    return "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:{width}}  {summary}" for name, summary in group.items())])
        for title, group in GROUPS.items()
    )


def build_parser(chosen: str | None) -> Parser:
    parser = Parser(
        prog="needlekit",
        usage="%(prog)s COMMAND [options]",
        description=f"Tools for MRI-guided needle procedures.\n\n{_listing()}",
        epilog="`needlekit COMMAND --help` lists a command's options. Every command takes --json.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog="needlekit", help=argparse.SUPPRESS
    )
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, description=f"{summary[0].upper()}{summary[1:]}.")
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
