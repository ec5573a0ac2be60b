"""The case as it lies in one scan, and what the engines need to aim in it."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from needlekit.anatomy.body_surface import BodySurface
from needlekit.anatomy.gland import Gland, whole_gland
from needlekit.anatomy.roles import BodyRegion, Role
from needlekit.anatomy.sectors import Location, locate
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideKind
from needlekit.planning.settings import PlanSettings
from needlekit.planning.skin import is_at_edge
from needlekit.planning.tissues import Tissues
from needlekit.procedure.angled import AngledGuide
from needlekit.procedure.case import Case, SeenNeedle, skin_distance_mm
from needlekit.procedure.case_anatomy import named_layers, named_segments
from needlekit.procedure.freehand import Freehand, Lying
from needlekit.procedure.guides import Guide
from needlekit.procedure.line_words import TERMS, Terms
from needlekit.procedure.routes import Route, carry_anatomy, carry_target, find_route, moving_links
from needlekit.procedure.scan_roles import is_same_session
from needlekit.procedure.skins import segmented_skin
from needlekit.procedure.state import (
    NO_SCAN,
    AimSettings,
    DrawnTarget,
    Equipment,
    Pose,
    Scan,
    ScannedSkin,
    Segmentation,
    State,
)
from needlekit.procedure.targets import Target
from needlekit.procedure.template import GLAND_DEPTH_MM, Template
from needlekit.reuse import reusing

UNKNOWN_GUN = Gun()
SLID_MM = 8.0
MOVED_FRAME_MM = 3.0
"""Where two scans of the frame put a hole's line this far apart at the gland, the patient may have moved too."""


class View:
    """The case as it lies in one scan. Anything that has no approved route to that scan is left out."""

    def __init__(self, state: State, scan_id: str) -> None:
        self.state, self.scan_id = state, scan_id

    def route_from(self, scan_id: str) -> Route | None:
        if is_at_desk(self.state):
            return ()
        return find_route(self.state.links, home_of(self.state, scan_id), home_of(self.state, self.scan_id))

    @property
    def tissues(self) -> Tissues:
        return named_segments(self.state.segmentations, self.state.settings.tissues)[1]

    @property
    def settings(self) -> PlanSettings:
        return _settings(self.state.settings, self.tissues)

    @cached_property
    def anatomy(self) -> Anatomy:
        routes = tuple(moving_links(self.route_from(each.scan_id)) for each in self.state.segmentations)
        extents = tuple(
            self.state.scan(each.scan_id).extent if each.scan_id else None for each in self.state.segmentations
        )
        return _anatomy(self.state.segmentations, routes, extents, self.state.settings.tissues)

    @cached_property
    def gland(self) -> Gland | None:
        return whole_gland(self.anatomy, self.tissues.role)

    def location(self, point_ras: Array) -> Location | None:
        return _location(self.gland, point_ras) if self.gland else None

    @cached_property
    def targets(self) -> list[Target]:
        """In the case's order, with names that differ."""
        names, placed = target_names(self.state), []
        for drawn in (each for each in self.state.targets if each.is_active):
            if (route := self.route_from(drawn.scan_id)) is not None:
                with suppress(InputError):  # A warp may be too distorted to carry it.
                    placed.append(_named(carry_target(route, drawn.target), names[drawn.id]))
        return placed

    def target(self, target_id: str) -> Target | None:
        return next((each for each in self.targets if each.id == target_id), None)

    @property
    def unplaced(self) -> list[DrawnTarget | Segmentation]:
        outlines = [e for e in self.state.segmentations if e.is_used and self.route_from(e.scan_id) is None]
        placed = {each.id for each in self.targets}
        return [*outlines, *(each for each in self.state.targets if each.is_active and each.id not in placed)]


@reusing(8)
def view_of(state: State, scan_id: str) -> View:
    return View(state, scan_id)


def today_scan(state: State) -> Scan | None:
    """The latest scan that shows the patient on the table."""
    return state.latest(ScanRole.PLANNING, ScanRole.NEEDLE)


def today(state: State) -> View:
    scan = today_scan(state)
    return view_of(state, scan.id if scan else NO_SCAN)


def planning_before(state: State, scan_id: str) -> str:
    """The scan from which the gland's motion to this one is measured."""
    return next((scan.id for scan in reversed(state.scans_before(scan_id, ScanRole.PLANNING))), NO_SCAN)


def last_known(state: State, scan_id: str) -> View:
    """This scan's view if its registration is approved, or else that of the latest scan before it that has one."""
    planning = planning_before(state, scan_id)
    for scan in reversed(state.scans[: state.scans.index(state.scan(scan_id)) + 1]):
        if (
            scan.role in (ScanRole.PLANNING, ScanRole.NEEDLE)
            and view_of(state, scan.id).route_from(planning) is not None
        ):
            return view_of(state, scan.id)
    return view_of(state, planning)


def is_at_desk(state: State) -> bool:
    """With no guide and no earlier visit, positions are taken as they are drawn."""
    guide_scan = ScanRole.PLANNING if state.is_freehand else ScanRole.FRAME
    return not (state.given_pose or state.scans_for(guide_scan, ScanRole.EARLIER))


def home_of(state: State, scan_id: str) -> str:
    """What is drawn on another series of a study, such as the ADC, belongs to the main scan before it."""
    if scan_id == NO_SCAN or (scan := state.scan(scan_id)).role not in (ScanRole.OTHER, ScanRole.FRAME):
        return scan_id
    mains = state.scans_for(ScanRole.EARLIER, ScanRole.PLANNING)
    before = state.scans_before(scan_id, ScanRole.EARLIER, ScanRole.PLANNING, ScanRole.NEEDLE)
    return next((main.id for main in [*reversed(before), *mains] if main.shares_frame_with(scan)), scan_id)


def strays(state: State) -> list[DrawnTarget | Segmentation]:
    """What was drawn on no scan that can be registered: the user must say where it belongs."""
    planning = state.latest(ScanRole.PLANNING)
    placeable = {scan.id for scan in state.scans_for(ScanRole.PLANNING, ScanRole.NEEDLE, ScanRole.EARLIER)}
    unplaced = view_of(state, planning.id).unplaced if planning else []
    lone = [each for each in unplaced if isinstance(each, Segmentation) or not each.target.shape]
    return [each for each in lone if home_of(state, each.scan_id) not in placeable]


def target_names(state: State) -> dict[str, str]:
    """Each target's name, by ID.

    Removed targets that have cores are included, and a number tells two of one name apart.
    """
    recorded = {core.target_id for core in state.cores} | {each.target_id for each in state.insertions}
    names: dict[str, str] = {}
    for drawn in (each for each in state.targets if each.is_active or each.id in recorded):
        name, count = drawn.target.name, 1
        while name in names.values():
            name = f"{drawn.target.name} ({(count := count + 1)})"
        names[drawn.id] = name
    return names


def terms_of(state: State) -> Terms:
    return TERMS[state.equipment.guide_kind]


def is_of_prostate(state: State) -> bool:
    """Whether this is a prostate case. The outlines decide, or the kind of guide if there are none."""
    names, tissues = named_segments(state.segmentations, state.settings.tissues)
    if any(tissues.role(name).is_prostate for name in names.values()):
        return True
    return not state.is_freehand and BodyRegion.ABDOMEN not in map(tissues.region_of, names.values())


def organ_of(state: State) -> str:
    return "gland" if is_of_prostate(state) else "organ"


def as_now(state: State) -> str:
    return "as he lies now" if is_of_prostate(state) else "in the present position"


def skin_of(state: State) -> ScannedSkin | None:
    """The skin in a freehand case, or None until it has been looked for. One that the user outlined needs no check."""
    if not (state.is_freehand and state.latest(ScanRole.PLANNING) and (scan := state.skin_scan)):
        return None
    view = view_of(state, scan.id)
    surface = segmented_skin(view.anatomy, view.tissues) if scan.role is ScanRole.PLANNING else None
    return ScannedSkin(surface, is_checked=True) if surface else state.skins.get(scan.id)


def _unseen_slide_mm(state: State) -> float:
    """How far the targets have moved sideways since the skin was last seen. Breathing hardly moves them that way."""
    scans = state.scans_for(ScanRole.PLANNING, ScanRole.NEEDLE) if skin_of(state) else []
    seen = [s for s in scans if s.role is ScanRole.PLANNING or not (s.id in state.skins and state.skins[s.id].problem)]
    if not seen:
        return 0.0
    then = (last_known if seen[-1].role is ScanRole.NEEDLE else view_of)(state, seen[-1].id)
    pairs = ((each, then.target(each.id)) for each in today(state).targets)
    return max((abs(float(now.centre_ras[0] - old.centre_ras[0])) for now, old in pairs if old), default=0.0)


def pose_of(state: State) -> Pose | None:
    """Where the frame lies. A new scan of the frame replaces the earlier pose, even if the new one does not fit."""
    if state.is_freehand:
        return None
    scan = state.frame_scan
    fit = state.given_pose or (state.fits.get(scan.id) if scan else None)
    return fit if isinstance(fit, Pose) else None


def tagged_lying(state: State) -> Lying | None:
    return planning.lying if (planning := state.latest(ScanRole.PLANNING)) else None


def lying_of(state: State) -> Lying:
    return state.aiming.lying or tagged_lying(state) or "supine"


def guide_of(state: State) -> Guide | None:
    if skin := skin_of(state):
        return _freehand(skin.surface, lying_of(state))
    return _placed(state.equipment, pose) if (pose := pose_of(state)) else None


def unchecked_guide(state: State) -> str:
    """What the user has yet to check by eye, or nothing."""
    if state.is_freehand:
        return "" if (skin := skin_of(state)) and (skin.is_checked or skin.problem) else "the skin"
    return "" if (pose := pose_of(state)) and pose.is_checked else "the frame's registration"


def guide_in(state: State, scan_id: str) -> Guide | None:
    """The guide as it lay when that scan was taken. The frame may have been scanned again since."""
    frames = state.scans_before(scan_id, ScanRole.FRAME)
    if not (state.frame_scan and frames) or not isinstance(pose := state.fits.get(frames[-1].id), Pose):
        return guide_of(state)
    return _placed(state.equipment, pose)


def frame_moved_since(state: State, scan_id: str) -> bool:
    then, now = guide_in(state, scan_id), guide_of(state)
    return then is not None and now is not None and then is not now and _lie_apart(then, now)


@reusing(8)
def _lie_apart(then: Guide, now: Guide) -> bool:
    lines = list(map(then.line_through, then.exits_ras))
    shifts_ras = [line.point_ras(GLAND_DEPTH_MM) - now.line(line.label).point_ras(GLAND_DEPTH_MM) for line in lines]
    return bool(np.linalg.norm(shifts_ras, axis=1).max() > MOVED_FRAME_MM)


def unconfirmed_planning(state: State) -> Scan | None:
    """The scan of which the user must confirm that it shows this patient as he lies now.

    That is the planning scan if its tags do not show it, or the latest scan if the frame has moved since.
    """
    planning, frame = state.latest(ScanRole.PLANNING), state.frame_scan
    if planning and not is_at_desk(state) and not is_same_session(planning, frame):
        return planning
    scan = today_scan(state)
    return scan if scan and not scan.is_confirmed and frame_moved_since(state, scan.id) else None


def doubt_on_aims(state: State) -> str:
    """Why no aim may be given at all, or nothing."""
    scan, frame = today_scan(state), state.frame_scan
    if any(not each.is_dismissed for each in state.refusals):
        return "a scan has arrived that may be another patient's"
    if guide_of(state) is None:
        return (
            "there is no planning scan that shows the skin"
            if state.is_freehand
            else f"the {terms_of(state).guide} is not placed"
        )
    if scan and state.is_freehand and scan.is_elsewhere_than(state.scans_for(ScanRole.PLANNING)[-1]):
        return f"{scan.name} was not scanned in the same position as the planning scan"
    if (slide_mm := _unseen_slide_mm(state)) > SLID_MM:
        return f"the patient may have slid {slide_mm:.0f} mm sideways, and the latest scan does not show the skin"
    if scan and frame and scan.is_elsewhere_than(frame):
        return f"{scan.name} was not scanned in the same position as the Z-frame"
    if planning := unconfirmed_planning(state):
        return f"it is not confirmed that {planning.name} shows this patient {as_now(state)}"
    return f"{scan.name} could not be read" if scan and scan.extent is None else ""


def case_of(view: View, needles: tuple[SeenNeedle, ...] | None = None, guide: Guide | None = None) -> Case:
    """What the engines need to aim. By default it has every needle that went through the guide as it lies now."""
    state, guide = view.state, guide or guide_of(view.state)
    if guide is None:
        raise InputError(f"Nothing can be aimed: {doubt_on_aims(state)}.")
    if needles is None:
        needles = tuple(each.needle for each in state.insertions if guide.offers(each.line))
    planning = state.latest(ScanRole.PLANNING)
    gun = state.equipment.gun or UNKNOWN_GUN
    return _case(guide, view.anatomy, view.settings, gun, state.aiming, needles, planning.extent if planning else None)


def outside_its_scan(state: State, target_id: str) -> bool:
    drawn = state.target(target_id)
    extent = state.scan(drawn.scan_id).extent if drawn.scan_id else None
    return extent is not None and extent.outside_mm(drawn.target.centre_ras) > 0


@reusing(4)
def _case(
    guide: Guide,
    anatomy: Anatomy,
    settings: PlanSettings,
    gun: Gun,
    aiming: AimSettings,
    needles: tuple[SeenNeedle, ...],
    scanned: FieldOfView | None,
) -> Case:
    skin_ras, axis_ras = (
        None if guide.kind == "freehand" else aiming.skin_ras,
        guide.line_through(guide.ahead_ras).direction_ras,
    )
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


def _placed(equipment: Equipment, pose: Pose) -> Guide:
    """The placed guide. It stays the same object when only the gun changes, so what was derived from it is kept."""
    return _guide(equipment.guide_kind, equipment.template, equipment.angled, pose.frame_to_ras, pose.error95_mm)


@reusing(8)
def _guide(kind: GuideKind, template: Template, angled: AngledGuide, frame_to_ras: Array, error95_mm: float) -> Guide:
    return Equipment(template=template, guide_kind=kind, angled=angled).placed(frame_to_ras, error95_mm)


@reusing(2)
def _freehand(skin: BodySurface, lying: Lying) -> Guide:
    return Freehand(skin, lying)


@reusing(2)
def _settings(settings: PlanSettings, tissues: Tissues) -> PlanSettings:
    return replace(settings, tissues=tissues)


@reusing(256)
def _named(target: Target, name: str) -> Target:
    return replace(target, name=name)


@reusing(128)
def _location(gland: Gland, point_ras: Array) -> Location:
    return locate(gland, point_ras)


@reusing(6)
def _anatomy(
    segmentations: tuple[Segmentation, ...],
    routes: tuple[Route | None, ...],
    extents: tuple[FieldOfView | None, ...],
    base: Tissues,
) -> Anatomy:
    names, tissues = named_segments(segmentations, base)

    def organ(name: str) -> Role:
        return Role.PROSTATE if tissues.role(name).is_prostate else tissues.role(name)

    def is_from_earlier_visit(route: Route) -> bool:
        return any(link.is_warp for link, _ in route)

    own = [
        (each, [replace(layer, grid=layer.grid or extent) for layer in named_layers(each, names)], route)
        for each, route, extent in zip(segmentations, routes, extents, strict=True)
        if each.is_used and route is not None
    ]
    outlined_here = {
        organ(n)
        for _, layers, route in own
        if not is_from_earlier_visit(route)
        for e in layers
        for n in e.names.values()
    }
    layers: list[LabelLayer] = []
    for _, drawn, route in own:
        if is_from_earlier_visit(route):
            # An organ that is outlined on this visit's scan is not brought from the earlier one too.
            replaced = outlined_here - {Role.LESION, Role.UNKNOWN}
            kept = {name: name for name in names.values() if organ(name) not in replaced}
            drawn = [layer for layer in (each.renamed(kept) for each in drawn) if layer.names]
        layers += carry_anatomy(route, Anatomy(drawn), tissues).layers
    return Anatomy(layers)
