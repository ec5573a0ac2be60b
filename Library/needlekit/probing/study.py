"""One whole job: analyse the forces, place the result on the patient, and score it if the truth is known."""

from dataclasses import dataclass, replace

import numpy as np

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.probing import regions, wording
from needlekit.probing.analysis import Settings, analyse
from needlekit.probing.detectability import NONE_MM
from needlekit.probing.measurements import Measurements, measurements_from_rows
from needlekit.probing.placement import GridPlacement, by_landmarks, on_gland
from needlekit.probing.regions import Region
from needlekit.probing.results import Analysis
from needlekit.probing.scores import OutlineScores, score_against
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

NODULE_COLOUR = (0.9, 0.3, 0.2)


@dataclass(frozen=True, eq=False)
class GridLocation:
    """Where the user says that the grid lies: on a gland or at landmarks. With neither, it is not placed."""

    gland: Region | None = None
    x_towards: str = ""
    y_towards: str = ""
    """The directions are needed on a gland. They have no default: a guess would put a nodule on the wrong side."""
    shift_mm: tuple[float, float] = (0.0, 0.0)
    landmarks_ras: Array | None = None

    def place(self, points_mm: Array) -> GridPlacement:
        if self.gland is not None and self.landmarks_ras is not None:
            raise InputError("Place the grid on the prostate or by landmarks, not both.")
        if self.gland is not None:
            return on_gland(points_mm, self.gland, self.x_towards, self.y_towards, self.shift_mm)
        return GridPlacement() if self.landmarks_ras is None else by_landmarks(points_mm, self.landmarks_ras)


@dataclass(frozen=True, eq=False)
class Study:
    """Everything here but `analysis` is in RAS."""

    analysis: Analysis
    is_placed: bool
    points_ras: Array
    centres_ras: Array
    """The centres of `analysis.nodules`."""
    probability: Volume
    smallest_detectable_mm: Volume | None
    scores: OutlineScores | None
    remarks: list[str]

    @property
    def outline(self) -> Volume:
        return Volume((self.probability.voxels > self.analysis.threshold).astype(np.uint8), self.probability.ijk_to_ras)

    @property
    def targets_ras(self) -> Array:
        return self.centres_ras[: len(self.analysis.found)]

    @property
    def target_labels(self) -> list[str]:
        return [f"Nodule {number + 1}" for number in range(len(self.analysis.found))]


@one_blas_thread
def run_study(
    measurements: Measurements,
    settings: Settings | None = None,
    location: GridLocation | None = None,
    truth: Region | None = None,
    progress: Progress = no_progress,
) -> Study:
    location = location or GridLocation()
    placement = location.place(measurements.points_mm)
    analysis = analyse(measurements, settings, progress)
    centres_mm = np.reshape([nodule.centre_mm for nodule in analysis.nodules], (-1, 3))
    anchored = replace(placement, anchors_mm=centres_mm[:, :2])
    scores = score_against(analysis, truth, anchored) if truth else None
    detectable = analysis.detectability
    return Study(
        analysis=analysis,
        is_placed=location.gland is not None or location.landmarks_ras is not None,
        points_ras=placement.to_ras(np.pad(analysis.points_mm, ((0, 0), (0, 1)))),
        centres_ras=placement.to_ras(centres_mm),
        probability=anchored.carry(analysis.probability),
        smallest_detectable_mm=placement.carry(detectable.map_mm, NONE_MM) if detectable else None,
        scores=scores,
        remarks=[*wording.remarks(analysis), placement.description, *([wording.score_text(scores)] if scores else [])],
    )


@dataclass(frozen=True, eq=False)
class StudyRequest:
    """The panel's inputs, not yet read or checked, so that the worker does all the slow work."""

    columns: list[tuple[str, Array]]
    source: str
    settings: Settings
    location: GridLocation
    gland: tuple[Anatomy, list[str]] | None
    truth: tuple[Anatomy, list[str]] | None
    """`gland` and `truth` are each a segmentation, with the names of any segments that were chosen."""


def study_request(request: StudyRequest, progress: Progress = no_progress) -> Study:
    rows = zip(*([heading, *values.tolist()] for heading, values in request.columns), strict=True)
    location = replace(request.location, gland=regions.prostate(*request.gland)) if request.gland else request.location
    truth = regions.true_nodules(*request.truth) if request.truth else None
    return run_study(measurements_from_rows(rows, request.source), request.settings, location, truth, progress)
