"""Compares an analysis with true outlines: the paper's indices I1 to I3, sensitivity and specificity."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.probing.layout import PointLayout
from needlekit.probing.placement import GridPlacement
from needlekit.probing.regions import Region
from needlekit.probing.results import Analysis
from needlekit.volume import Volume


@dataclass(frozen=True)
class OutlineScores:
    """A figure is None if there was nothing to count."""

    i1: list[float | None]
    """For each true nodule: the distance to the nearest predicted centre, over its own radius."""
    i2: float | None
    """The share of the truth that is inside the outline."""
    i3: float | None
    """The share of the outline that is outside the truth."""
    dice: float | None
    nodule_sensitivity: float | None
    """The share of true nodules that the outline touches."""
    sensitivity: float | None
    specificity: float | None
    """Sensitivity and specificity count the columns of tissue under the probed points."""
    row_sensitivity: float | None
    row_specificity: float | None


def _share(chosen: Array, among: Array) -> float | None:
    return float(chosen[among].mean()) if among.any() else None


def voxel_places(volume: Volume) -> Array:
    return volume.to_ras(np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1))


def score_against(analysis: Analysis, outlines: Region, placement: GridPlacement) -> OutlineScores:
    truth = outlines.contains(placement.to_ras(voxel_places(analysis.probability)))
    if not truth.any():
        raise InputError("None of the true outlines lies under the probed points. Check where the grid is placed.")
    return score(analysis, truth)


def score(analysis: Analysis, truth: Array) -> OutlineScores:
    """`truth` marks the voxels of the analysis's map. A single row is scored in its own section, as in the paper."""
    outline, layout = analysis.outline, PointLayout.of(analysis.points_mm)
    section = slice(middle := truth.shape[1] // 2, middle + 1) if analysis.is_row else slice(None)
    predicted, truth = outline.voxels[:, section] > 0, truth[:, section]
    labels, count = ndimage.label(truth)
    centres = np.array([nodule.centre_mm for nodule in analysis.found])
    i1: list[float | None] = []
    for label in range(1, count + 1):
        index = np.argwhere(labels == label) + np.array([0, section.start or 0, 0])
        across_mm, thick_mm, down_mm = outline.spacing_mm
        area_mm2 = len(index) * across_mm * down_mm
        radius_mm = np.sqrt(area_mm2 / np.pi) if analysis.is_row else np.cbrt(0.75 * area_mm2 * thick_mm / np.pi)
        centre = outline.to_ras(index.mean(0)[::-1])
        i1.append(float(np.linalg.norm(centres - centre, axis=1).min() / radius_mm) if len(centres) else None)
    x, y, _ = (
        np.round(outline.to_ijk(np.column_stack([analysis.points_mm, np.zeros(len(analysis.points_mm))]))).astype(int).T
    )
    said, real = (mask.max(0)[y * (not analysis.is_row), x] for mask in (predicted, truth))
    rows = layout.row_numbers()
    row_said, row_real = np.bincount(rows, said) > 0, np.bincount(rows, real) > 0
    total = predicted.sum() + truth.sum()
    return OutlineScores(
        i1=i1,
        i2=_share(predicted, truth),
        i3=_share(~truth, predicted),
        dice=float(2 * (predicted & truth).sum() / total) if total else None,
        nodule_sensitivity=len(np.unique(labels[predicted & truth])) / count if count else None,
        sensitivity=_share(said, real),
        specificity=_share(~said, ~real),
        row_sensitivity=_share(row_said, row_real),
        row_specificity=_share(~row_said, ~row_real),
    )
