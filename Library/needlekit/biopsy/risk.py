"""Risks that are known only from counts: beta distributions, and the product of two."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import betainc, betaincinv

TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Risk:
    mean: float
    lower: float
    upper: float
    """The ends of the 95% interval."""


@dataclass(frozen=True)
class Beta:
    a: float
    b: float

    def __post_init__(self) -> None:
        if not (0 < self.a < np.inf and 0 < self.b < np.inf):
            raise ValueError(f"counts must be positive, not {self.a} and {self.b}")

    def after(self, events: float, trials: float) -> "Beta":
        return Beta(self.a + events, self.b + trials - events)

    @property
    def risk(self) -> Risk:
        return Risk(self.a / (self.a + self.b), *betaincinv(self.a, self.b, TAILS).tolist())

    def chance_above(self, other: "Beta") -> float:
        return float(betainc(other.a, other.b, self.quantiles()).mean())

    def quantiles(self, count: int = 400) -> np.ndarray:
        return betaincinv(self.a, self.b, (np.arange(count) + 0.5) / count)


UNIFORM = Beta(1, 1)


@lru_cache(maxsize=256)
def product(first: Beta, second: Beta) -> Risk:
    """The product of two independent risks. It is integrated and not sampled, so it is the same every time."""
    ends = np.quantile(np.outer(first.quantiles(), second.quantiles()), TAILS)
    return Risk(first.risk.mean * second.risk.mean, *ends.tolist())
