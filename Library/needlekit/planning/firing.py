"""What needles sample and touch when they are fired. Plans, holes, advice and sets of cores all come from `fire`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce

import numpy as np

from needlekit.anatomy.roles import BodyRegion
from needlekit.anatomy.segments import NO_ANATOMY, Anatomy, Bundle
from needlekit.arrays import GOLDEN_ANGLE_RAD, Array
from needlekit.planning.gun import Gun
from needlekit.planning.settings import PlanSettings

BONE = "Bone"
MIN_CORE_MM = 1
FLAG_BITS = 64

Risks = dict[str, float | None]
"""The chance of touching each structure. None means that it is not assessed."""


@dataclass(frozen=True, eq=False)
class Obstacles:
    """The structures to avoid. Bone stops a needle, and the others are punctured."""

    anatomy: Anatomy
    structures: dict[str, list[str]]
    """The names of each structure's segments. A structure with none is not assessed."""
    needle_radius_mm: float

    @classmethod
    def of(
        cls, anatomy: Anatomy | None, settings: PlanSettings, target_ras: Array, usual: BodyRegion = BodyRegion.PELVIS
    ) -> "Obstacles":
        """The structures to avoid on the way to a target.

        The organs of the body region round the target are listed, as not assessed if they are not segmented. So are
        those of the `usual` region, unless the target is in the pelvis.
        """
        anatomy, tissues = anatomy or NO_ANATOMY, settings.tissues
        region = tissues.region_at(anatomy, target_ras)
        structures = tissues.structures(anatomy.names, region)
        if BodyRegion.PELVIS not in (usual, region):
            structures = tissues.structures(anatomy.names, usual) | (structures if region else {})
        return cls(anatomy, structures, settings.mechanics.needle.diameter_mm / 2)

    @cached_property
    def assessed(self) -> list[str]:
        return [structure for structure, segments in self.structures.items() if segments]

    def contacts(self, needles: Bundle) -> Iterator[tuple[str, Array, Array]]:
        """For each assessed structure: its name, the needles that touch it, and where they do, as [step, needle].

        The tested points spiral round the needle's surface. That allows for its thickness with only one point per step.
        """
        assessed = self.assessed
        turns_rad = np.round(needles.depths_mm)[:, None] * GOLDEN_ANGLE_RAD
        winding_mm = (self.needle_radius_mm * np.stack([np.cos(turns_rad), np.sin(turns_rad)])).astype(np.float32)
        for start in range(0, len(assessed), FLAG_BITS):
            bits = {structure: 1 << bit for bit, structure in enumerate(assessed[start : start + FLAG_BITS])}
            values = {name: bits[structure] for structure in bits for name in self.structures[structure]}
            flags = reduce(np.bitwise_or, (_flags(part, needles, winding_mm, values) for part in self._by_error))
            touched = np.bitwise_or.reduce(flags, axis=0)
            for structure, bit in bits.items():
                touching = np.flatnonzero(touched & bit)
                yield structure, touching, flags[:, touching] & bit > 0

    def touched_at(self, points_ras: Array) -> Array:
        """[way, needle, assessed structure], for points [way, step, needle, 3]. It is rougher than `contacts`."""
        touched = np.zeros((len(points_ras), points_ras.shape[2], len(self.assessed)), bool)
        for layer in (layer for part in self._by_error for layer in part.layers):
            labels = layer.labels_at(points_ras)
            for index, structure in enumerate(self.assessed):
                if (table := layer.table(dict.fromkeys(self.structures[structure], 1), touched.dtype)).any():
                    touched[..., index] |= table.take(labels).any(axis=1)
        return touched

    @cached_property
    def _by_error(self) -> list[Anatomy]:
        """The layers that hold structures to avoid, grouped by the error of their outlines."""
        avoided = {name for segments in self.structures.values() for name in segments}
        layers = [layer for layer in self.anatomy.layers if not avoided.isdisjoint(layer.names.values())]
        errors_mm = sorted({layer.error_mm for layer in layers})
        return [Anatomy([layer for layer in layers if layer.error_mm == error_mm]) for error_mm in errors_mm]


@cache
def _outline_shifts(count: int) -> Array:
    return np.random.default_rng(0).standard_normal((3, count), np.float32)


def _flags(anatomy: Anatomy, needles: Bundle, winding_mm: Array, values: dict[str, int]) -> Array:
    """[step, needle]: a bit for each structure touched. Uncertain outlines are shifted at random for each needle."""
    offsets_mm, error_mm = needles.offsets_mm + winding_mm, anatomy.layers[0].error_mm
    if not error_mm:
        return anatomy.flags_along(replace(needles, offsets_mm=offsets_mm), values)
    steps, count = offsets_mm.shape[1:]
    shifts_mm = error_mm * _outline_shifts(count)
    offsets_mm += shifts_mm[:2, None]
    flags = anatomy.flags_along(replace(needles, offsets_mm=offsets_mm), values)
    # The steps are about 1 mm apart.
    shifted = np.arange(steps, dtype=np.int32)[:, None] + shifts_mm[2].round().astype(np.int32)
    return flags.take(shifted.clip(0, steps - 1, out=shifted) * np.int32(count) + np.arange(count, dtype=np.int32))


NO_OBSTACLES = Obstacles(NO_ANATOMY, {}, 0.0)


@dataclass(frozen=True, eq=False)
class InTarget:
    """Where each needle's path lies in the target."""

    inside: Array
    """[step, needle], in steps of 1 mm."""
    first_depth_mm: float

    def lengths_mm(self, from_mm: Array, length_mm: float) -> Array:
        """How much of the target lies in a stretch of each needle. `from_mm` is [depth, needle]."""
        steps, needles = self.inside.shape
        so_far = np.zeros((steps + 1, needles), np.int16)
        for step, row in enumerate(self.inside):
            np.add(so_far[step], row, out=so_far[step + 1])
        near, far = (
            so_far.take((from_mm + offset).clip(0, steps).astype(np.int32) * needles + np.arange(needles, dtype="i4"))
            for offset in np.array([0, length_mm], np.float32) + np.float32(1 - self.first_depth_mm)
        )
        return far - near


@dataclass(frozen=True, eq=False)
class Firing:
    """Every array is [depth, needle]: one row for each depth from which the gun might be fired."""

    ends_mm: Array
    """How deep each needle gets."""
    stopped: Array
    """Whether bone stopped the needle. Such a needle takes no core, and touches nothing beyond the bone."""
    core_mm: Array
    """The length of target in the notch."""
    touched: dict[str, Array | None]
    """Whether each structure is touched. None means that it is not assessed."""
    passed: Risks
    """For a needle that is in place, the chance that it has gone through each structure already."""

    @cached_property
    def hits(self) -> Array:
        return self.core_mm >= MIN_CORE_MM

    @cached_property
    def chances(self) -> Array:
        return _mean(self.hits)

    def merits(self) -> Array:
        """A score for each depth: the chance of a hit, plus a little for a longer core, to break near ties."""
        return self.chances + 0.01 * _mean(self.core_mm)

    def risks(self, depth: int) -> Risks:
        return {name: None if each is None else float(_mean(each[depth])) for name, each in self.touched.items()}

    def risk_table(self) -> Array:
        """[depth, assessed structure]"""
        shares = [_mean(each) for each in self.touched.values() if each is not None]
        return np.reshape(shares, (len(shares), len(self.ends_mm))).T


def _mean(counts: Array) -> Array:
    """The mean over the needles. It is several times faster than `mean`, which first turns each value into a float."""
    return np.add.reduce(counts, axis=-1, dtype=np.int32) / counts.shape[-1]


def fire(
    needles: Bundle,
    gun: Gun,
    obstacles: Obstacles,
    depths_mm: Array,
    target: InTarget | None = None,
    depth_errors_mm: Array | float = 0.0,
    reached_mm: float = -math.inf,
) -> Firing:
    """Bring each needle's tip to each of `depths_mm`, give or take its own error, and fire.

    `reached_mm` is how deep a needle that is in place has gone already. Bone behind that has not stopped it, and
    an organ behind it counts only if the needle is withdrawn and fired through that organ again.
    """
    count = needles.offsets_mm.shape[2]
    tips_mm = (np.asarray(depths_mm)[:, None] + np.broadcast_to(depth_errors_mm, count)).astype(np.float32)
    along_mm = needles.depths_mm.astype(np.float32)
    firsts_mm, lasts_mm = {}, {}
    for structure, touching, steps in obstacles.contacts(needles):
        if structure == BONE:
            steps = steps & (along_mm > reached_mm)[:, None]
        first_mm, last_mm = np.full((2, count), np.inf, np.float32)
        first_mm[touching] = np.where(steps.any(axis=0), along_mm[steps.argmax(axis=0)], np.inf)
        if math.isfinite(reached_mm):
            last_mm[touching] = along_mm[::-1][steps[::-1].argmax(axis=0)]
        firsts_mm[structure], lasts_mm[structure] = first_mm, last_mm

    fired_mm = tips_mm + np.float32(gun.throw_mm + 1e-3)  # Rounding must not leave out a step at the very end.
    bone_mm = firsts_mm.get(BONE, np.float32(np.inf))
    stopped, ends_mm = bone_mm <= fired_mm, np.minimum(fired_mm, bone_mm)
    core_mm = np.zeros(tips_mm.shape, np.int16)
    if target is not None:
        core_mm = target.lengths_mm(tips_mm + np.float32(gun.notch_from_tip_mm[0]), gun.notch_mm) * ~stopped
    touched = {name: first_mm <= ends_mm for name, first_mm in firsts_mm.items()}
    if math.isfinite(reached_mm):
        touched = {name: each & (lasts_mm[name] >= np.minimum(tips_mm, reached_mm)) for name, each in touched.items()}
    passed = {name: float(_mean(first_mm <= reached_mm)) for name, first_mm in firsts_mm.items()}
    names = obstacles.structures
    return Firing(ends_mm, stopped, core_mm, {n: touched.get(n) for n in names}, {n: passed.get(n) for n in names})
