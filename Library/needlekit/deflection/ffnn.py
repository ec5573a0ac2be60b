"""The Fourier feature network that stands in for the beam solver."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from needlekit.arrays import Array
from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics, Needle, step_depths_mm
from needlekit.errors import InputError
from needlekit.files import replacing

SHIPPED_WEIGHTS = Path(__file__).with_name("ffnn.npz")
FORMAT_VERSION = 1

MAX_DEPTH_MM = 170.0
MAX_GAP_MM = 60.0
MAX_MODULUS_KPA = 800.0

SLABS = 24
SHAPE_TERMS = 10
HIDDEN_LAYERS = 4


@functools.lru_cache(maxsize=256)
def slab_weights(steps: int) -> Array:
    """[slab, step]: overlapping averages of the tissue, thinnest at the tip, where it matters most."""
    centres = (steps - 1) * np.linspace(0, 1, SLABS) ** 1.7
    centres = np.maximum(centres, np.minimum(np.arange(SLABS), steps - 1)) + 1e-6 * np.arange(SLABS)
    behind_tip = np.arange(steps)[::-1]
    weights = np.array([np.interp(behind_tip, centres, row) for row in np.eye(SLABS)])
    weights[weights.sum(axis=1) < 0.5, 0] = 1
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def features(moduli_kpa: Array, depth_mm: float, gap_mm: float) -> Array:
    """[sample, feature]. A spring's pull grows as the modulus squared, so a slab's spread is a feature too."""
    steps, samples = moduli_kpa.shape
    moduli = moduli_kpa.astype(np.float32) / 100
    mean = slab_weights(steps) @ moduli
    root_mean_square = np.sqrt(slab_weights(steps) @ moduli**2)
    root = np.sqrt(mean)
    lengths = [depth_mm / 50 - 1.5, np.log(depth_mm + 1) - 4, gap_mm / 20 - 1, np.log(gap_mm + depth_mm + 1) - 4]
    rows = [
        2 * root - 1.6,
        8 * (np.sqrt(root_mean_square) - root),
        0.7 * np.log(mean[::3] + 0.01) + 0.5,
        np.broadcast_to(np.array(lengths, np.float32)[:, None], (len(lengths), samples)),
    ]
    return np.concatenate(rows).T


def shape_basis(fractions: Array) -> Array:
    """[term, point] at fractions of the depth. All terms but the first are zero at the tip."""
    polynomials = chebyshev.chebvander(2 * fractions - 1, SHAPE_TERMS - 2).T
    return np.vstack([fractions**2, (1 - fractions) * polynomials]).astype(np.float32)


def forward(weights: Mapping[str, Any], inputs: Any, arrays: ModuleType = np) -> Any:
    """The coefficients of `shape_basis`. `arrays` is numpy to predict, and torch to train."""
    phases = inputs @ weights["frequencies"]
    hidden = arrays.concatenate([inputs, arrays.sin(phases), arrays.cos(phases)], axis=1)
    for layer in range(HIDDEN_LAYERS):
        summed = hidden @ weights[f"weight{layer}"] + weights[f"bias{layer}"]
        activated = summed * arrays.tanh(summed) + summed
        hidden = hidden + activated if layer else activated
    outputs = hidden @ weights["weight_out"] + weights["bias_out"]
    return outputs[:, 1:] * arrays.exp(outputs[:, :1])


@dataclass(frozen=True, eq=False)
class Network:
    weights: Mapping[str, Array]

    def shape_mm(self, moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Array:
        basis = shape_basis(step_depths_mm(1.0, len(moduli_kpa)))
        shape = (basis.T @ self._coefficients(moduli_kpa, depth_mm, mechanics).T)[None]
        if (stiff := moduli_kpa.max(axis=0) > MAX_MODULUS_KPA).any():
            shape[..., stiff] = exact.insert(moduli_kpa[:, stiff], depth_mm, mechanics).shape_mm
        return shape

    def track_mm(self, moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Array:
        check_trained_for(depth_mm, mechanics)
        depths_mm = step_depths_mm(depth_mm, len(moduli_kpa))
        tips = [self._coefficients(moduli_kpa[: step + 1], at, mechanics)[:, 0] for step, at in enumerate(depths_mm)]
        track = np.array([tips])
        if (stiff := moduli_kpa.max(axis=0) > MAX_MODULUS_KPA).any():
            track[..., stiff] = exact.insert(moduli_kpa[:, stiff], depth_mm, mechanics).track_mm
        return track

    def _coefficients(self, moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Array:
        check_trained_for(depth_mm, mechanics)
        inputs = features(np.minimum(moduli_kpa, MAX_MODULUS_KPA), depth_mm, mechanics.gap_mm)
        # Blocks that fit the processor's cache.
        return np.concatenate([forward(self.weights, inputs[at : at + 512]) for at in range(0, len(inputs), 512)])

    def tip_errors_mm(self, moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Array:
        truth_mm = exact.insert(moduli_kpa, depth_mm, mechanics).shape_mm[0, -1]
        return np.abs(self.shape_mm(moduli_kpa, depth_mm, mechanics)[0, -1] - truth_mm)

    def save(self, path: Path) -> None:
        stored: dict[str, Any] = {"version": FORMAT_VERSION, **self.weights}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **stored)

    @classmethod
    def load(cls, path: Path) -> "Network":
        with np.load(path) as stored:
            weights = dict(stored)
        if weights.pop("version", None) != FORMAT_VERSION:
            raise InputError(f"{path.name} is not a deflection network of format version {FORMAT_VERSION}.")
        return cls(weights)


@functools.cache
def shipped() -> Network:
    return Network.load(SHIPPED_WEIGHTS)


def check_trained_for(depth_mm: float, mechanics: Mechanics) -> None:
    limits = {
        "another needle than the paper's": replace(mechanics.needle, length_mm=Needle.length_mm) != Needle(),
        "the printed force law": mechanics.force_law != "squared",
        "a turn of the bevel": mechanics.turn_deg != 0,
        f"a depth over {MAX_DEPTH_MM:g} mm": depth_mm > MAX_DEPTH_MM + 1e-6,
        f"a gap over {MAX_GAP_MM:g} mm": mechanics.gap_mm > MAX_GAP_MM,
    }
    if passed := [limit for limit, is_passed in limits.items() if is_passed]:
        raise InputError(f"The ffnn engine was not trained on {' or '.join(passed)}. Use the exact engine.")
