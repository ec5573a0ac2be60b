"""What the self-tests of Needle Guidance share."""

from dataclasses import replace
from functools import cache

import numpy as np
import qt
import slicer

from needlekit.dicom import Series
from needlekit.gui.selftest import PanelTest
from needlekit.gui.session import session
from needlekit.localization.simulate import example_scan
from needlekit.planning.gun import Gun
from needlekit.procedure.actions import CheckFrame, SetEquipment
from needlekit.samples import pelvis_and_frame_scan
from needlekit.scene.plans import add_demo_case
from needlekit.scene.scans import add_scan, keep_tags

generated = cache(pelvis_and_frame_scan)
TAGS = Series(frame_of_reference_uid="2.25.2", patient_id="PRACTICE", patient_name="Practice^Patient")


@cache
def needle_scan():
    scan = example_scan()
    return replace(scan, voxels=(1000 * scan.voxels / scan.voxels.max()).astype(np.int16))


def shifted(scan, shift_ras):
    return replace(scan, ijk_to_ras=scan.ijk_to_ras + np.pad(np.c_[list(shift_ras)], ((0, 1), (3, 0))))


class GuidanceTest(PanelTest):
    module_name = "NeedleGuidance"

    def setUp(self):
        self.panel_key, self.clicks, self.asked = "Patient", 0, []
        super().setUp()
        self.session, self.header = session(), self.module.panels["Header"]

    @property
    def state(self):
        return self.session.state

    @property
    def step(self):
        """The one that shows."""
        return self.module.panels[self.module.shown_key]

    @property
    def answer(self):
        return f"{self.step.ui.answerLabel.text} {self.step.error} {self.header.error}".strip()

    def rest(self):
        def is_quiet():
            is_busy = self.session.work.is_busy or self.session.inbox.is_busy or self.step.is_running
            return not is_busy and self.step.widget.enabled

        self.session.synchronize()
        self.wait_until(is_quiet)
        self.panel = self.step

    def open(self, key):
        self.clicks += key != self.module.shown_key
        self.module.show(key)
        self.rest()
        return self.step.ui

    def press(self, name, panel=None):
        """A button of the step that shows, as the mouse would."""
        self.rest()
        panel = panel or self.step
        button = getattr(panel.ui, f"{name}Button")
        self.assertTrue(button.enabled and button.visible, f"{name}: {button.text}. {self.answer}")
        self.clicks += 1
        button.click()
        self.rest()
        self.assertEqual(panel.error, "")

    def choose(self, box, row):
        self.clicks += 1
        box.currentIndex = row
        box.activated(row)
        self.rest()

    def answer_question(self, is_yes):
        def answer():
            box = qt.QApplication.activeModalWidget()
            if not box or not box.inherits("QMessageBox"):
                qt.QTimer.singleShot(20, answer)
                return
            self.asked.append(box.text)
            box.button(qt.QMessageBox.Yes if is_yes else qt.QMessageBox.No).click()

        qt.QTimer.singleShot(0, answer)

    def arrive(self, scan, name, tags=TAGS):
        node = add_scan(slicer.mrmlScene, scan, name, tags)
        self.rest()
        return node

    def wait_for_scans(self, count):
        self.wait_until(lambda: len(self.state.scans) + len(self.state.refusals) >= count)
        self.rest()

    def add_pelvis(self, tags=TAGS):
        scan, segmentation, *points = add_demo_case(slicer.mrmlScene, generated()[0])
        keep_tags(scan, tags)
        for node in points:
            slicer.mrmlScene.RemoveNode(node)
        return scan, segmentation

    def plan(self):
        """The tutorial's case, ready for its first needle."""
        nodes = self.add_pelvis()
        self.arrive(generated()[1], "Z-frame")
        self.session.do(CheckFrame(), SetEquipment({"gun": Gun(confirmed=True)}))
        self.rest()
        return nodes

    def add_target(self, point_ras, name):
        points = self.session.binding.targets.made()
        points.SetNthControlPointLabel(points.AddControlPointWorld(*point_ras), name)
        self.rest()
        return points

    def centres(self):
        return {target.name: target.centre_ras for target in self.session.today.targets}

    def take_needle(self, scan=None, name="needle"):
        self.arrive(scan or needle_scan(), name)
        if self.step.ui.moveButton.enabled:
            self.press("move")
        self.press("accept")
