import argparse
import time
from pathlib import Path

from needlekit.biopsy.external_validation import validate_model
from needlekit.cli.output import Output
from needlekit.cli.score_shared import add_cohort, add_model, findings_output, model_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cohort(parser)
    add_model(parser)
    parser.add_argument("--out", type=Path, metavar="REPORT.html", help="write the report")


def run(args: argparse.Namespace) -> Output:
    started = time.perf_counter()
    findings = validate_model(args.cohort, args.out, model_of(args), args.cores, args.budget)
    return findings_output(findings, time.perf_counter() - started)
