"""The forecast for one line and a patient's first needle, with any of the three engines."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import GOLDEN_ANGLE_RAD, Array, Progress, no_progress
from needlekit.deflection import engines
from needlekit.deflection.needle import step_depths_mm
from needlekit.deflection.sampling import ChainDiagnostics, draw_moduli, stream
from needlekit.planning.forecast.conditions import Conditions
from needlekit.planning.forecast.error_model import SHAPES, Sharing, shapes_mm
from needlekit.planning.forecast.posterior import Posterior
from needlekit.planning.lines import GuideLine
from needlekit.planning.settings import PlanSettings


@dataclass(frozen=True, eq=False)
class Deviations:
    """What differs between simulated insertions, apart from the tissue. A first axis of 2 is the frame's x and y."""

    weights: Array
    """[2, shape, sample]"""
    pushes: Array
    """[2, sample]: which way the bevel bends the needle, and how far as a share of what the beam model gives."""
    steady_mm: Callable[[Array], Array]
    """The site's steady deflection at some depths past the skin, as complex numbers."""

    def __getitem__(self, batch: slice) -> "Deviations":
        return Deviations(self.weights[..., batch], self.pushes[:, batch], self.steady_mm)

    def unbent_mm(self, depths_mm: Array) -> Array:
        """[2, step, sample]: where each needle would go if its bevel did not bend it."""
        offsets_mm, steady_mm = shapes_mm(depths_mm).astype(np.float32) @ self.weights, self.steady_mm(depths_mm)
        if steady_mm.any():
            offsets_mm += np.array([steady_mm.real, steady_mm.imag], np.float32)[..., None]
        return offsets_mm

    def paths_mm(self, depths_mm: Array, shape_mm: Array) -> Array:
        """[2, step, sample], given the bending in each bevel's own axes."""
        paths = self.unbent_mm(depths_mm)
        push_x, push_y = self.pushes
        for bending, (x, y) in zip(shape_mm, [(push_x, push_y), (-push_y, push_x)], strict=False):
            paths[0] += bending * x
            paths[1] += bending * y
        return paths


def draw_deviations(conditions: Conditions, line: GuideLine, depth_mm: float) -> Deviations:
    settings, model, skin_mm = conditions.settings, conditions.model, conditions.skin_mm
    samples, passage = settings.samples, conditions.passage(line, skin_mm + depth_mm)
    # The share that repeats makes no difference to a patient's first needle.
    posterior = Posterior(model, Sharing(0.0), conditions.skins_mm, conditions.pose_sds)
    normals = stream(settings.seed, "entry").standard_normal((2, samples, 2 * SHAPES)).view(complex)
    weights = posterior.draws(samples, line.exit_ras, passage).weights(*normals).T
    if settings.bevel_direction_deg is None:
        bevels_rad = np.arange(samples) * GOLDEN_ANGLE_RAD
    else:
        bevels_rad = np.full(samples, math.radians(settings.bevel_direction_deg))
    effects = model.draw_bevel_effects(samples, stream(settings.seed, "bevel effect"))
    return Deviations(
        np.array([weights.real, weights.imag], np.float32),
        np.array(effects * [np.cos(bevels_rad), np.sin(bevels_rad)], np.float32),
        lambda depths_mm: model.steady_mm(passage, skin_mm + depths_mm, skin_mm),
    )


@dataclass(frozen=True, eq=False)
class InsertionDraws:
    """The inputs of every insertion. Each needle meets the tissues on its own entry line."""

    line: Bundle
    deviations: Deviations
    tissue: Array
    """[step, sample]: rows of `moduli_kpa`."""
    moduli_kpa: Array
    """[tissue, sample]"""
    diagnostics: ChainDiagnostics | None

    def moduli_along_kpa(self, batch: slice) -> Array:
        tissue, moduli = self.tissue[:, batch], np.ascontiguousarray(self.moduli_kpa[:, batch])
        along = np.empty(tissue.shape, np.float32)
        columns = np.arange(tissue.shape[1])
        for step, rows in enumerate(tissue):
            moduli.take(rows.astype(np.intp) * len(columns) + columns, out=along[step], mode="clip")
        return along


def draw_insertions(conditions: Conditions, skin_ras: Array, direction: Array, depth_mm: float) -> InsertionDraws:
    anatomy, settings = conditions.anatomy, conditions.settings
    line = Bundle.straight(skin_ras, direction, step_depths_mm(depth_mm))
    from_guide = GuideLine("", skin_ras - conditions.skin_mm * line.frame[2], line.frame[2], 0.0)
    deviations = draw_deviations(conditions, from_guide, depth_mm)
    midpoints_mm = line.depths_mm - line.depths_mm[0] / 2
    tissue = np.hstack(
        [
            anatomy.tissue_along(
                replace(line, depths_mm=midpoints_mm, offsets_mm=deviations[batch].unbent_mm(midpoints_mm))
            )
            for batch in engines.batches(settings.samples)
        ]
    )
    # Stiffness is drawn only for the tissues that some needle meets. Looking only where the tissue changes is faster.
    met = np.union1d(tissue[0], tissue[1:][tissue[1:] != tissue[:-1]])
    row_of = np.zeros(len(anatomy.tissue_names), tissue.dtype)
    row_of[met] = np.arange(len(met))
    names = [anatomy.tissue_names[index] for index in met]
    priors = {name: conditions.priors[name] for name in names}
    moduli, diagnostics = draw_moduli(
        priors, settings.samples, settings.tissues.correlation, settings.seed, settings.sampler
    )
    for rows in tissue:
        rows[:] = row_of.take(rows)
    return InsertionDraws(line, deviations, tissue, moduli.astype(np.float32), diagnostics)


def bend_insertions(
    draws: InsertionDraws, settings: PlanSettings, progress: Progress = no_progress
) -> Iterator[tuple[slice, Bundle, Array]]:
    """For each batch of samples: the needles as they finally lie, and which of them are too steep for the theory."""
    depths_mm = draws.line.depths_mm
    for batch in engines.batches(settings.samples):
        progress(batch.start / settings.samples, "Simulating insertions")
        moduli = draws.moduli_along_kpa(batch)
        shape_mm = engines.bend(settings.engine, moduli, float(depths_mm[-1]), settings.mechanics, progress).shape_mm
        needles = replace(draws.line, offsets_mm=draws.deviations[batch].paths_mm(depths_mm, shape_mm))
        yield batch, needles, engines.too_steep(shape_mm, depths_mm[0])
