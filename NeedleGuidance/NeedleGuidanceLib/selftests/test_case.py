"""The ways in which a case could be mixed up or lost in the scene."""

import contextlib
import errno
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import qt
import slicer

from NeedleGuidanceLib.selftests.guidance_test import TAGS, GuidanceTest, generated, needle_scan, shifted
from needlekit.intake.practice_scanner import send_series
from needlekit.planning.pelvis import LESION_RAS
from needlekit.procedure.actions import CloseCase, Describe, GradeTarget, RemoveTarget, WatchFolder
from needlekit.procedure.case_folder import CaseFolder
from needlekit.procedure.needles import core_without_scan
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Watch
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.scene.outputs import remove_node
from needlekit.scene.plans import add_point_list
from needlekit.scene.scans import scans
from needlekit.volume import Volume

OTHER = replace(TAGS, patient_id="OTHER", patient_name="Other^Man", frame_of_reference_uid="2.25.9")


class CaseTest(GuidanceTest):
    panel_key = "Patient"

    def test_another_patients_scans_stop_the_holes_and_start_his_own_case(self):
        self.enterContext(patch("needlekit.gui.session.is_practice", return_value=False))  # So the gun is remembered.
        self.plan()
        self.session.binding.targets.made()
        self.take_needle()
        self.press("core")
        first = self.session.procedure.path
        self.arrive(generated()[1], "his Z-frame", OTHER)
        self.add_pelvis(OTHER)
        self.rest()
        self.assertIn("Start a new case?", self.answer)
        self.assertNotIn("hole F", self.open("Targets").answerLabel.text)
        self.assertEqual((len(self.state.segmentations), self.step.ui.targetsTable.item(0, 4).text()), (1, ""))
        self.press("new", self.header)
        self.assertIn("Other, Man", self.header.ui.patientLabel.text)
        self.assertEqual((len(self.state.scans), len(self.state.segmentations), self.state.cores), (2, 1, ()))
        self.assertEqual(len(scans(slicer.mrmlScene)), 2)
        self.assertEqual((self.state.equipment.gun.throw_mm, self.state.equipment.gun.confirmed), (22, False))
        self.assertEqual(len(Procedure.open(first).state.cores), 1)
        self.assertNotIn(b"Other", (first / "journal.jsonl").read_bytes())

    def test_edits_in_the_scene_keep_the_record_whole_through_saving(self):
        _scan, segmentation = self.plan()
        points = self.add_target((-12, -10, -2), "Left")
        self.take_needle(shifted(needle_scan(), (0, 0, 22)))
        np.testing.assert_allclose(points_ras(points)[0], (-12, -10, 20), atol=0.7)

        # What shows the motion is deleted, and comes back.
        remove_node(self.session.binding.outputs.get("CarriedAnatomy"))
        self.rest()
        self.assertIsNotNone(self.session.binding.outputs.get("CarriedAnatomy"))
        self.assertFalse(segmentation.GetDisplayVisibility())

        # A double click is questioned, and no button moves.
        place = self.step.ui.coreButton.pos
        self.press("core")
        self.answer_question(is_yes=False)
        self.press("core")
        self.assertEqual((len(self.state.cores), len(self.asked), self.step.ui.coreButton.pos), (1, 1, place))

        # The needle is corrected after its core, and the lesion is renamed to the other target's name.
        line = self.session.binding.outputs.get("Needle")
        set_points_ras(line, points_ras(line) + np.array([1, 0, 0]))
        segmentation.GetSegmentation().GetSegment("Segment_10").SetName("Left lesion")
        points.SetNthControlPointLabel(0, "Left lesion")
        self.press("accept")
        (row,), (core,) = self.state.insertions, self.state.cores
        self.assertEqual((core.insertion_id, self.state.target(core.target_id).target.shape is None), (row.id, False))
        self.assertNotIn("Chance if fired", self.answer)

        # A slip of the hand is undone.
        points.SetNthControlPointPosition(0, 0, 0, 0)
        self.rest()
        self.answer_question(is_yes=True)
        self.press("undo", self.header)
        np.testing.assert_allclose(points_ras(points)[0], (-12, -10, 20), atol=0.7)

        # The saved scene is added to the case that has gone on, and is then opened by itself on another computer.
        saved, centres, answer = str(self.folder / "case.mrb"), self.centres(), self.answer
        self.assertTrue(slicer.util.saveScene(saved))
        self.answer_question(is_yes=True)
        with patch("NeedleGuidanceLib.needles_step.SLIP_SECONDS", 1e6):
            self.press("blind")
        slicer.util.loadScene(saved)
        self.rest()
        self.assertEqual((len(self.state.cores), len(self.state.scans), len(self.centres())), (2, 3, 2))
        self.assertIn("was not opened", self.header.error)
        slicer.mrmlScene.Clear()
        self.rest()
        self.assertEqual(self.step.key, "Patient")
        (self.folder / "cases").rename(self.folder / "elsewhere")
        slicer.util.loadScene(saved)
        self.rest()
        self.assertEqual((self.answer, len(self.state.cores)), (answer, 1))
        np.testing.assert_allclose([*self.centres().values()], [*centres.values()], atol=1e-3)
        self.assertTrue(all(self.session.procedure.has_voxels(scan.id) for scan in self.state.scans))

    def test_where_the_gland_is_not_matched_the_user_places_the_target_and_marks_the_needle(self):
        self.plan()
        noise = np.random.default_rng(0).integers(100, 200, (30, 60, 60)).astype(np.int16)
        self.arrive(Volume(noise, np.array([[1, 0, 0, -20], [0, 1, 0, -35], [0, 0, 3, -60], [0, 0, 0, 1.0]])), "needle")
        self.assertIn("position is not known", self.answer)
        self.assertTrue(self.step.ui.warningIcon.visible)
        self.press("mark")
        self.click_in_slice("Red", (13, -8, -40), (13, -8, -3))
        self.press("accept")
        self.assertIsNone(self.state.insertions[0].chance_if_fired)
        self.assertNotIn("%", self.answer)
        self.press("place")
        self.click_in_slice("Red", np.add(LESION_RAS, (0, 0, 6)))
        self.rest()
        np.testing.assert_allclose(self.centres()["Lesion"], np.add(LESION_RAS, (0, 0, 6)), atol=1)
        self.assertIn("Chance if fired", self.answer)

    def test_a_full_disk_is_told_and_the_case_goes_on(self):
        self.plan()
        with patch.object(CaseFolder, "append", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            self.open("Needles")
            self.press("blind")
            self.assertIn("NOT saved: No space left", self.header.error)
        self.wait_until(lambda: not self.header.error)
        self.assertEqual(len(Procedure.open(self.session.procedure.path).state.cores), 1)

    def test_a_measured_shift_is_overruled_only_by_placing_the_target_and_one_undo_restores_it(self):
        self.plan()
        self.take_needle(shifted(needle_scan(), (0, 0, 4)))
        self.assertFalse(self.step.ui.confirmButton.enabled)
        measured_ras, chance = self.centres()["Lesion"], self.state.insertions[0].chance_if_fired
        for off_mm, is_asked in ((25, True), (10, False)):
            self.press("place")
            if is_asked:
                self.answer_question(False)
            self.click_in_slice("Red", np.add(measured_ras, [-off_mm, 0, 0]))
            self.rest()
            self.assertAlmostEqual(self.centres()["Lesion"][0], measured_ras[0] - off_mm * (not is_asked), delta=1)
        self.assertIn("mm from where Lesion is drawn", self.asked[0])
        self.assertLess(self.state.insertions[0].chance_if_fired, 0.5)
        self.answer_question(True)
        self.press("undo", self.header)
        np.testing.assert_allclose(self.centres()["Lesion"], measured_ras)
        self.assertEqual(self.state.insertions[0].chance_if_fired, chance)

    def test_a_list_from_a_file_is_not_aimed_at_until_its_scan_is_known(self):
        self.plan()
        add_point_list(slicer.mrmlScene, "Target", [[-12, -10, -2]])
        self.rest()
        self.assertIn("On which scan", self.answer)
        self.assertEqual(list(self.centres()), ["Lesion"])
        self.press("assign")
        self.answer_question(True)
        self.press("undo", self.header)
        self.assertEqual(list(self.centres()), ["Lesion"])
        self.open("Anatomy")
        self.press("assign")
        self.assertEqual(len(self.session.rankings.all()), 2)

        ui = self.open("Targets")
        ui.targetsTable.item(1, 0).setText("<b>Left</b>")
        self.choose(ui.targetsTable.cellWidget(0, 2), 4)
        self.assertEqual(self.session.binding.targets.node.GetNthControlPointLabel(0), "<b>Left</b>")
        ui.systematicSection.collapsed = False
        for edit, text in ((ui.ageEdit, "66"), (ui.psaEdit, "6.5")):
            edit.text = text
            edit.editingFinished()
        self.rest()
        self.assertIn("EAU", ui.scoreLabel.text)
        ui.schemeBox.currentIndex = 3
        slicer.util.findChildren(self.step.widget, text="Systematic cores")[0].collapsed = False
        self.session.do(Describe(clinical={"age": "66", "psa": "7"}), GradeTarget(self.state.targets[0].id, 4))
        self.press("cores")
        ui.targetsTable.cellClicked(5, 0)
        self.rest()
        self.screenshot("guidance-systematic")
        self.assertEqual(ui.targetsTable.rowCount, 14)
        self.assertRegex(self.answer, "hole")
        self.assertNotIn("Chance of a hit", self.answer)

    def test_scans_from_slicers_database_are_placed_by_their_tags_and_checked_for_their_patient(self):
        if not hasattr(slicer.modules, "dicom"):
            self.skipTest("This Slicer has no DICOM module.")
        from DICOMLib import DICOMUtils

        frame, sent = generated()[1], self.folder / "sent"
        self.repository_helper("dicom.multiframe").send_multiframe(
            sent, frame, 1, np.roll(range(len(frame.voxels)), 5).tolist(), SeriesDescription="COVER TEMPLATE"
        )
        send_series(sent, frame, 2, PatientID="OTHER", StudyInstanceUID="2.25.7")
        # A Slicer that had no database makes one in the current folder when the temporary one closes.
        self.enterContext(contextlib.chdir(slicer.app.temporaryPath))
        with DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")) as database:
            DICOMUtils.importDicom(str(sent), database)
            DICOMUtils.loadSeriesByUID(["2.25.1001"])
            self.rest()
            self.assertEqual(self.state.patient.id, "PRACTICE")
            np.testing.assert_array_equal(self.session.procedure.volume(self.state.scans[0].id).voxels, frame.voxels)
            self.assertIn("yellow rods", self.answer)
            DICOMUtils.loadSeriesByUID(["2.25.1002"])
            self.rest()
            self.assertIn("Same patient, or a new case?", self.answer)
            self.assertEqual(len(self.state.scans), 1)
            self.press("keep")
            self.assertEqual((self.state.patient.id, len(self.state.scans)), ("OTHER", 2))

    def test_pathology_starts_at_each_patients_first_jar_and_typing_keeps_his_case_on_screen(self):
        for _patient in range(2):
            self.session.start_new_case()
            self.add_target((0, 0, 0), "Target")
            for _core in range(2):
                self.session.do(core_without_scan(self.session.procedure, self.state.targets[0].id))
            self.session.do(CloseCase())
            ui = self.open("Report")
            self.assertEqual(ui.coresTable.currentRow(), 0)
            self.assertTrue(self.session.awaits_next_patient)
            ui.lengthBox.value = 14
            self.assertFalse(self.session.awaits_next_patient)
            self.press("save")
            self.assertEqual(ui.coresTable.currentRow(), 1)

    def test_leaving_a_case_changes_nothing_in_it(self):
        self.plan()
        self.add_target((-12, -10, -2), "Left")
        self.open("Targets")
        journal = self.session.procedure.path / "journal.jsonl"
        before = journal.read_bytes()
        self.answer_question(is_yes=True)
        self.press("new", self.header)
        self.assertEqual((journal.read_bytes(), self.state.targets), (before, ()))

    def test_a_resumed_case_gets_a_node_for_each_scan_and_its_organs_in_3d(self):
        self.plan()
        self.take_needle()
        path, lesion_ras = self.session.procedure.path, self.centres()["Lesion"]
        self.session.start_new_case()
        self.rest()
        self.session.resume(path)
        self.wait_until(lambda: len(self.session.binding.scans.nodes()) == 3, 20)
        (node,) = self.session.binding.segmentations.nodes().values()
        segments = node.GetSegmentation()
        surface = node.GetClosedSurfaceInternalRepresentation(segments.GetSegmentIdBySegmentName("Lesion"))
        np.testing.assert_allclose(surface.GetCenter(), lesion_ras, atol=1)
        self.rest()
        self.screenshot("resumed")

    def test_a_fired_needle_is_corrected_from_its_row_and_a_forgotten_change_is_dropped(self):
        self.plan()
        self.add_target((-12, -10, -2), "Other")
        self.take_needle()
        self.press("core")
        ui = self.step.ui
        self.assertEqual((ui.holeBox.enabled, ui.targetBox.currentText), (False, "Other"))
        ui.needlesTable.cellClicked(0, 0)
        self.rest()
        self.assertIn("To correct this needle", self.answer)
        self.choose(ui.targetBox, ui.targetBox.findText("Other"))
        self.answer_question(is_yes=True)
        self.press("accept")
        self.assertIn("Give them to Other?", self.asked[0])
        self.assertEqual(([core.jar for core in self.state.cores], ui.holeBox.enabled), (["1 Other"], False))

        ui.needlesTable.cellClicked(0, 0)
        self.choose(ui.targetBox, ui.targetBox.findText("Lesion"))
        self.assertTrue(ui.acceptButton.enabled)
        self.session.do(RemoveTarget(self.state.selected))
        self.rest()
        self.assertFalse(ui.acceptButton.enabled)

    def test_a_core_with_no_scan_is_the_selected_targets_though_another_needle_is_in_place(self):
        self.plan()
        self.add_target((-12, -10, -2), "Other")
        self.take_needle()
        self.open("Targets").targetsTable.cellClicked(1, 0)
        self.open("Needles")
        self.answer_question(is_yes=True)
        self.press("blind")
        self.assertIn("is for Lesion. Record a core of Other", self.asked[0])
        self.choose(self.step.ui.targetBox, self.step.ui.targetBox.findText("Other"))
        self.answer_question(is_yes=True)
        self.press("blind")
        self.assertEqual([core.jar for core in self.state.cores], ["1 Other", "2 Other"])
        self.assertIn("Last core: jar 2 Other.", self.step.ui.detailLabel.text)
        self.assertFalse(self.step.ui.acceptButton.enabled)

    def test_slips_of_the_hand_do_not_reach_the_record(self):
        self.plan()
        self.add_target((-12, -10, -2), "Left")
        self.take_needle()
        self.assertTrue(self.session.binding.outputs.get("Needle").GetLocked())
        self.press("core")
        self.assertEqual(self.step.ui.targetBox.currentText, "Left")
        self.answer_question(is_yes=False)
        self.press("core")
        self.assertIn("was for Lesion", self.asked[0])
        self.assertEqual(len(self.state.cores), 1)

        ui = self.open("Report")
        ui.saveButton.click()
        self.assertEqual((self.step.error, self.state.cores[0].pathology), ("A result needs the core's length.", None))
        for decimals, typed, value in ((1, "0,5", 0.5), (0, "1.5", 1), (0, "12", 12)):
            ui.cancerBox.decimals = decimals
            qt.QApplication.sendEvent(ui.cancerBox, qt.QFocusEvent(qt.QEvent.FocusOut))
            ui.cancerBox.selectAll()
            for key in typed:
                press = qt.QKeyEvent(qt.QEvent.KeyPress, ord(key), qt.Qt.NoModifier, key)
                qt.QApplication.sendEvent(ui.cancerBox, press)
            ui.cancerBox.interpretText()
            self.assertEqual(ui.cancerBox.value, value)
        ui.cancerBox.decimals = 1

    def test_many_targets_do_not_widen_the_panel(self):
        width = self.module.parent.width
        self.plan()
        ui = self.open("Targets")
        ui.schemeBox.currentIndex = 3
        slicer.util.findChildren(self.step.widget, text="Systematic cores")[0].collapsed = False
        self.session.do(Describe(clinical={"age": "66", "psa": "7"}), GradeTarget(self.state.targets[0].id, 4))
        self.press("cores")
        self.arrive(shifted(needle_scan(), (0, 0, 6)), "needle")
        self.open("Targets")
        self.assertIn("In Needles, move the targets", self.answer)
        self.screenshot("guidance-systematic")
        self.assertLessEqual(self.module.parent.width, width)

    def test_a_resumed_case_passes_over_the_scans_of_a_patient_who_has_his_own_case(self):
        self.plan()
        (inbox := self.folder / "inbox").mkdir()
        self.session.do(WatchFolder(Watch(str(inbox), time.time())))
        first = self.session.procedure.path
        self.session.start_new_case()
        send_series(inbox, generated()[1], 7, PatientID="OTHER", PatientName="Other^Man")
        self.wait_for_scans(1)
        self.session.resume(first)
        send_series(inbox, generated()[1], 8, PatientName="Practice^Patient")
        self.wait_for_scans(3)
        self.assertEqual((len(self.state.scans), self.state.refusals), (3, ()))
