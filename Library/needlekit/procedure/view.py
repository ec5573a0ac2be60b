"""The case as it lies in one scan."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from needlekit.anatomy.gland import Gland, whole_gland
from needlekit.anatomy.roles import BodyRegion, Role
from needlekit.anatomy.sectors import Location, locate
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.intake.roles import ScanRole
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import Tissues
from needlekit.procedure.case_anatomy import named_layers, named_segments
from needlekit.procedure.line_words import TERMS, Terms
from needlekit.procedure.routes import Route, carry_anatomy, carry_target, find_route, moving_links
from needlekit.procedure.state import NO_SCAN, DrawnTarget, Scan, Segmentation, State
from needlekit.procedure.targets import Target
from needlekit.reuse import reusing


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
