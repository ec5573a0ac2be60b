"""Everything that a forecast depends on, except the line and the patient's earlier needles."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from needlekit.anatomy.gland import Gland
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, Bundle
from needlekit.arrays import Array
from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.priors import Prior
from needlekit.planning.forecast.defaults import patient_errors, with_site
from needlekit.planning.forecast.error_model import (
    RADIUS95_SDS,
    SHAPE_LENGTH_MM,
    EntryError,
    ErrorModel,
    Passage,
)
from needlekit.planning.forecast.posterior import MeasuredPath
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import LearnedError

TYPICAL_SCORES = np.array([-1.75, -1.05, -0.68, -0.39, -0.13, 0.13, 0.39, 0.68, 1.05, 1.75])
"""The mean of each tenth of a normal distribution."""
POSE_ERROR_AT_SKIN = 0.4
"""The pose's error at the skin, as a share of its error at the gland."""
PLACE_MM = 60.0
"""The distance between two lines is measured this far past the guide's exit."""
POINT_SPACING_MM = 12.0
"""A found needle is sampled at this spacing. Closer points share their error, which would be counted twice."""
POINT_NOISE_MM = 0.4


@dataclass(frozen=True, eq=False)
class Conditions:
    settings: PlanSettings
    anatomy: Anatomy
    skins_mm: Array
    """The skin's possible distances from the guide's exit."""
    guide_kind: GuideKind | None = None
    gland: Gland | None = None
    pose_error95_mm: float = 0.0
    pose_distance_mm: float = 120.0
    """How far past the guide's exit `pose_error95_mm` applies."""

    @property
    def skin_mm(self) -> float:
        return float(self.skins_mm.mean())

    @cached_property
    def mechanics(self) -> Mechanics:
        """The mechanics of a beam that starts at the guide's exit. The gap to the skin is treated as a layer of air."""
        mechanics = self.settings.mechanics
        return replace(mechanics, gap_mm=0.0, turn_depth_mm=mechanics.turn_depth_mm + self.skin_mm)

    @cached_property
    def learned(self) -> LearnedError | None:
        """The site's model for this guide and needle. None for a phantom, or if the user has typed an entry error."""
        settings = self.settings
        if settings.tissues.scenario != "patient" or settings.entry != EntryError():
            return None
        return settings.site.for_setup(self.guide_kind, settings.mechanics.needle)

    @cached_property
    def model(self) -> ErrorModel:
        if self.settings.tissues.scenario != "patient":
            return ErrorModel.of_entry(self.settings.entry)
        return with_site(patient_errors(self.settings.entry, self.guide_kind), self.learned)

    @property
    def basis(self) -> str:
        """A sentence on what the forecast rests on."""
        scenario = self.settings.tissues.scenario
        if scenario != "patient":
            basis = f"the {scenario}'s settings"
        elif self.learned:
            basis = self.learned.basis
        elif self.settings.entry != EntryError():
            basis = "the entry error that you set"
        elif self.guide_kind == "freehand":
            basis = "assumed freehand errors, not on needles of your own"
        else:
            basis = "published errors, not on needles of your own"
        return f"The forecast rests on {basis}."

    @property
    def pose_sds(self) -> Array:
        """The pose's error as a spread for each shape.

        It is mostly a turn about the frame, so an offset and a slope.
        """
        slope = math.sqrt(1 - POSE_ERROR_AT_SKIN**2) / max(self.pose_distance_mm - self.skin_mm, 40)
        return self.pose_error95_mm / RADIUS95_SDS * np.array([POSE_ERROR_AT_SKIN, slope, 0, 0])

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """Each tissue's prior.

        Bone gets that of unsegmented tissue, since `fire` stops the needles that really meet it.
        """
        tissues = self.settings.tissues
        return {n: tissues[UNSEGMENTED if tissues[n].is_bone else n].prior for n in self.anatomy.tissue_names}

    def tissues_along(self, line: GuideLine, steps: int) -> Array:
        """For each millimetre from the exit, an index into the anatomy's tissues."""
        straight = Bundle(line.exit_ras, line.axes_ras, np.arange(steps) + 0.5, np.zeros((2, steps, 1)))
        return self.anatomy.tissue_along(straight)[:, 0]

    def typical_bending_mm(self, line: GuideLine, steps: int) -> Array:
        """[millimetre, ten equally likely stiffnesses]: the beam's bending, as a complex number along the push."""
        met, along = np.unique(self.tissues_along(line, steps), return_inverse=True)
        priors = tuple(self.priors[self.anatomy.tissue_names[index]] for index in met)
        return _typical_bending_mm(priors, tuple(along.tolist()), self.skin_mm, self.mechanics)

    def passage(self, line: GuideLine, distance_mm: float) -> Passage:
        """What the line goes through, up to this distance from its exit."""
        steps = max(round(distance_mm), math.ceil(self.skin_mm) + 1)
        tip_mm = np.sqrt(np.mean(np.abs(self.typical_bending_mm(line, steps)[-1]) ** 2))
        beam_bend = float(tip_mm * SHAPE_LENGTH_MM / (steps - self.skin_mm) ** 2)
        return replace(self.crossings(line, steps), beam_bend=beam_bend, end_mm=steps)

    def crossings(self, line: GuideLine, steps: int) -> Passage:
        """Like `passage`, without the beam model's bending, which is slow to compute."""
        tissues = self.tissues_along(line, steps)
        floor, gland = (np.flatnonzero(is_it[tissues]) for is_it in self._floor_and_gland)
        anterior_mm, left_mm, _ = (0, 0, 0) if self.gland is None else -line.to_local(self._gland_ras)
        return Passage(
            anterior_mm=float(anterior_mm),
            left_mm=float(left_mm),
            floor_mm=float(floor.size) if self._floor_and_gland[0].any() else None,
            floor_from_mm=float(floor[0]) if floor.size else 0.0,
            gland_from_mm=float(gland[0]) if gland.size else None,
        )

    def measure(self, line: GuideLine, path_ras: Array, voxel_ras: Array, artefact_mm: float) -> MeasuredPath:
        """A needle in a scan. `artefact_mm` is the spread of its artefact's offset from the metal."""
        local = line.to_local(path_ras)
        from_tip = np.searchsorted(local[:, 2], np.arange(local[-1, 2], local[0, 2] + 6, -POINT_SPACING_MM))
        local = local[np.union1d(0, np.minimum(from_tip, len(local) - 1))]
        return MeasuredPath(
            place_of(line),
            self.passage(line, math.ceil(local[-1, 2])),
            local[:, 2],
            local[:, 0] + 1j * local[:, 1],
            point_noise_mm(line.axes_ras, voxel_ras),
            np.full((len(local), 1), artefact_mm),
        )

    @cached_property
    def _floor_and_gland(self) -> tuple[Array, Array]:
        roles = [self.settings.tissues.role(name) for name in self.anatomy.tissue_names]
        return np.array([role is Role.PELVIC_FLOOR for role in roles]), np.array([role.is_prostate for role in roles])

    @cached_property
    def _gland_ras(self) -> Array:
        assert self.gland
        return self.gland.points_ras.mean(axis=0)


def place_of(line: GuideLine) -> Array:
    return line.exit_ras + PLACE_MM * line.direction_ras


def point_noise_mm(axes_ras: Array, voxel_ras: Array) -> float:
    """The standard deviation of one point of a needle in a scan, along each axis across the needle."""
    return math.sqrt(POINT_NOISE_MM**2 + np.sum((axes_ras[:2] @ voxel_ras) ** 2) / 24)


def at_distances(bending_mm: Array, distances_mm: Array) -> Array:
    """[particle, point], from bending that is [millimetre, particle]."""
    return bending_mm[np.clip(distances_mm.round().astype(int) - 1, 0, len(bending_mm) - 1)].T.astype(complex)


def bend_through_air(moduli_kpa: Array, skins_mm: Array, mechanics: Mechanics) -> Array:
    """[component, millimetre, ...]: the beam's shape from the exit. `moduli_kpa` is [millimetre, ..., particle].

    Air is a tissue of no stiffness, which lets each particle have its own skin.
    """
    steps = len(moduli_kpa)
    past_skin = np.clip(np.arange(1, steps + 1).reshape(-1, *[1] * (moduli_kpa.ndim - 1)) - skins_mm, 0, 1)
    in_air_kpa = (moduli_kpa * past_skin.astype(moduli_kpa.dtype)).reshape(steps, moduli_kpa[0].size)
    return exact.insert(in_air_kpa, steps, mechanics).shape_mm.reshape(1 + bool(mechanics.turn_deg), *moduli_kpa.shape)


def as_complex(shape_mm: Array) -> Array:
    return shape_mm[0] if len(shape_mm) == 1 else shape_mm[0] + 1j * shape_mm[1]


@lru_cache(maxsize=256)
def _typical_bending_mm(
    priors: tuple[Prior, ...], along: tuple[int, ...], skin_mm: float, mechanics: Mechanics
) -> Array:
    moduli_kpa = np.array([prior.modulus_kpa(TYPICAL_SCORES) for prior in priors])
    return as_complex(bend_through_air(moduli_kpa[list(along)], np.array([skin_mm]), mechanics))
