"""What Find and Train share: the case's finder, and the scene's folder of training cases."""

from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from needlekit.gui.widgets import choose_folder
from needlekit.localization.model import model_folder
from needlekit.scene.outputs import parameter_node


def finder(module: Any) -> Path | None:
    """None is the shipped one. Ask only when it is needed, since the case is slow to import."""
    folder = module.join_case().state.equipment.finder
    return Path(folder) if folder else None


def use_finder(module: Any, folder: Path | None) -> None:
    from needlekit.procedure.actions import SetEquipment

    module.join_case().do(SetEquipment({"finder": str(model_folder(folder)) if folder else ""}))


def cases_folder() -> Path | None:
    """Asks for one if none is chosen."""
    node = parameter_node(slicer.mrmlScene, "TrainFinder")
    if not node.GetParameter("cases") and (folder := choose_folder(_("Choose the folder of training cases"))):
        node.SetParameter("cases", str(folder))
        node.Modified()  # A wrapper's widgets hear of a change before its cache does.
    return Path(chosen) if (chosen := node.GetParameter("cases")) else None
