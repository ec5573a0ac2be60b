"""A track as an elastic rod: particles 1 mm apart, a material frame between each pair, and Darboux vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from needlekit.arrays import Array, frame_along, unit

STEP_MM = 1.0
SAMPLES_PER_STEP = 4


def arc_lengths_mm(points_mm: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(points_mm, axis=0), axis=1))])


def interpolate_rows(wanted: Array, stations: Array, rows: Array) -> Array:
    return np.stack([np.interp(wanted, stations, column) for column in rows.T], axis=-1)


def resample(points_mm: Array) -> Array:
    """Points 1 mm apart along the PCHIP curve, from the first point to the last whole step."""
    from scipy.interpolate import PchipInterpolator  # Slow to import, and a plan does without it.

    # PCHIP works axis by axis. In the track's own axes, its curve does not depend on how the patient lay.
    centre = points_mm.mean(axis=0)
    axes = np.linalg.svd(points_mm - centre, full_matrices=False)[2]
    chords_mm = arc_lengths_mm(points_mm)
    curve = PchipInterpolator(chords_mm, (points_mm - centre) @ axes.T)
    fine = np.linspace(0, chords_mm[-1], SAMPLES_PER_STEP * round(chords_mm[-1] / STEP_MM) + 2)
    arcs_mm = arc_lengths_mm(curve(fine))
    return curve(np.interp(np.arange(0, arcs_mm[-1] + 1e-6, STEP_MM), arcs_mm, fine)) @ axes + centre


def across(vectors: Array, tangents: Array) -> Array:
    """The part of each vector that is perpendicular to its unit tangent."""
    return vectors - (vectors * tangents).sum(axis=-1, keepdims=True) * tangents


def turn(tangents: Array, bends: Array) -> Array:
    """Turn each tangent toward its bend, a perpendicular vector whose length is the angle in radians."""
    angles = np.sqrt((bends * bends).sum(axis=-1, keepdims=True))
    return np.cos(angles) * tangents + np.sinc(angles / np.pi) * bends


def _running_products(matrices: Array) -> Array:
    """Element i is matrices[0] @ ... @ matrices[i]. Each pass doubles how many are multiplied together."""
    products, reach = matrices.copy(), 1
    while reach < len(products):
        products[reach:] = products[:-reach] @ products[reach:]
        reach *= 2
    return products


@dataclass(frozen=True, eq=False)
class Rod:
    """`frames[i]` has the rows x, y and z of the segment from particle i to i + 1, with z along it.

    A centre line does not show twist, so each frame is the one before it turned as little as possible.
    """

    points_mm: Array
    frames: Array

    @classmethod
    def through(cls, points_mm: Array) -> "Rod":
        tangents = unit(np.diff(points_mm, axis=0))
        before, after = tangents[:-1, :, None], tangents[1:, :, None]
        halfway = unit((before + after)[..., 0])[..., None]
        # The least rotation from one tangent to the next, transposed to act on rows.
        turns = np.eye(3) - 2 * halfway * halfway.mT + 2 * before * after.mT
        return cls(points_mm, _running_products(np.concatenate([frame_along(tangents[0])[None], turns])))

    @property
    def local_darboux(self) -> Array:
        """At each inner particle, the rotation from the frame before it to the one after, in radians a step.

        x and y are bending and z is twist, in the material frame.
        """
        return Rotation.from_matrix(self.frames[:-1] @ self.frames[1:].mT).as_rotvec()

    @property
    def global_darboux(self) -> Array:
        """At each inner particle, the rotation from the first frame to the one after it, in radians."""
        return Rotation.from_matrix(self.frames[0] @ self.frames[1:].mT).as_rotvec()

    def bends(self, darboux: Array) -> Array:
        """Darboux vectors as world vectors that point the way the rod turns, across the segment before each."""
        return darboux[:, 1:2] * self.frames[:-1, 0] - darboux[:, 0:1] * self.frames[:-1, 1]
