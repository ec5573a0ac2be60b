"""A scene that 68797d0 saved opens whole. See Testing/released/files/README.md."""

import json
import unittest
from pathlib import Path

import numpy as np
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.scene.geometry import points_ras

FILES = Path(__file__).resolve().parents[3] / "Testing" / "released" / "files"
MODULES = {
    "Plan": "NeedlePlanning",
    "Biopsy": "NeedlePlanning",
    "Bending": "NeedlePlanning",
    "FindNeedle": "NeedleLocalization",
    "Probing": "ProbingAnalysis",
}


@unittest.skipUnless(FILES.is_dir(), "the released files are not installed with the extension")
class ReleasedSceneTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Plan"

    def setUp(self):
        super().setUp()
        self.expected = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))["results.mrb"]
        slicer.util.loadScene(str(FILES / "results.mrb"))
        self.settle()

    def open(self, key):
        self.panel = slicer.util.getModuleWidget(MODULES[key]).show(key)
        self.wait_until(lambda: not self.panel.is_running)
        return self.panel

    def test_each_panel_has_its_inputs_settings_and_results(self):
        for key, expected in self.expected.items():
            with self.subTest(key):
                panel = self.open(key)
                value = panel.parameters.getValue
                self.assertEqual(panel.error, "")
                self.assertEqual({name: value(name) for name in expected["settings"]}, expected["settings"])
                self.assertEqual({name: value(name).GetName() for name in expected["inputs"]}, expected["inputs"])
                self.assertLessEqual(set(expected["results"]), set(panel.outputs.roles()))
                for name, points in expected["points_ras"].items():
                    node = slicer.util.getFirstNodeByClassByName("vtkMRMLMarkupsNode", name)
                    np.testing.assert_allclose(points_ras(node), points, atol=2e-3, err_msg=name)
                self.assertEqual(panel.ui.answerLabel.text, expected["texts"]["answer"])

    def test_the_plan_still_follows_its_entry_through_the_saved_segments(self):
        plan, shift_mm = self.open("Plan"), np.array([5.0, 0, 0])  # The entry stays in the skin.
        entry, path = plan.parameters.entry, plan.outputs.get("path")
        start_ras = slicer.util.arrayFromModelPoints(path)[0].copy()
        entry.SetNthControlPointPositionWorld(0, points_ras(entry)[0] + shift_mm)
        self.wait_until(lambda: not plan.is_running)
        np.testing.assert_allclose(slicer.util.arrayFromModelPoints(path)[0], start_ras + shift_mm, atol=0.5)
        self.assertEqual([plan.ui.layersTable.item(row, 0).text() for row in (0, 1)], ["Skin", "Fat"])
