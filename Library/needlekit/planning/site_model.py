"""What a site has learned of its needles' errors. `needlekit.site.learning` makes it."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from needlekit.arrays import Array, unit
from needlekit.deflection.needle import Needle
from needlekit.planning.forecast.error_model import ErrorModel
from needlekit.planning.lines import GuideKind

GUIDE_WORDS: dict[GuideKind, str] = {"template": "the template", "angled": "the angled guide", "freehand": "freehand"}
TRANSPERINEAL_DEG = 60.0


@dataclass(frozen=True)
class Setup:
    """A kind of guide and a needle. Each setup gets its own model. None means not stated, as for a table of tracks."""

    guide_kind: GuideKind | None = None
    needle: Needle | None = None

    def __post_init__(self) -> None:
        if self.needle:  # Its usable length does not change how it bends.
            object.__setattr__(self, "needle", replace(self.needle, length_mm=Needle.length_mm))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Setup":
        return cls(content["guide_kind"], content["needle"] and Needle(**content["needle"]))

    @property
    def words(self) -> str:
        needle = self.needle
        kind = (
            needle and f"needle of {needle.diameter_mm:g} mm, {needle.modulus_mpa / 1000:g} GPa, {needle.bevel_deg:g}°"
        )
        guide = GUIDE_WORDS[self.guide_kind] if self.guide_kind else "guide not stated"
        return f"{guide}; {kind or 'needle not stated'}"


@dataclass(frozen=True)
class LearnedError:
    """What a site has learned for one setup. If a change was noticed, only the patients since then are used."""

    setup: Setup
    patients: int
    needles: int
    model: ErrorModel
    left_out_gain: float | None
    """By how much the log likelihood of a left-out patient beats the default's, on average.

    None with only one patient.
    """
    shared: float | None
    """The share of a patient's error that repeats. None if too few patients had a second needle."""
    bias_mm: tuple[float, float]
    """The steady deflection at 100 mm past the skin: a table's x and y, or right and anterior for a headward needle."""
    median_miss_mm: float
    """The median miss of a needle that is aimed straight, at the same depth."""
    patients_before_change: int = 0
    """How many earlier patients were set aside, because the needles have behaved differently since."""
    change_doubt_mm: float = 0.0
    """What a change that is recent, or only suspected, adds to the spread at 100 mm."""
    unbelieved_needles: int = 0
    """How many needles were left out, because their paths were implausible for their lines."""
    is_offset_assumed: bool = False
    """Some tracks were measured from their own entry points, so the published offset is added for them."""

    @property
    def is_used(self) -> bool:
        return self.left_out_gain is not None and self.left_out_gain > 0

    @property
    def has_changed(self) -> bool:
        return self.patients_before_change > 0

    @property
    def basis(self) -> str:
        """Words that complete the sentence "The forecast rests on ..."."""
        yours = f"your last {self.patients} patients" if self.patients > 1 else "your last patient"
        basis = (
            yours if self.is_used else f"the default errors, since learning from {yours} has not yet improved on them"
        )
        is_wider = self.change_doubt_mm >= 1
        if self.has_changed:
            basis += ". Earlier patients are set aside, as their needles behaved differently"
            return basis + ". The bands are wider for now" * is_wider
        return basis + ". The latest needles may be behaving differently, so the bands are wider for now" * is_wider

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "LearnedError":
        model = ErrorModel(**{name: _tuples(value) for name, value in content["model"].items()})
        parts = {"setup": Setup.from_json(content["setup"]), "model": model, "bias_mm": _tuples(content["bias_mm"])}
        return cls(**content | parts)


@dataclass(frozen=True)
class SiteModel:
    learned: tuple[LearnedError, ...] = ()
    """The setup that was used last comes first."""

    def for_setup(self, guide_kind: GuideKind | None, needle: Needle | None) -> LearnedError | None:
        """The model of that setup, or else one from a table that did not state its setup.

        With no `guide_kind`, it is the model of the guide that was used last.
        """
        wanted = Setup(guide_kind, needle)

        def fits(setup: Setup) -> bool:
            is_guided = guide_kind is None and setup.guide_kind != "freehand"
            is_unstated = setup.guide_kind is None and guide_kind != "freehand"
            is_same_needle = None in (setup.needle, wanted.needle) or setup.needle == wanted.needle
            return is_same_needle and (is_guided or is_unstated or setup.guide_kind == guide_kind)

        def rank(each: LearnedError) -> tuple[bool, bool, bool]:
            # Once the needles have changed, a table from before is out of date too.
            return not (each.is_used or each.has_changed), each.setup.guide_kind is None, each.setup.needle is None

        return min((each for each in self.learned if fits(each.setup)), key=rank, default=None)

    def for_direction(self, direction_ras: Array) -> "SiteModel":
        """The models that apply to a path in this direction.

        A guide's needles run from the perineum toward the head, so their model says nothing about other approaches.
        """
        if unit(direction_ras)[2] >= math.cos(math.radians(TRANSPERINEAL_DEG)):
            return self
        return SiteModel(tuple(each for each in self.learned if each.setup.guide_kind == "freehand"))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "SiteModel":
        return cls(tuple(map(LearnedError.from_json, content["learned"])))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
