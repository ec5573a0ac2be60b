"""What is done with each new scan: find the needle near the planned path, and see how the gland has moved."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned
from needlekit.localization.results import Hint, Needle
from needlekit.procedure.advice import miss_mm, tip_leaves
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import SeenNeedle
from needlekit.registration.gland import GlandMotion, GlandRegion, register_gland
from needlekit.volume import Volume

SAME_LINE_MM = 2.0
SEARCH_RADIUS_MM = 25.0
"""Wider than the finder's default, as one insertion in eight is off by more than 15 mm."""


@dataclass(frozen=True, eq=False)
class ScanFindings:
    needles: list[Needle]
    """The surest first."""
    search_problem: str
    motion: GlandMotion | None
    motion_problem: str


def examine_scan(
    scan: Volume,
    path_ras: Array | None,
    planning: Volume | None = None,
    region: GlandRegion | None = None,
    model: Path | None = None,
    progress: Progress = no_progress,
) -> ScanFindings:
    """`path_ras` is the planned hole's exit and the target. Either half may fail without losing the other."""
    needles, search_problem, motion, motion_problem = [], "", None, ""
    try:
        from needlekit.localization.pipeline import localize  # Slow to import, and needs an optional package.

        hint = None if path_ras is None else Hint(path_ras, SEARCH_RADIUS_MM)
        needles = localize(scan, hint, model=model, progress=progress)
    except InputError as error:
        search_problem = str(error)
    if planning is not None and region is not None:
        try:
            motion = register_gland(planning, scan, region)
        except InputError as error:
            motion_problem = str(error)
    return ScanFindings(needles, search_problem, motion, motion_problem)


def warm_up() -> None:
    """Load the finder before it is needed."""
    from needlekit.localization.pipeline import localize

    localize(Volume(np.random.default_rng(0).random((16, 32, 32), np.float32), np.eye(4)))


@dataclass(frozen=True, eq=False)
class Sight:
    """What is kept of a scan's findings, and of the plan that its needle followed, while the user decides."""

    plans: dict[str, Aim | None] = field(default_factory=dict)
    """By target, as the user may say only afterwards which one the needle was for."""
    is_searched: bool = False
    needles: int = 0
    path_ras: Array | None = None
    tip_outside: bool = False
    is_sure: bool = True
    is_by_hand: bool = False
    motion: GlandMotion | None = None
    """A shift that waits to be accepted."""
    notes: str = ""

    def having(self, findings: ScanFindings, is_shifted: bool) -> "Sight":
        count = len(findings.needles)
        gland = "" if findings.motion else f"The gland's shift is not known. {findings.motion_problem}".strip()
        several = f"{count} needles were found, and the surest is shown." if count > 1 else ""
        notes = " ".join(filter(None, [findings.search_problem, several, gland, self.notes]))
        motion = findings.motion if is_shifted else None
        sight = replace(self, is_searched=not findings.search_problem, needles=count, motion=motion, notes=notes)
        for surest in findings.needles[:1]:
            sight = replace(sight, path_ras=surest.path_ras, tip_outside=surest.tip_outside, is_sure=surest.sure)
        return sight

    def without_motion(self, note: str) -> "Sight":
        return replace(self, motion=None, notes=self.notes if note in self.notes else f"{note} {self.notes}".strip())

    def dump(self) -> str:
        return dump_versioned("sight", 1, {"sight": asdict(self)})

    @classmethod
    def load(cls, text: str) -> "Sight":
        if not text:
            return cls()
        content = load_versioned(text, "sight", 1, "The scan's findings")["sight"]
        motion, path = content["motion"], content["path_ras"]
        built = {
            "plans": {name: aim and Aim(**aim) for name, aim in content["plans"].items()},
            "path_ras": path and np.array(path),
            "motion": motion
            and GlandMotion(np.array(motion["planning_to_scan"]), np.array(motion["shift_ras"]), motion["match"]),
        }
        return cls(**content | built)


def is_same_insertion(earlier_ras: Array, path_ras: Array) -> bool:
    """Whether the shorter of two needles ends on the other's line, as one that was advanced or withdrawn does."""
    shorter, longer = (earlier_ras, path_ras) if miss_mm(earlier_ras, path_ras[-1])[1] > 0 else (path_ras, earlier_ras)
    return miss_mm(longer, shorter[-1])[0] < SAME_LINE_MM


def seen_in(scan: Volume, path_ras: Array, hole: str, bevel_deg: float | None) -> SeenNeedle:
    """A needle that was found or marked in a scan, with what the scan's geometry says of it."""
    path_ras = np.asarray(path_ras, float)
    SeenNeedle(hole, bevel_deg, path_ras)  # Refuses a path too short to have a heading.
    return SeenNeedle(hole, bevel_deg, path_ras, scan.ijk_to_ras[:3, :3], tip_leaves(scan, path_ras))
