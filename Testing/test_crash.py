"""Slicer is killed in mid-procedure, and started again."""

import subprocess

import pytest

from needlekit.intake.practice_scanner import send_series
from needlekit.volume import Volume
from procedure.patients import needle_scan
from run_selftests import MODULES, SLICER, run_in_slicer

SHARED = """
import os, signal, time, qt, slicer
from needlekit.gui.session import session
from NeedleGuidanceLib.selftests.guidance_test import GuidanceTest, generated
test = GuidanceTest("rest")
test.uncaught, test.asked, test.clicks, test.module = [], [], 0, slicer.util.getModuleWidget("NeedleGuidance")
test.session, test.header, test.panel = session(), test.module.panels["Header"], test.module.panels["Patient"]
"""
KILLED = """
from needlekit.gui.worker import Job, worker_for
from needlekit.procedure.actions import WatchFolder
from needlekit.procedure.state import Watch
test.open("Patient")
test.plan()
session().do(WatchFolder(Watch(os.environ["INBOX"], time.time())))
test.open("Needles")
test.press("blind")
for _ in range(3):
    worker_for().submit("needlekit.procedure.zframe:register_frame", {"scan": generated()[0].scan}, Job(print, print))
os.kill(worker_for().pid, signal.SIGKILL)
os.kill(os.getpid(), signal.SIGKILL)
"""
RESUMED = """
test.wait_for_scans(3)
print("ANSWER", test.step.key, len(test.state.cores), test.answer)
slicer.util.exit(0)
"""
# The question comes at start-up, before any script runs, so a module has to answer it.
SAY_YES = """
import qt
from slicer.ScriptedLoadableModule import ScriptedLoadableModule
def say_yes():
    box = qt.QApplication.activeModalWidget()
    box.button(qt.QMessageBox.Yes).click() if box else qt.QTimer.singleShot(50, say_yes)
class SayYes(ScriptedLoadableModule):
    def __init__(self, parent):
        super().__init__(parent)
        say_yes()
"""


@pytest.mark.skipif(not SLICER, reason="there is no Slicer on PATH or in $SLICER")
def test_a_killed_procedure_resumes_with_the_scan_that_came_meanwhile_and_leaves_no_images(tmp_path, monkeypatch):
    for variable in ("NEEDLEKIT_CASES", "NEEDLEKIT_DEVICES", "INBOX", "TMPDIR"):
        (tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / variable))
    capturing = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    killed = run_in_slicer(SHARED + KILLED, own_folders=False, **capturing)
    assert list((tmp_path / "TMPDIR").rglob("*.npy")), killed.stdout

    scan = needle_scan()
    tags = {"PatientName": "Practice^Patient", "SeriesDescription": "GUIDANCE"}
    send_series(tmp_path / "INBOX", Volume(1000 * scan.voxels / scan.voxels.max(), scan.ijk_to_ras), 3, **tags)
    (tmp_path / "SayYes.py").write_text(SAY_YES, encoding="utf-8")
    resumed = run_in_slicer(SHARED + RESUMED, [*MODULES, tmp_path], own_folders=False, **capturing)
    assert "ANSWER Needles 1 The needle's line passes" in resumed.stdout, resumed.stdout
    assert not list((tmp_path / "TMPDIR").rglob("*.npy"))
