"""Notices when a site's needles begin to behave differently, as after a template was mounted anew."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from needlekit.planning.forecast.error_model import ErrorModel
from needlekit.site.fitting import gaussian_update
from needlekit.site.likelihood import PatientEvidence

CHANCE_PER_PATIENT = 1 / 80
"""The prior chance that something changed just before any one patient."""
SHIFT_SDS_MM = np.array([3.0, 3.0])
"""The prior standard deviations of a change in the steady offset and in the slope, at 100 mm."""
SCALE_STEPS = np.array([-2, -1, 1, 2])
"""The changes of the spread that are tried, in steps along `SCALES`."""
MIN_PATIENTS_BEFORE = 4
"""A change is looked for only after this many patients."""
RECENT = 10


@dataclass(frozen=True)
class Change:
    chance: float = 0.0
    first_after: int = 0
    """The index of the patient who most likely was the first after the change."""
    doubt_mm: float = 0.0
    """What a recent change would add to the spread at 100 mm, weighed by its chance."""


def find_change(evidence: PatientEvidence, model: ErrorModel) -> Change:
    """How likely it is that the needles changed, and when.

    It compares no change with a shift of the bias, or a step of the spread, just before each patient in turn.
    """
    count = len(evidence.pulls)
    firsts = np.arange(MIN_PATIENTS_BEFORE, count)
    if not firsts.size:
        return Change()
    information, pulls = (
        np.cumsum(each[::-1], axis=0)[::-1] for each in (evidence.information[:, :2, :2], evidence.pulls[:, :2])
    )
    # The weights are the bias of all patients, and what is added to it after the change.
    after, whole = information[firsts], np.broadcast_to(information[0], (len(firsts), 2, 2))
    both_pulls = np.hstack([np.broadcast_to(pulls[0], (len(firsts), 2)), pulls[firsts]])
    shifts, _, shifted = gaussian_update(
        np.block([[whole, after], [after, after]]), both_pulls, np.tile(SHIFT_SDS_MM, 2)
    )
    shifted -= gaussian_update(information[0], pulls[0], SHIFT_SDS_MM)[2]

    scales = len(model.scale_priors)
    steps = np.arange(-2, 3)
    moved = np.clip(np.arange(scales) + steps[:, None], 0, scales - 1)
    by_step = logsumexp(evidence.by_scale[:, moved] + model.log_scale_priors, axis=2)
    so_far = np.cumsum(by_step, axis=0)
    pairs = so_far[firsts - 1, :, None] + (so_far[-1] - so_far[firsts - 1])[:, None]
    is_stepped = np.isin(steps - steps[:, None], SCALE_STEPS)
    # The model was fitted to the patients on both sides, so each explanation may choose its own scale for them.
    stepped = logsumexp(pairs[:, is_stepped], axis=1) - math.log(len(SCALE_STEPS)) - logsumexp(so_far[-1])

    chances = softmax(np.append(0, np.log(CHANCE_PER_PATIENT / 2) + np.array([shifted, stepped])))[1:].reshape(2, -1)
    is_recent = firsts >= count - RECENT
    sizes_mm = np.abs(shifts[:, 2:].sum(axis=1))
    doubt = np.sum((chances[0] * sizes_mm**2 / 2 + chances[1] * SHIFT_SDS_MM[1] ** 2) * is_recent)
    return Change(float(chances.sum()), int(firsts[chances.sum(axis=0).argmax()]), math.sqrt(doubt))
