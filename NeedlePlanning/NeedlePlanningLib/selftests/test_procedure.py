import csv
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.intake.arrivals import Identity
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.simulate import insert_needle
from needlekit.planning.pelvis import LESION_RAS
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.registration.gland import GlandMotion
from needlekit.registration.pose import read_pose, rigid, write_pose
from needlekit.scene.geometry import matrix_to_world, points_ras, set_points_ras, volume_in_world
from needlekit.scene.plans import add_demo_case, add_point_list
from needlekit.scene.procedure_scans import add_scan
from needlekit.volume import Volume
from NeedlePlanningLib.follow_needle import marked_needle

POSE = rigid(np.radians([1.5, -1, 2]), np.array([2.0, 1.0, -135.0]))
PRACTICE = Identity("PRACTICE", "2.25.2")


class ProcedureTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Template"

    def setUp(self):
        super().setUp()
        self.template, self.holes, self.follow = (self.module.panels[key] for key in ("Template", "Holes", "Follow"))
        self.planning, self.segmentation, *points = add_demo_case(slicer.mrmlScene)
        for node in points:
            slicer.mrmlScene.RemoveNode(node)
        self.settle()

    def open(self, key):
        self.panel = self.module.show(key)
        self.ui = self.panel.ui

    def rest(self):
        self.wait_until(lambda: not (self.holes.is_busy or self.follow.is_running))

    def choose(self, box, row):
        box.currentIndex = row
        box.activated(row)
        self.rest()

    def place_template(self):
        pose = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Robot")
        slicer.util.updateTransformMatrixFromArray(pose, POSE)
        self.template.ui.poseSelector.setCurrentNode(pose)
        self.rest()
        return pose

    def path(self, hole, depth_mm, deviation_mm=(0, 0)):
        """The last 40 mm of a needle that is `deviation_mm` aside at 100 mm."""
        placed = self.template.placed()
        depths_mm, index = np.array([depth_mm - 40, depth_mm]), placed.template.index(hole)
        local = np.column_stack([np.outer(depths_mm / 100, deviation_mm), depths_mm])
        return placed.exits_ras[index] + local @ placed.axes_ras[index]

    def needle_scan(self, path_ras, gland_shift_mm=0):
        whole = volume_in_world(self.planning)
        ijk_to_ras = whole.ijk_to_ras @ rigid(np.zeros(3), np.array([30, 20, 35]))
        ijk_to_ras[2, 3] += gland_shift_mm
        scan = insert_needle(Volume(whole.voxels[35:95, 20:110, 30:125], ijk_to_ras), *path_ras)
        return replace(scan, voxels=(800 * scan.voxels).astype(np.int16))

    def mark(self, path_ras):
        self.click(self.follow.ui.placeButton)
        for point in path_ras:
            self.follow.outputs.get("Needle").AddControlPointWorld(*point)
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.rest()

    def press(self, button):
        self.assertTrue(button.isVisibleTo(self.panel.widget), button.objectName)
        self.click(button)
        self.rest()
        self.assertEqual(self.panel.error, "")

    def test_a_whole_procedure(self):
        add_scan(slicer.mrmlScene, generate_frame_scan(load_frame(), POSE), "Z-frame", PRACTICE)
        self.press(self.ui.registerButton)
        self.assertIn("residual", self.ui.answerLabel.text)
        np.testing.assert_allclose(self.template.placed().frame_to_ras, POSE, atol=0.2)
        self.ui.skinKnownBox.click()
        self.ui.skinBox.value = 14
        self.screenshot("procedure-template")
        self.press(self.ui.nextButton)

        self.open("Holes")
        first = self.holes.ranking
        self.assertIn(f"Lesion: hole {first.chosen.hole}", self.ui.answerLabel.text)
        self.assertRegex(self.ui.cautionsLabel.text, "Urethra.*depends on the gun")
        self.answer_file_dialog(self.folder / "worksheet.html")
        self.press(self.ui.worksheetButton)
        self.assertIn(first.chosen.hole, (self.folder / "worksheet.html").read_text(encoding="utf-8"))
        self.screenshot("procedure-holes")

        # The first needle goes 9 mm astray, and the gland rises by 4 mm. Its scan comes after two that are not wanted.
        self.open("Follow")
        inbox = self.folder / "inbox"
        inbox.mkdir()
        self.answer_file_dialog(inbox)
        self.press(self.ui.folderButton)
        path_ras = self.path(first.straight.hole, 96, (9, 0))
        scan = self.needle_scan(path_ras, gland_shift_mm=4)
        send_series(inbox, scan, 3, range(2), SeriesDescription="localizer")
        self.wait_until(lambda: "localizer" in self.ui.noticeLabel.text)
        send_series(inbox, scan, 4, range(2), PatientID="ANOTHER")
        self.wait_until(lambda: "another patient" in self.ui.noticeLabel.text)
        self.assertIsNone(self.follow.parameters.scan)
        send_series(inbox, scan, 5)
        self.wait_until(lambda: self.follow.parameters.scan and not self.follow.is_running)
        self.assertIn("has moved", self.ui.answerLabel.text)
        self.assertLess(np.linalg.norm(points_ras(self.follow.outputs.get("Needle"))[-1] - path_ras[-1]), 6)
        self.press(self.ui.moveButton)
        np.testing.assert_allclose(self.holes.ranking.target.centre_ras, np.add(LESION_RAS, [0, 0, 4]), atol=0.7)
        np.testing.assert_allclose(self.template.placed().frame_to_ras, POSE, atol=0.2)
        self.assertEqual(self.ui.holeBox.currentText, first.chosen.hole)
        self.choose(self.ui.holeBox, self.ui.holeBox.findText(first.straight.hole))
        before = self.holes.ranking
        self.press(self.ui.acceptButton)
        self.assertIn("throw is not confirmed", self.ui.answerLabel.text)
        self.template.ui.gunConfirmedBox.click()
        self.rest()
        self.assertIn("Insert again", self.ui.answerLabel.text)
        learned = self.holes.ranking
        self.assertGreater(int(learned.chosen.hole.split(",")[1]), int(before.chosen.hole.split(",")[1]))
        self.screenshot("procedure-follow")

        self.press(self.ui.undoButton)
        self.assertEqual(self.holes.ranking.aims, before.aims)
        self.press(self.ui.acceptButton)
        answer = self.ui.answerLabel.text
        self.save_and_reopen()
        self.rest()
        self.assertEqual(self.ui.answerLabel.text, answer)

        # The second is on line but short, arrives in the scene, and is corrected by hand.
        self.planning = self.follow.parameters.planning_scan
        lesion_ras = self.holes.ranking.target.centre_ras
        path_ras = self.path(learned.chosen.hole, 80, (9, 0))
        path_ras[:, :2] = lesion_ras[:2]
        add_scan(slicer.mrmlScene, self.needle_scan(path_ras, 4), "second needle", PRACTICE)
        self.wait_until(lambda: self.follow.parameters.scan.GetName() == "second needle")
        self.rest()
        set_points_ras(self.follow.outputs.get("Needle"), path_ras)
        self.rest()
        self.press(self.ui.acceptButton)
        self.assertIn("Advance", self.ui.answerLabel.text)
        self.press(self.ui.coreButton)
        self.assertRegex(self.ui.detailLabel.text, "from this target: 1.*Needles learned from: 2")
        self.answer_file_dialog(self.folder / "report.html")
        self.press(self.ui.reportButton)
        rows = list(csv.DictReader((self.folder / "report.csv").read_text(encoding="utf-8-sig").splitlines()))
        self.assertEqual(
            [(row["scan"], row["core_taken"]) for row in rows], [("5: needle check", "0"), ("second needle", "1")]
        )

    def test_the_table_follows_its_inputs_and_names_what_is_out_of_reach(self):
        self.open("Holes")
        self.assertIn("Template tab", self.ui.rankButton.text)
        pose = self.place_template()
        points = add_point_list(slicer.mrmlScene, "Target", [[-10, 0, 0], [0, 0, 120], [0, 0, -150]])
        points.SetNthControlPointLabel(0, "<b>left</b>")
        self.rest()
        cells = [[self.ui.targetsTable.item(row, column).text() for column in (0, 1)] for row in range(4)]
        self.assertEqual(cells[1][0], "<b>left</b>")
        self.assertIn("out of reach", cells[2][1])
        self.assertIn("behind the template", cells[3][1])
        self.ui.targetsTable.cellClicked(1, 0)
        nearest, nodes = self.holes.ranking.straight.hole, slicer.mrmlScene.GetNumberOfNodes()
        lesion = self.holes.guidance.rankings[0]
        points.SetNthControlPointPosition(0, -20, 0, 0)
        self.module.synchronize()
        self.assertEqual(self.ui.targetsTable.item(1, 1).text(), "not ranked yet")
        self.assertIs(self.holes.guidance.rankings[0], lesion)
        self.assertEqual(self.holes.outputs.get("Band95").GetPolyData().GetNumberOfPoints(), 0)
        self.rest()
        self.assertNotEqual(self.holes.ranking.straight.hole, nearest)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodes(), nodes)

        other = self.holes.ranking.aims[3].hole
        self.ui.aimsTable.cellClicked(3, 0)
        self.rest()
        self.assertIn(f"hole {other},", self.ui.answerLabel.text)
        slicer.util.updateTransformMatrixFromArray(pose, POSE @ np.diag([-1, 1, 1, 1]))
        self.rest()
        self.assertIn("mirrored", self.holes.error)
        self.assertIsNone(self.holes.guidance)
        slicer.util.updateTransformMatrixFromArray(pose, POSE)
        self.wait_until(lambda: self.holes.is_running)
        slicer.mrmlScene.Clear()
        self.rest()
        self.assertIsNone(self.holes.guidance)

    def test_a_needle_marked_by_hand_with_everything_under_one_transform(self):
        pose, shift = self.place_template(), rigid(np.radians([0, 0, 20]), np.array([30.0, 10, -5]))
        self.open("Follow")
        here = self.holes.ranking.straight
        parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(parent, shift)
        for node in (pose, self.segmentation, self.planning):
            node.SetAndObserveTransformNodeID(parent.GetID())
        self.rest()
        self.assertEqual(
            (self.holes.ranking.straight.hole, self.holes.ranking.straight.depth_mm), (here.hole, here.depth_mm)
        )
        centre_ras = self.holes.ranking.target.centre_ras
        self.follow.gland.move_to(rigid(np.zeros(3), np.array([3.0, 0, 2])))
        self.rest()
        np.testing.assert_allclose(self.holes.ranking.target.centre_ras, centre_ras + np.array([3, 0, 2]), atol=1e-3)
        np.testing.assert_allclose(self.template.placed().frame_to_ras, shift @ POSE, atol=1e-6)

        self.template.ui.gunConfirmedBox.click()
        self.ui.scanSelector.setCurrentNode(self.planning)
        self.mark(self.path(here.hole, 190)[::-1])
        self.press(self.ui.acceptButton)
        self.assertIn("outside the scan", self.ui.answerLabel.text)
        set_points_ras(self.follow.outputs.get("Needle"), self.path(here.hole, 96))
        self.rest()
        self.assertEqual(self.follow.record.insertions, ())
        self.press(self.ui.acceptButton)
        self.assertIn("Chance if fired", self.ui.answerLabel.text)
        self.template.ui.throwBox.value = 25
        self.rest()
        self.assertIn("not confirmed", self.ui.answerLabel.text)
        slicer.util.updateTransformMatrixFromArray(pose, rigid(np.zeros(3), np.array([4.0, 0, 0])) @ POSE)
        self.rest()
        self.assertIn("not learned from", self.ui.detailLabel.text)

    def test_a_needle_for_another_target_than_the_selected_one_takes_that_targets_plan(self):
        self.open("Holes")
        add_point_list(slicer.mrmlScene, "Target", [[-12, -10, -5], [0, 5, 15]])
        self.place_template()
        self.ui.targetsTable.cellClicked(2, 0)
        self.rest()
        self.assertIn("Safer: hole", self.ui.cautionsLabel.text)
        self.screenshot("procedure-safer")
        self.press(self.ui.saferBox)
        self.assertIn("(safer aim)", self.ui.answerLabel.text)
        self.ui.aimsTable.cellClicked(2, 0)
        self.rest()
        own, planned = self.holes.ranking.chosen.hole, self.holes.guidance.rankings[1].chosen

        self.open("Follow")
        self.template.ui.gunConfirmedBox.click()
        self.ui.scanSelector.setCurrentNode(self.planning)
        self.mark(self.path(planned.hole, planned.depth_mm))
        self.choose(self.ui.targetBox, 1)
        self.assertEqual(self.ui.holeBox.currentText, planned.hole)
        self.press(self.ui.acceptButton)
        self.assertEqual(self.follow.record.insertions[0].planned, planned)
        self.assertEqual(self.holes.guidance.rankings[2].target.hole, own)
        self.assertIn("gland's shift is not known", self.ui.detailLabel.text)

        # The next scan comes before the core is recorded, and its needle is on the same line but from another hole.
        later = add_scan(slicer.mrmlScene, volume_in_world(self.planning), "later", PRACTICE)
        self.ui.scanSelector.setCurrentNode(later)
        self.rest()
        self.press(self.ui.coreButton)
        self.assertTrue(self.follow.record.insertions[0].core_taken)
        self.mark(self.path(planned.hole, planned.depth_mm + 5))
        self.assertTrue(marked_needle(self.follow).same_insertion)
        self.choose(self.ui.holeBox, self.ui.holeBox.currentIndex + 1)
        self.press(self.ui.acceptButton)
        self.assertEqual(self.holes.guidance.insertions, 2)

        # A shift that was measured from another planning scan is withdrawn, and the accepted needle stays.
        shift = GlandMotion(rigid(np.zeros(3), np.array([0, 0, 4.0])), np.array([0, 0, 4.0]), 0.9)
        self.follow.parameters.sight = replace(self.follow.sight, motion=shift).dump()
        self.ui.planningSelector.setCurrentNode(later)
        self.rest()
        self.assertIsNone(self.follow.sight.motion)
        self.assertEqual(len(self.follow.record.insertions), 2)
        self.follow.gland.move_to(shift.planning_to_scan)
        self.settle()
        self.assertFalse(self.ui.planningSelector.enabled)

    def test_the_target_in_hand_is_shown_before_the_others(self):
        self.open("Holes")
        add_point_list(slicer.mrmlScene, "Target", [[x, 0, 0] for x in (-15, -10, 10, 15)])
        run = self.holes.run
        # As if the second job were cancelled.
        with patch.object(self.holes, "run", lambda *job: self.holes.guidance or run(*job)):
            self.place_template()
        self.assertIn("Lesion: hole", self.ui.answerLabel.text)
        self.assertEqual(self.ui.targetsTable.item(1, 1).text(), "not ranked yet")
        self.assertFalse(self.ui.worksheetButton.visible)
        self.press(self.ui.rankButton)
        self.assertEqual([each.straight.hole[2:] for each in self.holes.guidance.rankings[1:]], ["3", "2", "-2", "-3"])
        self.assertTrue(self.ui.worksheetButton.visible)

    def test_any_tab_opens_ready_and_compares_the_scans_patients(self):
        for key in ("Holes", "Follow"):
            slicer.mrmlScene.Clear()
            self.open(key)
            tiny = Volume(np.ones((2, 2, 2)), np.eye(4))
            frame = add_scan(slicer.mrmlScene, tiny, "Z-frame", PRACTICE)
            plan = add_scan(slicer.mrmlScene, tiny, "t2", Identity("ANOTHER"))
            points = add_point_list(slicer.mrmlScene, "Target", [[0, 0, 0]])
            self.settle()
            self.place_template()
            chosen = self.template.parameters.frame_scan, self.follow.parameters.planning_scan
            self.assertEqual((*chosen, self.holes.parameters.targets), (frame, plan, points))
            self.assertIn("another patient", self.holes.error)
        self.holes.parameters.targets = self.follow.parameters.planning_scan = None
        self.save_and_reopen()
        self.assertEqual((self.holes.parameters.targets, self.follow.parameters.planning_scan), (None, None))

    def test_only_the_users_own_transform_excuses_another_frame_of_reference(self):
        tiny = Volume(np.ones((2, 2, 2)), np.eye(4))
        self.template.parameters.frame_scan = add_scan(slicer.mrmlScene, tiny, "frame", PRACTICE)
        plan = add_scan(slicer.mrmlScene, tiny, "plan", Identity("PRACTICE", "2.25.9"))
        self.follow.parameters.planning_scan = plan
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "plan acquisition transform")
        plan.SetAndObserveTransformNodeID(transform.GetID())
        self.place_template()
        self.assertIn("frame of reference", self.holes.error)
        transform.SetAndObserveTransformNodeID(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode").GetID())
        self.rest()
        self.assertIsNotNone(self.holes.guidance)

    def test_a_failed_write_or_a_deleted_scan_loses_no_needle(self):
        self.place_template()
        self.open("Follow")
        self.ui.scanSelector.setCurrentNode(self.planning)
        self.mark(self.path("G,-2", 90))
        self.press(self.ui.acceptButton)
        (self.folder / "report.html").write_text("earlier")
        (self.folder / "report.csv").mkdir()
        with patch("NeedlePlanningLib.follow_tab.choose_file", return_value=self.folder / "report.html"):
            self.click(self.ui.reportButton)
        self.assertIn("Cannot write", self.panel.error)
        self.assertEqual((self.folder / "report.html").read_text(), "earlier")
        slicer.mrmlScene.RemoveNode(self.planning)
        self.rest()
        self.assertEqual((self.ui.needlesTable.rowCount, self.holes.guidance.insertions), (1, 1))

    def test_a_watched_folder_that_is_gone_is_no_longer_shown_as_watched(self):
        self.open("Follow")
        self.follow.parameters.folder = str(self.folder / "gone")
        self.follow.sources.update(True, self.follow.parameters.folder)
        self.settle()
        self.assertIn("no folder", self.ui.noticeLabel.text)
        self.assertEqual(self.ui.folderButton.text, "Watch a folder…")

    def test_the_template_tab_refuses_a_pelvis_and_reads_files_and_a_landmark(self):
        self.ui.frameScanSelector.setCurrentNode(self.planning)
        self.click(self.ui.registerButton)
        self.assertIn("Z-frame", self.panel.error)
        self.assertIsNone(self.template.parameters.pose)
        write_pose(self.folder / "pose.tfm", POSE)
        loaded = slicer.util.loadTransform(str(self.folder / "pose.tfm"))
        np.testing.assert_allclose(matrix_to_world(loaded), read_pose(self.folder / "pose.tfm"), atol=1e-6)
        self.ui.poseSelector.setCurrentNode(loaded)
        self.click(self.ui.skinButton)
        self.template.outputs.get("Skin").AddControlPointWorld(*self.path("F,0", 57)[0])
        self.rest()
        self.assertAlmostEqual(self.ui.skinBox.value, 17)
        self.ui.skinKnownBox.click()
        self.rest()
        self.assertIsNone(self.template.skin_mm())
        (self.folder / "site.csv").write_text("Site\nP,1,10,-10,30,10,-10,50,170\nP,2,0,-10,30,0,-10,50,170\n")
        self.answer_file_dialog(self.folder / "site.csv")
        self.press(self.ui.templateFileButton)
        self.assertEqual(self.holes.ranking.straight.hole, "P,1")
        tiny = Volume(np.ones((2, 2, 2)), np.eye(4))
        self.template.parameters.frame_scan = add_scan(slicer.mrmlScene, tiny, "frame", PRACTICE)
        self.follow.parameters.planning_scan = add_scan(slicer.mrmlScene, tiny, "plan", Identity("ANOTHER"))
        self.rest()
        self.assertIn("another patient", self.holes.error)
