"""The Live section, with frames from the practice scanner, a volume updated in place, and a server on loopback."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import count
from unittest.mock import patch

import numpy as np
import qt
import slicer

from NeedleGuidanceLib.selftests.guidance_test import TAGS, GuidanceTest, generated
from needlekit.gui.practice import practice_console
from needlekit.gui.worker import WORKER_PYTHON, worker_for
from needlekit.intensity import scale_intensity
from needlekit.localization.simulation.artefact import Acquisition, Metal
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.tracking.simulate import LiveSequence
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.planning.gun import Gun
from needlekit.practice import PracticePatient
from needlekit.procedure.actions import CheckFrame, CloseCase, ReopenCase, SetEquipment
from needlekit.procedure.live import planned_tip
from needlekit.scene.geometry import volume_in_world
from needlekit.scene.live import update_volume
from needlekit.site.equipment import remembered_setup
from needlekit.volume import Volume

SEQUENCE = LiveSequence(Metal(0.635, 300), Acquisition("gradient echo", np.array([0.0, 0, 1]), echo_ms=4))
VIEW_NAMES, SERIAL = ["Red", "Green", "Yellow"], count()
SERVER = """
import sys, time, numpy, pyigtl
frame = numpy.load(sys.argv[1])
server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
print(server.server_address[1], flush=True)
line = server.wait_for_message("PLANNED_LINE", 60)
print(*line.matrix[:3, 3], flush=True)
for index in range(600):
    voxels = frame["voxels"] * (1 + 1e-4 * index)
    server.send_message(pyigtl.ImageMessage(voxels, frame["matrix"], "ras", device_name="MR"), wait=False)
    time.sleep(0.2)
"""


class LiveTest(GuidanceTest):
    panel_key = "Needles"

    def frame(self, depth_mm, plane="PLANE_0"):
        planned, body = self.planned, scale_intensity(generated()[0].scan)
        needle = (
            None
            if depth_mm is None
            else SimulatedRod(planned.ras + depth_mm * planned.direction, planned.direction, 150)
        )
        return SEQUENCE.scan(body, scan_planes(planned)[plane], needle, np.zeros(3), np.random.default_rng(0))

    def play(self, node, depth_mm, is_done, plane="PLANE_0"):
        """The scanner goes on sending, each time another image, until then. Words are looked for in the sentence."""
        image, tip_ras = self.frame(depth_mm, plane)

        def send():
            if not self.live.is_busy:
                update_volume(node, Volume(image.voxels * (1 + 1e-5 * next(SERIAL)), image.ijk_to_ras))

        self.wait_until(lambda: (is_done() if callable(is_done) else is_done in self.sentence) or send(), 60)
        return tip_ras

    @property
    def sentence(self):
        return self.controls.liveLabel.text

    def views_of(self, node):
        layers = {name: slicer.mrmlScene.GetNodeByID(f"vtkMRMLSliceCompositeNode{name}") for name in VIEW_NAMES}
        return [name for name, each in layers.items() if each.GetBackgroundVolumeID() == node.GetID()]

    def views_of_needle(self):
        look = self.session.binding.outputs.get("Needle").GetDisplayNode()
        return [name for name in VIEW_NAMES if look.IsDisplayableInView(f"vtkMRMLSliceNode{name}")]

    def test_a_practice_case_with_frames_from_each_source(self):
        # One test, since a case takes long to prepare.
        console = practice_console()
        slicer.util.selectModule("SampleData")
        slicer.util.findChild(slicer.util.getModuleWidget("SampleData").parent, "PracticeScannerPushButton").click()
        self.wait_until(lambda: console.ui.insertButton.text == "Waiting for a hole")
        self.rest()
        self.session.do(CheckFrame(), SetEquipment({"gun": Gun(confirmed=True)}))
        self.rest()
        self.assertIsNone(remembered_setup().equipment.gun)
        self.open("Needles")
        section = self.step.live
        self.controls, self.live, self.planned = section.ui, section.live, planned_tip(self.session.rankings)
        self.assertTrue(section.widget.collapsed)
        self.assert_every_control_has_a_tooltip()
        self.check_practice_needle(console)
        node = self.check_tip_is_shown_only_while_current()
        self.check_scan_is_outdated_by_frames(node)
        self.check_clicks_fall_on_the_scan(node)
        self.check_closing_stops_it(node)
        self.check_server_and_doubt()
        slicer.mrmlScene.Clear()
        self.wait_until(lambda: not self.live.is_on and not console.widget.visible)
        self.assertFalse(self.live.sends_transforms)

    def check_practice_needle(self, console):
        console.patient, seen = PracticePatient(seed=1), []
        # Also the tips that a busy computer finds too late to show.
        self.live.listeners.append(lambda: (ras := self.live.since_scan.last_tip_ras) is None or seen.append(ras))
        is_searched = []
        self.session.listeners.append(lambda: len(self.state.scans) < 3 or is_searched.append(worker_for().is_busy))
        with patch("needlekit.gui.practice.LIVE_MM", 12):
            console.ui.insertButton.click()
        self.wait_until(lambda: len(seen) > 2 or not console.is_busy)
        self.screenshot("practice-live")
        self.wait_for_scans(3)
        self.live.listeners.pop()
        self.session.listeners.pop()
        self.assertTrue(is_searched[0], "The panels were refreshed before the search began.")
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
        frozen = volume_in_world(node)
        self.wait_until(lambda: "No new frame" in self.sentence or update_volume(node, frozen), 20)
        self.assertIsNone(live.tip)
        self.assertEqual(self.state.scans, scans)
        return node

    def check_scan_is_outdated_by_frames(self, node):
        (view,) = self.views_of(node)
        self.assertEqual(self.views_of_needle(), [name for name in VIEW_NAMES if name != view])
        self.assertIsNone(self.step.outputs.get("Notch"))
        self.answer_question(False)
        self.press("core")
        self.assertEqual((self.state.cores, "Was it fired from where" in self.asked[0]), ((), True))
        scanned_mm = (
            self.state.marks[self.state.scans[-1].id].path_ras[-1] - self.planned.ras
        ) @ self.planned.direction
        self.play(node, scanned_mm, lambda: "Chance if fired" in self.answer)
        self.assertEqual(self.views_of_needle(), VIEW_NAMES)
        self.play(node, None, lambda: "no longer show the needle" in self.answer)
        self.screenshot("live-vanished")
        other = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "MR 2")
        self.live.follow_volumes([node, other])
        self.play(node, -12, lambda: self.views_of(node))
        self.play(other, -12, lambda: not self.views_of(node), "PLANE_1")
        self.assertIn(view, self.views_of(self.session.binding.scans.node(self.state.scans[-1].id)))

    def check_clicks_fall_on_the_scan(self, node):
        self.live.follow_volumes([node])
        self.press("place")
        self.play(node, -12, "ahead of the tip")
        selection = slicer.app.applicationLogic().GetSelectionNode()
        self.assertEqual((selection.GetActivePlaceNodeID(), self.views_of(node)), (self.step.picker.node.GetID(), []))
        self.step.picker.cancel()

    def check_closing_stops_it(self, node):
        self.play(node, -12, lambda: self.views_of(node))
        self.session.do(CloseCase())
        self.rest()
        self.assertFalse(self.live.is_on or self.views_of(node) or slicer.util.getNodes("PLANE_0"))
        self.session.do(ReopenCase())
        self.open("Needles")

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
