"""Each scan's needle, the gland's shift, advice on firing, and the cores."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from NeedleGuidanceLib.live_section import LiveSection
from NeedleGuidanceLib.step import StepPanel, name_bevel_sides
from needlekit.arrays import Array
from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.gui.widgets import ask, fill_box, fill_table
from needlekit.intake.roles import ScanRole
from needlekit.planning.risks import percent
from needlekit.procedure import needles
from needlekit.procedure.actions import ApproveLink, SearchAgain, SelectTarget, TakeCore
from needlekit.procedure.advice import heading, miss_ras
from needlekit.procedure.aiming import BEVELS_DEG
from needlekit.procedure.line_words import brief_name
from needlekit.procedure.needles import Placement, Stage
from needlekit.procedure.owner import seconds_between
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import Scan, State
from needlekit.procedure.steps import Prompt, Step, aim_prompt, gland_link, needle_prompt
from needlekit.procedure.view import last_known, target_names, terms_of, today_scan, view_of
from needlekit.scene.case_drawing import FIRING_ROLES, show_firing
from needlekit.scene.views import frame_in_3d, slice_through_needle

BEVELS = (None, *BEVELS_DEG)
SLIP_SECONDS = 3.0
"""No second core is taken this soon, so it may be a double click."""
FAR_PLACING_MM = 15.0
"""A target that is placed this far from where it is drawn may have been mistaken for another."""


def _miss(row: Insertion) -> str:
    return _("not known") if row.miss_ras is None else in_words(row.miss_ras)


def _chance(state: State, row: Insertion) -> str:
    return (
        ""
        if state.target(row.target_id).target.is_systematic
        else _("withheld")
        if row.withheld
        else percent(row.chance_if_fired)
    )


class NeedlesStep(StepPanel):
    key, step = "Needles", Step.NEEDLES

    def setup(self) -> None:
        ui = self.ui
        self.live = LiveSection(self, before=ui.needlesTable)
        self._chosen_scan = ("", "")
        """An earlier scan that the user went back to, and the latest one at that time."""
        self._draft: tuple[str, Placement] | None = None
        """A scan's ID, and what the user has changed of its needle but not yet accepted."""
        self.on_click(ui.moveButton, self._move)
        self.on_click(ui.acceptButton, self._accept)
        self.on_click(ui.coreButton, self._take_core)
        self.on_click(ui.blindButton, self._take_blind_core)
        self.on_click(ui.searchButton, lambda: self.do(SearchAgain(self._scan_id())))
        self.on_click(ui.otherTipButton, lambda: self.do(needles.take_other_tip(self.state, self._scan_id())))
        self.on_click(ui.markButton, self._mark)
        self.on_click(ui.placeButton, self._place)
        self.on_click(ui.confirmButton, lambda: self._place_at(self._scan_id(), self._target_id(), None))
        self.on(ui.scanBox, "activated(int)", lambda row: self._choose_scan(self._scans()[row].id))
        self.on(
            ui.needlesTable,
            "cellClicked(int,int)",
            lambda row, _column: self._choose_scan(self.state.insertions[-1 - row].scan_id),
        )
        self.on(ui.targetBox, "activated(int)", self._choose_target)
        self.on(ui.holeBox, "activated(int)", lambda row: self._correct(hole=ui.holeBox.itemText(row)))
        self.on(ui.bevelBox, "activated(int)", lambda row: self._correct(bevel_deg=BEVELS[row]))
        self.on(ui.styletBox, "toggled(bool)", lambda is_out: self._correct(stylet_out=is_out))
        self.on(ui.sameBox, "toggled(bool)", lambda is_same: self._correct(same_insertion=is_same))

    def _scans(self) -> list[Scan]:
        return self.state.scans_for(ScanRole.NEEDLE)

    @property
    def scan(self) -> Scan | None:
        """The latest, unless the user has gone back to another since it came."""
        latest, (chosen, latest_then) = today_scan(self.state), self._chosen_scan
        if latest and latest.id == latest_then:
            return next((each for each in self._scans() if each.id == chosen), None)
        return latest if latest and latest.role is ScanRole.NEEDLE else None

    def _scan_id(self) -> str:
        return self.scan.id if self.scan else ""

    def _choose_scan(self, scan_id: str) -> None:
        latest = today_scan(self.state)
        self._chosen_scan, self._draft = (scan_id, latest.id if latest else ""), None

    def _correction(self) -> Placement | None:
        """It is dropped once another scan is in hand, or its target is gone."""
        if self._draft and (self._draft[0] != self._scan_id() or self._draft[1].target_id not in self._target_ids()):
            self._draft = None
        return self._draft[1] if self._draft else None

    def _stage(self) -> Stage | None:
        return needles.stage_of(self.state, self.scan.id) if self.scan else None

    def _placement(self) -> Placement | None:
        """Of the needle in hand. The latest one's ends with its core, unless the user goes back to it."""
        is_done = self._stage() is Stage.FIRED and self._chosen_scan[0] != self._scan_id()
        if self._correction() or is_done or self._stage() in (None, Stage.SEARCHING, Stage.UNMARKED):
            return self._correction()
        with suppress(InputError):
            return needles.propose(self.state, self._scan_id())
        return None

    def _drop_correction(self) -> None:
        """A change to a needle that is in the record must not wait unseen."""
        if self._draft and self.state.insertion_in(self._draft[0]):
            self._draft = None

    def _is_corrected(self) -> bool:
        row, correction = self.state.insertion_in(self._scan_id()), self._correction()
        return row is not None and correction is not None and correction != needles.placement_of(row)

    def _target_ids(self) -> list[str]:
        return [each.id for each in self.state.targets if each.is_active]

    def _selected_id(self) -> str:
        ids = self._target_ids()
        return self.state.selected if self.state.selected in ids else next(iter(ids), "")

    def _target_id(self) -> str:
        """That of the needle in hand, or else the one that the user has selected."""
        return placement.target_id if (placement := self._placement()) else self._selected_id()

    def _choose_target(self, row: int) -> None:
        target_id = self._target_ids()[row]
        if self._placement():
            hole, bevel_deg = needles.followed_line(self.state, self._scan_id(), target_id)
            plan = {"hole": hole, "bevel_deg": bevel_deg} if self._stage() is Stage.PENDING else {}
            self._correct(target_id=target_id, **plan)
        self.do(SelectTarget(target_id))

    def _correct(self, **changes: Any) -> None:
        if placement := self._placement():
            self._draft = self._scan_id(), replace(placement, **changes)

    def _move(self) -> None:
        if self.scan and (link := gland_link(self.state, self.scan)):
            self.do(ApproveLink(link.source, link.destination))

    def _accept(self) -> None:
        row, names = self.state.insertion_in(self._scan_id()), target_names(self.state)
        if row and self.state.cores_of(row) and row.target_id != self._target_id():
            question = _("This needle's cores are recorded as {old}'s. Give them to {new}?")
            if not ask(question.format(old=names[row.target_id], new=names[self._target_id()])):
                self._draft = None
                return
        self.do(needles.accept(self.state, self._scan_id(), self._placement()))
        self._draft = None
        if self._stage() is Stage.FIRED:
            self._leave_needle()

    def _leave_needle(self) -> None:
        """The target box then chooses the next target again, and no longer changes this needle's."""
        if self.scan is today_scan(self.state):
            self._chosen_scan = ("", "")

    def _core_scan_id(self) -> str:
        """The next scan may come before the core was recorded."""
        row = self.state.insertion_in(self._scan_id()) or (
            needles.previous_row(self.state, self.scan.id) if self.scan else None
        )
        is_own = row is not None and row.scan_id == self._scan_id()
        return row.scan_id if row and (is_own or not self.state.cores_of(row)) else ""

    def _take_core(self) -> None:
        scan_id = self._core_scan_id()
        row, names = self.state.insertion_in(scan_id), target_names(self.state)
        if row is None:
            return
        question = (
            _("The needle in this scan is not accepted. Record a core of {name} from the one before, in {scan}?")
            if scan_id != self._scan_id()
            else _("The needle in {scan} was for {name}. Record this core as {name}'s?")
            * (row.target_id != self._target_id() or row.target_id != self._selected_id())
        ).format(name=names[row.target_id], scan=self.state.scan(scan_id).name)
        question = f"{question} {self.live.question_on_core(scan_id)}".strip()
        if not question or ask(question):
            self._record(needles.core_from_needle(self.session.procedure, scan_id), was_asked=bool(question))

    def _take_blind_core(self) -> None:
        target_id, names = self._selected_id(), target_names(self.state)
        is_unclear = target_id != self._target_id()
        question = _("The needle on screen is for {other}. Record a core of {name}, which you selected, with no scan?")
        if not is_unclear or ask(question.format(name=names[target_id], other=names.get(self._target_id(), ""))):
            self._record(needles.core_without_scan(self.session.procedure, target_id), was_asked=is_unclear)

    def _record(self, core: TakeCore, was_asked: bool = False) -> None:
        procedure = self.session.procedure
        is_soon = any(
            each.time and seconds_between(each.time, procedure.clock()) < SLIP_SECONDS for each in self.state.cores[-1:]
        )
        if was_asked or not is_soon or ask(_("A core was recorded a moment ago. Record another?")):
            needles.record_core(procedure, core)
            self._leave_needle()
            self._drop_correction()

    def _mark(self) -> None:
        scan_id = self._scan_id()
        self._show_plainly()
        instruction = _("Click on the needle's shaft, and on its tip.")
        self.picker.pick(instruction, 2, lambda ends_ras: self.do(needles.mark_by_hand(self.state, scan_id, ends_ras)))

    def _place(self) -> None:
        scan_id, target_id = self._scan_id(), self._target_id()
        self._show_plainly()
        instruction = _("Click where {name} lies on this scan.").format(name=target_names(self.state)[target_id])
        self.picker.pick(instruction, 1, lambda points_ras: self._place_at(scan_id, target_id, points_ras[0]))

    def _place_at(self, scan_id: str, target_id: str, centre_ras: Array | None) -> None:
        drawn = self.session.binding.shown_targets().get(target_id)
        if drawn and centre_ras is not None and (off_mm := math.dist(drawn.centre_ras, centre_ras)) > FAR_PLACING_MM:
            question = _("That is {mm:.0f} mm from where {name} is drawn, and all targets will move too. Is it {name}?")
            if not ask(question.format(mm=off_mm, name=drawn.name)):
                return
        placed = needles.place_by_hand(self.state, scan_id, target_id, centre_ras)
        is_outdated = needles.stage_of(self.state, scan_id) is Stage.ACCEPTED  # Its row is of the target's old place.
        self.do(placed, *([needles.accept(placed.apply(self.state, ""), scan_id)] if is_outdated else []))

    def _show_plainly(self) -> None:
        """In the scan's own planes, at the target."""
        target = last_known(self.state, self._scan_id()).target(self._target_id())
        self.show_scan(self.scan, target.centre_ras if target else None, 110)

    def prompt(self) -> Prompt:
        if self._is_corrected() and not self.state.has_stranger:
            detail = _("If you only meant to choose the next target, go on: the needle's row stays as it is.")
            return Prompt(self.step, _("Accept the needle again, to correct its row in the record."), detail)
        if self._stage() is Stage.FIRED and self._placement() and self.scan is today_scan(self.state):
            detail = _("To go on without a change, choose the next target under Targets.")
            return Prompt(self.step, _("To correct this needle, change its target or its line, and accept it."), detail)
        following = super().prompt()
        prompt = self.own_prompt() if following.step is self.step else following
        # The table lists only needles, so nothing else would show that the click has counted.
        blind = [
            _("Last core: jar {jar}.").format(jar=each.jar) for each in self.state.cores[-1:] if not each.insertion_id
        ]
        return replace(prompt, detail=" ".join([*blind, prompt.detail]))

    def own_prompt(self) -> Prompt:
        rankings = self.session.rankings
        if self.scan is None or (rankings.problem and self.scan is today_scan(self.state)):
            return aim_prompt(rankings, self.step)
        if self.session.inbox.is_arriving and self._stage() is Stage.ACCEPTED:
            return Prompt(self.step, _("A new scan is arriving. Wait for it before you fire."), "", True)
        return self.live.unless_moved(needle_prompt(rankings, self.scan, self._placement()), self.scan)

    def fill(self) -> None:
        self.live.fill()
        ui, state, scan, stage, placement = self.ui, self.state, self.scan, self._stage(), self._placement()
        link, guide, gun = gland_link(state, scan) if scan else None, guide_of(state), state.gun_in(self._scan_id())
        is_open = not state.closed and not state.has_stranger
        must_move = link is not None and link.awaits_approval
        is_waiting = (stage is Stage.PENDING or self._is_corrected()) and placement is not None
        self.offer(ui.moveButton, _("Move targets"), "" if must_move and is_open else _("No shift to take"))
        may_accept = is_waiting and not must_move and is_open and not self.session.work.is_matching
        self.offer(
            ui.acceptButton,
            _("Accept needle"),
            "" if may_accept else _("Settle the shift") if is_waiting else _("No needle waits"),
        )
        self.offer(ui.coreButton, _("Core taken"), "" if self._core_scan_id() and is_open else _("Nothing to fire"))
        has_target = bool(self._target_ids()) and is_open
        ui.blindButton.enabled = ui.targetBox.enabled = has_target
        ui.placeButton.enabled = has_target and scan is not None
        is_unplaced = not needles.known_shift(state, self._scan_id(), self._target_id())
        ui.confirmButton.enabled = ui.placeButton.enabled and is_unplaced
        ui.markButton.enabled = ui.searchButton.enabled = scan is not None and is_open
        ui.otherTipButton.enabled = (
            is_open and getattr(state.marks.get(self._scan_id()), "other_path_ras", None) is not None
        )
        names = target_names(state)
        fill_box(ui.targetBox, [names[each] for each in self._target_ids()], names.get(self._target_id(), ""))
        fill_box(ui.scanBox, [each.name for each in self._scans()], "")
        ui.scanBox.currentIndex = self._scans().index(scan) if scan else -1
        line = guide.line(placement.hole) if guide and placement and state.is_freehand else None
        labels = needles.line_choices(state, scan.id, placement) if scan and placement else []
        fill_box(ui.holeBox, labels, placement.hole if placement else "")
        ui.holeBox.visible = not state.is_freehand
        name_bevel_sides(ui.bevelBox, line)
        ui.bevelBox.currentIndex = (
            BEVELS.index(placement.bevel_deg) if placement and placement.bevel_deg in BEVELS else -1
        )
        ui.holeBox.enabled = ui.bevelBox.enabled = placement is not None and is_open
        last = needles.previous_row(state, scan.id) if scan else None
        ui.sameBox.enabled = bool(placement and last and last.line.label == placement.hole)
        ui.styletBox.enabled = bool(placement and gun and gun.kind == "semi-automatic")
        ui.sameBox.checked = ui.sameBox.enabled and placement is not None and placement.same_insertion
        ui.styletBox.checked = placement is not None and placement.stylet_out
        rows = [
            (
                number,
                names[row.target_id],
                brief_name(row.used_line),
                _miss(row),
                _chance(state, row),
                len(state.cores_of(row)) or "",
            )
            for number, row in enumerate(state.insertions, start=1)
        ]
        fill_table(
            ui.needlesTable,
            ["#", _("Target"), terms_of(state).way.capitalize(), _("Miss"), _("Chance"), _("Cores")],
            rows[::-1],
            3,
            widest=130,
        )

    def draw(self) -> str:
        state, scan, placement = self.state, self.scan, self._placement()
        mark, link = state.marks.get(self._scan_id()), gland_link(state, scan) if scan else None
        path_ras = mark.path_ras if mark else None
        target = view_of(state, scan.id).target(self._target_id()) if scan else None
        is_settled = target is not None and path_ras is not None and placement is not None
        # Not again while the user drags the needle's ends, or the views would turn under the pointer.
        if self.has_changed(
            "views",
            scan and scan.voxels_key,
            is_settled and target and target.id,
            self._stage() is Stage.ACCEPTED,
            link,
        ):
            if scan:
                self._show_plainly()
            if is_settled and target and path_ras is not None:
                level_ras = target.centre_ras + miss_ras(path_ras, target.centre_ras)
                slice_through_needle(slicer.mrmlScene, level_ras, heading(path_ras)[0], target.centre_ras)
                frame_in_3d(slicer.mrmlScene, path_ras[0], target.centre_ras)
        self.session.binding.let_drag_needle(self._stage() is Stage.PENDING)
        gun = state.equipment.gun
        # Never over a needle that the user is asked to check.
        is_in_place = self._stage() is Stage.ACCEPTED and self.session.binding.scans.shown() is scan and gun is not None
        is_in_place = is_in_place and not self.live.has_moved(self._scan_id())
        if self.has_changed("firing", is_in_place, path_ras, gun, placement and placement.stylet_out, state.aiming):
            self.outputs.clear(FIRING_ROLES)
            if is_in_place and gun and placement and path_ras is not None:
                show_firing(
                    self.outputs,
                    path_ras,
                    gun.as_scanned(placement.stylet_out),
                    state.aiming.accuracy.artefact_overshoot_mm,
                )
        return (
            _("Green: the needle. ") * (path_ras is not None)
            + _("Pink: the notch once fired. White: the stylet's point.") * is_in_place
        )

    def undraw(self) -> None:
        self.session.binding.let_drag_needle(False)
        self._chosen_scan = ("", "")
        self._drop_correction()
        super().undraw()
