"""The options of `needlekit plan --template`, as the actions of a case that is kept in memory."""

import argparse
from dataclasses import replace

import numpy as np

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array
from needlekit.cli import options, plan_template
from needlekit.errors import InputError, check_range
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.settings import PlanSettings
from needlekit.procedure import needles, wording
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
)
from needlekit.procedure.case import Accuracy, SeenNeedle
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.guidance import guide
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import AimSettings, DrawnTarget, Equipment, Link, Mark, Pose, Scan, new_id
from needlekit.procedure.targets import Target, segment_targets
from needlekit.registration.pose import read_pose, read_pose_error_mm

BOUNDLESS_VOXELS = 200_000


def procedure_of(
    args: argparse.Namespace, anatomy: Anatomy, settings: PlanSettings, scanned: FieldOfView | None
) -> Procedure:
    _check(args, settings)
    seen = [_needle(fields, args.slice) for fields in args.seen]
    procedure = Procedure.new(Equipment(template=plan_template.template(args), gun=options.gun(args)), settings)
    procedure.do(GivePose(Pose(read_pose(args.pose), read_pose_error_mm(args.pose))), Configure(aiming=_aiming(args)))
    planning = _add_scan(procedure, "Planning scan", ScanRole.PLANNING, scanned or _boundless(np.eye(3)))
    first = _add_targets(procedure, args, anatomy, planning)
    if args.gland_motion:
        drawn, planning = planning, _add_scan(procedure, "Latest scan", ScanRole.PLANNING, _boundless(np.eye(3)))
        procedure.do(LinkByHand(Link(drawn, planning, read_pose(args.gland_motion), "As given by --gland-motion.")))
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
        procedure.do(needles.accept(procedure.state, scan, placement), ChooseHole(first, args.hole))
    return procedure


def _check(args: argparse.Namespace, settings: PlanSettings) -> None:
    if args.pose is None:
        raise InputError("--template needs --pose TRANSFORM, which `needlekit zframe --out` writes.")
    if args.entry is not None:
        raise InputError("With --template the entry is a hole: leave out --entry, and give the skin with --skin.")
    if settings.engine != "exact" or settings.sampler != "direct" or args.samples is not None:
        raise InputError(
            "Holes are ranked with the exact engine and their own draws: leave out --engine, --sampler and --samples."
        )
    if args.on_skin:
        raise InputError("With --template the entry is a hole: leave out --on-skin.")
    if args.skin and args.gap is not None:
        raise InputError("Give the skin with --skin or with --gap, not both.")
    if args.seen and args.gun == "semi-automatic" and not args.stylet:
        raise InputError("Say with --stylet whether the stylet was in or out when the last needle was scanned.")
    if args.stylet and not args.seen:
        raise InputError("--stylet describes a needle that was scanned, so it needs --seen.")
    if not (args.target or args.also or args.lesion):
        raise InputError("Give --target R A S or --lesion SEGMENT.")


def _needle(fields: list[str], slice_mm: float) -> SeenNeedle:
    hole, bevel, *numbers = fields
    names: dict[str, float | None] = {name: degrees for degrees, name in wording.BEVEL_NAMES.items()} | {"any": None}
    check_range("The slice thickness", slice_mm, 0.1, 20, "mm")
    try:
        bevel_deg = names[bevel.lower()] if bevel.lower() in names else float(bevel)
        points_ras = np.array(numbers, float).reshape(2, 3)
    except ValueError:
        raise InputError(
            f"--seen {' '.join(fields)}: give a hole, a bevel direction or any, and six numbers."
        ) from None
    return SeenNeedle(hole, bevel_deg, points_ras, np.diag([0.75, 0.75, slice_mm]))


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
    )


def _boundless(voxel_ras: Array) -> FieldOfView:
    """For a scan that the command is not given, so that nothing counts as outside it."""
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = np.column_stack([voxel_ras, -voxel_ras.sum(axis=1) * BOUNDLESS_VOXELS / 2])
    return FieldOfView(ijk_to_ras, (BOUNDLESS_VOXELS,) * 3)


def _add_scan(procedure: Procedure, name: str, role: ScanRole, extent: FieldOfView) -> str:
    scan = Scan(new_id(), name, role, extent, role_is_guessed=False, is_confirmed=True)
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
    procedure.do(SelectTarget(drawn[0].id), ChooseHole(drawn[0].id, args.hole))
    return drawn[0].id
