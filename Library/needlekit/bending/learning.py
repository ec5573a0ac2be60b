"""Fits every method to one set of insertions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.features import GEOMETRY, Feature, Values
from needlekit.bending.fitting import FITTERS
from needlekit.bending.kriging import learn_prior
from needlekit.bending.regressors import Encoding, Regressor, window_of, windows
from needlekit.bending.rod import STEP_MM
from needlekit.bending.rollout import KRIGING, STRAIGHT, Method, explained_offsets
from needlekit.bending.screening import Screening, screen
from needlekit.bending.sharpening import sharpen
from needlekit.bending.starts import FIRST_POINTS, history_features
from needlekit.bending.trials import PLAN, SmoothedTrack

MAX_EXAMPLES = 30_000
MAX_TRACKS_FOR_PRIOR = 100
TRACKS_FOR_SHIFTS = 30
MIN_CASES_TO_CLUSTER = 10


@dataclass(frozen=True, eq=False)
class Examples:
    """Training examples, each one millimetre of an insertion. Each knows only the points that its trial shows."""

    values: Values
    """[example, step of the window], and xyz for a directed feature."""
    tangents: Array
    bends: Array
    remaining_mm: Array
    trials: Array
    insertions: Array
    particles: Array
    """Indices into the inner particles of all the insertions, end to end."""

    @classmethod
    def draw(
        cls, insertions: Sequence[SmoothedTrack], features: Sequence[Feature], limit: int, rng: np.random.Generator
    ) -> "Examples":
        firsts = np.cumsum([0, *(len(insertion.path_mm) for insertion in insertions)])
        trials = [(index, trial) for index, insertion in enumerate(insertions) for trial in insertion.trials]
        steps = []
        for number, (index, trial) in enumerate(trials):
            first = 1 if trial.test == PLAN else len(trial.start.path_mm) - 1
            points = np.arange(first, len(insertions[index].path_mm) - 1)
            steps.append(np.column_stack(np.broadcast_arrays(number, index, points)))
        trial_of, insertion_of, point_of = rng.permutation(np.concatenate(steps))[:limit].T
        within = windows(point_of, FIRST_POINTS)
        histories = np.array([trial.start.history for _, trial in trials])[trial_of, None]
        values = history_features(histories, STEP_MM * within)
        for feature in features:
            column = np.concatenate([insertion.readings[feature] for insertion in insertions]).astype(np.float32)
            values[feature] = column[firsts[insertion_of, None] + within]
        here = firsts[insertion_of] + point_of
        points_mm = np.concatenate([insertion.path_mm for insertion in insertions])
        particles = here - 2 * insertion_of - 1
        bends = np.concatenate([insertion.bends for insertion in insertions])[particles]
        tangents, remaining_mm = (
            unit(points_mm[here] - points_mm[here - 1]),
            STEP_MM * (firsts[insertion_of + 1] - 1 - here),
        )
        return cls(values, tangents, bends, remaining_mm, trial_of, insertion_of, particles)

    @property
    def present(self) -> Values:
        return {feature: column[:, -1] for feature, column in self.values.items()}

    def packed(self, encoding: Encoding, size: int) -> Array:
        return encoding.pack({feature: self.values[feature][:, -size:] for feature in encoding.features})


def _fit(kind: str, examples: Examples, encoding: Encoding, seed: int) -> Regressor:
    rows, axes = encoding.rows(examples.packed(encoding, window_of(kind)), examples.tangents)
    targets = (axes * examples.bends).sum(axis=-1).ravel()
    scale = float(np.sqrt(np.mean(targets**2)))
    weights = FITTERS[kind](rows.reshape(-1, *rows.shape[2:]), targets / scale, encoding.directed, seed)
    return Regressor(kind, encoding, weights, scale)


def _spread_out(insertions: Sequence[SmoothedTrack], count: int) -> Sequence[SmoothedTrack]:
    return insertions[:: max(len(insertions) // count, 1)]


def _residual_prior(regressor: Regressor, insertions: Sequence[SmoothedTrack]) -> Array:
    some = _spread_out(insertions, MAX_TRACKS_FOR_PRIOR)
    explained_mm = [explained_offsets(regressor, i.shape, i.path_mm, i.readings, i.shape.stations_mm) for i in some]
    return learn_prior([i.shape.likelihood(offsets_mm) for i, offsets_mm in zip(some, explained_mm, strict=True)])


def learn(
    insertions: Sequence[SmoothedTrack], features: Sequence[Feature], kinds: Sequence[str], seed: int
) -> tuple[dict[str, Method], Screening]:
    """Where no directed feature passes the screening, a regressor has nothing to learn and falls back on kriging."""
    prior = learn_prior([insertion.shape.likelihood() for insertion in insertions])
    methods = {name: Method(name, prior) for name in (STRAIGHT, KRIGING, *kinds)}
    examples = Examples.draw(insertions, features, MAX_EXAMPLES, np.random.default_rng(seed))
    cases = np.array([insertion.case for insertion in insertions])
    groups = cases if len(set(cases)) >= MIN_CASES_TO_CLUSTER else np.arange(len(cases))
    sharp_bends, p_values = sharpen(insertions, features, groups)
    screening = screen(examples.present, examples.bends, groups[examples.insertions], p_values)
    examples = replace(examples, bends=np.concatenate(sharp_bends)[examples.particles])
    directed = [feature for feature in screening.kept if feature.directed]
    for kind in kinds if directed else ():
        kept = directed if kind == "ols" else screening.kept
        regressor = _fit(kind, examples, Encoding.of(kept, examples.present), seed)
        reads_images = any(feature.source != GEOMETRY for feature in kept)
        methods[kind] = Method(kind, _residual_prior(regressor, insertions) if reads_images else prior, regressor)
    return methods, screening


def tip_shifts_mm(regressor: Regressor, insertions: Sequence[SmoothedTrack]) -> dict[Feature, float]:
    """How far the tip of a trial moves, on average, when one feature is held at its usual value.

    The error of single steps would rank a sharp kink far above a gentle pull that moves the tip just as much.
    """
    encoding, some = regressor.encoding, _spread_out(insertions, TRACKS_FOR_SHIFTS)
    from_images = [feature for feature in encoding.features if feature.source != GEOMETRY]
    examples = Examples.draw(some, from_images, MAX_EXAMPLES, np.random.default_rng(0))
    values = {feature: examples.values[feature][:, -window_of(regressor.kind) :] for feature in encoding.features}
    usual, shifts = regressor.bends(encoding.pack(values), examples.tangents), {}
    for feature, centre in zip(encoding.features, encoding.centres, strict=True):
        packed = encoding.pack(values | {feature: np.full_like(values[feature], centre, dtype=float)})
        moves_mm = (regressor.bends(packed, examples.tangents) - usual) * examples.remaining_mm[:, None]
        by_trial_mm = [np.bincount(examples.trials, along_axis) for along_axis in moves_mm.T]
        shifts[feature] = float(np.linalg.norm(by_trial_mm, axis=0).mean())
    return shifts
