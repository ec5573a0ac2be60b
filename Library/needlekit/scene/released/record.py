"""The Follow tab's record, its marked needle, and the scans. It knew scans and targets by name alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.files import load_versioned
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.planning.lines import GuideLine
from needlekit.procedure.actions import ScanArrived, ScanRefused
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.guides import Guide
from needlekit.procedure.owner import Procedure
from needlekit.procedure.record import Insertion
from needlekit.procedure.state import NO_SCAN, Equipment, Mark, Refusal, Scan, new_id
from needlekit.procedure.template import PlacedTemplate
from needlekit.scene.case_nodes import REFUSED
from needlekit.scene.geometry import points_ras
from needlekit.scene.released.tabs import Tab
from needlekit.scene.scans import read_node, series_of

UNKNOWN_SHIFT = ("shift is not known", "planning scan has changed")
"""Words of the notes that the tab left on a scan."""


@dataclass(frozen=True, eq=False)
class Row:
    insertion: Insertion
    """With no scan and no target yet."""
    scan: str
    target: str
    target_ras: Array
    core_taken: bool


def read_rows(follow: Tab, equipment: Equipment) -> list[Row]:
    text = follow.text("record")
    stored = load_versioned(text, "insertions", 1, "The record of needles")["insertions"] if text else []
    return [_row(each, equipment) for each in stored]


def _with_arrays(content: dict[str, Any]) -> dict[str, Any]:
    return {key: np.array(value, float) if key.endswith("_ras") else value for key, value in content.items()}


def _row(content: dict[str, Any], equipment: Equipment) -> Row:
    """The record had one gun, that of the Template tab."""
    row = _with_arrays(content)
    needle, planned = SeenNeedle(**_with_arrays(row["needle"])), None
    if row["planned"]:
        planned = _aim(row["planned"], _line(row, row["planned"]["hole"], needle, equipment))
    insertion = Insertion(
        new_id(),
        NO_SCAN,
        needle,
        _line(row, needle.hole, needle, equipment),
        "",
        row["target_ras"],
        equipment.gun,
        planned,
        row["planned_tip_ras"] if planned else None,
        row["chance_if_fired"],
    )
    return Row(insertion, row["scan"], row["target"], row["target_ras"], row["core_taken"])


def _aim(content: dict[str, Any], line: GuideLine) -> Aim:
    return Aim(line, **{name: value for name, value in content.items() if name != "hole"})


def _line(row: dict[str, Any], hole: str, needle: SeenNeedle, equipment: Equipment) -> GuideLine:
    """Of a template that was replaced since, only the direction and the depth are known."""
    template, tip_ras = equipment.template, needle.path_ras[-1]
    if row["template"] == template.name and {hole, needle.hole} <= set(template.labels):
        placed = PlacedTemplate(template, row["frame_to_ras"])
        if abs(placed.line(needle.hole).depth_mm(tip_ras) - row["depth_mm"]) < 0.01:
            return placed.line(hole)
    inward = row["frame_to_ras"][:3, 2]
    return GuideLine(hole, tip_ras - row["depth_mm"] * inward, inward, 0.0)


class ScanInHand:
    """What the tab had found in the scan in hand."""

    def __init__(self, follow: Tab) -> None:
        text, self._follow = follow.text("sight"), follow
        self._found = load_versioned(text, "sight", 1, "The scan's findings")["sight"] if text else {}
        self.stage = follow.text("stage")
        self.waiting_motion = _with_arrays(self._found["motion"]) if self._found.get("motion") else None

    def plans(self, guide: Guide) -> dict[str, Aim]:
        """By the target's name."""
        stored = self._found.get("plans", {}).items()
        return {name: _aim(aim, guide.line(aim["hole"])) for name, aim in stored if aim and aim["hole"] in guide.labels}

    @property
    def is_settled(self) -> bool:
        """Whether the targets lay where they were found, or accepted, to lie in this scan."""
        is_unknown = any(words in self._found.get("notes", "") for words in UNKNOWN_SHIFT)
        return bool(self._found.get("is_searched") or self.stage) and not (is_unknown or self.waiting_motion)

    def mark(self, inward: Array) -> Mark | None:
        """The finder's curve, unless the user had moved an end. None if the scan was never looked at."""
        found, ends_ras = self._found, points_ras(self._follow.output("Needle"))
        if len(ends_ras) != 2:
            return Mark() if found.get("is_searched") else None
        ends_ras = ends_ras if (ends_ras[1] - ends_ras[0]) @ inward >= 0 else ends_ras[::-1].copy()
        path_ras = np.array(found.get("path_ras") or np.full((2, 3), np.nan))
        kept_shaft, kept_tip = np.isclose(path_ras[[0, -1]], ends_ras, atol=1e-3).all(axis=1).tolist()
        tip_outside, count = kept_tip and found["tip_outside"], found.get("needles", 0)
        if kept_shaft and kept_tip:
            return Mark(path_ras, count, found["is_sure"], tip_outside)
        return Mark(ends_ras, count, tip_outside=tip_outside, is_by_hand=True)


def volumes_of_rows(rows: list[Row], volumes: list[Any], in_hand: Any, stage: str) -> list[Any]:
    """Each row's volume, or None where it is gone or cannot be told from another of its name."""
    matched: list[Any] = [None] * len(rows)
    is_in_record = bool(rows) and stage in ("accepted", "fired")
    if is_in_record:
        matched[-1] = in_hand
    free = [node for node in volumes if not (stage and node == in_hand)]
    for name in {row.scan for row in rows}:
        places = [place for place, row in enumerate(rows[: len(rows) - is_in_record]) if row.scan == name]
        named = [node for node in free if node.GetName() == name]
        # One volume for several rows was updated in place, or marked again: it is the last row's.
        if len(named) == len(places) or len(named) == 1:
            for place, node in zip(reversed(places), reversed(named), strict=False):
                matched[place] = node
    return matched


def patient_of(node: Any) -> Patient:
    series = series_of(node)
    return Patient(series.patient_id, series.patient_name, series.birth_date)


class Arrivals:
    """Takes volumes into the case, each in the role that it had."""

    def __init__(self, procedure: Procedure, patient: Patient) -> None:
        self.procedure, self.patient = procedure, patient
        self.ids: dict[Any, str] = {}
        """By node."""

    def is_own(self, node: Any) -> bool:
        return not any(map(patient_of(node).differs_from, (self.patient, self.procedure.state.patient)))

    def take(self, node: Any, role: ScanRole | None, name: str = "") -> str:
        """With no role, it is guessed. Another patient's is left out, and withholds advice if it was in use."""
        if not self.is_own(node):
            self.ids[node] = REFUSED
            self.procedure.do(*[ScanRefused(Refusal(node.GetName(), ""))] * (role not in (None, ScanRole.OTHER)))
            return NO_SCAN
        try:
            (series, volume), problem = read_node(node), ""
        except InputError as error:
            series, volume, problem = series_of(node), None, str(error)
        scan = Scan(
            new_id(),
            name or node.GetName(),
            role or ScanRole.OTHER,
            FieldOfView.of(volume) if volume else None,
            problem,
            hinted_scan_role(series),
            role_is_guessed=role is None,
            number=series.number,
            key="" if node in self.ids else series.key,
            acquired=series.acquired or series.study_date,
            frame_of_reference=series.frame_of_reference_uid,
        )
        self.procedure.do(ScanArrived(scan, self.patient.completed_by(patient_of(node))))
        if volume:
            self.procedure.hold_voxels(scan.id, volume.voxels.copy())
        self.ids.setdefault(node, scan.id)
        return scan.id

    def take_missing(self, name: str) -> str:
        scan = Scan(new_id(), name, ScanRole.NEEDLE, None, role_is_guessed=False)
        self.procedure.do(ScanArrived(replace(scan, problem=scan.lack_of_voxels), self.patient))
        return scan.id
