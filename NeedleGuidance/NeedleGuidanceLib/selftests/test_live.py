"""The Live section, with frames from the practice scanner, a volume updated in place, and a server on loopback."""

import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import qt
import slicer

from NeedleGuidanceLib.selftests.guidance_test import TAGS, GuidanceTest, generated
from needlekit.gui.practice import practice_console
from needlekit.gui.worker import WORKER_PYTHON
from needlekit.intensity import scale_intensity
from needlekit.localization.simulation.artefact import Acquisition, Metal
from needlekit.localization.simulation.rods import Rod
from needlekit.localization.tracking.simulate import LiveSequence
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.planning.gun import Gun
from needlekit.practice import PracticePatient
from needlekit.procedure.actions import CheckFrame, SetEquipment
from needlekit.procedure.live import planned_tip
from needlekit.scene.live import update_volume

SEQUENCE = LiveSequence(Metal(0.635, 300), Acquisition("gradient echo", np.array([0.0, 0, 1]), echo_ms=4))
SERVER = """
import sys, time, numpy, pyigtl
frame = numpy.load(sys.argv[1])
server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
print(server.server_address[1], flush=True)
line = server.wait_for_message("PLANNED_LINE", 60)
print(*line.matrix[:3, 3], flush=True)
for _ in range(600):
    server.send_message(pyigtl.ImageMessage(frame["voxels"], frame["matrix"], "ras", device_name="MR"), wait=False)
    time.sleep(0.2)
"""


class LiveTest(GuidanceTest):
    panel_key = "Needles"

    def frame(self, depth_mm):
        planned, body = self.planned, scale_intensity(generated()[0].scan)
        needle = None if depth_mm is None else Rod(planned.ras + depth_mm * planned.direction, planned.direction, 150)
        return SEQUENCE.scan(body, scan_planes(planned)["PLANE_0"], needle, np.zeros(3), np.random.default_rng(0))

    def play(self, node, depth_mm, words):
        """The scanner goes on sending until the words show."""
        image, tip_ras = self.frame(depth_mm)
        self.wait_until(lambda: words in self.controls.liveLabel.text or update_volume(node, image), 60)
        return tip_ras

    def test_a_practice_case_with_frames_from_each_source(self):
        # One test, since a case takes long to prepare.
        console = practice_console()
        slicer.util.selectModule("SampleData")
        slicer.util.findChild(slicer.util.getModuleWidget("SampleData").parent, "PracticeScannerPushButton").click()
        self.wait_until(lambda: console.ui.insertButton.text == "Waiting for a hole")
        self.rest()
        self.session.do(CheckFrame(), SetEquipment({"gun": Gun(confirmed=True)}))
        self.rest()
        self.open("Needles")
        section = self.step.live
        self.controls, self.live, self.planned = section.ui, section.live, planned_tip(self.session.rankings)
        self.assertTrue(section.widget.collapsed)
        self.assert_every_control_has_a_tooltip()
        self.check_practice_needle(console)
        self.check_tip_is_shown_only_while_current()
        self.check_server_and_doubt()
        slicer.mrmlScene.Clear()
        self.wait_until(lambda: not self.live.is_on and not console.widget.visible)
        self.assertFalse(self.live.sends_transforms)

    def check_practice_needle(self, console):
        console.patient, seen = PracticePatient(seed=1), []
        self.live.listeners.append(lambda: self.live.tip and seen.append(self.live.tip.ras))
        with patch("needlekit.gui.practice.LIVE_MM", 12):
            console.ui.insertButton.click()
        self.wait_until(lambda: len(seen) > 2 or not console.is_busy)
        self.screenshot("practice-live")
        self.wait_for_scans(3)
        self.live.listeners.pop()
        true_ras = console.needle.tip.ras
        self.assertGreater(np.linalg.norm(seen[0] - true_ras), 6)
        np.testing.assert_allclose(seen[-1], true_ras, atol=3)
        if self.step.ui.moveButton.enabled:
            self.press("move")
        self.press("accept")
        np.testing.assert_allclose(self.state.marks[self.state.scans[-1].id].path_ras[-1], true_ras, atol=3)
        self.assertEqual(self.state.insertions[0].line.label, "F,0")
        self.screenshot("practice-needle")

    def check_tip_is_shown_only_while_current(self):
        live, scans = self.live, self.state.scans
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "MR")
        self.controls.sourceBox.currentIndex = 1
        self.controls.volumesBox.setCheckState(node, qt.Qt.Checked)
        self.controls.followBox.click()
        tip_ras = self.play(node, -12, "ahead of the tip")
        np.testing.assert_allclose(live.tip.ras, tip_ras, atol=2)
        np.testing.assert_allclose(slicer.util.array("PLANE_2")[:3, 3], live.tip.ras, atol=1e-3)
        self.wait_until(lambda: "has moved since its scan" in self.step.ui.answerLabel.text)
        self.screenshot("live")
        self.play(node, None, "lost")
        self.assertFalse(slicer.util.getNode("Live tip").GetDisplayVisibility())
        self.play(node, 25, "BEHIND")
        self.wait_until(lambda: "No new frame" in self.controls.liveLabel.text)
        self.assertIsNone(live.tip)
        self.assertEqual(self.state.scans, scans)
        self.controls.followBox.click()

    def check_server_and_doubt(self):
        planned = planned_tip(self.session.rankings)
        image = self.frame(-5)[0]
        np.savez(self.folder / "frame.npz", voxels=image.voxels, matrix=image.ijk_to_ras)
        python = os.environ.get(WORKER_PYTHON)
        command = [python or sys.executable, "-c", SERVER, self.folder / "frame.npz"]
        environment = slicer.util.startupEnvironment() if python else None
        server = self.enterContext(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)  # pyigtl catches a request to terminate, and goes on.
        self.controls.sourceBox.currentIndex = 0
        self.controls.serverEdit.text, self.controls.livePortBox.value = "127.0.0.1", int(server.stdout.readline())
        self.controls.sendBox.click()
        self.controls.followBox.click()
        self.wait_until(lambda: "ahead of the tip" in self.controls.liveLabel.text, 60)
        np.testing.assert_allclose(np.array(server.stdout.readline().split(), float), planned.ras, atol=1e-3)
        self.screenshot("live-server")
        sentence, switch = self.controls.liveLabel, self.controls.followBox
        self.assertLessEqual(sentence.y + sentence.heightForWidth(sentence.width), switch.y)
        self.arrive(image, "needle", replace(TAGS, patient_id="OTHER"))
        self.wait_until(lambda: "no distance is given" in self.controls.liveLabel.text)
        self.assertFalse(slicer.util.getNodes("PLANNED_LINE"))
