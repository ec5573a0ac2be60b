"""The longest that the window stands still, in a new Slicer, while each case of Sample Data opens and runs.

python Testing/run_selftests.py benchmarks/freezes.py
"""

import sys
import time

import numpy as np
import qt
import slicer

from NeedleKitSamples import SAMPLES, open_sample

IDLE_S = 0.5


class DrawingClock:
    """The time that Slicer has spent drawing its views, which is long where there is no graphics card."""

    def __init__(self) -> None:
        self.seconds = 0.0
        layout = slicer.app.layoutManager()
        views = [layout.sliceWidget(name).sliceView() for name in layout.sliceViewNames()]
        for view in (*views, layout.threeDWidget(0).threeDView()):
            view.renderWindow().AddObserver("StartEvent", lambda *_event: self._add(-time.perf_counter()))
            view.renderWindow().AddObserver("EndEvent", lambda *_event: self._add(time.perf_counter()))

    def _add(self, seconds: float) -> None:
        self.seconds += seconds


def is_working() -> bool:
    # Not imported here, since that is part of what is timed.
    module = sys.modules.get("needlekit.gui.worker")
    return module is not None and any(worker.is_busy for worker in module.WORKERS.values())


def measure(name: str, drawing: DrawingClock) -> None:
    loop, timer = qt.QEventLoop(), qt.QTimer()
    ticks = [(time.perf_counter(), drawing.seconds)]
    started = last_work = ticks[0][0]

    def tick() -> None:
        nonlocal last_work
        now = time.perf_counter()
        if now - ticks[-1][0] > 0.05 or is_working():
            last_work = now
        elif now - last_work > IDLE_S:
            loop.quit()
        ticks.append((now, drawing.seconds))

    timer.connect("timeout()", tick)
    timer.start(2)
    open_sample(name)
    loop.exec_()
    timer.stop()
    gaps_s, drawing_s = np.diff(ticks, axis=0).T
    print(
        f"{name}: ready in {last_work - started:.1f} s; longest freeze {(gaps_s - drawing_s).max():.2f} s,"
        f" or {gaps_s.max():.2f} s with Slicer's drawing"
    )


slicer.util.mainWindow().resize(1366, 768)
clock = DrawingClock()
for sample in SAMPLES:
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("SampleData")
    slicer.app.processEvents()
    measure(sample, clock)
