"""The paper's setting: the bevel alone, through flat layers of uncertain stiffness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection import engines
from needlekit.deflection.engines import Engine
from needlekit.deflection.needle import Mechanics, step_depths_mm
from needlekit.deflection.priors import Prior
from needlekit.deflection.sampling import ChainDiagnostics, Sampler, draw_moduli
from needlekit.errors import check_range
from needlekit.threads import one_blas_thread

MAX_LAYERS = 400


@dataclass(frozen=True)
class Layer:
    thickness_mm: float
    prior: Prior

    def __post_init__(self) -> None:
        check_range("A layer's thickness", self.thickness_mm, 0.1, unit="mm")


@dataclass(frozen=True)
class Deflection:
    """The tip's offset at each depth, along the bevel's first push, with its central 95% interval."""

    depth_mm: Array
    mean_mm: Array
    lower_mm: Array
    upper_mm: Array
    across_mm: Array
    """The mean offset at right angles to that, which only a turn of the bevel makes."""
    method: str
    warnings: list[str]
    diagnostics: ChainDiagnostics | None


@one_blas_thread
def deflect(
    layers: Sequence[Layer],
    mechanics: Mechanics | None = None,
    *,
    engine: Engine = "exact",
    sampler: Sampler = "direct",
    samples: int | None = None,
    correlation: float = 0.0,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Deflection:
    mechanics = mechanics or Mechanics()
    samples = engines.DEFAULT_SAMPLES.get(engine, 1) if samples is None else samples
    engines.check_sampling(engine, samples)
    check_range("The number of layers", len(layers), 1, MAX_LAYERS)
    edges_mm = np.cumsum([0, *(layer.thickness_mm for layer in layers)])
    depth_mm = float(edges_mm[-1])
    mechanics.check_reach(depth_mm)
    is_certain = all(layer.prior.is_fixed for layer in layers)
    samples = 1 if is_certain else samples

    depths_mm = step_depths_mm(depth_mm)
    step_mm = depths_mm[0]
    # A step that straddles a boundary takes each layer by its share, so no thin layer is lost.
    covered_mm = np.clip(np.append(0, depths_mm)[:, None], edges_mm[:-1], edges_mm[1:])
    shares = (np.diff(covered_mm, axis=0) / step_mm).astype(np.float32)
    priors = {str(index): layer.prior for index, layer in enumerate(layers)}
    draws, diagnostics = draw_moduli(priors, samples, correlation, seed, sampler)

    def moduli_along_kpa(batch: slice) -> Array:
        return shares @ draws[:, batch].astype(np.float32)

    along_mm = np.empty((len(depths_mm), samples), np.float32)
    across_mm = np.zeros(len(depths_mm))
    steep = 0
    for batch in engines.batches(samples):
        bent = engines.bend(engine, moduli_along_kpa(batch), depth_mm, mechanics, progress, True)
        along_mm[:, batch] = bent.track_mm[0]
        across_mm += bent.track_mm[1:].sum(axis=(0, 2)) / samples
        steep += int(engines.too_steep(bent.shape_mm, step_mm).sum())
    mean_mm = along_mm.mean(axis=1, dtype=float)
    lower_mm, upper_mm = engines.quantiles(along_mm, [0.025, 0.975])
    warnings = engines.reliability_warnings(steep / samples, None if is_certain else samples, diagnostics)
    method = engines.describe_method(engine, draws, moduli_along_kpa, depth_mm, mechanics, diagnostics)
    return Deflection(depths_mm, mean_mm, lower_mm, upper_mm, across_mm, method, warnings, diagnostics)
