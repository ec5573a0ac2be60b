"""Which features have a significant effect on bending, by ordinary least squares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from needlekit.arrays import Array, grouped
from needlekit.bending.features import Feature, Values

SIGNIFICANCE = 0.05
MAX_INFLATION = 200.0


@dataclass(frozen=True)
class Screening:
    p_values: dict[Feature, float]
    """Each feature's p-value in the final regression, or in the last one before the feature was dropped."""
    r_squared: float

    @property
    def kept(self) -> list[Feature]:
        return [feature for feature, p_value in self.p_values.items() if p_value < SIGNIFICANCE]


def eliminate(design: Array, targets: Array, groups: Array) -> tuple[Array, float]:
    """Drop the least significant column until all are significant. Gives each column's p-value, and R squared.

    Neighbouring millimetres are far from independent, so errors are clustered by group. Columns go one at a time
    because features often say the same thing, and would then all look needless together.
    """
    both = np.column_stack([design / np.sqrt((design**2).sum(axis=0)), targets])
    moments = np.array([both[rows].T @ both[rows] for rows in grouped(groups)])
    total, count = moments.sum(axis=0), len(moments)
    p_values, kept = np.ones(design.shape[1]), list(range(design.shape[1]))
    while kept:
        inverse = np.linalg.inv(total[np.ix_(kept, kept)] + 1e-9 * np.eye(len(kept)))
        slopes = inverse @ total[kept, -1]
        influences = (moments[:, kept, -1] - moments[:, kept][:, :, kept] @ slopes) @ inverse
        errors = np.sqrt((influences**2).sum(axis=0) * count / (count - 1)).clip(1e-300)
        p_values[kept] = 2 * stdtr(count - 1, -np.abs(slopes / errors))
        # If one column is nearly a sum of others, as with probabilities, their slopes are huge. One is dropped.
        if (repeats := np.flatnonzero(np.diag(inverse) > MAX_INFLATION)[::-1]).size:
            p_values[kept.pop(repeats[p_values[kept][repeats].round(6).argmax()])] = 1.0
        elif p_values[kept].max() >= SIGNIFICANCE:
            kept.pop(int(p_values[kept].argmax()))
        else:
            return p_values, float(slopes @ total[kept, -1] / total[-1, -1])
    return p_values, 0.0


def screen(values: Values, bends: Array, groups: Array, known: dict[Feature, float]) -> Screening:
    """The bend is regressed on directed features, and its size on the others. `known` p-values take precedence."""
    directed = [feature for feature in values if feature.directed and np.abs(values[feature]).max() > 1e-7]
    plain = [feature for feature in values if not feature.directed and np.ptp(values[feature]) > 1e-7]
    if not directed or np.abs(bends).max() < 1e-9:
        return Screening({}, 0.0)
    design = np.column_stack([values[feature].ravel() for feature in directed]).astype(float)
    on_bend, r_squared = eliminate(design, bends.ravel(), np.repeat(groups, 3))
    design, sizes = np.column_stack([values[feature] for feature in plain]), np.linalg.norm(bends, axis=1)
    on_size, _ = eliminate(design - design.mean(axis=0), sizes - sizes.mean(), groups)
    p_values = dict(zip(directed + plain, [*on_bend.tolist(), *on_size.tolist()], strict=True))
    return Screening({feature: known.get(feature, p_value) for feature, p_value in p_values.items()}, r_squared)
