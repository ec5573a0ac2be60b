"""Opens the scenes of format version 1, in which each tab kept its own part of the case."""

from typing import Any

from needlekit.procedure.owner import Procedure


def released_case(scene: Any, added: list[Any]) -> Procedure | None:
    return None
