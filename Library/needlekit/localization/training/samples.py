"""From labelled scans to the networks' inputs and targets."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array, unit
from needlekit.localization.cases import LabelledScan
from needlekit.localization.curves import Curve
from needlekit.localization.features import finder_input
from needlekit.localization.grids import PreparedScan, from_scaled
from needlekit.localization.planes import ALONG_MM, COLUMNS, ROWS, Planes
from needlekit.localization.readings import Reading
from needlekit.volume import Volume

_NEIGHBOURS = np.stack(np.meshgrid(range(-3, 4), range(-3, 4), range(-1, 2)), -1).reshape(-1, 3)
UNKNOWN = -1.0


@dataclass(eq=False)
class Example:
    case: LabelledScan
    scan: PreparedScan
    heat: Array
    proposals: list[Curve] = field(default_factory=list)
    """What the finder took for needles, rightly or not."""

    @classmethod
    def of(cls, case: LabelledScan) -> "Example":
        scan = from_scaled(case.volume)
        return cls(case, scan, centre_line_heat(scan.coarse, [label.path_ras for label in case.needles]))


def centre_line_heat(grid: Volume, paths_ras: list[Array]) -> Array:
    heat = np.zeros(grid.voxels.shape, np.float32)
    spread = np.array([1.5 / grid.spacing_mm[0], 1.5 / grid.spacing_mm[1], 0.65])
    for path in paths_ras:
        centres = grid.to_ijk(path)[:, None]
        cells = np.rint(centres).astype(int) + _NEIGHBOURS
        values = np.exp(-0.5 * (((cells - centres) / spread) ** 2).sum(-1)).astype(np.float32)
        kept = ((cells >= 0) & (cells < heat.shape[::-1])).all(-1)
        np.maximum.at(heat.reshape(-1), np.ravel_multi_index(tuple(cells[kept].T[::-1]), heat.shape), values[kept])
    return heat


def finder_sample(example: Example, rng: Generator | None = None) -> dict[str, Array]:
    """Mirrored and turned at random, if `rng` is given."""
    grids = [example.scan.coarse.voxels, example.scan.detail, example.heat]
    if rng is not None:
        axes, order = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist()), (0, *rng.permutation([1, 2]))
        grids = [np.flip(grid, axes).transpose(order) for grid in grids]
    return {"image": finder_input(*grids[:2]), "heat": grids[2][None]}


def choose_planes(example: Example, rng: Generator, proposed_share: float) -> Planes:
    """Along one of the finder's proposals, or else roughly along a true needle or a decoy."""
    case, volume = example.case, example.scan.fine
    # If the planes were mostly exact, the refiner would learn to copy their axis instead of measuring it.
    shift_mm, tilt = ((0.4, 0.014), (0.75, 0.025), (1.2, 0.05))[rng.choice(3, p=[0.15, 0.5, 0.35])]
    past_mm = 0.0
    if example.proposals and rng.random() < proposed_share:
        curve = example.proposals[rng.integers(len(example.proposals))]
        planes = Planes.at_end(volume, curve if rng.random() < 0.5 else curve.reversed())
        end, direction, shift_mm, tilt = planes.end_ras, planes.axes[2], 0.3, 0.01
    elif case.needles and (rng.random() < 0.92 or not case.decoys):
        label = case.needles[rng.integers(len(case.needles))]
        backwards = rng.random() < 0.11
        path = label.path_ras[::-1] if backwards else label.path_ras
        last = len(path) - 1 if rng.random() < 0.94 else int(rng.integers(len(path) // 2, len(path)))
        end, direction = path[last], unit(path[last] - path[max(last - 55, 0)])
        # If the planes always ended at the true tip, the refiner would accept whichever end it was shown.
        past_mm = label.track_mm * (not backwards and rng.random() < 0.5)
    else:
        field_ras = volume.to_ras(rng.uniform(0.1, 0.9, (2, 3)) * volume.voxels.shape[::-1] - 0.5)
        start, end = case.decoys[rng.integers(len(case.decoys))] if case.decoys else field_ras
        direction = unit(end - start)
    slide_mm = rng.normal(past_mm, 3) if rng.random() < 0.72 else rng.uniform(-18, 30)
    pivot = end - 12 * direction + rng.normal(0, shift_mm, 3)
    direction = unit(direction + rng.normal(0, tilt, 3))
    planes = Planes.along(volume, pivot + (12 + slide_mm) * direction, direction)
    return planes.mirrored(*rng.choice([-1, 1], 2))


def trace_mistake(example: Example, planes: Planes, maps: Array, rng: Generator) -> Planes:
    """Planes along what the refiner wrongly took for a needle, moved onto it as tracing would move them."""
    points, weights, _ = Reading(planes, maps, 0, 0).centre_line()
    if len(points) >= 10:
        curve = Curve.fit(points, weights, planes.axes[2])
        planes = Planes.at_end(example.scan.fine, curve if rng.random() < 0.8 else curve.reversed())
    return Planes(planes.to_ras(rng.normal(0, [0.3, 0.3, 4])), planes.axes).mirrored(*rng.choice([-1, 1], 2))


def refiner_sample(example: Example, planes: Planes) -> dict[str, Array]:
    """`centre` is the needle's place across each plane in each row, and NaN in rows that it does not reach."""
    centre = np.full((2, ROWS), np.nan, np.float32)
    needle, tip, tip_mm, best_rows = 0.0, 0.0, 0.0, 3
    for label in example.case.needles:
        local = planes.to_local(label.path_ras)
        local_in_view = local[(local[:, 2] > ALONG_MM[0]) & (local[:, 2] < ALONG_MM[-1])]
        close = local_in_view[np.hypot(*local_in_view[:, :2].T) < 4.5]
        if len(close) <= best_rows or abs(unit(close[-1] - close[0])[2]) < 0.9:
            continue
        best_rows = len(close)
        needle = 1.0 if best_rows >= max(9, 0.4 * len(local_in_view)) else UNKNOWN
        forward = local[-1, 2] > local[0, 2]
        rising = local if forward else local[::-1]
        centre[:] = [np.interp(ALONG_MM, rising[:, 2], rising[:, side], np.nan, np.nan) for side in (0, 1)]
        tip_mm = float(local[-1, 2])
        tip = float(forward and not label.tip_outside and ALONG_MM[8] < tip_mm < ALONG_MM[-2])
        if needle == UNKNOWN or (tip and np.hypot(*local[-1, :2]) > 7):
            tip = UNKNOWN
    return {
        "image": planes.sample(example.scan.fine),
        "centre": centre,
        "void": void_on(example.case, planes) if needle else np.zeros((2, ROWS, COLUMNS), np.float32),
        "verdicts": np.array([needle, tip], np.float32),
        "tip_mm": np.array(tip_mm, np.float32),
    }


def void_on(case: LabelledScan, planes: Planes) -> Array:
    cells = np.rint(planes.indices(case.volume)[:, 2]).astype(np.intp)
    scanned = ((cells >= 0) & (cells < np.reshape(case.mask.shape, (3, 1, 1, 1)))).all(0)
    return (case.mask[tuple(cells * scanned)] & scanned).astype(np.float32)
