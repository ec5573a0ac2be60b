"""A group of controls with a `.ui` file of its own, inside a step."""

from typing import Any, ClassVar

import slicer

from NeedleGuidanceLib.step import StepPanel


class Section:
    key: ClassVar[str]

    def __init__(self, step: StepPanel, before: Any) -> None:
        self.step, self.widget = step, slicer.util.loadUI(step.module.resourcePath(f"UI/{self.key}.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        layout = before.parentWidget().layout()
        layout.insertWidget(layout.indexOf(before), self.widget)
        self.setup()

    def setup(self) -> None:
        """Connect the widgets."""
