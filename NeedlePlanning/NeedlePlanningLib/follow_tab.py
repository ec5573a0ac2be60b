"""The Follow tab: each scan's needle, the gland's shift, advice on firing, and the record."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_file, choose_folder, open_in_browser, start_placing
from needlekit.intake.arrivals import Identity, check_identity
from needlekit.procedure.advice import advise
from needlekit.procedure.follow import ScanFindings, Sight, examine_scan
from needlekit.procedure.record import Insertion, write_report
from needlekit.procedure.targets import Target
from needlekit.scene.changes import stamp
from needlekit.scene.geometry import points_ras, volume_in_world
from needlekit.scene.procedure_models import empty_models, show_curve, show_needle
from needlekit.scene.procedure_scans import identity_of, is_registered, likely_planning_scan, show_scan
from needlekit.scene.views import frame_in_3d
from NeedlePlanningLib.follow_gland import Gland
from NeedlePlanningLib.follow_needle import marked_needle, suggest_hole
from NeedlePlanningLib.follow_record import ACCEPTED, FIRED, PENDING, FollowParameters, Record
from NeedlePlanningLib.follow_sources import EXTRAS, Sources
from NeedlePlanningLib.follow_view import show_follow
from NeedlePlanningLib.offers import offer_once


class FollowTab(Panel):
    key = "Follow"
    Parameters = FollowParameters
    worker_module = "needlekit.procedure.follow"

    def setup(self) -> None:
        ui = self.ui
        self.sources, self.gland, self.notice = Sources(self), Gland(self), ""
        self.on_click(ui.folderButton, self._choose_folder)
        self.on_click(ui.unwatchButton, lambda: self.parameters.setValue("folder", ""))
        self.on_click(ui.searchButton, self._search)
        self.on_click(ui.placeButton, self._place_by_hand)
        self.on_click(ui.moveButton, lambda: self._settle_gland(move=True))
        self.on_click(ui.keepButton, lambda: self._settle_gland(move=False))
        self.on_click(ui.unmoveButton, lambda: self.gland.move_to(np.eye(4)))
        self.on_click(ui.acceptButton, self._accept)
        self.on_click(ui.coreButton, lambda: self.record.take_core())
        self.on_click(ui.undoButton, lambda: self.record.undo())
        self.on_click(ui.reportButton, self._save_report)
        ui.targetBox.connect("activated(int)", lambda row: self.holes.select(row))
        ui.holeBox.connect("activated(int)", lambda row: self.parameters.setValue("hole", ui.holeBox.itemText(row)))
        ui.bevelBox.connect("activated(int)", lambda row: self.parameters.setValue("bevel_choice", row))

    @property
    def holes(self) -> Any:
        return self.module.panels["Holes"]

    @property
    def template_tab(self) -> Any:
        return self.module.panels["Template"]

    @property
    def sight(self) -> Sight:
        return Sight.load(self.parameters.sight)

    @property
    def record(self) -> Record:
        return Record(self.parameters)

    def target(self) -> Target:
        if lacking := self.holes.lacking():
            raise InputError(f"{lacking}.")
        targets = self.holes.targets()
        return targets[self.holes.selected_row(targets)]

    def target_in_place(self) -> str | None:
        """The name of the target that the accepted needle, not yet fired, was aimed at."""
        last = self.record.insertions[-1] if self.parameters.stage == ACCEPTED else None
        return last.target if last and last.went_through(self.template_tab.placed()) else None

    def planning_inputs(self) -> list[Any]:
        needles = [
            (each.needle.hole, each.needle.bevel_deg, each.needle.path_ras.tobytes()) for each in self.record.insertions
        ]
        planning = self.parameters.planning_scan
        tags = identity_of(planning), self.identity(), is_registered(planning)
        return [needles, self.parameters.stage == ACCEPTED, tags, self.gland.motion]

    def identity(self) -> Identity:
        """Positions are compared with the template's, so its scan has the first word on the frame of reference."""
        own = self.parameters
        planning, frame = identity_of(own.planning_scan), identity_of(self.template_tab.parameters.frame_scan)
        return Identity(
            planning.patient_id or frame.patient_id or own.patient_id,
            frame.frame_of_reference_uid or planning.frame_of_reference_uid or own.frame_of_reference_uid,
        )

    def notify(self, notice: str) -> None:
        self.notice, self.needs_refresh = notice, True
        self.module.schedule()

    def scene_changed(self) -> None:
        self.notice = ""
        self._scan_stamp, self._planning_stamp = stamp(self.parameters.scan), stamp(self.parameters.planning_scan)

    def unbind(self) -> None:
        self.sources.stop()
        super().unbind()

    def select_likely_inputs(self) -> None:
        self.holes.select_likely_inputs()

    def select_planning_scan(self) -> None:
        own, frame_scan = self.parameters, self.template_tab.parameters.frame_scan
        if own.planning_scan in (None, frame_scan) and not own.scan:
            likely = likely_planning_scan(slicer.mrmlScene, frame_scan)
            own.planning_scan = offer_once(own, [likely] if likely else [], None)

    def inputs(self) -> list[Any]:
        return [self.parameters.scan, self.outputs.get("Needle"), self.parameters.planning_scan]

    def inputs_changed(self) -> None:
        parameters = self.parameters
        before, self._scan_stamp = self._scan_stamp, stamp(parameters.scan)
        planning_before, self._planning_stamp = self._planning_stamp, stamp(parameters.planning_scan)
        if before != self._scan_stamp:
            self._forget_needle()
            parameters.sight = ""
            if parameters.scan and parameters.is_following:
                self._search()
            return
        if planning_before != self._planning_stamp:
            note = _("The planning scan has changed: search again for the gland's shift.")
            parameters.sight = parameters.sight and self.sight.without_motion(note).dump()
            return
        empty_models(self.outputs, ["Curve"])
        # A needle that is dragged is no longer the one that was accepted. One that is deleted stays in the record.
        if self.outputs.get("Needle"):
            self.record.withdraw_accepted()
        is_new, is_marked = parameters.stage in ("", FIRED), len(points_ras(self.outputs.get("Needle"))) == 2
        parameters.stage = PENDING if is_marked else ""
        if is_marked and is_new:
            suggest_hole(self)

    def _forget_needle(self) -> None:
        empty_models(self.outputs, ["Curve"])
        if line := self.outputs.get("Needle"):
            line.RemoveAllControlPoints()
        self.parameters.stage = ""
        self.accept_inputs()

    def _mark(self, ends_ras: Any) -> Any:
        line = show_needle(self.outputs, ends_ras)
        self.accept_inputs()
        return line

    def _begin_sight(self) -> Sight:
        """The plan is noted now, since moving the targets will change it."""
        unchecked = check_identity(identity_of(self.parameters.scan), self.identity())
        return Sight(self.sight.plans if self.parameters.sight else self.holes.last_aims, notes=unchecked)

    def target_changed(self) -> None:
        if self.parameters.stage == PENDING:
            with self.reporting():
                suggest_hole(self)

    def _search(self) -> None:
        parameters, sight, target = self.parameters, self._begin_sight(), self.target()
        placed, planning, region = self.template_tab.placed(), parameters.planning_scan, self.gland.region()
        path_ras = np.array([placed.exits_ras[placed.nearest_hole(target.centre_ras)], target.centre_ras])
        arguments = {
            "scan": volume_in_world(parameters.scan),
            "path_ras": path_ras,
            "planning": region.part_of(volume_in_world(planning)) if planning else None,
            "region": region,
        }

        def show(findings: ScanFindings) -> None:
            is_shifted = findings.motion is not None and self.gland.is_worth_asking(findings.motion)
            parameters.sight = sight.having(findings, is_shifted).dump()
            if findings.needles:
                found_ras = findings.needles[0].path_ras
                self._mark(found_ras[[0, -1]])
                show_curve(self.outputs, found_ras)
                parameters.stage = PENDING
                suggest_hole(self)
                show_scan(None, found_ras[-1])

        self._forget_needle()
        parameters.sight = sight.dump()
        show_scan(parameters.scan, target.centre_ras, 110)
        frame_in_3d(slicer.mrmlScene, *path_ras)
        self.run(examine_scan, arguments, show, EXTRAS)

    def _place_by_hand(self) -> None:
        sight = self.sight
        if not self.parameters.sight:
            sight = self._begin_sight()
            sight = replace(sight, notes=_("The gland's shift is not known until the scan is searched. ") + sight.notes)
        self.parameters.sight = replace(sight, path_ras=None, tip_outside=False, is_sure=True, is_by_hand=True).dump()
        empty_models(self.outputs, ["Curve"])
        self.record.withdraw_accepted()
        self.parameters.stage = ""
        start_placing(self._mark([]))

    def _settle_gland(self, move: bool) -> None:
        if move and self.sight.motion:
            self.gland.move_to(self.sight.motion.planning_to_scan)
        note = "" if move else _("The targets were not moved with the gland.")
        self.parameters.sight = self.sight.without_motion(note).dump()

    def _accept(self) -> None:
        parameters, needle, target, earlier = (
            self.parameters,
            marked_needle(self),
            self.target(),
            self.record.insertions,
        )
        identity = identity_of(parameters.scan)
        check_identity(identity, self.identity())
        case = self.holes.case()
        case = replace(case, needles=(*case.needles, needle))
        planned = earlier[-1].planned if needle.same_insertion else self.sight.plans.get(target.name)
        insertion = Insertion.of(case, needle, target, planned, parameters.scan.GetName())
        self.record.accept(replace(insertion, chance_if_fired=advise(case, needle, target).chance))
        parameters.patient_id = parameters.patient_id or identity.patient_id
        parameters.frame_of_reference_uid = parameters.frame_of_reference_uid or identity.frame_of_reference_uid
        self.holes.choose_hole(target.name, None)

    def _choose_folder(self) -> None:
        if folder := choose_folder(_("The folder where the scanner's images arrive")):
            self.parameters.folder, self.parameters.is_following = str(folder), True

    def _save_report(self) -> None:
        if path := choose_file(_("Save the report"), _("Web page (*.html)"), save_as="procedure.html"):
            write_report(path, self.template_tab.gun(), self.record.insertions)
            open_in_browser(path)

    def refresh(self) -> None:
        self.sources.update(self.parameters.is_following, self.parameters.folder)
        show_follow(self)
