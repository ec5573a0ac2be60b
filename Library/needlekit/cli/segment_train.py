"""`needlekit segment-train`"""

import argparse
import time
from pathlib import Path

from needlekit.anatomy.outlining.prediction import SHIPPED
from needlekit.anatomy.outlining.training.cases import generated_case, read_cases
from needlekit.cli.output import Output, show_progress
from needlekit.errors import check_range, require
from needlekit.planning.pelvis import SEGMENTS, demo_case

STEPS = 6800


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the folder of real data: see docs/outlines.md")
    add("--out", type=Path, required=True, metavar="DIR", help=f"for {SHIPPED.name} and a checkpoint")
    add("--steps", type=int, default=STEPS, help="(%(default)s)")
    add("--start", type=Path, metavar="FILE", help="an earlier run's checkpoint to go on from")
    add("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> Output:
    check_range("--steps", args.steps, 10)
    check_range("--seed", args.seed, 0)
    loop = require("needlekit.anatomy.outlining.training.loop", "train")
    started = time.perf_counter()
    cases, path = read_cases(args.data), args.out / SHIPPED.name
    demo = demo_case()
    cases.append(generated_case(demo.scan, demo.labels.voxels, {label: name for label, (name, _) in SEGMENTS.items()}))
    network = loop.train(cases, args.steps, args.seed, args.start, show_progress)
    loop.write_checkpoint(path.with_suffix(".safetensors"), network)
    loop.write_network(path, network)
    return Output(
        {"model": path, "scans": [case.name for case in cases], "seconds": time.perf_counter() - started},
        f"Trained on {len(cases)} scans. To use it: needlekit segment --model {path}",
    )
