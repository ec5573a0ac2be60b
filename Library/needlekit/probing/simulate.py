"""Forces for known nodules, to try the methods on and to plan a probing pattern."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.probing import prior
from needlekit.probing.forward import HalfSpace
from needlekit.probing.likelihood import patch_covariance
from needlekit.probing.measurements import MAX_POINTS, Measurements

EXAMPLE_NODULES = ((-7.0, 4.0, 3.0, 12.0, 3.0),)


def grid_points(columns: int, rows: int, spacing_mm: float) -> Array:
    """Centred on zero, row by row."""
    check_range("The spacing", spacing_mm, 0.5, 30, "mm")
    if min(columns, rows) < 1 or columns * rows > MAX_POINTS:
        raise InputError(f"The grid must have from 1 to {MAX_POINTS} points, not {columns} by {rows}.")
    x, y = np.meshgrid(np.arange(columns) - (columns - 1) / 2, np.arange(rows) - (rows - 1) / 2)
    return spacing_mm * np.column_stack([x.ravel(), y.ravel()])


def disturbance(points_mm: Array, noise: float, trend: float, random: np.random.Generator) -> Array:
    """A factor on each force: noise, and a random tilt and bow that each reach about `trend` at the edge."""
    x, y = ((points_mm - points_mm.mean(0)) / np.maximum(np.ptp(points_mm, axis=0) / 2, 1e-9)).T
    smooth = random.normal(0, trend, 5) @ np.array([x, y, x * x / 2, y * y / 2, x * y / 2])
    return np.exp(smooth + random.normal(0, noise, len(x)))


def simulate(
    points_mm: Array,
    nodules: ArrayLike = EXAMPLE_NODULES,
    probe_diameter_mm: float = 2.0,
    indentation_mm: float = 8.0,
    modulus_kpa: float = 17.0,
    noise: float = 0.01,
    trend: float = 0.05,
    seed: int = 0,
    patches: float = 0.0,
) -> Measurements:
    """Forces from the 3D table. Each nodule is x, y, depth of its top, diameter and contrast.

    `noise`, `trend` and `patches` are shares of the force. Patches are stiffer and softer tissue, about 10 mm across.
    """
    spheres = np.asarray(nodules, dtype=float).reshape(-1, 5)
    for x_mm, y_mm, depth_mm, diameter_mm, contrast in spheres:
        check_range("A nodule's distance from the origin", np.hypot(x_mm, y_mm), 0, 1000, "mm")
        check_range("A nodule's depth", depth_mm, HalfSpace.shallowest_mm, prior.DEEPEST_MM, "mm")
        check_range("A nodule's diameter", diameter_mm, *prior.DIAMETERS_MM, "mm")
        check_range("A nodule's contrast", contrast, *prior.CONTRASTS)
    check_range("The probe's diameter", probe_diameter_mm, 0.1, 50, "mm")
    check_range("The modulus", modulus_kpa, 0.1, 1e4, "kPa")
    check_range("The noise, in percent,", 100 * noise, 0, 50)
    check_range("The trend, in percent,", 100 * trend, 0, 50)
    check_range("The patches, in percent,", 100 * patches, 0, 50)
    check_range("The seed", seed, 0)
    model = HalfSpace(points_mm, probe_diameter_mm, indentation_mm)
    rise = model.rise(spheres).sum(0, dtype=float) if len(spheres) else 0.0
    forces = modulus_kpa * model.force_n_per_kpa * np.exp(rise)
    factors = disturbance(points_mm, noise, trend, random := np.random.default_rng(seed))
    if patches:
        root = np.linalg.cholesky(patch_covariance(cdist(points_mm, points_mm)) + 1e-9 * np.eye(len(points_mm)))
        factors *= np.exp(patches * root @ random.standard_normal(len(points_mm)))
    return Measurements(points_mm, forces * factors, indentation_mm, probe_diameter_mm)


def as_columns(made: Measurements) -> dict[str, Array]:
    return {
        "x_mm": made.points_mm[:, 0],
        "y_mm": made.points_mm[:, 1],
        "probe_diameter_mm": np.full(len(made.forces_n), made.probe_diameter_mm),
        "indentation_mm": np.full(len(made.forces_n), made.indentation_mm),
        "force_n": np.array([float(f"{force:.5g}") for force in made.forces_n]),
    }


def example_columns() -> dict[str, Array]:
    """One nodule under 63 points."""
    return as_columns(simulate(grid_points(9, 7, 4.0)))
