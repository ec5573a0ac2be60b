"""The labels of the cores' jars."""

from needlekit.procedure.actions import Action, LabelJar
from needlekit.procedure.state import State
from needlekit.procedure.view import target_names


def jar_label(number: int | str, target_name: str) -> str:
    return f"{number} {target_name}"


def relabel_moved_cores(before: State, state: State) -> list[Action]:
    """A core whose needle was given to another target takes that name. A label that the user typed stays."""
    earlier, actions = {core.id: core for core in before.cores}, list[Action]()
    for core in state.cores:
        if (old := earlier.get(core.id)) and old.target_id != core.target_id:
            number = core.jar.partition(" ")[0]
            if core.jar == jar_label(number, target_names(before)[old.target_id]):
                actions.append(LabelJar(core.id, jar_label(number, target_names(state)[core.target_id])))
    return actions
