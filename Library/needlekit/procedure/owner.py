"""`Procedure`: the one owner of a patient's case."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.case_folders import JOURNAL, new_case_path
from needlekit.dicom import Series
from needlekit.errors import InputError, explain
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.actions import (
    Action,
    CorrectPatient,
    MoveTarget,
    OpenCase,
    ScanArrived,
    ScanChanged,
    ScanRefused,
    ScanRestored,
    Undo,
)
from needlekit.procedure.admission import is_other, known_scan, refusal_of, scan_of
from needlekit.procedure.case_folder import CaseFolder
from needlekit.procedure.jars import relabel_moved_cores
from needlekit.procedure.journal import Entry, entry_line, header_line, parse_journal, replayed, undone_entries
from needlekit.procedure.lesion_targets import follow_lesions
from needlekit.procedure.planned_cores import withdraw_outdated_cores
from needlekit.procedure.scan_roles import guess_roles
from needlekit.procedure.state import AimSettings, Equipment, Scan, State, new_id
from needlekit.procedure.storage import Storage
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

__all__ = ["Procedure", "now", "replayed", "seconds_between", "undone_entries"]

ONE_DRAG_SECONDS = 1.0


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


class Procedure:
    """A patient's case. It changes only by `do`. If it has a folder, each change is on disk before it can be shown."""

    def __init__(self, case_id: str, journal: list[Entry], clock: Callable[[], str] = now) -> None:
        self.id, self.journal, self.clock = case_id, journal, clock
        self.state = replayed(journal)
        self.unsaved = ""
        """Why the latest changes are not on disk. The case goes on, and each action tries again."""
        self.notice = ""
        """Tells the user that the case has gone on in another folder, and why."""
        self.observers: list[Callable[[], None]] = []
        self._storage = Storage(case_id)
        self._is_changing = False
        self._tidied_scans: tuple[Scan, ...] | None = None

    @classmethod
    def new(
        cls, equipment: Equipment | None = None, settings: PlanSettings | None = None, clock: Callable[[], str] = now
    ) -> "Procedure":
        opening = OpenCase(equipment or Equipment(), settings or PlanSettings(), AimSettings())
        return cls(new_id(), [Entry(clock(), (opening,))], clock)

    @classmethod
    def open(cls, path: Path, clock: Callable[[], str] = now) -> "Procedure":
        folder = CaseFolder(Path(path))
        procedure = cls(*parse_journal(folder.read_journal(), f"{folder.path.name}/{JOURNAL}"), clock)
        procedure._storage = Storage(procedure.id, folder, len(procedure.journal))
        return procedure

    @property
    def path(self) -> Path | None:
        return self._storage.folder.path if self._storage.folder else None

    @property
    def text(self) -> str:
        """The whole journal."""
        return header_line(self.id) + "".join(map(entry_line, self.journal))

    def keep_in(self, path: Path) -> None:
        """From now on the case saves itself in this folder, which must not hold another."""
        if (Path(path) / JOURNAL).exists():
            raise InputError(f"{path} holds a case already. Choose another folder.")
        self._move_to(Path(path))
        self.save()
        self._tell_observers()

    def keep(self) -> Path:
        """The case's folder. One that has none is given a new one among this computer's cases."""
        if (path := self.path) is None:
            self.keep_in(path := new_case_path(self.id))
        return path

    @one_blas_thread
    def do(self, *actions: Action) -> None:
        """All of them happen, or none: one that is not possible raises an `InputError`."""
        if not actions:
            return
        with self.changing():
            if self.state.closed and not all(action.follows_closing for action in actions):
                raise InputError("This case is closed. Reopen it in the Report step, or start a new case.")
            time, state, happened = self.clock(), self.state, list(actions)
            for action in actions:
                state = action.apply(state, time)
            # What follows from them is journalled too, so a replay computes nothing and always gives the same state.
            for consequences in (guess_roles, follow_lesions, withdraw_outdated_cores, relabel_moved_cores):
                for action in consequences(self.state, state):
                    state = action.apply(state, time)
                    happened.append(action)
            self._record(Entry(time, tuple(happened)), state)

    def refresh(self) -> None:
        """Take in what another program has added to the folder. Each change does so first."""
        with self.changing():
            pass

    def receive(self, series: Series, scan: Volume | None, problem: str = "") -> Scan | None:
        """A series and its voxels, or why it could not be read. None is returned for a scan that is refused."""
        with self.changing():
            new, known, patient = scan_of(series, scan, problem), known_scan(self.state, series), Patient.of(series)
            if refusal := refusal_of(self.state, series):
                if not any(series.key and each.key == series.key for each in self.state.refusals):
                    self.do(ScanRefused(refusal))
                return None
            if known is None:
                if is_other(self.state, patient):
                    self.do(CorrectPatient(patient))
                elif patient.differs_from(self.state.patient):  # It was sent under his former name or ID.
                    patient = self.state.patient
                self._do_with_voxels(new.voxels_key, scan, ScanArrived(new, patient))
            # A series that is being sent again does not take the place of the whole one.
            elif _voxel_count(new) >= _voxel_count(known):
                with suppress(InputError):  # A closed case takes back missing voxels, and no others.
                    self.replace_scan(known.id, scan, problem)
            return self.state.scan((known or new).id)

    def replace_scan(self, scan_id: str, scan: Volume | None, problem: str = "", is_moved: bool = False) -> None:
        """Give a scan new voxels. Nothing happens if they are the same as before, as when a series is sent twice."""
        with self.changing():
            old = self.state.scan(scan_id)
            if scan is None and old.extent is None and problem == old.problem:
                return
            if scan and old.extent and np.allclose(scan.ijk_to_ras, old.extent.ijk_to_ras, atol=1e-4):
                if (voxels := self._voxels(old)) is None and scan.voxels.shape[::-1] == old.extent.size:
                    self.hold_voxels(old.id, scan.voxels)
                    return
                if voxels is not None and np.array_equal(voxels, scan.voxels):
                    return
                is_moved = False
            change = ScanChanged(scan_id, FieldOfView.of(scan) if scan else None, problem, is_moved)
            self._do_with_voxels(replace(old, revision=old.revision + 1).voxels_key, scan, change)

    def hold_voxels(self, scan_id: str, voxels: Array) -> None:
        """Supply voxels that the case's folder lacks, as when a case comes from a saved scene."""
        with self.changing():
            self._hold(self.state.scan(scan_id).voxels_key, voxels)
            if not self.state.closed and ScanRestored(scan_id).is_needed(self.state):
                self.do(ScanRestored(scan_id))

    def has_voxels(self, scan_id: str) -> bool:
        return self._voxels(self.state.scan(scan_id)) is not None

    def volume(self, scan_id: str) -> Volume:
        scan = self.state.scan(scan_id)
        if scan.extent is None or (voxels := self._voxels(scan)) is None:
            raise InputError(scan.problem or scan.lack_of_voxels)
        return Volume(voxels, scan.extent.ijk_to_ras)

    @property
    def undoing(self) -> str:
        """What `undo` would take back, such as "the core", or nothing."""
        return action.undoing if (action := self.undoable_action) else ""

    @property
    def undoable_action(self) -> Action | None:
        return next((self.journal[number].actions[0] for number in self._undoable()), None)

    def undo(self) -> None:
        length = len(self.journal)
        with self.changing():
            if len(self.journal) != length:
                raise InputError("Another program has just added to this case. Look at it again before you undo.")
            if not (numbers := tuple(self._undoable())):
                raise InputError("There is nothing to undo.")
            entry = Entry(self.clock(), (Undo(numbers),))
            try:
                state = replayed([*self.journal, entry])
            except InputError as error:
                raise InputError(f"Cannot undo {self.undoing}: later steps rest on it.") from error
            self._record(entry, state)

    def save(self) -> None:
        """Try again to write what is not on disk."""
        with self.changing():
            self.unsaved = self._storage.save(self.journal)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One program at a time changes a folder, starting from all that is in it. Observers are told afterwards."""
        if self._is_changing:
            yield
            return
        self._is_changing, length = True, len(self.journal)
        try:
            with ExitStack() as locks:
                if folder := self._storage.folder:
                    locks.enter_context(folder.locked())
                    self._catch_up(folder)
                try:
                    yield
                finally:
                    self._tidy()
        finally:
            self._is_changing = False
            if len(self.journal) != length:
                self._tell_observers()

    def _catch_up(self, folder: CaseFolder) -> None:
        """Take in another program's entries. If they cannot be joined, this record goes on in a folder of its own."""
        try:
            if entries := self._storage.entries_of_others(folder, self.journal):
                self.state = replayed([*self.journal, *entries])
                self.journal += entries
        except InputError as error:
            self._move_to(self._storage.spare_path(folder))
            self.notice = f"{error} This record goes on in {self.path}."
            self.unsaved = self._storage.save(self.journal)
        except OSError as error:
            self.unsaved = explain(error)[0]

    def _move_to(self, path: Path) -> None:
        self._storage.move_to(path, [scan.voxels_key for scan in self.state.scans])
        self._tidied_scans = None

    def _tidy(self) -> None:
        keys, storage = {scan.voxels_key for scan in self.state.scans}, self._storage
        storage.held = {key: voxels for key, voxels in storage.held.items() if key in keys}
        if storage.folder and not self.unsaved and self._tidied_scans is not self.state.scans:
            storage.folder.tidy(keys)
            self._tidied_scans = self.state.scans

    def _undoable(self) -> Iterator[int]:
        """The latest entry that can be undone. A drag is many moves, which count as one."""
        undone: set[int] = set()
        later: Entry | None = None
        for number in reversed(range(len(self.journal))):
            entry = self.journal[number]
            undone |= undone_entries([entry])
            if number in undone or not entry.actions[0].undoing:
                continue
            if (self.state.closed and not entry.actions[0].follows_closing) or (later and not _is_drag(entry, later)):
                return
            later = entry
            yield number

    def _voxels(self, scan: Scan) -> Array | None:
        return self._storage.voxels(scan.voxels_key)

    def _hold(self, key: str, voxels: Array) -> None:
        self._storage.held[key] = voxels
        self.save()
        if key in self._storage.held:
            self._storage.held[key] = np.array(voxels)  # The scene may change its own in place.

    def _do_with_voxels(self, key: str, scan: Volume | None, action: Action) -> None:
        """The voxels go to disk first, so that a crash leaves no scan in the journal without them."""
        if scan and (action.follows_closing or not self.state.closed):
            self._hold(key, scan.voxels)
        self.do(action)

    def _record(self, entry: Entry, state: State) -> None:
        entry_line(entry)  # What cannot be stored fails here, before it could spoil every later save.
        if edited := entry.lasting_edits:
            for number in reversed(range(len(self.journal))):
                if edited & self.journal[number].lasting_edits:
                    self.journal[number] = self.journal[number].without_outlines(edited)
                    break
        self.journal.append(entry)
        self.save()
        self.state = state

    def _tell_observers(self) -> None:
        for observer in list(self.observers):
            observer()


def _is_drag(entry: Entry, later: Entry) -> bool:
    first, second = entry.actions[0], later.actions[0]
    is_same_target = (
        isinstance(first, MoveTarget) and isinstance(second, MoveTarget) and first.target_id == second.target_id
    )
    return is_same_target and seconds_between(entry.time, later.time) <= ONE_DRAG_SECONDS


def _voxel_count(scan: Scan) -> int:
    return math.prod(scan.extent.size) if scan.extent else 0
