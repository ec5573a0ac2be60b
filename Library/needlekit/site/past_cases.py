"""Chooses the stored cases that a site may learn from: each real, finished procedure, once.

Every other case is listed with the reason.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from needlekit.arrays import Progress, no_progress
from needlekit.case_folders import JOURNAL
from needlekit.errors import InputError, explain
from needlekit.intake.patients import PRACTICE_ID, Patient
from needlekit.planning import abdomen, pelvis
from needlekit.procedure.owner import Procedure
from needlekit.procedure.printing.identity import day_of
from needlekit.procedure.state import State
from needlekit.site.folder import digest
from needlekit.site.history import WITHDRAWN, History, Identity

MAX_FOLDERS, MAX_FOLDER_DEPTH = 20_000, 3
Content = TypeVar("Content")


class Unusable(InputError):
    """Why a case cannot be used. The message completes the sentence "It was left out, as ..."."""


@dataclass(frozen=True)
class LeftOut:
    source: str
    """The name of a folder or of a table's case, to show to the user. It is never stored."""
    cause: str

    @property
    def sentence(self) -> str:
        return f"{self.source}: left out, as {self.cause.rstrip('.')}."


@dataclass(frozen=True)
class PastCase(Generic[Content]):
    path: Path
    identity: Identity
    patient: Patient
    is_replayed: bool
    when: tuple[date, str]
    changed: tuple[float, int]
    content: Content | None
    cause: str
    """Why nothing could be taken from the case, if `content` is None."""


@dataclass
class Selection(Generic[Content]):
    cases: list[tuple[PastCase[Content], Content]] = field(default_factory=list)
    """In order of time."""
    left_out: list[LeftOut] = field(default_factory=list)
    empty: list[Identity] = field(default_factory=list)
    """The finished cases from which nothing could be taken."""


def case_folders(source: Path) -> list[Path]:
    """The folders of the cases in `source`, which is a case's folder, its journal, or a folder with cases below it."""
    if source.name == JOURNAL and source.is_file():
        return [source.parent]
    if not source.is_dir():
        raise InputError(f"There is no folder {source}.")
    found, level, count = [], [source], 0
    for _ in range(MAX_FOLDER_DEPTH + 1):
        found += [folder for folder in level if _is_case(folder)]
        level = [child for folder in level if not _is_case(folder) for child in _subfolders(folder)]
        if (count := count + len(level)) > MAX_FOLDERS:
            raise InputError(f"{source} holds over {MAX_FOLDERS:,} folders. Give the one that holds the cases.")
    if not found:
        raise InputError(f"{source} holds no NeedleKit case. `needlekit replay` makes one from a DICOM archive.")
    return sorted(found)


def _is_case(folder: Path) -> bool:
    """A folder that this user may not read counts as a case, so that it is listed as left out."""
    try:
        return (folder / JOURNAL).is_file()
    except PermissionError:
        return True


def _subfolders(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob("[!.]*") if path.is_dir())


def is_practice(state: State) -> bool:
    """Whether the patient is a generated one.

    Loaded from a file he has no ID, so he is recognised by his voxel grid.
    """
    grids = [scan.extent for scan in state.scans] + [e.grid for each in state.segmentations for e in each.layers]
    is_generated = any(
        tuple(grid.size) == own.size and np.allclose(grid.ijk_to_ras, own.ijk_to_ras, atol=1e-3)
        for grid in filter(None, grids)
        for own in (pelvis.GRID, abdomen.GRID)
    )
    return state.patient.id.strip().upper() == PRACTICE_ID or (is_generated and not state.patient_is_tagged)


def is_replayed(state: State) -> bool:
    return any(row.needle.is_replayed for row in state.insertions)


def why_no_patient(state: State) -> str:
    """Why the case is not of a real patient, or "" if it is."""
    if is_practice(state):
        return "it is a practice or sample case"
    scenario = state.settings.tissues.scenario
    return "" if scenario == "patient" else f"its scenario is {scenario}, not patient"


def key_of(procedure: Procedure) -> str:
    """A digest of the case's random ID.

    The ID itself would lead to its folder and reports, whose names show the date.
    """
    return digest(procedure.id.encode())


def identity_of(procedure: Procedure) -> Identity:
    """Each fingerprint comes from a scan's centre and sorted values, so it is the same however the scan was read."""
    scans = [procedure.state.scan(row.scan_id) for row in procedure.state.insertions]
    fingerprints = [
        digest(
            np.sort(procedure.volume(scan.id).voxels.astype(np.float32), axis=None).tobytes()
            + (scan.extent.centre_ras.round(1) + 0.0).tobytes()
        )
        for scan in scans
        if scan.extent and procedure.has_voxels(scan.id)
    ]
    return Identity(key_of(procedure), fingerprints)


def _past_case(path: Path, extract: Callable[[Procedure], Content]) -> PastCase[Content]:
    state = (procedure := Procedure.open(path)).state
    cause = why_no_patient(state)
    if not (cause or state.closed or is_replayed(state)):
        raise Unusable("it is not closed")
    try:
        content = None if cause else extract(procedure)
    except InputError as error:
        content, cause = None, str(error)
    when = day_of(state) or date.min, state.record_acquired[8:] or state.opened[11:].replace(":", "")
    latest = max(datetime.fromisoformat(entry.time).timestamp() for entry in procedure.journal if entry.time)
    changed = latest, len(procedure.journal)  # Two entries may have one time.
    return PastCase(path, identity_of(procedure), state.patient, is_replayed(state), when, changed, content, cause)


def select_cases(
    sources: Iterable[Path],
    extract: Callable[[Procedure], Content],
    history: History,
    progress: Progress = no_progress,
) -> Selection[Content]:
    """`extract` takes what is wanted from one case, or raises `Unusable`. Only one case is in memory at a time."""
    paths = list({path.resolve(): path for source in sources for path in case_folders(source)}.values())
    selection: Selection[Content] = Selection()
    opened: list[PastCase[Content]] = []
    kept: list[PastCase[Content]] = []
    for number, path in enumerate(paths):
        progress(number / len(paths), f"Reading case {number + 1} of {len(paths)}")
        try:
            opened.append(_past_case(path, extract))
        except Exception as error:  # One case must not keep a site from learning from the others.
            selection.left_out.append(LeftOut(str(path), explain(error)[0]))
    # Of two records of one procedure, prefer one that a user checked to a replay, and then the one changed last.
    for case in sorted(opened, key=lambda each: (not each.is_replayed, each.changed), reverse=True):
        if twin := next((each for each in kept if each.identity.is_same(case.identity)), None):
            selection.left_out.append(LeftOut(str(case.path), f"it is the same procedure as {twin.path.name}"))
        else:
            kept.append(case)
    for case in sorted(kept, key=lambda each: each.when):
        if history.is_withdrawn(case.identity):
            selection.left_out.append(LeftOut(str(case.path), WITHDRAWN))
        elif case.content is None:
            selection.left_out.append(LeftOut(str(case.path), case.cause))
            selection.empty.append(case.identity)
        else:
            selection.cases.append((case, case.content))
    selection.left_out.sort(key=lambda each: each.source)
    return selection


def nothing_usable(left_out: Sequence[LeftOut]) -> InputError:
    others = f" Others that were left out: {len(left_out) - 1}." if len(left_out) > 1 else ""
    return InputError(f"No case can be used. {left_out[0].sentence}{others}")
