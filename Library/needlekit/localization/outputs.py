"""Found needles as words, as a label image, and as files that Slicer opens."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.files import replacing_files
from needlekit.localization.results import FoundNeedle
from needlekit.markups import write_markups
from needlekit.planning.segmentation_files import Colour, write_segmentation
from needlekit.volume import Volume

CONTROL_POINT_MM = 5
OTHER_TIP_LABEL = "other possible tip"
SURE_COLOUR, UNSURE_COLOUR = (0.2, 0.9, 0.9), (1.0, 0.55, 0.1)


def label_voids(volume: Volume, paths_ras: Sequence[Array], radii_mm: Sequence[Array]) -> Volume:
    """On the scan's own grid: 1 for the first needle, 2 for the second, and so on."""
    labels = np.zeros(volume.voxels.shape, np.uint8)
    for number in range(len(paths_ras), 0, -1):
        for centre, radius_mm in zip(volume.to_ijk(paths_ras[number - 1]), radii_mm[number - 1], strict=True):
            reach = np.ceil(radius_mm / volume.spacing_mm).astype(int)
            steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
            cells = np.rint(centre).astype(int) + steps
            # The nearest voxel always counts, or a thin needle between thick slices would have none.
            kept = (np.linalg.norm((cells - centre) * volume.spacing_mm, axis=1) <= radius_mm) | ~steps.any(1)
            kept &= ((cells >= 0) & (cells < labels.shape[::-1])).all(1)
            labels[tuple(cells[kept].T[::-1])] = number
    return Volume(labels, volume.ijk_to_ras)


def segment(volume: Volume, needles: Sequence[FoundNeedle]) -> Volume:
    return label_voids(volume, [needle.path_ras for needle in needles], [needle.radius_mm for needle in needles])


def control_points(needle: FoundNeedle) -> Array:
    count = max(2, round(needle.length_mm / CONTROL_POINT_MM) + 1)
    return needle.path_ras[np.linspace(0, len(needle.path_ras) - 1, count).round().astype(int)]


def position(ras: Array) -> str:
    return "R {:.1f}, A {:.1f}, S {:.1f}".format(*ras)


def colour(needle: FoundNeedle) -> Colour:
    return SURE_COLOUR if needle.sure else UNSURE_COLOUR


def end_label(needle: FoundNeedle) -> str:
    return ("leaves the scan" if needle.tip_outside else "tip") + ("" if needle.sure else " (unsure)")


def other_tip_place(needle: FoundNeedle) -> str:
    further_mm = needle.with_other_tip().length_mm - needle.length_mm
    return f"{abs(further_mm):.0f} mm {'deeper' if further_mm > 0 else 'shallower'}"


def describe(needle: FoundNeedle, corrected: bool = False) -> str:
    if needle.tip_outside:
        where = f"with its tip outside the scan, which it leaves at {position(needle.tip_ras)}"
    else:
        where = f"with its tip at {position(needle.tip_ras)}"
    if corrected:
        return f"Corrected needle {where}."
    if needle.other_tip_ras is not None:
        other = f"{other_tip_place(needle)}, at {position(needle.other_tip_ras)} ({needle.other_confidence:.0%})"
        return (
            f"Two tips are plausible, so check the images. The likelier is at {position(needle.tip_ras)} (confidence "
            f"{needle.confidence:.0%}), and the other is {other}. An old track can look like more needle."
        )
    opening = "Needle" if needle.sure else "Unsure, so check the images: possibly a needle"
    return f"{opening} {where} (confidence {needle.confidence:.0%})."


def write_needles(folder: Path, volume: Volume, needles: Sequence[FoundNeedle]) -> None:
    """An earlier run's needles in this folder are removed, so that none is taken for one of these."""
    segments = {number: (f"Needle {number}", colour(needle)) for number, needle in enumerate(needles, 1)}
    kinds = ("", "-curve", "-other-tip")
    outdated = [f"needle-{digits}{kind}.mrk.json" for digits in ("[0-9]", "[0-9][0-9]") for kind in kinds]
    with replacing_files(folder, outdated) as scratch:
        write_segmentation(scratch / "needles.seg.nrrd", segment(volume, needles), segments)
        for number, needle in enumerate(needles, 1):
            ends = [needle.entry_ras, needle.tip_ras]
            write_markups(scratch / f"needle-{number}.mrk.json", "Line", ends, ["entry", end_label(needle)])
            write_markups(scratch / f"needle-{number}-curve.mrk.json", "Curve", control_points(needle))
            if needle.other_tip_ras is not None:
                other = scratch / f"needle-{number}-other-tip.mrk.json"
                write_markups(other, "Fiducial", needle.other_tip_ras, [OTHER_TIP_LABEL])
