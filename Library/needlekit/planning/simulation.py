"""Draws many insertions along one intended line, and finds what each touches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, Bundle
from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection import engines
from needlekit.deflection.needle import step_depths_mm
from needlekit.deflection.sampling import ChainDiagnostics, draw_moduli, stream
from needlekit.planning.settings import ANGLE_DEGREES_OF_FREEDOM, PlanSettings

GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))
FLAG_BITS = 64


@dataclass(frozen=True, eq=False)
class Deviations:
    """What differs between insertions, but for the tissue. Each is [2, sample], along the frame's x and y."""

    offsets_mm: Array
    slopes: Array
    pushes: Array
    """The unit direction in which the bevel first pushes."""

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
    pushes = np.stack([np.cos(bevels_rad), np.sin(bevels_rad)])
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


def first_contacts(
    anatomy: Anatomy, needles: Bundle, structures: Mapping[str, Sequence[str]], radius_mm: float
) -> dict[str, Array]:
    """For each structure that has segments, the step at which each needle first touches it, or the number of steps.

    The points tested wind round the needle's surface, which counts its thickness at the cost of a centre line.
    """
    assessed = [structure for structure, names in structures.items() if names]
    if not assessed:
        return {}
    steps, samples = needles.offsets_mm.shape[1:]
    turns_rad = np.arange(steps)[:, None] * GOLDEN_ANGLE_RAD
    winding_mm = (radius_mm * np.stack([np.cos(turns_rad), np.sin(turns_rad)])).astype(np.float32)
    surface = replace(needles, offsets_mm=needles.offsets_mm + winding_mm)
    contacts = {}
    for start in range(0, len(assessed), FLAG_BITS):
        bits = {structure: 1 << bit for bit, structure in enumerate(assessed[start : start + FLAG_BITS])}
        flags = anatomy.flags_along(surface, {name: bits[each] for each in bits for name in structures[each]})
        touched = np.bitwise_or.reduce(flags, axis=0)
        for structure, bit in bits.items():
            touching = np.flatnonzero(touched & bit)
            contacts[structure] = np.full(samples, steps)
            contacts[structure][touching] = np.argmax(flags[:, touching] & bit > 0, axis=0)
    return contacts
