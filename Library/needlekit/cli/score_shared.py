"""The options and output that the `score` commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from needlekit.biopsy.model import BiopsyModel, read_model
from needlekit.biopsy.score import DEFAULT_BUDGET_PERCENT
from needlekit.cli.output import Output

if TYPE_CHECKING:
    from needlekit.biopsy.site import CohortFindings


def add_budget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET_PERCENT,
        metavar="PERCENT",
        help="the highest upper 95%% bound of the risk of a missed cancer that you accept (default: %(default)g)",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--model", type=Path, help="a model.json from score-train (default: the shipped model)")
    choice.add_argument("--site", type=Path, metavar="SITE", help="use this site's model, if it has one")


def model_of(args: argparse.Namespace) -> BiopsyModel:
    if not args.site:
        return read_model(args.model)
    # A plain score need not wait for these imports.
    from needlekit.site.folder import Site
    from needlekit.site.models import biopsy_model

    return biopsy_model(Site.existing(args.site))


def add_cohort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cohort",
        type=Path,
        metavar="COHORT",
        help="CSV or xlsx with patient, age, psa, volume, pirads, sb_gg and tb_gg; or TCIA's sheet of cores",
    )
    parser.add_argument("--cores", type=Path, help="a table of the same biopsies' cores, with their positions")
    add_budget(parser)


def findings_output(findings: "CohortFindings", seconds: float) -> Output:
    files = {name: path for name, path in (("report", findings.report), ("model", findings.model)) if path}
    lines = [findings.summary, *findings.warnings, *(f"Wrote {path}" for path in files.values())]
    data = findings.figures | files | {"summary": findings.summary, "warnings": findings.warnings, "seconds": seconds}
    return Output(data, "\n".join(lines))
