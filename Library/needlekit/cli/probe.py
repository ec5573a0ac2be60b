"""`needlekit probe`"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.cli.output import Output, columns, show_progress
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.probing import regions, wording
from needlekit.probing.analysis import METHODS, MODELS, Settings
from needlekit.probing.measurements import read_measurements
from needlekit.probing.placement import DIRECTIONS
from needlekit.probing.study import GridLocation, Study, run_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="CSV or xlsx with x_mm, [y_mm, z_mm, probe, indentation_mm,] force_n")
    add("--probe-diameter", type=float, metavar="MM", help="(default: the file's probe_diameter_mm, or else 2)")
    add("--indentation", type=float, metavar="MM", help="for a file without that column (default: 8)")
    add("--method", choices=METHODS, default=Settings.method, help="(default: %(default)s)")
    add("--model", choices=MODELS, default=Settings.model, help="2d is the paper's square (default: %(default)s)")
    add(
        "--threshold",
        type=float,
        default=Settings.threshold,
        metavar="P",
        help="the probability at which outlines are drawn (default: 0.5)",
    )
    contrast = "state what could have been missed for a nodule this many times as stiff (default: %(default)s)"
    add("--contrast", type=float, default=Settings.detectable_contrast, metavar="RATIO", help=contrast)
    add("--seed", type=int, default=0)
    add("--out", type=Path, metavar="DIR", help="write the maps, outline, targets and a report")
    add = parser.add_argument_group("placing the grid on the patient").add_argument
    add("--prostate", type=Path, metavar="SEGMENTATION", help="lay the grid on its posterior surface")
    add("--prostate-segment", action="append", default=[], metavar="NAME", help='repeatable, as in "Label 1"')
    add(
        "--x-towards",
        choices=DIRECTIONS,
        default=GridLocation.x_towards,
        help="which way x runs in the patient; needed with --prostate",
    )
    add(
        "--y-towards",
        choices=DIRECTIONS,
        default=GridLocation.y_towards,
        help="which way y runs in the patient; needed with --prostate",
    )
    add(
        "--shift",
        type=float,
        nargs=2,
        default=GridLocation.shift_mm,
        metavar=("X", "Y"),
        help="from the gland's middle, in mm",
    )
    corners = "repeat for a row's two ends, or a grid's corners: lowest x and y, highest x, highest y"
    add("--landmark", type=float, nargs=3, action="append", metavar=("R", "A", "S"), help=corners)
    add = parser.add_argument_group("scoring").add_argument
    add("--truth", type=Path, metavar="SEGMENTATION", help="true outlines, for I1 to I3, sensitivity and specificity")
    add("--truth-segment", action="append", default=[], metavar="NAME", help="repeatable")


def _location(args: argparse.Namespace) -> GridLocation:
    on_surface = (args.x_towards, args.y_towards, tuple(args.shift))
    if not args.prostate and (
        args.prostate_segment or on_surface != (GridLocation.x_towards, GridLocation.y_towards, GridLocation.shift_mm)
    ):
        raise InputError("--prostate-segment, --x-towards, --y-towards and --shift need --prostate.")
    if args.prostate and not (args.x_towards and args.y_towards):
        raise InputError("--prostate needs --x-towards and --y-towards: they decide on which side a nodule is put.")
    gland = regions.prostate(read_anatomy([args.prostate]), args.prostate_segment) if args.prostate else None
    return GridLocation(gland, *on_surface, np.array(args.landmark) if args.landmark else None)


def _data(study: Study) -> dict[str, Any]:
    analysis, detectable = study.analysis, study.analysis.detectability
    nodules = [
        asdict(nodule) | ({"centre_ras": centre} if study.is_placed else {})
        for nodule, centre in zip(analysis.nodules, study.centres_ras, strict=True)
    ]
    limits = (
        zip(detectable.depths_mm, detectable.typical_mm, detectable.everywhere_mm, strict=True) if detectable else ()
    )
    same = ("method", "model", "probe_diameter_mm", "indentation_mm", "noise", "tissue_modulus_kpa", "unexplained")
    return {
        "nodules": nodules[: len(analysis.found)],
        "unlikely_nodules": nodules[len(analysis.found) :],
        "smallest_detectable": [
            dict(
                zip(
                    ("depth_mm", "typical_mm", "everywhere_mm"),
                    [mm if np.isfinite(mm) else None for mm in row],
                    strict=True,
                )
            )
            for row in limits
        ],
        **{name: getattr(analysis, name) for name in same},
        "points": len(analysis.points_mm),
        "scores": asdict(study.scores) if study.scores else None,
        "remarks": study.remarks,
    }


def run(args: argparse.Namespace) -> Output:
    settings = Settings(
        args.method, args.model, args.probe_diameter, args.indentation, args.threshold, args.contrast, args.seed
    )
    if args.truth_segment and not args.truth:
        raise InputError("--truth-segment needs --truth.")
    started = time.perf_counter()
    measurements, location = read_measurements(args.file), _location(args)
    truth = regions.true_nodules(read_anatomy([args.truth]), args.truth_segment) if args.truth else None
    study = run_study(measurements, settings, location, truth, show_progress)
    data = _data(study) | {"seconds": time.perf_counter() - started}
    if args.out:
        from needlekit.probing.export import write_study

        write_study(args.out, study)
    table = [columns(wording.NODULE_HEADER, wording.nodule_rows(study.analysis))] if study.analysis.nodules else []
    return Output(data, "\n\n".join([wording.answer(study.analysis), *table, "\n".join(study.remarks)]))
