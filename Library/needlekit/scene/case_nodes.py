"""Which node stands for which thing of a case."""

from typing import Any

CASE_ATTRIBUTE, THING_ATTRIBUTE = "NeedleKit.Case", "NeedleKit.Id"
REFUSED = "refused"
"""In place of a scan's ID, on a volume of another patient."""


def tag(node: Any, case_id: str | None, thing_id: str | None = None) -> None:
    node.SetAttribute(CASE_ATTRIBUTE, case_id)
    node.SetAttribute(THING_ATTRIBUTE, thing_id)


def case_of_node(node: Any) -> str:
    return node.GetAttribute(CASE_ATTRIBUTE) or ""


def thing_of_node(node: Any, case_id: str) -> str:
    """Nothing for a node that is not this case's."""
    return (node.GetAttribute(THING_ATTRIBUTE) or "") if node and case_of_node(node) == case_id else ""


def nodes_by_thing(nodes: list[Any], case_id: str) -> dict[str, Any]:
    """A copy of a node has its original's attributes, and loses them here."""
    found: dict[str, Any] = {}
    for node in nodes:
        if (
            (thing_id := thing_of_node(node, case_id))
            and thing_id != REFUSED
            and found.setdefault(thing_id, node) != node
        ):
            tag(node, None)
    return found


def tag_point(markups: Any, index: int, target_id: str) -> None:
    """A control point's own ID cannot be set. This field is saved with it, and Slicer leaves it alone."""
    markups.SetNthControlPointAssociatedNodeID(index, target_id)


def target_of_point(markups: Any, index: int) -> str:
    return markups.GetNthControlPointAssociatedNodeID(index)


def point_of_target(markups: Any, target_id: str) -> int:
    """Its index, or -1."""
    indices = range(markups.GetNumberOfControlPoints())
    return next((index for index in indices if target_of_point(markups, index) == target_id), -1)
