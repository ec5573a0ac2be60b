"""The options of `needlekit plan --template` and `--guide`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from needlekit.errors import InputError
from needlekit.procedure.angled import load_angled_guide
from needlekit.procedure.case import Accuracy
from needlekit.procedure.freehand import UP_RAS
from needlekit.procedure.template import Template, load_template

RAS = ("R", "A", "S")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("template or guide (--gap gives the skin's distance)").add_argument
    add("--template", metavar="NAME", help="brigham, grid, a site's own, or a template file")
    add_guide(add)
    add_plate(add)
    add(
        "--lying",
        choices=list(UP_RAS),
        help="freehand: on the back, the front or that side (default: by tags)",
    )
    add("--pose", type=Path, metavar="TRANSFORM", help="from `needlekit zframe --out`")
    add("--lesion", action="append", default=[], metavar="SEGMENT", help="a segment as a target; may be repeated")
    add("--also", action="append", default=[], type=float, nargs=3, metavar=RAS, help="another point target")
    add(
        "--skin",
        type=float,
        nargs=3,
        metavar=RAS,
        help="a landmark on the skin; freehand, a marker to measure the entry from",
    )
    add("--hole", metavar="LABEL", help="use this hole, or these settings of a guide, for the first target")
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
        help="a needle so far: its label (or any), its bevel (degrees, a side, or any), a shaft point and its tip",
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
            raise InputError(f"--{name.replace('_', '-')} needs --template or --guide.")


def add_plate(add: Callable[..., object]) -> None:
    add("--plate", type=float, metavar="MM", help="the plate's thickness, for a template file that states none")


def add_guide(add: Callable[..., object]) -> None:
    add("--guide", metavar="NAME", help="in place of a template: freehand, or an angled guide's name or file")


def guide_fields(args: argparse.Namespace) -> dict[str, Any]:
    """Those of `Equipment`."""
    if args.guide is None:
        return {"template": _template(args)}
    if args.template or getattr(args, "plate", None) is not None:
        raise InputError("--guide takes the place of a template: leave out --template and --plate.")
    if args.guide.lower() != "freehand":
        return {"guide_kind": "angled", "angled": load_angled_guide(args.guide)}
    if args.pose:
        raise InputError("A freehand needle has no frame: leave out --pose.")
    return {"guide_kind": "freehand"}


def _template(args: argparse.Namespace) -> Template:
    loaded = load_template(args.template or "brigham")
    if getattr(args, "plate", None) is None:
        return loaded
    if (stated_mm := loaded.lengths_mm.min()) and abs(stated_mm - args.plate) > 0.05:
        raise InputError(f"The {loaded.name} has a plate of {stated_mm:g} mm: leave out --plate.")
    return loaded if stated_mm else loaded.with_plate(args.plate)
