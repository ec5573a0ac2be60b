"""The 95% cone round a predicted path, calibrated on the errors of patients that the model had not seen."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array

COVERAGE = 0.95
MIN_TRACKS = 20
TAIL_DEGREES = 6
BAND_EDGES_MM = (0, 15, 30, 60, np.inf)
MIN_TRACKS_PER_BAND = 60
MIN_RADIUS_MM = 0.1


@dataclass(frozen=True, eq=False)
class Cone:
    """The radius is the root of a weighted sum of the spread terms, times a factor that depends on the distance."""

    weights: Array
    distances_mm: Array
    factors: Array
    reach_mm: float
    """The greatest distance ahead at which there were enough tracks to calibrate the cone."""

    def radius_mm(self, spreads: Array, distances_mm: Array) -> Array:
        factors = np.interp(distances_mm, self.distances_mm, self.factors)
        return np.maximum(factors * np.sqrt(spreads @ self.weights), MIN_RADIUS_MM)


def _fit_weights(spreads: Array, errors_mm: Array) -> Array:
    """Fit each spread term's weight, taking the errors as 2D Student. The updates multiply, so none turns negative."""
    squares = errors_mm**2 + 1e-6
    present = spreads.mean(axis=0) > 1e-12
    terms = spreads[:, present]
    weights = squares.mean() / terms.mean(axis=0) / terms.shape[1]
    for _ in range(150):
        variances = terms @ weights
        trimmed = squares * (TAIL_DEGREES + 2) / (TAIL_DEGREES + squares / variances) / 2
        weights *= np.sqrt((trimmed / variances**2) @ terms / (1 / variances @ terms))
    every = np.zeros(len(present))
    every[present] = weights
    return every


def _independent_count(ratios: Array, tracks: Array, cases: Array) -> float:
    """The effective sample size. It lies between the numbers of patients and of tracks, by how alike errors are."""
    case_of_row = np.unique(cases, return_inverse=True)[1]
    clustered = (np.bincount(case_of_row, ratios - ratios.mean()) ** 2).sum() / len(ratios) ** 2
    return float(np.clip(ratios.var() / max(clustered, 1e-300), case_of_row.max() + 1, len(np.unique(tracks))))


def _conformal_factor(ratios: Array, tracks: Array, cases: Array) -> float:
    count = _independent_count(ratios, tracks, cases)
    return float(np.quantile(ratios, min(COVERAGE * (count + 1) / count, 1), method="higher"))


def calibrate(spreads: Array, distances_mm: Array, errors_mm: Array, tracks: Array, cases: Array) -> Cone:
    """Fit a cone to errors, with a row for each prediction. Rows that share a track or a case are not independent."""
    weights = _fit_weights(spreads, errors_mm)
    ratios = errors_mm / np.sqrt(spreads @ weights)
    bands = [(distances_mm >= low) & (distances_mm < high) for low, high in itertools.pairwise(BAND_EDGES_MM)]
    bands = [band for band in bands if len(np.unique(tracks[band])) >= MIN_TRACKS_PER_BAND] or [np.isfinite(ratios)]
    farthest_mm = np.sort(ndimage.maximum(distances_mm, tracks, np.unique(tracks)))
    return Cone(
        weights,
        np.array([np.median(distances_mm[band]) for band in bands]),
        np.array([_conformal_factor(ratios[band], tracks[band], cases[band]) for band in bands]),
        float(farthest_mm[-MIN_TRACKS:][0]),
    )
