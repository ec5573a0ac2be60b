"""The scenes that 68797d0 saved, opened in the application."""

import json
from pathlib import Path

import numpy as np
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.session import session
from needlekit.procedure.placed_guide import pose_of
from needlekit.procedure.printing.tables import needle_rows
from needlekit.scene.geometry import points_ras

FILES = Path(__file__).resolve().parents[3] / "Testing" / "released" / "files"


class ReleasedScenesTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Bending"

    def setUp(self):
        if not FILES.is_dir():
            self.skipTest("the released scenes are only in the repository")
        super().setUp()
        self.session = session()
        self.expected = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))

    def load(self, name):
        slicer.util.loadScene(str(FILES / name))
        self.settle()
        self.session.synchronize()

    def assert_is(self, name):
        state, expected, targets = self.session.state, self.expected[name], self.session.today.targets
        rows = [{key: str(row[key]) for key in expected["record"][0]} for row in needle_rows(state)]
        self.assertEqual(rows, expected["record"])
        self.assertEqual([(e.name, e.hole) for e in targets], [(e["name"], e["own_hole"]) for e in expected["targets"]])
        np.testing.assert_allclose([e.centre_ras for e in targets], [e["ras"] for e in expected["targets"]], atol=1e-3)
        np.testing.assert_allclose(pose_of(state).frame_to_ras, expected["frame_to_ras"], atol=1e-6)
        self.assertEqual(state.scans[-1].name, expected["marked_needle"]["scan"])
        path_ras = state.marks[state.scans[-1].id].path_ras
        np.testing.assert_allclose(path_ras[[0, -1]], expected["marked_needle"]["ends_ras"], atol=1e-3)
        self.assertEqual((len(state.segmentations), state.patient.id), (1, "PRACTICE"))
        self.assertTrue(all(self.session.procedure.has_voxels(scan.id) for scan in state.scans))

    def test_a_procedure_opens_saves_and_reopens(self):
        for name in ("procedure.mrb", "procedure-site.mrb"):
            slicer.mrmlScene.Clear()
            self.load(name)
            self.assertEqual(self.session.notice, "")
            self.assert_is(name)
            case_id = self.session.procedure.id
            self.save_and_reopen()
            self.assertEqual((self.session.procedure.id, self.session.notice), (case_id, ""))
            self.assert_is(name)

    def test_a_desk_scene_opens_saves_and_reopens(self):
        self.load("results.mrb")
        for step in (self.save_and_reopen, self.settle):
            state, expected = self.session.state, self.expected["results.mrb"]
            self.assertEqual((state.scans, state.clinical["psa"], state.settings.samples), ((), "6,5", 300))
            points = [each.centre_ras for each in self.session.today.targets if not each.shape]
            np.testing.assert_allclose(points, expected["Plan"]["points_ras"]["Cores"], atol=1e-3)
            np.testing.assert_allclose(points_ras(self.session.binding.targets.node), points[:1], atol=1e-3)
            self.assertEqual(self.panel.parameters.extend_mm, expected["Bending"]["settings"]["extend_mm"])
            step()

    def test_one_that_is_added_leaves_the_open_procedure_alone(self):
        self.load("procedure-site.mrb")
        procedure, pose = self.session.procedure, self.session.binding.pose_node
        for name in ("procedure.mrb", "results.mrb"):
            self.load(name)
            self.assertIs(self.session.procedure, procedure)
            self.assertIn("not opened", self.session.notice)
            self.assertEqual((self.session.binding.pose_node, len(procedure.state.scans)), (pose, 2))
            self.assert_is("procedure-site.mrb")
