"""What the modules' self-tests share. They run in the real application, on the real widgets."""

import importlib
import os
import sys
import tempfile
import time
import traceback
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import qt
import slicer

from needlekit.case_folders import CASES_VARIABLE
from needlekit.gui.worker import worker_for
from needlekit.procedure.catalog import SITE_FOLDER_VARIABLE

CONTROLS = ("QAbstractButton", "QComboBox", "QAbstractSpinBox", "QLineEdit", "QTableView", "qMRMLNodeComboBox")


def settle() -> None:
    for _ in range(3):
        slicer.app.processEvents()


class PanelTest(unittest.TestCase):
    module_name: ClassVar[str]
    panel_key: ClassVar[str]

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        own_folders = {CASES_VARIABLE: str(self.folder / "cases"), SITE_FOLDER_VARIABLE: str(self.folder / "site")}
        self.enterContext(patch.dict(os.environ, own_folders))
        self.addCleanup(slicer.mrmlScene.Clear)
        slicer.mrmlScene.Clear()
        # Qt and VTK print an exception in a callback and carry on.
        self.uncaught: list[str] = []
        self.addCleanup(setattr, sys, "excepthook", sys.excepthook)
        self.addCleanup(self._check_nothing_was_raised)  # Unlike tearDown, this also runs if setUp fails.
        sys.excepthook = lambda _type, error, _trace: self.uncaught.append("".join(traceback.format_exception(error)))
        self.module = slicer.util.getModuleWidget(self.module_name)
        self.panel = self.module.show(self.panel_key)
        self.ui = self.panel.ui
        self.wait_until(lambda: not worker_for().is_busy)

    def _check_nothing_was_raised(self) -> None:
        self.settle()
        self.assertEqual(len(self.uncaught), 0, "\n".join(dict.fromkeys(self.uncaught)))

    def repository_helper(self, name: str) -> Any:
        """A helper from the repository's `Testing` folder, which an installed extension lacks."""
        if not (folder := Path(__file__).resolve().parents[3] / "Testing").is_dir():
            self.skipTest("its inputs are made only in the repository")
        with patch.object(sys, "path", [*sys.path, str(folder)]):
            return importlib.import_module(name)

    def real_data(self) -> Path:
        if not Path(os.environ.get("NEEDLEKIT_DATA", "") or "absent").is_dir():
            self.skipTest("the real data is absent: set NEEDLEKIT_DATA to its folder")
        return Path(os.environ["NEEDLEKIT_DATA"])

    settle = staticmethod(settle)

    def wait_until(self, is_done: Callable[[], Any], limit_s: float = 180) -> None:
        deadline = time.monotonic() + limit_s
        self.settle()
        while not is_done():
            self.assertEqual(len(self.uncaught), 0, "A callback raised an exception.")
            self.assertLess(time.monotonic(), deadline, f"Timed out. {self.panel.error}")
            time.sleep(0.01)
            self.settle()

    def click(self, button: Any, wait: bool = True) -> None:
        self.settle()
        self.assertTrue(button.enabled, f"The button is disabled: {button.text}")
        button.click()
        self.wait_until(lambda: not (wait and self.panel.is_running))

    def click_in_slice(self, view_name: str, *points_ras: Sequence[float]) -> None:
        """With the mouse, after bringing the slice to each point."""
        widget = slicer.app.layoutManager().sliceWidget(view_name)
        interactor = widget.sliceView().interactorStyle().GetInteractor()
        for point in points_ras:
            widget.mrmlSliceNode().JumpSliceByOffsetting(*point)
            x, y, _ = widget.sliceView().convertRASToXYZ(list(point))
            interactor.SetEventPosition(round(x), round(y))
            interactor.MouseMoveEvent()
            interactor.LeftButtonPressEvent()
            interactor.LeftButtonReleaseEvent()
            self.settle()

    def answer_file_dialog(self, path: Path) -> None:
        """Type `path` into the next file dialog that opens."""
        qt.QApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)

        def answer() -> None:
            dialog = qt.QApplication.activeModalWidget()
            if not dialog or not dialog.inherits("QFileDialog"):
                qt.QTimer.singleShot(20, answer)
                return
            slicer.util.findChild(dialog, "fileNameEdit").text = str(path)
            dialog.accept()

        qt.QTimer.singleShot(0, answer)

    def save_and_reopen(self) -> None:
        path = str(self.folder / "scene.mrb")
        self.settle()
        self.assertTrue(slicer.util.saveScene(path))
        slicer.mrmlScene.Clear()
        self.settle()
        slicer.util.loadScene(path)
        self.settle()

    def assert_every_control_has_a_tooltip(self) -> None:
        def is_explained(widget: Any) -> bool:
            return widget != self.panel.widget and bool(widget.toolTip or is_explained(widget.parent()))

        controls = [
            widget
            for widget in self.panel.widget.findChildren(qt.QWidget)
            if any(map(widget.inherits, CONTROLS)) and not widget.inherits("ctkCollapsibleButton")
        ]
        self.assertTrue(controls)
        self.assertEqual([widget.objectName for widget in controls if not is_explained(widget)], [])

    def screenshot(self, name: str, widget: Any = None) -> None:
        """Of a widget or the whole window, into the folder that NEEDLEKIT_SCREENSHOTS names, if it is set."""
        if folder := os.environ.get("NEEDLEKIT_SCREENSHOTS"):
            self.settle()
            slicer.util.forceRenderAllViews()
            self.settle()
            (widget or slicer.util.mainWindow()).grab().save(str(Path(folder) / f"{name}.png"))


class _Loader(unittest.TestLoader):
    def getTestCaseNames(self, testCaseClass: Any) -> Sequence[str]:
        """A base class that a file imports has no panel to test."""
        return super().getTestCaseNames(testCaseClass) if hasattr(testCaseClass, "panel_key") else []


def run_selftests(package: str, pattern: str, name: str = "") -> unittest.TestResult:
    """Run the self-tests in `package.selftests`."""
    folder = Path(importlib.import_module(package).__path__[0])
    loader = _Loader()
    loader.testNamePatterns = [f"*{name}*"]
    suite = loader.discover(str(folder / "selftests"), pattern, str(folder.parent))
    return unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)


def assert_selftests_pass(package: str, pattern: str = "test_*.py") -> None:
    result = run_selftests(package, pattern)
    if not result.wasSuccessful() or not result.testsRun:
        raise AssertionError("\n".join(trace for _, trace in result.failures + result.errors) or "No self-test ran.")
