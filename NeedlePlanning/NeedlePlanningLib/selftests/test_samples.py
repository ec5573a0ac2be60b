import slicer

from needlekit.gui.samples import SAMPLES
from needlekit.gui.selftest import PanelTest
from needlekit.gui.session import session
from needlekit.scene.plans import add_demo_case


class SampleDataTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Plan"

    def open(self, name):
        slicer.util.selectModule("SampleData")
        slicer.util.findChild(slicer.util.getModuleWidget("SampleData").parent, f"{name}PushButton").click()
        self.wait_until(lambda: slicer.util.selectedModule() != "SampleData")
        module = slicer.util.getModuleWidget(slicer.util.selectedModule())
        self.panel = module.panels[module.shown_key]
        self.ui = self.panel.ui

    def assert_answers(self, words):
        self.wait_until(lambda: words in self.ui.answerLabel.text or self.panel.error)
        self.assertEqual(self.panel.error, "")

    def test_each_case_opens_in_its_panel_with_its_answer(self):
        answers = {
            "GeneratedPelvis": "Expect to miss by",
            "GeneratedBiopsy": "cores",
            "GeneratedTrack": "straight line",
            "GeneratedForces": "odule",
        }
        for name, words in answers.items():
            slicer.mrmlScene.Clear()
            self.open(name)
            self.assertEqual(self.panel.key, SAMPLES[name][1])
            self.assert_answers(words)
            self.screenshot(f"sample-{name}")

    def test_the_needle_scan_opens_ready_to_search(self):
        self.open("GeneratedNeedleScan")
        self.wait_until(lambda: self.ui.findButton.enabled)
        self.assertEqual(self.ui.scanSelector.currentNode().GetName(), "Generated needle scan")

    def test_the_z_frame_and_the_needle_scan_make_a_procedure(self):
        self.open("GeneratedZFrame")
        self.wait_until(lambda: session().state.aims, 90)
        self.open("GeneratedNeedleScan")
        self.assertEqual(slicer.util.selectedModule(), "NeedleGuidance")
        self.wait_until(lambda: session().state.marks, 90)
        self.assertEqual([mark.found for mark in session().state.marks.values()], [1])

    def test_a_sample_does_not_join_a_patient_s_case(self):
        session().binding.scans.take(add_demo_case(slicer.mrmlScene)[0])
        self.open("GeneratedBiopsy")
        self.wait_until(lambda: self.panel.error)
        self.assertIn("case is open", self.panel.error)
        self.assertEqual((len(session().state.segmentations), session().state.clinical), (1, {}))

    def test_a_case_opens_though_an_input_changes_while_it_is_made(self):
        self.open("GeneratedTrack")
        self.assertIsNone(self.panel.parameters.path)
        self.panel.parameters.extend_mm += 5
        self.assert_answers("straight line")

    def test_a_scene_that_is_closed_while_a_case_is_added_stays_empty(self):
        self.open("GeneratedBiopsy")
        self.wait_until(lambda: slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
        slicer.mrmlScene.Clear()
        self.open("GeneratedTrack")
        self.assert_answers("straight line")
        self.assertEqual(session().state.clinical, {})

    def test_every_tab_that_is_opened_on_it_picks_the_target_and_never_the_entry(self):
        add_demo_case(slicer.mrmlScene)
        for key in self.module.panel_classes:
            panel = self.module.show(key)
            self.settle()
            selectors = slicer.util.findChildren(panel.widget, className="qMRMLNodeComboBox")
            chosen = {each.name: each.currentNode().GetName() for each in selectors if each.currentNode()}
            self.assertEqual([name for name in chosen if chosen[name] == "Entry"], ["entrySelector"] * (key == "Plan"))
        self.assertEqual(session().binding.targets.node.GetName(), "Target")
