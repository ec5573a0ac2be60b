"""A case's accepted needles, as the tracks that Bending trains on and as cases for the finder."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.localization.cases import Label
from needlekit.planning.site_model import Setup
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.site.outcomes import is_trusted, scans_of_each_insertion
from needlekit.site.past_cases import Unusable, key_of
from needlekit.tracks import Track


@dataclass(frozen=True)
class CaseTracks:
    tracks: list[Track]
    plans: list[Track]
    """The planned line of each track that had one, under the track's name."""
    setup: Setup


def bending_tracks(procedure: Procedure) -> CaseTracks:
    """A track for each insertion, from the scan that shows the most of it."""
    state, guide = procedure.state, guide_of(procedure.state)
    found = CaseTracks([], [], Setup(guide.kind if guide else None, state.settings.mechanics.needle))
    for number, rows in enumerate(scans_of_each_insertion(state), start=1):
        # A needle that was marked by hand has only two points, and so shows no bending.
        curves = [e for e in rows if is_trusted(state, e) and not e.needle.tip_outside and len(e.needle.path_ras) > 2]
        if not curves:
            continue
        row, name = max(curves, key=lambda each: each.needle.length_mm), f"{key_of(procedure)}-needle-{number}"
        with suppress(InputError):  # Its points are out of order.
            found.tracks.append(Track("", name, row.needle.path_ras))
            if not (row.needle.is_replayed or row.needle.line_is_inferred):
                found.plans.append(Track("", name, _planned_line(state, row)))
    if not found.tracks:
        raise Unusable("none of its needles was traced to its tip with no doubt")
    return found


def _planned_line(state: State, row: Insertion) -> Array:
    """From the skin, or from the guide if the skin was not given, to the tip's depth."""
    line, aiming = row.line, state.aiming
    skin_mm = line.length_mm + (aiming.skin_mm or 0) if aiming.skin_ras is None else line.depth_mm(aiming.skin_ras)
    skin_mm = 0.0 if line.kind == "freehand" else skin_mm
    first_mm, tip_mm = map(line.depth_mm, row.needle.path_ras[[0, -1]])
    return np.array([line.point_ras(min(skin_mm, first_mm)), line.point_ras(tip_mm)])


def finder_labels(procedure: Procedure) -> dict[str, Label]:
    """The accepted needle of each scan, by the scan's ID.

    A replay's needles are left out. They are the finder's own unchecked answers, so it would learn its mistakes.
    """
    state, labels = procedure.state, {}
    for row in state.insertions:
        needle, mark = row.needle, state.marks.get(row.scan_id)
        # If the user moved the needle's line after accepting it, it is not known which of the two is right.
        is_changed = mark is None or mark.path_ras is None or not np.array_equal(mark.path_ras, needle.path_ras)
        if not (needle.is_replayed or needle.one_of_several or is_changed) and procedure.has_voxels(row.scan_id):
            labels[row.scan_id] = Label(needle.path_ras, needle.tip_outside)
    if not labels:
        raise Unusable("it has no scan whose only needle a user has accepted")
    return labels
