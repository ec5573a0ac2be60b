"""The options of `needlekit plan --template`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from needlekit.errors import InputError
from needlekit.procedure.case import Accuracy
from needlekit.procedure.template import Template, load_template

RAS = ("R", "A", "S")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("template (in place of --entry; --gap gives the skin's distance)").add_argument
    add("--template", metavar="NAME", help="brigham, grid, a site's own, or a template file")
    add_plate(add)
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


def add_plate(add: Callable[..., object]) -> None:
    add("--plate", type=float, metavar="MM", help="the plate's thickness, for a template file that states none")


def template(args: argparse.Namespace) -> Template:
    loaded = load_template(args.template)
    if args.plate is None:
        return loaded
    if (stated_mm := loaded.lengths_mm.min()) and abs(stated_mm - args.plate) > 0.05:
        raise InputError(f"The {loaded.name} has a plate of {stated_mm:g} mm: leave out --plate.")
    return loaded if stated_mm else loaded.with_plate(args.plate)
