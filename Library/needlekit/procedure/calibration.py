"""Predicts a patient's next insertion from the tracks of earlier ones, all measured along the guide from the skin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from needlekit.anatomy.segments import NO_ANATOMY, UNSEGMENTED
from needlekit.arrays import Array
from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.priors import Prior
from needlekit.deflection.sampling import stream
from needlekit.errors import InputError, check_range
from needlekit.planning.forecast.conditions import Conditions, as_complex, place_of
from needlekit.planning.forecast.error_model import (
    SHAPES,
    EntryError,
    ErrorModel,
    Sharing,
    even_normals,
    right_and_anterior,
)
from needlekit.planning.forecast.posterior import MeasuredPath, Posterior
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import SiteModel
from needlekit.planning.tissues import Tissue, Tissues
from needlekit.threads import one_blas_thread
from needlekit.tracks import Track

MAX_TRACKS = 30
PARTICLES, DRAWS = 2048, 20_000
MOST_POINTS = 25
LEAST_NOISE_MM, SPARSE_NOISE_MM = 0.1, 0.5
ON_AXIS_MM = 0.3


@dataclass(frozen=True, eq=False)
class Calibration:
    tip_mm: Array
    """The likeliest x and y of the next insertion's tip."""
    tip95_mm: float
    """The radius round `tip_mm` that holds it with a chance of 95%."""
    mean_tip_mm: Array
    shared: float
    """The expected share of the deviation's variance that the insertions have in common."""
    modulus_kpa: Array
    """The 2.5th, 50th and 97.5th percentiles."""
    unexplained: list[str]
    basis: str
    """A sentence on what the forecast rests on, besides these tracks."""


@dataclass(frozen=True)
class TrackModel:
    """A model of tracks made by one needle in one tissue, with its bevel always in the same unknown direction."""

    mechanics: Mechanics = field(default_factory=Mechanics)
    prior: Prior = Tissue.of("soft tissue").prior
    entry: EntryError = field(default_factory=EntryError)
    sharing: Sharing = field(default_factory=Sharing)
    bevel_deg: float | None = None
    """From the table's x toward its y."""
    noise_mm: float | None = None
    """Of a point. By default it is measured from the tracks' roughness."""
    site: SiteModel = field(default_factory=SiteModel)


@one_blas_thread
def calibrate(tracks: Sequence[Track], depth_mm: float, model: TrackModel | None = None) -> Calibration:
    model = model or TrackModel()
    check_range("The depth", depth_mm, 1, model.mechanics.needle.length_mm, "mm")
    check_range("The number of tracks", len(tracks), 1, MAX_TRACKS)
    noise_mm = roughness_mm(tracks) if model.noise_mm is None else model.noise_mm
    check_range("The points' noise", noise_mm, 0.01, 10, "mm")
    tissues = Tissues({UNSEGMENTED: Tissue("soft tissue", model.prior, False)})
    conditions = track_conditions(PlanSettings(model.mechanics, tissues, model.entry, site=model.site))
    paths = [measured_track(conditions, track, noise_mm) for track in tracks]
    errors = _errors(conditions, tracks)
    moduli_kpa = model.prior.modulus_kpa(even_normals(PARTICLES, 1, skip=3 * SHAPES)[:, 0].real)
    deepest_mm = max(depth_mm, *(track.points_mm[-1, 2] for track in tracks))
    bending_mm, gap_mm = _tip_tracks(model, errors, moduli_kpa, math.ceil(deepest_mm)), conditions.skin_mm
    needles = [(path, bending_mm(path.distances_mm - gap_mm)) for path in paths]
    posterior = Posterior(errors, model.sharing, conditions.skins_mm, conditions.pose_sds, PARTICLES, needles)

    line, distance_mm = track_line(conditions), gap_mm + depth_mm
    passage = conditions.passage(line, distance_mm)
    patients = posterior.draws(DRAWS, place_of(line), passage)
    means, variances = patients.moments_mm(distance_mm)
    means += bending_mm(np.array([depth_mm]))[patients.particles, 0]
    means += errors.steady_mm(passage, np.array([distance_mm]), gap_mm)
    variances += noise_mm**2
    tip = _mode(means, variances)
    tips = means + np.sqrt(variances) * even_normals(DRAWS, 1)[:, 0]
    return Calibration(
        tip_mm=np.array(right_and_anterior(tip)),
        tip95_mm=float(np.quantile(np.abs(tips - tip), 0.95)),
        mean_tip_mm=np.array(right_and_anterior(means.mean())),
        shared=posterior.mean_share,
        modulus_kpa=np.quantile(moduli_kpa[patients.particles], [0.025, 0.5, 0.975]),
        unexplained=[track.name for track, explained in zip(tracks, posterior.explained, strict=True) if not explained],
        basis=conditions.basis,
    )


def track_conditions(settings: PlanSettings, guide_kind: GuideKind | None = None) -> Conditions:
    return Conditions(settings, NO_ANATOMY, np.array([settings.mechanics.gap_mm]), guide_kind)


def track_line(conditions: Conditions) -> GuideLine:
    """A table's x, y and z are taken as right, anterior and superior, with the skin at the origin."""
    return GuideLine("", np.array([0, 0, -conditions.skin_mm]), np.array([0, 0, 1.0]), 0.0)


def measured_track(conditions: Conditions, track: Track, noise_mm: float) -> MeasuredPath:
    _check_along_z(track)
    line, kept = track_line(conditions), np.unique(np.linspace(0, len(track.points_mm) - 1, MOST_POINTS).round())
    x, y, distances_mm = line.to_local(track.points_mm[kept.astype(int)]).T
    passage = conditions.passage(line, math.ceil(distances_mm[-1]))
    # A track that was zeroed on its first point carries that point's error all along.
    zeroing_mm = np.full((len(kept), 1), noise_mm)
    distances_mm = np.maximum(distances_mm, conditions.skin_mm)
    return MeasuredPath(place_of(line), passage, distances_mm, x + 1j * y, noise_mm, zeroing_mm)


def _errors(conditions: Conditions, tracks: Sequence[Track]) -> ErrorModel:
    """Without a site's model, the tracks may be a robot's in a phantom, whose bevel steers and whose needles repeat."""
    errors, entry = conditions.model, conditions.settings.entry
    if conditions.learned and conditions.learned.is_used:
        return replace(errors, offset_mm=0.0, steady=((0.0, 0.0), *errors.steady[1:])) if are_zeroed(tracks) else errors
    is_on_axis = all(np.linalg.norm(track.points_mm[0]) < ON_AXIS_MM for track in tracks)
    entry = replace(entry, offset_sd_mm=0.0) if is_on_axis else entry
    return replace(ErrorModel.of_entry(entry), doubt_mm=errors.doubt_mm)


def are_zeroed(tracks: Sequence[Track]) -> bool:
    """Whether each track was measured from its own entry point.

    One measured from the guide never starts at exactly 0.
    """
    return all(np.allclose(track.points_mm[0, :2], 0) for track in tracks)


def _tip_tracks(model: TrackModel, errors: ErrorModel, moduli_kpa: Array, steps: int) -> Callable[[Array], Array]:
    """Gives [particle, depth]: how far the bevel has bent each particle's tip by the time it is at each depth."""
    pushes = np.exp(2j * np.pi * np.arange(PARTICLES) / PARTICLES)
    if model.bevel_deg is not None:
        check_range("The bevel's direction", model.bevel_deg, -360, 360, "degrees")
        pushes[:] = np.exp(1j * math.radians(model.bevel_deg - 90))
    pushes *= errors.draw_bevel_effects(PARTICLES, stream(0, "bevel effect"))
    planar = exact.insert(np.tile(moduli_kpa.astype(np.float32), (steps, 1)), steps, model.mechanics).track_mm
    table = np.vstack([np.zeros(PARTICLES), as_complex(planar) * pushes])

    def bending_mm(depths_mm: Array) -> Array:
        depths_mm = np.clip(depths_mm, 0, steps)
        before = np.minimum(depths_mm.astype(int), steps - 1)
        return (table[before] + (depths_mm - before)[:, None] * (table[before + 1] - table[before])).T

    return bending_mm


def _check_along_z(track: Track) -> None:
    first, last = track.points_mm[[0, -1]]
    if last[2] - first[2] < np.linalg.norm(last[:2] - first[:2]) or first[2] < -5 or last[2] > 400:
        raise InputError(f"{track.title} does not run along z from the skin: z must rise from entry to tip, from 0 on.")
    if np.linalg.norm(first[:2]) > 20 + first[2] / 2:
        raise InputError(f"{track.title} starts far from the guide's axis: x and y must be measured from that axis.")


def roughness_mm(tracks: Sequence[Track]) -> float:
    """The scatter of the points round a cubic, in the median track."""
    scatters = []
    for track in tracks:
        if (spare := len(track.points_mm) - 4) >= 3:
            powers = np.vander(track.points_mm[:, 2] / 100, 4)
            left = track.points_mm[:, :2] - powers @ np.linalg.lstsq(powers, track.points_mm[:, :2])[0]
            scatters.append(math.sqrt(np.sum(left**2) / (2 * spare)))
    return max(float(np.median(scatters)), LEAST_NOISE_MM) if scatters else SPARSE_NOISE_MM


def _mode(means: Array, variances: Array) -> complex:
    """The most likely point of a mixture of round Gaussians, found by climbing from its mean."""
    mode = means.mean()
    for _ in range(40):
        weights = np.exp(-0.5 * np.abs(means - mode) ** 2 / variances) / variances**2
        mode = weights @ means / weights.sum()
    return complex(mode)
