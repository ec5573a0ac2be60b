"""Likely inputs are offered once, so that the user can choose none, and a saved scene remembers that."""

from collections.abc import Sequence
from typing import Any

ROLE = "Offered"


def offer_once(owner: Any, nodes: Sequence[Any], present: Any) -> Any:
    """The node that is already chosen, or else the last of these that the parameter node `owner` has not offered."""
    fresh = [node for node in nodes if not owner.HasNodeReferenceID(ROLE, node.GetID())]
    for node in fresh:
        owner.AddNodeReferenceID(ROLE, node.GetID())
    return present or (fresh[-1] if fresh else None)
