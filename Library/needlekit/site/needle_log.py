"""A patient's needles as plain numbers, measured from their lines. It holds no name, ID, date or scanner position."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.planning.forecast.conditions import Conditions, at_distances
from needlekit.planning.forecast.error_model import Passage
from needlekit.planning.forecast.posterior import MeasuredPath
from needlekit.planning.lines import GuideKind, GuideLine
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import Setup
from needlekit.procedure.calibration import are_zeroed, measured_track, roughness_mm, track_conditions, track_line
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.current_case import case_of
from needlekit.procedure.placed_guide import guide_in
from needlekit.procedure.state import State
from needlekit.procedure.view import last_known
from needlekit.site.outcomes import scans_of_each_insertion
from needlekit.tracks import Track, by_case


@dataclass(frozen=True, eq=False)
class LoggedNeedle:
    path: MeasuredPath
    skin_mm: float
    bevel_deg: float | None
    bending_mm: Array
    """[stiffness, point]: what the beam model gives at the needle's points, along the bevel's push."""
    pose_sds: Array
    is_zeroed: bool = False
    """Whether the track was shifted to start at zero, which hides its offset at the skin."""

    def to_json(self) -> dict[str, Any]:
        path = self.path
        arrays = {
            "place_mm": path.place_ras,
            "distances_mm": path.distances_mm,
            "anterior_mm": path.offsets_mm.real,
            "left_mm": path.offsets_mm.imag,
            "own_shapes_mm": path.own_shapes_mm,
            "bending_mm": np.array([self.bending_mm.real, self.bending_mm.imag]),
        }
        return {name: array.round(3).tolist() for name, array in arrays.items()} | {
            "passage": asdict(path.passage),
            "noise_mm": path.noise_mm,
            "skin_mm": self.skin_mm,
            "bevel_deg": self.bevel_deg,
            "pose_sds": self.pose_sds.tolist(),
            "is_zeroed": self.is_zeroed,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "LoggedNeedle":
        def array(name: str) -> Array:
            return np.array(content[name], float)

        path = MeasuredPath(
            array("place_mm"),
            Passage(**content["passage"]),
            array("distances_mm"),
            array("anterior_mm") + 1j * array("left_mm"),
            content["noise_mm"],
            array("own_shapes_mm"),
        )
        along, across = array("bending_mm")
        is_zeroed = content.get("is_zeroed", False)
        return cls(path, content["skin_mm"], content["bevel_deg"], along + 1j * across, array("pose_sds"), is_zeroed)


@dataclass(frozen=True, eq=False)
class LoggedPatient:
    setup: Setup
    needles: tuple[LoggedNeedle, ...]

    def to_json(self) -> dict[str, Any]:
        return {"setup": asdict(self.setup), "needles": [needle.to_json() for needle in self.needles]}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "LoggedPatient":
        return cls(Setup.from_json(content["setup"]), tuple(map(LoggedNeedle.from_json, content["needles"])))


def logged_case(state: State) -> list[LoggedPatient]:
    """The case's needles, as one `LoggedPatient` for each kind of guide. A phantom's case gives none.

    Each insertion counts once, from its last scan. A needle is left out if it was one of several in that scan, or if
    its line was inferred from the needle itself.
    """
    if state.settings.tissues.scenario != "patient":
        return []
    by_kind: dict[GuideKind, list[LoggedNeedle]] = {}
    for *_, row in scans_of_each_insertion(state):
        guide = guide_in(state, row.scan_id)
        if guide and not (row.needle.one_of_several or row.needle.line_is_inferred):
            case = case_of(last_known(state, row.scan_id), (), guide)
            by_kind.setdefault(guide.kind, []).append(_scanned(case, row.line, row.needle))
    return [_patient(Setup(kind, state.settings.mechanics.needle), own) for kind, own in by_kind.items()]


def logged_needles(case: Case, needles: Sequence[SeenNeedle]) -> LoggedPatient:
    """The same for a `Case` with no `Procedure`, as in a simulation. Each needle counts as a separate insertion."""
    logged = [_scanned(case, case.line_of(needle), needle) for needle in needles]
    return _patient(Setup(case.guide.kind, case.settings.mechanics.needle), logged)


def logged_tracks(
    tracks: Sequence[Track], guide_kind: GuideKind | None = None, needle: Needle | None = None
) -> list[LoggedPatient]:
    """One patient for each case of a table, in the table's order. Its z must run along the guide from the skin."""
    conditions = track_conditions(PlanSettings(Mechanics(needle or Needle())), guide_kind)
    line, noise_mm = track_line(conditions), roughness_mm(tracks)

    def patient(own: Sequence[Track]) -> LoggedPatient:
        needles = [_logged(conditions, line, measured_track(conditions, track, noise_mm), None) for track in own]
        return _patient(Setup(guide_kind, needle), [replace(each, is_zeroed=are_zeroed(own)) for each in needles])

    return list(map(patient, by_case(tracks).values()))


def _scanned(case: Case, line: GuideLine, needle: SeenNeedle) -> LoggedNeedle:
    path = case.conditions.measure(line, needle.path_ras, needle.voxel_ras, case.accuracy.artefact_across_mm)
    return _logged(case.conditions, line, path, needle.bevel_deg)


def _logged(conditions: Conditions, line: GuideLine, path: MeasuredPath, bevel_deg: float | None) -> LoggedNeedle:
    bending_mm = at_distances(conditions.typical_bending_mm(line, math.ceil(path.distances_mm[-1])), path.distances_mm)
    return LoggedNeedle(path, conditions.skin_mm, bevel_deg, bending_mm, conditions.pose_sds)


def _patient(setup: Setup, needles: Sequence[LoggedNeedle]) -> LoggedPatient:
    """Each line's position is stored relative to the first needle's, so that no scanner coordinates are kept."""
    paths = [replace(each.path, place_ras=each.path.place_ras - needles[0].path.place_ras) for each in needles]
    return LoggedPatient(setup, tuple(replace(each, path=path) for each, path in zip(needles, paths, strict=True)))
