"""A case's journal as text: a line that names the format, then a line for each entry."""

import base64
import io
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from needlekit import codec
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
from needlekit.planning.gun import Gun
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.tissues import Tissue, Tissues
from needlekit.procedure import actions, state
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import Accuracy, SeenNeedle
from needlekit.procedure.deviation import Sharing
from needlekit.procedure.frame import Frame
from needlekit.procedure.guides import GuideLine
from needlekit.procedure.record import Core, Insertion, Pathology
from needlekit.procedure.targets import Target
from needlekit.procedure.template import Template
from needlekit.registration.warp import Warp
from needlekit.volume import Volume

KIND, VERSION = "case", 1
READABLE_NUMBERS = 16
"""A larger array is compressed."""


@dataclass(frozen=True, eq=False)
class Entry:
    """Actions that happened together, and that are undone together."""

    time: str
    actions: tuple[actions.Action, ...]


STORED = {
    kind.__name__: kind
    for kind in (
        *(Entry, *actions.Action.__subclasses__()),
        *(state.Scan, state.Refusal, state.Link, state.Segment, state.Segmentation, state.DrawnTarget, state.Pose),
        *(state.Equipment, state.AimSettings, state.Mark, state.Watch, Patient, ScanRole, RoleHint, FieldOfView),
        *(Anatomy, LabelLayer, Volume, Role, Location, Target, Warp, Frame, Template, Gun, GuideLine),
        *(PlanSettings, Mechanics, Needle, EntryError, Tissues, Tissue, Prior, Sharing, Accuracy),
        *(Aim, SeenNeedle, Insertion, Core, Pathology),
    )
}
"""Their names and fields are the format. A field may be added if it has a default."""


def _keep(array: Array) -> Any:
    if array.size <= READABLE_NUMBERS and array.dtype == float:
        return array.tolist()
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return base64.b64encode(zlib.compress(file.getbuffer(), 1)).decode()


def _fetch(kept: Any) -> Array:
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(kept)))) if isinstance(kept, str) else np.array(kept)


def dump_value(value: Any) -> str:
    return codec.dumps(value, lambda kind: STORED[kind.__name__].__name__, _keep)


def load_value(text: str | bytes) -> Any:
    return codec.loads(text, STORED.__getitem__, _fetch)


def header_line(case_id: str) -> str:
    return json.dumps(json.loads(dump_versioned(KIND, VERSION, {"id": case_id}))) + "\n"


def entry_line(entry: Entry) -> str:
    return dump_value(entry) + "\n"


def parse_journal(text: bytes, source: str) -> tuple[str, list[Entry]]:
    """The case's ID and its entries. A last line with no end was cut off by a crash, and was never shown as done."""
    header, *lines = text.split(b"\n")
    case_id, entries = str(load_versioned(header, KIND, VERSION, source).get("id")), []
    for number, line in enumerate(lines[:-1], start=2):
        try:
            entries.append(load_value(line))
        except (ValueError, KeyError, TypeError, zlib.error) as error:
            raise InputError(f"{source} is damaged at line {number}, or was written by a newer NeedleKit.") from error
    return case_id, entries
