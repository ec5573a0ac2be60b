"""Asks the user for a few clicks in the views."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from needlekit.arrays import Array
from needlekit.gui.widgets import start_placing
from needlekit.scene.geometry import points_ras
from needlekit.scene.outputs import ROLE_ATTRIBUTE, remove_node


class Picker:
    def __init__(self, acting: Callable[[Callable[..., Any]], Callable[..., None]]) -> None:
        """`acting` wraps what is done with the points, so that its errors are shown."""
        self.instruction = ""
        """What the user is being asked to click, or nothing."""
        self.node: Any = None
        self._acting = acting
        self._observed: list[tuple[Any, int]] = []

    def pick(self, instruction: str, count: int, use: Callable[[Array], Any]) -> None:
        """Nothing happens if the user leaves the placing mode first."""
        self.cancel()
        node = self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Clicks")
        node.SetAttribute(ROLE_ATTRIBUTE, "Clicks")
        node.SetSaveWithScene(False)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        self.instruction, interaction = instruction, slicer.app.applicationLogic().GetInteractionNode()
        start_placing(node, keep_placing=True)

        def check() -> None:
            is_placing = interaction.GetCurrentInteractionMode() == interaction.Place
            if node is self.node and (len(clicked := points_ras(node)) >= count or not is_placing):
                self.cancel()
                self._acting(lambda: use(clicked[:count]) if len(clicked) >= count else None)()

        # Later, since the node cannot be removed while Slicer is still placing its point.
        for source, event in (
            (node, node.PointPositionDefinedEvent),
            (interaction, interaction.InteractionModeChangedEvent),
        ):
            self._observed.append((source, source.AddObserver(event, lambda *_event: qt.QTimer.singleShot(0, check))))

    def cancel(self) -> None:
        while self._observed:
            source, observer = self._observed.pop()
            source.RemoveObserver(observer)
        if node := self.node:
            self.node, self.instruction = None, ""
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
            remove_node(node)
