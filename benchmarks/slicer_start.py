"""What the extension adds to Slicer's start, and how long `needlekit --help` takes.

python benchmarks/slicer_start.py [PAIRS]
"""

import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "Testing" / "run_selftests.py"))
READY = (
    "import slicer, time; print('ready', time.time(), hasattr(slicer.modules, 'needleplanning')); slicer.util.exit(0)"
)


def start_s(with_extension: bool) -> float:
    started = time.time()
    modules = RUNNER["MODULES"] if with_extension else []
    printed = RUNNER["run_in_slicer"](READY, modules, capture_output=True, text=True).stdout
    ready, is_loaded = printed.partition("ready ")[2].split()[:2]
    assert is_loaded == str(with_extension), printed
    return float(ready) - started


def help_s() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "needlekit.cli", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


pairs = [(start_s(False), start_s(True)) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5)]
bare_s, extended_s = map(statistics.median, zip(*pairs, strict=True))
added_s = sorted(extended - bare for bare, extended in pairs)
print(f"Slicer starts in {bare_s:.2f} s, and in {extended_s:.2f} s with NeedleKit (medians of {len(pairs)}).")
print(f"Added: {statistics.median(added_s):.2f} s, from {added_s[0]:.2f} to {added_s[-1]:.2f}.")
print(f"needlekit --help: {statistics.median(help_s() for _ in range(5)):.3f} s.")
