"""Labelled scans: what the networks are trained on, whether simulated or a site's own."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from needlekit.arrays import Array, transform_points
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_versioned
from needlekit.intensity import scale_intensity
from needlekit.localization.curves import evenly_spaced
from needlekit.localization.grids import check_field, inside, slices_first
from needlekit.localization.outputs import label_voids
from needlekit.localization.planes import Planes
from needlekit.volume import Volume, read_volume, write_volume


@dataclass(frozen=True, eq=False)
class Label:
    path_ras: Array
    """The centre line that can be seen, from entry to tip, at about a point a millimetre."""
    tip_outside: bool = False
    track_mm: float = 0.0
    """How far a simulated old track runs on past the tip."""


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """`volume` has its slices first, and bright tissue near 1."""

    volume: Volume
    needles: list[Label]
    mask: Array
    """Which voxels are in a needle's void."""
    decoys: list[Array] = field(default_factory=list)
    """Lines, each a start and an end, that look like needles and are not."""
    subject: str = ""


def label_in(volume: Volume, points_ras: ArrayLike, tip_outside: bool = False) -> Label | None:
    """The part of a polyline that is in the scan. None if hardly any is."""
    path = evenly_spaced(points_ras)
    scanned = inside(volume, path, margin_mm=-0.5)
    return Label(path[scanned], tip_outside or not scanned[-1]) if scanned.sum() >= 5 else None


def checked_labels(volume: Volume, needles: Sequence[Label]) -> list[Label]:
    labels = []
    for number, needle in enumerate(needles, 1):
        points = np.asarray(needle.path_ras, float)
        if points.ndim != 2 or points.shape[1] != 3 or len(points) < 2 or not (np.abs(points) < 1e4).all():
            raise InputError(f"Needle {number} must be two or more points in RAS millimetres, from entry to tip.")
        if (label := label_in(volume, points, needle.tip_outside)) is None:
            raise InputError(f"Less than 5 mm of needle {number} lies in the scan.")
        labels.append(label)
    return labels


def void_radius_mm(volume: Volume, path_ras: Array) -> float:
    """How far beside the path, in the slices, the signal is half way back to the tissue's."""
    beside = Planes.along(slices_first(volume), path_ras[-1], path_ras[-1] - path_ras[0]).axes[0]
    distances_mm = np.arange(0, 14, 0.25)
    points = path_ras + np.multiply.outer(np.outer(distances_mm, [-1, 1]), beside)[:, :, None]
    signal = volume.sample(points).T
    profile = np.median(signal, axis=(0, 1))
    darkest = int(profile[distances_mm < 3].argmin())
    recovered = profile[darkest:] >= (profile[darkest] + profile[distances_mm > 10].mean()) / 2
    return max(float(distances_mm[darkest + recovered.argmax()]), 1.0)


def mask_on_grid(mask: Volume, scan: Volume) -> Volume:
    """The mask's voxels must be the scan's, but its axes may have any order and direction, and it may be cropped."""
    to_scan = np.linalg.inv(scan.ijk_to_ras) @ mask.ijk_to_ras
    steps = np.abs(to_scan[:3, :3]).sum(axis=0)[np.array(mask.voxels.shape[::-1]) > 1]
    ijk = transform_points(to_scan, np.argwhere(mask.voxels > 0)[:, ::-1])
    nearest = np.rint(ijk).astype(int)
    is_in_scan = ((nearest >= 0) & (nearest < scan.voxels.shape[::-1])).all()
    if not (is_in_scan and np.allclose(steps, 1, atol=0.01) and np.allclose(ijk, nearest, rtol=0, atol=0.1)):
        raise InputError("The needle's mask must be on the same voxel grid as the scan.")
    voxels = np.zeros(scan.voxels.shape, np.uint8)
    voxels[tuple(nearest.T[::-1])] = 1
    return Volume(voxels, scan.ijk_to_ras)


def save_case(folder: Path, volume: Volume, needles: Sequence[Label], subject: str, mask: Volume | None = None) -> Path:
    """Add a scan to a folder of cases; saving it again replaces its labels. No needles means that it has none."""
    if not subject.strip():
        raise InputError("A training case needs a subject's code, so that validation can keep each subject apart.")
    volume.check_is_mr()
    ordered = scale_intensity(slices_first(volume))
    check_field(ordered)
    labels = checked_labels(ordered, needles)
    if mask is None:
        paths = [label.path_ras for label in labels]
        mask = label_voids(volume, paths, [np.full(len(path), void_radius_mm(ordered, path)) for path in paths])
    voids = mask_on_grid(mask, volume)
    place = folder / f"case-{hashlib.sha256(ordered.voxels.tobytes()).hexdigest()[:12]}"
    write_volume(place / "scan.nrrd", volume)
    write_volume(place / "mask.nrrd", voids)
    stored = [{"path_ras": label.path_ras.round(3), "tip_outside": label.tip_outside} for label in labels]
    write_versioned(place / "case.json", "training-case", 1, {"subject": subject.strip(), "needles": stored})
    return place


def read_case(path: Path) -> LabelledScan:
    content = read_versioned(path, "training-case", 1)
    volume = scale_intensity(slices_first(read_volume(path.with_name("scan.nrrd"))))
    mask = slices_first(read_volume(path.with_name("mask.nrrd"))).voxels > 0
    try:
        needles = [
            Label(np.array(entry["path_ras"], float), bool(entry["tip_outside"])) for entry in content["needles"]
        ]
        subject = content["subject"].strip().casefold()
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: it needs a subject and a list of needles.") from error
    if mask.shape != volume.voxels.shape:
        raise InputError(f"The mask and the scan in {path.parent} differ in size.")
    return LabelledScan(volume, checked_labels(volume, needles), mask, subject=subject)


def read_cases(folder: Path) -> list[LabelledScan]:
    paths = sorted(folder.rglob("case.json"))
    if not paths:
        raise InputError(f"{folder} holds no training cases. Save some from the panel, or with needlekit save-case.")
    return [read_case(path) for path in paths]
