"""Opens the scenes of format version 1, in which each tab kept its own part of the case."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.procedure import actions
from needlekit.procedure.owner import Procedure, now
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.record import Core
from needlekit.procedure.state import NO_SCAN, Link, Mark, Watch, new_id
from needlekit.procedure.systematic import CHOICES, NUMBERS
from needlekit.procedure.view import target_names
from needlekit.registration.gland import GlandMotion
from needlekit.scene.case_binding import KEY, POSE_ROLE
from needlekit.scene.case_nodes import tag
from needlekit.scene.case_targets import LIST_ROLE
from needlekit.scene.outputs import OWNER_ATTRIBUTE, ROLE_ATTRIBUTE, Outputs, parameter_node, users_nodes
from needlekit.scene.released import settings
from needlekit.scene.released.drawings import Drawings
from needlekit.scene.released.record import Arrivals, Row, ScanInHand, patient_of, read_rows, volumes_of_rows
from needlekit.scene.released.tabs import Tabs
from needlekit.scene.scans import scans

UNOPENED = "unopened"
"""In place of a case's ID, on the nodes of a scene that could not be read, so that no other case takes them."""


def before_import(scene: Any) -> None:
    """Clear the present parameter nodes, so that they are not taken for those of the scene being loaded."""
    for tab in Tabs(scene).all:
        tab.forget()


def released_case(scene: Any, added: list[Any]) -> Procedure | None:
    """The case of a scene that has just been loaded, whose nodes are `added`. They are then that case's."""
    if not any((tabs := Tabs(scene)).all):
        return None
    try:
        conversion = _Conversion(scene, tabs, added)
    except (InputError, LookupError, TypeError, ValueError) as error:
        for node in filter(lambda each: each.IsA("vtkMRMLDisplayableNode"), added):
            tag(node, UNOPENED)
        cause = error if isinstance(error, InputError) else "It is damaged."
        raise InputError(f"The case in this scene was not opened. {cause}") from error
    return conversion.hand_over()


class _Conversion:
    """It builds the whole case before `hand_over` changes the scene."""

    def __init__(self, scene: Any, tabs: Tabs, added: list[Any]) -> None:
        self.scene, self.tabs, self.scan_in_hand = scene, tabs, ScanInHand(tabs.follow)
        # These scenes hold no times.
        self.procedure = Procedure.new(settings.equipment_of(tabs), settings.plan_settings(tabs), clock=lambda: "")
        self.do = self.procedure.do
        rows, in_hand = read_rows(tabs.follow, self.procedure.state.equipment), tabs.follow.reference("scan")
        frame, planning = tabs.template.reference("frame_scan"), tabs.follow.reference("planning_scan")
        patients = [*map(patient_of, filter(None, (planning, frame))), Patient(tabs.follow.text("patient_id"))]
        self.arrivals = Arrivals(self.procedure, next((each for each in patients if each.is_known), Patient()))
        is_watching = tabs.follow.flag("is_following") and bool(tabs.follow.text("folder"))
        volumes, planning_id = [], NO_SCAN
        if rows or in_hand or frame or tabs.template.reference("pose") or is_watching:
            volumes = [node for node in scans(scene) if node in added]
            self._place_template(self.arrivals.take(frame, ScanRole.FRAME) if frame else NO_SCAN)
            planning_id = self.arrivals.take(planning, ScanRole.PLANNING) if planning else NO_SCAN
        row_volumes = volumes_of_rows(rows, [*filter(self.arrivals.is_own, volumes)], in_hand, self.scan_in_hand.stage)
        for node in volumes:
            if node not in (frame, planning, in_hand, *row_volumes):
                self.arrivals.take(node, ScanRole.OTHER if planning or rows or in_hand else None)
        planning_id = planning_id or next((e.id for e in self.procedure.state.scans_for(ScanRole.PLANNING)), NO_SCAN)

        self.drawings = Drawings(tabs, self.procedure, planning_id)
        self.drawings.read_segmentations([e for e in users_nodes(scene, "vtkMRMLSegmentationNode") if e in added])
        self.drawings.read_targets()
        self._follow(rows, row_volumes, in_hand)
        self._choose()
        if is_watching:
            self.do(actions.WatchFolder(Watch(tabs.follow.text("folder"), time.time())))
        self.procedure.clock = now

    def _place_template(self, frame_id: str) -> None:
        template = self.tabs.template
        has_frame = settings.frame_of(template) is not None
        if not has_frame:
            self.procedure.notice = f"The frame {template.text('frame')} is not on this computer. Choose it again."
        if (pose := settings.stored_pose(template)) is None:
            return
        is_fitted = frame_id and has_frame and pose.rms_mm is not None
        self.do(actions.FrameFitted(frame_id, pose) if is_fitted else actions.GivePose(replace(pose, rms_mm=None)))

    def _follow(self, rows: list[Row], volumes: list[Any], in_hand: Any) -> None:
        """The needles' scans in order, each with its row, and the gland's motion to the last that it is known in."""
        seen, drawings, arrivals = self.scan_in_hand, self.drawings, self.arrivals
        guide, scan_ids = guide_of(self.procedure.state), []
        mark = seen.mark(guide.line_through(guide.ahead_ras).direction_ras if guide else np.array([0, 0, 1.0]))
        for row, node in zip(rows, volumes, strict=True):
            scan_id = node and arrivals.take(node, ScanRole.NEEDLE, row.scan)
            scan_ids.append(scan_id or arrivals.take_missing(row.scan or "Scan"))
            self._record(row, scan_ids[-1], mark if node and node == in_hand else None)
        is_new = in_hand is not None and in_hand not in volumes
        is_last = is_new or (in_hand is not None and volumes[-1] == in_hand)
        earlier_ids = scan_ids[:-1] if is_last and not is_new else scan_ids
        is_settled = is_last and seen.is_settled and arrivals.is_own(in_hand)
        moved_in = NO_SCAN
        if drawings.has_moved and not is_settled:
            moved_in = next(reversed(earlier_ids or scan_ids), "") or arrivals.take_missing("An earlier needle scan")

        named = seen.plans(guide) if guide else {}
        plans = {drawings.by_name[name]: aim for name, aim in named.items() if name in drawings.by_name}
        self.do(actions.AimsShown(plans))
        last_id = arrivals.take(in_hand, ScanRole.NEEDLE) if is_new else scan_ids[-1] if is_last else NO_SCAN
        if is_new and last_id and mark:
            self.do(actions.NeedleSearched(last_id, mark))
        if moved_in := last_id if is_settled else moved_in:
            self._link_gland(moved_in)
        if last_id and (waiting := seen.waiting_motion):
            found = GlandMotion(np.array(waiting["planning_to_scan"]), waiting["shift_ras"], waiting["match"])
            self.do(actions.LinkFound(Link(drawings.planning_id, last_id, found.planning_to_scan, found.sentence)))
        # Whoever accepted a needle through the template as it lies took the planning scan for today's.
        if drawings.planning_id and guide and any(guide.offers(row.insertion.line) for row in rows):
            self.do(actions.Configure(), actions.ConfirmScan(drawings.planning_id))

    def _record(self, row: Row, scan_id: str, mark: Mark | None) -> None:
        needle, target_id = row.insertion.needle, self.drawings.recorded_target(row.target, row.target_ras, scan_id)
        mark = replace(mark or Mark(), path_ras=needle.path_ras, tip_outside=needle.tip_outside)
        self.do(actions.NeedleSearched(scan_id, mark))
        self.do(actions.AcceptNeedle(replace(row.insertion, scan_id=scan_id, target_id=target_id)))
        if row.core_taken:
            state = self.procedure.state
            jar = f"{len(state.cores) + 1} {target_names(state)[target_id]}"
            self.do(actions.TakeCore(Core(new_id(), target_id, row.insertion.id, jar)))

    def _link_gland(self, scan_id: str) -> None:
        drawings, sentence = self.drawings, "The targets were kept where they were planned."
        if drawings.has_moved:
            centres_ras = [each.target.centre_ras for each in self.procedure.state.targets] or [np.zeros(3)]
            shift_ras = (drawings.motion - np.eye(4))[:3] @ [*np.mean(centres_ras, axis=0), 1]
            sentence = f"The targets were moved with the gland, {in_words(shift_ras)}."
        self.do(actions.LinkFound(Link(drawings.planning_id, scan_id, drawings.motion, sentence, is_approved=True)))
        if drawings.drawn_later:
            self.do(actions.AssignToScan(tuple(drawings.drawn_later), scan_id))

    def _choose(self) -> None:
        """Restore the chosen target and hole. This comes after the record, since accepting a needle changes both."""
        tabs, ids, state = self.tabs, self.drawings.by_name, self.procedure.state
        for item in tabs.holes.items("own_holes"):
            name, hole = tabs.holes.text(f"{item}.0"), tabs.holes.text(f"{item}.1")
            if name in ids and hole in state.equipment.template.labels:
                self.do(actions.ChooseHole(ids[name], hole))
        in_holes = ids.get(tabs.holes.text("selected")) or next(iter(ids.values()), "")
        planned = self.drawings.planned_id
        self.do(
            actions.SelectTarget((in_holes or planned) if guide_of(state) else (planned or in_holes)),
            actions.Configure(aiming=settings.aim_settings(tabs, state)),
            actions.Describe(clinical=settings.clinical_inputs(tabs.biopsy, state)),
        )

    def hand_over(self) -> Procedure:
        tabs, owner, pose = self.tabs, parameter_node(self.scene, KEY), self.tabs.template.reference("pose")
        for node, scan_id in self.arrivals.ids.items():
            tag(node, self.procedure.id, scan_id)
        targets = self.drawings.hand_over()
        is_users_pose = pose and not pose.GetAttribute(ROLE_ATTRIBUTE)
        owner.SetNodeReferenceID(LIST_ROLE, targets and targets.GetID())
        owner.SetNodeReferenceID(POSE_ROLE, pose.GetID() if is_users_pose else None)
        self._remove_outputs()
        tabs.tissues.forget("segmentations", "priors")
        tabs.plan.forget(
            *(name for names in settings.PLAN_FIELDS.values() for name in names),
            *("bevel_is_known", "bevel_direction_deg", "targets", "target_id", "answer", "cautions", "risks", "notes"),
        )
        tabs.biopsy.forget(*NUMBERS, *CHOICES, "volume_is_measured", "targets", "placed_scheme")
        for tab in filter(None, (tabs.template, tabs.holes, tabs.follow)):
            self.scene.RemoveNode(tab.node)
        return self.procedure

    def _remove_outputs(self) -> None:
        """A transform that one of the user's nodes still lies under becomes the user's."""
        placed = [e for e in self.scene.GetNodes() if e.IsA("vtkMRMLTransformableNode")]
        for node in [each for each in placed if not each.GetAttribute(ROLE_ATTRIBUTE)]:
            while node := node.GetParentTransformNode():
                node.RemoveAttribute(ROLE_ATTRIBUTE)
                node.RemoveAttribute(OWNER_ATTRIBUTE)
        for tab in filter(None, self.tabs.all):
            outputs = Outputs(tab.node, "")
            outputs.clear([role for role in outputs.roles() if outputs.get(role).GetAttribute(ROLE_ATTRIBUTE)])
