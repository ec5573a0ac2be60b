import os
import signal
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

from needlekit.arrays import Array, transform_points
from needlekit.bending.folders import read_cases, write_generated_case
from needlekit.bending.generated import generate_cases
from needlekit.bending.model import load_model
from needlekit.bending.prediction import extend, follow_plan
from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_forms import SURFACES, is_shown_everywhere, other_forms
from needlekit.gui.selftest_rules import PanelRules
from needlekit.gui.worker import worker_for
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.scene.plans import add_demo_case
from needlekit.tracks import Track, write_tracks

DEPTHS_MM = np.arange(0, 43, 3.5)
ARC_MM = np.column_stack([DEPTHS_MM**2 / 400, 0 * DEPTHS_MM, DEPTHS_MM])


def add_markups(kind: str, name: str, points: Array) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", name)
    set_points_ras(node, points)
    return node


class BendingTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Bending"

    def setUp(self) -> None:
        super().setUp()
        self.choose_instrument(1)

    def choose_instrument(self, row: int) -> None:
        self.ui.instrumentBox.activated(row)
        self.settle()

    def tip(self) -> Array:
        self.settle()
        table = self.panel.outputs.get("points")
        return np.array([slicer.util.arrayFromTableColumn(table, f"{axis}_mm")[-1] for axis in "ras"])

    def assert_no_prediction(self) -> None:
        self.settle()
        self.assertEqual((self.ui.answerLabel.text, self.panel.outputs.get("cone")), ("", None))

    def test_it_opens_with_the_shipped_model_and_says_what_it_lacks(self) -> None:
        self.assertEqual(
            (self.ui.predictButton.enabled, self.ui.predictButton.text), (False, "Choose a line, or make a plan")
        )
        self.assertEqual(self.ui.scoresTable.item(0, 0).text(), "straight")
        self.ui.expertSection.collapsed = self.ui.validationSection.collapsed = False
        self.settle()
        self.assertLessEqual(self.panel.widget.minimumSizeHint.width(), 420)

    def test_a_measured_track_is_extended_and_followed_until_it_goes_wrong(self) -> None:
        curve = add_markups("Curve", "<b>LA</b>", ARC_MM)
        self.click(self.ui.predictButton)
        np.testing.assert_allclose(self.tip(), extend(load_model(), Track("", "", ARC_MM), 20).tip_mm, atol=1e-3)
        self.ui.expertSection.collapsed, self.ui.validationSection.collapsed = False, True
        self.screenshot("bending-track")
        self.ui.expertSection.collapsed = True
        count = slicer.mrmlScene.GetNumberOfNodes()
        self.ui.extendBox.value = 30
        np.testing.assert_allclose(self.tip(), extend(load_model(), Track("", "", ARC_MM), 30).tip_mm, atol=1e-3)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodes(), count)
        curve.SetNthControlPointPosition(3, 0, 0, 20)
        self.assert_no_prediction()
        self.assertIn('"<b>LA</b>" is out of order', self.panel.error)
        add_markups("Curve", "RA", ARC_MM)
        self.settle()
        slicer.mrmlScene.RemoveNode(curve)
        self.assert_no_prediction()

    def test_a_long_dense_track_is_extended_and_followed_at_once(self) -> None:
        depths_mm = np.arange(0, 300, 3.0)
        track = Track("", "", np.column_stack([depths_mm**2 / 9000, 0 * depths_mm, depths_mm]))
        add_markups("Curve", "Long", track.points_mm)
        self.click(self.ui.predictButton)
        np.testing.assert_allclose(self.tip(), extend(load_model(), track, 20).tip_mm, atol=1e-3)
        self.ui.extendBox.value = 30
        self.module.synchronize()
        np.testing.assert_allclose(self.tip(), extend(load_model(), track, 30).tip_mm, atol=1e-3)

    def test_it_follows_the_target_of_the_plan_tab(self) -> None:
        add_markups("Fiducial", "Entry", np.array([0, 0, 0]))
        add_markups("Fiducial", "Target", np.array([0, 5, 50]))
        add_markups("Line", "Ruler", np.array([[0, 0, 0], [30, 0, 0]]))
        self.click(self.ui.predictButton)
        np.testing.assert_allclose(self.tip(), [0, 5, 50], atol=1e-3)
        self.save_and_reopen()
        self.assertIn("No bending is predicted", self.ui.answerLabel.text)
        self.assertIn("which was not measured", self.ui.cautionsLabel.text)
        self.assertTrue(all(is_shown_everywhere(self.panel.outputs.get(role)) for role in ("straight", "path", "cone")))
        target = slicer.util.getNode("Target")
        target.SetNthControlPointPosition(0, 3, 5, 55)
        np.testing.assert_allclose(self.tip(), [3, 5, 55], atol=1e-3)
        target.RemoveAllControlPoints()
        self.assert_no_prediction()

    def test_a_prostate_plan_is_never_answered_with_the_model_of_electrodes(self) -> None:
        add_markups("Line", "Planned", np.array([[13, -4, -70], [13, -8, -2]]))
        self.click(self.ui.predictButton)
        self.assertIn("does not hold for needles", self.ui.cautionsLabel.text)
        add_demo_case(slicer.mrmlScene)
        self.assert_no_prediction()
        self.assertEqual((self.ui.predictButton.enabled, "electrodes" in self.ui.predictButton.text), (False, True))
        slicer.mrmlScene.Clear()
        add_markups("Line", "Planned", np.array([[13, -4, -70], [13, -8, -2]]))
        self.settle()
        self.assertEqual((self.ui.predictButton.enabled, self.ui.instrumentBox.currentText), (False, "Needle"))
        self.assertIn("Site tab", self.ui.modelLabel.text)
        self.assertIn("learns from measured tracks", self.ui.purposeLabel.text)
        self.screenshot("bending-no-model")

    def test_a_needle_whose_tip_was_not_seen_is_not_extended(self) -> None:
        add_markups("Curve", "Needle", ARC_MM).SetAttribute("NeedleKit.TipOutside", "true")
        self.settle()
        self.assertFalse(self.ui.predictButton.enabled)
        self.assertIn("outside its scan", self.ui.predictButton.text)

    def test_one_patients_tracks_are_loaded_from_a_table(self) -> None:
        for second_case, count in (("Q", 0), ("P", 3)):
            write_tracks(
                self.folder / "tracks.csv",
                [Track("P", "LA", ARC_MM), *(Track(second_case, f"R{mm}", ARC_MM + mm) for mm in (9, 18))],
            )
            self.answer_file_dialog(self.folder / "tracks.csv")
            self.click(self.ui.loadTracksButton)
            self.assertEqual("2 patients" in self.panel.error, not count)
            self.wait_until(lambda n=count: len(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")) == n, 20)
        np.testing.assert_allclose(points_ras(self.panel.parameters.path), ARC_MM, atol=1e-3)
        self.click(self.ui.predictButton)
        self.assertIn("from the straight line", self.ui.answerLabel.text)

    def write_cases(self, count: int) -> Path:
        for case in generate_cases(count, 8):
            write_generated_case(self.folder / "cases" / case.name, case)
        return self.folder / "cases"

    def start_training(self, folder: Path) -> None:
        self.answer_file_dialog(folder)
        self.click(self.ui.trainButton, wait=False)

    def test_a_bad_track_cancel_a_closed_scene_or_a_killed_worker_leaves_the_model_as_it_was(self) -> None:
        cases = self.write_cases(3)
        for interrupt in (self.ui.cancelButton.click, slicer.mrmlScene.Clear):
            self.start_training(cases)
            self.assertTrue(self.panel.is_running)
            interrupt()
            self.settle()
            self.assertFalse(self.panel.is_running)
        self.start_training(cases)
        self.wait_until(lambda: self.ui.progressBar.value > 0)
        os.kill(worker_for(["bending"]).pid, signal.SIGTERM)
        self.wait_until(lambda: "stopped unexpectedly" in self.panel.error)
        (cases / "case02" / "more tracks.csv").write_text("track,x,y,z\nRH,0,0,0\nRH,0,0,2\n")
        self.start_training(cases)
        self.wait_until(lambda: not self.panel.is_running)
        self.assertIn('"RH" of case "case02" is too short', self.panel.error)
        self.assertEqual(self.panel.parameters.model, "")

    def test_a_site_model_is_trained_and_predicts_from_a_new_cases_images(self) -> None:
        new = (self.write_cases(6) / "case06").rename(self.folder / "case06")
        (case,) = read_cases(new)
        plan = case.plans["E1"]
        self.ui.ffnnBox.checked, self.ui.foldsBox.value = False, 3
        self.start_training(self.folder / "cases")
        line = add_markups("Line", "Planned", plan.points_mm)  # A change of inputs does not stop training.
        self.assertFalse(self.ui.loadFibresButton.enabled)
        self.wait_until(lambda: not self.panel.is_running)
        self.assertIn("40 tracks of 5 cases", self.ui.modelLabel.text)
        self.assertEqual(self.ui.scoresTable.rowCount, 4)
        self.assertGreater(self.ui.effectsTable.rowCount, 2)
        self.assertIn("Choose the", self.ui.predictButton.text)

        nodes = [slicer.util.loadVolume(str(path)) for path in sorted(new.glob("probability*"))]
        nodes.append(slicer.util.loadSegmentation(str(new / "tissues.seg.nrrd")))
        nodes.append(slicer.util.loadVolume(str(new / "fibre_directions.nrrd"), {"show": False}))
        self.click(self.ui.predictButton)
        self.answer_file_dialog(self.folder / "site.npz")
        self.click(self.ui.saveButton)
        expected = follow_plan(load_model(self.folder / "site.npz"), plan, case.load_images())
        self.assertGreater(expected.bending_mm, 1)
        np.testing.assert_allclose(self.tip(), expected.tip_mm, atol=0.01)
        self.screenshot("bending")
        for form in other_forms(nodes[-2]):
            self.assert_no_prediction()
            self.click(self.ui.predictButton)
            # Slicer smooths each surface by itself, which moves the boundaries and parts them.
            allowed_mm = expected.tip95_mm if form == SURFACES else 0.05
            self.assertLess(np.linalg.norm(self.tip() - expected.tip_mm), allowed_mm, form)
        slicer.mrmlScene.RemoveNode(nodes[-2])
        nodes[-2] = slicer.util.loadSegmentation(str(new / "tissues.seg.nrrd"))
        self.panel.parameters.segmentation = nodes[-2]

        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec([0.5, 1, -0.3]).as_matrix(), [5, -20, 9]
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(transform, pose)
        vectors = sitk.ReadImage(new / "fibre_directions.nrrd")
        series = sitk.JoinSeries([sitk.VectorIndexSelectionCast(vectors, axis) for axis in range(3)])
        sitk.WriteImage(series, self.folder / "peaks.nii")
        self.answer_file_dialog(self.folder / "peaks.nii")
        self.click(self.ui.loadFibresButton)
        self.assertEqual(self.panel.parameters.fibre_directions.GetName(), "peaks")
        for node in (*nodes, line, self.panel.parameters.fibre_directions):
            node.SetAndObserveTransformNodeID(transform.GetID())
        self.assert_no_prediction()
        self.click(self.ui.predictButton)
        moved_mm = transform_points(pose, expected.tip_mm)
        np.testing.assert_allclose(self.tip(), moved_mm, atol=0.05)

        answer = self.ui.answerLabel.text
        self.save_and_reopen()
        self.assertEqual(self.ui.answerLabel.text, answer)
        self.click(self.ui.predictButton)
        np.testing.assert_allclose(self.tip(), moved_mm, atol=0.05)
        self.panel.parameters.fibre_directions.GetImageData().Modified()
        self.assert_no_prediction()
        for node in slicer.util.getNodes("probability*").values():
            slicer.mrmlScene.RemoveNode(node)
        self.settle()
        self.assertIn("Choose the probability of", self.ui.predictButton.text)

        self.click(self.ui.usualButton)
        self.assertIn("No bending is predicted", self.ui.answerLabel.text)
        self.answer_file_dialog(self.folder / "site.npz")
        self.click(self.ui.loadButton)
        self.assertIn("40 tracks", self.ui.modelLabel.text)
        self.assert_no_prediction()
        self.answer_file_dialog(self.folder / "validation.html")
        self.click(self.ui.reportButton)
        self.assertIn("40 tracks", (self.folder / "validation.html").read_text(encoding="utf-8"))


class BendingRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Bending", "predictButton"

    def add_inputs(self) -> list[Any]:
        self.module.synchronize()
        self.panel.parameters.is_electrode = True
        return [add_markups("Curve", "LA", ARC_MM)]
