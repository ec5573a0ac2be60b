"""The skin that a freehand needle goes through: a segment's if there is one, and else the planning scan's."""

import re

from needlekit.anatomy.body_surface import BodySurface, surface_of_segment
from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy
from needlekit.planning.tissues import Tissues
from needlekit.reuse import reusing

BODY = re.compile(r"body([ _]trunc)?", re.IGNORECASE)


def segmented_skin(anatomy: Anatomy, tissues: Tissues) -> BodySurface | None:
    for layer in anatomy.layers:
        for label, name in layer.names.items():
            if tissues.role(name) is Role.SKIN or BODY.fullmatch(name):
                return _surface(layer, label)
    return None


_surface = reusing(2)(surface_of_segment)
