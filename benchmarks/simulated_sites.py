"""Simulated sites and patients for procedure_gain.py. Their mechanics are not the forecast's.

The true needle follows an arc of constant curvature, with kinks at the skin and at the pelvic floor. An insertion's
error is sqrt(share) times the patient's own draw plus sqrt(1 - share) times a new one, and the site's bias. Only the
patient's own draw obeys the bevel that was asked for, so with nothing shared the bevel does not steer at all.
Offsets are complex numbers, right + i · anterior.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideLine
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import rigid

PLACED = PlacedTemplate(load_template(), rigid(np.zeros(3), np.array([0, 0, -20.0])))
"""Its needles leave the plate at S = 30."""
GUN = Gun(confirmed=True)
LESION_RADIUS_MM, LESION_SD_MM, DEPTH_SD_MM, SLICE_MM = 5.0, 1.0, 2.0, 3.6
ARTEFACT_SD_MM, POINT_SD_MM, SEEN_MM = 0.8, 0.45, 36.0
DRAWS = 2000


def across(rng: np.random.Generator, sd: float, count: int) -> Array:
    return rng.normal(0, sd, (count, 2)) @ [1, 1j]


@dataclass(frozen=True)
class Site:
    share: float
    bias_mm: complex = 0j
    """At 100 mm. Half of it is an offset, and half a slope."""
    size: float = 1.0

    def steady_mm(self, past_skin_mm: Array) -> Array:
        return self.bias_mm * (0.5 + past_skin_mm / 200)


class Errors:
    def __init__(self, rng: np.random.Generator, count: int, obeys_bevel: bool) -> None:
        self.offsets_mm, self.floor_slopes = across(rng, 1.0, count), across(rng, 0.025, count)
        self.skin_slopes = across(rng, 0.036, count) * rng.lognormal(0, 0.4, count)
        self.floors_mm = rng.uniform(30, 70, count)
        twists_rad = rng.normal(0, 0.45, count) if obeys_bevel else rng.uniform(0, 2 * math.pi, count)
        self.curvatures_per_mm = rng.lognormal(math.log(1 / 1800), 0.6, count) * np.exp(1j * twists_rad)

    def at(self, past_skin_mm: Array, bevel_deg: float) -> Array:
        """[point, draw]"""
        t = past_skin_mm[:, None]
        arcs = 1j * cmath.exp(1j * math.radians(bevel_deg)) * self.curvatures_per_mm * t**2 / 2
        return self.offsets_mm + arcs + self.skin_slopes * t + self.floor_slopes * np.maximum(t - self.floors_mm, 0)


@dataclass(frozen=True, eq=False)
class Outcome:
    needle: SeenNeedle
    """As a scan shows it."""
    is_hit: bool
    """Whether its core holds 1 mm of lesion."""
    true_chance: float
    """Of a hit, for this aim in this patient."""


def are_hits(misses_mm: Array, notch_past_lesion_mm: Array) -> Array:
    half_chords_mm = np.sqrt(np.maximum(LESION_RADIUS_MM**2 - np.abs(misses_mm) ** 2, 0))
    return np.minimum(2 * half_chords_mm, half_chords_mm + GUN.notch_mm / 2 - np.abs(notch_past_lesion_mm)) >= 1


class Patient:
    def __init__(self, seed: list[int], site: Site) -> None:
        rng = np.random.default_rng(seed)
        self.seed, self.site, self.own = seed, site, Errors(rng, 1, obeys_bevel=True)
        self.skin_mm = rng.uniform(3, 25)
        self.target = Target("lesion", rng.uniform([-18, -22, 120], [18, 8, 160]))
        self.lesion_ras = self.target.centre_ras + rng.normal(0, LESION_SD_MM, 3)

    def offsets_mm(self, own: Errors, new: Errors, distances_mm: Array, bevel_deg: float) -> Array:
        site, t = self.site, distances_mm - self.skin_mm
        random = math.sqrt(site.share) * own.at(t, bevel_deg) + math.sqrt(1 - site.share) * new.at(t, bevel_deg)
        return site.size * random + site.steady_mm(t)[:, None]

    def insert(self, number: int, line: GuideLine, depth_mm: float, bevel_deg: float) -> Outcome:
        """The first of many draws is what happens, and all of them give the true chance."""
        rng = np.random.default_rng([*self.seed, number + 1])
        new, tips_mm = Errors(rng, DRAWS, False), depth_mm - line.length_mm + rng.normal(0, DEPTH_SD_MM, DRAWS)
        x_mm, y_mm, level_mm = self.lesion_ras - line.exit_ras
        seen_mm = tips_mm[0] + rng.uniform(0, 4) + rng.uniform(-0.5, 0.5) * SLICE_MM - np.array([SEEN_MM, 0])
        offsets_mm = self.offsets_mm(self.own, new, np.append(seen_mm, level_mm), bevel_deg)
        hits = are_hits(offsets_mm[-1] - complex(x_mm, y_mm), tips_mm + GUN.notch_centre_mm - level_mm)
        points = offsets_mm[:2, 0] + across(rng, ARTEFACT_SD_MM, 1) + across(rng, POINT_SD_MM, 2)
        path_ras = line.exit_ras + np.column_stack([points.real, points.imag, seen_mm])
        return Outcome(SeenNeedle(line.label, bevel_deg, path_ras), bool(hits[0]), float(hits.mean()))


class ToldTheTruth:
    """Aims with the simulator's own mechanics, share and bias. It learns only the patient, by importance sampling."""

    PARTICLES = 4000

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.own, self.new = Errors(rng, self.PARTICLES, True), Errors(rng, self.PARTICLES, False)
        self.lesions_mm = across(rng, LESION_SD_MM, self.PARTICLES)

    def weights(self, patient: Patient, needles: tuple[SeenNeedle, ...]) -> Array:
        site, log_weights = patient.site, np.zeros(self.PARTICLES)
        for needle in needles:
            x_mm, y_mm, distances_mm = (needle.path_ras - PLACED.line(needle.hole).exit_ras).T
            t, bevel_deg = distances_mm - patient.skin_mm, needle.bevel_deg or 0.0
            own_mm = site.size * math.sqrt(site.share) * self.own.at(t, bevel_deg)
            misses = (x_mm + 1j * y_mm - site.steady_mm(t))[:, None] - own_mm
            covariance = site.size**2 * (1 - site.share) * np.cov(self.new.at(t, 0)).real / 2
            covariance += ARTEFACT_SD_MM**2 + POINT_SD_MM**2 * np.eye(2)
            squares = np.sum(misses.conj() * np.linalg.solve(covariance, misses), axis=0).real
            log_weights -= (12 + 4) / 2 * np.log1p(squares / (12 - 2))  # The new draw has tails like a t of 12.
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.sum()

    def choose(self, patient: Patient, needles: tuple[SeenNeedle, ...]) -> tuple[GuideLine, float]:
        weights, target_ras = self.weights(patient, needles), patient.target.centre_ras
        level_mm, options = target_ras[2:] - PLACED.exits_ras[0, 2], []
        wanted_mm = (target_ras - PLACED.exits_ras)[:, :2] @ [1, 1j]
        for bevel_deg in (0.0, 90.0, 180.0, 270.0):
            ends_mm = patient.offsets_mm(self.own, self.new, level_mm, bevel_deg)[0] - self.lesions_mm
            for hole in np.argsort(np.abs(wanted_mm - weights @ ends_mm))[:4]:
                options.append((weights @ (np.abs(ends_mm - wanted_mm[hole]) < LESION_RADIUS_MM), hole, bevel_deg))
        _, hole, bevel_deg = max(options)
        return PLACED.line(PLACED.labels[hole]), bevel_deg
