"""`needlekit plan --template`: the best hole for each target, given the needles seen so far."""

import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import transform_points
from needlekit.cli import options
from needlekit.cli.output import Output, columns, show_progress
from needlekit.errors import InputError, check_range
from needlekit.field_of_view import FieldOfView
from needlekit.planning.settings import PlanSettings
from needlekit.procedure import wording
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import Accuracy, Case, SeenNeedle, after_gland_motion, skin_distance_mm
from needlekit.procedure.deviation import Sharing
from needlekit.procedure.export import export_guidance
from needlekit.procedure.guidance import Guidance, guide
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.record import replay
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import read_pose, read_pose_error_mm

HOLES_SHOWN = 8
RAS = ("R", "A", "S")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("template (in place of --entry; --gap gives the skin's distance)").add_argument
    add("--template", metavar="NAME", help="brigham, grid, a site's own, or a template file")
    add("--pose", type=Path, metavar="TRANSFORM", help="from `needlekit zframe --out`")
    add("--lesion", action="append", default=[], metavar="SEGMENT", help="a segment as a target; may be repeated")
    add("--also", action="append", default=[], type=float, nargs=3, metavar=RAS, help="another point target")
    add("--skin", type=float, nargs=3, metavar=RAS, help="a landmark on the skin")
    add("--hole", metavar="LABEL", help="use this hole for the first target")
    add("--safer", action="store_true", help="take an aim with half the risk, whatever chance that costs")
    add("--any-bevel", action="store_true", help="the bevel's direction is not controlled")
    add("--wanted", type=float, default=0.9, metavar="CHANCE", help="of at least one hit (default: 0.9)")
    add("--stylet", choices=("in", "out"), help="of a semi-automatic gun, when the last needle was scanned")
    add("--gland-motion", type=Path, metavar="TRANSFORM", help="moves targets and segments; from `needlekit gland`")
    add(
        "--seen",
        action="append",
        default=[],
        nargs=8,
        metavar=("HOLE", "BEVEL", *RAS, *RAS),
        help="a needle so far: its hole, its bevel (degrees, anterior, left, ... or any), a shaft point and its tip",
    )
    add(
        "--slice",
        type=float,
        default=3.6,
        metavar="MM",
        help="the thickness of the needles' axial scans (default: 3.6)",
    )
    add("--shared", type=float, metavar="SHARE", help="of the deviation's variance, 0 to 0.99 (default: learned)")
    add("--depth-error", type=float, metavar="MM", help=f"(default: {Accuracy.depth_mm:g})")
    add("--target-error", type=float, metavar="MM", help=f"(default: {Accuracy.target_mm:g})")
    add(
        "--overshoot",
        type=float,
        metavar="MM",
        help=f"of the artefact's tip (default: {Accuracy.artefact_overshoot_mm:g})",
    )


def check_unused(args: argparse.Namespace) -> None:
    """An option that is silently ignored would look as if it had been allowed for."""
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    for name, default in vars(parser.parse_args([])).items():
        if getattr(args, name) != default:
            raise InputError(f"--{name.replace('_', '-')} needs --template.")


def _needle(fields: list[str], slice_mm: float) -> SeenNeedle:
    hole, bevel, *numbers = fields
    names: dict[str, float | None] = {name: degrees for degrees, name in wording.BEVEL_NAMES.items()} | {"any": None}
    check_range("The slice thickness", slice_mm, 0.1, 20, "mm")
    try:
        bevel_deg = names[bevel.lower()] if bevel.lower() in names else float(bevel)
        points_ras = np.array(numbers, float).reshape(2, 3)
    except ValueError:
        raise InputError(
            f"--seen {' '.join(fields)}: give a hole, a bevel direction or any, and six numbers."
        ) from None
    return SeenNeedle(hole, bevel_deg, points_ras, np.diag([0.75, 0.75, slice_mm]))


def _case(args: argparse.Namespace, anatomy: Anatomy, settings: PlanSettings, scanned: FieldOfView | None) -> Case:
    if args.pose is None:
        raise InputError("--template needs --pose TRANSFORM, which `needlekit zframe --out` writes.")
    if args.entry is not None:
        raise InputError("With --template the entry is a hole: leave out --entry, and give the skin with --skin.")
    if settings.engine != "exact" or settings.sampler != "direct" or args.samples is not None:
        raise InputError(
            "Holes are ranked with the exact engine and their own draws: leave out --engine, --sampler and --samples."
        )
    if args.on_skin:
        raise InputError("With --template the entry is a hole: leave out --on-skin.")
    if args.skin and args.gap is not None:
        raise InputError("Give the skin with --skin or with --gap, not both.")
    placed = PlacedTemplate(load_template(args.template), read_pose(args.pose), read_pose_error_mm(args.pose))
    gun, needles = options.gun(args), [_needle(fields, args.slice) for fields in args.seen]
    if needles and gun.kind == "semi-automatic" and not args.stylet:
        raise InputError("Say with --stylet whether the stylet was in or out when the last needle was scanned.")
    if args.stylet and not needles:
        raise InputError("--stylet describes a needle that was scanned, so it needs --seen.")
    needles[-1:] = [replace(needle, stylet_out=args.stylet == "out") for needle in needles[-1:]]
    errors = options.given(depth_mm=args.depth_error, target_mm=args.target_error, artefact_overshoot_mm=args.overshoot)
    return Case(
        placed,
        anatomy,
        replace(settings, bevel_direction_deg=None) if args.any_bevel else settings,
        gun,
        skin_distance_mm(placed, np.array(args.skin)) if args.skin else args.gap,
        choose_bevel=args.bevel_direction is None and not args.any_bevel,
        prefer_safer=args.safer,
        sharing=Sharing(args.shared),
        accuracy=Accuracy(**errors),
        needles=tuple(needles),
        scanned=scanned,
    )


def run(args: argparse.Namespace, anatomy: Anatomy, settings: PlanSettings, scanned: FieldOfView | None) -> Output:
    motion = np.eye(4)
    if args.gland_motion:
        motion = read_pose(args.gland_motion)
        anatomy = after_gland_motion(anatomy, motion, settings.tissues)
    case = _case(args, anatomy, settings, scanned and scanned.moved(motion))
    points = args.target + args.also
    targets = [Target(f"Target {number}", transform_points(motion, point)) for number, point in enumerate(points, 1)]
    for name in args.lesion:
        targets += segment_targets(anatomy, options.segment(name, anatomy))
    if not targets:
        raise InputError("Give --target R A S or --lesion SEGMENT.")
    targets[0] = replace(targets[0], hole=args.hole)

    started = time.perf_counter()
    guidance = guide(case, targets, args.wanted, aimed_at=0, progress=show_progress)
    seconds = time.perf_counter() - started
    if not any(ranking.aims for ranking in guidance.rankings):
        raise InputError(" ".join(map(wording.headline, guidance.rankings)))
    if args.out:
        export_guidance(args.out, case, guidance, replay(case, targets[0]))
    described = [_ranking_data(ranking) for ranking in guidance.rankings]
    data = described[0] | {
        "seconds": seconds,
        "targets": described,
        "advice": asdict(guidance.advice) if guidance.advice else None,
        "warnings": guidance.warnings,
    }
    return Output(data, _text(case, guidance))


def _aim_data(aim: Aim) -> dict[str, Any]:
    return {
        "label": aim.hole,
        "depth_mm": aim.depth_mm,
        "hit_probability": aim.chance,
        "bevel_direction_deg": aim.bevel_deg,
        "touch_probability": aim.risks,
    }


def _ranking_data(ranking: Ranking) -> dict[str, Any]:
    data: dict[str, Any] = {
        "target": ranking.target.name,
        "holes": list(map(_aim_data, ranking.aims)),
        "problem": ranking.problem,
        "doubt": ranking.doubt,
    }
    if ranking.chosen and ranking.straight and ranking.cores:
        data |= {
            "chosen": _aim_data(ranking.chosen),
            "safer": ranking.safer and _aim_data(ranking.safer),
            "straight": _aim_data(ranking.straight),
            "spread95_mm": ranking.spread95_mm,
            "cores": {
                "holes": list(map(_aim_data, ranking.cores.aims)),
                "touch_probability": ranking.cores.risks,
                "hit_probability": ranking.cores.chance,
                "reached": ranking.cores.reached,
            },
        }
    return data


def _text(case: Case, guidance: Guidance) -> str:
    paragraphs = [wording.advice(guidance.advice)] if guidance.advice else []
    for ranking in guidance.rankings:
        lines = [wording.headline(ranking), wording.alternative(ranking)]
        if ranking.straight:
            lines += [
                columns(*wording.aim_table(ranking.aims[:HOLES_SHOWN])),
                wording.offer("Nearest straight:", ranking.straight),
                wording.cores(ranking),
            ]
        paragraphs.append("\n".join(filter(None, lines)))
    return "\n\n".join(
        [*paragraphs, "\n".join([wording.depth_note(case.gun), wording.gun(case.gun), *guidance.warnings])]
    )
