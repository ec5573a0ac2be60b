import argparse
import time
from pathlib import Path

from needlekit.biopsy.site_training import train_site_model
from needlekit.biopsy.study import TrainingSettings
from needlekit.cli.output import Output, show_progress
from needlekit.cli.score_shared import add_cohort, findings_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cohort(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for model.json and report.html")
    parser.add_argument("--name", default="", help="what the model is called (default: the cohort's file name)")
    parser.add_argument("--seed", type=int, default=0, help="for the random splits and the imputation")
    parser.add_argument("--repeats", type=int, help="how often to repeat the validation (default: 1 to 10, by size)")
    selected = parser.add_argument_group("the population's rates, if the cohort was selected by what was found")
    selected.add_argument(
        "--sb-dominant-rate", type=float, metavar="PERCENT", help="how often systematic cores find a higher grade"
    )
    selected.add_argument(
        "--missed-rate", type=float, metavar="PERCENT", help="how often only they find grade group 2 or more"
    )


def run(args: argparse.Namespace) -> Output:
    started = time.perf_counter()
    settings = TrainingSettings(args.name, args.seed, args.repeats, args.sb_dominant_rate, args.missed_rate)
    findings = train_site_model(args.cohort, args.out, settings, args.cores, args.budget, show_progress)
    return findings_output(findings, time.perf_counter() - started)
