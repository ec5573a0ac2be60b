"""`needlekit register`"""

import argparse
import colorsys
import math
import time
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from needlekit.anatomy.names import file_stem, suggested_role
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import LabelLayer
from needlekit.arrays import Array
from needlekit.cli.output import Output, columns, show_progress
from needlekit.dicom import Series, choose_series, holds_dicom, read_series
from needlekit.errors import InputError
from needlekit.files import replacing_files
from needlekit.intake.patients import Patient
from needlekit.markups import write_markups
from needlekit.planning.segmentation_files import MAX_ERROR_MM, read_anatomy, write_segmentation
from needlekit.registration.deformable import register
from needlekit.registration.extent import contains, nearest_inside
from needlekit.registration.warp import Warp
from needlekit.registration.warp_files import write_transform, write_warp
from needlekit.volume import Volume, read_volume, write_volume

FARTHEST_OUTSIDE_MM = 10.0
WRITTEN = ("registration.npz", "transform.h5", "registered.nrrd", "carried-points.mrk.json", "carried-[0-9]*-*.nrrd")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("earlier", type=Path, metavar="EARLIER", help="the earlier T2 scan: an image file or DICOM")
    add("today", type=Path, metavar="TODAY", help="today's T2 scan")
    add("--earlier-series", metavar="N", help="the earlier T2's series number, if its DICOM folder has several")
    add("--today-series", metavar="N", help="the same for today's T2")
    add("--out", type=Path, metavar="DIR", help="write the transform, the registered scan and all that is carried")

    def repeated(option: str, metavar: str | tuple[str, ...], help: str, kind: type = float) -> None:
        count = None if isinstance(metavar, str) else len(metavar)
        add(option, action="append", default=[], type=kind, nargs=count, metavar=metavar, help=f"{help}; may repeat")

    repeated("--point", ("R", "A", "S"), "a point of the earlier scan to carry")
    repeated("--segmentation", "FILE", "a segmentation of the earlier scan to carry", Path)
    repeated("--other", "IMAGE", "another image of the earlier study to carry, such as ADC", Path)
    repeated("--other-series", "N", "the same, as a series number in EARLIER's DICOM folder", str)
    repeated("--landmark", ("R", "A", "S") * 2, "one place in the earlier scan and then in today's, as a correction")


def run(args: argparse.Namespace) -> Output:
    _check_out(args)
    sources = [(args.earlier, args.earlier_series), (args.today, args.today_series)]
    sources += [(path, None) for path in args.other] + [(args.earlier, number) for number in args.other_series]
    earlier, today, *others = _read_one_patient(sources)
    images = [(f"series {n}" if n else path.name, image) for (path, n), image in zip(sources[2:], others, strict=True)]
    layers = [(path.name, layer) for path in args.segmentation for layer in read_anatomy([path]).layers]
    points = np.reshape(args.point, (-1, 3))
    for number, point in enumerate(points, 1):
        _check_near(earlier, point, f"Point {number}")
    for name, volume in [*images, *((name, layer.labels) for name, layer in layers)]:
        _check_near(earlier, nearest_inside(volume, earlier.corners_ras.mean(axis=0)), name)

    started = time.perf_counter()
    warp = register(earlier, today, np.reshape(args.landmark, (-1, 2, 3)), show_progress)
    carried, errors_mm = warp.carry(points), warp.error95_mm(points)
    seconds = time.perf_counter() - started

    rows = list(zip(carried, errors_mm, (~contains(today, carried)).tolist(), strict=True))
    data = {
        "points": [{"ras": ras, "error95_mm": error, "outside": outside} for ras, error, outside in rows],
        "rigid": warp.rigid,
        "deformation_mm": warp.deformation_mm,
        "correlation": warp.match,
        "files": _write(args.out, warp, earlier, carried, images, layers) if args.out else [],
        "seconds": seconds,
    }
    table = [
        (number, *(f"{mm:.1f}" for mm in ras), f"{error:.1f} mm" + ", outside today's scan" * outside)
        for number, (ras, error, outside) in enumerate(rows, 1)
    ]
    lines = [warp.sentence, columns(("Point", "R", "A", "S", "95% within"), table) if table else ""]
    lines.append(f"Wrote {args.out}. Compare registered.nrrd with today's scan before you use it." if args.out else "")
    return Output(data, "\n".join(filter(None, lines)))


def _check_out(args: argparse.Namespace) -> None:
    if not args.out and (args.segmentation or args.other or args.other_series):
        raise InputError("A carried segmentation or image needs a folder to go to: add --out.")
    replaced = {path.resolve() for pattern in WRITTEN for path in args.out.glob(pattern)} if args.out else set()
    for path in (args.earlier, args.today, *args.segmentation, *args.other):
        if path.resolve() in replaced:
            raise InputError(f"{path.name} would be replaced by the results: choose another folder for --out.")


def _read_one_patient(sources: Sequence[tuple[Path, str | None]]) -> list[Volume]:
    """Read the earlier scan, today's, and the earlier study's other images. All must be of one patient."""
    volumes, tags = [], []
    for path, number in sources:
        series = choose_series(path, number) if holds_dicom(path) else None
        if number and not series:
            raise InputError(f"{path.name} is not DICOM, so it has no series {number}.")
        tags.append(series or Series())
        volumes.append(read_series(series) if series else read_volume(path))
    if any(first.differs_from(second) for first, second in combinations(map(Patient.of, tags), 2)):
        raise InputError("The scans are not all of one patient: their DICOM tags differ.")
    if len({each.frame_of_reference_uid for each in (tags[0], *tags[2:])} - {""}) > 1:
        raise InputError("An image to carry has another frame of reference than the earlier scan.")
    return volumes


def _check_near(earlier: Volume, point_ras: Array, name: str) -> None:
    if not np.isfinite(point_ras).all():
        raise InputError(f"{name} must be three finite numbers.")
    if np.abs(point_ras - nearest_inside(earlier, point_ras)).max() > FARTHEST_OUTSIDE_MM:
        raise InputError(f"{name} lies outside the earlier scan. Check that it belongs to that scan, and is in RAS.")


def _write(
    out: Path,
    warp: Warp,
    earlier: Volume,
    points_ras: Array,
    images: Sequence[tuple[str, Volume]],
    layers: Sequence[tuple[str, LabelLayer]],
) -> list[Path]:
    with replacing_files(out, WRITTEN) as folder:
        write_warp(folder / "registration.npz", warp)
        write_transform(folder / "transform.h5", warp)
        write_volume(folder / "registered.nrrd", warp.resample(earlier))
        if len(points_ras):
            labels = [f"Point {number + 1}" for number in range(len(points_ras))]
            write_markups(folder / "carried-points.mrk.json", "Fiducial", points_ras, labels)
        for number, (name, image) in enumerate(images, 1):
            write_volume(folder / f"carried-{number}-{file_stem(name)}.nrrd", warp.resample(image))
        for number, (name, layer) in enumerate(layers, len(images) + 1):
            segments = {
                label: (_name_with_role(layer, label), colorsys.hsv_to_rgb(0.382 * (number + label) % 1, 0.6, 0.9))
                for label in layer.names
            }
            path = folder / f"carried-{number}-{file_stem(name)}.seg.nrrd"
            errors_mm = {label: _carried_error_mm(warp, layer, label) for label in layer.names}
            write_segmentation(path, warp.resample(layer.labels, labels=True), segments, errors_mm)
        return sorted(out / path.name for path in folder.iterdir())


def _carried_error_mm(warp: Warp, layer: LabelLayer, label: int) -> float:
    """A standard deviation: the outline's own, with the registration's at the segment's middle."""
    middle_ras = layer.only(label).labels.corners_ras.mean(axis=0)
    return round(min(math.hypot(layer.error_mm, warp.error_sd_mm(middle_ras)), MAX_ERROR_MM), 1)


def _name_with_role(layer: LabelLayer, label: int) -> str:
    """The segment's name, with its role added if only the source file's name or codes gave that role."""
    name = layer.names[label]
    is_hinted = label in layer.hints and suggested_role(name) is Role.UNKNOWN
    return f"{name} ({layer.hints[label].words})" if is_hinted else name
