"""From the network's chances to whole organs, without stray pieces."""

import numpy as np
from scipy import ndimage

from needlekit.anatomy.outlining.organs import BONE_REACH_MM, ZONES, Kind
from needlekit.anatomy.outlining.prediction import OrganProbabilities
from needlekit.arrays import Array
from needlekit.volume import Volume

MIN_PIECE_CC = 0.5
MAX_GAP_MM = {Kind.RECTUM: 20.0, Kind.BLADDER: 15.0, Kind.BONE: 45.0, Kind.PELVIC_FLOOR: 25.0}
"""A piece that comes no nearer to the gland is something else, such as a loop of bowel."""
MIN_CUT_MM2 = 15.0


def voxel_cc(volume: Volume) -> float:
    return float(abs(np.linalg.det(volume.ijk_to_ras))) / 1000


def find_gland(prediction: OrganProbabilities) -> Array:
    """The piece of which the network is surest, counting each of its voxels."""
    margin = prediction.margin(*ZONES)
    pieces, count = ndimage.label((margin > 0) & prediction.scanned.voxels)
    if not count:
        return pieces > 0
    return ndimage.binary_fill_holes(pieces == 1 + np.bincount(pieces.ravel(), margin.ravel())[1:].argmax())


def find_neighbours(prediction: OrganProbabilities, gland: Array) -> dict[Kind, Array]:
    grid = prediction.scanned
    gap_mm = ndimage.distance_transform_edt(~gland, grid.spacing_mm[::-1])
    from_midline_mm = np.abs(np.arange(gland.shape[2]) - np.nonzero(gland)[2].mean()) * grid.spacing_mm[0]
    neighbours = {}
    for kind, max_gap_mm in MAX_GAP_MM.items():
        mask = (prediction.margin(kind) > 0) & grid.voxels & ~gland
        if kind is Kind.BONE:
            mask &= from_midline_mm <= BONE_REACH_MM
        pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
        is_large = np.bincount(pieces.ravel()) * voxel_cc(grid) >= MIN_PIECE_CC
        kept = [piece for piece in np.unique(pieces[mask & (gap_mm <= max_gap_mm)]) if is_large[piece]]
        if kept:
            neighbours[kind] = ndimage.binary_fill_holes(np.isin(pieces, kept))
    return neighbours


def cut_sides(mask: Array, scanned: Volume) -> list[str]:
    """The sides on which a region ends at the edge of the scan."""
    outside = np.pad(~scanned.voxels, 1, constant_values=True)
    k, j, i = np.array(np.nonzero(mask)) + 1
    faces = {
        "inferior": outside[k - 1, j, i],
        "superior": outside[k + 1, j, i],
        "posterior": outside[k, j - 1, i],
        "anterior": outside[k, j + 1, i],
        "left": outside[k, j, i - 1],
        "right": outside[k, j, i + 1],
    }
    face_mm2 = scanned.spacing_mm[:2].prod()
    return [side for side, is_cut in faces.items() if is_cut.sum() * face_mm2 >= MIN_CUT_MM2]
