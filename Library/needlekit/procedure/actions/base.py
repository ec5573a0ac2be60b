from dataclasses import dataclass
from typing import ClassVar

from needlekit.procedure.state import State


class Action:
    """A change of a case. Its class name and fields are stored in journals, so changing either needs a migration."""

    undoing: ClassVar[str] = ""
    """What the user undoes, such as "the core". Empty if it cannot be undone."""
    follows_closing: ClassVar[bool] = False
    """Whether a closed case takes it."""

    def apply(self, state: State, time: str) -> State:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Undo(Action):
    """Takes entries back. They stay in the journal, and no longer count. `Procedure` carries it out."""

    entries: tuple[int, ...]
    follows_closing = True

    def apply(self, state: State, time: str) -> State:
        return state
