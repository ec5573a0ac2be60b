"""A site learns as its cases are closed, and shows how it is doing."""

import shutil

import numpy as np
import qt
import slicer

from needlekit.biopsy.model import SHIPPED
from needlekit.case_folders import cases_folder
from needlekit.deflection.needle import NEEDLES
from needlekit.gui.selftest import PanelTest
from needlekit.gui.session import session
from needlekit.planning.site_model import Setup
from needlekit.procedure.actions import Describe, SetEquipment
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_point_list
from needlekit.site.closing import note_case, waiting_notes
from needlekit.site.folder import Site
from needlekit.site.history import read_history
from needlekit.site.stored_model import stored_model
from needlekit.tracks import Track, write_tracks


class SiteTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Site"

    def setUp(self):
        self.past, self.rng = self.repository_helper("sites.past"), np.random.default_rng(0)
        super().setUp()
        self.addCleanup(self.rest)

    def case(self, number, needles=3, **tags):
        case, own_mm = self.past.Past(cases_folder() / f"case {number}", number, **tags), self.rng.normal((4, 0), 1.5)
        for index in range(needles):
            path = self.past.path_with(self.rng.normal(own_mm, 1.5)) + self.rng.normal(0, 0.1, (20, 3))
            case.needle(path=path, chance=0.5 + index / 10)
            if index == needles - 1 or self.rng.random() < 0.4:
                case.fire()
        return case

    def rest(self):
        session().synchronize()
        self.wait_until(lambda: not (session().site.is_busy or session().work.is_busy))

    def say_yes(self):
        def answer():
            box = qt.QApplication.activeModalWidget()
            box.button(qt.QMessageBox.Yes).click() if box else qt.QTimer.singleShot(20, answer)

        qt.QTimer.singleShot(0, answer)

    def report_step(self, case):
        session().resume(case.path)
        guidance = slicer.util.getModuleWidget("NeedleGuidance")
        guidance.show("Report")
        self.rest()
        self.wait_until(lambda: guidance.show("Report").widget.enabled)
        return guidance.show("Report")

    def test_closed_cases_are_learned_shown_planned_with_and_taken_out(self):
        self.assertIn("No needles have been learned", self.ui.answerLabel.text)
        self.assertEqual((self.ui.learnButton.enabled, self.ui.pageBox.visible), (False, False))
        self.assert_every_control_has_a_tooltip()
        self.screenshot("site-empty")
        for number in range(14):
            self.case(number).close()
        self.case(20, 1)
        self.module.show("Plan"), self.module.show("Site")
        self.click(self.ui.learnButton)
        self.assertEqual(self.ui.answerLabel.text, "Forecasts rest on your last 14 patients.")
        self.assertIn("\ncase 20: left out, as it is not closed", self.ui.resultText.plainText)
        self.assertIn("mm right", self.ui.lessonsLabel.text)
        self.assertEqual((self.ui.chancesTable.rowCount, self.ui.casesTable.rowCount), (3, 14))
        self.ui.casesSection.collapsed = self.ui.modelsSection.collapsed = False
        widget = self.panel.widget
        self.wait_until(lambda: widget.height >= widget.heightForWidth(widget.width) > 1000, 20)
        self.screenshot("site-all", self.panel.widget)
        self.assertLessEqual(self.panel.widget.minimumSizeHint.width(), 420)
        self.ui.modelsSection.collapsed = True
        self.panel.say([])
        self.screenshot("site")
        self.answer_file_dialog(self.folder / "site.html")
        self.click(self.ui.pageButton)
        self.assertIn("your last 14 patients", (self.folder / "site.html").read_text(encoding="utf-8"))

        add_point_list(slicer.mrmlScene, "Target", [0, 0, 80]), add_point_list(slicer.mrmlScene, "Entry", [0, 0, 0])
        plan = self.module.show("Plan")
        self.click(plan.ui.planButton)
        self.assertIn("your last 14 patients", plan.ui.basisLabel.text)
        self.screenshot("site-plan")

        self.module.show("Site")
        latest = read_history(Site()).entries[-1].identity
        self.ui.casesTable.selectRow(0)
        self.say_yes()
        self.click(self.ui.forgetButton)
        self.rest()
        self.assertTrue(read_history(Site()).is_withdrawn(latest))
        self.assertIn("your last 13 patients", self.ui.answerLabel.text)
        self.assertIn("your last 13 patients", self.module.show("Plan").ui.basisLabel.text)
        session().procedure.do(SetEquipment({"guide_kind": "freehand"}))
        self.click(self.module.show("Plan").ui.planButton)
        self.assertIn("assumed freehand errors", plan.ui.basisLabel.text)

    def test_closing_teaches_the_site_though_the_next_case_is_opened_at_once(self):
        note_case(self.case(1).close().path)  # As Slicer leaves it, if it is shut right after a closing.
        step = self.report_step(second := self.case(2))
        self.assertEqual((len(read_history(Site()).entries), waiting_notes()), (1, []))
        self.assertIn("when it is closed", step.site.ui.siteLabel.text)
        step.ui.closeButton.click()
        self.assertIn("is learning", step.site.ui.siteLabel.text)
        session().start_new_case()
        self.rest()
        self.assertEqual(session().state.settings.site.learned[0].patients, 2)

        step = self.report_step(second)
        self.assertEqual(step.site.ui.siteLabel.text, "The site has learned from this case.")
        self.screenshot("site-report-step")
        self.say_yes()
        for count, words in ((1, "kept out"), (2, "has learned")):
            step.site.ui.leaveButton.click()
            self.rest()
            self.assertEqual(len(read_history(Site()).entries), count)
            self.assertIn(words, step.site.ui.siteLabel.text)

    def test_a_practice_case_teaches_nothing_and_a_damaged_log_loses_no_closing(self):
        step = self.report_step(self.case(1, 1, patient_id="PRACTICE"))
        step.ui.closeButton.click()
        self.rest()
        self.assertIn("practice", step.site.ui.siteLabel.text)
        self.assertFalse(Site().needle_log.exists())
        step = self.report_step(self.case(2, 1))
        Site().path.mkdir(exist_ok=True)
        Site().needle_log.write_text("{")
        step.ui.closeButton.click()
        self.rest()
        self.assertTrue(session().state.closed)
        self.assertIn("could not learn", step.site.ui.siteLabel.text)
        self.assertIn("needle-log.json", self.module.show("Site").error)
        Site().needle_log.unlink()
        session().start_new_case()
        self.rest()
        self.assertEqual((len(read_history(Site()).entries), session().site.problem), (1, ""))

    def test_the_other_models_learn_from_closed_cases_and_the_tabs_use_them(self):
        for number in range(7):
            self.case(number).close()
        self.case(8, 0).cores().close()
        self.module.show("Plan"), self.module.show("Site")
        self.ui.modelsSection.collapsed = False
        self.click(self.ui.biopsyTrainButton)
        self.assertIn("needs at least 50", self.panel.error)
        self.answer_file_dialog(self.folder / "cohort.csv")
        self.click(self.ui.biopsyExportButton)
        self.assertIn("Biopsies: 1. Men: 1. Left out: 7.", self.ui.resultText.plainText)
        self.answer_file_dialog(self.folder)
        self.click(self.ui.finderExportButton)
        self.assertEqual(len(list((self.folder / "NeedleKit scans").glob("*/case.json"))), 21)
        self.click(self.ui.bendingTrainButton)
        self.assertIn("21 tracks of 7 patients", self.ui.bendingLabel.text)
        self.answer_file_dialog(SHIPPED)
        self.click(self.ui.biopsyLoadButton)
        self.screenshot("site-models")

        set_points_ras(
            slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode"), np.array([[0, 0, 60], [0, 0, 130]])
        )
        bending = self.module.show("Bending")
        self.click(bending.ui.predictButton)
        self.assertTrue(bending.ui.answerLabel.text and "This site's model" in bending.ui.modelLabel.text)
        session().do(Describe(clinical={"age": "66", "psa": "6.5", "volume": "45", "pirads": "4"}))
        biopsy = self.module.show("Biopsy")
        for name in ("this site's", "shipped", "this site's"):
            self.assertIn(f"Model: {name}", biopsy.ui.modelLabel.text)
            self.click(biopsy.ui.shippedButton)

        self.module.show("Site")
        self.say_yes()
        self.click(self.ui.bendingRemoveButton)
        self.assertEqual(self.module.show("Bending").ui.answerLabel.text, "")

    def test_a_table_is_learned_from_with_its_guide_and_needle(self):
        depths_mm = np.arange(0, 101, 10.0)
        points = (np.outer(depths_mm, [0.04 + 0.003 * number, 0, 1]) for number in range(3))
        write_tracks(self.folder / "tracks.csv", [Track(f"P{n}", "A", each) for n, each in enumerate(points)])
        self.answer_file_dialog(self.folder / "tracks.csv")
        self.click(self.ui.tableButton)
        self.assertIn("New: 3.", self.ui.resultText.plainText)
        self.assertIn("no plans", self.ui.chancesLabel.text)
        self.assertEqual(stored_model(Site()).learned[0].setup, Setup())

        self.ui.casesSection.collapsed = False
        self.ui.casesTable.selectRow(0)
        self.say_yes()
        self.click(self.ui.forgetButton)
        self.rest()
        self.assertTrue(self.ui.againBox.visible)
        self.ui.againBox.checked = True
        for box in (self.ui.guideBox, self.ui.needleBox):
            self.addCleanup(box.setCurrentIndex, 0)
        self.ui.guideBox.currentText, self.ui.needleBox.currentText = "The angled guide", "16g-steel-200"
        self.answer_file_dialog(self.folder / "tracks.csv")
        self.click(self.ui.tableButton)
        self.assertIn("New: 1. Replaced: 2.", self.ui.resultText.plainText)
        (learned,) = stored_model(Site()).learned
        self.assertEqual((learned.setup, learned.patients), (Setup("angled", NEEDLES["16g-steel-200"]), 3))

    def test_cases_in_another_folder_are_exported(self):
        shutil.move(self.case(1, 0).cores().close().path, self.folder / "elsewhere")
        self.ui.modelsSection.collapsed = False
        self.ui.casesEdit.currentPath = str(self.folder / "elsewhere")
        self.addCleanup(self.ui.casesEdit.setCurrentPath, "")
        self.answer_file_dialog(self.folder / "cohort.csv")
        self.click(self.ui.biopsyExportButton)
        self.assertIn("Biopsies: 1.", self.ui.resultText.plainText)
