import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path

from needlekit.cli import options, plan_template
from needlekit.cli.output import Output, columns, show_progress
from needlekit.dicom import read_scan
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.planning import summary
from needlekit.planning.planner import Plan, plan_path
from needlekit.planning.tissues import Tissues


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_anatomy(parser, files="*")
    ras = ("R", "A", "S")
    parser.add_argument("--entry", type=float, nargs=3, metavar=ras, help="on the skin")
    parser.add_argument(
        "--on-skin", action="store_true", help="take the entry as it is, though it seems short of the skin"
    )
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        type=float,
        nargs=3,
        metavar=ras,
        help="with --template or --guide, may be repeated",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a report, and files that Slicer opens")
    parser.add_argument(
        "--volume", type=Path, metavar="FILE", help="the planning scan, to check the points against and to show"
    )
    options.add_plan_settings(parser)
    options.add_gun(parser)
    plan_template.add_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    anatomy = options.anatomy(args)
    settings = options.plan_settings(args, anatomy)
    scan = read_scan(args.volume) if args.volume else None
    scans = [FieldOfView.of(scan)] if scan else []
    if args.template is not None or args.guide is not None:
        from needlekit.cli import plan_holes  # A plan of one path does not wait for these imports.

        return plan_holes.run(args, anatomy, settings, scan)
    plan_template.check_unused(args)
    if args.entry is None or not args.target:
        raise InputError("Give --entry R A S and --target R A S.")
    if len(args.target) > 1:
        raise InputError("One entry has one --target. Several need --template or --guide.")
    settings = replace(settings, entry_is_on_skin=args.on_skin)
    started = time.perf_counter()
    plan = plan_path(anatomy, args.entry, args.target[0], settings, show_progress, options.gun(args), scans)
    output = describe(plan, settings.tissues, time.perf_counter() - started)
    if args.out:
        # Drawing takes longer to import than a plan takes to make.
        from needlekit.planning.export import export_plan

        export_plan(args.out, plan, anatomy, settings, scan)
    return output


def describe(plan: Plan, tissues: Tissues, seconds: float) -> Output:
    data = {
        "median_miss_mm": plan.median_miss_mm,
        "miss95_mm": plan.miss95_mm,
        "layers": [asdict(layer) for layer in plan.layers],
        "seconds": seconds,
        "depth_mm": plan.depth_mm,
        "bone_depth_mm": plan.bone_depth_mm,
        "hit_radius_mm": plan.hit_radius_mm,
        "hit_probability": plan.hit_probability,
        "touch_probability": plan.touch_probability,
        "fired_touch_probability": plan.fired_touch_probability,
        "skin_ras": plan.skin_ras,
        "path_ras": plan.path_ras,
        "method": plan.method,
        "basis": plan.basis,
        "warnings": [summary.headline(plan)] * (plan.bone_depth_mm is not None) + plan.warnings,
        "diagnostics": asdict(plan.diagnostics) if plan.diagnostics else None,
    }
    paragraphs = [
        "\n".join([summary.headline(plan), *plan.warnings]),
        columns(summary.LAYER_HEADER, summary.layer_rows(plan, tissues)),
        columns(summary.RISK_HEADER, summary.risk_rows(plan)),
        f"{summary.coverage_note(plan)}\n{plan.basis} {plan.method}",
    ]
    return Output(data, "\n\n".join(paragraphs))
