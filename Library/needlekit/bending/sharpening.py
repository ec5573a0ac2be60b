"""Recovers sharp bends from noisy tracks, with the help of the images.

Smoothing spreads a kink over 10 mm and more, while the boundary that caused it is thin. A model fitted to smoothed
bends therefore learns only a part of each kink, and falls short over a long rollout. So the directed image features are
first regressed on the measured positions themselves, and only what they leave unexplained is smoothed.
"""

from collections.abc import Sequence

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.features import Feature
from needlekit.bending.kriging import learn_prior
from needlekit.bending.screening import SIGNIFICANCE, eliminate
from needlekit.bending.trials import SmoothedTrack

ROUNDS = 3


def sharpen(
    insertions: Sequence[SmoothedTrack], features: Sequence[Feature], groups: Array
) -> tuple[list[Array], dict[Feature, float]]:
    """The bend at each inner particle of each insertion, and the p-value of each directed feature."""
    directed = [f for f in features if f.directed and any(np.abs(i.readings[f]).max() > 1e-7 for i in insertions)]
    if not directed:
        return [insertion.bends for insertion in insertions], {}
    shapes = [insertion.shape for insertion in insertions]
    causes = [np.stack([insertion.readings[feature][1:-1] for feature in directed]) for insertion in insertions]
    offsets_mm = [
        each.shape.offsets_from(cause, each.path_mm, each.shape.stations_mm)
        for each, cause in zip(insertions, causes, strict=True)
    ]
    slopes, p_values = np.zeros(len(directed)), np.ones(len(directed))
    for finished in range(ROUNDS + 1):
        explained = [(shape, np.tensordot(slopes, each, 1)) for shape, each in zip(shapes, offsets_mm, strict=True)]
        prior = learn_prior([shape.likelihood(explained_mm) for shape, explained_mm in explained])
        curves = [shape.fit(prior, explained_mm) for shape, explained_mm in explained]
        if finished == ROUNDS:
            break
        whitened = [
            (curve.whitener() @ np.concatenate([each, curve.shape.offsets_mm[None]])).reshape(len(directed) + 1, -1).T
            for curve, each in zip(curves, offsets_mm, strict=True)
        ]
        table = np.concatenate(whitened)
        p_values, _ = eliminate(table[:, :-1], table[:, -1], np.repeat(groups, [len(rows) for rows in whitened]))
        kept, slopes = np.flatnonzero(p_values < SIGNIFICANCE), np.zeros(len(directed))
        slopes[kept] = np.linalg.lstsq(table[:, kept], table[:, -1])[0]
    bends = []
    for insertion, curve, cause in zip(insertions, curves, causes, strict=True):
        stations_mm = curve.shape.station_of(insertion.path_mm)
        headings = np.diff(curve.points(stations_mm), axis=0) / np.diff(stations_mm)[:, None]
        bends.append(np.tensordot(slopes, cause, 1) + np.diff(headings, axis=0))
    return bends, dict(zip(directed, p_values.tolist(), strict=True))
