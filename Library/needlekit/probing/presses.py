"""From the rows of a table to one force for each press of the probe."""

import numpy as np

from needlekit.arrays import Array, grouped
from needlekit.errors import InputError

MAX_PRESSES = 20_000
HERTZ_EXPONENT = 1.5


def press_rows(places: Array, depths: Array, labels: Array) -> list[Array]:
    """The rows of each press. A label's rows are one press, unless they lie further apart than a press can travel."""
    presses = []
    for rows in grouped(labels):
        is_one = labels[rows[0]] and np.ptp(places[rows, :2], axis=0).max() <= np.ptp(depths[rows]) / 2 + 0.5
        presses += [rows] if is_one else [rows[same] for same in grouped(places[rows, :2])]
    if len(presses) > MAX_PRESSES:
        raise InputError(f"There are {len(presses):,} presses, and the limit is {MAX_PRESSES:,}.")
    return presses


def saturated(places: Array, forces: Array) -> Array:
    """Marks the rows at the sensor's limit: a highest force, well above the rest, that three places share exactly."""
    highest, steps = forces == forces.max(), np.diff(np.unique(forces))
    stands_out = len(steps) > 0 and forces.max() - np.median(forces) > 8 * steps.min()
    return highest & (stands_out and len(np.unique(places[highest].round(), axis=0)) >= 3)


def peaks(presses: list[Array]) -> Array:
    """One force for each press: the highest if most presses rise as a curve does, or else the mean of the repeats."""
    long = [forces for forces in presses if len(forces) > 2]
    climbs = [forces.min() < 0.4 * forces.max() or _rises_steadily(forces) for forces in long]
    are_curves = 2 * sum(climbs) > len(long)
    # Among repeats, one that missed the tissue is passed over.
    return np.array(
        [
            each.max() if are_curves else each[each >= 0.4 * each.max()].mean() if each.max() > 0 else 0
            for each in presses
        ]
    )


def _rises_steadily(forces: Array) -> bool:
    return bool(forces.min() < 0.8 * forces.max() and (np.diff(forces[: forces.argmax() + 1]) > 0).sum() >= 3)


def at_one_indentation(curves: list[tuple[Array, Array]]) -> tuple[float, Array, Array]:
    """The median of the curves' deepest indentations, each curve's force there, and the depth at which it was read.

    A curve that fell far short gives a force of zero.
    """
    deepest = np.array([depths.max() for depths, _ in curves])
    usual = float(np.median(deepest))
    if usual <= 0:
        raise InputError("Most points have no indentation above zero. Check the indentation column.")
    if all(len(depths) == 1 for depths, _ in curves) and np.mean(deepest < 0.5 * usual) > 0.12:
        forces = np.array([forces[0] for _, forces in curves])
        if np.corrcoef(deepest, forces)[0, 1] > 0.6:
            raise InputError(
                "The rows look like curves whose position drifts. Add a probe column to number the presses."
            )
    reached = np.clip(usual, [depths.min() for depths, _ in curves], deepest)
    forces = np.array([_force_at(depth, *curve) for depth, curve in zip(reached, curves, strict=True)])
    scaled = forces * (usual / np.maximum(reached, 1e-9)) ** HERTZ_EXPONENT
    return usual, np.where(reached > usual / 5, scaled, 0), reached


def _force_at(depth: float, depths: Array, forces: Array) -> float:
    """A parabola through the deeper part of the loading curve, which is less noisy than its last reading."""
    turn = int(depths.argmax())
    if (
        turn > 1
        and np.diff(depths[: turn + 1]).min() > -0.05 * depth
        and np.diff(depths[turn:]).max(initial=0) < 0.05 * depth
    ):
        # In order of time, with the probe held or drawn back after the turn.
        turn = int((depths >= 0.998 * depths[turn]).argmax())
        depths, forces = depths[: turn + 1], forces[: turn + 1]
    near = (depths > 0.3 * depth) & (depths < 1.7 * depth)
    if depth <= 0:
        return 0.0
    if len(np.unique(np.round(depths[near] / depth * 10))) >= 4:
        return float(np.polynomial.polynomial.polyfit(depths[near] - depth, forces[near], 2)[0])
    miss = np.where(depths > 0, np.abs(depths - depth), np.inf)
    nearest = miss <= miss.min() + 0.05 * depth
    return float(np.mean(forces[nearest] * (depth / depths[nearest]) ** HERTZ_EXPONENT))
