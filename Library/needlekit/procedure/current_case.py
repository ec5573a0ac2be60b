"""Gathers from a case's state what the engines need to aim."""

from dataclasses import replace

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.planning.settings import PlanSettings
from needlekit.planning.skin import is_at_edge
from needlekit.procedure.case import Case, SeenNeedle, skin_distance_mm
from needlekit.procedure.doubts import doubt_on_aims
from needlekit.procedure.guides import Guide
from needlekit.procedure.placed_guide import guide_of, skin_point_of
from needlekit.procedure.state import AimSettings
from needlekit.procedure.view import View
from needlekit.reuse import reusing

UNKNOWN_GUN = Gun()


def case_of(view: View, needles: tuple[SeenNeedle, ...] | None = None, guide: Guide | None = None) -> Case:
    """What the engines need to aim. By default it has every needle that went through the guide as it lies now."""
    state, guide = view.state, guide or guide_of(view.state)
    if guide is None:
        raise InputError(f"Nothing can be aimed: {doubt_on_aims(state)}.")
    if needles is None:
        needles = tuple(each.needle for each in state.insertions if guide.offers(each.line))
    planning = state.latest(ScanRole.PLANNING)
    gun = state.equipment.gun or UNKNOWN_GUN
    skin_ras, scanned = None if state.is_freehand else skin_point_of(state), planning.extent if planning else None
    return _case(guide, view.anatomy, view.settings, gun, state.aiming, skin_ras, needles, scanned)


@reusing(4)
def _case(
    guide: Guide,
    anatomy: Anatomy,
    settings: PlanSettings,
    gun: Gun,
    aiming: AimSettings,
    skin_ras: Array | None,
    needles: tuple[SeenNeedle, ...],
    scanned: FieldOfView | None,
) -> Case:
    axis_ras = guide.line_through(guide.ahead_ras).direction_ras
    return Case(
        guide,
        anatomy,
        replace(settings, bevel_direction_deg=None if isinstance(aiming.bevel, str) else aiming.bevel),
        gun,
        aiming.skin_mm if skin_ras is None else skin_distance_mm(guide, skin_ras),
        skin_is_at_edge=bool(skin_ras is not None and scanned and is_at_edge(skin_ras, axis_ras, [scanned])),
        choose_bevel=aiming.bevel == "best",
        prefer_safer=aiming.prefer_safer,
        sharing=aiming.sharing,
        accuracy=aiming.accuracy,
        needles=needles,
    )
