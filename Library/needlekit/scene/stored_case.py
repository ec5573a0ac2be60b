"""A case in a saved scene. The scene holds the journal, and its volumes hold the scans."""

from typing import Any

import slicer

from needlekit.case_folders import stored_cases
from needlekit.errors import InputError
from needlekit.procedure.journal import entry_line, header_line, parse_journal
from needlekit.procedure.owner import Procedure
from needlekit.scene.case_binding import KEY
from needlekit.scene.case_nodes import case_of_node
from needlekit.scene.outputs import parameter_node, remove_node

JOURNAL_PARAMETER = "journal"


def _stored_lines(node: Any) -> int:
    return int(node.GetParameter(f"{JOURNAL_PARAMETER}.len") or 0)


def store_in_scene(scene: Any, procedure: Procedure | None) -> None:
    """Copy the journal's new lines into the scene.

    This follows every change, since Slicer gives no notice of saving.
    """
    node = parameter_node(scene, KEY)
    lines = [header_line(procedure.id), *map(entry_line, procedure.journal)] if procedure else []
    stored = _stored_lines(node)
    is_start = 0 < stored <= len(lines) and all(
        node.GetParameter(f"{JOURNAL_PARAMETER}.{number}") == lines[number] for number in (0, stored - 1)
    )
    with slicer.util.NodeModify(node):
        for number in range(len(lines), stored):
            node.UnsetParameter(f"{JOURNAL_PARAMETER}.{number}")
        for number in range(stored if is_start else 0, len(lines)):
            node.SetParameter(f"{JOURNAL_PARAMETER}.{number}", lines[number])
        node.SetParameter(f"{JOURNAL_PARAMETER}.len", str(len(lines)))


def case_in_scene(scene: Any) -> Procedure | None:
    """The case that a newly loaded scene holds, if any."""
    node = parameter_node(scene, KEY)
    text = "".join(node.GetParameter(f"{JOURNAL_PARAMETER}.{number}") for number in range(_stored_lines(node)))
    store_in_scene(scene, None)
    return Procedure(*parse_journal(text.encode(), "The case in this scene")) if text else None


def with_later_work(scene: Any, saved: Procedure) -> Procedure:
    """The case's own folder, if this computer has it and it has all that the scene does."""
    times = [entry.time for entry in saved.journal]
    for path in (each for each in stored_cases() if saved.id in each.name):
        try:
            stored = Procedure.open(path)
        except InputError:
            continue
        if [entry.time for entry in stored.journal[: len(times)]] == times:
            if len(stored.journal) > len(times):
                # They may be out of date, and are made again from the case.
                for node in [each for each in scene.GetNodes() if case_of_node(each) == saved.id]:
                    if not node.IsA("vtkMRMLVolumeNode"):
                        remove_node(node)
            return stored
    return saved
