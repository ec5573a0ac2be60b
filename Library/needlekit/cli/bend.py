"""`needlekit bend`"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

from needlekit.bending.folders import files_under
from needlekit.bending.image_files import ImageFiles, tissue_name
from needlekit.bending.images import CaseImages
from needlekit.bending.model import SHIPPED, load_model
from needlekit.bending.prediction import AimingError, Prediction, extend, follow_plan
from needlekit.bending.summary import ELECTRODES_ONLY, METHOD_TITLES
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import TRACK
from needlekit.cli.bend_shared import add_model, add_tracks, cases_of, model_path
from needlekit.cli.options import add_anatomy, anatomy, given
from needlekit.cli.output import Output, columns, show_progress
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissues


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracks(parser)
    add_anatomy(parser, "*")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--extend", type=float, metavar="MM", help="advance each track this far beyond its last point")
    job.add_argument("--plan", action="store_true", help="follow each plan, or else take each track as one")
    add_model(parser)
    parser.add_argument("--method", choices=METHOD_TITLES, help="default: the one that won in validation")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the paths and cones")
    images = parser.add_argument_group("the images of a single case, for a model that needs them")
    images.add_argument("--images", type=Path, metavar="DIR", help="a folder of them, named as for training")
    images.add_argument("--probability", nargs=2, action="append", default=[], metavar=("TISSUE", "FILE"))
    images.add_argument("--fibre-directions", type=Path, metavar="FILE")
    images.add_argument("--fibre-density", type=Path, metavar="FILE")
    aim = parser.add_argument_group("aiming error of a plan, unless the model was validated against plans")
    aim.add_argument("--aim-sd", type=float, metavar="DEG", help=f"default: {AimingError.angle_sd_deg}")
    aim.add_argument("--entry-sd", type=float, metavar="MM", help=f"default: {AimingError.entry_sd_mm}")


def _image_files(args: argparse.Namespace) -> ImageFiles:
    found = ImageFiles.among(files_under(args.images)) if args.images else ImageFiles()
    stated = {tissue_name(tissue): Path(file) for tissue, file in args.probability}
    if len(stated) < len(args.probability):
        raise InputError("--probability is given twice for one tissue, and only one can be used.")
    return replace(
        found,
        probabilities=found.probabilities | stated,
        segmentations=[] if args.segmentations else found.segmentations,
        fibre_directions=args.fibre_directions or found.fibre_directions,
        fibre_density=args.fibre_density or found.fibre_density,
    )


def _check_is_no_needle(args: argparse.Namespace) -> None:
    """Refuse the electrodes' model for a prostate, and for a plan unless it was asked for by name."""
    advice = "The shipped model knows only depth electrodes. For a needle, use `needlekit plan`, or --model or --site."
    if args.plan and not args.model:
        raise InputError(f"{advice} For an electrode's plan, add --model electrodes.")
    if args.segmentations:
        tissues = Tissues().for_anatomy(segments := anatomy(args))
        if any(tissues.role(name).is_prostate for name in segments.names):
            raise InputError(f"This case has a prostate. {advice}")


def run(args: argparse.Namespace) -> Output:
    stated = given(angle_sd_deg=args.aim_sd, entry_sd_mm=args.entry_sd)
    if stated and not args.plan:
        raise InputError("--aim-sd and --entry-sd apply only with --plan.")
    aim = AimingError(**stated) if stated else None
    is_shipped = (path := model_path(args)) in (None, SHIPPED)
    if is_shipped:
        _check_is_no_needle(args)
    model, (cases, notes), files = load_model(path), cases_of(args, args.plan), _image_files(args)
    method = model.method(PLAN if args.plan else TRACK, args.method)
    has_images = bool(files.paths or args.segmentations)
    if has_images and len(cases) > 1:
        raise InputError(f"The images are of one case, but there are {len(cases)}. Give a folder of cases instead.")
    if has_images and not method.reads_images:
        notes.append(f"The images are not used: this model's {METHOD_TITLES[method.name]} reads none.")
    predictions, seconds = [], []
    for number, case in enumerate(cases, start=1):
        images = CaseImages()
        if method.reads_images:
            images = files.load() if has_images else case.load_images()
            images = replace(images, segmentation=anatomy(args)) if args.segmentations else images
        notes += images.segmentation.remarks if images.segmentation else []
        for track in case.tracks:
            started = time.perf_counter()
            predictions.append(
                follow_plan(model, track, images, method.name, aim)
                if args.plan
                else extend(model, track, args.extend, images, method.name)
            )
            seconds.append(time.perf_counter() - started)
        show_progress(number / len(cases), "Predicting")
    if is_shipped:
        predictions = [replace(each, warnings=[ELECTRODES_ONLY, *each.warnings]) for each in predictions]
    if args.out:
        from needlekit.bending.exports import write_predictions  # VTK is slow to import.

        write_predictions(args.out, predictions)
    for note in notes:
        print(note, file=sys.stderr)
    data = [
        {"case": each.case, "track": each.track, "tip_mm": each.tip_mm, "tip95_mm": each.tip95_mm}
        | {"straight_tip_mm": each.straight_tip_mm, "method": each.method, "warnings": each.warnings, "seconds": took}
        for each, took in zip(predictions, seconds, strict=True)
    ]
    return Output(data, _text(predictions))


def _text(predictions: list[Prediction]) -> str:
    header = ("Case", "Track", "Tip (mm)", "95% within (mm)", "From straight (mm)")
    rows = [
        (p.case, p.track, ", ".join(f"{mm:.1f}" for mm in p.tip_mm), f"{p.tip95_mm:.1f}", f"{p.bending_mm:.1f}")
        for p in predictions
    ]
    warnings = dict.fromkeys(warning for each in predictions for warning in each.warnings)
    return "\n".join([columns(header, rows), f"Method: {METHOD_TITLES[predictions[0].method]}.", *warnings])
