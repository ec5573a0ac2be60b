"""What can be learned from a replay's needles, whose holes no one recorded.

A replay reads each hole from where its needle lies. That puts every needle within half a hole's spacing of its line,
however far it strayed, and a model that learned from it would promise hits that do not come.
"""

from dataclasses import replace

from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import guide_in, planning_before, view_of
from needlekit.site.outcomes import scans_of_each_insertion
from needlekit.site.tracks import is_trusted


def with_holes_as_aimed(state: State) -> State:
    """The first needle at a target is taken to have gone through the hole that points at it.

    The operator corrected the later ones by an amount that is not known, so they are left out.
    """
    kept: list[Insertion] = []
    tried: set[str] = set()
    for rows in scans_of_each_insertion(state):
        first, is_first_try = rows[0], rows[0].target_id not in tried
        tried |= {row.target_id for row in rows}
        if not any(row.needle.is_replayed for row in rows):
            kept += rows
        elif is_first_try and (trusted := [row for row in rows if is_trusted(state, row)]):
            guide, view = guide_in(state, first.scan_id), view_of(state, planning_before(state, first.scan_id))
            if guide and (target := view.target(first.target_id)):
                line, row = guide.line_through(target.centre_ras), trusted[-1]
                kept.append(replace(row, line=line, needle=replace(row.needle, hole=line.label, same_insertion=False)))
    return replace(state, insertions=tuple(kept))
