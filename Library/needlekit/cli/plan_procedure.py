"""The options of `needlekit plan --template` or `--guide`, as the actions of a case that is kept in memory."""

import argparse
from dataclasses import replace

import numpy as np

from needlekit.anatomy.body_surface import NO_SURFACE, surface_in_scan
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.cli import options, plan_template
from needlekit.dicom import choose_series, holds_dicom
from needlekit.errors import InputError, check_range
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.settings import PlanSettings
from needlekit.procedure import needles
from needlekit.procedure.actions import (
    AddTarget,
    ChooseHole,
    Configure,
    GivePose,
    LinkByHand,
    MarkNeedle,
    RemoveTarget,
    ScanArrived,
    SelectTarget,
    SetSegmentation,
    SkinFound,
)
from needlekit.procedure.aiming import BEVELS_DEG
from needlekit.procedure.case import Accuracy, SeenNeedle
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.current_case import case_of
from needlekit.procedure.entries import choose_entry
from needlekit.procedure.freehand import Lying, lying_in
from needlekit.procedure.guidance import guide
from needlekit.procedure.guides import Guide
from needlekit.procedure.line_words import TERMS, bevel_side
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import skin_of
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import (
    AimSettings,
    DrawnTarget,
    Equipment,
    Link,
    Mark,
    Pose,
    Scan,
    ScannedSkin,
    State,
    new_id,
)
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.view import today
from needlekit.registration.pose import read_pose, read_pose_error_mm
from needlekit.volume import Volume

BOUNDLESS_VOXELS = 200_000


def procedure_of(
    args: argparse.Namespace, anatomy: Anatomy, settings: PlanSettings, volume: Volume | None
) -> Procedure:
    _check(args, settings)
    procedure = Procedure.new(Equipment(gun=options.gun(args), **plan_template.guide_fields(args)), settings)
    _check_guide(args, procedure.state.equipment)
    if args.pose:
        procedure.do(GivePose(Pose(read_pose(args.pose), read_pose_error_mm(args.pose))))
    procedure.do(Configure(aiming=_aiming(args)))
    scanned = FieldOfView.of(volume) if volume else _boundless(np.eye(3))
    lying = _tagged_lying(args) if procedure.state.is_freehand else None
    planning = _add_scan(procedure, "Planning scan", ScanRole.PLANNING, scanned, lying)
    first, skin = _add_targets(procedure, args, anatomy, planning), _skin(procedure.state, args, volume)
    procedure.do(*[SkinFound(planning, skin)] if skin else [])
    own = choose_entry(procedure.state, first, np.array(args.entry)) if args.entry else ChooseHole(first, args.hole)
    procedure.do(own)
    if args.gland_motion:
        drawn, planning = planning, _add_scan(procedure, "Latest scan", ScanRole.PLANNING, _boundless(np.eye(3)), lying)
        procedure.do(LinkByHand(Link(drawn, planning, read_pose(args.gland_motion), "As given by --gland-motion.")))
        procedure.do(*[SkinFound(planning, skin)] if skin else [])
    seen = [_needle(fields, args.slice, case_of(today(procedure.state)).guide) for fields in args.seen]
    for number, needle in enumerate(seen, start=1):
        # The plan that stood before each needle is wanted only for the record.
        if args.out and (request := (rankings := Rankings(procedure)).request()):
            rankings.keep(request, guide(**vars(request)))
        scan = _add_scan(procedure, f"Needle {number}", ScanRole.NEEDLE, _boundless(needle.voxel_ras))
        procedure.do(
            LinkByHand(Link(planning, scan, np.eye(4), "Taken as unmoved.")),
            MarkNeedle(scan, Mark(needle.path_ras, is_by_hand=True)),
        )
        placement = needles.Placement(first, needle.hole, needle.bevel_deg, args.stylet == "out" and needle is seen[-1])
        procedure.do(needles.accept(procedure.state, scan, placement), own)
    return procedure


def _tagged_lying(args: argparse.Namespace) -> Lying | None:
    is_tagged = args.volume and holds_dicom(args.volume)
    return lying_in(choose_series(args.volume).patient_position) if is_tagged else None


def _skin(state: State, args: argparse.Namespace, volume: Volume | None) -> ScannedSkin | None:
    """None unless the case is freehand and no segment gives it."""
    if not state.is_freehand or skin_of(state):
        return None
    try:
        if volume is None:
            raise InputError("Give the skin: the planning scan with --volume, a segment named Skin, or --entry R A S.")
        return ScannedSkin(surface_in_scan(volume), is_checked=True)
    except InputError as error:
        if not args.entry:
            raise
        return ScannedSkin(NO_SURFACE, str(error))


def _check_guide(args: argparse.Namespace, equipment: Equipment) -> None:
    option, terms = "--guide" if args.guide else "--template", TERMS[equipment.guide_kind]
    if equipment.guide_kind == "freehand":
        if args.gap is not None or (args.hole and args.entry):
            raise InputError(
                "A freehand needle starts on the skin: leave out --gap, and give --entry or --hole, not both."
            )
    elif args.pose is None:
        raise InputError(f"{option} needs --pose TRANSFORM, which `needlekit zframe --out` writes.")
    elif args.entry is not None:
        raise InputError(f"With {option} the entry is a {terms.way}: leave out --entry, and give the skin with --skin.")
    elif args.lying:
        raise InputError("--lying needs --guide freehand.")


def _check(args: argparse.Namespace, settings: PlanSettings) -> None:
    if settings.engine != "exact" or settings.sampler != "direct" or args.samples is not None:
        raise InputError(
            "Aims are ranked with the exact engine and their own draws: leave out --engine, --sampler and --samples."
        )
    if args.on_skin:
        raise InputError("--on-skin is for a plan of one path: leave it out.")
    if args.skin and args.gap is not None:
        raise InputError("Give the skin with --skin or with --gap, not both.")
    if args.seen and args.gun == "semi-automatic" and not args.stylet:
        raise InputError("Say with --stylet whether the stylet was in or out when the last needle was scanned.")
    if args.stylet and not args.seen:
        raise InputError("--stylet describes a needle that was scanned, so it needs --seen.")
    if not (args.target or args.also or args.lesion):
        raise InputError("Give --target R A S or --lesion SEGMENT.")


def _needle(fields: list[str], slice_mm: float, guide: Guide) -> SeenNeedle:
    label, bevel, *numbers = fields
    check_range("The slice thickness", slice_mm, 0.1, 20, "mm")
    problem = (
        f"--seen {' '.join(fields)}: give a {TERMS[guide.kind].way} or any, a bevel direction or any, and six numbers."
    )
    try:
        needle = SeenNeedle(label, None, np.array(numbers, float).reshape(2, 3), np.diag([0.75, 0.75, slice_mm]))
        line = guide.line_along(needle.path_ras) if label.lower() == "any" else guide.line(label)
        sides = {bevel_side(line, degrees): degrees for degrees in BEVELS_DEG} | {"any": None}
        return replace(
            needle, hole=line.label, bevel_deg=sides[bevel.lower()] if bevel.lower() in sides else float(bevel)
        )
    except InputError:
        raise
    except ValueError:
        raise InputError(problem) from None


def _aiming(args: argparse.Namespace) -> AimSettings:
    errors = options.given(depth_mm=args.depth_error, target_mm=args.target_error, artefact_overshoot_mm=args.overshoot)
    return AimSettings(
        args.gap,
        np.array(args.skin) if args.skin else None,
        "any" if args.any_bevel else "best" if args.bevel_direction is None else args.bevel_direction,
        args.safer,
        args.wanted,
        Sharing(args.shared),
        Accuracy(**errors),
        args.lying,
    )


def _boundless(voxel_ras: Array) -> FieldOfView:
    """For a scan that the command is not given, so that nothing counts as outside it."""
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = np.column_stack([voxel_ras, -voxel_ras.sum(axis=1) * BOUNDLESS_VOXELS / 2])
    return FieldOfView(ijk_to_ras, (BOUNDLESS_VOXELS,) * 3)


def _add_scan(procedure: Procedure, name: str, role: ScanRole, extent: FieldOfView, lying: Lying | None = None) -> str:
    scan = Scan(new_id(), name, role, extent, role_is_guessed=False, is_confirmed=True, lying=lying)
    procedure.do(ScanArrived(scan, Patient()))
    return scan.id


def _add_targets(procedure: Procedure, args: argparse.Namespace, anatomy: Anatomy, scan_id: str) -> str:
    """Only those that are asked for, the points first. The first one's ID is returned."""
    if anatomy.names:
        procedure.do(SetSegmentation(segmentation_of(anatomy, "Segmentation", scan_id)))
    lesions = [each.target for each in procedure.state.targets]
    targets = [Target(f"Target {n}", np.array(point)) for n, point in enumerate(args.target + args.also, start=1)]
    for name in (options.segment(typed, anatomy) for typed in args.lesion):
        targets += [each for each in lesions if each.shape and name in each.shape.names] or segment_targets(
            anatomy, name
        )
    drawn = [DrawnTarget(replace(target, id=new_id()), scan_id) for target in targets]
    procedure.do(*(RemoveTarget(each.id) for each in lesions), *map(AddTarget, drawn))
    procedure.do(SelectTarget(drawn[0].id))
    return drawn[0].id
