"""What each tab kept in its parameter node."""

from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.scene.outputs import ROLE_PREFIX, VERSION_ATTRIBUTE

KEYS = ("Tissues", "Plan", "Biopsy", "Template", "Holes", "Follow")
"""The tabs that held a part of the case."""


class Tab:
    """One that was never opened has no node, and gives each default."""

    def __init__(self, scene: Any, key: str) -> None:
        node = scene.GetSingletonNode(f"NeedleKit{key}", "vtkMRMLScriptedModuleNode")
        self.key, self.node = key, node if node and node.GetAttribute(VERSION_ATTRIBUTE) == "1" else None

    def __bool__(self) -> bool:
        return self.node is not None

    def text(self, name: str, default: str = "") -> str:
        return (self.node and self.node.GetParameter(name)) or default

    def flag(self, name: str, default: bool = False) -> bool:
        return self.text(name, str(default)) == "True"

    def number(self, name: str, default: float = 0.0) -> float:
        try:
            return float(self.text(name, str(default)))
        except ValueError as error:
            raise InputError(f"The {self.key} tab's {name} in this scene is not a number.") from error

    def items(self, name: str) -> list[str]:
        """The names under which a list's items are kept."""
        return [f"{name}.{index}" for index in range(int(self.number(f"{name}.len")))]

    def matrix(self, name: str) -> Array:
        return np.reshape([self.number(each) for each in self.items(name)] or np.eye(4), (4, 4))

    def reference(self, role: str) -> Any:
        return self.node and self.node.GetNodeReference(role)

    def output(self, role: str) -> Any:
        return self.reference(ROLE_PREFIX + role)

    def forget(self, *names: str) -> None:
        """With a list's items. The node is then no longer of version 1."""
        if self.node:
            for stored in self.node.GetParameterNames():
                if stored.partition(".")[0] in names:
                    self.node.UnsetParameter(stored)
                    self.node.RemoveNodeReferenceIDs(stored)
            self.node.RemoveAttribute(VERSION_ATTRIBUTE)


class Tabs:
    def __init__(self, scene: Any) -> None:
        self.all = [Tab(scene, key) for key in KEYS]
        self.tissues, self.plan, self.biopsy, self.template, self.holes, self.follow = self.all
        self.finder = Tab(scene, "FindNeedle")

    @property
    def ticked(self) -> list[Any]:
        return [*filter(None, map(self.tissues.reference, self.tissues.items("segmentations")))]
