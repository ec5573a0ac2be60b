"""The longest that the window stands still, in a new Slicer, while each case of Sample Data opens and runs.

python Testing/run_selftests.py benchmarks/freezes.py
"""

from functools import partial

import slicer

from needlekit.gui.heartbeat import watch
from NeedleKitSamples import NAMES, open_sample

slicer.util.mainWindow().resize(1366, 768)
for name in NAMES:
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("SampleData")
    slicer.app.processEvents()
    print(f"{name}: {watch(partial(open_sample, name))}")
