"""Widens the intervals if the probe is unknown, and withholds them if no sphere fits the forces."""

from dataclasses import replace

import numpy as np

from needlekit.probing import prior
from needlekit.probing.forward import ForwardModel
from needlekit.probing.layout import PointLayout
from needlekit.probing.posterior import NodulePosterior
from needlekit.probing.results import Nodule
from needlekit.probing.search import polish

INTERVALS = ("depth_interval_mm", "diameter_interval_mm", "contrast_interval")


def without_intervals(nodules: list[Nodule]) -> list[Nodule]:
    return [
        replace(nodule, depth_interval_mm=None, diameter_interval_mm=None, contrast_interval=None) for nodule in nodules
    ]


def across_probes(posterior: NodulePosterior, layout: PointLayout, others: list[ForwardModel]) -> list[Nodule]:
    """Stretch each interval by as much as the best fit moves when one of the other probes is assumed."""
    nodules, problem = posterior.nodules, posterior.problem
    if not nodules or not others:
        return nodules
    places = (np.array([nodule.centre_mm[:2] for nodule in nodules]) - layout.origin_mm) @ layout.axes.T
    shapes = np.array([(nodule.depth_mm, nodule.diameter_mm, nodule.contrast) for nodule in nodules])
    starts = problem.prior.normals(np.stack([np.hstack([places, shapes * (scale, scale, 1)]) for scale in (1, 0.6)]))
    fits = np.array(
        [problem.prior.nodules(polish(replace(problem, forward=each), starts).normals)[:, 2:] for each in others]
    )
    lowest = problem.forward.shallowest_mm, prior.DIAMETERS_MM[0], prior.CONTRASTS[0]
    highest = prior.DEEPEST_MM, prior.DIAMETERS_MM[1], prior.CONTRASTS[1]
    widened = []
    for nodule, shape, moved in zip(nodules, shapes, fits.swapaxes(0, 1), strict=True):
        ends = np.array([getattr(nodule, name) for name in INTERVALS])
        lower = np.clip(ends[:, 0] + np.minimum(moved.min(0) - shape, 0), lowest, highest)
        upper = np.clip(ends[:, 1] + np.maximum(moved.max(0) - shape, 0), lowest, highest)
        depth, diameter, contrast = zip(lower.tolist(), upper.tolist(), strict=True)
        widened.append(
            replace(nodule, depth_interval_mm=depth, diameter_interval_mm=diameter, contrast_interval=contrast)
        )
    return widened
