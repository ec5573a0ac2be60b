"""What the case means for a needle that is followed live."""

import numpy as np

from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.localization.tracking.tracker import Tip
from needlekit.procedure.advice import miss_mm, miss_ras
from needlekit.procedure.doubts import doubt_on_aims
from needlekit.procedure.rankings import Rankings, selected_target
from needlekit.procedure.state import State


def live_target(state: State) -> tuple[Array | None, str]:
    """The target's position, or the reason why no distance to it may be given."""
    if doubt := "the case is closed" if state.closed else doubt_on_aims(state):
        return None, doubt
    target = selected_target(state)
    return (target.centre_ras, "") if target else (None, "no target is placed on the latest scan")


def planned_tip(rankings: Rankings) -> Tip | None:
    """Where the advised hole and depth put the tip. None while advice is withheld or out of date."""
    state = rankings.procedure.state
    target = selected_target(state)
    ranking = rankings.ranking(target.id) if target and not state.closed else None
    if ranking is None or (aim := ranking.chosen) is None:
        return None
    return Tip(aim.line.point_ras(aim.depth_mm), aim.line.direction_ras)


def tip_in_words(tip: Tip, target_ras: Array | None) -> str:
    if target_ras is None:
        return "The tip is at R {:.1f}, A {:.1f}, S {:.1f}.".format(*tip.ras)
    ahead_mm, side_ras = miss_mm(tip.path_ras, target_ras)[1], miss_ras(tip.path_ras, target_ras)
    depth = f"{abs(ahead_mm):.0f} mm {'ahead of' if ahead_mm > 0 else 'BEHIND'}" if round(ahead_mm) else "level with"
    # The side is the needle's, as in the sentence for a scan, which may stand just above this one.
    side = f"{in_words(side_ras)} of it" if np.round(side_ras).any() else "through it"
    return f"The target is {depth} the tip. The needle's line passes {side}."
