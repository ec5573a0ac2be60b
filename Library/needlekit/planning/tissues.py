"""Which role and prior each segment has, and the priors file."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.names import hinted_role, suggested_region
from needlekit.anatomy.roles import ORGANS_AT_RISK, REGION_OF_ROLE, BodyRegion, Role
from needlekit.anatomy.segments import UNSEGMENTED, Anatomy
from needlekit.deflection.priors import Prior
from needlekit.deflection.sampling import check_correlation
from needlekit.errors import InputError
from needlekit.files import read_versioned, write_versioned
from needlekit.planning.presets import PRESET_OF_ROLE, PRESETS, ROLES_OF_PRESET

Scenario = Literal["patient", "phantom", "paper"]
PRIORS_VERSION = 2
"""Version 2 lets an entry state its `role`. One that states none is read as in version 1."""
POOLED_ROLES = (Role.URETHRA, Role.RECTUM, Role.BLADDER, Role.BONE)
"""All segments with one of these roles count as one structure. Any other segment to avoid is reported by itself."""
SURROUNDINGS_MM = 10.0 * (np.indices((9, 9, 9)).reshape(3, -1).T - 4)
"""Where to look, round a target, for a segment that tells the region of the body."""
CHOICES = {
    role.words if index else preset: (preset, role)
    for preset in PRESETS
    for index, role in enumerate(ROLES_OF_PRESET[preset])
    if index == 0 or PRESET_OF_ROLE[role] == preset
}
"""What the user may say that a segment is: a preset, or one of the narrower roles that share it."""


@dataclass(frozen=True)
class Tissue:
    preset: str
    """The kind of tissue. It stays the same when the prior is edited."""
    prior: Prior
    avoid: bool
    narrower_role: Role | None = None
    """A more specific role than the preset's own, such as a zone of the prostate."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f'There is no tissue preset "{self.preset}". There are: {", ".join(PRESETS)}.')
        if not isinstance(self.avoid, bool):
            raise InputError(f"Whether to avoid a segment is true or false, not {self.avoid!r}.")
        if self.role not in ROLES_OF_PRESET[self.preset]:
            raise InputError(f'A segment with the preset "{self.preset}" cannot have the role "{self.role}".')

    @classmethod
    def of(cls, choice: str) -> "Tissue":
        """From one of `CHOICES`, or a `Role`."""
        words = choice.replace("-", " ")
        if role := next((role for role in Role if role.words == words), None):
            return _of_role(role)
        if words not in CHOICES:
            raise InputError(f'There is no tissue preset "{choice}". There are: {", ".join(CHOICES)}.')
        return cls.with_role(*CHOICES[words])

    @classmethod
    def with_role(cls, preset: str, role: Role) -> "Tissue":
        narrower_role = None if role is ROLES_OF_PRESET[preset][0] else role
        return cls(preset, PRESETS[preset].prior, PRESETS[preset].avoid, narrower_role)

    @property
    def role(self) -> Role:
        return self.narrower_role or ROLES_OF_PRESET[self.preset][0]

    @property
    def choice(self) -> str:
        """The nearest of `CHOICES`."""
        return self.role.words if self.narrower_role else self.preset

    @property
    def is_bone(self) -> bool:
        return self.role is Role.BONE


@dataclass(frozen=True)
class Tissues:
    chosen: dict[str, Tissue] = field(default_factory=dict)
    """By segment name, or `UNSEGMENTED`. Other segments are matched by their names."""
    scenario: Scenario = "patient"
    correlation: float = 0.3
    hints: Mapping[str, Role] = field(default_factory=dict)
    """`Anatomy.hints`, for segments whose names say nothing. They are not saved."""

    def __post_init__(self) -> None:
        if self.scenario not in get_args(Scenario):
            raise InputError(f"The scenario must be patient, phantom or paper, not {self.scenario}.")
        check_correlation(self.correlation)
        if UNSEGMENTED in self.chosen and self.chosen[UNSEGMENTED].is_bone:
            raise InputError("Unsegmented tissue cannot be bone.")

    def __getitem__(self, name: str) -> Tissue:
        if name in self.chosen:
            return self.chosen[name]
        tissue = _of_role(_suggested_role(name, self.hints))
        if name != UNSEGMENTED and tissue.prior == PRESETS["soft tissue"].prior:
            return replace(tissue, prior=self[UNSEGMENTED].prior)
        if self.scenario == "patient":
            return tissue
        in_paper = "paper's prostate" if tissue.preset in ("prostate", "lesion") else "paper's muscle"
        return replace(tissue, prior=PRESETS[in_paper if self.scenario == "paper" else "phantom"].prior)

    def role(self, name: str) -> Role:
        """The user's choice, or else what the segment's name or code suggests."""
        return self.chosen[name].role if name in self.chosen else _suggested_role(name, self.hints)

    def for_anatomy(self, anatomy: Anatomy) -> "Tissues":
        """These tissues, with the roles that the anatomy's files hint at, and choices matched to its segments."""
        aliased = {name: self.chosen[alias] for alias, name in anatomy.aliases.items() if alias in self.chosen}
        chosen = replace(self, chosen=aliased | self.chosen).spelled_as(anatomy.tissue_names).chosen
        return replace(self, chosen=chosen, hints={**self.hints, **anatomy.hints})

    def choosing(self, name: str, tissue: Tissue) -> "Tissues":
        return replace(self, chosen={**self.chosen, name: tissue})

    def spelled_as(self, names: Iterable[str]) -> "Tissues":
        """For choices from a file, whose names may be typed in another letter case than the segments'."""
        typed = {name.strip().casefold(): tissue for name, tissue in self.chosen.items()}
        matched = {name: typed[name.casefold()] for name in names if name.casefold() in typed}
        return replace(self, chosen=matched | self.chosen)

    def region_of(self, name: str) -> BodyRegion | None:
        return REGION_OF_ROLE.get(self.role(name)) or suggested_region(name)

    def _regions(self, names: Iterable[str]) -> list[BodyRegion]:
        found = set(map(self.region_of, names))
        return [region for region in BodyRegion if region in found]

    def region_at(self, anatomy: Anatomy, point_ras: ArrayLike) -> BodyRegion | None:
        """Where the segments cover several regions of the body, that of the nearest one to a point."""
        regions = self._regions(anatomy.names)
        if len(regions) < 2:
            return next(iter(regions), None)
        points_ras, distances_mm = np.add(point_ras, SURROUNDINGS_MM), np.linalg.norm(SURROUNDINGS_MM, axis=1)
        nearest_mm = {}
        for region in regions:
            names = {name for name in anatomy.names if self.region_of(name) is region}
            if (inside := anatomy.contains_any(names, points_ras)).any():
                nearest_mm[region] = distances_mm[inside].min()
        return min(nearest_mm, key=nearest_mm.__getitem__, default=None)

    def structures(self, names: Iterable[str], region: BodyRegion | None = None) -> dict[str, list[str]]:
        """The segments of each structure to avoid. "Bone" is always listed.

        A structure with no segments is reported as not assessed. Such are the region's organs that are not segmented,
        and each segment whose role is unknown. Without a `region`, every region that has a segment is used, or else the
        pelvis.
        """
        names = list(names)
        regions = [region] if region else self._regions(names) or [BodyRegion.PELVIS]
        expected = dict.fromkeys(role for each in regions for role in ORGANS_AT_RISK[each])
        avoided = {name: self.role(name) for name in names if self[name].avoid or self[name].is_bone}
        structures = {
            _title(role): [name for name in avoided if avoided[name] is role]
            for role in POOLED_ROLES
            if role in expected or role in avoided.values()
        }
        absent = [role for role in expected if role not in POOLED_ROLES and role not in avoided.values()]
        structures |= {_title(role): [] for role in absent}
        if Role.VESSEL in expected and Role.VESSEL not in absent:
            structures["Other vessels"] = []  # No segmentation has them all.
        titles = set(structures)
        for name in names:
            if avoided[name] not in POOLED_ROLES if name in avoided else self.role(name) is Role.UNKNOWN:
                structures[f'Segment "{name}"' if name in titles else name] = [name] if name in avoided else []
        return structures

    def to_dict(self) -> dict[str, Any]:
        segments = {
            name: {"preset": tissue.preset, **asdict(tissue.prior), "avoid": tissue.avoid}
            | ({} if tissue.role is _unstated_role(name, tissue.preset) else {"role": tissue.role.value})
            for name, tissue in self.chosen.items()
        }
        return {"scenario": self.scenario, "correlation": self.correlation, "segments": segments}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Tissues":
        try:
            chosen = {name: _read_entry(name, entry) for name, entry in content["segments"].items()}
            return cls(
                chosen, _word(content.get("scenario", cls.scenario)), float(content.get("correlation", cls.correlation))
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The priors have a missing, unknown or mistyped field: {error}.") from error


@cache
def _of_role(role: Role) -> Tissue:
    return Tissue.with_role(PRESET_OF_ROLE[role], role)


def _suggested_role(name: str, hints: Mapping[str, Role]) -> Role:
    return Role.SOFT_TISSUE if name == UNSEGMENTED else hinted_role(name, hints)


def _title(role: Role) -> str:
    return role.words.capitalize() + ("s" if role in (Role.VESSEL, Role.NERVE) else "")


def _unstated_role(name: str, preset: str) -> Role:
    """The role of an entry that states none. Of the roles that share its preset, the segment's name chooses."""
    suggested, possible = _suggested_role(name, {}), ROLES_OF_PRESET[preset]
    # Version 1 wrote "soft tissue" for every name that it did not know, a kidney among them.
    return suggested if suggested in possible else Role.UNKNOWN if Role.UNKNOWN in possible else possible[0]


def _read_entry(name: str, entry: dict[str, Any]) -> Tissue:
    """One segment's entry in a priors file. Missing fields come from its preset."""
    fields = {key: _word(value) for key, value in entry.items()}
    role = Role(fields.pop("role").replace(" ", "-")) if "role" in fields else None
    tissue = Tissue.of(fields.pop("preset", role or _suggested_role(name, {})))
    tissue = Tissue.with_role(tissue.preset, role or tissue.narrower_role or _unstated_role(name, tissue.preset))
    avoid = fields.pop("avoid", tissue.avoid)
    return replace(tissue, prior=replace(tissue.prior, **fields), avoid=avoid)


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def read_priors(path: Path) -> Tissues:
    return Tissues.from_dict(read_versioned(path, "priors", PRIORS_VERSION))


def write_priors(path: Path, tissues: Tissues) -> None:
    write_versioned(path, "priors", PRIORS_VERSION, tissues.to_dict())
