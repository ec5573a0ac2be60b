"""From the evidence for a candidate to the probability that it is a needle, and that a tip shown for it is right."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from scipy import special

from needlekit.arrays import Array
from needlekit.errors import InputError

EVIDENCE = (
    "needle_at_tip",
    "needle_along_shaft",
    "tip_verdict",
    "tip_sharpness",
    "tip_at_other_end",
    "finder_heat",
    "log_length",
    "log_bend",
    "tip_outside",
    "tip_meets_air",
    "entry_is_open",
    "plain_shaft_outside",
    "log_radius",
)
RIGHT_WITHIN_MM = 5.0
Search = Literal["narrow", "wide", "hinted"]
"""A search of a slab or small region, of a whole volume, or along a planned path. Their look-alikes differ."""


@dataclass(frozen=True, eq=False)
class ConfidenceModel:
    """For each kind of search, logistic weights for EVIDENCE and then a constant."""

    weights: dict[Search, Array]

    @classmethod
    def from_manifest(cls, manifest: dict[str, Any]) -> "ConfidenceModel":
        try:
            stored = manifest["calibration"]
            if manifest["version"] == 1:
                stored = from_version_1(stored)
            names = (*EVIDENCE, "constant")
            return cls({kind: np.array([stored[kind][name] for name in names], float) for kind in get_args(Search)})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("The model's calibration is missing or damaged.") from error

    def to_json(self) -> dict[str, dict[str, float]]:
        return {
            kind: dict(zip((*EVIDENCE, "constant"), weights.round(4).tolist(), strict=True))
            for kind, weights in self.weights.items()
        }

    def logit(self, evidence: Array, search: Search) -> float:
        return float(np.append(evidence, 1) @ self.weights[search])


def from_version_1(stored: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """Such a model has no weights for whole volumes, and was used there with a quarter of its odds."""
    narrow = stored["unhinted"]
    return {"narrow": narrow, "wide": narrow | {"constant": narrow["constant"] - np.log(4)}, "hinted": stored["hinted"]}


def probability(logit: float) -> float:
    """Capped at 0.99, because a calibration on simulated needles cannot justify more for a real scan."""
    return min(float(special.expit(logit)), 0.99)


_GUESS = np.array([0.45, 0.3, 0.25, 0.7, -0.3, 0.4, 0, -0.4, 0, -1, 0.3, 1.5, 0, -3.8])
UNCALIBRATED = ConfidenceModel(dict.fromkeys(get_args(Search), _GUESS))
"""The prior of a calibration, which also ranks the candidates while one is being fitted."""
