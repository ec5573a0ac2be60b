"""Fitting the confidence to how often candidates turn out to be right."""

import statistics
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from needlekit.arrays import Array, Progress, no_progress, unit
from needlekit.intensity import scale_intensity
from needlekit.localization.cases import LabelledScan
from needlekit.localization.confidence import EVIDENCE, UNCALIBRATED, ConfidenceModel, Search
from needlekit.localization.grids import prepare, slices_first
from needlekit.localization.model import FinderModel
from needlekit.localization.pipeline import kind_of_search, search
from needlekit.localization.results import REPORTED, Hint
from needlekit.localization.scoring import is_right
from needlekit.localization.simulate import random_case
from needlekit.localization.simulation.abdomens import generate_abdomen
from needlekit.localization.simulation.backgrounds import as_background, change_contrast, generate_background
from needlekit.localization.simulation.scenes import random_scene
from needlekit.volume import Volume

SPREADS = np.append(np.full(len(EVIDENCE), 0.1), 1)
"""Only the constant moves freely. Weights that follow the simulator closely lose real needles."""
FALSE_NEEDLE_SHARE = 0.01
"""At most this share of the real needle-free volumes may have a needle reported in them."""
# As large as real scans, since a larger field holds more that can be mistaken.
SHAPES = ((16, 110, 110), (5, 150, 150), (18, 110, 110), (3, 150, 150), (20, 100, 100), (5, 150, 150), (1, 150, 150))


class Outcome(NamedTuple):
    search: Search
    evidence: Array
    is_right: bool


def outcomes(model: FinderModel, case: LabelledScan, hint: Hint | None = None) -> list[Outcome]:
    scan, hint = prepare(case.volume), hint or Hint()
    return [
        Outcome(
            kind_of_search(scan, hint),
            traced.evidence,
            is_right(needle, case.needles) or is_right(needle.with_other_tip(), case.needles),
        )
        for needle, traced in search(scan, model, hint)
    ]


def fit_weights(results: list[Outcome], prior: Array, spread: Array | float) -> Array:
    """Logistic regression, with a normal prior on each weight. Each weight keeps the sign of its prior."""
    if not results:
        return prior
    evidence = np.array([[*one.evidence, 1] for one in results])
    right = np.array([one.is_right for one in results], float)

    def cost(weights: Array) -> tuple[float, Array]:
        logits, pull = evidence @ weights, (weights - prior) / spread**2
        value = np.logaddexp(0, logits).sum() - right @ logits + pull @ (weights - prior) / 2
        return value, (special.expit(logits) - right) @ evidence + pull

    bounds = optimize.Bounds(np.where(prior > 0, 1e-3, -np.inf), np.where(prior < 0, -1e-3, np.inf))
    return optimize.minimize(cost, prior, jac=True, bounds=bounds).x


def rough_plan(case: LabelledScan, rng: Generator) -> Hint:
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


def calibrate(
    model: FinderModel, scans: list[Volume], scenes: int, progress: Progress = no_progress
) -> ConfidenceModel:
    """`scans` must be needle-free, and of patients that the networks were not trained on."""
    rng = np.random.default_rng(2**31)
    results, needle_free = [], []
    real, generated = [as_background(scan) for scan in scans], [generate_background(rng), generate_abdomen(rng)]
    for number in range(scenes):
        turn, kind = divmod(number, 4)
        scan = scans[turn % len(scans)]
        if kind == 0:
            case = without_needle(scan, rng, is_altered=turn >= len(scans))
        elif kind == 1:
            case = random_case(scan, rng)
        else:
            case = random_scene(real if rng.random() < 0.85 else generated, SHAPES[number % len(SHAPES)], rng)
        found = outcomes(model, case)
        needle_free += [found] if kind == 0 else []
        results += found + (outcomes(model, case, rough_plan(case, rng)) if number % 5 == 0 else [])
        progress((number + 1) / scenes, "Calibrating the confidence")
    return fit_calibration(results, needle_free)


def without_needle(scan: Volume, rng: Generator, is_altered: bool) -> LabelledScan:
    """A real scan as it is, or mirrored and in another contrast."""
    scan = scale_intensity(slices_first(scan))
    voxels = change_contrast(np.flip(scan.voxels, int(rng.integers(3))), rng) if is_altered else scan.voxels
    return LabelledScan(Volume(voxels, scan.ijk_to_ras), [], np.zeros(voxels.shape, bool))


def fit_calibration(results: list[Outcome], needle_free: list[list[Outcome]]) -> ConfidenceModel:
    """Each kind of search departs from shared weights. `needle_free` has the candidates of each real empty scan."""
    shared = fit_weights(results, UNCALIBRATED.weights["narrow"], SPREADS)
    weights = {
        kind: fit_weights([one for one in results if one.search == kind], shared, SPREADS)
        for kind in UNCALIBRATED.weights
    }
    fitted = ConfidenceModel(weights)
    worst = [max((fitted.logit(one.evidence, "wide") for one in found), default=-np.inf) for found in needle_free]
    if worst:
        excess = np.quantile(worst, 1 - FALSE_NEEDLE_SHARE, method="higher") - special.logit(REPORTED) + 0.01
        weights["wide"] = weights["wide"] - np.append(np.zeros(len(EVIDENCE)), max(excess, 0))
    return ConfidenceModel(weights)


def adjust(calibration: ConfidenceModel, results: list[Outcome]) -> ConfidenceModel:
    """A site has few cases, so they move the weights of every kind of search alike, and only a little."""
    if not results:
        return calibration
    start = calibration.weights[statistics.mode(one.search for one in results)]
    change = fit_weights(results, start, 0.2) - start
    return ConfidenceModel({kind: weights + change for kind, weights in calibration.weights.items()})
