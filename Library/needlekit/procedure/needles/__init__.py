"""From the needle in a scan to its row in the record: which plan it followed, and the cores that it took."""

from needlekit.procedure.needles.by_hand import known_shift, place_by_hand
from needlekit.procedure.needles.marks import Stage, mark_by_hand, stage_of, take_other_tip
from needlekit.procedure.needles.placement import (
    Placement,
    followed_line,
    is_same_insertion,
    line_choices,
    may_end_outside,
    placement_of,
    previous_row,
    propose,
    questions,
)
from needlekit.procedure.needles.rows import accept, notch_location, withheld_from
from needlekit.procedure.needles.taking import core_from_needle, core_without_scan, record_core

__all__ = [
    "Placement",
    "Stage",
    "accept",
    "core_from_needle",
    "core_without_scan",
    "followed_line",
    "is_same_insertion",
    "known_shift",
    "line_choices",
    "mark_by_hand",
    "may_end_outside",
    "notch_location",
    "place_by_hand",
    "placement_of",
    "previous_row",
    "propose",
    "questions",
    "record_core",
    "stage_of",
    "take_other_tip",
    "withheld_from",
]
