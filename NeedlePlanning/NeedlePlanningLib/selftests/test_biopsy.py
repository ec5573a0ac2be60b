import os
import signal

import numpy as np
import slicer

from needlekit.biopsy.score import score_man
from needlekit.biopsy.simulate import write_invented_cohort
from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_forms import is_shown_everywhere, other_forms
from needlekit.gui.selftest_rules import PanelRules
from needlekit.gui.session import session
from needlekit.gui.worker import worker_for
from needlekit.scene.plans import add_demo_case
from needlekit.scene.views import align_slices

GLAND_CC = 4 / 3 * np.pi * 24 * 19 * 22 / 1000


class BiopsyTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Biopsy"

    def type_man(self, pirads="5"):
        self.ui.ageEdit.text, self.ui.psaEdit.text, self.ui.piradsBox.currentText = "66", "6,5", pirads
        self.settle()

    def open_case(self):
        self.scan, self.segmentation, self.entry, self.target = add_demo_case(slicer.mrmlScene)
        self.settle()
        self.type_man()

    def cores(self):
        self.settle()
        return np.array([each.centre_ras for each in session().today.targets if each.is_systematic])

    def assert_answer(self, text):
        self.settle()
        self.assertIn(text, self.ui.answerLabel.text)

    def test_the_answer_follows_typing_and_never_outlives_a_value(self):
        self.assert_answer("Enter his age")
        self.type_man()
        self.assertIn("Prostate volume is missing", self.ui.reasonsLabel.text)
        self.ui.volumeEdit.text = "45"
        self.assert_answer("Targeted and perilesional, 9 cores")
        self.assertEqual(self.panel.score.p_sb_dominant, score_man(66, 6.5, 45, 5).p_sb_dominant)
        self.assertEqual(self.ui.optionsTable.rowCount, 3)
        self.assertIn("unused", self.ui.stageUse.text)
        self.assertIn("Segment the prostate", self.ui.placeButton.text)
        self.ui.budgetBox.value = 6
        self.assert_answer("Targeted only")
        self.ui.piradsBox.currentText = "2"
        self.assert_answer("Full systematic")
        self.assertEqual(self.ui.optionsTable.item(0, 2).text(), "not assessed")
        self.ui.psaEdit.text = "<b>6"
        self.assert_answer('PSA: "<b>6" is not a number')
        self.assertEqual((self.panel.outputs.roles(), self.ui.resultBox.visible), ([], False))

    def assert_withdrawn(self):
        self.assertEqual(len(self.cores()), 0)
        self.assertIn("were removed", self.ui.placedLabel.text)

    def test_the_cores_join_the_targets_and_never_outlive_their_inputs(self):
        self.open_case()
        self.assertEqual((session().state.clinical["psa"], self.ui.lesionsLabel.text), ("6,5", "1"))
        self.assertAlmostEqual(self.panel.score.values["volume"], GLAND_CC, delta=0.6)
        for _ in range(2):
            self.click(self.ui.placeButton)
            self.assertEqual(len(before := self.cores()), 5, self.ui.placedLabel.text)
        self.assertEqual(self.module.show("Plan").ui.targetPointBox.count, 7)
        self.module.show("Biopsy")

        self.target.SetNthControlPointPosition(0, -13, -8, -2)
        self.assert_withdrawn()
        self.assert_answer("18 cores")
        self.click(self.ui.placeButton)
        self.assertEqual(len(self.cores()), 10)  # The segmented lesion is on the other side, and keeps its ring.
        self.target.SetNthControlPointPosition(0, 13, -8, -2)
        shift, matrix = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.eye(4)
        matrix[:3, 3] = 30, -5, 12
        slicer.util.updateTransformMatrixFromArray(shift, matrix)
        for moved in (self.segmentation, self.target):
            moved.SetAndObserveTransformNodeID(shift.GetID())
        self.assert_withdrawn()
        self.click(self.ui.placeButton)
        np.testing.assert_allclose(self.cores(), before + matrix[:3, 3], atol=1e-3)

        self.type_man(pirads="4")
        self.assertIn("another scheme", self.ui.placedLabel.text)
        self.click(self.ui.placeButton)
        self.segmentation.RemoveSegment("Segment_6")  # The rectum has no part in them.
        self.assertEqual(len(self.cores()), 12)
        self.segmentation.RemoveSegment("Segment_8")
        self.assert_withdrawn()
        self.assertIn("Only part of the prostate", self.ui.glandLabel.text)
        self.assertIn("Prostate volume is missing", self.ui.reasonsLabel.text)

    def test_the_form_in_which_the_gland_is_stored_changes_neither_its_volume_nor_the_cores(self):
        self.open_case()
        self.type_man(pirads="4")
        self.click(self.ui.placeButton)
        before = self.cores()
        self.assertTrue(is_shown_everywhere(session().binding.outputs.get("Cores")))
        for form in other_forms(self.segmentation, "zone|Lesion|Urethra"):
            self.click(self.ui.placeButton)
            np.testing.assert_allclose(self.cores(), before, atol=3, err_msg=form)
            self.assertAlmostEqual(self.panel.score.values["volume"], GLAND_CC, delta=1.5, msg=form)
        self.assertIn("clear of the urethra", self.ui.placedLabel.text)
        self.segmentation.RemoveSegment(self.segmentation.GetSegmentation().GetSegmentIdBySegmentName("Urethra"))
        self.click(self.ui.placeButton)
        self.assertIn("is not assessed", self.ui.placedLabel.text)

    def test_systematic_cores_use_the_zones_and_the_guideline_is_quoted(self):
        self.open_case()
        self.type_man(pirads="4")
        self.assertIn("Quoted from the EAU", self.ui.guidelineLabel.text)
        self.click(self.ui.placeButton)
        self.assertIn("12 of the 12 systematic cores", self.ui.placedLabel.text)
        self.assertTrue(session().today.anatomy.contains("Peripheral zone", self.cores()).all())
        self.ui.schemeBox.activated(self.ui.schemeBox.findText("Transperineal"))
        self.settle()
        self.click(self.ui.placeButton)
        self.assertIn("10 of the 12 systematic cores", self.ui.placedLabel.text)
        slicer.util.setSliceViewerLayers(background=self.scan, fit=True)
        self.screenshot("biopsy-transperineal")
        self.type_man(pirads="3")
        self.assertFalse(self.ui.guidelineLabel.visible)

    def test_a_saved_scene_reopens_whole(self):
        self.open_case()
        self.click(self.ui.placeButton)
        answer, cores = self.ui.answerLabel.text, self.cores()
        self.segmentation.CreateClosedSurfaceRepresentation()
        self.segmentation.GetDisplayNode().SetOpacity3D(0.15)
        slicer.util.setSliceViewerLayers(background=self.scan, fit=True)
        align_slices(slicer.mrmlScene, cores[0] - [0, 0, 50], cores[0])
        slicer.util.resetThreeDViews()
        slicer.util.getNode("vtkMRMLCameraNode*").GetCamera().Zoom(4)
        self.screenshot("biopsy")
        self.save_and_reopen()
        self.assertEqual(self.ui.answerLabel.text, answer)
        np.testing.assert_allclose(self.cores(), cores, atol=1e-6)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLTableNode")), 2)
        self.assertEqual(self.ui.psaEdit.text, "6,5")
        session().binding.targets.node.SetNthControlPointPosition(0, 80, 0, 0)
        self.assert_withdrawn()
        self.click(self.ui.placeButton)
        self.assertIn("outside the gland", self.panel.error)

    def test_an_entry_is_not_a_lesion(self):
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Entry for lesion 1").AddControlPoint(0, 0, 0)
        self.open_case()
        self.assertEqual((session().binding.targets.node, self.ui.lesionsLabel.text), (self.target, "1"))

    def choose_cohort(self, count):
        write_invented_cohort(self.folder / "ours.csv", count, signal=1.5)
        self.ui.cohortSection.collapsed = False
        self.ui.cohortEdit.currentPath = str(self.folder / "ours.csv")
        self.ui.repeatsBox.value = 1

    def test_a_site_validates_scores_and_trains_on_its_cohort(self):
        self.assertEqual(self.ui.trainButton.text, "Train: no table")
        self.choose_cohort(200)
        self.answer_file_dialog(self.folder / "validation.html")
        self.click(self.ui.validateButton)
        self.assertIn("On 200 biopsies", self.ui.findingsLabel.text, self.panel.error)
        self.answer_file_dialog(self.folder / "scores.csv")
        self.click(self.ui.scoreTableButton)
        self.assertEqual(len((self.folder / "scores.csv").read_text("utf-8").splitlines()), 201)

        self.answer_file_dialog(self.folder)
        self.click(self.ui.trainButton, wait=False)
        self.ui.volumeEdit.text = "45"
        self.type_man()
        self.assertTrue(self.panel.is_running)
        self.wait_until(lambda: not self.panel.is_running)
        self.assertIn("Model: ours.csv", self.ui.modelLabel.text, self.panel.error)
        self.assertIn("T stage is missing", self.ui.reasonsLabel.text)
        self.assertTrue(self.ui.reportButton.visible)
        self.screenshot("biopsy-cohort")
        self.save_and_reopen()
        self.assertIn("Model: ours.csv", self.ui.modelLabel.text)
        self.click(self.ui.shippedButton)
        self.assertIn("Model: shipped", self.ui.modelLabel.text)
        self.answer_file_dialog(self.folder / "ours-model-1" / "model.json")
        self.click(self.ui.loadButton)
        self.assertIn("Model: ours.csv", self.ui.modelLabel.text)

    def test_a_closed_scene_a_killed_worker_or_a_refusal_leaves_no_file(self):
        self.choose_cohort(300)
        self.answer_file_dialog(self.folder)
        self.click(self.ui.trainButton, wait=False)
        slicer.mrmlScene.Clear()
        self.settle()
        self.choose_cohort(300)
        self.answer_file_dialog(self.folder)
        self.click(self.ui.trainButton, wait=False)
        self.wait_until(lambda: self.ui.progressBar.value > 0)
        os.kill(worker_for(["biopsy"]).pid, signal.SIGTERM)
        self.wait_until(lambda: "stopped unexpectedly" in self.panel.error)
        self.choose_cohort(30)
        self.answer_file_dialog(self.folder)
        self.click(self.ui.trainButton)
        self.assertIn("at least 50", self.panel.error)
        self.assertIn("Model: shipped", self.ui.modelLabel.text)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["ours.csv"])


class BiopsyRules(PanelRules):
    """The score needs no button, so the rules are put to the cores."""

    module_name, panel_key, button_name = "NeedlePlanning", "Biopsy", "placeButton"

    def add_inputs(self):
        scan, segmentation, entry, target = add_demo_case(slicer.mrmlScene)
        self.settle()
        self.ui.ageEdit.text, self.ui.psaEdit.text, self.ui.piradsBox.currentText = "66", "6.5", "5"
        return segmentation, scan, entry, target

    def answer(self):
        is_placed = any(each.is_systematic for each in session().today.targets)
        return f"{self.ui.answerLabel.text} {self.ui.placedLabel.text}" * is_placed
