"""From the evidence for a candidate to the probability that it is a needle with its tip in the right place."""

from dataclasses import dataclass
from typing import Any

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
UNSEEN_ANATOMY_ODDS = 4.0
"""Whole volumes of new patients hold more that looks like a needle than those of the calibration's two patients."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """Logistic weights for EVIDENCE and then a constant. A hint narrows the search, so it has its own."""

    unhinted: Array
    hinted: Array

    @classmethod
    def from_json(cls, content: Any) -> "Calibration":
        try:
            weights = np.array(
                [[content[kind][name] for name in (*EVIDENCE, "constant")] for kind in ("unhinted", "hinted")], float
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("The model's calibration is missing or damaged.") from error
        return cls(*weights)

    def to_json(self) -> dict[str, dict[str, float]]:
        return {
            kind: dict(zip((*EVIDENCE, "constant"), weights.round(4).tolist(), strict=True))
            for kind, weights in vars(self).items()
        }

    def logit(self, evidence: Array, hinted: bool) -> float:
        weights = self.hinted if hinted else self.unhinted
        return float(evidence @ weights[:-1] + weights[-1])

    def probability(self, evidence: Array, hinted: bool, wide: bool) -> float:
        """`wide` is a search of a whole volume, not of a slab or near a hint."""
        logit = self.logit(evidence, hinted) - wide * np.log(UNSEEN_ANATOMY_ODDS)
        # No simulation can vouch for more than this about a real scan.
        return min(float(special.expit(logit)), 0.99)


_GUESS = np.array([0.45, 0.3, 0.25, 0.7, -0.3, 0.4, 0, -0.4, 0, -1, 0.3, 1.5, 0, -3.8])
UNCALIBRATED = Calibration(_GUESS, _GUESS)
"""The prior of a calibration, which also ranks the candidates while one is being fitted."""
