import argparse
from dataclasses import asdict
from pathlib import Path

from needlekit.cli.output import Output, columns, show_progress
from needlekit.errors import InputError, require
from needlekit.localization.validation import FINE_TUNING_STEPS, HEADER

SIMULATED_STEPS = 55_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="CASES", help="a folder of saved cases")
    add("--out", type=Path, required=True, metavar="DIR", help="for the model and checkpoints; run again to resume")
    add("--steps", type=int, help=f"for each fold ({FINE_TUNING_STEPS}, or {SIMULATED_STEPS} if simulated)")
    add("--model", type=Path, metavar="DIR", help="the model to start from (the shipped one, or none if simulated)")
    add("--no-validation", action="store_true", help="skip leave-one-subject-out validation")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--seed", type=int, default=0)
    add("--simulated", action="store_true", help="train on simulation alone; CASES are folders of needle-free scans")
    add("--unet", action="store_true", help="with --simulated: the UNet control in place of the Swin networks")


def run(args: argparse.Namespace) -> Output:
    if args.unet and not args.simulated:
        raise InputError("--unet goes only with --simulated.")
    if len(args.folders) > 1 and not args.simulated:
        raise InputError("Give one folder of cases. The folders inside it are read too.")
    runs = require("needlekit.localization.training.runs", "train")
    usual_steps = SIMULATED_STEPS if args.simulated else FINE_TUNING_STEPS
    steps = usual_steps if args.steps is None else args.steps
    common = {"steps": steps, "device": args.device, "seed": args.seed, "progress": show_progress}
    if args.simulated:
        report = runs.train_on_simulation(args.folders, args.out, base=args.model, swin=not args.unet, **common)
    else:
        report = runs.fine_tune(args.folders[0], args.out, base=args.model, validate=not args.no_validation, **common)
    table = [columns(HEADER, report.rows())] if report.after else []
    return Output(
        asdict(report), "\n".join([*table, report.verdict(), f"To use it: needlekit localize --model {args.out}"])
    )
