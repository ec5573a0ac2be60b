"""Predicts a patient's next insertion from the tracks of earlier ones, all measured along the guide from the skin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from needlekit.arrays import Array
from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.priors import Prior
from needlekit.errors import InputError, check_range
from needlekit.planning.settings import EntryError
from needlekit.planning.tissues import Tissue
from needlekit.procedure.deviation import SHAPES, Posterior, Sharing, Sighting, even_normals, shapes_mm
from needlekit.tracks import Track

MAX_TRACKS = 30
PARTICLES, DRAWS = 2048, 20_000
MOST_POINTS = 25
LEAST_NOISE_MM, SPARSE_NOISE_MM = 0.1, 0.5
ON_AXIS_MM = 0.3
# A table does not say whether a robot pierced a phantom or a hand a patient, so very close repeats are possible.
ANY_SETTING = Sharing(prior=(1.0, 0.5))
SKIN_MM, EXIT_MM = np.zeros(1), np.zeros(3)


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


@dataclass(frozen=True)
class TrackModel:
    """The same needle each time, with its bevel in the same, unknown direction, in one tissue."""

    mechanics: Mechanics = field(default_factory=Mechanics)
    prior: Prior = Tissue.of("soft tissue").prior
    entry: EntryError = field(default_factory=EntryError)
    sharing: Sharing = ANY_SETTING
    bevel_deg: float | None = None
    """From the table's x toward its y."""
    noise_mm: float | None = None
    """Of a point. By default it is measured from the tracks' roughness."""


def calibrate(tracks: Sequence[Track], depth_mm: float, model: TrackModel | None = None) -> Calibration:
    model = model or TrackModel()
    check_range("The depth", depth_mm, 1, model.mechanics.needle.length_mm, "mm")
    check_range("The number of tracks", len(tracks), 1, MAX_TRACKS)
    for track in tracks:
        _check_along_z(track)
    steps = math.ceil(max(depth_mm, *(track.points_mm[-1, 2] for track in tracks)))
    normals = even_normals(PARTICLES, 1, skip=3 * SHAPES)[:, 0]
    moduli_kpa = model.prior.modulus_kpa(normals.real)
    pushes = np.exp(2j * np.pi * np.arange(PARTICLES) / PARTICLES)
    if model.bevel_deg is not None:
        check_range("The bevel's direction", model.bevel_deg, -360, 360, "degrees")
        pushes[:] = np.exp(1j * math.radians(model.bevel_deg))
    planar = exact.insert(np.tile(moduli_kpa.astype(np.float32), (steps, 1)), steps, model.mechanics).track_mm
    table = np.vstack([np.zeros(PARTICLES), np.tensordot([1, 1j][: len(planar)], planar, 1) * pushes])

    def bending_mm(depths_mm: Array) -> Array:
        depths_mm = np.clip(depths_mm, 0, steps)
        before = np.minimum(depths_mm.astype(int), steps - 1)
        return (table[before] + (depths_mm - before)[:, None] * (table[before + 1] - table[before])).T

    noise_mm = roughness_mm(tracks) if model.noise_mm is None else model.noise_mm
    check_range("The points' noise", noise_mm, 0.01, 10, "mm")
    sightings = []
    for track in tracks:
        x, y, z = track.points_mm[
            np.unique(np.linspace(0, len(track.points_mm) - 1, MOST_POINTS).round().astype(int))
        ].T
        # A track that was zeroed on its first point carries that point's error all along.
        sightings.append(
            Sighting(EXIT_MM, np.maximum(z, 0), x + 1j * y, bending_mm(z), noise_mm, np.full((len(z), 1), noise_mm))
        )
    zeroed = all(np.linalg.norm(track.points_mm[0]) < ON_AXIS_MM for track in tracks)
    entry = EntryError(0, model.entry.angle_scale_deg) if zeroed else model.entry
    posterior = Posterior(SKIN_MM, PARTICLES, entry, model.sharing, sightings)

    patients, shapes = posterior.patients(DRAWS, EXIT_MM), shapes_mm(np.array(depth_mm))
    means = bending_mm(np.array([depth_mm]))[patients.particles, 0] + patients.shared_means @ shapes
    variances = np.sum((shapes @ patients.shared_roots) ** 2 + (patients.new_sds * shapes) ** 2, axis=1) + noise_mm**2
    tip = _mode(means, variances)
    tips = means + np.sqrt(variances) * even_normals(DRAWS, 1)[:, 0]
    return Calibration(
        tip_mm=np.array([tip.real, tip.imag]),
        tip95_mm=float(np.quantile(np.abs(tips - tip), 0.95)),
        mean_tip_mm=np.array([means.real.mean(), means.imag.mean()]),
        shared=posterior.mean_share,
        modulus_kpa=np.quantile(moduli_kpa[patients.particles], [0.025, 0.5, 0.975]),
        unexplained=[track.name for track, explained in zip(tracks, posterior.explained, strict=True) if not explained],
    )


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
    """Climbs a mixture of round Gaussians from its mean."""
    mode = means.mean()
    for _ in range(40):
        weights = np.exp(-0.5 * np.abs(means - mode) ** 2 / variances) / variances**2
        mode = weights @ means / weights.sum()
    return complex(mode)
