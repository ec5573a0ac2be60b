"""Repeats and times one feature, in a process that speed.py has started for it.

`speed_calls` and `speed_panels` are those of the checkout that is being timed, so both versions meet the same clock.
"""

import json
import os
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

MARK = "Timed "
IDLE_S = 0.1
"""After this long with nothing to do, a panel's answer is taken to be drawn."""


def is_enough(seconds: list[float]) -> bool:
    """Slow work is repeated less, so that the whole table takes minutes."""
    return len(seconds) >= 4 or sum(seconds) > (0.7 if len(seconds) > 1 else 2)


def _start(module: Any, folder: str) -> Any:
    return getattr(module, Path(folder).name.replace("-", "_"))(json.loads(Path(folder, "facts.json").read_bytes()))


def _report(folder: str, **figures: Any) -> None:
    print(MARK + json.dumps({"folder": folder, **figures}), flush=True)


def time_call(folder: str) -> None:
    seconds: list[float] = []
    started = time.perf_counter()
    call = _start(import_module("speed_calls"), folder)
    while not is_enough(seconds):
        call()
        seconds.append(time.perf_counter() - started - sum(seconds))
    _report(folder, seconds=seconds)


def time_panels(*folders: str) -> None:
    """In Slicer. Each feature has an empty scene and a new site."""
    import slicer

    from needlekit.gui import heartbeat

    panels, heartbeat.IDLE_S = import_module("speed_panels"), IDLE_S
    slicer.util.mainWindow().resize(1366, 768)
    site = os.environ["NEEDLEKIT_DEVICES"]
    for number, folder in enumerate(folders):
        try:
            os.environ["NEEDLEKIT_DEVICES"] = f"{site}-{number}"
            if number:
                slicer.util.selectModule("Welcome")
                slicer.mrmlScene.Clear()
            heartbeat.watch(lambda: None)
            panels.WAITS.clear()
            seconds: list[float] = []
            for action in _start(panels, folder):
                if is_enough(seconds):
                    break
                seconds.append(panels._do(*action if isinstance(action, tuple) else [action]).ready_s)
            freeze = [
                max(getattr(wait, name) for wait in panels.WAITS) for name in ("freeze_s", "freeze_with_drawing_s")
            ]
            _report(folder, seconds=seconds, freeze=freeze)
        except Exception:
            _report(folder, problem=traceback.format_exc())
    slicer.util.exit(0)
