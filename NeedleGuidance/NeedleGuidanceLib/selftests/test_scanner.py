"""The DICOM link, with DCMTK as the scanner, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import slicer
from packaging.requirements import Requirement

from NeedleGuidanceLib.selftests.guidance_test import GuidanceTest
from needlekit.case_folders import incoming_folder, stored_cases
from needlekit.extras import EXTRAS
from needlekit.gui import packages
from needlekit.gui.worker import WORKER_PYTHON
from needlekit.intake.patients import Patient
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.actions import CloseCase, Describe, KeepPatient
from needlekit.procedure.owner import Procedure
from needlekit.site.equipment import remembered_links
from needlekit.volume import Volume

ENVIRONMENT = slicer.util.startupEnvironment()
DCMDUMP = shutil.which("dcmdump", path=ENVIRONMENT["PATH"])
SCAN = Volume(np.arange(4 * 16 * 16).reshape(4, 16, 16), np.diag([1.0, 1, 3, 1]))


class ScannerTest(GuidanceTest):
    panel_key = "Patient"

    def setUp(self):
        if not DCMDUMP:
            self.skipTest("DCMTK is absent")
        super().setUp()
        self.link, self.controls = self.session.inbox.link, self.panel.scanner.ui
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def switch_on(self, address="127.0.0.1"):
        self.open("Patient")
        self.controls.scannerEdit.text, self.controls.portBox.value = address, self.port
        self.controls.receiveBox.click()
        self.wait_until(lambda: self.link.listening or not self.link.is_on)
        self.rest()

    def call(self, program, *files):
        command = [Path(DCMDUMP).with_name(program), "-aec", "NEEDLEKIT", "127.0.0.1", str(self.port), *files]
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=60).returncode

    def send(self, number, slices=None, patient="A", name=""):
        folder = self.folder / f"{number} {slices}"
        send_series(folder, SCAN, number, slices, SeriesDescription="localizer", PatientID=patient, PatientName=name)
        self.assertEqual(self.call("storescu", *folder.iterdir()), 0)

    def numbers_by_patient(self):
        states = [Procedure.open(path).state for path in stored_cases()]
        return {state.patient.id: [scan.number for scan in state.scans] for state in states}

    def test_there_is_no_advice_while_the_rest_of_a_series_is_awaited(self):
        self.plan()
        self.take_needle()
        self.switch_on()
        self.open("Needles")
        self.assertIn("Chance if fired", self.answer)
        self.send(7, [0, 1, 3], patient="PRACTICE")
        self.wait_until(lambda: "A new scan is arriving" in self.answer)
        self.assertNotIn("Chance", self.answer)
        self.send(7, [2], patient="PRACTICE")
        self.wait_until(lambda: "Chance if fired" in self.answer)

    def test_series_reach_their_own_patients_cases_and_none_stay_behind(self):
        self.assertNotEqual(self.call("echoscu"), 0)
        self.switch_on("the scanner")
        self.assertIn("must be an IP address", self.step.error)
        with socket.create_server(("127.0.0.1", self.port)):
            self.switch_on()
        self.assertIn("in use", self.header.error)
        self.assertFalse(self.controls.receiveBox.checked)
        self.switch_on()
        self.assertIn(f"NEEDLEKIT, address 127.0.0.1, port {self.port}.\nNothing", self.controls.linkLabel.text)
        self.assertEqual((remembered_links().scanner, remembered_links().port), ("127.0.0.1", self.port))
        self.assert_every_control_has_a_tooltip()

        self.send(1, range(2))
        self.wait_for_scans(1)
        self.send(1, range(2, 4))
        self.wait_until(lambda: self.state.scans[0].extent.size[2] == 4)
        self.screenshot("scanner")
        self.send(2, patient="B")
        self.wait_for_scans(2)
        self.assertTrue(self.state.has_stranger)
        self.header.ui.newButton.click()
        self.wait_until(lambda: self.state.patient.id == "B")
        self.session.do(CloseCase())
        self.rest()
        self.assertEqual(list(incoming_folder().rglob("*.dcm")), [])

        self.send(3, patient="C")
        self.wait_until(lambda: self.state.patient.id == "C")
        self.send(4, patient="D")
        self.wait_for_scans(2)
        self.session.do(KeepPatient())
        self.rest()
        self.assertEqual(self.numbers_by_patient()["D"], ["4"])
        self.send(5, patient="D")
        slicer.mrmlScene.Clear()
        self.assertEqual(self.numbers_by_patient(), {"A": ["1"], "B": ["2"], "C": ["3"], "D": ["4", "5"]})
        self.assertFalse(incoming_folder().exists())
        self.assertNotEqual(self.call("echoscu"), 0)

    def test_a_busy_day_never_splits_a_patients_record(self):
        def send_and_hear(number, patient, words):
            self.send(number, patient=patient)
            self.wait_until(lambda: words in self.header.error, 30)

        self.switch_on()
        self.send(1)
        self.wait_for_scans(1)
        first = self.session.procedure.path
        self.session.do(CloseCase())
        send_and_hear(2, "A", "came after this case was closed")
        self.send(3, patient="B")
        self.wait_until(lambda: self.state.patient.id == "B")

        # The first man's pathology is being typed while the next two are scanned.
        self.session.resume(first)
        self.rest()
        self.assertEqual((self.session.procedure.path, self.module.shown_key), (first, "Report"))
        send_and_hear(4, "B", "Series 4 is of")
        send_and_hear(5, "C", "Series 5 is of")
        self.screenshot("scanner-filed")
        self.assertEqual((self.session.procedure.path, self.state.has_stranger), (first, False))

        self.session.start_new_case()
        send_and_hear(6, "A", "whose case is closed")
        send_and_hear(7, "B", "open again")
        self.assertEqual([scan.number for scan in self.state.scans], ["3", "4", "7"])
        send_and_hear(8, "A", "whose case is closed")
        self.assertFalse(self.state.has_stranger)
        send_and_hear(9, "C", "Series 9 is of")
        self.assertTrue(self.state.has_stranger)
        states = [Procedure.open(path).state for path in stored_cases()]
        self.assertEqual(
            sorted((each.patient.id, "".join(scan.number for scan in each.scans)) for each in states if each.scans),
            [("A", "1268"), ("B", "347"), ("C", "59")],
        )

    def test_a_patient_whose_id_is_corrected_at_the_scanner_keeps_his_case(self):
        self.switch_on()
        self.send(1, name="Baker^Bo")
        self.wait_for_scans(1)
        self.send(2, patient="A9", name="Baker^Bo")
        self.wait_for_scans(2)
        self.assertRegex(self.answer, "Same patient, or a new case.* Baker, Bo · A9")
        self.screenshot("scanner-renamed")
        self.press("keep")
        self.assertEqual((self.numbers_by_patient(), self.state.refusals), ({"A9": ["1", "2"]}, ()))
        self.send(3, patient="A9", name="Baker^Bo")
        self.wait_for_scans(3)
        self.assertEqual(len(self.state.scans), 3)

        # It is corrected again while another man's pathology is entered.
        path, other = self.session.procedure.path, Procedure.new()
        other.do(Describe(Patient("B")), CloseCase())
        self.session.resume(other.keep())
        self.send(4, patient="A10", name="Baker^Bo")
        self.wait_until(lambda: "may belong to an unfinished case" in self.header.error, 30)
        self.rest()
        self.session.resume(path)
        self.rest()
        self.assertIn("Same patient, or a new case?", self.answer)
        self.press("keep")
        self.send(5, name="Baker^Bo")
        self.wait_for_scans(5)
        self.assertEqual(self.numbers_by_patient(), {"A10": list("12345"), "B": []})

        self.send(6, patient="A11", name="Baker^Bo")
        self.wait_for_scans(6)
        self.press("new", self.header)
        self.wait_until(lambda: self.state.patient.id == "A11", 30)
        self.send(7, patient="A11", name="Baker^Bo")
        self.wait_for_scans(2)
        self.assertEqual(self.numbers_by_patient(), {"A10": list("12345"), "A11": ["6", "7"], "B": []})

    def test_the_user_is_told_what_each_package_is_for_and_may_decline(self):
        named = {Requirement(text).name for texts in EXTRAS.values() for text in texts}
        self.assertEqual(set(packages.purposes()), named)
        self.enterContext(patch.dict(os.environ, {WORKER_PYTHON: ""}))
        self.enterContext(patch.object(packages, "_installed", set()))
        self.enterContext(patch("slicer.packaging.pip_check", lambda text: "pydicom" in text))
        install = self.enterContext(patch("slicer.packaging.pip_ensure"))
        ask = self.enterContext(patch("slicer.util.confirmOkCancelDisplay", return_value=False))
        self.switch_on()
        self.assertIn("pynetdicom receives the images that the scanner sends", ask.call_args.args[0])
        self.assertNotIn("pydicom", ask.call_args.args[0])
        self.assertIn("not installed: pynetdicom", self.step.error)
        self.assertFalse(self.controls.receiveBox.checked or install.called)

    def test_what_came_before_a_crash_reaches_the_resumed_case(self):
        self.switch_on()
        path = self.session.procedure.path
        self.send(1)
        deadline = time.monotonic() + 30
        while list(incoming_folder().rglob(".arriving")) and time.monotonic() < deadline:
            time.sleep(0.02)
        # Slicer has handled no event since, so this is the disk as a crash would leave it.
        shutil.copytree(self.folder / "cases", self.folder / "crashed", ignore=shutil.ignore_patterns("*.lock"))
        slicer.mrmlScene.Clear()
        shutil.rmtree(self.folder / "cases")
        (self.folder / "crashed").rename(self.folder / "cases")
        self.assertEqual(Procedure.open(path).state.scans, ())
        self.session.resume(path)
        self.wait_for_scans(1)
        np.testing.assert_array_equal(self.session.procedure.volume(self.state.scans[0].id).voxels, SCAN.voxels)
        self.assertFalse(self.link.is_on)
