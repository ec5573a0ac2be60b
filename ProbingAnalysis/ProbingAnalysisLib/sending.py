"""Nodules as targets of the case."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from needlekit.gui.session import session
from needlekit.procedure.actions import AddTarget, RenameTarget, SelectTarget
from needlekit.procedure.state import DrawnTarget, new_id
from needlekit.procedure.targets import Target
from needlekit.scene.geometry import points_ras

SAME_PLACE_MM = 0.01


def _as_text(target: Target) -> str:
    return " ".join([target.name, *(f"{mm:z.2f}" for mm in target.centre_ras)])


def send_nodules(centres: Any) -> dict[str, str]:
    """Add each nodule to the case's targets, unless it is one already. Returns what was added, by the target's ID."""
    session().synchronize()
    view = session().binding.shown_view()
    added = [
        Target(centres.GetNthControlPointLabel(index), point_ras, id=new_id())
        for index, point_ras in enumerate(points_ras(centres))
        if all(np.linalg.norm(each.centre_ras - point_ras) > SAME_PLACE_MM for each in view.targets)
    ]
    adding = (AddTarget(DrawnTarget(each, view.scan_id)) for each in added)
    session().do(*adding, *(SelectTarget(each.id) for each in added[:1]))
    return {each.id: _as_text(each) for each in added}


def mark_out_of_date(sent: Mapping[str, str]) -> None:
    """Add "(out of date)" to the names of the targets that were sent, unless the user has moved or renamed them."""
    unedited = [each.target for each in session().state.targets if sent.get(each.id) == _as_text(each.target)]
    session().do(*(RenameTarget(each.id, _("{name} (out of date)").format(name=each.name)) for each in unedited))
