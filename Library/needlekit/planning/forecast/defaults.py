"""Which error model a forecast uses: the published errors, the user's own, or what the site has learned."""

import math
from dataclasses import replace

from needlekit.planning.forecast.error_model import EntryError, ErrorModel
from needlekit.planning.lines import GuideKind
from needlekit.planning.site_model import LearnedError

PATIENT_BEVEL_EFFECTS = (-1.0, 1.0)
"""The bevel has not been found to steer in patients. So half get no effect, and the rest any effect from 0 to 1."""
PATIENT_STRAY = 0.35
"""With the default entry error, this gives the clinical median miss and its tail."""
PATIENT_SHARE_PRIOR = (1.0, 1.5)
"""It favours low shares. One needle cannot show the share, and too high a guess overstates the next needle's chance."""
FREEHAND_ENTRY = EntryError(2.0, 2.5)
"""What a hand adds to a guide's error. It is an assumption."""
FREEHAND_SHARE_PRIOR = (0.6, 2.0)


def patient_errors(entry: EntryError, guide_kind: GuideKind | None) -> ErrorModel:
    is_freehand = guide_kind == "freehand"
    if is_freehand:
        entry = EntryError(*map(math.hypot, vars(entry).values(), vars(FREEHAND_ENTRY).values()))
    return replace(
        ErrorModel.of_entry(entry),
        stray=PATIENT_STRAY,
        bevel_effects=PATIENT_BEVEL_EFFECTS,
        share_prior=FREEHAND_SHARE_PRIOR if is_freehand else PATIENT_SHARE_PRIOR,
    )


def with_site(default: ErrorModel, learned: LearnedError | None) -> ErrorModel:
    if learned is None:
        return default
    model = learned.model if learned.is_used else default
    return replace(model, doubt_mm=math.hypot(model.doubt_mm, learned.change_doubt_mm))
