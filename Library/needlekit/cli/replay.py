"""`needlekit replay`"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.cli import options, plan_template
from needlekit.cli.case import check_saved, needles_text
from needlekit.cli.output import Output, columns, show_progress
from needlekit.cli.site_option import add_site, site_of
from needlekit.dicom import Series, find_series
from needlekit.dicom.series import grouped, series_identity
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.procedure.actions import GivePose
from needlekit.procedure.case_folder import JOURNAL
from needlekit.procedure.frame import load_frame
from needlekit.procedure.owner import Procedure
from needlekit.procedure.record import Insertion
from needlekit.procedure.replay import Replay, patient_of
from needlekit.procedure.state import Equipment, Pose, State
from needlekit.procedure.view import target_names
from needlekit.registration.pose import read_pose, read_pose_error_mm

ROLES = (ScanRole.FRAME, ScanRole.PLANNING, ScanRole.NEEDLE, ScanRole.OTHER)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="the procedure's DICOM files")
    add("--target", type=float, nargs="+", default=[], metavar="MM", help="R A S on the planning scan; may be repeated")
    add("--out", type=Path, metavar="CASE", help="a new case folder, which Slicer and `needlekit case` open")
    add(
        "--segmentation",
        dest="segmentations",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="on the planning scan",
    )
    add("--names", action="append", default=[], metavar="LABEL=NAME,...", help="once for each segmentation, in order")
    add("--role", action="append", default=[], metavar="NUMBER=ROLE", help=f"of a series: {', '.join(ROLES)}")
    add("--patient", metavar="ID", help="whose procedure, if the folder holds several")
    add("--study", metavar="NUMBER", help="which of his procedures, counted from the oldest; or its date, YYYY-MM-DD")
    add("--frame", default="brigham", help="a known frame, or a frame file (default: brigham)")
    add("--pose", type=Path, metavar="TRANSFORM", help="the frame's, if the folder has no scan of it")
    add("--template", metavar="NAME", help="(default: brigham)")
    plan_template.add_guide(add)
    plan_template.add_plate(add)
    add("--model", type=Path, metavar="DIR", help="a needle finder of your own")
    add("--stylet", choices=("in", "out"), help="of a semi-automatic gun, in the scans")
    add_site(parser)
    options.add_gun(parser)


def run(args: argparse.Namespace) -> Output:
    _check(args)
    site = site_of(args)
    finder = str(args.model.absolute()) if args.model else site.finder
    equipment = Equipment(
        load_frame(args.frame),
        gun=options.gun(args),
        scans_stylet_out=args.stylet == "out",
        finder=finder,
        **plan_template.guide_fields(args),
    )
    procedure = Procedure.new(equipment, site.settings)
    if args.pose:
        procedure.do(GivePose(Pose(read_pose(args.pose), read_pose_error_mm(args.pose))))
    anatomy, started = options.anatomy(args), time.perf_counter()
    if not (stacks := find_series(args.folder)):
        raise InputError(f"{args.folder} holds no DICOM images.")
    replay = Replay(procedure, list(np.reshape(args.target, (-1, 3))), anatomy, _roles(args.role, stacks))
    patient = patient_of(stacks, args.patient)
    stacks = replay.select(stacks, patient, args.study)
    replay.run(stacks, patient, show_progress)
    seconds, state = time.perf_counter() - started, procedure.state
    if args.out:
        procedure.keep_in(args.out)
        check_saved(procedure)
    series = [_series_data(state, same) for same in grouped(stacks, series_identity)]
    data: dict[str, Any] = {
        "series": series,
        "needles": [_needle_data(state, row) for row in state.insertions],
        "warnings": [*anatomy.remarks, *replay.warnings],
        "seconds": seconds,
    }
    rows = ([each["number"], "refused" if each["refused"] else each["role"], each["description"]] for each in series)
    paragraphs = [columns(("Series", "Role", "Description"), rows), needles_text(state), "\n".join(data["warnings"])]
    return Output(data, "\n\n".join(filter(None, paragraphs)))


def _check(args: argparse.Namespace) -> None:
    if not args.folder.exists():
        raise InputError(f"There is no folder {args.folder}.")
    if len(args.target) % 3 or not np.isfinite(args.target).all():
        raise InputError("Each --target is three finite numbers, R A S.")
    if not (args.target or args.segmentations):
        raise InputError("Give --target R A S, or a --segmentation that has a lesion.")
    if (args.gun == "semi-automatic") != bool(args.stylet):
        raise InputError(
            "With a semi-automatic gun, and only then, say with --stylet whether its stylet was in or out."
        )
    if args.model and not args.model.is_dir():
        raise InputError(f"There is no folder {args.model}.")
    if args.out and (args.out / JOURNAL).exists():
        raise InputError(f"{args.out} holds a case already. Choose another folder.")
    if args.out and args.out.is_file():
        raise InputError(f"{args.out} is a file, and a case is a folder.")


def _roles(typed: list[str], stacks: list[Series]) -> dict[str, ScanRole]:
    roles = {}
    for text in typed:
        number, _, role = (part.strip() for part in text.lower().partition("="))
        if role not in ROLES or all(stack.number != number for stack in stacks):
            raise InputError(f"--role {text}: give the number of a series in the folder, =, and {', '.join(ROLES)}.")
        roles[number] = ScanRole(role)
    return roles


def _number(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdecimal() else None


def _series_data(state: State, stacks: list[Series]) -> dict[str, Any]:
    """A series with several echoes or planes has the role of the one that is used."""
    keys = {stack.key for stack in stacks}
    roles = [scan.role for scan in state.scans if scan.key in keys]
    return {
        "number": _number(stacks[0].number),
        "role": next((role for role in ROLES if role in roles), ScanRole.OTHER).value,
        "description": stacks[0].description if roles else "",
        "refused": not roles,
    }


def _needle_data(state: State, row: Insertion) -> dict[str, Any]:
    return {
        "series": _number(state.scan(row.scan_id).number),
        "hole": row.line.label,
        "tip_ras": row.needle.path_ras[-1],
        "miss_mm": None if row.miss_ras is None else float(np.linalg.norm(row.miss_ras)),
        "target": target_names(state)[row.target_id],
        "target_ras": row.target_ras,
        "depth_mm": row.depth_mm,
        "tip_outside": row.needle.tip_outside,
        "sure": state.marks[row.scan_id].is_sure and not row.needle.one_of_several,
    }
