"""The plan for one entry and one target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.gland import whole_gland
from needlekit.anatomy.segments import Anatomy, Bundle
from needlekit.arrays import Array, Progress, no_progress, unit
from needlekit.deflection import engines
from needlekit.deflection.needle import step_depths_mm
from needlekit.deflection.sampling import ChainDiagnostics
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.planning.bands import Band, fit_bands
from needlekit.planning.coverage import coverage_warnings
from needlekit.planning.firing import BONE, Obstacles, Risks, fire
from needlekit.planning.forecast.conditions import Conditions
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideKind
from needlekit.planning.settings import PlanSettings
from needlekit.planning.simulation import bend_insertions, draw_insertions
from needlekit.planning.skin import find_skin
from needlekit.threads import one_blas_thread

MIN_DEPTH_MM = 1.0
HEADING_STEPS = 5
STATION_SPACING_MM = 3
LAYER_RESOLUTION_MM = 0.1
TIPS_KEPT = 500


@dataclass(frozen=True)
class PathLayer:
    segment: str
    length_mm: float


@dataclass(frozen=True, eq=False)
class Plan:
    entry_ras: Array
    target_ras: Array
    skin_ras: Array
    """Where the needles start. It is the entry, unless the anatomy shows that the skin lies elsewhere."""
    layers: list[PathLayer]
    """The tissues on the straight line, from the entry."""
    bone_depth_mm: float | None
    """Where the straight line meets bone. Needles stop at bone, and the path and bands then end there."""
    median_miss_mm: float
    miss95_mm: float
    hit_radius_mm: float
    hit_probability: float
    touch_probability: Risks
    """The chance of touching each structure on the way to the target."""
    fired_touch_probability: Risks
    """The same with a gun fired so that its notch is centred on the target."""
    fired_beyond_mm: float
    depths_mm: Array
    """The depths from the entry, called stations, at which the path, the offsets and the bands are given."""
    path_ras: Array
    """The needle's median position."""
    offsets_mm: Array
    """[2, station]: the median and the 95th percentile of the distance from the straight line."""
    bands: list[Band]
    """The tubes that hold 50% and 95% of the needles."""
    tips_ras: Array
    """Some of the simulated tips."""
    method: str
    basis: str
    """A sentence on what the forecast rests on."""
    warnings: list[str]
    diagnostics: ChainDiagnostics | None

    @property
    def depth_mm(self) -> float:
        return float(np.linalg.norm(self.target_ras - self.entry_ras))


@one_blas_thread
def plan_path(
    anatomy: Anatomy,
    entry_ras: ArrayLike,
    target_ras: ArrayLike,
    settings: PlanSettings | None = None,
    progress: Progress = no_progress,
    gun: Gun | None = None,
    scans: Sequence[FieldOfView] = (),
    guide_kind: GuideKind | None = None,
) -> Plan:
    """Predict a needle that is aimed from `entry_ras`, on the skin, straight at `target_ras`.

    `scans` tell whether the entry was put where the scans end, short of the skin. With no `guide_kind`, the needle
    goes through a guide, and a site's model is that of the guide which it used last.
    """
    settings, gun = settings or PlanSettings(), gun or Gun()
    entry_ras, target_ras = _point("entry", entry_ras), _point("target", target_ras)
    direction = target_ras - entry_ras
    if np.linalg.norm(direction) < MIN_DEPTH_MM:
        raise InputError(
            f"The entry and the target are the same point: they must be {MIN_DEPTH_MM:g} mm or more apart."
        )
    settings.mechanics.check_reach(float(np.linalg.norm(direction)))

    settings = replace(
        settings, tissues=settings.tissues.for_anatomy(anatomy), site=settings.site.for_direction(direction)
    )
    obstacles = Obstacles.of(anatomy, settings, target_ras)
    layers, bone_depth_mm = _straight_line(anatomy, entry_ras, direction, obstacles.structures[BONE])
    skin = find_skin(
        anatomy, entry_ras, target_ras, settings, scans or [each.grid for each in anatomy.layers if each.grid]
    )
    skin_ras = entry_ras + skin.depth_mm * unit(direction)
    depth_mm = float(np.linalg.norm(target_ras - skin_ras))
    # Measuring the gland takes time, and only a site's model needs to know where in it the target lies.
    gland = whole_gland(anatomy, settings.tissues.role) if settings.site.learned else None
    conditions = Conditions(settings, anatomy, np.array([settings.mechanics.gap_mm]), guide_kind, gland)
    draws = draw_insertions(conditions, skin_ras, direction, depth_mm)
    depths_mm = draws.line.depths_mm
    steps, samples = len(depths_mm), settings.samples
    last_drawn = (
        steps - 1 if bone_depth_mm is None else int(np.searchsorted(depths_mm[:-1], bone_depth_mm - skin.depth_mm))
    )
    stations = np.arange(last_drawn, -1, -STATION_SPACING_MM)[::-1]

    offsets_mm = np.empty((2, len(stations) + 1, samples), np.float32)
    offsets_mm[:, 0] = draws.deviations.unbent_mm(np.zeros(1))[:, 0]
    tips_mm = np.empty((samples, 3))
    arrived = np.empty(samples, bool)
    # Fired from the first depth, a needle ends at the target. From the second, its notch is centred there.
    fired_from_mm = depth_mm - np.array([gun.throw_mm, gun.notch_centre_mm])
    beyond_mm = gun.throw_mm - gun.notch_centre_mm
    touches, steep = np.zeros((2, len(obstacles.assessed))), 0
    for batch, needles, is_steep in bend_insertions(draws, settings, progress):
        firing = fire(_carried_on(needles, beyond_mm), gun, obstacles, fired_from_mm)
        touches += firing.risk_table() * len(is_steep)
        arrived[batch] = ~firing.stopped[0]
        stops = np.minimum(np.searchsorted(depths_mm, firing.ends_mm[0] - 1e-3), steps - 1)
        tips_mm[batch, :2] = needles.offsets_mm[:, stops, np.arange(len(stops))].T
        tips_mm[batch, 2] = depths_mm[stops]
        offsets_mm[:, 1:, batch] = needles.offsets_mm[:, stations]
        steep += int(is_steep.sum())

    spread = replace(draws.line, depths_mm=np.append(0, depths_mm[stations]), offsets_mm=offsets_mm)
    bands = fit_bands(spread, (0.5, 0.95))
    misses_mm = np.linalg.norm(tips_mm - [0, 0, depth_mm], axis=1)
    median_miss_mm, miss95_mm = engines.quantiles(misses_mm, (0.5, 0.95))
    distances_mm = np.sqrt(engines.quantiles(offsets_mm[0] ** 2 + offsets_mm[1] ** 2, (0.5, 0.95)))
    medians_mm = np.moveaxis(engines.quantiles(offsets_mm, [0.5]), 0, -1)
    placed, fired = (
        dict.fromkeys(obstacles.structures) | dict(zip(obstacles.assessed, row.tolist(), strict=True))
        for row in touches / samples
    )
    return Plan(
        entry_ras=entry_ras,
        target_ras=target_ras,
        skin_ras=skin_ras,
        layers=layers,
        bone_depth_mm=bone_depth_mm,
        median_miss_mm=float(median_miss_mm),
        miss95_mm=float(miss95_mm),
        hit_radius_mm=settings.hit_radius_mm,
        hit_probability=float(np.mean(arrived & (misses_mm <= settings.hit_radius_mm))),
        touch_probability=placed,
        fired_touch_probability=fired,
        fired_beyond_mm=beyond_mm,
        depths_mm=spread.depths_mm + skin.depth_mm,
        path_ras=replace(spread, offsets_mm=medians_mm).points_ras()[:, 0],
        offsets_mm=distances_mm,
        bands=bands,
        tips_ras=skin_ras + tips_mm[:TIPS_KEPT] @ spread.frame,
        method=engines.describe_method(
            settings.engine, draws.moduli_kpa, draws.moduli_along_kpa, depth_mm, settings.mechanics, draws.diagnostics
        ),
        basis=conditions.basis,
        warnings=[skin.remark] * bool(skin.remark)
        + _input_warnings(anatomy, depth_mm, layers, settings)
        + coverage_warnings(obstacles, skin_ras, target_ras + beyond_mm * unit(direction))
        + engines.reliability_warnings(steep / samples, samples, draws.diagnostics),
        diagnostics=draws.diagnostics,
    )


def _carried_on(needles: Bundle, length_mm: float) -> Bundle:
    """The needles, extended in a straight line, as a gun's stylet goes when it is fired."""
    further_mm = np.linspace(0, length_mm, math.ceil(length_mm) + 1)[1:]
    back = min(HEADING_STEPS, len(needles.depths_mm) - 1)
    tips_mm, span_mm = needles.offsets_mm[:, -1:], max(needles.depths_mm[-1] - needles.depths_mm[-1 - back], 1e-6)
    slopes = (tips_mm - needles.offsets_mm[:, -1 - back, None]) / np.float32(span_mm)
    offsets_mm = np.concatenate([needles.offsets_mm, tips_mm + slopes * further_mm.astype(np.float32)[:, None]], axis=1)
    return replace(
        needles, depths_mm=np.append(needles.depths_mm, needles.depths_mm[-1] + further_mm), offsets_mm=offsets_mm
    )


def _point(name: str, point: ArrayLike) -> Array:
    point = np.array(point, dtype=float)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"The {name} must be three finite numbers, R A S, not {point.tolist()}.")
    return point


def _straight_line(
    anatomy: Anatomy, entry_ras: Array, direction: Array, bones: list[str]
) -> tuple[list[PathLayer], float | None]:
    """The tissues on the line, and the depth at which it meets bone."""
    depth_mm = float(np.linalg.norm(direction))
    ends_mm = step_depths_mm(depth_mm, math.ceil(depth_mm / LAYER_RESOLUTION_MM))
    step_mm = float(ends_mm[0])
    line = Bundle.straight(entry_ras, direction, ends_mm - step_mm / 2)
    layers = [
        PathLayer(anatomy.tissue_names[index], len(list(run)) * step_mm)
        for index, run in groupby(anatomy.tissue_along(line)[:, 0].tolist())
    ]
    in_bone = np.flatnonzero(anatomy.flags_along(line, dict.fromkeys(bones, 1)))
    return layers, float(in_bone[0] * step_mm) if in_bone.size else None


def _input_warnings(anatomy: Anatomy, depth_mm: float, layers: list[PathLayer], settings: PlanSettings) -> list[str]:
    warnings = list(anatomy.remarks)
    if anatomy.names and all(layer.segment not in anatomy.names for layer in layers):
        warnings.append("The path crosses no segment. Check that the points and the segmentation belong together.")
    if settings.mechanics.turn_deg and settings.mechanics.turn_depth_mm >= depth_mm:
        warnings.append("The bevel's turn is deeper than the target, so it has no effect.")
    return warnings
