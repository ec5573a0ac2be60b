"""Drawing one needle, of a random make and with a random sequence, and labelling it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.localization.cases import Label
from needlekit.localization.simulation.artefact import Acquisition, Metal, Sequence, artefact_tip_mm, signal_ratio
from needlekit.localization.simulation.clutter import darken
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform

SEQUENCES: tuple[Sequence, ...] = ("gradient echo", "spin echo", "balanced SSFP")
AIR = 0.045
SHORTEST_MM = 12


@dataclass(frozen=True)
class Look:
    """What real voids have and the dipole field does not explain: eddy currents, blood, and a floor of signal."""

    residue: float = 0.0
    shaft_mm: float = 0.0
    """The radius of a flat-bottomed void around the shaft."""
    ball_mm: float = 0.0
    core: float = 0.0
    """Signal that is displaced into the middle of the void."""
    streaks: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """That signal lies in slanting stripes: their radians a millimetre along the rod's u, v and w."""
    smear: float = 0.0
    """How much of the void shows in the next slice. Fast sequences have short pulses, which excite a wide slice."""
    fading: float = 0.0
    """How much of the shaft's void is lost in places, where it lies in other tissue or leaves the slice."""


def random_look(rng: Generator, sine_to_b0: float, guided: bool, in_slab: bool) -> Look:
    residue = rng.uniform(0, 0.22) * (guided or rng.random() < 0.4)
    smear = rng.uniform(0.3, 0.9) * (rng.random() < (0.65 if guided else 0.3 if in_slab else 0))
    fading = rng.uniform(0.15, 0.6) * (rng.random() < (0.3 if guided else 0.5 if in_slab else 0.05))
    if rng.random() > (0.75 if guided else 0.5 if in_slab else 0.25):
        return Look(residue / 2, smear=smear, fading=fading)
    streaks = (rng.normal(0, 2), rng.normal(0, 2), rng.normal(0, 0.6))
    if sine_to_b0 < 0.2:
        return Look(residue, rng.uniform(0.7, 1.8), rng.uniform(2, 4.5), rng.uniform(-0.3, 0.3), streaks, smear, fading)
    core = rng.uniform(0.05, 0.4) * (rng.random() < (0.8 if guided else 0.3))
    return Look(residue, rng.uniform(1.9, 3.7) if guided else rng.uniform(1.1, 4), 0.0, core, streaks, smear, fading)


def random_acquisition(rng: Generator, b0_direction: Array, sequence: Sequence | None = None) -> Acquisition:
    sequence = sequence or SEQUENCES[rng.choice(3, p=[0.45, 0.25, 0.3])]
    in_3d = sequence == "gradient echo" and rng.random() < 0.6
    return Acquisition(
        sequence,
        b0_direction,
        tesla=3.0 if rng.random() < 0.75 else 1.5,
        echo_ms=log_uniform(rng, 1.3, 6) if sequence == "gradient echo" else rng.uniform(1.6, 2.8),
        hz_per_pixel=float(rng.choice([-1, 1]))
        * log_uniform(rng, *((190, 500) if sequence == "spin echo" else (300, 1000))),
        readout_axis=int(rng.integers(2)),
        hz_per_slice=np.inf if in_3d else float(rng.choice([-1, 1])) * log_uniform(rng, 900, 3000),
    )


def visible(metal: Metal, scan: Acquisition) -> Metal:
    """A spin echo hardly shows weak metal, and what cannot be seen would teach the networks to guess."""
    if scan.sequence != "spin echo":
        return metal
    return replace(metal, susceptibility_ppm=max(metal.susceptibility_ppm, 110 / metal.radius_mm**2))


def random_metal(rng: Generator) -> Metal:
    """20 to 14 gauge, from a thin-walled titanium tube to a nickel alloy."""
    stylet_share = rng.uniform(0.45, 1) if rng.random() < 0.3 else 1.0
    return Metal(log_uniform(rng, 0.45, 1.05), log_uniform(rng, 70, 700), stylet_share)


def draw_needle(
    image: Array, spacing_mm: Array, rod: SimulatedRod, metal: Metal, scan: Acquisition, look: Look | None = None
) -> tuple[float, Array]:
    """Returns how far the artefact's tip is past the metal, and which voxels are in the void."""
    look = look or Look()
    ratio = signal_ratio(image.shape, spacing_mm, rod, metal, scan)
    for part, radius_mm in ((rod, look.shaft_mm), (replace(rod, length_mm=1.0), look.ball_mm)):
        if radius_mm:
            darken(ratio, spacing_mm, part, radius_mm, 0.0)
    for _ in range(2 if look.smear else 0):
        np.minimum(ratio, 1 + look.smear * (ndimage.minimum_filter1d(ratio, 3, 0) - 1), out=ratio, where=ratio < 1.05)
    if look.core > 0:
        indices, share = rod.cover(image.shape, spacing_mm, 0.6 * look.shaft_mm)
        phase = (np.transpose(indices[::-1]) * spacing_mm) @ rod.frame.T @ look.streaks
        ratio[indices] += look.core * share * (1 + np.cos(phase + 1.5 * np.sin(phase / 3.7)))
    if look.fading:
        indices, (_, _, w) = rod.near(image.shape, spacing_mm, 6)
        # The tip's place, which is random, sets the phase.
        wave = np.sin(w / 8.3 + rod.tip_mm[0]) + 0.6 * np.sin(w / 2.1 + rod.tip_mm[1])
        ratio[indices] += look.fading * wave.clip(0, 1) * (-w / 6).clip(0, 1) * (1 - ratio[indices])
    if np.isfinite(scan.hz_per_slice) and len(ratio) > 1:
        # A slice's profile reaches into its neighbours.
        leak = 0.08 * np.diff(ratio, axis=0)
        ratio[:-1] += leak
        ratio[1:] -= leak
    image *= look.residue + (1 - look.residue) * np.minimum(ratio, 2.2)
    # A faint needle's void is what reaches half its own depth.
    floor = np.nan_to_num(signal_along(ratio, spacing_mm, rod.points(np.arange(-100.0, 0))), nan=1)
    void = ratio < min((1 + np.percentile(floor, 8)) / 2, 0.9)
    return artefact_tip_mm(ratio, spacing_mm, rod, scan.b0_direction), void


def signal_along(image: Array, spacing_mm: Array, points_mm: Array) -> Array:
    """NaN outside the image."""
    index = np.rint(points_mm / spacing_mm).astype(int)[:, ::-1]
    scanned = np.all((index >= 0) & (index < image.shape), axis=1)
    return np.where(scanned, image[tuple(index.T * scanned)], np.nan)


def label_needle(clean: Array, spacing_mm: Array, rod: SimulatedRod, past_mm: float, exposed_mm: float) -> Label | None:
    """The part of the needle that is in the scan, in the body, and out of its guide. None if that is too short."""
    points = rod.points(np.arange(past_mm, -exposed_mm, -1.0)[::-1])
    signal = signal_along(clean, spacing_mm, points)
    in_tissue = np.flatnonzero(ndimage.minimum_filter1d(np.nan_to_num(signal, nan=1), 3) * ~np.isnan(signal) > AIR)
    if len(in_tissue) < SHORTEST_MM:
        return None
    last = np.flatnonzero(~np.isnan(signal))[-1]
    return Label(points[in_tissue[0] : last + 1], tip_outside=bool(np.isnan(signal[-1])))
