"""How long the window stands still. For the panels' benchmarks."""

import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import qt
import slicer

IDLE_S, LIMIT_S = 0.3, 120


class _DrawingClock:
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


_drawing = functools.cache(_DrawingClock)


def _is_working() -> bool:
    # Not imported here, since that may be part of what is timed.
    module = sys.modules.get("needlekit.gui.worker")
    return module is not None and any(worker.is_busy for worker in module.WORKERS.values())


@dataclass(frozen=True)
class Wait:
    ready_s: float
    freeze_s: float
    freeze_with_drawing_s: float


def watch(action: Callable[[], Any], is_ready: Callable[[], object] | None = None) -> Wait:
    """Do `action`, wait until the window and the workers are idle, and say how long that took and it froze.

    With `is_ready`, the wait ends when that first holds, and what is loaded afterwards in the background is left out.
    """
    loop, timer, drawing = qt.QEventLoop(), qt.QTimer(), _drawing()
    ticks = [(time.perf_counter(), drawing.seconds)]
    action()
    last_work, ready = time.perf_counter(), 0.0

    def tick() -> None:
        nonlocal last_work, ready
        now = time.perf_counter()
        if is_ready and not ready and is_ready():
            ready = now
        if now - ticks[0][0] > LIMIT_S:
            loop.quit()
        elif (is_ready and not ready) or now - ticks[-1][0] > 0.02 or _is_working():
            last_work = now
        elif now - last_work > IDLE_S:
            loop.quit()
        ticks.append((now, drawing.seconds))

    timer.connect("timeout()", tick)
    timer.start(2)
    loop.exec_()
    timer.stop()
    if ticks[-1][0] - ticks[0][0] > LIMIT_S:
        raise TimeoutError(f"No answer came in {LIMIT_S} s.")
    gaps_s, drawing_s = np.diff(ticks, axis=0).T
    return Wait((ready or last_work) - ticks[0][0], (gaps_s - drawing_s).max(), gaps_s.max())
