"""A trained score with its validation and its evidence, and the JSON file that holds it."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from needlekit.arrays import Array
from needlekit.biopsy.evidence import SCORED_PIRADS, RiskEvidence, Stratum
from needlekit.biopsy.inputs import FEATURES, INPUTS
from needlekit.biopsy.risk import Beta
from needlekit.biopsy.trees import Leaves
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned, read_versioned, write_versioned

KIND, VERSION = "biopsy-model", 1
SHIPPED = Path(__file__).with_name("shipped_model.json")
MIN_EVENTS_TO_SORT = 20


@dataclass(frozen=True, eq=False)
class Predictor:
    """A logistic model with boosted trees on top. It takes features on the model's scale."""

    centre: Array
    slopes: Array
    intercept: float
    leaves: Leaves
    rounds: int

    def contributions(self, features: Array) -> Array:
        """What each feature adds to the log odds, compared with the cohort's average man."""
        return (features - self.centre) * self.slopes + self.leaves.contributions(features)

    def probability_from(self, contributions: Array) -> Array:
        return expit(self.intercept + self.leaves.expected + contributions.sum(axis=-1))

    def probability(self, features: Array) -> Array:
        return self.probability_from(self.contributions(features))


@dataclass(frozen=True)
class Validation:
    """Measured on men whom the model had not seen. An AUC is its estimate and the ends of its 95% interval."""

    biopsies: int
    men: int
    sb_dominant: int
    missed: int
    auc: list[float]
    brier: float
    constant_brier: float
    missed_auc: list[float] | None

    @property
    def has_signal(self) -> bool:
        return self.auc[1] > 0.5 and self.brier <= self.constant_brier

    @property
    def sorts_missed(self) -> bool:
        """Whether the score may set a man's risk of a missed cancer, and so his recommendation."""
        enough = self.missed * self.men / self.biopsies >= MIN_EVENTS_TO_SORT
        return self.has_signal and enough and self.missed_auc is not None and self.missed_auc[1] > 0.5


@dataclass(frozen=True, eq=False)
class BiopsyModel:
    name: str
    features: tuple[str, ...]
    ranges: Array
    """For each feature, the lowest and highest value that the cohort supports, in its own unit."""
    predictor: Predictor
    validation: Validation
    evidence: RiskEvidence

    @property
    def needed(self) -> tuple[str, ...]:
        """The inputs without which there is no recommendation. The evidence always needs PI-RADS."""
        return tuple(name for name in INPUTS if name in self.features or name == "pirads")

    def _content(self) -> dict[str, Any]:
        return asdict(self) | {"predictor": vars(self.predictor) | {"leaves": self.predictor.leaves.rows()}}

    def dumps(self) -> str:
        return dump_versioned(KIND, VERSION, self._content())

    def write(self, path: Path) -> None:
        write_versioned(path, KIND, VERSION, self._content())


def _from_document(document: dict[str, Any], source: str) -> BiopsyModel:
    try:
        stored, evidence = document["predictor"], document["evidence"]
        features = tuple(document["features"])
        centre, slopes = (np.array(stored[name], dtype=float).reshape(len(features)) for name in ("centre", "slopes"))
        leaves = Leaves.from_rows(stored["leaves"])
        strata = [
            [Stratum(Beta(**cell["missed"]), int(cell["men"]), str(cell["basis"])) for cell in row]
            for row in evidence["strata"]
        ]
        model = BiopsyModel(
            str(document["name"]),
            features,
            np.array(document["ranges"], dtype=float).reshape(len(features), 2),
            Predictor(centre, slopes, float(stored["intercept"]), leaves, int(stored["rounds"])),
            Validation(**document["validation"]),
            RiskEvidence(
                [float(cut) for cut in evidence["cuts"]], strata, evidence["ring_men"], evidence["ring_beyond"]
            ),
        )
        soundness = {
            "an input is not known": set(features) <= set(FEATURES),
            "a number is not finite": np.isfinite(
                [*model.predictor.probability(centre[None]), *model.ranges.flat]
            ).all(),
            "its risks are incomplete": list(map(len, strata)) == [len(evidence["cuts"]) + 1] * len(SCORED_PIRADS),
            "its validation does not support its bands": model.validation.sorts_missed or not evidence["cuts"],
            "its counts of the ring disagree": model.evidence.beyond_ring.b >= 1,
        }
        for fault, sound in soundness.items():
            if not sound:
                raise ValueError(fault)
    except KeyError as error:
        raise InputError(f"{source} is a damaged model: it lacks {error}.") from error
    except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"{source} is a damaged model: {error}.") from error
    return model


def loads_model(text: str, source: str) -> BiopsyModel:
    return _from_document(load_versioned(text, KIND, VERSION, source), source)


@cache
def shipped_model() -> BiopsyModel:
    return read_model(SHIPPED)


def read_model(path: str | Path | None) -> BiopsyModel:
    """The model in a file, or the shipped one."""
    return (
        shipped_model() if path is None else _from_document(read_versioned(Path(path), KIND, VERSION), Path(path).name)
    )
