"""Runs one file of self-tests, or a benchmark, in real Slicer, under Xvfb where there is one.

python Testing/run_selftests.py NeedlePlanning/NeedlePlanningLib/selftests/test_plan.py [PART_OF_A_TEST_NAME]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SELFTEST_FILES = sorted(ROOT.glob("*/*Lib/selftests/test_*.py"))
MODULES = [ROOT / "Library", *(folder.parent for folder in ROOT.glob("*/*Lib"))]
SLICER = shutil.which(os.environ.get("SLICER") or "Slicer")
DATA = Path(os.environ.get("NEEDLEKIT_DATA", ROOT.parent / "shared" / "data"))
LIMIT_S = 600

IN_SLICER = """
import slicer
from needlekit.gui.selftest import run_selftests
slicer.util.mainWindow().resize(1366, 768)
slicer.app.processEvents()
result = run_selftests({package!r}, {file!r}, {name!r})
slicer.util.exit(0 if result.wasSuccessful() and result.testsRun else 1)
"""


def run_in_slicer(code, modules=MODULES, own_folders=True, **options):
    """The worker borrows this Python, so that the tests install nothing into Slicer.

    With `own_folders`, the cases and the site that the environment names are left alone.
    """
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] if shutil.which("xvfb-run") else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        script = Path(folder) / "script.py"
        script.write_text(code, encoding="utf-8")
        arguments = ["--testing", "--no-splash", "--python-script", script]
        arguments += ["--additional-module-paths", *modules] if modules else []
        environment = {"NEEDLEKIT_WORKER_PYTHON": sys.executable, **os.environ}
        environment |= {"NEEDLEKIT_DATA": str(DATA), "XDG_CONFIG_HOME": folder}
        if own_folders:
            environment |= {"NEEDLEKIT_CASES": f"{folder}/cases", "NEEDLEKIT_DEVICES": f"{folder}/site"}
        return subprocess.run([*screen, SLICER, *arguments], env=environment, timeout=LIMIT_S, **options)


def run_file(path, name="", **options):
    if Path(path).resolve().parent.name != "selftests":
        return run_in_slicer(
            f"{Path(path).read_text(encoding='utf-8')}\nimport slicer\nslicer.util.exit(0)\n", **options
        )
    package = Path(path).resolve().parents[1].name
    return run_in_slicer(IN_SLICER.format(package=package, file=Path(path).name, name=name), **options)


if __name__ == "__main__":
    sys.exit(run_file(*sys.argv[1:]).returncode if SLICER else "There is no Slicer on PATH or in $SLICER.")
