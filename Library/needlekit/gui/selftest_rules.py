"""The self-tests that every panel with a button and an answer must pass."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import ctk
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.worker import WORKERS

PATIENT = "Doe^Jane"


def node_ids() -> set[str]:
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


class PanelRules(PanelTest):
    """A subclass names its panel and its button, and fills in `add_inputs`."""

    button_name: ClassVar[str]

    def add_inputs(self) -> Sequence[Any]:
        """Add a small case to the scene. Returns its nodes, first one that the answer cannot do without."""
        raise NotImplementedError

    def answer(self) -> str:
        label = self.ui.answerLabel
        return label.text if label.isVisibleTo(self.panel.widget) else ""

    def is_busy(self) -> bool:
        return self.panel.is_running

    def start(self) -> None:
        self.click(getattr(self.ui, self.button_name), wait=False)

    def run_to_the_end(self) -> None:
        self.start()
        self.wait_until(lambda: not self.is_busy())
        self.assertTrue(self.answer(), self.panel.error)

    def assert_no_answer(self) -> None:
        self.wait_until(lambda: not self.is_busy() and not any(worker.is_busy for worker in WORKERS.values()))
        self.assertEqual(self.answer(), "")

    def test_an_empty_panel_explains_itself(self) -> None:
        self.assert_every_control_has_a_tooltip()
        self.assertNotIn("styleSheet", Path(self.panel.ui_path()).read_text(encoding="utf-8"))
        for section in self.panel.widget.findChildren(ctk.ctkCollapsibleButton):
            self.assertTrue(section.collapsed or section.objectName not in ("expertSection", "advancedSection"))
        self.assertGreater(self.ui.answerLabel.font.pointSize(), self.panel.widget.font.pointSize())
        self.assertEqual(self.answer(), "")

    def test_the_answer_is_reused_saved_kept_from_the_log_and_gone_with_its_input(self) -> None:
        button, log = getattr(self.ui, self.button_name), slicer.app.errorLogModel()
        was_enabled, lacking = button.enabled, button.text
        log.clear()
        needed, *others = self.add_inputs()
        for node in (needed, *others):
            node.SetName(f"{node.GetName()} {PATIENT}")
        self.run_to_the_end()
        self.assertFalse(was_enabled)
        self.assertNotEqual(button.text, lacking)

        hierarchy, outputs = slicer.mrmlScene.GetSubjectHierarchyNode(), self.panel.outputs
        items = filter(None, (hierarchy.GetItemByDataNode(outputs.get(role)) for role in outputs.roles()))
        folders = {hierarchy.GetItemName(hierarchy.GetItemParent(item)) for item in items}
        self.assertLessEqual(folders, {f"NeedleKit {self.panel.title}"})
        answer, roles, before = self.answer(), set(outputs.roles()), node_ids()
        self.run_to_the_end()
        self.assertEqual((self.answer(), node_ids()), (answer, before))
        self.assertNotIn(PATIENT, "".join(map(log.logEntryDescription, range(log.logEntryCount()))))

        name = needed.GetName()
        self.save_and_reopen()
        self.wait_until(lambda: not self.is_busy())
        self.assertEqual((self.answer(), set(self.panel.outputs.roles())), (answer, roles))
        slicer.mrmlScene.RemoveNode(slicer.mrmlScene.GetFirstNodeByName(name))
        self.assert_no_answer()

    def test_a_run_that_is_broken_off_leaves_no_answer_and_the_next_one_works(self) -> None:
        self.add_inputs()
        self.start()
        slicer.mrmlScene.Clear()
        self.assert_no_answer()

        needed, *others = self.add_inputs()
        self.start()
        slicer.mrmlScene.RemoveNode(needed)
        self.assert_no_answer()
        self.assertTrue(all(node.GetScene() for node in others))

        slicer.mrmlScene.Clear()
        self.add_inputs()
        self.start()
        for worker in WORKERS.values():
            if worker.is_busy and worker.pid:
                os.kill(worker.pid, signal.SIGTERM)
        self.wait_until(lambda: not self.is_busy())
        self.run_to_the_end()
