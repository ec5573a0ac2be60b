"""Any order of scans, edits, undos, kills and full disks leaves a case whole, and one patient's."""

import errno
import os
import re
import shutil
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles, steps
from needlekit.procedure.case_folder import CaseFolder
from needlekit.procedure.journal import parse_journal
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.record import Pathology
from needlekit.procedure.state import Link, Mark, Pose
from needlekit.procedure.view import target_names, today, today_scan
from needlekit.procedure.work import pending_work
from procedure import tiny
from procedure.patients import series

PATIENTS = {"ID-ADAM": 11, "ID-BORIS": 22}
"""With the value of every voxel of his scans."""
NAMES = ["needle", "needle", "needle", "COVER TEMPLATE", "COVER PROSTATE", "t2_tse_tra", "localizer", "preop t2"]
ADVICE = re.compile(r"hole \S+, depth|Chance |\d%")
picks, offsets = st.integers(0, 11), st.sampled_from([0.0, 5.0, -15.0])


def pick(things, number):
    """Counted from the latest."""
    if not things:
        raise InputError("There is none.")
    return things[-1 - number % len(things)]


class Cases(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.full_disk = Path(tempfile.mkdtemp()), ExitStack()
        self.is_full, self.number, self.sent = False, 3, []
        self.history = {}
        """By the journal's length: the state that was shown then."""

    def teardown(self):
        self.full_disk.close()
        shutil.rmtree(self.root)

    def use(self, procedure):
        self.case, self.rankings = procedure, Rankings(procedure)
        self.cores = {core.id for core in procedure.state.cores}
        self.history = {count: state for count, state in self.history.items() if count <= len(procedure.journal)}

    @property
    def state(self):
        return self.case.state

    def attempt(self, act):
        """What is refused changes nothing."""
        before, length = self.state, len(self.case.journal)
        try:
            act()
        except InputError:
            assert (self.state, len(self.case.journal)) == (before, length)

    def do(self, make):
        self.attempt(lambda: self.case.do(make(self.state)))

    @initialize(is_prepared=st.sampled_from([True, True, True, False]))
    def begin(self, is_prepared):
        self.use(Procedure.new())
        self.case.keep_in(self.root / "cases" / "case")
        if is_prepared:
            for number, name in enumerate(["COVER TEMPLATE", "COVER PROSTATE"], 1):
                last = self.case.receive(series(number, name, patient_id="ID-ADAM", key=f"key-{number}"), tiny.scan(11))
            tiny.add_target(self.case, last.id)
            self.work("slight")
            self.agree()

    @rule(
        name=st.sampled_from(NAMES),
        patient=st.sampled_from([*["ID-ADAM"] * 5, "ID-BORIS", ""]),
        when=st.sampled_from([*["now"] * 4, "held up", "last month"]),
        is_readable=st.sampled_from([*[True] * 5, False]),
    )
    def scan_arrives(self, name, patient, when, is_readable):
        self.number += 1
        sent = series(self.number, name, patient_id=patient, key=f"key-{self.number}")
        if when == "held up":
            sent = replace(sent, acquired=f"20270104090230.{self.number}")
        elif when == "last month":
            sent = replace(sent, acquired=f"2026120409{self.number:02}00", frame_of_reference_uid="2.25.1")
        sent = sent if patient else replace(sent, **tiny.UNTAGGED)
        self.sent.append(sent)
        self.receive(sent, 16 * is_readable)

    @rule(number=picks, slices=st.sampled_from([0, 12, 16, 18]))
    def series_comes_again(self, number, slices):
        with suppress(InputError):
            sent = pick(self.sent, number)
        if self.sent:
            self.receive(sent, slices)

    def receive(self, sent, slices):
        voxels = tiny.scan(PATIENTS.get(sent.patient_id, 1), slices) if slices else None
        got = self.case.receive(sent, voxels, "" if slices else "It is damaged.")
        listed = self.state.scans if got else self.state.refusals
        assert sum(each.key == sent.key for each in listed) == 1 or not sent.key

    @rule(outcome=st.sampled_from(["slight", "slight", "shifted", "failed"]))
    def work(self, outcome):
        for _ in range(200):
            if not (pending := pending_work(self.case)):
                return
            work = pending[0]
            try:
                work.arguments()
            except InputError as error:
                self.case.do(work.failed(str(error)))
            else:
                self.case.do(*self.result(work, outcome))
        raise AssertionError(f"The work never ends: {work.key}")

    def result(self, work, outcome):
        kind, failure = work.key[0], work.failed("It failed.")
        if outcome == "failed" or kind == "outlines":
            return [failure]
        if kind == "frame":
            is_frame = self.state.scan(failure.scan_id).role is ScanRole.FRAME
            pose = Pose(tiny.shift(6 * (outcome == "shifted"), 0, 0), 0.5, 0.2)
            return [replace(failure, fit=pose) if is_frame else failure]
        if kind == "needle":
            return [replace(failure, mark=Mark(tiny.path_to([0, 0, 113]), 1))]
        motion = tiny.shift(0, 8 * (outcome == "shifted"), 0)
        return [actions.LinkFound(replace(failure.link, motion=motion, is_approved=outcome == "slight"))]

    @rule()
    def agree(self):
        self.do(lambda _: actions.KeepPatient())
        self.do(lambda _: actions.CheckFrame())
        self.do(lambda _: actions.SetEquipment({"gun": Gun(confirmed=True)}))
        self.do(lambda state: actions.ConfirmScan(pick(state.scans_for(ScanRole.PLANNING), 0).id))

    @rule(gun=st.sampled_from([None, Gun(), Gun(confirmed=True, kind="semi-automatic")]))
    def change_gun(self, gun):
        self.do(lambda _: actions.SetEquipment({"gun": gun}))

    @rule(number=picks, role=st.sampled_from(ScanRole))
    def change_role(self, number, role):
        self.do(lambda state: actions.SetRole(pick(state.scans, number).id, role))

    @rule(number=picks, by_hand=st.booleans())
    def settle_the_gland(self, number, by_hand):
        def approval(state):
            link: Link = pick(state.links, number)
            if by_hand:
                return needles.place_by_hand(state, link.destination, pick(state.targets, number).id)
            return actions.ApproveLink(link.source, link.destination)

        self.do(approval)

    @rule(number=picks, x=offsets)
    def add_target(self, number, x):
        self.attempt(lambda: tiny.add_target(self.case, pick(self.state.scans, number).id, [x, 0, 120]))

    @rule(number=picks, x=offsets, edit=st.sampled_from(["move", "rename", "remove", "select"]))
    def edit_target(self, number, x, edit):
        def action(state):
            drawn = pick(state.targets, number)
            return {
                "move": actions.MoveTarget(drawn.id, drawn.scan_id, np.array([x, 0, 120])),
                "rename": actions.RenameTarget(drawn.id, ["Target", "Target (2)", "Läsion\n"][number % 3]),
                "remove": actions.RemoveTarget(drawn.id),
                "select": actions.SelectTarget(drawn.id),
            }[edit]

        owners = {core.id: core.target_id for core in self.state.cores}
        self.do(action)
        assert owners == {core.id: core.target_id for core in self.state.cores}

    @rule(number=picks, spans=st.sampled_from([[], [(13, 17)], [(13, 17), (3, 6)], [(13, 17), (1, 9)], [(3, 17)]]))
    def edit_segments(self, number, spans):
        if spans:
            self.do(lambda state: actions.SetSegmentation(tiny.lesions(pick(state.scans, number).id, *spans)))
        else:
            self.do(lambda _: actions.RemoveSegmentation("lesions"))

    @rule(outcome=st.sampled_from(["slight", "slight", "shifted", "failed"]), fires=st.booleans())
    def whole_needle(self, outcome, fires):
        self.scan_arrives("needle", "ID-ADAM", "now", True)
        self.work(outcome)
        self.handle_needle(0, "accept", 0)
        if fires:
            self.handle_needle(0, "core", 0)

    @rule(number=picks, act=st.sampled_from(["accept", "core", "correct", "search"]), x=offsets)
    def handle_needle(self, number, act, x):
        def action(state):
            scan_id = pick(state.scans_for(ScanRole.NEEDLE), number).id
            return {
                "accept": lambda: needles.accept(state, scan_id),
                "core": lambda: needles.core_from_needle(self.case, scan_id),
                "correct": lambda: needles.mark_by_hand(state, scan_id, tiny.path_to([x, 0, 110])),
                "search": lambda: actions.SearchAgain(scan_id),
            }[act]()

        self.do(action)
        self.cores |= {core.id for core in self.state.cores}

    @rule(number=picks)
    def take_core_with_no_scan(self, number):
        self.do(lambda state: needles.core_without_scan(self.case, pick(state.targets, number).id))
        self.cores |= {core.id for core in self.state.cores}

    @rule(number=picks, strikes=st.booleans())
    def correct_core(self, number, strikes):
        if core := self.state.cores and pick(self.state.cores, number):
            self.do(
                lambda _: actions.StrikeCore(core.id) if strikes else actions.EnterPathology(core.id, Pathology(12))
            )
            if strikes and not core.pathology:
                self.cores.remove(core.id)

    @rule()
    def undo(self):
        undoing = self.case.undoing
        self.attempt(self.case.undo)
        now = {core.id for core in self.state.cores}
        assert len(now) == len(self.cores) + {"the core": -1, "the core's removal": 1}.get(undoing, 0)
        self.cores = now

    @rule(closes=st.sampled_from([True, False, False]))
    def close_or_reopen(self, closes):
        self.do(lambda _: actions.CloseCase() if closes else actions.ReopenCase())

    @rule()
    def disk_fills_or_has_room(self):
        self.is_full = not self.is_full
        if self.is_full:
            for name in ("append", "write_voxels"):
                error = OSError(errno.ENOSPC, "No space left on device")
                self.full_disk.enter_context(mock.patch.object(CaseFolder, name, side_effect=error))
        else:
            self.full_disk.close()
            self.case.save()

    @precondition(lambda self: not self.is_full)
    @rule(lost_bytes=st.just(0) | st.integers(1, 3000), number=picks, harm=st.sampled_from(["", "missing", "cut"]))
    def kill_and_resume(self, lost_bytes, number, harm):
        path = self.case.path
        text = (path / JOURNAL).read_bytes()
        opening = sum(map(len, text.splitlines(keepends=True)[:2]))
        kept = text[: max(len(text) - lost_bytes, opening)]
        (path / JOURNAL).write_bytes(kept)
        if harm and (files := sorted(path.glob("*.npy"), key=lambda each: each.stat().st_mtime_ns)):
            file = pick(files, number)
            file.unlink() if harm == "missing" else os.truncate(file, file.stat().st_size // 2)
        self.use(Procedure.open(path))
        assert len(self.case.journal) == kept.count(b"\n") - 1
        if shown := self.history.get(len(self.case.journal)):
            assert tiny.plain(self.state) == tiny.plain(shown)
        self.case.save()

    @precondition(lambda self: not self.is_full and self.state.targets and not self.state.closed)
    @rule(number=picks)
    def another_program_takes_a_core(self, number):
        other = Procedure.open(self.case.path)
        with suppress(InputError):
            other.do(needles.core_without_scan(other, pick(other.state.targets, number).id))
        self.cores |= {core.id for core in other.state.cores}
        self.case.do(actions.Describe(operator="Operator"))

    @invariant()
    def no_core_is_lost(self):
        assert {core.id for core in self.state.cores} == self.cores
        assert len({core.jar.split()[0] for core in self.state.cores}) == len(self.cores)

    @invariant()
    def no_row_contradicts_itself(self):
        state, names = self.state, target_names(self.state)
        assert len(set(names.values())) == len(names)
        assert len({row.scan_id for row in state.insertions}) == len(state.insertions)
        for row in state.insertions:
            assert state.scan(row.scan_id).role is ScanRole.NEEDLE
            assert row.line.label == row.needle.hole
            assert (row.chance_if_fired is None) == bool(row.withheld)
            if row.chance_if_fired is not None:
                assert row.gun.confirmed
                is_point = not state.target(row.target_id).target.shape
                assert not (is_point and np.linalg.norm(row.miss_ras) > 14 and row.chance_if_fired > 0.2)
        for core in state.cores:
            assert core.target_id in names
            assert not core.insertion_id or state.insertion(core.insertion_id).target_id == core.target_id

    @invariant()
    def the_folder_is_private_and_one_patients(self):
        path = self.case.path
        assert list(path.parent.iterdir()) == [path]
        assert os.name != "posix" or not any(each.stat().st_mode & 0o077 for each in [path, *path.iterdir()])
        values = set()
        for file in path.glob("*.npy"):
            with suppress(ValueError, EOFError):
                values.add(int(np.load(file).max()))
        for patient, value in PATIENTS.items():
            if patient != self.state.patient.id:
                assert value not in values
                assert patient not in self.case.text

    @invariant()
    def doubt_gives_no_hole_and_no_chance(self):
        tiny.rank_straight(self.rankings)
        state, prompt = self.state, steps.next_step(self.rankings)
        steps.done_steps(state)
        for other in (steps.aim_prompt, steps.anatomy_prompt):
            other(self.rankings)
        if not ADVICE.search(re.sub(r"\(95%\)", "", f"{prompt.sentence} {prompt.detail}")):
            return
        frame, scan = state.latest(ScanRole.FRAME), today_scan(state)
        assert not state.closed
        assert all(each.is_dismissed for each in state.refusals)
        assert state.fits[frame.id].is_checked
        assert state.equipment.gun.confirmed
        assert scan.extent
        assert not scan.is_elsewhere_than(frame)
        if planning := state.latest(ScanRole.PLANNING):
            assert planning.is_confirmed or planning.shares_frame_with(frame)
        row = state.insertion_in(scan.id)
        is_in_place = row and not state.cores_of(row)
        chosen = row.target_id if is_in_place else state.selected
        if chosen and state.target(chosen).is_active:
            assert today(state).target(chosen)
            assert target_names(state)[chosen] in f"{prompt.sentence} {prompt.detail}"
            drawn_on = state.scan(state.target(chosen).scan_id)
            is_linked = any(link.is_approved and scan.id in (link.source, link.destination) for link in state.links)
            assert is_linked or drawn_on is scan or drawn_on.role in (ScanRole.OTHER, ScanRole.FRAME)

    @invariant()
    def the_journal_replays_to_the_same_state(self):
        self.history[len(self.case.journal)] = self.state
        text = self.case.text.encode()
        assert tiny.plain(Procedure(*parse_journal(text, "")).state) == tiny.plain(self.state)
        on_disk = (self.case.path / JOURNAL).read_bytes()
        assert on_disk[: on_disk.rfind(b"\n") + 1] == text or (self.is_full and self.case.unsaved)
        assert self.is_full or not self.case.unsaved


TestCases = Cases.TestCase
TestCases.settings = settings(
    phases=[Phase.generate],
    report_multiple_bugs=False,
    max_examples=30,
    stateful_step_count=30,
    suppress_health_check=list(HealthCheck),
)
