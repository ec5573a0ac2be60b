import re

import numpy as np
import slicer

from NeedleGuidanceLib.selftests.guidance_test import TAGS, GuidanceTest
from needlekit.arrays import unit
from needlekit.gui.samples import open_sample
from needlekit.localization.simulate import insert_needle
from needlekit.planning.abdomen import LESION_RAS, SEGMENTS, demo_abdomen
from needlekit.scene.scans import add_scan
from needlekit.scene.segmentations import set_layers
from needlekit.site.equipment import remembered_setup

OF_THE_PROSTATE = re.compile(r"prostate|gland|\bholes?\b|template|z-frame", re.IGNORECASE)


class GuidesTest(GuidanceTest):
    panel_key = "Patient"

    def choose_guide(self, text):
        box = self.open("Guide").guideBox
        self.choose(box, box.findText(text))

    def expect(self, words, screenshot):
        said = f"{self.answer} {self.step.ui.detailLabel.text} {self.step.ui.legendLabel.text}"
        self.screenshot(screenshot)
        self.assertRegex(said, words)
        self.assertNotRegex(said, OF_THE_PROSTATE)

    def test_a_freehand_case_from_the_skin_to_a_core(self):
        self.choose_guide("Freehand, with no frame")
        abdomen = demo_abdomen()
        planning = add_scan(slicer.mrmlScene, abdomen.scan, "T1", TAGS)
        self.wait_for_scans(1)
        self.open("Patient")
        self.press("confirm")
        self.expect("yellow line lies on the skin", "freehand-skin")
        self.press("check")
        self.choose(self.step.ui.kindBox, 1)
        self.press("confirm")
        outlines = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Abdomen")
        outlines.SetReferenceImageGeometryParameterFromVolumeNode(planning)
        set_layers(
            outlines, abdomen.anatomy().layers, {name: (name, (n % 2, 0.6, n / 6)) for n, name in SEGMENTS.items()}
        )
        self.rest()
        self.step.ui.othersSection.collapsed = False
        self.expect("Lesion: enter at R .* Find the entry with the laser", "freehand-targets")

        self.step.ui.othersSection.collapsed = True
        self.press("entry")
        self.click_in_slice("Red", (40, 94, LESION_RAS[2]))
        self.rest()
        self.expect(r"your choice\): enter at R (39|40), A 9[56]", "freehand-own-entry")
        self.press("worksheet")
        self.assertIn("enter at R", (self.session.procedure.path / "worksheet.html").read_text(encoding="utf-8"))

        entry_ras = self.session.rankings.all()[0].chosen.line.exit_ras
        astray = unit(np.add(LESION_RAS, [0, 0, -21]) - entry_ras)
        self.arrive(insert_needle(demo_abdomen(5).scan, entry_ras, entry_ras + 45 * astray), "needle 1")
        self.expect("The organ has moved 5 mm inferior", "freehand-shift")
        self.press("move")
        self.press("accept")
        self.expect(r"Withdraw \d+ mm, and tilt the tip 1\d° toward the head", "freehand-tilt")

        aimed = unit(np.add(LESION_RAS, [0, 0, -5]) - entry_ras)
        self.take_needle(insert_needle(demo_abdomen(5).scan, entry_ras, entry_ras + 50 * aimed), "needle 2")
        self.expect(r"Advance 2\d mm", "freehand-advance")
        self.press("core")
        self.open("Guide")
        self.press("skin")
        self.click_in_slice("Red", (40, 96, self.state.scans[-1].extent.centre_ras[2]))
        self.rest()
        self.assertEqual(self.state.aiming.skin_scan_id, self.state.scans[-1].id)
        self.open("Targets")
        self.expect("of the skin marker", "freehand-marker")
        self.open("Report")
        ui = self.step.ui
        self.assertFalse(ui.primaryBox.visible)
        ui.lengthBox.value, ui.diagnosisEdit.text = 16, "Hepatocellular carcinoma"
        self.answer_question(False)
        self.press("report")
        self.assertIn("Write the report without it?", self.asked[-1])
        self.press("save")
        self.assertEqual(ui.coresTable.item(0, 3).text(), "Hepatocellular carcinoma, in a core of 16 mm")
        self.press("report")
        self.screenshot("freehand-report")
        self.assertGreaterEqual(ui.coresTable.viewport().height, ui.coresTable.rowHeight(0))
        report = (self.session.procedure.path / "report" / "report.html").read_text("utf-8")
        self.assertIn("Needle biopsy report", report)
        self.assertRegex(report, r"at \d+ mm, toward the back, angled [^<]*\d° toward the feet")
        for key in ("Guide", "Anatomy", "Targets", "Needles"):
            self.open(key)
            self.assert_every_control_has_a_tooltip()
            self.assertLess(self.step.widget.minimumSizeHint.width(), 440, key)
            self.screenshot(f"freehand-{key}-after")

    def test_the_sample_opens_with_its_template_at_a_freehand_site(self):
        self.choose_guide("Freehand, with no frame")
        open_sample("GeneratedZFrame")
        self.wait_until(lambda: "yellow rods" in self.answer, 60)
        self.assertTrue(remembered_setup().new_procedure().state.is_freehand)

    def test_an_angled_guide_gives_settings_and_takes_a_needle(self):
        self.plan()
        self.choose_guide("example (angled)")
        self.screenshot("angled-guide")
        box = self.step.ui.guideBox
        listed = [box.itemText(row) for row in range(box.count)]
        self.assertEqual(listed, [self.state.equipment.guide_name, "brigham", "grid", "Freehand, with no frame"])
        self.open("Targets").othersSection.collapsed = False
        self.rest()
        self.screenshot("angled-targets")
        self.assertRegex(
            self.answer, r"Lesion: set X -?[\d.]+, Y -?[\d.]+, Yaw -?[\d.]+°, Pitch -?[\d.]+°, depth 11\d mm"
        )
        planned = self.session.rankings.all()[0].chosen.hole
        self.take_needle()
        self.screenshot("angled-firing")
        self.assertIn("Chance if fired from here", self.answer)
        self.assertEqual(self.state.insertions[0].needle.hole, planned)
        self.assertEqual(self.step.ui.bevelBox.itemText(1), "Anterior")
