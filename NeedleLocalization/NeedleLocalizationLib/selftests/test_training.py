import os
import shutil
import signal

import numpy as np
import slicer

from needlekit.gui.selftest_rules import PATIENT, PanelRules, node_ids
from needlekit.gui.worker import worker_for
from needlekit.localization.cases import Label, save_case
from needlekit.localization.simulate import insert_needle
from needlekit.volume import Volume

ENTRY, TIP = np.array([0.0, 25, 9]), np.array([50.0, 45, 12])


class TrainRules(PanelRules):
    """This panel's inputs are folders, so the rules that are about nodes are restated."""

    module_name, panel_key, button_name = "NeedleLocalization", "TrainFinder", "trainButton"

    def add_inputs(self):
        for seed, subject in enumerate((PATIENT, "B")):
            gel = Volume(np.random.default_rng(seed).normal(300, 8, (7, 64, 64)), np.diag([1.1, 1.1, 3, 1]))
            save_case(self.folder / "cases", insert_needle(gel, ENTRY, TIP), [Label(np.array([ENTRY, TIP]))], subject)
        self.ui.casesEdit.text, self.ui.outEdit.text = str(self.folder / "cases"), str(self.folder / "model")
        self.ui.stepsBox.value = 1
        return []

    def test_the_answer_is_reused_saved_kept_from_the_log_and_gone_with_its_input(self):
        self.assertEqual((self.ui.trainButton.enabled, self.ui.trainButton.text), (False, "Choose the cases"))
        (log := slicer.app.errorLogModel()).clear()
        self.add_inputs()
        self.run_to_the_end()
        answer, before = self.answer(), node_ids()
        self.run_to_the_end()
        self.assertEqual((self.answer(), node_ids()), (answer, before))
        self.assertNotIn(PATIENT, "".join(map(log.logEntryDescription, range(log.logEntryCount()))))

        self.save_and_reopen()
        self.assertEqual((self.answer(), self.ui.scoresTable.rowCount), (answer, 4))
        self.ui.casesEdit.text = str(self.folder / "others")
        self.assert_no_answer()
        self.assertEqual(self.panel.outputs.roles(), [])
        self.assertTrue((self.folder / "model" / "model.json").is_file())

    def test_a_run_that_is_broken_off_leaves_no_answer_and_the_next_one_works(self):
        self.add_inputs()
        self.start()
        self.assertFalse(self.ui.settingsBox.enabled)
        slicer.mrmlScene.Clear()
        self.assert_no_answer()

        self.add_inputs()
        self.start()
        self.wait_until(lambda: worker_for(["train"]).pid)
        os.kill(worker_for(["train"]).pid, signal.SIGTERM)
        self.assert_no_answer()
        self.assertIn("stopped unexpectedly", self.panel.error)

        shutil.rmtree(self.folder / "cases")
        self.click(self.ui.trainButton)
        self.assertIn("cases", self.panel.error)
        self.add_inputs()
        self.run_to_the_end()
