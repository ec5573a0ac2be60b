"""Finding the needles in a scan."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import check_range
from needlekit.localization import hints
from needlekit.localization.candidates import SLAB_SLICES, find_candidates
from needlekit.localization.confidence import Search, probability
from needlekit.localization.curves import Curve
from needlekit.localization.ends import points_inward
from needlekit.localization.features import finder_input
from needlekit.localization.grids import PreparedScan, prepare
from needlekit.localization.model import FinderModel, load_model
from needlekit.localization.planes import Planes
from needlekit.localization.planning_scan import discount_anatomy, prepare_planning
from needlekit.localization.readings import read
from needlekit.localization.results import REPORTED, FoundNeedle, Hint
from needlekit.localization.thin_lines import find_thin_lines
from needlekit.localization.tracing import Trace, climb, trace_either_way
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

MIRRORS = ((), (0, 1, 2), (0, 1), (2,))
MIRRORED_VOXELS = 750_000
WORTH_TRACING_LOGIT, WORTH_CLIMBING_SCORE = 0.0, -4.0
PLAINLY_NONE_LOGIT = -3.8
SETTLED = 0.8
"""Above this confidence, other candidates along the same needle are not traced."""
SMALL_REGION_MM3 = 750_000
"""About the volume of a slab."""


class Effort(NamedTuple):
    candidates: int
    thin_lines: int
    failed_traces: int
    """Candidates are traced likeliest first, until this many have given no needle."""


# In a whole volume, a needle that only a longer search finds is too faint to be told from anatomy.
EFFORTS: dict[Search, Effort] = {"wide": Effort(24, 12, 3), "narrow": Effort(48, 12, 4), "hinted": Effort(48, 32, 8)}


@one_blas_thread
def localize(
    volume: Volume,
    hint: Hint | None = None,
    *,
    model: Path | FinderModel | None = None,
    engine: str = "auto",
    min_confidence: float = REPORTED,
    progress: Progress = no_progress,
) -> list[FoundNeedle]:
    """The needles in a magnitude MR image, the surest first. The list is empty if there is none."""
    check_range("The least confidence", min_confidence, 0, 1)
    progress(0.0, "Preparing the scan")
    scan = prepare(volume)
    loaded = model if isinstance(model, FinderModel) else load_model(model, engine)
    found = search(scan, loaded, hint or Hint(), progress)
    progress(1.0, "Done")
    return [needle for needle, _ in found if is_reported(needle, min_confidence)]


def is_reported(needle: FoundNeedle, min_confidence: float = REPORTED) -> bool:
    """Doubt between two tips does not hide a needle, unless the user has asked for surer ones than usual."""
    return max(needle.confidence, min(needle.either_confidence, REPORTED)) >= min_confidence


def kind_of_search(scan: PreparedScan, hint: Hint) -> Search:
    if hint.path_ras is not None:
        return "hinted"
    is_small = hint.region_ras is not None and np.ptp(hint.region_ras, axis=0).prod() <= SMALL_REGION_MM3
    return "narrow" if is_small or len(scan.coarse.voxels) <= SLAB_SLICES else "wide"


def search(
    scan: PreparedScan, model: FinderModel, hint: Hint, progress: Progress = no_progress
) -> list[tuple[FoundNeedle, Trace]]:
    """Every distinct candidate that was traced, however doubtful, the surest first."""
    hints.check_hint(hint, scan.fine)
    planning = None if hint.planning is None else prepare_planning(hint.planning, scan.fine)
    progress(0.1, "Searching the volume")
    heat = find_heat(scan, model)
    progress(0.7, "Following candidates")
    kind = kind_of_search(scan, hint)
    found: list[tuple[float, FoundNeedle, Trace]] = []
    failures = 0
    for curve in screen(scan, model, heat, hint, EFFORTS[kind]):
        stations = curve.at(curve.stations_mm())
        if any(needle.either_confidence > SETTLED and lies_on(stations, needle) for _, needle, _ in found):
            continue
        before = len(found)
        for traced in trace_either_way(model.refiner, scan.fine, heat, curve, hint.earlier_paths_ras):
            if hints.agrees(hint, traced.path_ras):
                logit = model.calibration.logit(traced.evidence, kind)
                found.append((logit, traced.as_needle(probability(logit)), traced))
        failures += not any(is_reported(needle) for _, needle, _ in found[before:])
        if failures == EFFORTS[kind].failed_traces:
            break
    distinct: list[tuple[float, FoundNeedle, Trace]] = []
    for logit, needle, traced in sorted(found, key=lambda entry: -entry[0]):
        if not any(same_needle(needle, other) for _, other, _ in distinct):
            distinct.append((logit, needle, traced))
    needles = [(needle, traced) for _, needle, traced in distinct]
    if planning is not None:
        needles = discount_anatomy(planning, model.refiner, [(logit, traced) for logit, _, traced in distinct])
    needles = [(hints.doubted_at_earlier_end(hint, needle), traced) for needle, traced in needles]
    return sorted(needles, key=lambda pair: not pair[0].sure)


def find_heat(scan: PreparedScan, model: FinderModel) -> Volume:
    """The mean over mirror images finds fainter needles, so a small scan gets as many as its size allows."""
    mirrors = MIRRORS[: max(MIRRORED_VOXELS // scan.coarse.voxels.size, 1)]
    logits = np.zeros(scan.coarse.voxels.shape, np.float32)
    for axes in mirrors:
        image = finder_input(np.flip(scan.coarse.voxels, axes), np.flip(scan.detail, axes))
        logits += np.flip(model.finder(image[None])[0][0, 0], axes)
    return Volume(special.expit(logits / len(mirrors)), scan.coarse.ijk_to_ras)


def screen(scan: PreparedScan, model: FinderModel, heat: Volume, hint: Hint, effort: Effort) -> list[Curve]:
    """The candidates that pass the refiner's first, quick reading, likeliest first, each pointing towards its tip."""
    curves = find_candidates(heat, effort.candidates) + find_thin_lines(scan.detail, heat, effort.thin_lines)
    curves = [curve for curve in curves if hints.near(hint, curve.at(curve.stations_mm()), 10).any()]
    forwards = read(model.screener, scan.fine, [Planes.at_end(scan.fine, curve) for curve in curves])
    # A short line is all in view from either end, so one that is plainly no needle needs no second look.
    kept = [
        (curve, forward)
        for curve, forward in zip(curves, forwards, strict=True)
        if curve.length_mm > 50 or forward.needle_logit > PLAINLY_NONE_LOGIT
    ]
    backwards = read(model.screener, scan.fine, [Planes.at_end(scan.fine, curve.reversed()) for curve, _ in kept])
    chosen = []
    for (curve, forward), backward in zip(kept, backwards, strict=True):
        if (logit := max(forward.needle_logit, backward.needle_logit)) < WORTH_TRACING_LOGIT:
            continue
        if max(forward.tip_logit, backward.tip_logit) > 0:
            ahead = forward.tip_logit > backward.tip_logit
        elif hint.path_ras is not None:
            ahead = curve.axis @ (hint.path_ras[1] - hint.path_ras[0]) > 0
        else:
            ahead = points_inward(scan.fine, curve)
        chosen.append((logit, curve if ahead else curve.reversed()))

    probes = hints.probes(hint, scan.fine)
    readings = read(model.screener, scan.fine, [Planes.at_end(scan.fine, probe) for probe in probes])
    scores = np.array([reading.needle_logit + min(reading.tip_logit, 0) / 2 for reading in readings])
    best = [index for index in np.argsort(-scores)[:3] if scores[index] > WORTH_CLIMBING_SCORE]
    climbed = [climb(model.screener, scan.fine, readings[index]) for index in best]
    return climbed + [curve for _, curve in sorted(chosen, key=lambda pair: -pair[0])]


def same_needle(one: FoundNeedle, other: FoundNeedle) -> bool:
    """Whether they share a tip, or most of the shorter lies in the void of the longer or in line with it."""
    if np.linalg.norm(one.tip_ras - other.tip_ras) < 3.5:
        return True
    short, long = sorted((one, other), key=lambda needle: needle.length_mm)
    return lies_on(short.path_ras, long)


def lies_on(points_ras: Array, needle: FoundNeedle) -> bool:
    curve = Curve.fit(needle.path_ras, np.ones(len(needle.path_ras)))
    return bool(np.median(curve.distance_mm(points_ras)) < max(3.0, np.median(needle.radius_mm) + 1))
