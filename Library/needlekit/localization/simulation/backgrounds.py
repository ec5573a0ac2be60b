"""What a needle is put into: real needle-free scans, and generated tissue."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from needlekit.arrays import Array
from needlekit.intensity import scale_intensity
from needlekit.localization.grids import slices_first
from needlekit.localization.simulation.rods import log_uniform
from needlekit.resampling import resample
from needlekit.volume import Volume


@dataclass(frozen=True, eq=False)
class Background:
    voxels: Array
    """[j, i, k], so that turning it in plane gathers whole columns of slices."""
    pixel_mm: float
    slice_mm: float
    weight: float = 1.0
    """How often it is drawn, against others of its size."""


def as_background(volume: Volume) -> Background:
    volume = scale_intensity(slices_first(volume))
    volume = resample(volume, np.maximum(volume.spacing_mm, 0.5))
    return Background(np.ascontiguousarray(volume.voxels.transpose(1, 2, 0)), *volume.spacing_mm[1:].tolist())


def smooth_noise(rng: Generator, shape: tuple[int, ...], cells: Array | tuple[float, ...]) -> Array:
    """Noise of about unit spread, which varies over this many voxels along each axis."""
    knots = [int(size / cell) + 4 for size, cell in zip(shape, cells, strict=True)]
    noise = rng.standard_normal(knots, dtype=np.float32)
    for size, cell, count in zip(shape, cells, knots, strict=True):
        weights = np.exp(-1.2 * (np.arange(size) / cell + 1.5 - np.arange(count)[:, None]) ** 2)
        noise = np.tensordot(noise, (weights / np.linalg.norm(weights, axis=0)).astype(np.float32), (0, 0))
    return noise


def generate_background(rng: Generator, shape: tuple[int, int, int] = (176, 176, 36)) -> Background:
    """Organs of random shape, brightness and grain, with dark rims, fascia, gas and a skin surface."""
    spacing_mm = np.array([1.0, 1.0, 1.5])

    def noise(size_mm: float, stretch: float = 1.0) -> Array:
        return smooth_noise(rng, shape, size_mm * stretch ** rng.uniform(-0.3, 1, 3) / spacing_mm)

    def level_mm(size_mm: float) -> tuple[Array, Array]:
        values = noise(size_mm, 3) + rng.uniform(0, 0.15) * noise(size_mm / 3.5)
        slope = np.sqrt(sum(part * part for part in np.gradient(values, *spacing_mm.tolist()))) + 1e-3
        return values, slope

    phantom = rng.random() < 0.15
    grains = [noise(log_uniform(rng, 1.5, 6), 5) for _ in range(3)]
    image = np.full(shape, rng.uniform(0.4, 1), np.float32)
    for _ in range(1 if phantom else rng.integers(4, 9)):
        values, slope = level_mm(log_uniform(rng, 14, 55))
        depth_mm = (values - rng.uniform(0.2, 1.2)) / slope
        brightness = 0.02 if rng.random() < 0.1 else log_uniform(rng, 0.12, 1.1)
        tissue = brightness * np.exp(rng.uniform(0.02, 0.3) * grains[rng.integers(3)])
        image += (tissue - image) * np.clip(depth_mm + 0.5, 0, 1)
        if rng.random() < 0.55:
            image *= 1 - rng.uniform(0.4, 0.95) * np.exp(-((depth_mm / log_uniform(rng, 0.7, 3)) ** 2))
    for _ in range(0 if phantom else rng.integers(1, 4)):
        values, slope = level_mm(log_uniform(rng, 15, 70))
        sheet = np.exp(-((values / slope / log_uniform(rng, 0.6, 2.8)) ** 2)) * np.clip(noise(25) + 0.3, 0, 1)
        image *= 1 - rng.uniform(0.4, 0.95) * sheet
    if phantom or rng.random() < 0.5:
        y, x = np.ogrid[: shape[0], : shape[1]]
        power = rng.uniform(2, 8)
        outline = (np.abs(x - shape[1] / 2) ** power + np.abs(y - shape[0] / 2) ** power) ** (1 / power)
        image *= np.clip(rng.uniform(0.27, 0.42) * shape[0] - outline[..., None] + 4 * noise(45) * (not phantom), 0, 1)
    image = ndimage.uniform_filter1d(image, 2, axis=2)
    return Background(image / np.percentile(image, 99), 1.0, 1.5)


def pick(backgrounds: list[Background], rng: Generator) -> Background:
    """A large scan has more anatomy to show, and is drawn more often."""
    odds = np.array([one.weight * np.cbrt(one.voxels.size * one.pixel_mm**2 * one.slice_mm) for one in backgrounds])
    return backgrounds[rng.choice(len(backgrounds), p=odds / odds.sum())]


def cut(background: Background, rng: Generator, shape: tuple[int, int, int], spacing_mm: Array) -> Array:
    """A piece [k, j, i], turned, mirrored, scaled and warped at random, to get more variety from few patients."""
    rows, columns, slices = background.voxels.shape
    step = spacing_mm[0] / background.pixel_mm * log_uniform(rng, 0.75, 1.35)
    turn = step * np.exp(2j * np.pi * rng.random())
    offsets = np.arange(shape[2]) - shape[2] / 2 + rng.choice([-1j, 1j]) * (np.arange(shape[1])[:, None] - shape[1] / 2)
    if rng.random() < 0.5:
        warp = smooth_noise(rng, (2, *shape[1:]), (0.5, *rng.uniform(20, 50) / spacing_mm[:2]))
        offsets = offsets + rng.uniform(1, 4) / spacing_mm[0] * (warp[0] + 1j * warp[1])
    if rng.random() < 0.45:
        # Stretched anatomy has the long straight vessels, fascia and bone that a scan of the prostate lacks.
        offsets = offsets * np.exp(2j * np.pi * rng.random())
        offsets = offsets.real / log_uniform(rng, 1.1, 3.2) + 1j * offsets.imag * rng.uniform(1, 1.3)
    room = np.maximum(np.array([columns, rows]) / 2 - 0.5 * step * shape[1], 0)
    places = turn * offsets + complex(*(np.array([columns, rows]) / 2 + room * rng.uniform(-1, 1, 2)))
    x, y = fold(places.real.ravel(), columns), fold(places.imag.ravel(), rows)

    stride = (
        spacing_mm[2] / background.slice_mm * log_uniform(rng, *((0.8, 1.25) if rng.random() < 0.88 else (0.4, 0.7)))
    )
    stride = min(stride, (slices - 1) / max(shape[0] - 1, 1))
    z = rng.uniform(0, max(slices - 1 - stride * (shape[0] - 1), 0)) + stride * np.arange(shape[0])
    if 0.7 < stride < 1.4 and shape[0] <= slices and rng.random() < 0.8:
        # Whole slices, since interpolated ones are smoother than any real scan.
        stride, z = 1.0, rng.integers(slices - shape[0] + 1) + np.arange(shape[0])
    weights = np.maximum(1 - np.abs(z[:, None] - np.arange(slices)) / max(stride * 0.75, 0.75), 0)
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)[:: rng.choice([-1, 1])]

    source = background.voxels.reshape(-1, slices)
    corner = y.astype(int) * columns + x.astype(int)
    right, down = (x % 1).astype(np.float32), (y % 1).astype(np.float32)
    a, b, c, d = (weights @ source.take(corner + shift, 0).T for shift in (0, 1, columns, columns + 1))
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return (upper + (lower - upper) * down).reshape(shape)


def fold(index: Array, size: int) -> Array:
    last = size - 1.001
    return last - np.abs(last - np.abs(index) % (2 * last))


def change_contrast(image: Array, rng: Generator) -> Array:
    """The same anatomy in a random contrast, as another sequence might show it. Air stays dark."""
    levels = np.linspace(0, 2, 512)
    if rng.random() < 0.22:
        curve = np.interp(levels, [0, 0.06, 0.2, 0.4, 0.7, 1.1, 2], [0, 0.06, *rng.uniform(0.15, 1, 5)])
    else:
        curve = levels ** log_uniform(rng, 0.55, 1.4)
    changed = curve.astype(np.float32)[(np.minimum(image, 2) * 255.5).astype(np.intp)]
    if rng.random() < 0.28:
        # Where fat and water are out of phase they cancel, and draw a dark line around the organs.
        fat = np.clip((image - rng.uniform(0.4, 0.65)) * 6 + 0.5, 0, 1)
        cancelled = np.abs(ndimage.uniform_filter(2 * fat - 1, (1, 2, 2)))
        changed *= 1 - rng.uniform(0.4, 0.9) * (1 - cancelled)
    return changed
