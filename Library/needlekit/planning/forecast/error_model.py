"""How needles leave their intended line.

An offset across a line is a complex number: anterior + i · left, for a line that runs toward the head. It has three
parts. The bevel's bending comes from the beam model. A steady deflection is the same for every patient of a site. The
rest is random: a sum of four shapes, whose weights are partly shared by a patient's needles and partly new each time.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, softmax

from needlekit.arrays import Array
from needlekit.errors import check_range

SHAPES = 4
SHAPE_LENGTH_MM = 100.0
IS_SCALED = np.array([False, True, True, True])
"""Which shapes grow with a patient's scale. The offset does not, since the guide limits it."""
SCALES = 1.42 ** np.arange(-2.0, 6)
NEW_SD_EDGES = np.array([0, 0.03, 0.06, 0.1, 0.16, 0.25, 0.37, 0.52, 0.7, 0.86, 1])
"""The grid for the share that repeats, as values of sqrt(1 - share). It is finest where needles repeat well."""
BEND_TO_ANGLE, WAVE_TO_ANGLE = 0.3, 0.05
RADIUS95_SDS = math.sqrt(-2 * math.log(0.05))
"""The radius that holds 95% of a round Gaussian."""
GROWTH_STEP_MM = 10.0
UNSEEN_TURN_RAD = math.radians(3.0)
"""The spread of a turn that is assumed beyond the depth of a site's needles. It is about the whole published error."""

STEADY_TERMS = {"offset": slice(0, 1), "slope and bend": slice(1, 3), "place": slice(3, 5), "path": slice(5, 9)}
"""The columns of `Passage.steady_shapes`."""


@dataclass(frozen=True)
class EntryError:
    """How the needle leaves its intended line at the skin, about each of the two axes across it."""

    offset_sd_mm: float = 1.5
    angle_scale_deg: float = 2.2
    """The scale of a Student's t, for the angle at which the tip is seen from the skin at a depth of 100 mm."""

    def __post_init__(self) -> None:
        check_range("The entry offset's spread", self.offset_sd_mm, 0, 20, "mm")
        check_range("The entry angle's spread", self.angle_scale_deg, 0, 20, "degrees")


@dataclass(frozen=True)
class Sharing:
    share: float | None = None
    """The share of the random part's variance that a patient's needles have in common. With None, it is learned."""
    prior: tuple[float, float] | None = None
    """A beta distribution to start from, in place of the error model's."""
    reach_mm: float = 50.0
    """What two needles share fades with the distance between their lines, as a Gaussian of this width."""

    def __post_init__(self) -> None:
        if self.share is not None:
            check_range("The shared part of the error", self.share, 0, 0.99)

    def likeness(self, first_ras: Array, second_ras: Array) -> Array:
        """How much of what is shared two lines have in common, given a point of each at the same depth."""
        return np.exp(-0.5 * np.sum((first_ras - second_ras) ** 2, axis=-1) / self.reach_mm**2)


@dataclass(frozen=True)
class Passage:
    """What one line goes through. Distances count from the guide's exit."""

    beam_bend: float = 0.0
    """The beam model's typical bending on this line, as a weight of the bend's shape."""
    anterior_mm: float = 0.0
    left_mm: float = 0.0
    """Where the line passes the gland's centre. Both are 0 with no gland."""
    floor_mm: float | None = None
    """Its length in the pelvic floor. None if that is not outlined."""
    floor_from_mm: float = 0.0
    gland_from_mm: float | None = None
    end_mm: float = 0.0

    def steady_shapes(self, distances_mm: Array, skin_mm: float) -> Array:
        """[point, term]: a bias, a slope that depends on the line's place, and kinks at the floor and at the gland.

        Each kink has a second term that changes its sign with the side, since the pelvis is mirrored.
        """
        offset, slope, bend = (shapes_mm(distances_mm - skin_mm)[:, :3] / [1, SHAPE_LENGTH_MM, SHAPE_LENGTH_MM]).T
        floor_mm, side = self.floor_mm or 0.0, np.clip(self.left_mm / 10, -1, 1)
        floor = floor_mm / 10 * np.maximum(distances_mm - self.floor_from_mm - floor_mm / 2, 0) / 50
        gland = np.maximum(distances_mm - (math.inf if self.gland_from_mm is None else self.gland_from_mm), 0) / 30
        places = slope * self.anterior_mm / 20, slope * self.left_mm / 20
        return np.column_stack([offset, slope, bend, *places, floor, side * floor, gland, side * gland])


@dataclass(frozen=True)
class ErrorModel:
    """Spreads are along each axis, for a patient whose scale is 1."""

    offset_mm: float
    slope: float
    bend: float
    wave: float
    stray: float = 0.0
    """Bending in no known direction, as a share of the beam model's."""
    bevel_effects: tuple[float, float] = (1.0, 1.0)
    """The share of the beam's bending that follows the bevel is uniform over this range, and 0 where it is below 0."""
    degrees_of_freedom: float = 4.0
    """Of the Student's t that the patients' scales give.

    A normal spread with the clinical median would put 2% of misses beyond 15 mm, but 12% were measured there.
    """
    share_prior: tuple[float, float] = (1.0, 0.5)
    """The parameters of a beta distribution: the prior of the share that repeats."""
    gap_growth: float = 0.0
    floor_growth: float = 0.0
    """The logarithm of the factor by which the spread grows with 10 mm more of gap, or of pelvic floor."""
    usual_gap_mm: float = 0.0
    usual_floor_mm: float = 0.0
    steady: tuple[tuple[float, float], ...] = ()
    """The weight of each of `Passage.steady_shapes` in mm, as anterior and left."""
    doubt_mm: float = 0.0
    """The uncertainty of the steady deflection at 100 mm, as a standard deviation.

    All of a patient's needles share it.
    """
    reach_mm: float | None = None
    """How far past the skin a site's needles went. They say nothing of the tissue beyond."""

    @classmethod
    def of_entry(cls, entry: EntryError) -> "ErrorModel":
        """For a bevel that steers as the beam model says."""
        angle = math.radians(entry.angle_scale_deg)
        slope = angle * math.sqrt(1 - BEND_TO_ANGLE**2)
        return cls(entry.offset_sd_mm, slope, BEND_TO_ANGLE * angle, WAVE_TO_ANGLE * angle)

    def sds(self, beam_bend: ArrayLike, skin_mm: ArrayLike, floor_mm: ArrayLike) -> Array:
        """[..., shape] at a scale of 1. A floor that is not outlined is NaN."""
        more_floor_mm = np.nan_to_num(np.asarray(floor_mm, float) - self.usual_floor_mm)
        growth = self.gap_growth * np.subtract(skin_mm, self.usual_gap_mm) + self.floor_growth * more_floor_mm
        # The growth is capped, since a site has seen only a limited range of gaps and floors.
        factor = np.exp(np.clip(growth / GROWTH_STEP_MM, -0.7, 0.7))
        bend = np.hypot(self.bend, self.stray * np.asarray(beam_bend))
        return np.stack(np.broadcast_arrays(self.offset_mm, factor * self.slope, factor * bend, factor * self.wave), -1)

    def scaled_sds(self, passage: Passage, skin_mm: float) -> Array:
        """[scale, shape]"""
        floor_mm = math.nan if passage.floor_mm is None else passage.floor_mm
        sds, depth_mm = self.sds(passage.beam_bend, skin_mm, floor_mm), passage.end_mm - skin_mm
        if self.reach_mm is not None and depth_mm > self.reach_mm:
            sds[2] = math.hypot(sds[2], UNSEEN_TURN_RAD * (depth_mm - self.reach_mm) * SHAPE_LENGTH_MM / depth_mm**2)
        return sds * SCALES[:, None] ** IS_SCALED

    @property
    def scale_priors(self) -> Array:
        """Mixing over the scale turns a Gaussian into Student's t."""
        return softmax(-self.degrees_of_freedom * (np.log(SCALES) + 0.5 / SCALES**2))

    @property
    def log_scale_priors(self) -> Array:
        return np.log(self.scale_priors + 1e-300)  # With light tails the widest scales round to 0.

    def share_grid(self, sharing: Sharing) -> tuple[Array, Array]:
        """The shares, and their prior chances."""
        if sharing.share is not None:
            return np.array([sharing.share]), np.ones(1)
        chances = -np.diff(betainc(*sharing.prior or self.share_prior, 1 - NEW_SD_EDGES**2))
        return 1 - ((NEW_SD_EDGES[1:] + NEW_SD_EDGES[:-1]) / 2) ** 2, np.maximum(chances, 1e-12)

    @property
    def steady_weights(self) -> Array:
        return np.reshape(self.steady or [(0, 0)] * STEADY_TERMS["path"].stop, (-1, 2)) @ [1, 1j]

    def steady_mm(self, passage: Passage, distances_mm: Array, skin_mm: float) -> Array:
        return passage.steady_shapes(distances_mm, skin_mm) @ self.steady_weights

    def draw_bevel_effects(self, count: int, rng: np.random.Generator) -> Array:
        return np.interp(rng.permutation(count) + 0.5, [0, count], self.bevel_effects).clip(0)

    @property
    def mean_effect(self) -> float:
        return self._effect_moment(1)

    @property
    def mean_square_effect(self) -> float:
        return self._effect_moment(2)

    def _effect_moment(self, power: int) -> float:
        """The mean of this power of the bevel's effect, over patients."""
        (low, high), width = np.maximum(self.bevel_effects, 0).tolist(), self.bevel_effects[1] - self.bevel_effects[0]
        return (high ** (power + 1) - low ** (power + 1)) / ((power + 1) * width) if width > 1e-6 else high**power

    def radius_mm(self, past_skin_mm: Array, chance: float) -> Array:
        """The radius that holds this share of the random part, on a line where the beam model adds nothing."""
        variances = shapes_mm(past_skin_mm) ** 2 @ self.scaled_sds(Passage(), self.usual_gap_mm).T ** 2
        low_mm, high_mm = np.zeros(len(variances)), 5 * np.sqrt(variances.max(axis=1))
        for _ in range(40):
            middle_mm = (low_mm + high_mm) / 2
            beyond = np.exp(-0.5 * middle_mm[:, None] ** 2 / np.maximum(variances, 1e-12)) @ self.scale_priors
            low_mm, high_mm = np.where(beyond > 1 - chance, [middle_mm, high_mm], [low_mm, middle_mm])
        return high_mm


def right_and_anterior(offset_mm: complex) -> tuple[float, float]:
    """For a line that runs toward the head. These are also a table of tracks' x and y."""
    return -offset_mm.imag, offset_mm.real


def shapes_mm(past_skin_mm: Array) -> Array:
    """[..., shape]: an offset, a slope, a bend and a wave. The last two stand for what the beam model leaves out."""
    t = np.maximum(past_skin_mm, 0)
    wave = SHAPE_LENGTH_MM * np.sin(np.pi * t / SHAPE_LENGTH_MM)
    return np.stack([np.clip(past_skin_mm + 1, 0, 1), t, t**2 / SHAPE_LENGTH_MM, wave], axis=-1)


@cache
def even_normals(count: int, dimensions: int, skip: int = 0) -> Array:
    """Complex numbers with standard normal parts, spread more evenly than random ones (a Kronecker sequence)."""
    primes = [n for n in range(2, 200) if all(n % d for d in range(2, n))][2 * skip : 2 * (skip + dimensions)]
    shares = (np.arange(1, count + 1)[:, None] * np.sqrt(primes)) % 1
    # As a radius and an angle, since that makes them far more even round the circle than two separate normals are.
    paired = np.sqrt(-2 * np.log(shares[:, ::2])) * np.exp(2j * np.pi * shares[:, 1::2])
    paired.flags.writeable = False
    return paired
