"""The neo-Hookean law W = C1 (J^(-2/3) I1 - 3) + (J - 1)^2 / D1, per unit shear modulus."""

from typing import NamedTuple

import numpy as np

from needlekit.arrays import Array

POISSON_RATIO = 0.49


def shear_modulus_kpa(modulus_kpa: float) -> float:
    return modulus_kpa / (2 * (1 + POISSON_RATIO))


def bulk_over_shear(poisson_ratio: float = POISSON_RATIO) -> float:
    return 2 * (1 + poisson_ratio) / (3 * (1 - 2 * poisson_ratio))


class Energy(NamedTuple):
    """An energy density, and its derivatives by the invariants i = F:F and j = det F."""

    w: Array
    i: Array
    j: Array
    ii: Array
    ij: Array
    jj: Array


def isochoric(i: Array, j: Array) -> Energy:
    by_i = 0.5 / np.cbrt(j * j)
    by_ij = -2 / 3 * by_i / j
    return Energy(by_i * i - 1.5, by_i, by_ij * i, np.zeros_like(i), by_ij, -5 / 3 * by_ij * i / j)


def stiffened(i: Array, j: Array, stiffening: float) -> Energy:
    """The isochoric energy w, plus `stiffening` times its square (Yeoh's second term)."""
    base = isochoric(i, j)
    slope, bend = 1 + 2 * stiffening * base.w, 2 * stiffening
    return Energy(
        base.w * (1 + stiffening * base.w),
        slope * base.i,
        slope * base.j,
        bend * base.i**2,
        slope * base.ij + bend * base.i * base.j,
        slope * base.jj + bend * base.j**2,
    )


def plane_stress(i: Array, j: Array) -> Energy:
    """The whole law by the in-plane invariants, with the thickness stretch that leaves no stress across the sheet."""
    bulk = bulk_over_shear()
    stretch = 1 / j
    for iteration in range(5):
        volume = j * stretch
        full = isochoric(i + stretch**2, volume)
        by_j, by_jj = full.j + bulk * (volume - 1), full.jj + bulk
        curvature = 2 * full.i + 4 * stretch * j * full.ij + j * j * by_jj
        step = (2 * stretch * full.i + j * by_j) / curvature
        if iteration == 4 or np.abs(step).max() < 1e-7:
            break
        stretch = stretch - step
    with_i = j * full.ij
    with_j = by_j + 2 * stretch**2 * full.ij + volume * by_jj
    return Energy(
        full.w + bulk / 2 * (volume - 1) ** 2,
        full.i,
        stretch * by_j,
        -(with_i**2) / curvature,
        stretch * full.ij - with_i * with_j / curvature,
        stretch**2 * by_jj - with_j**2 / curvature,
    )


def mixed_stiffness(share: Array, contrast: float, constraint: float) -> Array:
    """The stiffness of an element of which the nodule fills `share` (Hashin and Shtrikman's lower bound).

    Unlike a plain mean, it is right for a nodule smaller than the element, and does not let a rigid one grow.
    """
    return 1 + share * (contrast - 1) / (1 + (1 - share) * constraint * (contrast - 1))
