"""Fitting the confidence to how often candidates turn out to be right."""

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from needlekit.arrays import Array, Progress, no_progress, unit
from needlekit.localization.cases import Case
from needlekit.localization.confidence import UNCALIBRATED, Calibration
from needlekit.localization.grids import prepare
from needlekit.localization.model import Model
from needlekit.localization.pipeline import search
from needlekit.localization.results import Hint
from needlekit.localization.scoring import is_right
from needlekit.localization.simulate import random_case
from needlekit.localization.simulation.backgrounds import as_background, generate_background
from needlekit.localization.simulation.scenes import random_scene
from needlekit.volume import Volume

Outcome = tuple[Array, bool]
# As large as real scans, since a larger field holds more that can be mistaken.
SHAPES = ((16, 110, 110), (5, 150, 150), (18, 110, 110), (3, 150, 150), (20, 100, 100), (5, 150, 150), (1, 150, 150))


def outcomes(model: Model, case: Case, hint: Hint | None = None) -> list[Outcome]:
    found = search(prepare(case.volume), model, hint)
    return [(traced.evidence, is_right(needle, case.needles)) for needle, traced in found]


def fit_weights(results: list[Outcome], prior: Array, spread: float) -> Array:
    """Logistic regression, with a normal prior on each weight. One keeps its prior's sign, whatever chance suggests."""
    if not results:
        return prior
    evidence = np.array([[*row, 1] for row, _ in results])
    right = np.array([verdict for _, verdict in results], float)

    def cost(weights: Array) -> tuple[float, Array]:
        logits, pull = evidence @ weights, (weights - prior) / spread**2
        value = np.logaddexp(0, logits).sum() - right @ logits + pull @ (weights - prior) / 2
        return value, (special.expit(logits) - right) @ evidence + pull

    bounds = optimize.Bounds(np.where(prior > 0, 1e-3, -np.inf), np.where(prior < 0, -1e-3, np.inf))
    return optimize.minimize(cost, prior, jac=True, bounds=bounds).x


def rough_plan(case: Case, rng: Generator) -> Hint:
    """A path that misses the needle as plans do, or any path through a scan that has none."""
    if case.needles:
        entry, target = case.needles[0].path_ras[[0, -1]]
    else:
        entry, target = case.volume.to_ras(rng.uniform(0.2, 0.8, (2, 3)) * case.volume.voxels.shape[::-1] - 0.5)
        if len(case.volume.voxels) > 8 and rng.random() < 0.5:
            entry = target - [0, 0, 50]
    direction = unit(unit(target - entry) + rng.normal(0, 0.04, 3))
    target = target + rng.normal(0, 3, 3)
    return Hint(np.array([target - 100 * direction, target]))


def calibrate(model: Model, scans: list[Volume], scenes: int, progress: Progress = no_progress) -> Calibration:
    """`scans` must be needle-free, and of patients that the networks were not trained on."""
    rng = np.random.default_rng(2**31)
    unhinted, hinted = [], []
    real, generated = [as_background(scan) for scan in scans], [generate_background(rng)]
    for number in range(scenes):
        if number % 30 == 29:
            generated = [generate_background(rng)]
        if number % 4 == 3:
            case = random_case(scans[rng.integers(len(scans))], rng)
        else:
            case = random_scene(real if rng.random() < 0.85 else generated, SHAPES[number % len(SHAPES)], rng)
        unhinted += outcomes(model, case)
        if number % 3 == 0:
            hinted += outcomes(model, case, rough_plan(case, rng))
        progress((number + 1) / scenes, "Calibrating the confidence")
    weights = fit_weights(unhinted, UNCALIBRATED.unhinted, 0.6)
    return Calibration(weights, fit_weights(hinted, weights, 0.4))
