"""The default method: from the sampler's draws to nodules, a probability map and a verdict on the fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import expit

from needlekit.arrays import Array, Progress
from needlekit.probing.forward import ForwardModel
from needlekit.probing.layout import PointLayout
from needlekit.probing.likelihood import BackgroundFit, Likelihood
from needlekit.probing.prior import NodulePrior
from needlekit.probing.results import FOUND, Nodule, interval
from needlekit.probing.sampler import NoduleDraws, sample
from needlekit.probing.search import MAX_NODULES, InverseProblem, search

MIN_REPORTED_PROBABILITY = 0.2
BAD_READING_LOG_ODDS = 1.5
"""A lone high force is taken to be a bad reading four times in five."""
MIN_CHI_SQUARE = 4.0
"""A drawn nodule whose rise is under two standard errors is not reported, as the forces say nothing about it."""


@dataclass(frozen=True, eq=False)
class NodulePosterior:
    problem: InverseProblem
    draws: NoduleDraws
    nodules: list[Nodule]
    rise: Array
    fit: BackgroundFit
    notes: list[str]


def infer(
    forward: ForwardModel, layout: PointLayout, log_forces: Array, seed: int, progress: Progress
) -> NodulePosterior:
    random = np.random.default_rng(seed)
    margin_mm = np.array(forward.margin_mm)
    prior = NodulePrior.around(layout.local_mm * (margin_mm > 0), margin_mm, forward.shallowest_mm)
    problem, best, more = search(forward, prior, log_forces, random, progress)
    may_lie_beside = bool(layout.is_row and margin_mm[1] > 0)
    draws = sample(problem, best, more, random, progress, layout.is_row)
    # A chain often keeps a nodule from one draw to the next, so each distinct one is computed once.
    _, first, same = np.unique(draws.nodules[draws.present].sum(1), return_index=True, return_inverse=True)
    likelihood, rises = problem.likelihood, forward.rise(draws.nodules[draws.present][first])
    rise = (np.bincount(same).astype(np.float32) @ rises).astype(float) / len(draws.present)
    left = likelihood.residuals(rise[None])
    felt = draws.present.copy()
    felt[draws.present] = (likelihood.whiten(rises) ** 2 @ likelihood.precisions(left)[0])[same] > MIN_CHI_SQUARE
    nodules, notes = [], []
    for draw, slot in _group(draws.nodules * (1, not layout.is_row, 1, 1, 1), felt, len(best.normals)):
        members = draws.nodules[draw, slot]
        own = forward.rise(members[::8]).mean(0, dtype=float)
        share = _not_a_bad_reading(likelihood, left - likelihood.whiten(own * (1 - len(draw) / len(felt))), own)
        doubted = random.permutation(len(draw)) >= round(share * len(draw))
        draws.present[draw[doubted], slot[doubted]] = False
        nodule = _summary(members, float(np.sum(~doubted) / len(felt)), layout)
        nodules.append(
            _widened_around_row(nodule, members, layout, forward.shallowest_mm) if may_lie_beside else nodule
        )
        if share < 0.9 and len(draw) > FOUND * len(felt):
            x_mm, y_mm = layout.to_file(layout.local_mm[own.argmax()])
            notes.append(
                f"The high force at x {x_mm:z.1f}, y {y_mm:z.1f} has little support from its neighbours, and could be "
                "a bad reading or a nodule. Probe there again, more closely."
            )
    nodules.sort(key=lambda nodule: (nodule.probability <= FOUND, -round(nodule.probability, 2), nodule.depth_mm))
    return NodulePosterior(problem, draws, nodules, rise, problem.likelihood.fit(rise), notes)


def _not_a_bad_reading(likelihood: Likelihood, left: Array, rise: Array) -> float:
    """The chance that a rise is a nodule's, and not one wrong force. `left` is the residual with the nodule."""
    without, spike = left + likelihood.whiten(rise), likelihood.whiten(np.arange(len(rise)) == rise.argmax())
    weighted = spike * likelihood.precisions(left)
    without = without - spike * (weighted * without).sum() / (weighted * spike).sum()
    return float(expit(likelihood.log_density(left) - likelihood.log_density(without) - BAD_READING_LOG_ODDS)[0])


def _centres(nodules: Array) -> Array:
    """The centres by which nodules are grouped. Depth counts half, as it is less certain than x and y."""
    return np.stack([nodules[..., 0], nodules[..., 1], (nodules[..., 2] + nodules[..., 3] / 2) / 2], -1)


def _group(nodules: Array, felt: Array, searched: int) -> list[tuple[Array, Array]]:
    """Group the drawn nodules that stand for the same real one. Each group is an array of draws and one of slots."""
    centres, free = _centres(nodules), felt.copy()
    reach_mm = 4 + 0.5 * centres[..., 2] + 0.25 * nodules[..., 3]
    groups = []
    for _ in range(searched + 2):
        if free.sum() < MIN_REPORTED_PROBABILITY * len(free):
            break
        few = centres[free][:: max(1, free.sum() // 400)]
        middle = few[np.exp(-cdist(few, few, "sqeuclidean") / 18).sum(1).argmax()]
        distance = np.where(free, np.linalg.norm(centres - middle, axis=-1), np.inf)
        draws = np.flatnonzero((distance < reach_mm).any(1))
        slots = distance[draws].argmin(1)
        free[draws, slots] = False
        if len(draws) >= MIN_REPORTED_PROBABILITY * len(free):
            groups.append((draws, slots))
    return groups


def _summary(members: Array, probability: float, layout: PointLayout) -> Nodule:
    x_mm, y_mm = layout.to_file(members[:, :2]).T
    middle_mm = layout.to_file(np.median(members[:, :2], axis=0) * (1, not layout.is_row))
    depth_mm, diameter_mm, contrast = members[:, 2:].T
    return Nodule(
        x_mm=float(middle_mm[0]),
        y_mm=float(middle_mm[1]),
        depth_mm=float(np.median(depth_mm)),
        diameter_mm=float(np.median(diameter_mm)),
        probability=probability,
        centre_depth_mm=float(np.median(depth_mm + diameter_mm / 2)),
        depth_interval_mm=interval(depth_mm),
        diameter_interval_mm=interval(diameter_mm),
        x_interval_mm=interval(x_mm),
        y_interval_mm=interval(y_mm),
        contrast=float(np.median(contrast)),
        contrast_interval=interval(contrast),
    )


def _widened_around_row(nodule: Nodule, members: Array, layout: PointLayout, shallowest_mm: float) -> Nodule:
    """Intervals that span the nodule's whole arc about a single row, up to the surface on either side.

    A row feels how far away a nodule is, and not in which direction. The central 90% of the draws would always leave
    out the ends of that arc, and so every shallow nodule beside the row.
    """
    along_mm, beside_mm, depth_mm, diameter_mm, _ = members.T
    distance_mm = np.hypot(beside_mm, depth_mm + diameter_mm / 2)
    at_surface_mm = np.sqrt(np.maximum(distance_mm**2 - (shallowest_mm + diameter_mm / 2) ** 2, 0))
    # The lower quartile is enough, as few nodules lie at the very end of the arc.
    reach_mm = max(np.percentile(at_surface_mm, 25), np.percentile(np.abs(beside_mm), 90))
    corners_mm = layout.to_file(np.array([(x, y) for x in interval(along_mm) for y in (-reach_mm, reach_mm)]))
    x_mm, y_mm = zip(corners_mm.min(0).tolist(), corners_mm.max(0).tolist(), strict=True)
    depths_mm = (shallowest_mm, interval(depth_mm)[1])
    return replace(nodule, x_interval_mm=x_mm, y_interval_mm=y_mm, depth_interval_mm=depths_mm)


def probability_map(draws: NoduleDraws, axes: tuple[Array, Array, Array]) -> Array:
    """The share of the draws in which each voxel is inside a nodule, indexed by depth, y and x."""
    x_mm, y_mm, depths_mm = axes
    stride = 1 if len(y_mm) == 1 else 3
    spheres, count = draws.nodules[::stride][draws.present[::stride]], len(draws.present[::stride])
    step_mm, columns = depths_mm[1] - depths_mm[0], len(x_mm) * len(y_mm)
    # Each sphere adds one where a column enters it and takes one away where it leaves; a running sum does the rest.
    left = ((spheres[:, 3] / 2) ** 2)[:, None] - (y_mm - spheres[:, 1:2]) ** 2
    sphere, row = np.nonzero(left > 0)
    chords = left[sphere, row, None] - (x_mm - spheres[sphere, :1]) ** 2
    line, column = np.nonzero(chords > 0)
    half_mm, middle_mm = np.sqrt(chords[line, column]), (spheres[:, 2] + spheres[:, 3] / 2)[sphere[line]]
    place = row[line] * len(x_mm) + column

    def crossings(depth_mm: Array) -> Array:
        level = np.clip(np.round(depth_mm / step_mm), 0, len(depths_mm)).astype(int)
        return np.bincount(level * columns + place, minlength=(len(depths_mm) + 1) * columns)

    changes = (crossings(middle_mm - half_mm) - crossings(middle_mm + half_mm)).reshape(-1, len(y_mm), len(x_mm))
    return np.minimum(changes[:-1].cumsum(0) / count, 1)


def wrong_shape(posterior: NodulePosterior, log_forces: Array) -> str | None:
    """The reason why spheres do not fit what was found, or None if they do."""
    found = [nodule for nodule in posterior.nodules if nodule.probability > FOUND]
    fit, rise = posterior.fit, posterior.rise
    if len(found) >= MAX_NODULES:
        return f"it takes {MAX_NODULES} or more of them"
    if len(found) > 2:
        centres = np.array([nodule.centre_mm for nodule in found])
        radii = np.array([nodule.diameter_mm / 2 for nodule in found])
        linked = cdist(centres, centres) < radii + radii[:, None] + 4
        if np.bincount(connected_components(linked)[1]).max() > 2:
            return "three or more lie side by side, as a long or irregular structure would make them"
    left = log_forces - rise - fit.smooth
    allowed = np.hypot(fit.noise, posterior.problem.forward.relative_error * rise)
    over = rise > 3 * fit.noise
    if (np.abs(left) > np.maximum(4 * allowed, 0.2 * rise.max()))[over].any():
        return f"over a nodule, the force is up to {np.expm1(np.abs(left[over]).max()):.0%} from the best fit"
    return None


def uneven_tissue(posterior: NodulePosterior) -> str | None:
    """Describes any patches or scatter that nodules and a smooth trend leave. The intervals allow for them."""
    fit, rise = posterior.fit, posterior.rise
    if fit.patchy_probability > 0.9 and (patches := np.std(fit.baseline - fit.smooth)) > max(0.01, 0.02 * rise.max()):
        return f"patches of stiffer and softer tissue remain, which change the force by about {patches:.0%}"
    if fit.noise > 0.15:
        return f"the force scatters by {fit.noise:.0%} from one point to the next"
    return None
