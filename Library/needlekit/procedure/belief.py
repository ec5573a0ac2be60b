"""The belief about one patient, and the needles that it predicts along any line."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from needlekit.anatomy.segments import UNSEGMENTED, Bundle
from needlekit.arrays import GOLDEN_ANGLE_RAD, Array
from needlekit.deflection import engines, exact
from needlekit.deflection.sampling import draw_moduli
from needlekit.planning.lines import GuideLine
from needlekit.planning.simulation import bevel_effects
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.deviation import SHAPE_LENGTH_MM, SHAPES, Posterior, Sighting, even_normals, shapes_mm

PARTICLES = 1000
PATIENTS, INSERTIONS = 512, 8
UNCERTAIN_SKINS_MM = np.array([2.0, 7.0, 14.0, 25.0, 42.0])
POINT_SPACING_MM = 12.0
"""Nearer points of a found needle share their error, and would be counted twice."""
POINT_NOISE_MM = 0.4
RADIUS95_SDS = 2.45
"""The radius that holds 95% of a round Gaussian."""
POSE_ERROR_AT_SKIN = 0.4
"""As a share of that at the gland."""
ANY_PUSHES = np.exp(1j * GOLDEN_ANGLE_RAD * np.arange(INSERTIONS * PATIENTS).reshape(INSERTIONS, -1)).astype(
    "complex64"
)


def push(bevel_deg: float) -> complex:
    """The direction in which the bevel pushes, in a line's own axes."""
    return cmath.exp(1j * math.radians(bevel_deg))


class Belief:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.steep_share = 0.0
        """The greatest share of needles, in what was predicted so far, that bend past linear beam theory."""
        tissues, seed = case.settings.tissues, case.settings.seed
        self.tissue_names = case.anatomy.tissue_names if case.anatomy else [UNSEGMENTED]
        priors = {name: tissues[UNSEGMENTED if tissues[name].is_bone else name].prior for name in self.tissue_names}
        self.moduli_kpa = draw_moduli(priors, PARTICLES, tissues.correlation, seed)[0].astype(np.float32)
        skins_mm = UNCERTAIN_SKINS_MM if case.believed_skin_mm is None else np.array([case.believed_skin_mm])
        self.skins_mm = np.repeat(skins_mm, PARTICLES // len(skins_mm))
        self.bevel_effects, self._stray_share = bevel_effects(case.settings, PARTICLES)

        self.needles = case.learned_from
        sightings = [self._sighting(needle) for needle in self.needles]
        self.posterior = Posterior(
            skins_mm, PARTICLES, case.settings.entry, case.sharing, sightings, self.stray_bend(), self._pose_sds()
        )

    def stray_bend(self) -> float:
        """The spread at 100 mm, as a share of that length, of the bending that the bevel does not steer."""
        typical_kpa = np.quantile(self.moduli_kpa[0], np.linspace(0.05, 0.95, 10))
        steps = round(SHAPE_LENGTH_MM)
        tips_mm = exact.insert(np.tile(typical_kpa, (steps, 1)), steps, self.case.settings.mechanics).shape_mm[:, -1]
        return self._stray_share * math.sqrt(np.mean(np.sum(tips_mm**2, axis=0))) / steps

    def _pose_sds(self) -> Array:
        """An error of the pose is mostly a turn about the frame, so it is an offset at the skin and a slope beyond."""
        guide = self.case.guide
        at_gland_mm = guide.error95_mm / RADIUS95_SDS
        past_skin_mm = max(guide.error_distance_mm - self.skins_mm.mean(), 40)
        return at_gland_mm * np.array([POSE_ERROR_AT_SKIN, math.sqrt(1 - POSE_ERROR_AT_SKIN**2) / past_skin_mm, 0, 0])

    @property
    def unexplained(self) -> list[SeenNeedle]:
        return [
            needle for needle, explained in zip(self.needles, self.posterior.explained, strict=True) if not explained
        ]

    def bending_mm(self, lines: Sequence[GuideLine], steps: int, particles: Array) -> list[Array]:
        """For each line, [depth, particle]: the bevel's bending at each whole millimetre from 1 to `steps`."""
        middles_mm = np.arange(steps) + 0.5
        tissue = np.zeros((len(lines), steps), int)
        if anatomy := self.case.anatomy:
            on_axis = np.zeros((2, steps, 1))
            straight = [Bundle(line.exit_ras, line.axes_ras, middles_mm, on_axis) for line in lines]
            tissue = np.array([anatomy.tissue_along(each)[:, 0] for each in straight])
        distinct, which = np.unique(tissue, axis=0, return_inverse=True)
        # Air is a tissue of no stiffness, which lets each particle have its own skin.
        past_skin = np.clip(middles_mm[:, None] + 0.5 - self.skins_mm[particles], 0, 1).astype(np.float32)
        moduli_kpa = self.moduli_kpa[:, particles][distinct.T] * past_skin[:, None]
        mechanics = self.case.settings.mechanics
        mechanics = replace(mechanics, gap_mm=0.0, turn_depth_mm=mechanics.turn_depth_mm + self.skins_mm.mean())
        shape_mm = exact.insert(moduli_kpa.reshape(steps, -1), steps, mechanics).shape_mm
        effects = np.tile(self.bevel_effects[particles], len(distinct)).astype(np.float32)
        shape_mm *= effects
        self.steep_share = max(self.steep_share, float(engines.too_steep(shape_mm, 1.0).mean()))
        bending = shape_mm[0] if len(shape_mm) == 1 else shape_mm[0] + 1j * shape_mm[1]
        bending = bending.reshape(moduli_kpa.shape)
        return [bending[:, row] for row in which]

    def _sighting(self, needle: SeenNeedle) -> Sighting:
        line = self.case.line_of(needle)
        local = line.to_local(needle.path_ras)
        from_tip = np.searchsorted(local[:, 2], np.arange(local[-1, 2], local[0, 2] + 6, -POINT_SPACING_MM))
        local = local[np.union1d(0, np.minimum(from_tip, len(local) - 1))]
        steps = math.ceil(local[-1, 2])
        bending = self.bending_mm([line], steps, np.arange(PARTICLES))[0]
        bending = bending[np.clip(local[:, 2].round().astype(int) - 1, 0, steps - 1)].T.astype(complex)
        own_shapes = [np.full(len(local), self.case.accuracy.artefact_across_mm)]
        if needle.bevel_deg is None:
            own_shapes.append(np.sqrt(np.mean(np.abs(bending) ** 2, axis=0) / 2))
        voxel_variance = np.sum((line.axes_ras[:2] @ needle.voxel_ras) ** 2) / 24
        return Sighting(
            exit_ras=line.exit_ras,
            depths_mm=local[:, 2],
            offsets_mm=local[:, 0] + 1j * local[:, 1],
            bending_mm=bending * (0 if needle.bevel_deg is None else push(needle.bevel_deg)),
            noise_mm=math.sqrt(POINT_NOISE_MM**2 + voxel_variance),
            own_shapes_mm=np.column_stack(own_shapes),
        )

    def forecast(self, line: GuideLine, steps: int) -> "Forecast":
        patients = self.posterior.patients(PATIENTS, line.exit_ras)
        shared = patients.shared_means + np.einsum("pst,pt->ps", patients.shared_roots, even_normals(PATIENTS, SHAPES))
        new = even_normals(INSERTIONS * PATIENTS, SHAPES, skip=SHAPES).reshape(INSERTIONS, PATIENTS, -1)
        weights = shared + patients.new_sds * new
        # One product for all skins: a patient's weights are zero but for those of its own skin.
        skins_mm = np.unique(patients.skins_mm)
        weights = weights[:, :, None] * (patients.skins_mm[:, None] == skins_mm)[..., None]
        weights = np.stack([weights.real, weights.imag], dtype=np.float32).reshape(2, INSERTIONS * PATIENTS, -1)
        shapes = shapes_mm(np.arange(1, steps + 1)[:, None] - skins_mm).astype(np.float32).reshape(steps, -1)
        deviations_mm = shapes @ weights.transpose(0, 2, 1)
        return Forecast(patients.particles, deviations_mm.reshape(2, steps, INSERTIONS, PATIENTS))


@dataclass(frozen=True, eq=False)
class Forecast:
    """The same drawn patients, several insertions each, for every line near one target."""

    particles: Array
    deviations_mm: Array
    """[2, depth, insertion, patient]"""

    def needles(
        self, line: GuideLine, bending_mm: Array, bevel_deg: float | None, steps: slice, insertions: int = INSERTIONS
    ) -> Bundle:
        """Samples are in the order [insertion, patient], and `steps` counts millimetres from a depth of 1."""
        pushes = ANY_PUSHES[:insertions] if bevel_deg is None else np.complex64(push(bevel_deg))
        bent, deviations_mm = bending_mm[steps, None] * pushes, self.deviations_mm[:, steps, :insertions]
        offsets_mm = np.empty(deviations_mm.shape, np.float32)
        np.add(deviations_mm[0], np.ascontiguousarray(bent.real), out=offsets_mm[0])
        np.add(deviations_mm[1], np.ascontiguousarray(bent.imag), out=offsets_mm[1])
        depths_mm = np.arange(1.0, len(bending_mm) + 1)[steps]
        return Bundle(line.exit_ras, line.axes_ras, depths_mm, offsets_mm.reshape(2, len(bent), -1))
