"""The options that the commands on needle mechanics share."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from needlekit.anatomy.segments import UNSEGMENTED, Anatomy
from needlekit.cli.site_option import add_site, site_of
from needlekit.deflection.engines import DEFAULT_SAMPLES, Engine
from needlekit.deflection.needle import GAUGES_MM, MATERIALS_MPA, NEEDLES, ForceLaw, Mechanics, Needle
from needlekit.deflection.priors import Distribution, Prior
from needlekit.deflection.sampling import Sampler
from needlekit.errors import InputError
from needlekit.planning.gun import Gun, GunKind
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Scenario, Tissue, read_priors


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def add_needle(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--needle", choices=NEEDLES, help=f"a preset (default: {next(iter(NEEDLES))}, or that of --site)")
    add("--gauge", type=int, choices=GAUGES_MM, help="sets the diameter and the bore")
    add("--diameter", type=float, metavar="MM")
    add("--bore", type=float, metavar="MM")
    add("--material", choices=MATERIALS_MPA, help="sets the modulus")
    add("--modulus", type=float, metavar="MPA", help="the needle's Young's modulus")
    add("--bevel-angle", type=float, metavar="DEG")
    add("--length", type=float, metavar="MM", help="usable length, from the guide's exit")


def add_mechanics(parser: argparse.ArgumentParser) -> None:
    add_needle(group := parser.add_argument_group("needle"))
    add = group.add_argument
    add("--gap", type=float, metavar="MM", help=f"from the guide's exit to the skin (default: {Mechanics.gap_mm:g})")
    add("--turn", type=float, nargs=2, metavar=("MM", "DEG"), help="at this depth, turn the bevel by this much")
    add("--force-law", choices=get_args(ForceLaw), help="tan(α/2) squared (default), or as the paper prints it")


def stated_needle(args: argparse.Namespace, usual: Needle | None = None) -> Needle | None:
    """The usual one, as the options change it. None if there is neither."""
    needle = NEEDLES.get(args.needle) or usual or next(iter(NEEDLES.values()))
    diameter_mm, bore_mm = GAUGES_MM.get(args.gauge, (needle.diameter_mm, needle.bore_mm))
    presets = {
        "diameter_mm": diameter_mm,
        "bore_mm": bore_mm,
        "modulus_mpa": MATERIALS_MPA.get(args.material, needle.modulus_mpa),
    }
    numbers = given(
        diameter_mm=args.diameter,
        bore_mm=args.bore,
        modulus_mpa=args.modulus,
        bevel_deg=args.bevel_angle,
        length_mm=args.length,
    )
    is_stated = usual or args.needle or args.gauge or args.material or numbers
    return replace(needle, **presets | numbers) if is_stated else None


def mechanics(args: argparse.Namespace, usual: Needle | None = None) -> Mechanics:
    turn_depth_mm, turn_deg = args.turn or (None, None)
    return Mechanics(
        stated_needle(args, usual) or next(iter(NEEDLES.values())),
        **given(gap_mm=args.gap, force_law=args.force_law, turn_depth_mm=turn_depth_mm, turn_deg=turn_deg),
    )


def add_gun(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("biopsy gun").add_argument
    add(
        "--gun",
        choices=get_args(GunKind),
        help="a semi-automatic one's stylet is pushed out by hand (default: automatic)",
    )
    add("--throw", type=float, metavar="MM", help=f"giving it confirms the gun (default: {Gun.throw_mm:g})")
    add("--dead-tip", type=float, metavar="MM", help=f"(default: {Gun.dead_tip_mm:g})")
    add("--notch", type=float, metavar="MM", help=f"(default: {Gun.notch_mm:g})")


def gun(args: argparse.Namespace) -> Gun:
    values = given(throw_mm=args.throw, dead_tip_mm=args.dead_tip, notch_mm=args.notch, kind=args.gun)
    return Gun(**values, confirmed=args.throw is not None)


def add_sampling(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--engine", choices=get_args(Engine), default="exact", help="(default: %(default)s)")
    add("--sampler", choices=get_args(Sampler), default="direct", help="(default: %(default)s)")
    add("--samples", type=int, metavar="N", help="(default: 10,000, or 40 for pynite)")
    add("--correlation", type=float, metavar="R", help="between the stiffness of any two tissues")
    add("--seed", type=int, default=0)


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    samples = DEFAULT_SAMPLES[args.engine] if args.samples is None else args.samples
    return {"engine": args.engine, "sampler": args.sampler, "samples": samples, "seed": args.seed}


def parse_prior(text: str, distribution: Distribution = "truncated-normal") -> Prior:
    """`kPa`, `kPa:sd`, or `kPa:sd:distribution`."""
    fields = [field.strip() for field in text.lower().split(":")]
    spellings: dict[str, Any] = {name.replace("-", ""): name for name in get_args(Distribution)} | {
        "normal": "truncated-normal"
    }
    if fields[-1].replace("-", "") in spellings:
        distribution = spellings[fields.pop().replace("-", "")]
    try:
        mean_kpa, sd_kpa = map(float, [*fields, "0"] if len(fields) == 1 else fields)
    except ValueError:
        raise InputError(f'"{text}" is not a stiffness. Write kPa, kPa:sd, or kPa:sd:log-normal.') from None
    return Prior(distribution if sd_kpa else "fixed", mean_kpa, sd_kpa)


def add_anatomy(parser: argparse.ArgumentParser, files: str = "+") -> None:
    parser.add_argument(
        "segmentations", type=Path, nargs=files, metavar="SEGMENTATION", help=".seg.nrrd or label image"
    )
    parser.add_argument(
        "--names",
        action="append",
        default=[],
        metavar="LABEL=NAME,...",
        help='name the labels, as in "1=peripheral zone,3=urethra"; once for each file, in order',
    )


def anatomy(args: argparse.Namespace) -> Anatomy:
    def parse(text: str) -> dict[int, str]:
        pairs = [_split(item, "LABEL=NAME") for item in text.split(",") if item.strip()]
        labels = [int(label) for label, _ in pairs if label.isdecimal()]
        if len(set(labels)) < len(pairs):
            raise InputError(f'In "{text}", each label must be a whole number, and be named once.')
        return {label: name for label, (_, name) in zip(labels, pairs, strict=True)}

    return read_anatomy(args.segmentations, [parse(text) for text in args.names])


def _split(text: str, form: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise InputError(f'"{text}" is not of the form {form}.')
    return name, value


def add_plan_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tissues and uncertainty").add_argument
    add("--scenario", choices=get_args(Scenario), help="a preset for the priors and the entry error (default: patient)")
    add("--priors", type=Path, metavar="FILE", help="a priors file, from the panel or `needlekit priors --out`")
    add(
        "--prior",
        action="append",
        default=[],
        metavar="SEGMENT=PRIOR",
        help=f"a preset's name, or kPa[:sd[:log-normal]]; the segment may be {UNSEGMENTED}",
    )
    add("--avoid", action="append", default=[], metavar="SEGMENT", help="report the chance of touching it")
    add("--bevel-direction", type=float, metavar="DEG", help="0 pushes the tip anterior, 90 left (default: unknown)")
    add("--entry-offset", type=float, metavar="MM", help="spread of the entry point")
    add("--entry-angle", type=float, metavar="DEG", help="spread of the entry angle")
    add("--within", type=float, metavar="MM", help="the distance from the target that is a hit (default: 5)")
    add_site(parser)
    add_mechanics(parser)
    add_sampling(parser)


def plan_settings(args: argparse.Namespace, anatomy: Anatomy) -> PlanSettings:
    stored = read_priors(args.priors) if args.priors else None
    settings = PlanSettings().in_scenario(args.scenario or (stored.scenario if stored else "patient"))
    tissues = settings.tissues
    if stored:
        tissues = replace(tissues, chosen=stored.chosen) if args.scenario else stored
    tissues = tissues.for_anatomy(anatomy)
    stated = set()
    for text in args.prior:
        typed, value = _split(text, "SEGMENT=PRIOR")
        name = segment(typed, anatomy)
        is_number = not value[0].isalpha()
        # A stiffness may follow a preset, and then both are used.
        if (name, True) in stated or (name, is_number) in stated:
            raise InputError(f'--prior is given twice for "{name}". Give a preset, a stiffness, or both in that order.')
        stated.add((name, is_number))
        tissue = replace(tissues[name], prior=parse_prior(value)) if is_number else Tissue.of(value.lower())
        tissues = tissues.choosing(name, tissue)
    for name in (segment(typed, anatomy) for typed in args.avoid):
        tissues = tissues.choosing(name, replace(tissues[name], avoid=True))
    site = site_of(args)
    return replace(
        settings,
        site=site.model,
        mechanics=mechanics(args, site.needle),
        tissues=replace(tissues, **given(correlation=args.correlation)),
        entry=replace(settings.entry, **given(offset_sd_mm=args.entry_offset, angle_scale_deg=args.entry_angle)),
        **given(bevel_direction_deg=args.bevel_direction, hit_radius_mm=args.within),
        **sampling(args),
    )


def segment(typed: str, anatomy: Anatomy) -> str:
    return anatomy.find(typed)
