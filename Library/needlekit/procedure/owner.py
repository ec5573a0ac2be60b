"""`Procedure`: the one owner of a patient's case."""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.dicom import Series
from needlekit.errors import InputError, explain
from needlekit.field_of_view import FieldOfView
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.actions import Action, MoveTarget, OpenCase, ScanArrived, ScanChanged, ScanRefused, Undo
from needlekit.procedure.case_folder import JOURNAL, CaseFolder
from needlekit.procedure.journal import Entry, entry_line, header_line, parse_journal
from needlekit.procedure.lesion_targets import follow_lesions
from needlekit.procedure.scan_roles import guess_roles
from needlekit.procedure.state import AimSettings, Equipment, Refusal, Scan, State, new_id
from needlekit.volume import Volume

ONE_DRAG_SECONDS = 1.0


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def _cause(error: Exception) -> str:
    """NumPy reports a full disk with no error number."""
    return "The disk is full." if isinstance(error, OSError) and not error.strerror else explain(error)[0]


def undone_entries(journal: Iterable[Entry]) -> set[int]:
    return {number for entry in journal for each in entry.actions if isinstance(each, Undo) for number in each.entries}


def replayed(journal: list[Entry]) -> State:
    state, undone = State(), undone_entries(journal)
    for number, entry in enumerate(journal):
        for action in () if number in undone else entry.actions:
            state = action.apply(state, entry.time)
    return state


class Procedure:
    """It changes only by `do`. With a folder, each change is on disk before anything can show it."""

    def __init__(self, case_id: str, journal: list[Entry], clock: Callable[[], str] = now) -> None:
        self.id, self.journal, self.clock = case_id, journal, clock
        self.state = replayed(journal)
        self.unsaved = ""
        """Why the latest changes are not on disk. The case goes on, and each action tries again."""
        self.observers: list[Callable[[], None]] = []
        self._folder: CaseFolder | None = None
        self._saved_entries: int | None = None
        """None before the journal's first line."""
        self._held_voxels: dict[str, Array] = {}
        """Those that are not in the folder."""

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
        procedure._folder, procedure._saved_entries = folder, len(procedure.journal)
        return procedure

    @property
    def path(self) -> Path | None:
        return self._folder.path if self._folder else None

    @property
    def text(self) -> str:
        """The whole journal."""
        return header_line(self.id) + "".join(map(entry_line, self.journal))

    def keep_in(self, path: Path) -> None:
        """From now on the case saves itself in this folder, which must not hold another."""
        if (Path(path) / JOURNAL).exists():
            raise InputError(f"{path} holds a case already. Choose another folder.")
        held = ((scan.voxels_key, self._voxels(scan)) for scan in self.state.scans)
        self._held_voxels = {key: voxels for key, voxels in held if voxels is not None}
        self._folder, self._saved_entries = CaseFolder(Path(path)), None
        self.save()
        self._tell_observers()

    def do(self, *actions: Action) -> None:
        """All of them happen, or none: one that is not possible raises an `InputError`."""
        if not actions:
            return
        if self.state.closed and not all(action.follows_closing for action in actions):
            raise InputError("This case is closed. Reopen it in the Report step, or start a new case.")
        time, state, happened = self.clock(), self.state, list(actions)
        for action in actions:
            state = action.apply(state, time)
        # What follows from them is journalled too, so that a replay computes nothing and always gives the same state.
        for consequences in (guess_roles, follow_lesions):
            for action in consequences(self.state, state):
                state = action.apply(state, time)
                happened.append(action)
        self._record(Entry(time, tuple(happened)), state)

    def receive(self, series: Series, scan: Volume | None, problem: str = "") -> Scan | None:
        """A series and its voxels, or why it could not be read. None is returned for a scan that is refused."""
        state, extent = self.state, FieldOfView.of(scan) if scan else None
        patient = Patient(series.patient_id, series.patient_name, series.birth_date)
        name = ": ".join(filter(None, [series.number, series.description])) or "Scan"
        known = next((each for each in state.scans if series.key and each.key == series.key), None)
        # Cores that were taken from a patient with no name are not given the name of whoever comes next.
        may_be_next = patient.is_known and not state.patient.is_known and bool(state.insertions or state.cores)
        if patient.differs_from(state.patient) or may_be_next or (state.closed and not known):
            if not any(series.key and each.key == series.key for each in state.refusals):
                self.do(ScanRefused(Refusal(name, series.key)))
            return None
        if known:
            if not state.closed and (scan or not known.extent):
                self.replace_scan(known.id, scan, problem)
            return self.state.scan(known.id)
        hint = hinted_scan_role(series)
        new = Scan(
            new_id(),
            name,
            ScanRole.OTHER,
            extent,
            problem,
            hint,
            number=series.number,
            key=series.key,
            acquired=series.acquired or series.study_date,
            frame_of_reference=series.frame_of_reference_uid,
        )
        self._do_with_voxels(new.voxels_key, scan, ScanArrived(new, patient))
        return self.state.scan(new.id)

    def replace_scan(self, scan_id: str, scan: Volume | None, problem: str = "", is_moved: bool = False) -> None:
        """Nothing happens if it is the same as before, as when a series is sent twice."""
        old = self.state.scan(scan_id)
        if scan and old.extent and np.allclose(scan.ijk_to_ras, old.extent.ijk_to_ras, atol=1e-4):
            if (voxels := self._voxels(old)) is None and scan.voxels.shape[::-1] == old.extent.size:
                self.hold_voxels(old.id, scan.voxels)
                return
            if voxels is not None and np.array_equal(voxels, scan.voxels):
                return
            is_moved = False
        change = ScanChanged(scan_id, FieldOfView.of(scan) if scan else None, problem, is_moved)
        self._do_with_voxels(f"{old.id}-{old.revision + 1}", scan, change)
        self._held_voxels.pop(old.voxels_key, None)

    def hold_voxels(self, scan_id: str, voxels: Array) -> None:
        """For a scan whose voxels the folder lacks, as when a case comes from a saved scene."""
        self._held_voxels[self.state.scan(scan_id).voxels_key] = voxels
        self.save()

    def has_voxels(self, scan_id: str) -> bool:
        return self._voxels(self.state.scan(scan_id)) is not None

    def volume(self, scan_id: str) -> Volume:
        scan = self.state.scan(scan_id)
        if scan.extent is None or (voxels := self._voxels(scan)) is None:
            raise InputError(scan.problem or f"The images of {scan.name} were not saved. Load that scan again.")
        return Volume(voxels, scan.extent.ijk_to_ras)

    @property
    def undoing(self) -> str:
        """What `undo` would take back, such as "the core", or nothing."""
        numbers = self._undoable()
        return self.journal[numbers[0]].actions[0].undoing if numbers else ""

    def undo(self) -> None:
        if not (numbers := self._undoable()):
            raise InputError("There is nothing to undo.")
        entry = Entry(self.clock(), (Undo(tuple(numbers)),))
        try:
            state = replayed([*self.journal, entry])
        except InputError as error:
            raise InputError(f"Cannot undo {self.undoing}: later steps rest on it.") from error
        self._record(entry, state)

    def save(self) -> None:
        """The journal goes first, so that on a full disk the record is kept even where a scan cannot be."""
        if self._folder is None:
            return
        problems: list[Exception] = []
        entries = self.journal[self._saved_entries or 0 :]
        try:
            if entries:
                header = header_line(self.id) if self._saved_entries is None else ""
                is_record = not all(isinstance(action, MoveTarget) for entry in entries for action in entry.actions)
                self._folder.append(header + "".join(map(entry_line, entries)), is_record)
                self._saved_entries = len(self.journal)
        except (OSError, InputError) as error:
            problems.append(error)
        for key, voxels in list(self._held_voxels.items()):
            try:
                self._folder.write_voxels(key, voxels)
                del self._held_voxels[key]
            except OSError as error:
                problems.append(error)
                break
        self.unsaved = next((_cause(error) for error in problems), "")

    def _undoable(self) -> list[int]:
        """The latest entry that can be undone. A drag is many moves, which count as one."""
        undone = undone_entries(self.journal)
        live = [(n, e) for n, e in enumerate(self.journal) if n not in undone and e.actions[0].undoing][::-1]
        if not live or (self.state.closed and not live[0][1].actions[0].follows_closing):
            return []
        numbers = [live[0][0]]
        for (_, later), (number, entry) in pairwise(live):
            moves = [each.target_id for each in (later.actions[0], entry.actions[0]) if isinstance(each, MoveTarget)]
            if len(moves) < 2 or moves[0] != moves[1] or seconds_between(entry.time, later.time) > ONE_DRAG_SECONDS:
                break
            numbers.append(number)
        return numbers

    def _voxels(self, scan: Scan) -> Array | None:
        if (held := self._held_voxels.get(scan.voxels_key)) is not None:
            return held
        return self._folder.voxels(scan.voxels_key) if self._folder else None

    def _do_with_voxels(self, key: str, scan: Volume | None, action: Action) -> None:
        """The voxels go to disk first, so that a crash leaves no scan in the journal without them."""
        if scan:
            self._held_voxels[key] = scan.voxels
            self.save()
        self.do(action)

    def _record(self, entry: Entry, state: State) -> None:
        self.journal.append(entry)
        self.save()
        self.state = state
        self._tell_observers()

    def _tell_observers(self) -> None:
        for observer in list(self.observers):
            observer()
