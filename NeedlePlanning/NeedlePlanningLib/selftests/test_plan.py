import re
from dataclasses import replace

import numpy as np
import qt
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_rules import node_ids
from needlekit.gui.session import session
from needlekit.planning import summary
from needlekit.planning.gun import Gun
from needlekit.planning.pelvis import demo_case
from needlekit.planning.planner import plan_path
from needlekit.procedure.actions import Configure, GivePose, KeepPatient, ScanRefused, SetEquipment
from needlekit.procedure.state import Pose, Refusal
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.scene.plans import add_demo_case, add_point_list


def choose(box, text):
    box.currentText = text
    box.activated(box.currentIndex)


def choose_node(selector, node):
    selector.setCurrentNode(node)
    selector.nodeActivated(node)


def cells(table):
    return {table.item(row, 0).text(): table.item(row, 1).text() for row in range(table.rowCount)}


class PlanTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Plan"

    def plan_on_pelvis(self):
        self.scan, self.segmentation, self.entry, self.target = add_demo_case(slicer.mrmlScene)
        self.click(self.ui.planButton)

    def tip_ras(self):
        return slicer.util.arrayFromModelPoints(self.panel.outputs.get("path"))[-1]

    def median_miss_mm(self):
        return float(re.search(r"miss by ([\d.]+)", self.ui.answerLabel.text)[1])

    def test_the_button_says_what_it_lacks(self):
        self.assertFalse(self.ui.planButton.enabled)
        _, segmentation, entry, target = add_demo_case(slicer.mrmlScene)
        slicer.mrmlScene.RemoveNode(segmentation)
        for node, lacking in ((entry, "Place the entry"), (target, "Place the target")):
            slicer.mrmlScene.RemoveNode(node)
            self.settle()
            self.assertEqual((self.ui.planButton.enabled, self.ui.planButton.text), (False, lacking))

    def test_one_click_gives_the_library_s_answer(self):
        self.plan_on_pelvis()
        case = demo_case()
        plan = plan_path(case.anatomy(), case.entry_ras, case.target_ras)
        self.assertEqual(self.ui.answerLabel.text, summary.headline(plan))
        self.assertEqual(list(cells(self.ui.layersTable))[:2], ["Skin", "Fat"])
        self.assertFalse(self.ui.planButton.visible or self.ui.dangerIcon.visible)
        self.assertTrue(self.ui.engineBox.visible)
        slicer.util.setSliceViewerLayers(background=self.scan)
        self.screenshot("plan")

    def test_the_settings_and_the_gun_are_the_case_s(self):
        self.plan_on_pelvis()
        self.ui.gapBox.value = 20
        self.assertEqual(session().state.settings.mechanics.gap_mm, 20)
        gun = Gun(throw_mm=35)
        session().do(Configure(replace(session().state.settings, hit_radius_mm=7)), SetEquipment({"gun": gun}))
        self.settle()
        self.assertEqual(self.ui.hitRadiusBox.value, 7)
        self.assertIn("within 7 mm", self.ui.answerLabel.text)
        self.assertIn(f"{gun.throw_mm - gun.notch_centre_mm:.0f} mm past the target", self.ui.risksLabel.text)
        self.ui.boreBox.value = 4
        self.settle()
        self.assertIn("bore", self.panel.error)
        self.assertEqual(self.ui.boreBox.value, 0.838)

    def test_an_entry_short_of_the_skin_counts_the_unseen_path_unless_it_is_said_to_be_on_it(self):
        self.plan_on_pelvis()
        set_points_ras(self.entry, points_ras(self.target)[0] - [0, 0, 40])
        self.settle()
        self.assertIn("under the skin", self.ui.cautionsLabel.text)
        whole_mm = self.median_miss_mm()
        self.click(self.ui.onSkinBox)
        self.assertLess(self.median_miss_mm(), whole_mm - 1)

    def test_nothing_is_planned_for_a_stranger_or_off_today_s_scan(self):
        self.plan_on_pelvis()
        session().do(ScanRefused(Refusal("T2", "key")))
        self.settle()
        self.assertEqual((self.ui.answerLabel.text, self.ui.planButton.enabled), ("", False))
        session().do(KeepPatient())
        self.settle()
        self.assertIn("Expect to miss", self.ui.answerLabel.text)
        session().binding.scans.take(self.scan)
        session().do(GivePose(Pose(np.eye(4))))  # Nothing shows on which scan the loaded target was placed.
        self.settle()
        self.assertEqual((self.panel.outputs.roles(), self.ui.planButton.enabled), ([], False))
        self.assertIn("not on today's scan", self.ui.planButton.text)

    def test_a_choice_of_none_stays(self):
        self.plan_on_pelvis()
        box = self.ui.targetsSelector.findChildren(qt.QComboBox)[0]
        choose(box, "None")
        self.module.show("Tissues")
        self.module.show("Plan")
        self.save_and_reopen()
        self.assertEqual((self.ui.targetsSelector.currentNode(), self.ui.answerLabel.text), (None, ""))
        self.assertEqual([each.name for each in session().today.targets], ["Lesion"])

    def test_the_plan_follows_a_dragged_target_even_from_another_module(self):
        self.plan_on_pelvis()
        slicer.util.selectModule("Data")
        self.target.SetNthControlPointPositionWorld(0, [4, -2, 0])  # Out of the lesion, which then gets its own label.
        self.settle()
        before = node_ids()
        for point in ([5, -2, 0], [0, 1, 4]):
            self.target.SetNthControlPointPositionWorld(0, point)
            self.settle()
            np.testing.assert_allclose(self.tip_ras(), point, atol=0.5)
        self.assertEqual(node_ids(), before)
        self.assertIn("Danger of puncture: Urethra", self.ui.answerLabel.text)
        self.module.show("Plan")
        self.assertTrue(self.ui.dangerIcon.visible)
        self.screenshot("plan-danger")

    def test_editing_a_segment_updates_the_risks_and_an_absent_organ_is_not_assessed(self):
        self.plan_on_pelvis()
        self.assertIn("Rectum under 1%", self.ui.risksLabel.text)
        everywhere = np.ones_like(slicer.util.arrayFromVolume(self.scan), np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(everywhere, self.segmentation, "Segment_6", self.scan)
        self.settle()
        self.assertIn("Rectum over 99%", self.ui.answerLabel.text)
        self.segmentation.RemoveSegment("Segment_6")
        self.settle()
        self.assertIn("Not assessed: Rectum.", self.ui.risksLabel.text)

    def test_presets_and_engines(self):
        self.plan_on_pelvis()
        patient_mm = self.median_miss_mm()
        choose(self.ui.engineBox, "FFNN (neural network)")
        self.settle()
        self.assertAlmostEqual(self.median_miss_mm(), patient_mm, delta=0.2)
        self.assertRegex(self.ui.notesLabel.text, r"network.*0\.\d\d mm from the exact")
        choose(self.ui.needleBox, "18g-steel-200")
        self.settle()
        self.assertIn("not trained on another needle", self.panel.error)
        self.assertIsNone(self.panel.outputs.get("path"))
        choose(self.ui.engineBox, "Exact beam solver")
        self.settle()
        self.assertLess(self.median_miss_mm(), patient_mm)
        self.assertEqual(self.ui.materialBox.currentText, "steel")
        choose(self.ui.scenarioBox, "Paper")
        self.ui.bevelDirectionBox.value = 90
        self.settle()
        self.assertEqual((self.ui.offsetBox.value, self.ui.bevelKnownBox.checked), (0, True))
        self.assertLess(self.tip_ras()[0], points_ras(self.target)[0, 0] - 2)

    def test_bad_input_gets_a_message_and_changes_nothing(self):
        *_, entry, target = add_demo_case(slicer.mrmlScene)
        target_ras = points_ras(target)[0]
        self.settle()
        before = node_ids()
        for entry_ras, cause in ((target_ras, "same point"), (target_ras - [0, 0, 250], "longer than the needle")):
            set_points_ras(entry, entry_ras)
            self.click(self.ui.planButton)
            self.assertIn(cause, self.panel.error)
        self.assertEqual(node_ids(), before)
        self.screenshot("plan-error")

    def test_a_path_into_bone_is_flagged_and_with_no_segmentation_nothing_is_assessed(self):
        self.plan_on_pelvis()
        set_points_ras(self.entry, [48, 12, -88])
        self.settle()
        self.assertIn("meets bone", self.ui.answerLabel.text)
        self.assertTrue(self.ui.dangerIcon.visible)
        slicer.mrmlScene.RemoveNode(self.segmentation)
        self.settle()
        self.assertIn("Expect to miss", self.ui.answerLabel.text)
        self.assertIn("Not assessed: Urethra, Rectum, Bladder, Bone.", self.ui.risksLabel.text)

    def test_deleting_the_target_does_not_plan_for_another_list(self):
        self.plan_on_pelvis()
        add_point_list(slicer.mrmlScene, "Target", np.array([-10, 0, 5]))
        self.settle()
        slicer.mrmlScene.RemoveNode(self.target)
        self.settle()
        self.assertEqual((self.panel.outputs.roles(), self.ui.answerLabel.text), ([], ""))

    def test_any_point_of_a_list_can_be_the_target(self):
        self.plan_on_pelvis()
        cores = add_point_list(slicer.mrmlScene, "Target", np.array([[10, 0, 0], [-10, 0, 5], [15, -5, 10]]))
        choose_node(self.ui.targetsSelector, cores)
        self.settle()
        choose(self.ui.targetPointBox, cores.GetNthControlPointLabel(1))
        cores.RemoveNthControlPoint(0)
        self.settle()
        self.assertEqual(self.ui.answerLabel.text, "")  # The first list's target is gone.
        self.click(self.ui.planButton)
        np.testing.assert_allclose(self.tip_ras(), [-10, 0, 5], atol=0.5)
        choose(self.ui.targetPointBox, "Lesion")
        self.settle()
        np.testing.assert_allclose(self.tip_ras(), demo_case().target_ras, atol=1.5)

    def test_a_saved_scene_reopens_whole_and_goes_on(self):
        self.ui.gapBox.value = 20
        self.plan_on_pelvis()
        self.click(self.ui.plotButton)
        answer, risks, tip_ras = self.ui.answerLabel.text, self.ui.risksLabel.text, self.tip_ras().copy()
        self.save_and_reopen()
        self.assertEqual((self.ui.answerLabel.text, self.ui.risksLabel.text), (answer, risks))
        self.assertEqual(self.ui.gapBox.value, 20)
        np.testing.assert_allclose(self.tip_ras(), tip_ras, atol=1e-3)
        self.assertEqual(self.panel.outputs.get("chart").GetNumberOfPlotSeriesNodes(), 2)
        self.screenshot("plan-plot")
        session().binding.targets.node.SetNthControlPointPositionWorld(0, [4, 0, 0])
        self.settle()
        before = node_ids()
        session().binding.targets.node.SetNthControlPointPositionWorld(0, [5, 0, 0])
        self.settle()
        np.testing.assert_allclose(self.tip_ras(), [5, 0, 0], atol=0.5)
        self.assertEqual(node_ids(), before)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def test_a_scene_loaded_on_top_of_another_takes_over_and_hides_the_first_one_s_plan(self):
        self.plan_on_pelvis()
        answer, path = self.ui.answerLabel.text, str(self.folder / "first.mrb")
        slicer.util.saveScene(path)
        self.target.SetNthControlPointPositionWorld(0, [-5, 0, 10])
        self.settle()
        earlier = self.panel.outputs.get("path")
        slicer.util.loadScene(path)
        self.settle()
        self.assertEqual(self.ui.answerLabel.text, answer)
        self.assertNotEqual(session().binding.targets.node, self.target)
        np.testing.assert_allclose(self.tip_ras(), demo_case().target_ras, atol=0.5)
        self.assertFalse(earlier.GetDisplayVisibility())
        self.assertIn("not updated", earlier.GetName())

    def test_the_report_keeps_names_as_text(self):
        self.plan_on_pelvis()
        self.segmentation.GetSegmentation().GetSegment("Segment_2").SetName("<b>$fat$")
        self.answer_file_dialog(self.folder / "plan.html")
        self.click(self.ui.reportButton)
        page = (self.folder / "plan.html").read_text(encoding="utf-8")
        self.assertIn(self.ui.answerLabel.text, page)
        self.assertIn("&lt;b&gt;$fat$", page)
        self.assertEqual(self.ui.cautionsLabel.textFormat, qt.Qt.PlainText)

    def test_real_cases(self):
        data = self.real_data()
        cases = {
            "0004": (
                {"zones_urethra.nrrd": ["Peripheral zone", "Transition zone", "Urethra", "Anterior stroma"]},
                (28, -22, 30),
            ),
            "0000": (
                {"zones_AI.nii.gz": ["Peripheral zone", "Transition zone"], "lesion.nii.gz": ["Lesion"]},
                (-28, -33.2, -38.4),
            ),
        }
        for patient, (files, target_ras) in cases.items():
            slicer.mrmlScene.Clear()
            slicer.util.selectModule("Data")
            slicer.util.loadVolume(str(data / "backgrounds" / f"ProstateX-{patient}_t2_tra.nrrd"))
            for file, names in files.items():
                node = slicer.util.loadSegmentation(str(data / "segmentations" / f"ProstateX-{patient}_{file}"))
                for index, name in enumerate(names):
                    node.GetSegmentation().GetNthSegment(index).SetName(name)
            add_point_list(slicer.mrmlScene, "Target", np.array(target_ras))
            self.module.show("Plan")
            self.assertEqual(len(session().binding.segmentations.used_nodes()), len(files))
            self.click(self.ui.entryBelowButton)
            self.click(self.ui.planButton)
            self.assertTrue(4 <= self.median_miss_mm() <= 8, self.ui.answerLabel.text)
            layers, risks = list(cells(self.ui.layersTable)), self.ui.risksLabel.text
            self.assertEqual(
                (layers[0], layers[-1]), ("Unsegmented", "Lesion" if patient == "0000" else "Transition zone")
            )
            self.assertEqual("Not assessed: Urethra" in risks, patient == "0000")
            self.screenshot(f"plan-prostatex-{patient}")
