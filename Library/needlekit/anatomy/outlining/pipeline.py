"""Outlines a scan, or says why it cannot."""

from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from needlekit.anatomy.outlining.organs import ZONES, Kind
from needlekit.anatomy.outlining.prediction import OrganProbabilities, load_network, predict
from needlekit.anatomy.outlining.preparation import axial, check_geometry, evened, upright
from needlekit.anatomy.outlining.regions import cut_sides, find_gland, find_neighbours, voxel_cc
from needlekit.anatomy.outlining.results import LABELS, ORGANS, OutlinedSegment, Outlines
from needlekit.anatomy.outlining.urethra import urethra_margin
from needlekit.anatomy.roles import Role
from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.resampling import resample_onto
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume, check_size

MIN_GLAND_CC = 5.0
MAX_FOREIGN_SHARE = 0.5
MIN_CHANCE_AT_EDGE = 0.1
MIN_AGREEMENT, SURE_AGREEMENT = 0.7, 0.88


@one_blas_thread
def outline(scan: Volume, progress: Progress = no_progress, model: Path | None = None) -> Outlines:
    """Outline one axial T2. `model` is a network made by `needlekit segment-train`, in place of the shipped one."""
    progress(0.0, "Preparing the scan")
    scan.check_is_mr()
    check_size(scan.voxels.shape, "The image")
    ordered = axial(scan)
    check_geometry(ordered)
    image = upright(evened(ordered))
    progress(0.15, "Finding the organs")
    prediction = predict(image, load_network(model))
    progress(0.75, "Drawing the outlines")
    gland = find_gland(prediction)
    _check_gland(prediction, gland)
    neighbours = find_neighbours(prediction, gland)
    _check_neighbours(gland, neighbours)
    urethra = urethra_margin(prediction, gland)
    labels, gland_cc = _draw(ordered, prediction, gland, neighbours, urethra)

    is_peripheral = prediction.chance(Kind.PERIPHERAL_ZONE) > prediction.chance(Kind.TRANSITION_ZONE)
    masks = {kind.role: mask for kind, mask in neighbours.items()} | {
        Role.PERIPHERAL_ZONE: gland & is_peripheral,
        Role.TRANSITION_ZONE: gland & ~is_peripheral,
        Role.URETHRA: (urethra > -0.2) & prediction.scanned.voxels,
    }
    volumes_cc = np.bincount(labels.voxels[labels.voxels > 0], minlength=len(ORGANS) + 1) * voxel_cc(scan)
    segments = tuple(
        OutlinedSegment(
            **asdict(organ),
            volume_cc=float(volumes_cc[organ.label]),
            runs_out_of_scan=bool(cut_sides(masks[organ.role], prediction.scanned)),
        )
        for organ in ORGANS
        if volumes_cc[organ.label]
    )
    on_scan = resample_onto(labels, scan, nearest=True)
    progress(1.0, "Outlined")
    return Outlines(on_scan, segments, gland_cc, _warnings(prediction, gland, segments))


def _check_gland(prediction: OrganProbabilities, gland: Array) -> None:
    if prediction.chance(Kind.FOREIGN)[prediction.scanned.voxels].mean() > MAX_FOREIGN_SHARE:
        raise InputError("This does not look like a T2 of the pelvis, and outlining needs an axial T2 of the prostate.")
    if gland.sum() * voxel_cc(prediction.scanned) < MIN_GLAND_CC or prediction.agreement < MIN_AGREEMENT:
        raise InputError("No prostate was found in this scan. Outlining needs an axial T2 that shows the whole gland.")


def _check_neighbours(gland: Array, neighbours: dict[Kind, Array]) -> None:
    """Other round objects can be mistaken for a gland, but they have no rectum behind them."""
    rectum = neighbours.get(Kind.RECTUM)
    if rectum is None or np.nonzero(rectum)[1].mean() > np.nonzero(gland)[1].mean():
        raise InputError(
            "No prostate with a rectum behind it was found in this scan. Outlining needs an axial T2 of the prostate, "
            "whose file records the patient's orientation correctly."
        )


def _warnings(prediction: OrganProbabilities, gland: Array, segments: tuple[OutlinedSegment, ...]) -> tuple[str, ...]:
    warnings = []
    # The network underrates the gland in a scan's end slices, so a lower probability counts there.
    reach = gland | ndimage.binary_dilation(gland) & (prediction.chance(*ZONES) > MIN_CHANCE_AT_EDGE)
    if sides := cut_sides(reach & prediction.scanned.voxels, prediction.scanned):
        warnings.append(
            f"The scan cuts off the gland ({' and '.join(sides)}), so its outline and volume may be incomplete."
        )
    if prediction.agreement < SURE_AGREEMENT:
        warnings.append("The gland's outline is less certain than usual: check it on every slice.")
    found = {segment.role for segment in segments}
    warnings += [
        f"No {organ.name.lower()} was found, so it is not assessed." for organ in ORGANS if organ.role not in found
    ]
    return tuple(warnings)


def _draw(
    scan: Volume, prediction: OrganProbabilities, gland: Array, neighbours: dict[Kind, Array], urethra: Array
) -> tuple[Volume, float]:
    """The labels on the scan's grid, and the gland's volume. Each organ is drawn over the ones before it."""
    labels = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)

    def interpolated(margin: Array, part: Volume) -> Array:
        return resample_onto(Volume(margin, prediction.scanned.ijk_to_ras), part, outside=-1.0).voxels

    def around(mask: Array) -> Volume:
        box = ndimage.find_objects(mask.view(np.uint8))[0][::-1]
        corners = list(product(*((side.start - 1, side.stop) for side in box)))
        return labels.cropped(prediction.scanned.to_ras(corners), 0.0)

    def region(mask: Array, *kinds: Kind) -> tuple[Volume, Array]:
        part, size = around(mask), np.abs(prediction.margin(*kinds))
        return part, interpolated(np.where(mask, size, -size), part) > 0

    for kind, mask in reversed(neighbours.items()):
        part, inside = region(mask, kind)
        part.voxels[inside] = LABELS[kind.role]
    part, inside = region(gland, *ZONES)
    peripheral, transition = (np.log(prediction.chance(zone) + 1e-6) for zone in ZONES)
    is_peripheral = interpolated(peripheral - transition, part)[inside] > 0
    part.voxels[inside] = np.where(is_peripheral, LABELS[Role.PERIPHERAL_ZONE], LABELS[Role.TRANSITION_ZONE])
    part = around(urethra > 0)
    is_free = ~np.isin(part.voxels, [LABELS[Role.RECTUM], LABELS[Role.BLADDER], LABELS[Role.BONE]])
    part.voxels[(interpolated(urethra, part) > 0) & is_free] = LABELS[Role.URETHRA]
    return labels, float(inside.sum()) * voxel_cc(scan)
