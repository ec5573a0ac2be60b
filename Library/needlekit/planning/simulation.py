"""Draws many insertions along one intended line."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, Bundle
from needlekit.arrays import GOLDEN_ANGLE_RAD, Array, Progress, no_progress
from needlekit.deflection import engines
from needlekit.deflection.needle import step_depths_mm
from needlekit.deflection.sampling import ChainDiagnostics, draw_moduli, stream
from needlekit.planning.settings import ANGLE_DEGREES_OF_FREEDOM, PlanSettings


@dataclass(frozen=True, eq=False)
class Deviations:
    """What differs between insertions, but for the tissue. Each is [2, sample], along the frame's x and y."""

    offsets_mm: Array
    slopes: Array
    pushes: Array
    """Which way the needle bends, and how far as a share of what the beam model gives."""

    def __getitem__(self, batch: slice) -> "Deviations":
        return Deviations(self.offsets_mm[:, batch], self.slopes[:, batch], self.pushes[:, batch])

    def lines_mm(self, depths_mm: Array) -> Array:
        """[2, step, sample]: where each needle would go if it did not bend."""
        lines = self.slopes[:, None] * depths_mm.astype(np.float32)[:, None]
        lines += self.offsets_mm[:, None]
        return lines

    def paths_mm(self, depths_mm: Array, shape_mm: Array) -> Array:
        """[2, step, sample], given the bending in each bevel's own axes."""
        paths = self.lines_mm(depths_mm)
        push_x, push_y = self.pushes
        for bending, (x, y) in zip(shape_mm, [(push_x, push_y), (-push_y, push_x)], strict=False):
            paths[0] += bending * x
            paths[1] += bending * y
        return paths


def bevel_effects(settings: PlanSettings, count: int) -> tuple[Array, float]:
    """The share of the beam's bending that goes where the bevel points, and the spread of the rest along each axis.

    In patients the bevel has not been found to steer as it does in phantoms. So it is as likely to have no effect as
    to have any up to the model's, and the needle bends just as much, but in any direction.
    """
    if settings.tissues.scenario != "patient":
        return np.ones(count), 0.0
    effects = stream(settings.seed, "bevel effect").uniform(-1, 1, count).clip(0)
    return effects, math.sqrt((1 - np.mean(effects**2)) / 2)


def draw_deviations(settings: PlanSettings) -> Deviations:
    samples, entry = settings.samples, settings.entry
    rng = stream(settings.seed, "entry")
    offsets_mm = entry.offset_sd_mm * rng.standard_normal((2, samples))
    tails = np.sqrt(ANGLE_DEGREES_OF_FREEDOM / rng.chisquare(ANGLE_DEGREES_OF_FREEDOM, samples))
    slopes = math.radians(entry.angle_scale_deg) * tails * rng.standard_normal((2, samples))
    if settings.bevel_direction_deg is None:
        bevels_rad = np.arange(samples) * GOLDEN_ANGLE_RAD
    else:
        bevels_rad = np.full(samples, math.radians(settings.bevel_direction_deg))
    effects, stray_sd = bevel_effects(settings, samples)
    pushes = effects * np.stack([np.cos(bevels_rad), np.sin(bevels_rad)]) + stray_sd * rng.standard_normal((2, samples))
    return Deviations(*(part.astype(np.float32) for part in (offsets_mm, slopes, pushes)))


@dataclass(frozen=True, eq=False)
class Draws:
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


def draw_insertions(
    anatomy: Anatomy, entry_ras: Array, direction: Array, depth_mm: float, settings: PlanSettings
) -> Draws:
    line = Bundle.straight(entry_ras, direction, step_depths_mm(depth_mm))
    deviations = draw_deviations(settings)
    midpoints_mm = line.depths_mm - line.depths_mm[0] / 2
    tissue = np.hstack(
        [
            anatomy.tissue_along(
                replace(line, depths_mm=midpoints_mm, offsets_mm=deviations[batch].lines_mm(midpoints_mm))
            )
            for batch in engines.batches(settings.samples)
        ]
    )
    # Only tissues that some needle meets are drawn. Every tissue after the first step starts with a change.
    met = np.union1d(tissue[0], tissue[1:][tissue[1:] != tissue[:-1]])
    row_of = np.zeros(len(anatomy.tissue_names), tissue.dtype)
    row_of[met] = np.arange(len(met))
    names = [anatomy.tissue_names[index] for index in met]
    # A needle that meets bone is stopped afterwards. One whose line meets it, but which bends clear, is beside it.
    priors = {name: settings.tissues[UNSEGMENTED if settings.tissues[name].is_bone else name].prior for name in names}
    moduli, diagnostics = draw_moduli(
        priors, settings.samples, settings.tissues.correlation, settings.seed, settings.sampler
    )
    for rows in tissue:
        rows[:] = row_of.take(rows)
    return Draws(line, deviations, tissue, moduli.astype(np.float32), diagnostics)


def bend_insertions(
    draws: Draws, settings: PlanSettings, progress: Progress = no_progress
) -> Iterator[tuple[slice, Bundle, Array]]:
    """For each batch of samples: the needles as they finally lie, and which of them are too steep for the theory."""
    depths_mm = draws.line.depths_mm
    for batch in engines.batches(settings.samples):
        progress(batch.start / settings.samples, "Simulating insertions")
        moduli = draws.moduli_along_kpa(batch)
        shape_mm = engines.bend(settings.engine, moduli, float(depths_mm[-1]), settings.mechanics, progress).shape_mm
        needles = replace(draws.line, offsets_mm=draws.deviations[batch].paths_mm(depths_mm, shape_mm))
        yield batch, needles, engines.too_steep(shape_mm, depths_mm[0])
