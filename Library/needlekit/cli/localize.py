import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.cli.output import Output
from needlekit.cli.scan_options import SCAN_HELP, add_scan_options, scan_choice
from needlekit.dicom import choose_planes, holds_dicom, read_scan, read_series
from needlekit.errors import InputError
from needlekit.localization.model import ENGINES, load_model
from needlekit.localization.outputs import control_points, describe, write_needles
from needlekit.localization.pipeline import localize
from needlekit.localization.results import REPORTED, FoundNeedle, Hint
from needlekit.volume import Volume, read_volume

POINT = ("R", "A", "S")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("volumes", nargs="+", type=Path, metavar="VOLUME", help=SCAN_HELP)
    add_scan_options(parser)
    add("--entry", nargs=3, type=float, metavar=POINT, help="a hint: the planned path's entry, with --target")
    add("--target", nargs=3, type=float, metavar=POINT, help="a hint: the planned path's target")
    add(
        "--radius",
        type=float,
        default=Hint.radius_mm,
        metavar="MM",
        help="how far from that path the tip may be (%(default)g)",
    )
    add("--region", nargs=6, type=float, metavar=POINT * 2, help="a hint: opposite corners of a box around the tip")
    add(
        "--earlier",
        nargs=6,
        type=float,
        action="append",
        default=[],
        metavar=POINT * 2,
        help="the entry and tip of an earlier needle, whose track may show; repeat it for each",
    )
    add("--planning", type=Path, metavar="VOLUME", help="a scan with no needle, of the patient in the same position")
    add(
        "--min-confidence",
        type=float,
        default=REPORTED,
        metavar="P",
        help="leave out less likely needles (%(default)g)",
    )
    add("--model", type=Path, metavar="DIR", help="a model made by needlekit train")
    add("--engine", choices=ENGINES, default="auto", help="auto is onnx; torch uses a CUDA GPU if there is one")
    add("--out", type=Path, metavar="DIR", help="write markups and a segmentation, in a subfolder for each volume")


def read_hint(args: argparse.Namespace) -> Hint:
    if (args.entry is None) != (args.target is None):
        raise InputError("A planned path needs both --entry and --target.")
    path = None if args.entry is None else np.array([args.entry, args.target])
    region = None if args.region is None else np.reshape(args.region, (2, 3))
    planning = None if args.planning is None else read_scan(args.planning)
    return Hint(path, args.radius, region, list(np.reshape(args.earlier, (-1, 2, 3))), planning)


def as_json(needle: FoundNeedle) -> dict[str, Any]:
    names: tuple[str, ...] = ("tip_ras", "entry_ras", "confidence", "tip_outside", "sure", "length_mm", "bow_mm")
    names += ("other_tip_ras", "other_confidence")
    return {name: getattr(needle, name) for name in names} | {"curve_ras": control_points(needle)}


def folder_names(paths: list[Path]) -> list[str]:
    names = [
        Path(path.resolve().name.removesuffix(".gz")).stem if path.is_file() else path.resolve().name for path in paths
    ]
    if len({name.casefold() for name in names}) == len(names):
        return names
    return [f"{number}-{name}" for number, name in enumerate(names, 1)]


def read_planes(path: Path, args: argparse.Namespace) -> dict[str, Volume]:
    """Each plane of a DICOM series that has several, by name. Any other scan is one volume, with no name."""
    if not holds_dicom(path):
        return {"": read_volume(path)}
    planes = choose_planes(path, **scan_choice(args))
    return {stack.plane if len(planes) > 1 else "": read_series(stack) for stack in planes}


def run(args: argparse.Namespace) -> Output:
    hint, model = read_hint(args), load_model(args.model, args.engine)
    results, lines = [], []
    for path, name in zip(args.volumes, folder_names(args.volumes), strict=True):
        searches = []
        for plane, volume in read_planes(path, args).items():
            start = time.perf_counter()
            try:
                needles = localize(volume, hint, model=model, min_confidence=args.min_confidence)
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from error
            searches.append((plane, needles, time.perf_counter() - start))
            if args.out:
                write_needles(args.out / name / plane, volume, needles)
        searches.sort(key=lambda search: -max((needle.confidence for needle in search[1]), default=0))
        for plane, needles, seconds in searches:
            result = {"file": path, "needles": [as_json(needle) for needle in needles], "seconds": seconds}
            results.append(result | {"plane": plane} if plane else result)
            where = f"{path}, {plane}" if plane else path
            lines += [f"{where}: {text}" for text in [describe(needle) for needle in needles] or ["No needle found."]]
    return Output(results, "\n".join(lines))
