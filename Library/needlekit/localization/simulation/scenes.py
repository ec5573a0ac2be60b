"""Small random scans for training, with and without needles."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array, unit
from needlekit.localization.cases import Label, LabelledScan
from needlekit.localization.grids import coarse_pixel_mm
from needlekit.localization.simulation import clutter, tracks
from needlekit.localization.simulation.artefact import Metal
from needlekit.localization.simulation.backgrounds import Background, change_contrast, cut, pick, smooth_noise
from needlekit.localization.simulation.needles import (
    Look,
    draw_needle,
    label_needle,
    random_acquisition,
    random_look,
    random_metal,
    signal_along,
    visible,
)
from needlekit.localization.simulation.rods import SimulatedRod, log_uniform, random_direction
from needlekit.volume import Volume

Approach = Literal["any", "transperineal", "transrectal"]
# Slices, then rows and columns, on the finder's grid; and how often each is drawn.
COARSE_SHAPES = {(14, 64, 64): 0.56, (5, 80, 80): 0.3, (3, 80, 80): 0.05, (1, 96, 96): 0.09}
FINEST_SIMULATED_MM = 0.75
TRACK_AHEAD_SHARE = 0.3


def random_scene(
    backgrounds: list[Background], coarse_shape: tuple[int, int, int], rng: Generator, crowded: bool = False
) -> LabelledScan:
    """A crowded scene has more needles than a patient would, which gives more examples for the same cost."""
    slab = coarse_shape[0] < 8
    odds = {1: [0.9, 0, 0.1], 3: [0.7, 0, 0.3], 5: [0.3, 0, 0.7]}.get(coarse_shape[0], [0.64, 0.34, 0.02])
    approach: Approach = ("any", "transperineal", "transrectal")[rng.choice(3, p=odds)]
    pixel_mm = rng.uniform(*((0.95, 1.4) if slab else (0.8, 1.25) if approach == "transperineal" else (0.8, 1.7)))
    if rng.random() < (0.1 if slab else 0.58):
        pixel_mm = FINEST_SIMULATED_MM
    field_mm = coarse_shape[1] * coarse_pixel_mm(pixel_mm)
    side = round(field_mm / pixel_mm)
    slices, slice_mm = coarse_shape[0], rng.uniform(2.8, 4.2) if rng.random() < 0.85 else rng.uniform(2.5, 5)
    if slices == 1:
        slice_mm = rng.uniform(1.5, 4.5)
    elif not slab and rng.random() < 0.2:
        slices = int(rng.integers(18, 32))
        slice_mm = coarse_shape[0] * 3 / slices
    spacing_mm = np.array([field_mm / side] * 2 + [slice_mm])
    shape = (slices, side, side)

    image = change_contrast(cut(pick(backgrounds, rng), rng, shape, spacing_mm), rng)
    if rng.random() < 0.15:
        other = cut(pick(backgrounds, rng), rng, shape, spacing_mm) + 0.1
        image *= (other / other.mean()) ** rng.uniform(-0.4, 0.8)
    image *= np.exp(rng.uniform(0.05, 0.35) * smooth_noise(rng, shape, 60 / spacing_mm[::-1]) + rng.normal(-0.1, 0.25))
    if rng.random() < 0.3:
        clutter.deepen_lines(image, spacing_mm, rng)
    decoys = clutter.add_clutter(image, spacing_mm, rng)
    if rng.random() < 0.3:
        decoys.append(clutter.add_long_vessel(image, spacing_mm, rng))
    if rng.random() < 0.1:
        decoys.append(clutter.add_long_bone(image, spacing_mm, rng))
    if rng.random() < (0.35 if slab else 0.12):
        decoys.append(clutter.add_gas(image, spacing_mm, rng))
    if rng.random() < 0.12 and slices > 1:
        decoys.append(clutter.add_skin_fold(image, spacing_mm, rng))
    if rng.random() < 0.06 and not slab:
        decoys.append(clutter.add_endorectal_coil(image, spacing_mm, rng))

    if rng.random() < (0.5 if slices < 4 else 0.2):
        clutter.add_air(image, spacing_mm, rng)
    if slab and rng.random() < 0.15:
        far = random_rod(image, spacing_mm, "transrectal", rng)
        clutter.add_guide(image, spacing_mm, replace(far, tip_mm=far.tip_mm + 45 * far.direction), True, rng)

    count = int(rng.random() < 0.85)
    if approach != "transrectal":
        count = int(rng.integers(4 if slab else 5)) if crowded else count * (1 + (rng.random() < 0.12))
    labels, mask = add_needles(image, spacing_mm, approach, count, decoys, rng)
    # Slabs are scanned in seconds, and are noisier for it.
    sigma = log_uniform(rng, *((0.009, 0.055) if slab and rng.random() < 0.8 else (0.004, 0.04)))
    if slices == 1:
        # The file of a single slice seldom states its true thickness.
        spacing_mm[2] = rng.uniform(max(3, slice_mm), 8)
    lines = [rod.points(np.array([-min(rod.length_mm, 30), 0.0])) for rod in decoys]
    return LabelledScan(Volume(add_noise(image, sigma, rng), np.diag([*spacing_mm, 1.0])), labels, mask, lines)


def random_rod(image: Array, spacing_mm: Array, approach: Approach, rng: Generator) -> SimulatedRod:
    """A random needle's shape, with its tip in tissue if the image has any."""
    slab = len(image) < 8
    if approach == "transperineal":
        direction = unit([*rng.normal(0, 0.12, 2), rng.choice([-1, 1])])
    elif slab or rng.random() < 0.15:
        tilt = 0.01 if len(image) == 1 else 0.03 if rng.random() < 0.78 else 0.13
        direction = unit([*unit(rng.normal(size=2)), rng.normal(0, tilt)])
    else:
        direction = random_direction(rng)
    shares = rng.uniform(0.22, 0.78, (8, 3)) + direction * 0.18
    tips_mm = (shares * image.shape[::-1] - 0.5) * spacing_mm
    tip_mm = tips_mm[np.argmax(signal_along(image, spacing_mm, tips_mm) > 0.12)]
    bent = approach != "transrectal" and rng.random() < 0.35
    curvature = rng.normal(0, 0.0016 if bent else 0.0001, 2) * (0.4 if len(image) < 4 else 1)
    rod = SimulatedRod(tip_mm, direction, 220.0, curvature)
    if approach != "transrectal" and rng.random() < 0.1:
        return SimulatedRod(tip_mm + 70 * direction, direction, 260.0, curvature / 4)
    return rod


def add_needles(
    image: Array, spacing_mm: Array, approach: Approach, count: int, decoys: list[SimulatedRod], rng: Generator
) -> tuple[list[Label], Array]:
    """Dim tissue and guides are drawn whether or not a needle follows, so that neither is a sign of a needle."""
    rod = random_rod(image, spacing_mm, approach, rng)
    guided = approach == "transrectal"
    if rng.random() < (0.8 if guided else 0.12):
        clutter.dim_surroundings(image, spacing_mm, rod, rng)
    b0 = random_direction(rng)
    if approach == "transperineal":
        b0 = unit([*rng.normal(0, 0.06, 2), 1])
    elif guided:
        b0 = unit(rod.direction + np.tan(np.radians(rng.uniform(22, 60))) * unit(np.cross(rod.direction, b0)))
    elif rng.random() < (0.4 if len(image) < 8 else 0.08):
        b0 = unit(rod.direction + rng.normal(0, 0.07, 3))
    usual = rng.random() < {"transperineal": 0.5, "transrectal": 0.9, "any": 0.18}[approach]
    scan = random_acquisition(rng, b0, ("balanced SSFP" if guided else "spin echo") if usual else None)
    if spacing_mm[0] <= FINEST_SIMULATED_MM:
        # This stands for finer pixels too, in which the same shift along the readout is fewer millimetres.
        scan = replace(scan, hz_per_pixel=scan.hz_per_pixel * rng.uniform(1, 1.6))
    exposed_mm = rng.uniform(17, 48) if guided else rod.length_mm

    clean, mask, labels = image.copy(), np.zeros(image.shape, bool), []
    for number in range(count):
        if number:
            other = random_rod(clean, spacing_mm, approach, rng)
            beside = np.array([*unit(rng.normal(size=2)) * rng.uniform(8, 25), rng.normal(0, 6)]) @ rod.frame
            rod = other if rng.random() < 0.8 else replace(rod, tip_mm=rod.tip_mm + beside)
        if label_needle(clean, spacing_mm, rod, 0, exposed_mm) is None:
            continue
        metal = random_metal(rng)
        if guided:
            metal = replace(metal, radius_mm=0.635, susceptibility_ppm=log_uniform(rng, 70, 450))
        elif rng.random() < 0.45:
            # Faint needles are the ones that get missed.
            metal = min(metal, random_metal(rng), key=lambda one: one.susceptibility_ppm * one.radius_mm**2)
        if approach != "transperineal" or rng.random() < 0.4:
            metal = visible(metal, scan)
        look = random_look(rng, float(np.linalg.norm(np.cross(rod.direction, b0))), guided, len(image) < 8)
        shown_by = scan
        if not guided and rng.random() < (0.22 if approach == "transperineal" else 0.09):
            # Carbon and ceramic leave a plain tube, which also keeps the networks from relying on the dipole's shape.
            metal, look = Metal(0.45, 5), Look(rng.uniform(0, 0.35), log_uniform(rng, 1.1, 3.2))
            # It has no ball at its tip, however it lies to B0.
            shown_by = replace(scan, b0_direction=rod.frame[0])
        past_mm, void = draw_needle(image, spacing_mm, rod, metal, shown_by, look)
        if label := label_needle(clean, spacing_mm, rod, past_mm, exposed_mm):
            if not label.tip_outside and rng.random() < TRACK_AHEAD_SHARE:
                to_tip = replace(rod, tip_mm=label.path_ras[-1])
                label = replace(label, track_mm=tracks.add_track_ahead(image, spacing_mm, to_tip, rng))
            labels.append(label)
            mask |= void & (clean > 0.045)
    if rng.random() < 0.15:
        decoys.append(tracks.add_track_beside(image, spacing_mm, rod, rng))
    if guided:
        nose = SimulatedRod(rod.points(np.array([-exposed_mm]))[0], rod.direction, 150.0)
        clutter.add_guide(image, spacing_mm, nose, bool(labels) or rng.random() < 0.3, rng)
        mask[nose.near(image.shape, spacing_mm, 8)[0]] = False
        if not labels:
            decoys += [rod, rod, nose]
    return labels, mask


def add_noise(image: Array, sigma: float, rng: Generator) -> Array:
    """Rician noise, and sometimes the ringing of a cut-off k-space or the blur of one that was filled with zeros."""
    noise = sigma * rng.standard_normal(image.shape, dtype=np.float32)
    # The same random numbers, shifted far along the array, serve as the imaginary part.
    noisy = np.sqrt((image + noise) ** 2 + np.roll(noise, noise.size // 3 + 7) ** 2)
    for axis in (1, 2):
        if rng.random() < 0.5:
            lines = np.moveaxis(noisy, axis, 0)
            lines[1:-1] += rng.uniform(-0.16, 0.28) * (lines[2:] + lines[:-2] - 2 * lines[1:-1])
    return np.abs(noisy)
