"""The longest that the window stands still, each time in a new Slicer, while a module or a sample is first opened.

python benchmarks/freezes.py [RUNS]

The runs take turns: each opens one of the modules, and then some of the samples.
"""

import compileall
import json
import runpy
import sys
from pathlib import Path

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "Testing" / "run_selftests.py"))
MODULES = sorted(folder.name for folder in RUNNER["MODULES"] if folder.name != "Library")
IN_SLICER = """
import dataclasses, json, slicer
from needlekit.gui.heartbeat import watch
from NeedleKitSamples import NAMES, open_sample

def report(name, action):
    print("Waited", json.dumps([name, *dataclasses.astuple(watch(action))]), flush=True)

slicer.util.mainWindow().resize(1366, 768)
watch(lambda: None)
report({module!r}, lambda: slicer.util.selectModule({module!r}))
for name in NAMES[{turn}::{turns}]:
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("SampleData")
    watch(lambda: None)
    report(name, lambda: open_sample(name))
slicer.util.exit(0)
"""

for folder in RUNNER["MODULES"]:
    compileall.compile_dir(folder, quiet=1)  # As the extension's build does.
waits: dict[str, list[list[float]]] = {}
for run in range(int(sys.argv[1]) if sys.argv[1:] else 10):
    turn = run % len(MODULES)
    code = IN_SLICER.format(module=MODULES[turn], turn=turn, turns=len(MODULES))
    printed = RUNNER["run_in_slicer"](code, capture_output=True, text=True, check=True).stdout
    for name, *seconds in (json.loads(line[7:]) for line in printed.splitlines() if line.startswith("Waited ")):
        waits.setdefault(name, []).append(seconds)
print("| Opened | Runs | Ready, at worst | Longest freeze | With Slicer's drawing |\n|---|---|---|---|---|")
for name, runs in waits.items():
    print(f"| {name} | {len(runs)} | " + " | ".join(f"{max(each):.2f}" for each in zip(*runs, strict=True)) + " |")
