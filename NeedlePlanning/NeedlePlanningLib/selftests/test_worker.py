import errno
import os
import signal
from unittest.mock import patch

import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.worker import WORKER_PYTHON, Job, Worker, worker_for
from needlekit.jobs import import_module
from needlekit.scene.plans import add_demo_case
from NeedlePlanningLib.plan_settings import ENGINES


class WorkerTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Plan"

    def choose_engine(self, engine):
        self.ui.engineBox.currentIndex = ENGINES.index(engine)
        self.ui.engineBox.activated(ENGINES.index(engine))

    def start_slow_plan(self):
        *_, self.target = add_demo_case(slicer.mrmlScene)
        self.choose_engine("pynite")
        self.ui.samplesBox.value = 100
        self.click(self.ui.planButton, wait=False)
        self.assertEqual((self.ui.planButton.enabled, self.ui.cancelButton.visible), (False, True))
        self.wait_until(lambda: self.ui.progressBar.maximum > 0)

    def assert_the_next_plan_works(self):
        self.assertFalse(self.panel.is_running)
        self.assertEqual(self.panel.outputs.roles(), [])
        self.choose_engine("exact")
        self.ui.samplesBox.value = 30_000
        self.click(self.ui.planButton)
        self.assertIn("30,000", self.ui.notesLabel.text)

    def test_slicers_own_python_does_the_work_also_before_slicer_has_named_it(self):
        self.enterContext(patch.dict(os.environ, {WORKER_PYTHON: ""}))
        self.enterContext(patch("sys.executable", slicer.app.applicationFilePath()))
        worker, ends = Worker(), []
        self.addCleanup(worker.stop)
        worker.submit(
            import_module, {"name": "json"}, Job(lambda _result: ends.append("done"), lambda *e: ends.append(e))
        )
        self.wait_until(lambda: ends, 30)
        self.assertEqual(ends, ["done"])

    def test_a_long_plan_runs_in_the_worker_and_is_cleared_when_its_target_moves(self):
        *_, target = add_demo_case(slicer.mrmlScene)
        self.assert_the_next_plan_works()
        target.SetNthControlPointPositionWorld(0, [0, 0, 0])
        self.settle()
        self.assertEqual((self.panel.outputs.roles(), self.ui.answerLabel.text), ([], ""))

    def test_a_tab_that_will_need_the_worker_starts_it_when_shown(self):
        worker_for().stop()
        self.wait_until(lambda: worker_for().pid is None)
        self.assertFalse(slicer.util.getModuleWidget("ProbingAnalysis").show("Probing").is_running)
        self.wait_until(lambda: worker_for().pid and not worker_for().is_busy, 30)

    def test_cancel(self):
        self.start_slow_plan()
        self.screenshot("plan-running")
        self.ui.cancelButton.click()
        self.assert_the_next_plan_works()

    def test_a_killed_worker_is_reported_and_replaced(self):
        self.start_slow_plan()
        os.kill(worker_for().pid, signal.SIGTERM)
        self.wait_until(lambda: self.panel.error)
        self.assertIn("stopped unexpectedly", self.panel.error)
        self.assert_the_next_plan_works()

    def test_closing_the_scene_in_mid_run(self):
        self.start_slow_plan()
        slicer.mrmlScene.Clear()
        add_demo_case(slicer.mrmlScene)
        self.settle()
        self.assert_the_next_plan_works()

    def test_the_child_s_real_error_is_shown(self):
        self.panel.run("needlekit.arrays:unit", {"vectors": "north"}, self.fail)
        self.wait_until(lambda: self.panel.error)
        self.assertIn("ValueError: could not convert", self.panel.error)
        self.assertIn("arrays.py", self.ui.errorDetails.plainText)

    def test_deleting_an_input_in_mid_run(self):
        self.start_slow_plan()
        slicer.mrmlScene.RemoveNode(self.target)
        self.wait_until(lambda: not worker_for().is_busy)
        self.assertEqual((self.panel.outputs.roles(), self.panel.error), ([], ""))

    def test_a_full_disk_is_reported_and_leaves_the_panel_ready(self):
        add_demo_case(slicer.mrmlScene)
        self.ui.samplesBox.value = 30_000
        self.settle()  # Taking the segmentation into the case calls numpy.save too.
        with patch("numpy.save", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            self.click(self.ui.planButton, wait=False)
        self.assertEqual(self.panel.error, "No space left on device.")
        self.assert_the_next_plan_works()

    def test_a_target_that_moves_while_packages_are_installed_gets_no_stale_plan(self):
        *_, target = add_demo_case(slicer.mrmlScene)
        self.ui.samplesBox.value = 30_000

        def install(_extras):
            target.SetNthControlPointPositionWorld(0, [0, 0, 0])
            self.settle()

        with patch("needlekit.gui.panel.ensure_packages", install):
            self.click(self.ui.planButton)
        self.assertEqual(self.panel.outputs.roles(), [])

    def test_a_fault_in_one_panel_is_shown_and_the_others_still_follow_their_inputs(self):
        *_, target = add_demo_case(slicer.mrmlScene)
        self.click(self.ui.planButton)
        tissues = self.module.panels["Tissues"]
        with patch.object(tissues, "inputs_changed", side_effect=KeyError("fault")):
            tissues.parameters.lesion_line = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode")
            slicer.mrmlScene.RemoveNode(target)
            self.settle()
        self.assertEqual((tissues.error, self.panel.outputs.roles()), ("KeyError: 'fault'", []))
        self.assertIn("fault", self.uncaught.pop())


class ComputerTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Plan"

    def test_the_section_opens_with_its_buttons_explained(self):
        self.module.computer_section.collapsed = False
        self.panel = self.module.panels["Computer"]
        self.settle()
        self.assertTrue(self.panel.ui.prepareButton.visible and self.panel.ui.prepareButton.enabled)
        self.assert_every_control_has_a_tooltip()
