"""A case's journal as text: a line that names the format, then a line for each entry."""

import base64
import io
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from needlekit import codec
from needlekit.anatomy.body_surface import BodySurface
from needlekit.anatomy.roles import Role
from needlekit.anatomy.sectors import Location
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.deflection.priors import Prior
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.files import dump_versioned, load_versioned
from needlekit.intake.patients import Patient
from needlekit.intake.roles import RoleHint, ScanRole
from needlekit.planning.forecast.error_model import ErrorModel, Sharing
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideLine
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.site_model import LearnedError, Setup, SiteModel
from needlekit.planning.tissues import Tissue, Tissues
from needlekit.procedure import actions, state
from needlekit.procedure.aiming import Aim
from needlekit.procedure.angled import AngledGuide, Dial
from needlekit.procedure.case import Accuracy, SeenNeedle
from needlekit.procedure.frame import Frame
from needlekit.procedure.record import Core, Insertion, Pathology
from needlekit.procedure.targets import Target
from needlekit.procedure.template import Template
from needlekit.registration.warp import Warp
from needlekit.reuse import reusing
from needlekit.volume import Volume

KIND, VERSION = "case", 1


@dataclass(frozen=True, eq=False)
class Entry:
    """Actions that happened together, and that are undone together."""

    time: str
    actions: tuple[actions.Action, ...]

    @cached_property
    def line(self) -> str:
        return dump_value(self) + "\n"

    @property
    def lasting_edits(self) -> set[str]:
        """The IDs of the segmentations that this entry sets, if it cannot be undone."""
        edits = (each.segmentation.id for each in self.actions if isinstance(each, actions.SetSegmentation))
        return set() if self.actions[0].undoing else set(edits)

    def written_as(self, line: str) -> "Entry":
        vars(self)["line"] = line
        return self

    def without_outlines(self, segmentation_ids: set[str]) -> "Entry":
        """The entry without the voxels of outlines that a later edit replaced.

        They stay in its line of text. A case with many edits would otherwise fill the memory.
        """
        kept = (
            actions.SetSegmentation(replace(each.segmentation, layers=()))
            if isinstance(each, actions.SetSegmentation) and each.segmentation.id in segmentation_ids
            else each
            for each in self.actions
        )
        return Entry(self.time, tuple(kept)).written_as(self.line)


_CLASSES: list[type] = [Entry, *actions.Action.__subclasses__(), actions.ChooseDrawnOn]
_CLASSES += [state.Scan, state.Refusal, state.Link, state.Segment, state.Segmentation, state.DrawnTarget, state.Pose]
_CLASSES += [state.Equipment, state.AimSettings, state.Mark, state.Watch, Patient, ScanRole, RoleHint, FieldOfView]
_CLASSES += [Anatomy, LabelLayer, Volume, Role, Location, Target, Warp, Frame, Template, Gun, GuideLine]
_CLASSES += [PlanSettings, Mechanics, Needle, EntryError, Tissues, Tissue, Prior, Sharing, Accuracy]
_CLASSES += [SiteModel, LearnedError, Setup, ErrorModel]
_CLASSES += [AngledGuide, Dial, state.ScannedSkin, BodySurface]
_CLASSES += [Aim, SeenNeedle, Insertion, Core, Pathology]
STORED = {kind.__name__: kind for kind in _CLASSES}
"""The classes that a journal may hold. Their names and fields are the format, so a new field needs a default."""


def _keep(array: Array) -> Any:
    return array.tolist() if codec.is_small(array) else _compressed(array)


@reusing(32)
def _compressed(array: Array) -> str:
    """An array as text. It is remembered, since an edit leaves a segmentation's other layers as they were."""
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return base64.b64encode(zlib.compress(file.getbuffer(), 1)).decode()


def _fetch(kept: Any) -> Array:
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(kept)))) if isinstance(kept, str) else np.array(kept)


def dump_value(value: Any) -> str:
    return codec.dumps(value, lambda kind: STORED[kind.__name__].__name__, _keep)


def load_value(text: str | bytes) -> Any:
    """Whatever is wrong with the text raises a `ValueError`."""
    try:
        return codec.loads(text, STORED.__getitem__, _fetch)
    except (LookupError, TypeError, AttributeError, EOFError, zlib.error) as error:
        raise ValueError("This is not a value that NeedleKit stored.") from error


def header_line(case_id: str) -> str:
    return json.dumps(json.loads(dump_versioned(KIND, VERSION, {"id": case_id}))) + "\n"


def entry_line(entry: Entry) -> str:
    return entry.line


def parse_journal(text: bytes, source: str) -> tuple[str, list[Entry]]:
    """The case's ID and its entries. A last line with no end was cut off by a crash, and was never shown as done."""
    header, _, lines = text.partition(b"\n")
    if b"\n" not in lines:
        raise InputError(f"{source} is cut off before its first entry, so it holds nothing of a case.")
    return str(load_versioned(header, KIND, VERSION, source).get("id")), parse_entries(lines, source)


def parse_entries(text: bytes, source: str, first_number: int = 2) -> list[Entry]:
    """Read from the end, so that outlines which a later edit replaced are never unpacked."""
    entries: list[Entry] = []
    replaced: set[str] = set()
    for number, line in reversed(list(enumerate(text.split(b"\n")[:-1], first_number))):
        try:
            entry = load_value(_without_outlines(line, replaced)).written_as(line.decode() + "\n")
            replaced |= entry.lasting_edits
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{source} is damaged at line {number}, or was written by a newer NeedleKit.") from error
        entries.append(entry)
    return entries[::-1]


def _without_outlines(line: bytes, segmentation_ids: set[str]) -> bytes:
    if not segmentation_ids or b"SetSegmentation" not in line:
        return line
    entry = json.loads(line)
    for action in entry["actions"]["value"]:
        if action[codec.TAG] == "SetSegmentation" and action["segmentation"]["id"] in segmentation_ids:
            action["segmentation"]["layers"]["value"] = []
    return json.dumps(entry).encode()


def undone_entries(journal: Iterable[Entry]) -> set[int]:
    undos = (each for entry in journal for each in entry.actions if isinstance(each, actions.Undo))
    return {number for undo in undos for number in undo.entries}


def replayed(journal: list[Entry]) -> state.State:
    reached, undone = state.State(), undone_entries(journal)
    for number, entry in enumerate(journal):
        for action in () if number in undone else entry.actions:
            reached = action.apply(reached, entry.time)
    return reached
