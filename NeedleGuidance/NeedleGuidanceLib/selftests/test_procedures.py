import csv

import numpy as np
import slicer

from NeedleGuidanceLib.selftests.guidance_test import GuidanceTest, generated, needle_scan, shifted
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.actions import LabelJar
from needlekit.procedure.owner import Procedure
from needlekit.scene.geometry import points_ras
from needlekit.volume import read_volume

PATIENT = {"PatientName": "Practice^Patient"}


class ProcedureTest(GuidanceTest):
    panel_key = "Patient"

    def watch(self):
        (inbox := self.folder / "inbox").mkdir()
        self.answer_file_dialog(inbox)
        self.press("watch")
        return inbox

    def test_from_the_frame_to_the_pathology_in_few_clicks(self):
        self.assertIn("Scan the Z-frame", self.answer)
        self.screenshot("guidance-empty")
        inbox = self.watch()
        self.add_pelvis()
        send_series(inbox, generated()[1], 1, SeriesDescription="COVER TEMPLATE", **PATIENT)
        self.wait_for_scans(2)
        self.clicks = 0
        self.assertIn("yellow rods", self.answer)
        self.assertIn("Practice, Patient · PRACTICE", self.header.ui.patientLabel.text)
        self.screenshot("guidance-guide")
        self.press("check")
        self.choose(self.step.ui.kindBox, 1)
        self.press("confirm")
        self.assertIn("Lesion: hole F,0, depth 111 mm", self.answer)
        self.press("add")
        self.click_in_slice("Red", (-12, -10, -2))
        self.rest()
        self.assertEqual(len(self.centres()), 2)
        self.screenshot("guidance-targets")
        self.press("worksheet")
        self.assertIn("F,0", (self.session.procedure.path / "worksheet.html").read_text(encoding="utf-8"))
        self.assertLessEqual(self.clicks, 8)

        # The needle is for the lesion, though the other target is in hand. The gland has risen.
        send_series(inbox, shifted(needle_scan(), (0, 0, 4)), 3, SeriesDescription="GUIDANCE", **PATIENT)
        self.wait_for_scans(3)
        self.clicks = 0
        self.assertIn("4 mm superior", self.answer)
        self.screenshot("guidance-shift")
        self.press("move")
        self.assertIn("This looks like Lesion, from F,0", self.answer)
        self.screenshot("guidance-pending")
        self.press("accept")
        self.assertIn("Lesion. Chance if fired from here: over 99%", self.answer)
        self.screenshot("guidance-firing")
        self.press("core")
        self.assertLessEqual(self.clicks, 3)
        self.assertRegex(self.answer, r"Target 1: hole")

        self.answer_question(is_yes=True)
        self.press("blind")
        self.assertIn("a moment ago", self.asked[0])
        self.open("Patient")
        self.screenshot("guidance-patient")
        self.open("Anatomy")
        self.screenshot("guidance-anatomy")
        self.open("Report")
        self.press("labels")
        self.press("close")
        self.answer_question(is_yes=False)
        self.press("close")
        self.assertTrue(self.state.closed)

        # A week later.
        case = self.session.procedure.path
        slicer.mrmlScene.Clear()
        self.rest()
        self.header.ui.resumeButton.menu().aboutToShow()
        self.header.ui.resumeButton.menu().actions()[0].trigger()
        self.rest()
        ui = self.step.ui
        ui.lengthBox.value, ui.cancerBox.value, ui.primaryBox.currentIndex, ui.secondaryBox.currentIndex = 14, 6, 1, 2
        ui.coresTable.setCurrentCell(1, 1)
        self.rest()
        self.assertEqual((ui.coresTable.item(0, 3).text(), ui.lengthBox.value), ("Typed, but not saved", 0))
        self.answer_question(is_yes=False)
        self.press("new", self.header)
        self.assertIn("typed for jar 1 Lesion is not saved", self.asked[-1])
        self.session.do(LabelJar(self.state.cores[1].id, "Slip"))
        self.answer_question(is_yes=True)
        self.press("undo", self.header)
        self.assertEqual(ui.coresTable.item(0, 3).text(), "Typed, but not saved")
        ui.coresTable.setCurrentCell(0, 1)
        self.press("save")
        (self.folder / "results.csv").write_text("Jar;Core length;Cancer length;Gleason\n2;12,5;4;4+4\n")
        self.answer_file_dialog(self.folder / "results.csv")
        self.answer_question(is_yes=True)
        self.press("results")
        self.assertRegex(self.asked[-1], "this case: Practice, Patient .* New results: 1.$")
        self.press("report")
        self.screenshot("guidance-report")
        self.assertEqual([core.pathology.grade_group for core in Procedure.open(case).state.cores], [2, 4])
        (row,) = csv.DictReader((case / "report" / "needles.csv").read_text(encoding="utf-8-sig").splitlines())
        self.assertEqual((row["target"], row["hole"], row["core_taken"]), ("Lesion", "F,0", "1"))
        self.assertTrue((case / "report" / "report.pdf").read_bytes().startswith(b"%PDF"))
        for key in self.module.panel_classes:
            self.open(key)
            self.assert_every_control_has_a_tooltip()
            self.assertLess(self.step.widget.minimumSizeHint.width(), 440, key)

    def test_the_real_case_as_multiframe_dicom_from_the_frame_to_advice(self):
        case, inbox = self.real_data() / "transperineal-case", self.watch()

        def send(name, number, description):
            scan = read_volume(case / f"{name}.nrrd")
            order = np.random.default_rng(number).permutation(len(scan.voxels)).tolist()
            self.repository_helper("dicom.multiframe").send_multiframe(
                inbox, scan, number, order, SeriesDescription=description
            )
            self.wait_for_scans(number)

        send("1_zframe", 1, "COVER TEMPLATE")
        np.testing.assert_allclose(
            self.state.fits[self.state.scans[0].id].frame_to_ras[:3, 3], [-5.4, 23.8, -117.4], atol=1
        )
        self.screenshot("real-guide")
        self.press("check")
        self.choose(self.step.ui.kindBox, 1)
        self.press("confirm")
        send("2_planning_t2", 2, "COVER PROSTATE")
        self.screenshot("real-anatomy")
        self.press("approve")
        self.add_target((11, 13, 50), "Right posterior")
        ranking = self.session.rankings.all()[0]
        # The target is 138 mm from the operator's face, and the notch's centre lies 8.5 mm ahead of the tip.
        self.assertAlmostEqual(ranking.straight.depth_mm, 138 - 8.5, delta=1.5)
        self.screenshot("real-targets")
        send("3_needle_t2", 3, "GUIDANCE")
        self.assertIn("3 mm superior", self.answer)
        self.press("move")
        self.assertLess(np.linalg.norm(points_ras(self.session.binding.outputs.get("Needle"))[-1] - [14, 2.5, 35]), 4)
        self.screenshot("real-pending")
        self.press("accept")
        self.assertRegex(self.answer, "Chance if fired from here: (under 1|[1-5])%.*Insert again")
        self.assertAlmostEqual(self.state.insertions[0].depth_mm, 123, delta=4)
        self.screenshot("real-firing")
