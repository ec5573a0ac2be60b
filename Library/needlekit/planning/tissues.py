"""Which prior each segment has, and the priors file."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.deflection.priors import Prior
from needlekit.deflection.sampling import check_correlation
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_versioned
from needlekit.planning.presets import ALWAYS_REPORTED, PRESETS, match_preset

Scenario = Literal["patient", "phantom", "paper"]
PRIORS_VERSION = 1
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Tissue:
    preset: str
    """What the segment is, which holds also when its prior has been edited."""
    prior: Prior
    avoid: bool

    def __post_init__(self) -> None:
        _check_preset(self.preset)
        if not isinstance(self.avoid, bool):
            raise InputError(f"Whether to avoid a segment is true or false, not {self.avoid!r}.")

    @classmethod
    def of(cls, preset: str) -> "Tissue":
        _check_preset(preset)
        return cls(preset, PRESETS[preset].prior, PRESETS[preset].avoid)

    @property
    def is_bone(self) -> bool:
        return self.preset == "bone"


def _check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise InputError(f'There is no tissue preset "{preset}". There are: {", ".join(PRESETS)}.')


@dataclass(frozen=True)
class Tissues:
    chosen: dict[str, Tissue] = field(default_factory=dict)
    """By segment name, or `UNSEGMENTED`. Other segments are matched by their names."""
    scenario: Scenario = "patient"
    correlation: float = 0.3

    def __post_init__(self) -> None:
        if self.scenario not in get_args(Scenario):
            raise InputError(f"The scenario must be patient, phantom or paper, not {self.scenario}.")
        check_correlation(self.correlation)
        if UNSEGMENTED in self.chosen and self.chosen[UNSEGMENTED].is_bone:
            raise InputError("Unsegmented tissue cannot be bone.")

    def __getitem__(self, name: str) -> Tissue:
        if name in self.chosen:
            return self.chosen[name]
        tissue = Tissue.of(match_preset(name))
        if name != UNSEGMENTED and tissue.prior == PRESETS["soft tissue"].prior:
            return replace(tissue, prior=self[UNSEGMENTED].prior)
        if self.scenario == "patient":
            return tissue
        in_paper = "paper's prostate" if tissue.preset in ("prostate", "lesion") else "paper's muscle"
        return replace(tissue, prior=PRESETS[in_paper if self.scenario == "paper" else "phantom"].prior)

    def choosing(self, name: str, tissue: Tissue) -> "Tissues":
        return replace(self, chosen={**self.chosen, name: tissue})

    def spelled_as(self, names: Iterable[str]) -> "Tissues":
        """For choices from a file, whose names may be typed in another letter case than the segments'."""
        typed = {name.strip().casefold(): tissue for name, tissue in self.chosen.items()}
        matched = {name: typed[name.casefold()] for name in names if name.casefold() in typed}
        return replace(self, chosen=matched | self.chosen)

    def after_renaming(self, before: Mapping[Key, str], after: Mapping[Key, str]) -> "Tissues":
        """A choice stays with its segment, and never passes to another that takes the name."""
        pairs = [(before[segment], name) for segment, name in after.items() if segment in before]
        renamed = {old: name for old, name in pairs if old != name}
        kept = {old for old, name in pairs if old == name}
        given_up = ({*renamed} | {*renamed.values()} & {*before.values()}) - kept
        carried = {name: self.chosen[old] for old, name in renamed.items() if old in self.chosen}
        return replace(self, chosen=carried | {name: self.chosen[name] for name in self.chosen if name not in given_up})

    def structures(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The segments of each structure to avoid. One that has none cannot be assessed."""
        structures: dict[str, list[str]] = {preset.capitalize(): [] for preset in ALWAYS_REPORTED}
        for name in names:
            tissue = self[name]
            if tissue.avoid or tissue.is_bone:
                structure = tissue.preset.capitalize() if tissue.preset in ALWAYS_REPORTED else name
                structures.setdefault(structure, []).append(name)
        return structures

    def to_dict(self) -> dict[str, Any]:
        segments = {
            name: {"preset": tissue.preset, **asdict(tissue.prior), "avoid": tissue.avoid}
            for name, tissue in self.chosen.items()
        }
        return {"scenario": self.scenario, "correlation": self.correlation, "segments": segments}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Tissues":
        """What a segment's entry leaves out comes from its preset."""
        chosen = {}
        try:
            for name, entry in content["segments"].items():
                prior_fields = {key: _word(value) for key, value in entry.items()}
                tissue = Tissue.of(prior_fields.pop("preset", match_preset(name)))
                avoid = prior_fields.pop("avoid", tissue.avoid)
                chosen[name] = Tissue(tissue.preset, replace(tissue.prior, **prior_fields), avoid)
            return cls(
                chosen, _word(content.get("scenario", cls.scenario)), float(content.get("correlation", cls.correlation))
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The priors have a missing, unknown or mistyped field: {error}.") from error


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def read_priors(path: Path) -> Tissues:
    return Tissues.from_dict(read_versioned(path, "priors", PRIORS_VERSION))


def write_priors(path: Path, tissues: Tissues) -> None:
    write_versioned(path, "priors", PRIORS_VERSION, tissues.to_dict())
