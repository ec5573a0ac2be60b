"""The record: each needle that was accepted, each core that was taken, and what the pathologist found."""

from dataclasses import dataclass, field

import numpy as np

from needlekit.anatomy.sectors import Location
from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.planning.firing import Risks
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideLine
from needlekit.procedure.advice import heading, miss_mm, miss_ras
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import SeenNeedle

GLEASON_PATTERNS = (3, 4, 5)
LONGEST_DIAGNOSIS = 300


@dataclass(frozen=True, eq=False)
class Insertion:
    """One needle's row. All of it was computed from one state, so its miss and its chance always agree."""

    id: str
    scan_id: str
    needle: SeenNeedle
    line: GuideLine
    target_id: str
    target_ras: Array | None
    """None if the target's place in this scan was not known."""
    gun: Gun | None = None
    planned: Aim | None = None
    planned_tip_ras: Array | None = None
    """On the line through the target, at the planned depth."""
    chance_if_fired: float | None = None
    risks: Risks = field(default_factory=dict)
    withheld: str = ""
    """Why there was no chance and no advice."""
    time: str = ""
    entered: GuideLine | None = None
    """Freehand, its line from where it really went through the skin. `line` may be the one that was planned."""
    guide_name: str = ""

    @property
    def used_line(self) -> GuideLine:
        return self.entered or self.line

    @property
    def depth_mm(self) -> float | None:
        return None if self.needle.tip_outside else self.used_line.depth_mm(self.needle.path_ras[-1])

    @property
    def miss_ras(self) -> Array | None:
        """From the target's centre to the needle's line."""
        return None if self.target_ras is None else miss_ras(self.needle.path_ras, self.target_ras)

    @property
    def target_ahead_mm(self) -> float | None:
        if self.target_ras is None or self.needle.tip_outside:
            return None
        return miss_mm(self.needle.path_ras, self.target_ras)[1]

    def notch_ras(self, overshoot_mm: float) -> Array | None:
        """Its near and far ends once fired. None if the tip or the gun is not known."""
        if self.needle.tip_outside or self.gun is None:
            return None
        ahead_mm = np.array(self.gun.as_scanned(self.needle.stylet_out).notch_from_tip_mm) - overshoot_mm
        return self.needle.path_ras[-1] + ahead_mm[:, None] * heading(self.needle.path_ras)[0]


@dataclass(frozen=True)
class Pathology:
    length_mm: float
    cancer_mm: float = 0.0
    primary: int | None = None
    secondary: int | None = None
    """The two Gleason patterns. A benign core has none."""
    diagnosis: str = ""
    """In the pathologist's words, for what Gleason patterns do not grade, such as a liver's tumour."""

    def __post_init__(self) -> None:
        check_range("The core's length", self.length_mm, 0, 50, "mm")
        if not self.length_mm:
            raise InputError("A result needs the core's length.")
        check_range("The length of cancer", self.cancer_mm, 0, self.length_mm, "mm")
        patterns = self.primary, self.secondary
        if any(patterns) and not all(pattern in GLEASON_PATTERNS for pattern in patterns):
            raise InputError("A graded core needs both Gleason patterns, each 3, 4 or 5.")
        if self.cancer_mm and not (any(patterns) or self.diagnosis):
            raise InputError("A core with cancer needs both Gleason patterns, or a diagnosis.")
        if not self.cancer_mm and any(patterns):
            raise InputError("A core with Gleason patterns needs its length of cancer.")
        if len(self.diagnosis) > LONGEST_DIAGNOSIS:
            raise InputError(f"A diagnosis may have {LONGEST_DIAGNOSIS} letters.")

    @property
    def grade_group(self) -> int | None:
        """ISUP's, or 0 for no cancer. None if there is only a diagnosis, whose words may name a cancer."""
        if self.primary is None or self.secondary is None:
            return None if self.diagnosis else 0
        return {6: 1, 7: self.primary - 1, 8: 4}.get(self.primary + self.secondary, 5)

    @property
    def words(self) -> str:
        if self.grade_group == 0:
            return f"No cancer in {self.length_mm:g} mm"
        gleason = f"Gleason {self.primary}+{self.secondary} (grade group {self.grade_group})" * bool(self.primary)
        extent = f"{self.cancer_mm:g} of" if self.cancer_mm else "in a core of"
        return ", ".join(filter(None, [self.diagnosis, gleason, f"{extent} {self.length_mm:g} mm"]))


@dataclass(frozen=True, eq=False)
class Core:
    id: str
    target_id: str
    insertion_id: str
    """Empty for a core that was taken with no scan."""
    jar: str
    """The label on its jar."""
    location: Location | None = None
    """Of the notch if the needle was scanned, or else of the target. None if the gland is not outlined."""
    time: str = ""
    pathology: Pathology | None = None
