import contextlib
import os
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from needlekit.arrays import transform_points, unit
from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_rules import PanelRules
from needlekit.gui.session import session
from needlekit.gui.worker import worker_for
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.cases import read_cases, save_case
from needlekit.localization.simulate import insert_needle
from needlekit.planning.pelvis import demo_case
from needlekit.procedure.actions import SetEquipment
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.volume import Volume, read_volume

ENTRY, TIP = np.array([0.0, 25, 12]), np.array([62.0, 58, 27])


def gel(seed=0):
    return Volume(np.random.default_rng(seed).normal(300, 8, (30, 90, 90)), np.diag([1.1, 1.1, 1.5, 1]))


def add(kind, points=None):
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node")
    if points is not None:
        set_points_ras(node, points)
    return node


class FindRules(PanelRules):
    module_name, panel_key, button_name = "NeedleLocalization", "FindNeedle", "findButton"

    def add_inputs(self):
        volume = insert_needle(gel(), ENTRY, TIP)
        return [slicer.util.addVolumeFromArray(volume.voxels, volume.ijk_to_ras, "Confirmation scan")]


class LocalizationTest(PanelTest):
    module_name, panel_key = "NeedleLocalization", "FindNeedle"

    def add_scan(self, volume=None):
        volume = volume or insert_needle(gel(), ENTRY, TIP)
        node = slicer.util.addVolumeFromArray(volume.voxels, volume.ijk_to_ras, "Confirmation scan")
        self.settle()
        return node

    def find(self):
        self.click(self.ui.findButton)
        self.assertEqual(self.panel.error, "")
        return self.panel.outputs.get("line1")

    def assert_cleared(self):
        self.settle()
        self.assertEqual(self.panel.outputs.roles(), [])
        self.assertFalse(self.ui.resultBox.visible)

    def test_a_ct_from_the_dicom_database_is_refused_and_an_mr_is_searched(self):
        if not hasattr(slicer.modules, "dicom"):
            self.skipTest("This Slicer has no DICOM module.")
        from DICOMLib import DICOMUtils

        scan = insert_needle(gel(), ENTRY, TIP)
        # A Slicer that had no database makes one in the current folder when the temporary one closes.
        self.enterContext(contextlib.chdir(slicer.app.temporaryPath))
        with tempfile.TemporaryDirectory() as folder, DICOMUtils.TemporaryDICOMDatabase(f"{folder}/db") as database:
            for number, modality in enumerate(["CT", "MR"], 1):
                send_series(Path(folder, "sent"), Volume(300 * scan.voxels, scan.ijk_to_ras), number, Modality=modality)
            DICOMUtils.importDicom(f"{folder}/sent", database)
            DICOMUtils.loadSeriesByUID(["2.25.1001"])
            self.settle()
            self.click(self.ui.findButton)
            self.assertIn("it is CT", self.panel.error)
            DICOMUtils.loadSeriesByUID(["2.25.1002"])
            self.settle()
            self.assertLess(np.linalg.norm(points_ras(self.find())[1] - TIP), 5)

    def test_one_click_gives_a_line_a_curve_a_segment_and_turned_views_that_survive_saving(self):
        self.assertEqual(self.ui.findButton.text, "Choose a scan")
        self.assert_every_control_has_a_tooltip()
        self.add_scan()
        line = self.find()
        tip = points_ras(line)[1]
        self.assertLess(np.linalg.norm(tip - TIP), 5)
        self.assertIn("Needle with its tip at", answer := self.ui.answerLabel.text)
        self.assertEqual(self.panel.outputs.get("voids").GetSegmentation().GetNumberOfSegments(), 1)
        normal = slicer.util.arrayFromVTKMatrix(slicer.util.getNode("vtkMRMLSliceNodeYellow").GetSliceToRAS())[:3, 2]
        self.assertGreater(abs(normal @ unit(TIP - ENTRY)), 0.999)
        self.assertIs(self.find(), line)

        self.save_and_reopen()
        self.assertEqual(self.ui.answerLabel.text, answer)
        np.testing.assert_allclose(points_ras(self.panel.outputs.get("curve1"))[-1], tip, atol=1e-3)
        self.add_scan(gel(1))
        self.assert_cleared()
        self.assertIsNone(self.find())
        self.assertEqual(self.ui.answerLabel.text, "No needle found.")

    def test_two_plausible_tips_are_both_shown_and_the_user_chooses(self):
        self.add_scan()
        self.find()
        self.assertFalse(self.ui.deeperButton.visible)
        found = self.panel.nodes.needles()[1]
        other_ras = found.tip_ras - 15 * found.direction
        self.panel._show([replace(found, confidence=0.6, other_tip_ras=other_ras, other_confidence=0.35)])
        self.save_and_reopen()
        self.assertIn("15 mm shallower", self.ui.answerLabel.text)
        np.testing.assert_allclose(points_ras(self.panel.outputs.get("other1")), [other_ras], atol=1e-3)
        self.click(self.ui.shallowerButton)
        np.testing.assert_allclose(points_ras(self.panel.outputs.get("line1"))[1], other_ras, atol=1e-2)
        self.assertIsNone(self.panel.outputs.get("other1"))
        self.assertIn("Corrected needle", self.ui.answerLabel.text)
        self.assertFalse(self.ui.deeperButton.visible)

    def test_the_needle_follows_a_chain_of_transforms_and_never_outlives_its_inputs(self):
        scan = self.add_scan()
        tip = points_ras(self.find())[1]
        inner, outer, move = add("LinearTransform"), add("LinearTransform"), np.eye(4)
        move[:3] = np.column_stack([Rotation.from_rotvec([0.4, -0.9, 0.3]).as_matrix(), [20, -30, 5]])
        for transform, child in ((inner, scan), (outer, inner)):
            slicer.util.updateTransformMatrixFromArray(transform, move)
            child.SetAndObserveTransformNodeID(transform.GetID())
        self.assert_cleared()
        np.testing.assert_allclose(points_ras(self.find())[1], transform_points(move @ move, tip), atol=0.4)
        slicer.util.arrayFromVolumeModified(scan)
        self.assert_cleared()
        self.find()
        slicer.mrmlScene.RemoveNode(scan)
        self.assert_cleared()

    def test_a_path_or_a_region_is_a_hint(self):
        self.add_scan()
        path = add("MarkupsLine", [ENTRY + 2, TIP + 2])
        self.ui.hintSelector.setCurrentNode(path)
        self.assertIsNotNone(self.find())
        set_points_ras(path, [[90, 90, 0], [90, 90, 30]])
        self.assert_cleared()
        self.assertIsNone(self.find())
        region = add("MarkupsROI")
        region.SetCenter(TIP)
        region.SetSize(20, 20, 20)
        self.ui.hintSelector.setCurrentNode(region)
        self.assertIsNotNone(self.find())

    def test_bad_input_cancel_a_killed_worker_and_a_closed_scene_change_nothing(self):
        self.add_scan(Volume(np.ones((4, 40, 40)), np.eye(4)))
        self.click(self.ui.findButton)
        self.assertIn("blank", self.panel.error)
        self.add_scan()
        count = slicer.mrmlScene.GetNumberOfNodes()
        self.click(self.ui.findButton, wait=False)
        os.kill(worker_for().pid, signal.SIGTERM)
        self.wait_until(lambda: not self.panel.is_running)
        self.assertIn("stopped unexpectedly", self.panel.error)
        self.click(self.ui.findButton, wait=False)
        self.click(self.ui.cancelButton)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodes(), count)
        self.click(self.ui.findButton, wait=False)
        slicer.mrmlScene.Clear()
        self.assert_cleared()
        self.click(self.ui.exampleButton)
        self.assertIsNotNone(self.find())

    def test_a_corrected_needle_is_saved_and_trained_on_and_the_model_is_used(self):
        self.add_scan()
        line = self.find()
        self.ui.correctSection.collapsed = False
        self.ui.correctBox.checked = True
        self.settle()
        self.assertFalse(line.GetLocked())
        line.SetNthControlPointPositionWorld(1, TIP)
        self.click(self.ui.addButton)
        set_points_ras(self.panel.outputs.get("line2"), [[90, 90, 0], [90, 90, 30]])
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.settle()
        self.assertIn("2 needles. No. 1: Corrected", self.ui.answerLabel.text)
        self.screenshot("localization-correct")
        self.ui.needlesTable.setCurrentCell(1, 0)
        self.click(self.ui.removeButton)
        self.ui.subjectEdit.text = "A"
        (cases := self.folder / "training").mkdir()
        self.answer_file_dialog(cases)
        self.click(self.ui.saveButton)
        (case,) = read_cases(cases)
        np.testing.assert_allclose([label.path_ras[-1] for label in case.needles], [TIP], atol=0.01)
        self.assertLess(np.median(case.volume.voxels[case.mask]), 0.5)

        save_case(cases, gel(2), [], "B")
        self.panel = self.module.show("TrainFinder")
        self.assert_every_control_has_a_tooltip()
        self.panel.ui.outEdit.text, self.panel.ui.stepsBox.value = str(self.folder / "tuned"), 1
        self.click(self.panel.ui.trainButton)
        self.assertIn("1 of 1 needles were found", self.panel.ui.answerLabel.text, self.panel.error)
        self.screenshot("localization-train")
        self.click(self.panel.ui.useButton)
        self.panel = self.module.panels["FindNeedle"]
        self.ui.advancedSection.collapsed = False
        self.settle()
        self.assertEqual(self.ui.modelLabel.text, "tuned")
        self.assertEqual(session().state.equipment.finder, str(self.folder / "tuned"))
        self.assertLess(np.linalg.norm(points_ras(self.find())[1] - TIP), 5)
        session().do(SetEquipment({"finder": ""}))
        self.settle()
        self.assertEqual((self.ui.modelLabel.text, self.panel.outputs.roles()), ("Shipped", []))
        self.ui.correctSection.collapsed = self.ui.advancedSection.collapsed = True

    def test_a_correction_outlives_the_result_that_it_was_made_to(self):
        def kept():
            return [node for node in slicer.mrmlScene.GetNodes() if "as corrected" in (node.GetName() or "")]

        scan = self.add_scan()
        self.find()
        self.find()
        self.assertEqual(kept(), [])
        line = self.panel.outputs.get("line1")
        line.SetNthControlPointPositionWorld(1, TIP + 3)
        self.settle()
        self.assertIsNot(self.find(), line)
        self.assertIn(line, kept())
        self.assertFalse(line.GetDisplayVisibility())
        np.testing.assert_allclose(points_ras(line)[1], TIP + 3)

        voids = self.panel.outputs.get("voids")
        painted = slicer.util.arrayFromSegmentBinaryLabelmap(voids, "Needle_1", scan)
        painted[:3, :3, :3] = 1
        slicer.util.updateSegmentBinaryLabelmapFromArray(painted, voids, "Needle_1", scan)
        self.add_scan(gel(1))
        self.assert_cleared()
        self.assertIn(voids, kept())

    def test_the_example_scan(self):
        self.click(self.ui.exampleButton)
        case = demo_case()
        np.testing.assert_allclose(points_ras(self.find()), [case.entry_ras, case.target_ras], atol=4)
        self.screenshot("localization-example")

    def test_a_simulated_needle_in_a_real_oblique_scan(self):
        volume = read_volume(self.real_data() / "backgrounds" / "ProstateX-0217_t2_cor.nrrd")
        entry, tip = volume.to_ras([[120, 300, 6], [140, 165, 7]])
        self.add_scan(insert_needle(volume, entry, tip))
        self.assertLess(np.linalg.norm(points_ras(self.find())[1] - tip), 5)
        self.screenshot("localization")
