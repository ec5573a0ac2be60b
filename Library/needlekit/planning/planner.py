"""The plan for one entry and one target."""

import math
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, Bundle
from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection import engines
from needlekit.deflection.needle import step_depths_mm
from needlekit.deflection.sampling import ChainDiagnostics
from needlekit.errors import InputError
from needlekit.planning.bands import Band, fit_bands
from needlekit.planning.settings import PlanSettings
from needlekit.planning.simulation import bend_insertions, draw_insertions, first_contacts

MIN_DEPTH_MM = 1.0
SKIN_TOLERANCE_MM = 5.0
SHORT_PATH_MM = 60.0
"""A prostate scan ends nearer to the gland than this, and the perineum is further."""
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
    layers: list[PathLayer]
    """The tissues on the straight line, from the skin."""
    bone_depth_mm: float | None
    """Where the straight line meets bone. Needles stop at bone, and the path and bands then end there."""
    median_miss_mm: float
    miss95_mm: float
    hit_radius_mm: float
    hit_probability: float
    touch_probability: dict[str, float | None]
    """For each structure to avoid. None is not assessed."""
    depths_mm: Array
    """The stations of what follows."""
    path_ras: Array
    """The needle's median position."""
    offsets_mm: Array
    """[2, station]: the median and the 95th percentile of the distance from the straight line."""
    bands: list[Band]
    """For 50% and 95%."""
    tips_ras: Array
    """Some of the simulated tips."""
    method: str
    warnings: list[str]
    diagnostics: ChainDiagnostics | None

    @property
    def depth_mm(self) -> float:
        return float(np.linalg.norm(self.target_ras - self.entry_ras))


def plan_path(
    anatomy: Anatomy,
    entry_ras: ArrayLike,
    target_ras: ArrayLike,
    settings: PlanSettings | None = None,
    progress: Progress = no_progress,
) -> Plan:
    """Predict a needle that is aimed from `entry_ras`, on the skin, straight at `target_ras`."""
    settings = settings or PlanSettings()
    entry_ras, target_ras = _point("entry", entry_ras), _point("target", target_ras)
    direction = target_ras - entry_ras
    depth_mm = float(np.linalg.norm(direction))
    if depth_mm < MIN_DEPTH_MM:
        raise InputError(
            f"The entry and the target are the same point: they must be {MIN_DEPTH_MM:g} mm or more apart."
        )
    settings.mechanics.check_reach(depth_mm)

    settings = replace(settings, tissues=settings.tissues.for_anatomy(anatomy))
    structures = settings.tissues.structures(anatomy.names, settings.tissues.region_at(anatomy, target_ras))
    layers, bone_depth_mm = _straight_line(anatomy, entry_ras, direction, structures["Bone"])
    draws = draw_insertions(anatomy, entry_ras, direction, depth_mm, settings)
    depths_mm = draws.line.depths_mm
    steps, samples = len(depths_mm), settings.samples
    last_drawn = steps - 1 if bone_depth_mm is None else int(np.searchsorted(depths_mm[:-1], bone_depth_mm))
    stations = np.arange(last_drawn, -1, -STATION_SPACING_MM)[::-1]

    offsets_mm = np.empty((2, len(stations) + 1, samples), np.float32)
    offsets_mm[:, 0] = draws.deviations.offsets_mm
    tips_mm = np.empty((samples, 3))
    touches = {structure: 0 for structure, names in structures.items() if names}
    steep = 0
    for batch, needles, is_steep in bend_insertions(draws, settings, progress):
        contacts = first_contacts(anatomy, needles, structures, settings.mechanics.needle.diameter_mm / 2)
        stops = np.minimum(contacts.get("Bone", np.full(len(is_steep), steps)), steps - 1)
        for structure, first_steps in contacts.items():
            touches[structure] += int(np.count_nonzero(first_steps <= stops))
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
    return Plan(
        entry_ras=entry_ras,
        target_ras=target_ras,
        layers=layers,
        bone_depth_mm=bone_depth_mm,
        median_miss_mm=float(median_miss_mm),
        miss95_mm=float(miss95_mm),
        hit_radius_mm=settings.hit_radius_mm,
        hit_probability=float(np.mean(misses_mm <= settings.hit_radius_mm)),
        touch_probability={name: touches[name] / samples if name in touches else None for name in structures},
        depths_mm=spread.depths_mm,
        path_ras=replace(spread, offsets_mm=medians_mm).points_ras()[:, 0],
        offsets_mm=distances_mm,
        bands=bands,
        tips_ras=entry_ras + tips_mm[:TIPS_KEPT] @ spread.frame,
        method=engines.describe_method(
            settings.engine, draws.moduli_kpa, draws.moduli_along_kpa, depth_mm, settings.mechanics, draws.diagnostics
        ),
        warnings=_input_warnings(anatomy, draws.line, layers, settings)
        + engines.reliability_warnings(steep / samples, samples, draws.diagnostics),
        diagnostics=draws.diagnostics,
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


def _input_warnings(anatomy: Anatomy, line: Bundle, layers: list[PathLayer], settings: PlanSettings) -> list[str]:
    warnings = list(anatomy.remarks)
    before_entry = Bundle.straight(line.origin_ras, line.frame[2], np.array([-SKIN_TOLERANCE_MM]))
    if (outside := anatomy.tissue_names[anatomy.tissue_along(before_entry)[0, 0]]) != UNSEGMENTED:
        warnings.append(
            f"The entry is in {outside}, not on the skin, so the path is too short and its bands too narrow."
        )
    elif _is_short(layers, settings):
        warnings.append(
            f"The path is only {line.depths_mm[-1]:.0f} mm long. If the skin is outside the scan, the real path is"
            " longer, and the miss larger."
        )
    first, *deeper = layers
    meets_skin_next = bool(deeper) and settings.tissues[deeper[0].segment].preset == "skin"
    if first.segment == UNSEGMENTED and first.length_mm > SKIN_TOLERANCE_MM and meets_skin_next:
        warnings.append(f"The entry is {first.length_mm:.0f} mm outside the skin, and that air counts as tissue.")
    if all(layer.segment not in anatomy.names for layer in layers):
        warnings.append("The path crosses no segment. Check that the points and the segmentation belong together.")
    if settings.mechanics.turn_deg and settings.mechanics.turn_depth_mm >= line.depths_mm[-1]:
        warnings.append("The bevel's turn is deeper than the target, so it has no effect.")
    return warnings


def _is_short(layers: list[PathLayer], settings: PlanSettings) -> bool:
    """As when the entry was put where the scan ends. A segmented skin settles it."""
    has_skin = any(settings.tissues[layer.segment].preset == "skin" for layer in layers)
    is_short = sum(layer.length_mm for layer in layers) < SHORT_PATH_MM
    return is_short and not has_skin and settings.tissues.scenario == "patient"
