"""Multiple imputation by chained equations, with predictive mean matching."""

import numpy as np

from needlekit.arrays import Array

IMPUTATIONS, ITERATIONS, DONORS = 5, 50, 5
RIDGE = 1e-3


def _nearest_donors(donor_means: Array, means: Array, rng: np.random.Generator) -> Array:
    """For each of `means`, one of the donors whose predicted means are nearest."""
    order = rng.permutation(len(donor_means))  # Ties must not always go to the same few men.
    order = order[np.argsort(donor_means[order])]
    ranked = donor_means[order]
    width = min(2 * DONORS, len(order))
    window = np.clip(np.searchsorted(ranked, means) - DONORS, 0, len(order) - width)[:, None] + np.arange(width)
    closest = np.argsort(np.abs(ranked[window] - means[:, None]), axis=1)
    rows = np.arange(len(means))
    return order[window[rows, closest[rows, rng.integers(min(DONORS, width), size=len(means))]]]


def _chain(values: Array, training: Array, rng: np.random.Generator) -> Array:
    missing = np.isnan(values)
    gaps = {
        column: (np.flatnonzero(missing[:, column]), np.flatnonzero(training & ~missing[:, column]))
        for column in np.flatnonzero(missing.any(axis=0))
    }
    spread = np.nanstd(values[training], axis=0)
    design = (values - np.nanmean(values[training], axis=0)) / np.where(spread > 0, spread, 1)
    design = np.column_stack([design, np.ones(len(values))])
    sources = np.tile(np.arange(len(values))[:, None], values.shape[1])
    for column, (takers, donors) in gaps.items():
        design[takers, column] = design[rng.choice(donors, len(takers)), column]
    # With one incomplete column there is no chain, and a single draw is exact.
    for _ in range(ITERATIONS if len(gaps) > 1 else 1):
        for column, (takers, donors) in gaps.items():
            others = np.arange(design.shape[1]) != column
            given, observed = design[donors][:, others], design[donors, column]
            covariance = np.linalg.inv(given.T @ given + RIDGE * np.eye(given.shape[1]))
            slopes = covariance @ (given.T @ observed)
            fitted = given @ slopes
            variance = ((observed - fitted) ** 2).sum() / rng.chisquare(max(len(donors) - len(slopes), 1))
            drawn = slopes + np.sqrt(variance) * np.linalg.cholesky(covariance) @ rng.standard_normal(len(slopes))
            chosen = donors[_nearest_donors(fitted, design[takers][:, others] @ drawn, rng)]
            design[takers, column], sources[takers, column] = design[chosen, column], chosen
    return sources


def impute(values: Array, training: Array, seed: int) -> Array:
    """For each imputation, row and column, the row to take the value from. A known value comes from its own row.

    Only `training` rows are fitted or give values, and no outcome is used, so held-out men stay unseen.
    """
    streams = np.random.default_rng(seed).spawn(IMPUTATIONS)
    return np.stack([_chain(values, training, rng) for rng in streams])


def rubin(estimates: Array, variances: Array) -> tuple[Array, Array, Array]:
    """Pool along the first axis by Rubin's rules: the estimate, its variance and its degrees of freedom."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    return estimates.mean(axis=0), total, (count - 1) / np.maximum(between / total, 1e-4) ** 2
