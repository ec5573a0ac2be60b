"""A needle's artefact, from the field that it adds to B0.

Each voxel near the needle is split into isochromats. Their frequency moves them along the readout and across slices,
which gives the void and the bright pile-up, and sets their phase or steady state, which gives the dephasing.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.simulation.rods import SimulatedRod

Sequence = Literal["gradient echo", "spin echo", "balanced SSFP"]
HZ_PER_TESLA_PPM = 42.577

# A Fibonacci lattice in the voxel: evenly spread, and in step with no axis.
_ISOCHROMATS = ((np.arange(21) * np.array([[13], [8], [1]]) + [[0.5], [4.5], [0.5]]) % 21 / 21 - 0.5).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Acquisition:
    sequence: Sequence
    b0_direction: Array
    tesla: float = 3.0
    echo_ms: float = 2.5
    """Balanced SSFP repeats at twice this."""
    hz_per_pixel: float = 500.0
    """Its sign is the readout's polarity."""
    readout_axis: int = 0
    hz_per_slice: float = np.inf
    """Infinite for a 3D sequence, whose slices are phase-encoded and do not shift."""


@dataclass(frozen=True)
class Metal:
    radius_mm: float = 0.635
    susceptibility_ppm: float = 200.0
    """Relative to tissue. Titanium and nitinol are near 200, and cobalt or nickel alloys are several times that."""
    stylet_share: float = 1.0
    """The metal in the last 20 mm as a share of the shaft's, for a biopsy needle with its notch out."""


def dipole_field(coordinates: Array, b0: Array, radius_mm: float) -> Array:
    """The change in B0 around a thin rod on w < 0, over B0 and the susceptibility.

    A line of dipoles gives a²/4 (b·∇)² of its potential, and a half line's potential is -ln(r + w).
    """
    u, v, w = coordinates
    across = np.maximum(u * u + v * v, radius_mm**2 / 4)
    r = np.sqrt(across + w * w)
    # r + w cancels on the shaft, where this form of it does not.
    far = r + np.abs(w)
    total = np.where(w < 0, across / far, far)
    cosine = (float(b0[0]) * u + float(b0[1]) * v + float(b0[2]) * w) / r
    slope = (float(b0[0]) * u + float(b0[1]) * v + float(b0[2]) * total) / (r * total)
    return radius_mm**2 / 4 * (slope * slope - (1 - cosine * cosine) / (r * total))


def signal_ratio(
    shape: tuple[int, ...], spacing_mm: Array, rod: SimulatedRod, metal: Metal, scan: Acquisition
) -> Array:
    """The signal with the needle over the signal without it, for every voxel."""
    strength_hz = HZ_PER_TESLA_PPM * scan.tesla * metal.susceptibility_ppm
    reach_mm = float(np.clip(1.25 * (strength_hz * metal.radius_mm**2) ** 0.2, 4.5, 13)) + spacing_mm[2] / 4
    indices, centres = rod.near(shape, spacing_mm, reach_mm)
    ratio = np.ones(shape, np.float32)
    if not centres.size:
        return ratio
    u, v, w = points = centres[:, None] + (rod.frame * spacing_mm @ _ISOCHROMATS).astype(np.float32)[:, :, None]
    b0 = rod.frame @ scan.b0_direction
    field = dipole_field(points, b0, metal.radius_mm)
    if metal.stylet_share < 1:
        cannula = dipole_field(points + np.array([0, 0, 20], np.float32)[:, None, None], b0, metal.radius_mm)
        field = metal.stylet_share * field + (1 - metal.stylet_share) * cannula
    squared = u * u + v * v + np.maximum(w, 0) ** 2
    # Fading the field out keeps the edge of the computed region from showing.
    hz = strength_hz * field * np.clip(1.5 - 1.8 * squared / float(reach_mm) ** 2, 0, 1)
    tissue = (squared > metal.radius_mm**2).astype(np.float32)

    if scan.sequence != "spin echo":
        # Close to the metal the phase turns too fast for so few isochromats, so each is dephased in itself.
        tissue *= np.exp(-0.15 * (2e-3 * np.pi * scan.echo_ms * hz) ** 2 / np.maximum(squared, 0.1))

    place = [
        index + offsets[:, None]
        for index, offsets in zip(np.array(indices, np.float32), _ISOCHROMATS[::-1], strict=True)
    ]
    place[2 - scan.readout_axis] += hz / scan.hz_per_pixel
    place[0] += hz / scan.hz_per_slice
    flat = np.zeros(hz.shape, np.float32 if ratio.size < 2**24 else float)
    for coordinate, size in zip(place, shape, strict=True):
        cell = np.rint(coordinate)
        tissue *= (cell >= 0) & (cell < size)
        flat = flat * size + np.clip(cell, 0, size - 1)
    cells = flat.astype(np.intp).ravel()
    ratio[indices] = 0
    real, *imaginary = (
        np.bincount(cells, (tissue * part).ravel(), ratio.size).astype(np.float32).reshape(shape) / len(hz)
        for part in echo(hz, scan)
    )
    return np.sqrt((ratio + real) ** 2 + sum(part * part for part in imaginary))


def echo(hz: Array, scan: Acquisition) -> list[Array]:
    """The real part of each isochromat's signal and, if it has one, the imaginary."""
    if scan.sequence == "spin echo":
        return [np.ones_like(hz)]
    phase = 2e-3 * np.pi * scan.echo_ms * hz
    if scan.sequence == "gradient echo":
        return [np.cos(phase), np.sin(phase)]
    # At TE = TR / 2 each pass band refocuses, with the opposite sign to the next and a dark stop band between.
    band = np.cos(phase)
    return [1.06 * band / np.sqrt(band * band + 0.1236)]


def artefact_tip_mm(ratio: Array, spacing_mm: Array, rod: SimulatedRod, b0_direction: Array) -> float:
    """How far past the metal the artefact's tip is.

    That is the far end of the void. A needle along B0 ends in a ball instead, whose centre is the metal's tip.
    """
    w = np.arange(-14, 10, 0.5) + 0.25
    ring = np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]) * 0.7 @ rod.frame
    places = (rod.points(w)[:, None] + ring) / spacing_mm
    dark = 1 - ndimage.map_coordinates(ratio, places.T[::-1], order=1, mode="nearest").mean(0)
    share = np.clip(dark / max(0.9 * dark[w < -2].mean(), 0.15), 0, 1)
    end_mm = 0.5 * share[w > -2].sum() - 2
    sine = np.linalg.norm(np.cross(rod.direction, b0_direction))
    return float(np.clip(end_mm, 0, 6) * np.clip((sine - 0.15) / 0.3, 0, 1))
