"""A case in a saved scene. The scene holds the journal, and its volumes hold the scans."""

import base64
import zlib
from typing import Any

from needlekit.case_folders import stored_cases
from needlekit.errors import InputError
from needlekit.procedure.journal import parse_journal
from needlekit.procedure.owner import Procedure
from needlekit.scene.case_binding import KEY
from needlekit.scene.case_nodes import case_of_node
from needlekit.scene.outputs import parameter_node, remove_node

JOURNAL_PARAMETER = "journal"


def store_in_scene(scene: Any, procedure: Procedure | None) -> None:
    """Only while the scene is being saved."""
    text = base64.b64encode(zlib.compress(procedure.text.encode(), 1)).decode() if procedure else ""
    parameter_node(scene, KEY).SetParameter(JOURNAL_PARAMETER, text)


def case_in_scene(scene: Any) -> Procedure | None:
    """That of a scene which has just been loaded."""
    if not (text := parameter_node(scene, KEY).GetParameter(JOURNAL_PARAMETER)):
        return None
    store_in_scene(scene, None)
    try:
        journal = zlib.decompress(base64.b64decode(text))
    except (ValueError, zlib.error) as error:
        raise InputError("The case in this scene is damaged.") from error
    return Procedure(*parse_journal(journal, "The case in this scene"))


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
