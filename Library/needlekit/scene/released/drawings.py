"""Segmentations and targets. The Follow tab moved their nodes with the gland, and a case leaves them where drawn."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from needlekit.anatomy.names import name_in_file
from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, transform_points
from needlekit.procedure.actions import AddTarget, Configure, RemoveTarget, SetSegmentation
from needlekit.procedure.case import moved_anatomy
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import NO_SCAN, DrawnTarget, Segmentation, new_id
from needlekit.procedure.targets import MAX_TARGETS, Target
from needlekit.scene.case_nodes import tag, tag_point
from needlekit.scene.case_segmentations import segments_of
from needlekit.scene.case_targets import is_point
from needlekit.scene.geometry import matrix_to_world, placed_indices, points_ras
from needlekit.scene.outputs import ROLE_ATTRIBUTE, remove_node
from needlekit.scene.released.tabs import Tabs
from needlekit.scene.segmentations import layers_by_id

CARRIER_ATTRIBUTE = "NeedleKit.GlandMotion"
SAME_POINT_MM = 1.0
SAME_TARGET_MM = 10.0
"""A target that now lies farther than this from a row's has only taken over its name."""


def _carrier(node: Any) -> Any:
    parent = node.GetParentTransformNode()
    return parent if parent and parent.GetAttribute(CARRIER_ATTRIBUTE) else None


def _shift(node: Any) -> Array:
    """How the node was moved with the gland, in the world."""
    if (carrier := _carrier(node)) is None or (to_world := matrix_to_world(carrier)) is None:
        return np.eye(4)
    return to_world @ slicer.util.arrayFromTransformMatrix(carrier) @ np.linalg.inv(to_world)


def _plain_name(name: str) -> str:
    """Without the number that told two of one name apart."""
    return re.sub(r" \(\d+\)$", "", name)


class Drawings:
    """It reads the nodes into the case, and changes none before `hand_over`."""

    def __init__(self, tabs: Tabs, procedure: Procedure, planning_id: str) -> None:
        self.tabs, self.procedure, self.planning_id = tabs, procedure, planning_id
        self.motion = tabs.follow.matrix("gland_motion")
        self.has_moved = not np.allclose(self.motion, np.eye(4))
        self.drawn_later: list[str] = []
        """The IDs of what was drawn after the gland had moved, and so not on the planning scan."""
        self.by_name: dict[str, str] = {}
        """The targets' IDs, by the names that the Holes tab gave them."""
        self.planned_id = ""
        """The Plan tab's target."""
        self._segmentations: dict[Any, str] = {}
        self._lists: dict[Any, dict[int, str]] = {}

    def _followed(self, node: Any) -> bool:
        """Whether it has moved just as the gland has since the planning scan."""
        return np.allclose(_shift(node), self.motion, atol=1e-4)

    def read_segmentations(self, nodes: list[Any]) -> None:
        ticked, settings = self.tabs.ticked, self.procedure.state.settings
        chosen, earlier = settings.tissues.chosen, set[str]()
        for number, node in enumerate(dict.fromkeys([*ticked, *nodes]), 1):
            segments, layers, is_used = segments_of(node), list(layers_by_id(node)), node in ticked
            names = [name_in_file(each.name, number, earlier) if is_used else each.name for each in segments]
            names = [
                own if (own := f"{each.name} of file {number}") in chosen else name
                for each, name in zip(segments, names, strict=True)
            ]
            earlier |= {*names}
            segments = tuple(replace(e, tissue=chosen.get(name)) for e, name in zip(segments, names, strict=True))
            key = self._segmentations[node] = new_id()
            if self._followed(node) or not is_used:
                layers = list(moved_anatomy(Anatomy(layers), np.linalg.inv(_shift(node))).layers)
            else:
                self.drawn_later.append(key)
            scan_id = self.planning_id if self._followed(node) else NO_SCAN
            self.procedure.do(
                SetSegmentation(Segmentation(key, node.GetName(), scan_id, segments, tuple(layers), is_used))
            )
        others = {name: tissue for name, tissue in chosen.items() if name not in earlier}
        self.procedure.do(Configure(replace(settings, tissues=replace(settings.tissues, chosen=others))))

    def read_targets(self) -> None:
        tabs, lesions = self.tabs, list(self.procedure.state.targets)
        holes_list, plan_list = tabs.holes.reference("targets"), tabs.plan.reference("targets")
        if not tabs.holes.flag("use_lesions", True):
            self.procedure.do(*(RemoveTarget(each.id) for each in lesions))
            lesions = []
        lists = [holes_list, plan_list, tabs.biopsy.reference("targets"), tabs.biopsy.output("cores")]
        for node in filter(None, dict.fromkeys(lists)):
            # A longer list than a case can take stays in the scene as it is.
            if len(self.procedure.state.targets) + len(placed_indices(node)) <= MAX_TARGETS:
                self._read_list(node, node in (holes_list, plan_list, lists[-1]))
        seen: Counter[str] = Counter()
        for key in [*(each.id for each in lesions), *self._lists.get(holes_list, {}).values()]:
            seen[name := self.procedure.state.target(key).target.name] += 1
            self.by_name[name if seen[name] == 1 else f"{name} ({seen[name]})"] = key
        planned = {plan_list.GetNthControlPointID(i): key for i, key in self._lists.get(plan_list, {}).items()}
        self.planned_id = planned.get(tabs.plan.text("target_id")) or next(reversed(planned.values()), "")

    def _read_list(self, node: Any, is_up_to_date: bool) -> None:
        """Biopsy's own list was not moved with the gland, so nothing tells on which scan it was placed."""
        biopsy, state = self.tabs.biopsy, self.procedure.state
        is_cores, aimed_at = node == biopsy.output("cores"), biopsy.reference("targets")
        lesion_names = {aimed_at.GetNthControlPointLabel(index) for index in placed_indices(aimed_at)}
        lesion_names |= {each.target.name for each in state.targets if each.target.shape}
        others = [each for each in state.targets if each.is_active and (is_cores or not each.target.shape)]
        keys = self._lists[node] = {}
        for index, point_ras in zip(placed_indices(node), points_ras(node), strict=True):
            name = node.GetNthControlPointLabel(index) or "Target"
            twins = (e for e in others if e.target.name == name and self._apart_mm(e, point_ras) < SAME_POINT_MM)
            if twin := next(twins, None):
                keys[index] = twin.id
                others.remove(twin)
                continue
            keys[index], scan_id = new_id(), NO_SCAN
            if self._followed(node):
                point_ras, scan_id = transform_points(np.linalg.inv(self.motion), point_ras), self.planning_id
            elif is_up_to_date:
                self.drawn_later.append(keys[index])
            target = Target(name, point_ras, id=keys[index], is_systematic=is_cores and name not in lesion_names)
            self.procedure.do(AddTarget(DrawnTarget(target, scan_id)))

    def _apart_mm(self, drawn: DrawnTarget, point_ras: Array) -> float:
        """From where it was drawn or from where the gland took it, whichever is nearer."""
        places_ras = np.array([drawn.target.centre_ras, transform_points(self.motion, drawn.target.centre_ras)])
        return float(np.linalg.norm(places_ras - point_ras, axis=1).min())

    def recorded_target(self, name: str, centre_ras: Array, scan_id: str) -> str:
        """The ID of a row's target. One that is gone comes back as a removed one."""
        alike = [e for e in self.procedure.state.targets if _plain_name(e.target.name) == _plain_name(name)]
        near = [each for each in alike if self._apart_mm(each, centre_ras) < SAME_TARGET_MM]
        if near:
            return min(near, key=lambda e: (round(self._apart_mm(e, centre_ras)), e.id != self.by_name.get(name))).id
        gone = DrawnTarget(Target(name, centre_ras, id=new_id()), scan_id, is_removed=True)
        self.procedure.do(AddTarget(gone))
        return gone.id

    def hand_over(self) -> Any:
        """Returns the one list of targets that is left. The binding fills it with the other lists' points."""
        state, case_id = self.procedure.state, self.procedure.id
        put_back = [node for node, key in self._segmentations.items() if key not in self.drawn_later]
        for node in [*put_back, *self._lists]:
            if carrier := _carrier(node):
                node.SetAndObserveTransformNodeID(carrier.GetTransformNodeID())
        for node, key in self._segmentations.items():
            tag(node, case_id, key)
        entry = self.tabs.plan.reference("entry")
        own = [node for node in self._lists if not node.GetAttribute(ROLE_ATTRIBUTE) and node != entry]
        for node in own[1:]:
            remove_node(node)
        for node in own[:1]:
            tag(node, case_id)
            for index, key in sorted(self._lists[node].items(), reverse=True):
                if is_point(state.target(key)):
                    tag_point(node, index, key)
                else:
                    node.RemoveNthControlPoint(index)
        return next(iter(own), None)
