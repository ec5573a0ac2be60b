"""The forecast for one patient, given his needles so far, along any line."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import GOLDEN_ANGLE_RAD, Array
from needlekit.deflection import engines
from needlekit.deflection.sampling import draw_moduli, stream
from needlekit.planning.forecast.conditions import Conditions, as_complex, at_distances, bend_through_air, place_of
from needlekit.planning.forecast.error_model import SHAPES, even_normals, shapes_mm
from needlekit.planning.forecast.posterior import MeasuredPath, Posterior
from needlekit.planning.lines import GuideLine
from needlekit.procedure.case import Case, SeenNeedle

PARTICLES = 1000
PATIENTS, INSERTIONS = 512, 8
ANY_PUSHES = np.exp(1j * GOLDEN_ANGLE_RAD * np.arange(INSERTIONS * PATIENTS).reshape(INSERTIONS, -1)).astype(
    "complex64"
)


def push(bevel_deg: float) -> complex:
    """The direction in which the bevel pushes, in a line's own axes."""
    return cmath.exp(1j * math.radians(bevel_deg))


class Belief:
    def __init__(self, case: Case) -> None:
        self.case, self.conditions = case, case.conditions
        self.steep_share = 0.0
        """The greatest share of needles, in what was predicted so far, that bend past linear beam theory."""
        conditions, tissues, seed = self.conditions, case.settings.tissues, case.settings.seed
        self.moduli_kpa = draw_moduli(conditions.priors, PARTICLES, tissues.correlation, seed)[0].astype(np.float32)
        self.skins_mm = np.repeat(conditions.skins_mm, PARTICLES // len(conditions.skins_mm))
        self.bevel_effects = conditions.model.draw_bevel_effects(PARTICLES, stream(seed, "bevel effect"))
        self.needles = case.learned_from
        self.measured = [self._measure(needle) for needle in self.needles]
        self.posterior = self._given(self.measured)

    @cached_property
    def before_last(self) -> Posterior:
        """The posterior as it was before the latest needle."""
        return self._given(self.measured[:-1])

    def _given(self, measured: Sequence[tuple[MeasuredPath, Array]]) -> Posterior:
        conditions = self.conditions
        particles_a_skin = PARTICLES // len(conditions.skins_mm)
        return Posterior(
            conditions.model, self.case.sharing, conditions.skins_mm, conditions.pose_sds, particles_a_skin, measured
        )

    @property
    def unexplained(self) -> list[SeenNeedle]:
        return [
            needle for needle, explained in zip(self.needles, self.posterior.explained, strict=True) if not explained
        ]

    def bending_mm(self, lines: Sequence[GuideLine], steps: int, particles: Array) -> list[Array]:
        """For each line, [depth, particle]: the bevel's bending at each whole millimetre from 1 to `steps`."""
        tissues = [self.conditions.tissues_along(line, steps) for line in lines]
        distinct = {tissue.tobytes(): tissue for tissue in tissues}
        # A particle in whom the bevel has no effect needs no solving.
        steering = np.flatnonzero(self.bevel_effects[particles])
        own = particles[steering]
        moduli_kpa = self.moduli_kpa[:, own][np.transpose(list(distinct.values()))]
        shape_mm = bend_through_air(moduli_kpa, self.skins_mm[own], self.conditions.mechanics)
        shape_mm *= self.bevel_effects[own].astype(np.float32)
        steep = engines.too_steep(shape_mm.reshape(len(shape_mm), steps, -1), 1.0).sum()
        self.steep_share = max(self.steep_share, float(steep / (len(distinct) * len(particles))))
        steered_mm = as_complex(shape_mm)
        bending_mm = np.zeros((len(distinct), steps, len(particles)), steered_mm.dtype)
        bending_mm[..., steering] = steered_mm.transpose(1, 0, 2)
        by_tissue = dict(zip(distinct, bending_mm, strict=True))
        return [by_tissue[tissue.tobytes()] for tissue in tissues]

    def _measure(self, needle: SeenNeedle) -> tuple[MeasuredPath, Array]:
        line = self.case.line_of(needle)
        path = self.conditions.measure(line, needle.path_ras, needle.voxel_ras, self.case.accuracy.artefact_across_mm)
        (bending_mm,) = self.bending_mm([line], math.ceil(path.distances_mm[-1]), np.arange(PARTICLES))
        bending_mm = at_distances(bending_mm, path.distances_mm)
        if needle.bevel_deg is not None:
            return path, bending_mm * push(needle.bevel_deg)
        any_way_mm = np.sqrt(np.mean(np.abs(bending_mm) ** 2, axis=0) / 2)
        return replace(path, own_shapes_mm=np.column_stack([path.own_shapes_mm, any_way_mm])), 0 * bending_mm

    def ends_ras(self, line: GuideLine, depth_mm: float, bevel_deg: float | None = None) -> Array:
        """[sample, 3]: where the next needle may end, if it goes in along this line to this depth."""
        steps = round(depth_mm - line.length_mm)
        forecast = self.forecast(line, steps)
        (bending_mm,) = self.bending_mm([line], steps, forecast.particles)
        return forecast.needles(line, bending_mm, bevel_deg, slice(-1, None)).points_ras()[0]

    def forecast(self, line: GuideLine, steps: int, target_mm: float | None = None) -> "Forecast":
        """For the lines near this one. `target_mm` is the target's distance from its exit, if less than `steps`."""
        patients = self.posterior.draws(PATIENTS, place_of(line), self.conditions.passage(line, target_mm or steps))
        new = even_normals(INSERTIONS * PATIENTS, SHAPES, skip=SHAPES).reshape(INSERTIONS, PATIENTS, -1)
        weights = patients.weights(even_normals(PATIENTS, SHAPES), new)
        # One product for all skins: a patient's weights are zero but for those of its own skin.
        skins_mm, skins = np.unique(patients.skins_mm, return_inverse=True)
        weights = weights[:, :, None] * (patients.skins_mm[:, None] == skins_mm)[..., None]
        weights = np.stack([weights.real, weights.imag], dtype=np.float32).reshape(2, INSERTIONS * PATIENTS, -1)
        shapes = shapes_mm(np.arange(1, steps + 1)[:, None] - skins_mm).astype(np.float32).reshape(steps, -1)
        deviations_mm = (shapes @ weights.transpose(0, 2, 1)).reshape(2, steps, INSERTIONS, PATIENTS)
        return Forecast(self.conditions, patients.particles, skins_mm, skins, deviations_mm)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The same drawn patients, several insertions each, for every line near one target."""

    conditions: Conditions
    particles: Array
    skins_mm: Array
    skins: Array
    """For each patient, an index into `skins_mm`."""
    deviations_mm: Array
    """[2, depth, insertion, patient]"""
    _steady_mm: dict[GuideLine, Array] = field(default_factory=dict)

    def needles(
        self, line: GuideLine, bending_mm: Array, bevel_deg: float | None, steps: slice, insertions: int = INSERTIONS
    ) -> Bundle:
        """Samples are in the order [insertion, patient], and `steps` counts millimetres from a depth of 1."""
        pushes = ANY_PUSHES[:insertions] if bevel_deg is None else np.complex64(push(bevel_deg))
        bent, deviations_mm = bending_mm[steps, None] * pushes, self.deviations_mm[:, steps, :insertions]
        if self.conditions.model.steady:
            bent += self.steady_mm(line)[steps, None, self.skins if len(self.skins_mm) > 1 else [0]]
        offsets_mm = np.empty(deviations_mm.shape, np.float32)
        np.add(deviations_mm[0], np.ascontiguousarray(bent.real), out=offsets_mm[0])
        np.add(deviations_mm[1], np.ascontiguousarray(bent.imag), out=offsets_mm[1])
        depths_mm = np.arange(1.0, len(bending_mm) + 1)[steps]
        return Bundle(line.exit_ras, line.axes_ras, depths_mm, offsets_mm.reshape(2, len(bent), -1))

    def steady_mm(self, line: GuideLine) -> Array:
        """[depth, skin]: the site's steady deflection on this very line."""
        if line not in self._steady_mm:
            steps, model = self.deviations_mm.shape[1], self.conditions.model
            passage, distances_mm = self.conditions.crossings(line, steps), np.arange(1.0, steps + 1)
            by_skin = [model.steady_mm(passage, distances_mm, skin_mm) for skin_mm in self.skins_mm]
            self._steady_mm[line] = np.transpose(by_skin).astype("complex64")
        return self._steady_mm[line]
