"""The needle that the Follow tab's green line marks, and the hole that it probably went through."""

from dataclasses import replace
from typing import Any

import numpy as np
from needlekit.procedure.follow import is_same_insertion, seen_in

from needlekit.arrays import Array
from needlekit.procedure.aiming import BEVELS_DEG
from needlekit.procedure.case import SeenNeedle
from needlekit.scene.geometry import points_ras, volume_in_world

BEVEL_CHOICES = (None, *BEVELS_DEG)


def marked_needle(tab: Any) -> SeenNeedle:
    parameters, sight = tab.parameters, tab.sight
    bevel_deg = BEVEL_CHOICES[parameters.bevel_choice]
    needle = seen_in(volume_in_world(parameters.scan), _path_ras(tab), parameters.hole, bevel_deg)
    kept_tip = sight.path_ras is not None and np.allclose(sight.path_ras[-1], needle.path_ras[-1], atol=1e-3)
    return replace(
        needle,
        tip_outside=needle.tip_outside or (kept_tip and sight.tip_outside),
        one_of_several=sight.needles > 1,
        same_insertion=parameters.same_insertion and is_in_last_hole(tab),
    )


def is_in_last_hole(tab: Any) -> bool:
    return any(last.needle.hole == tab.parameters.hole for last in tab.record.insertions[-1:])


def _path_ras(tab: Any) -> Array:
    """The finder's curve, unless the user has moved an end. The deeper end is the tip."""
    ends_ras, found_ras = points_ras(tab.outputs.get("Needle")), tab.sight.path_ras
    is_as_found = found_ras is not None and np.allclose(found_ras[[0, -1]], ends_ras, atol=1e-3)
    path_ras = np.asarray(found_ras if is_as_found else ends_ras)
    inward = tab.template_tab.placed().frame_to_ras[:3, 2]
    return path_ras if (path_ras[-1] - path_ras[0]) @ inward >= 0 else path_ras[::-1]


def suggest_hole(tab: Any) -> None:
    """That of the last needle if this one lies on its line, or else that of the plan."""
    parameters, placed, path_ras = tab.parameters, tab.template_tab.placed(), _path_ras(tab)
    last = next((each.needle for each in tab.record.insertions[-1:] if each.went_through(placed)), None)
    parameters.same_insertion = last is not None and is_same_insertion(last.path_ras, path_ras)
    source = last if parameters.same_insertion else tab.sight.plans.get(tab.target().name)
    parameters.hole = source.hole if source else placed.template.labels[placed.nearest_hole(path_ras[0])]
    parameters.bevel_choice = BEVEL_CHOICES.index(source.bevel_deg) if source else 0
