"""One way to call the three engines, with what the user should know about each answer."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection import exact, ffnn, reference
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.sampling import ChainDiagnostics
from needlekit.errors import InputError, check_range

Engine = Literal["exact", "ffnn", "pynite"]

DEFAULT_SAMPLES: dict[Engine, int] = {"exact": 10_000, "ffnn": 10_000, "pynite": 40}
MAX_SAMPLES: dict[Engine, int] = {"exact": 200_000, "ffnn": 200_000, "pynite": 1_000}
BATCH_SAMPLES = 10_000
"""How many insertions are solved at once. This bounds the memory and keeps a step's arrays in the processor's cache."""

CHECKED_SAMPLES = 200

LINEAR_SLOPE = 0.25
"""At this slope, linear beam theory overstates the curvature by a tenth."""


def check_sampling(engine: Engine, samples: int) -> None:
    if engine not in get_args(Engine):
        raise InputError(f"The engine must be exact, ffnn or pynite, not {engine}.")
    check_range(f"The number of samples for the {engine} engine", samples, 1, MAX_SAMPLES[engine])


def batches(samples: int) -> list[slice]:
    return [slice(start, min(start + BATCH_SAMPLES, samples)) for start in range(0, samples, BATCH_SAMPLES)]


def bend(
    engine: Engine,
    moduli_kpa: Array,
    depth_mm: float,
    mechanics: Mechanics,
    progress: Progress = no_progress,
    needs_track: bool = False,
) -> exact.BeamSolution:
    """Bend needles by one engine. Unless `needs_track`, the network skips the tip's earlier positions, to save time."""
    if engine == "exact":
        return exact.insert(moduli_kpa, depth_mm, mechanics)
    if engine == "pynite":
        return reference.insert(moduli_kpa, depth_mm, mechanics, progress)
    shape_mm = ffnn.shipped().shape_mm(moduli_kpa, depth_mm, mechanics)
    track_mm = ffnn.shipped().track_mm(moduli_kpa, depth_mm, mechanics) if needs_track else shape_mm[:, -1:]
    return exact.BeamSolution(track_mm, shape_mm)


def quantiles(values: Array, levels: Sequence[float]) -> Array:
    """[level, ...] over the last axis, which is sorted in place: that is several times faster than `np.quantile`."""
    values.sort(axis=-1)
    ranks = np.ceil(np.multiply(levels, values.shape[-1]) - 1e-9).astype(int) - 1
    return np.moveaxis(values[..., ranks], -1, 0).astype(float)


def too_steep(shape_mm: Array, step_mm: float) -> Array:
    """Which samples bend past linear beam theory."""
    stride = min(4, shape_mm.shape[1])
    rises = np.diff(shape_mm[:, ::-stride], axis=1)
    return np.any(np.sum(rises**2, axis=0) > (LINEAR_SLOPE * stride * step_mm) ** 2, axis=0)


def reliability_warnings(steep_share: float, samples: int | None, diagnostics: ChainDiagnostics | None) -> list[str]:
    warnings = []
    # A smaller share would lie outside the 95% band anyway.
    if steep_share > 0.025:
        warnings.append(
            f"In {steep_share:.0%} of insertions the slope passes {LINEAR_SLOPE}, which is too large for linear beam"
            " theory: the largest offsets are rough."
        )
    if samples and samples < 400:
        warnings.append(f"With only {samples} samples, the 95% limits are rough and tend to be too narrow.")
    if diagnostics and not diagnostics.converged:
        warnings.append(str(diagnostics))
    return warnings


def describe_method(
    engine: Engine,
    draws_kpa: Array,
    moduli_along_kpa: Callable[[slice], Array],
    depth_mm: float,
    mechanics: Mechanics,
    diagnostics: ChainDiagnostics | None,
) -> str:
    """How the answer was computed. The network's error is measured on the very insertions that it was given."""
    samples = draws_kpa.shape[1]
    name = {"exact": "the exact solver", "ffnn": "the Fourier feature network", "pynite": "PyNite"}[engine]
    sentences = [f"{samples:,} simulated insertion{'s' * (samples > 1)}, by {name}."]
    if engine == "ffnn":
        errors_mm = ffnn.shipped().tip_errors_mm(moduli_along_kpa(slice(CHECKED_SAMPLES)), depth_mm, mechanics)
        sentences.append(
            f"Checked on {len(errors_mm)} of them, its tip is {errors_mm.mean():.2f} mm from the exact solver's on"
            f" average, and {errors_mm.max():.2f} mm at worst."
        )
        if draws_kpa.max() > ffnn.MAX_MODULUS_KPA:
            sentences.append(f"Paths through tissue past its {ffnn.MAX_MODULUS_KPA:g} kPa were solved exactly.")
    if diagnostics:
        sentences.append(str(diagnostics))
    return " ".join(sentences)
