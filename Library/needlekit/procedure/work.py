"""The slow work that a case is waiting for. A panel gives it to a worker, and a command does it in place."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from needlekit import codec
from needlekit.anatomy.body_surface import NO_SURFACE
from needlekit.anatomy.segments import LabelLayer
from needlekit.arrays import Array, Progress, no_progress, transform_points
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.intake.roles import ScanRole
from needlekit.localization.results import FoundNeedle
from needlekit.procedure.actions import (
    Action,
    FrameFitted,
    LinkFound,
    NeedleSearched,
    OutliningTried,
    RemoveSegmentation,
    SetSegmentation,
    SkinFound,
)
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case
from needlekit.procedure.case_anatomy import named_segments
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.needle_finding import hint_for
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_in, skin_of
from needlekit.procedure.ranking import rank_targets
from needlekit.procedure.state import Link, Mark, Pose, Scan, ScannedSkin, Segment, Segmentation, State, new_id
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.procedure.view import (
    home_of,
    is_at_desk,
    is_of_prostate,
    last_known,
    planning_before,
    today_scan,
    view_of,
)
from needlekit.registration.gland import USUAL_RADII_MM, GlandMotion, GlandRegion

WORTH_ASKING_MM = 1.0
"""A smaller shift of every target is taken with no question."""


@dataclass(frozen=True, eq=False)
class Work:
    key: tuple[Hashable, ...]
    """Changes when the inputs do. The result of work with an old key is no longer wanted."""
    function: str
    arguments: Callable[[], dict[str, Any]]
    done: Callable[[Any], Sequence[Action]]
    failed: Callable[[str], Action]
    extras: tuple[str, ...] = ()
    is_long: bool = False
    """Long work goes to a second worker, so that it does not hold up the ranking or a needle's scan."""

    def result(self, progress: Progress = no_progress) -> Any:
        return codec.own(self.function)(**self.arguments(), progress=progress)


def pending_work(procedure: Procedure) -> list[Work]:
    """The most urgent first."""
    state = procedure.state
    if state.closed:
        return []
    placing = _skin(procedure) if state.is_freehand else _frames(procedure)
    return [*placing, *_needles(procedure), *_skin_motion(procedure), *_planning(procedure)]


def finish_work(procedure: Procedure, progress: Progress = no_progress, with_long: bool = True) -> None:
    while pending := [work for work in pending_work(procedure) if with_long or not work.is_long]:
        do_work(procedure, pending[0], progress)


def do_work(procedure: Procedure, work: Work, progress: Progress = no_progress) -> None:
    try:
        actions = work.done(work.result(progress))
    except InputError as error:
        actions = [work.failed(str(error))]
    procedure.do(*actions)


def _frames(procedure: Procedure) -> Iterator[Work]:
    """Until there is a scan of the frame, any scan whose name says nothing is tried as one."""
    state = procedure.state
    named = state.latest(ScanRole.FRAME)
    unnamed = [scan for scan in state.scans if scan.role_is_guessed and scan.hint.role is None and not state.given_pose]
    for scan in [named] if named else unnamed:
        if scan.id not in state.fits:
            yield _fit(procedure, scan)


def _fit(procedure: Procedure, scan: Scan) -> Work:
    frame = procedure.state.equipment.frame
    return Work(
        ("frame", scan.voxels_key, frame.rods_mm.tobytes()),
        "needlekit.procedure.zframe:register_frame",
        lambda: {"scan": procedure.volume(scan.id), "frame": frame},
        lambda fit: [FrameFitted(scan.id, Pose(fit.frame_to_ras, fit.error95_mm, fit.rms_mm))],
        lambda problem: FrameFitted(scan.id, problem),
    )


def _skin(procedure: Procedure) -> Iterator[Work]:
    if (scan := procedure.state.latest(ScanRole.PLANNING)) and skin_of(procedure.state) is None:
        yield _skin_search(procedure, scan, "needlekit.anatomy.body_surface:surface_in_scan")


def _skin_motion(procedure: Procedure) -> Iterator[Work]:
    state, scan = procedure.state, today_scan(procedure.state)
    if not (scan and scan.role is ScanRole.NEEDLE and scan.id not in state.skins and (skin := skin_of(state))):
        return
    if (targets := last_known(state, scan.id).targets) and not skin.problem:
        known = {"known": skin.surface, "targets_ras": np.array([each.centre_ras for each in targets])}
        path_ras = state.marks.get(scan.id, Mark()).path_ras
        entry_ras = None if path_ras is None else Freehand(skin.surface).line_along(path_ras).exit_ras
        yield _skin_search(procedure, scan, "needlekit.procedure.skins:moved_skin", **known, entry_ras=entry_ras)


def _skin_search(procedure: Procedure, scan: Scan, function: str, **more: Any) -> Work:
    return Work(
        ("skin", scan.voxels_key, function),
        function,
        lambda: {"scan": procedure.volume(scan.id), **more},
        lambda surface: [SkinFound(scan.id, ScannedSkin(surface))],
        lambda problem: SkinFound(scan.id, ScannedSkin(NO_SURFACE, problem)),
    )


def _needles(procedure: Procedure) -> Iterator[Work]:
    state = procedure.state
    for scan in reversed(state.scans_for(ScanRole.NEEDLE)):
        mark = state.marks.get(scan.id)
        if mark is None or (mark.is_provisional and not state.insertion_in(scan.id) and _has_plan(state, scan)):
            yield needle_search(procedure, scan)
        yield from gland_matching(procedure, scan)


def _has_plan(state: State, scan: Scan) -> bool:
    return bool(guide_in(state, scan.id) and last_known(state, scan.id).targets)


def needle_search(procedure: Procedure, scan: Scan) -> Work:
    has_plan = _has_plan(procedure.state, scan)

    def arguments() -> dict[str, Any]:
        state = procedure.state
        finder = Path(state.equipment.finder) if state.equipment.finder else None
        return {
            "scan": procedure.volume(scan.id),
            "hint": hint_for(procedure, scan),
            "model": finder,
            "or_anywhere": state.is_freehand,
        }

    def done(needles: list[FoundNeedle]) -> list[Action]:
        marks = (Mark(each.path_ras, len(needles), each.sure, each.tip_outside) for each in needles)
        mark = next(marks, Mark())
        if needles and needles[0].other_tip_ras is not None:
            mark = replace(mark, other_path_ras=needles[0].with_other_tip().path_ras)
        is_clear = mark.found == 1 and mark.is_sure
        return [NeedleSearched(scan.id, replace(mark, is_provisional=not (has_plan or is_clear)))]

    return Work(
        ("needle", scan.voxels_key, procedure.state.equipment.finder, has_plan),
        "needlekit.procedure.needle_finding:find_needles",
        arguments,
        done,
        lambda problem: NeedleSearched(scan.id, Mark(problem=problem)),
        ("localization",),
    )


def warm_up_ranking() -> None:
    """The first ranking in a process makes its tables of draws."""
    rank_targets(
        Belief(Case(PlacedTemplate(load_template(), np.eye(4)), skin_mm=0)), [Target("", np.array([0, 0, 70.0]))], 0.01
    )


def warm_up_anatomy() -> None:
    """Load the outlining and the registration before the planning scan comes."""
    import_module("needlekit.registration.deformable")
    import_module("needlekit.anatomy.outlining.pipeline").load_network()


def gland_matching(procedure: Procedure, scan: Scan) -> Iterator[Work]:
    state, source = procedure.state, planning_before(procedure.state, scan.id)
    planned = view_of(state, source)
    if state.link(source, scan.id) or not (planned.targets or planned.anatomy.names):
        return
    is_organ = not is_of_prostate(state)

    def arguments() -> dict[str, Any]:
        if not source:
            raise InputError("There is no planning scan to compare it with.")
        if scan.is_elsewhere_than(state.scan(source)):
            raise InputError("It has another frame of reference than the planning scan.")
        planning = procedure.volume(source)
        centres_ras = [target.centre_ras for target in planned.targets] or [FieldOfView.of(planning).centre_ras]
        both = {"planning": planning, "scan": procedure.volume(scan.id)}
        if is_organ:
            middle_ras = FieldOfView.of(planning).centre_ras
            return both | {"region": GlandRegion.round_targets(np.array(centres_ras)), "middle_ras": middle_ras}
        region = GlandRegion(np.median(centres_ras, axis=0), USUAL_RADII_MM)
        region = GlandRegion.around(planned.gland.points_ras) if planned.gland else region
        return both | {"planning": region.part_of(planning), "region": region}

    def done(found: GlandMotion) -> list[Action]:
        now = procedure.state
        before, motion = last_known(now, scan.id), found.planning_to_scan
        pairs = [(each, before.target(each.id)) for each in view_of(now, source).targets]
        changes_mm = [_distance(transform_points(motion, a.centre_ras), b.centre_ras) for a, b in pairs if b]
        is_slight = bool(changes_mm) and max(changes_mm) < WORTH_ASKING_MM
        return [LinkFound(Link(source, scan.id, motion, found.sentence, is_approved=is_slight))]

    yield Work(
        ("gland", source and state.scan(source).voxels_key, scan.voxels_key),
        "needlekit.registration." + ("sliding:register_organ" if is_organ else "gland:register_gland"),
        arguments,
        done,
        lambda problem: LinkFound(Link(source, scan.id, None, problem)),
    )


def _distance(first_ras: Array, second_ras: Array) -> float:
    return float(np.linalg.norm(first_ras - second_ras))


def _planning(procedure: Procedure) -> Iterator[Work]:
    state, planning = procedure.state, procedure.state.latest(ScanRole.PLANNING)
    if planning is None:
        return
    if planning_before(state, planning.id):
        yield from gland_matching(procedure, planning)
    is_wanted = planning.id not in state.outlining and not is_at_desk(state) and not has_own_gland(state)
    if (is_wanted and is_of_prostate(state)) or state.outlining.get(planning.id, "") is None:
        yield _outline(procedure, planning)
    # What has reached an earlier planning scan goes on from there, with the gland.
    reached = [view_of(state, scan.id) for scan in state.scans_for(ScanRole.PLANNING)]
    for earlier in state.scans_for(ScanRole.EARLIER):
        if all(view.route_from(earlier.id) is None for view in reached) and not state.link(earlier.id, planning.id):
            yield _register(procedure, earlier, planning)


def has_own_gland(state: State) -> bool:
    """Whether the prostate is outlined on a scan of this visit."""
    names, tissues = named_segments(state.segmentations, state.settings.tissues)
    earlier = {scan.id for scan in state.scans_for(ScanRole.EARLIER)}
    here = {each.id for each in state.segmentations if home_of(state, each.scan_id) not in earlier}
    return any(key[0] in here and tissues.role(name).is_prostate for key, name in names.items())


def _outline(procedure: Procedure, scan: Scan) -> Work:
    def done(outlines: Any) -> list[Action]:
        segments = tuple(
            Segment(each.role.value, each.name, each.colour, error_mm=each.error_mm) for each in outlines.segments
        )
        layer = LabelLayer.of(outlines.labels, {each.label: each.role.value for each in outlines.segments})
        found = Segmentation(new_id(), "Automatic outlines", scan.id, segments, (layer,), is_estimate=True)
        outdated = (each for each in procedure.state.segmentations if each.is_estimate and each.scan_id == scan.id)
        return [
            *(RemoveSegmentation(each.id) for each in outdated),
            SetSegmentation(found),
            OutliningTried(scan.id, " ".join(outlines.warnings)),
        ]

    return Work(
        ("outlines", scan.voxels_key),
        "needlekit.anatomy.outlining.pipeline:outline",
        lambda: {"scan": procedure.volume(scan.id)},
        done,
        lambda problem: OutliningTried(scan.id, problem),
        ("localization",),
        is_long=True,
    )


def _register(procedure: Procedure, earlier: Scan, planning: Scan) -> Work:
    landmarks_ras = procedure.state.landmarks_ras
    link = Link(earlier.id, planning.id, None, "")
    return Work(
        (
            "earlier",
            earlier.voxels_key,
            planning.voxels_key,
            None if landmarks_ras is None else landmarks_ras.tobytes(),
        ),
        "needlekit.registration.deformable:register",
        lambda: {
            "earlier": procedure.volume(earlier.id),
            "today": procedure.volume(planning.id),
            "landmarks": landmarks_ras,
        },
        lambda warp: [LinkFound(replace(link, motion=warp, sentence=warp.sentence))],
        lambda problem: LinkFound(replace(link, sentence=problem)),
        is_long=True,
    )
