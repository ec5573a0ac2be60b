"""Decides which line each of a replay's needles was aimed along, since that was never recorded.

A replay takes the hole nearest to where the needle lies. Every needle then seems to be within half a hole's spacing of
its line, however far it strayed. A model that learned from that would be far too confident.
"""

from dataclasses import replace

from needlekit.intake.roles import ScanRole
from needlekit.planning.lines import GuideLine
from needlekit.procedure.placed_guide import guide_in
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import State
from needlekit.procedure.view import view_of
from needlekit.site.outcomes import is_trusted, scans_of_each_insertion


def with_lines_as_aimed(state: State) -> State:
    """The case with only the needles that a site can learn from, each with the line that it was aimed along.

    The first needle at a target is assumed to have gone through the hole that points at it. If it did not, its error is
    overstated, which is the safe side. Later needles are left out, because the operator corrected them by an unknown
    amount. So are doubtful ones.
    """
    kept: list[Insertion] = []
    tried: set[str] = set()
    for rows in scans_of_each_insertion(state):
        first, trusted = rows[0], [row for row in rows if is_trusted(state, row)]
        if not first.needle.is_replayed:
            kept += [replace(row, needle=replace(row.needle, same_insertion=False)) for row in trusted[-1:]]
        elif trusted and first.target_id not in tried and (line := _aimed_line(state, first)):
            needle = replace(trusted[-1].needle, hole=line.label, same_insertion=False, is_replayed=False)
            kept.append(replace(trusted[-1], line=line, needle=needle))
        tried |= {row.target_id for row in rows}
    return replace(state, insertions=tuple(kept))


def _aimed_line(state: State, row: Insertion) -> GuideLine | None:
    """The template's line to the target, as the last earlier scan showed it. Other guides have no single such line."""
    guide, seen = guide_in(state, row.scan_id), state.scans_before(row.scan_id, ScanRole.PLANNING, ScanRole.NEEDLE)
    target = next(filter(None, (view_of(state, scan.id).target(row.target_id) for scan in reversed(seen))), None)
    return guide.line_through(target.centre_ras) if guide and guide.kind == "template" and target else None
