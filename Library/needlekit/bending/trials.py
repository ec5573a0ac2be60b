"""Past insertions set up as questions: part of a track is hidden, and must be predicted from the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.features import FeatureReader, Values
from needlekit.bending.images import CaseImages
from needlekit.bending.kriging import MeasuredShape
from needlekit.bending.rod import STEP_MM, Rod, arc_lengths_mm
from needlekit.bending.starts import FIRST_POINTS, GUIDED_MM, Start, smoothed
from needlekit.errors import InputError
from needlekit.tracks import MIN_LENGTH_MM, Track

LAST_20, SIX_POINTS, PLAN = "last_20_mm", "first_six_points", "plan"
HIDDEN_MM = {"last_10_mm": 10.0, LAST_20: 20.0, "last_40_mm": 40.0}
HIDDEN_TOLERANCE = 0.25
MAX_PLAN_ANGLE_DEG = 30.0


@dataclass(frozen=True, eq=False)
class TrainingPatient:
    """One patient. The images are loaded when they are needed, as those of a whole site would not fit in memory."""

    name: str
    tracks: list[Track]
    load_images: Callable[[], CaseImages] = CaseImages
    plans: dict[str, Track] = field(default_factory=dict)
    """The planned line of each track that has one, by the track's name."""


@dataclass(frozen=True, eq=False)
class ValidationTrial:
    test: str
    start: Start
    readings: Values
    """The features along the start's path."""
    distances_mm: Array
    """From the tip of the start to each hidden point."""
    hidden_mm: Array


@dataclass(frozen=True, eq=False)
class SmoothedTrack:
    """A whole track, smoothed, with what it met and how it bent at each particle."""

    case: int
    shape: MeasuredShape
    path_mm: Array
    readings: Values
    bends: Array
    """At each inner particle."""
    trials: list[ValidationTrial]
    has_plan: bool


def _known_counts(depths_mm: Array) -> dict[str, int]:
    """How many points each test shows. It ends at a measured point, as interpolating would reveal a hidden one."""
    counts = {SIX_POINTS: int(np.searchsorted(depths_mm, depths_mm[0] + GUIDED_MM)) + 1}
    for test, hidden_mm in HIDDEN_MM.items():
        misfits_mm = np.abs(depths_mm[-1] - depths_mm - hidden_mm)
        if misfits_mm.min() <= HIDDEN_TOLERANCE * hidden_mm:
            counts[test] = int(misfits_mm.argmin()) + 1
    return {
        test: count
        for test, count in counts.items()
        if count < len(depths_mm) and depths_mm[count - 1] - depths_mm[0] >= MIN_LENGTH_MM
    }


def _plan_start(track: Track, plan: Track | None, path_mm: Array) -> Start:
    if plan is None:
        return Start.planned(path_mm[0], path_mm[:FIRST_POINTS][-1])
    direction = unit(plan.points_mm[-1] - plan.points_mm[0])
    if direction @ unit(path_mm[-1] - path_mm[0]) < np.cos(np.radians(MAX_PLAN_ANGLE_DEG)):
        raise InputError(
            f"{track.title} is more than {MAX_PLAN_ANGLE_DEG:g} degrees from its plan. Both must run from the entry."
        )
    return Start.planned(plan.points_mm[0], plan.points_mm[-1])


def prepare(track: Track, plan: Track | None, case: int, reader: FeatureReader) -> SmoothedTrack:
    shape = MeasuredShape(track.points_mm)
    rod = Rod.through(path_mm := smoothed(shape))
    # Depths are along the smooth path, as a line through noisy points is too long.
    stations_mm, path_stations_mm = shape.station_of(track.points_mm), shape.station_of(path_mm)
    depths_mm = np.interp(stations_mm, path_stations_mm, arc_lengths_mm(path_mm))
    depths_mm += np.minimum(stations_mm - path_stations_mm[0], 0)
    trials = []

    def add(test: str, start: Start, distances_mm: Array) -> None:
        if (hidden := distances_mm >= STEP_MM)[-1]:
            readings = reader.along_path(start.path_mm)
            trials.append(ValidationTrial(test, start, readings, distances_mm[hidden], track.points_mm[hidden]))

    for test, count in _known_counts(depths_mm).items():
        add(test, Start.measured(track.points_mm[:count]), depths_mm - depths_mm[count - 1])
    start = _plan_start(track, plan, path_mm)
    add(PLAN, start, depths_mm + (path_mm[0] - start.path_mm[-1]) @ unit(start.path_mm[-1] - start.path_mm[0]))
    bends = rod.bends(rod.local_darboux)
    return SmoothedTrack(case, shape, path_mm, reader.along_path(path_mm), bends, trials, plan is not None)
